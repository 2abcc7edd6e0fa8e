"""The line that a failure's summary quotes. tests/build/test_old_bazels.py checks it on real Bazels."""

import pytest

from tfrecipe.build.first_error import FirstError

LOADING = "Loading: 0 packages loaded\n"
REPORT = "ERROR: /src/BUILD:3:1: C++ compilation of rule '//:a' failed (Exit 1)\n"
CLOSING = "Target //:a failed to build\nINFO: Elapsed time: 3s\nFAILED: Build did NOT complete successfully\n"

# In each, ">> " marks the line that must be picked.
OUTPUTS = {
    "an action that succeeded does not count": f"""{LOADING}INFO: From Executing genrule //:probe:
probe.c:1:1: error: unknown type name 'x'
{REPORT}In file included from a.cc:1:0:
a.h:2:5: warning: unused variable 'error: '
>> Python.h:47:10: fatal error: crypt.h: No such file or directory
{CLOSING}""",
    "the first of two failures": f"""{LOADING}{REPORT}>> a.cu.cc(12): error: identifier "x" is undefined
{REPORT}b.cc:1:1: error: second
{CLOSING}""",
    "a report that is its own cause": f"""{LOADING}>> ERROR: missing input file '//:LICENSE'
ERROR: /src/BUILD:1:1: 1 input file(s) do not exist
b.cc:1:1: error: later
{CLOSING}""",
    "the linker": f"""{LOADING}{REPORT}>> /deps/gcc/bin/x86_64-conda-linux-gnu-ld: cannot find -lcuda
collect2: error: ld returned 1 exit status
{CLOSING}""",
    "a repository rule": f"""{LOADING}ERROR: An error occurred during the fetch of repository 'local_config_cuda':
   Traceback (most recent call last):
>> Cuda Configuration Error: Cannot find cudnn.h
{CLOSING}""",
    "packing after Bazel succeeded": f"""{LOADING}INFO: From Executing genrule //:probe:
cat: x: No such file or directory
[9 / 9] no action
INFO: Build completed successfully, 9 total actions
>> build_pip_package: line 30: rsync: command not found
""",
    "pip reports after the cause": """>> x.c:3:9: error: 'y' undeclared
WARNING: something else
ERROR: Failed building wheel for x
""",
    "Python": """Traceback (most recent call last):
  File "setup.py", line 1, in <module>
>> ImportError: No module named numpy
make: *** [all] Error 1
""",
    "nothing": "compiling error.c\nerrors: 0\n",
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_first_real_error_is_picked(name):
    lines, first = OUTPUTS[name].splitlines(), FirstError()
    for line in lines:
        first.read(line.removeprefix(">> "))
    assert first.line == next((line[3:] for line in lines if line.startswith(">> ")), None)


def test_the_summary_has_a_compilers_error_from_far_before_the_end(lab):
    lab.write("src/a.c", "#include <absent.h>\n")
    lab.recipe(
        """
        [components.app]
        path = "../src"
        build.run = "gcc -fdiagnostics-color=always -c a.c || { seq 21000; exit 1; }"
        """
    )
    error = lab.realize(code=5).json["error"]
    assert error["first_error"].startswith("a.c:1:10: fatal error: absent.h")
    assert error["first_error"] in error["message"]
