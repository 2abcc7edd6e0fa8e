"""Stands in for the configure of one era, for Python 2 or 3. It fails where the real one would prompt or guess."""

import json
import os
import subprocess
import sys

with open("era.json") as file:
    ERA = json.load(file)
written = []


def ask(variable):
    if not os.environ.get(variable):
        sys.exit("unanswered prompt: " + variable)
    return os.environ[variable]


def require(*parts):
    path = os.path.join(*parts)
    if not os.path.exists(path) or os.path.realpath(parts[0]) != parts[0]:
        sys.exit("wrong path: " + path)


if sys.stdin.read():
    sys.exit("stdin is open")
for words in ERA["bazel"]:
    subprocess.check_call(["bazel"] + words)  # noqa: RUF005
subprocess.check_call([ask("PYTHON_BIN_PATH"), "-c", "import " + ERA["imports"]])
for variable in ERA["prompts"]:
    ask(variable)
for variable, define in ERA["features"].items():
    written.append("build{} --define {}=true".format("" if ask(variable) == "1" else ":off", define))

cuda, cudnn = ask("CUDA_TOOLKIT_PATH"), ask("CUDNN_INSTALL_PATH")
require(cuda, "lib64/libcudart.so." + ask("TF_CUDA_VERSION"))
for name in ("bin/nvcc", "nvvm/libdevice", "include/math_functions.hpp", "extras/CUPTI/lib64/libcupti.so"):
    require(cuda, name)
require(cudnn, "lib64/libcudnn.so." + ask("TF_CUDNN_VERSION"))
require(cudnn, "include/cudnn.h")
require(ask("GCC_HOST_COMPILER_PATH"))
recorded = [
    "CUDA_TOOLKIT_PATH",
    "CUDNN_INSTALL_PATH",
    "TF_CUDA_COMPUTE_CAPABILITIES",
    "GCC_HOST_COMPILER_PATH",
]
if "TF_NCCL_VERSION" in ERA["prompts"]:
    recorded += ["NCCL_INSTALL_PATH", "TF_NCCL_VERSION"]
    for name in ("lib/libnccl.so." + ask("TF_NCCL_VERSION"), "include/nccl.h", "NCCL-SLA.txt"):
        require(ask("NCCL_INSTALL_PATH"), name)

for variable in recorded if ERA["records_cuda"] else ():
    value = ERA.get("swaps", {}).get(variable) or ask(variable)
    written.append('build --action_env {}="{}"'.format(variable, value))
with open(ERA["writes"], "w") as file:
    file.write("\n".join(written) + "\n")
