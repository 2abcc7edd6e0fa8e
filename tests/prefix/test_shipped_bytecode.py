"""The bytecode that a conda package brings is used, although its archive rounded the modules' times."""

import os
import py_compile
import subprocess
import sys

import pytest

from tfrecipe.prefix.shipped_bytecode import match_times_to_bytecode

COMPILED_AT = 1_700_000_000


@pytest.mark.parametrize(
    ("later", "text", "runs"),
    [(0, "print(2)", "1"), (1, "print(2)", "1"), (2, "print(2)", "2"), (1, "print(22)", "22")],
)
def test_only_a_rounded_time_is_corrected(tmp_path, later, text, runs):
    (module := tmp_path / "lib/module.py").parent.mkdir()
    module.write_text("print(1)")
    os.utime(module, (COMPILED_AT + 0.7, COMPILED_AT + 0.7))
    bytecode = module.parent / f"__pycache__/module.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(module, bytecode, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    # Other text shows whether Python ran the bytecode or the module.
    module.write_text(text)
    os.utime(module, (COMPILED_AT + later, COMPILED_AT + later))
    match_times_to_bytecode(tmp_path)
    command = [sys.executable, "-EB", "-c", "import module"]
    assert subprocess.check_output(command, cwd=module.parent, text=True).strip() == runs
