"""The recipes' GPU test, with the real NumPy and a stand-in TensorFlow that can be told to miscalculate."""

import tomllib

import tomlkit

from tests.support.lab import HOST_PYTHON, REPOSITORY
from tfrecipe.api.edit.template import gpu_test_script

STAND_IN = """
import contextlib, os, sys
import numpy

compat = v1 = nn = sys.modules[__name__]
float32, ConfigProto = numpy.float32, dict
FAULTY, FAULT = os.environ["FAULT"].split("-")

class Tensor:
    def __init__(self, compute): self.compute = compute
    def __mul__(self, other): return Tensor(lambda fed: self.compute(fed) * other.compute(fed))

def op(name, function):
    def compute(inputs, fed):
        values, fault = [tensor.compute(fed) for tensor in inputs], FAULT if name == FAULTY else None
        if fault == "tf32":  # ten bits of mantissa, cut off, which errs more than rounding does
            values = [(value.view("uint32") & 0xFFFFE000).view("float32") for value in values]
        result = function(*values)
        if fault in ("nan", "one"):
            result.flat[7] = numpy.nan if fault == "nan" else result.flat[7] + 100
        return result * 0 if fault == "zeros" else result
    return lambda *inputs: Tensor(lambda fed: compute([x for x in inputs if isinstance(x, Tensor)], fed))

def convolve(images, kernel):
    windows = numpy.lib.stride_tricks.sliding_window_view(images, kernel.shape[:2], (1, 2))
    return numpy.einsum("nhwcyx,yxco->nhwo", windows, kernel)

matmul, conv2d, sin = op("matmul", numpy.matmul), op("conv2d", convolve), op("sin", numpy.sin)

def placeholder(kind, shape):
    tensor = Tensor(lambda fed: fed[tensor].astype(kind))
    return tensor

class Graph:
    as_default = contextlib.nullcontext
    def run(self, work, fed): return [tensor.compute(fed) for tensor in work]

device = contextlib.nullcontext
def Session(config): return contextlib.nullcontext(Graph())
"""
RIGHT = ["no-fault", "matmul-tf32"]
WRONG = ["matmul-one", "conv2d-nan", "sin-zeros"]


def test_it_fails_on_wrong_numbers_and_reports_tf32(lab):
    folder = lab.write("stand-in/tensorflow.py", STAND_IN).parent
    tests = [
        {
            "name": fault,
            "run": f"export OPENBLAS_NUM_THREADS=1 PYTHONPATH={folder} FAULT={fault}\n{gpu_test_script()}",
        }
        for fault in (*RIGHT, *WRONG)
    ]
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["numpy"]\n{tomlkit.dumps({"tests": tests})}')
    found = {test["name"]: test for test in lab.realize(code=1, error="test-failed").json["tests"]}
    assert [found[name]["status"] for name in RIGHT] == ["passed"] * len(RIGHT)
    assert ["TF32" in found[name]["reason"] for name in RIGHT] == [False, True]
    for name in WRONG:
        assert (found[name]["status"], "differs from NumPy's" in found[name]["output"]) == ("failed", True)


def test_each_shipped_recipe_for_tensorflows_gpu_code_has_it():
    locks = {path.stem: tomllib.loads(path.read_text()) for path in (REPOSITORY / "locks").glob("*.lock")}
    lacking = {
        name for name, lock in locks.items() if gpu_test_script() not in [t["run"] for t in lock["tests"]]
    }
    # These run TensorFlow itself on the CPU.
    on_cpu = {
        "horovod0.28-cuda12.2",
        "tf2.15-cuda12.2-cudnn-nccl",
        "tf2.15-cuda12.2-op",
        "tf2.22-cpu-prebuilt",
    }
    assert lacking == on_cpu
