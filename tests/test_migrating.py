import os
import subprocess
import sys
from pathlib import Path

from tests.test_docs import blocks


def test_the_commands_for_newcomers_work_as_written(lab):
    """With conda-forge's Python and PyPI's packages."""
    [requirements], [recipe], [commands] = (blocks(kind, "migrating.md") for kind in ("text", "toml", "sh"))
    lab.write("requirements.txt", requirements)
    lab.recipe(recipe, "lab")
    lab.write("pyproject.toml", '[project]\nname = "model"\nversion = "1"\n')
    lab.write("src/model/__init__.py", "NAME = 'ours'")
    lab.write("train.py", "import sys, model, six; print(model.NAME, six.__version__, *sys.argv[1:])")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = f"{commands}python -c \"import importlib.util as u; print('active', u.find_spec('tqdm'))\""
    done = subprocess.run(["bash", "-ec", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"ours 1.16.0 --epochs 3", "active None"} <= set(done.stdout.splitlines())
    assert "Python 3.12." in done.stdout
    assert "\ntqdm==" in done.stdout
