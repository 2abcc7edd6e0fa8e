import shlex
import tomllib
from pathlib import Path

import pytest

REPORTS = tomllib.loads(Path(__file__).with_name("reports.toml").read_text())
TESTED = tomllib.loads(Path(__file__).with_name("tested.toml").read_text())["rows"]
GUIDE_COMMIT = "db596594b5653b43fcb558a4753b39904bb62cbd~"


def check(lab, words, code):
    return lab.cli(
        "check", "--json", *(shlex.split(words) if isinstance(words, str) else words), code=code
    ).json


def rules(result, level):
    return {finding["rule"] for finding in result["findings"] if finding["level"] == level}


@pytest.mark.parametrize("name", REPORTS)
def test_a_public_report_is_foreseen(lab, name):
    clash = set(REPORTS[name]["clash"])
    result = check(lab, REPORTS[name]["words"], code=1 if clash else 0)
    refusals = [set(finding["components"]) for finding in result["findings"] if finding["level"] == "refuse"]
    assert any(clash <= named for named in refusals) if clash else not refusals
    assert all(finding["message"] and finding["fix"] and finding["source"] for finding in result["findings"])


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        (f"tensorflow={GUIDE_COMMIT} bazel=0.5.4", "bazel-depsets"),
        ("tensorflow=db59659^ bazel=0.5.4", "bazel-depsets"),
        ("tensorflow=1.3.0 --prebuilt cuda=9.0", "wheel-cuda"),
        ("tensorflow-gpu=1.8 cuda=9.1", "wheel-cuda"),
        ("driver=396 cuda=10.0", "driver-too-old"),
        ("tensorflow=1.13.1 --prebuilt --gpu 'GTX 680'", "wheel-has-no-code"),
        ("tensorflow=2.10 --prebuilt --compute 3.0", "wheel-has-no-code"),
        # The wheel implies its CUDA, and no toolkit suits both a release and a card.
        ("tensorflow=1.13 --prebuilt driver=396", "driver-too-old"),
        ("tensorflow=1.8 --gpu A100", "cublas-moved"),
        ("'tensorflow>=1.8,<1.13' cuda=10.1", "cublas-moved"),
        ("tensorflow=1.12 bazel=0.19.0", "bazel-breaks-workspace"),
        ("tensorflow=2.16 --prebuilt --gpu 5090", "wheel-ptx-fails"),
        ("tensorflow=2.20 --prebuilt --gpu B200", "wheel-ptx-fails"),
        ("tensorflow=2.22 --prebuilt --gpu B200", "wheel-compiler-aborts"),
        ("tensorflow=2.22 --prebuilt --compute 12.1", "wheel-compiler-aborts"),
        ("tensorflow=2.17 --gpu B200 --compute 9.0", "build-ptx-fails"),
        ("tensorflow=1.15 nccl=2.8 cuda=11.0", "source-predates-cuda-11"),
        ("tensorflow=1.7 bazel=0.9", "bazel-too-old"),
        ("tensorflow=1.5.0 bazel=0.10", "bazel-misread"),
        ("tensorflow=1.13.1 bazel=0.19.1 cuda=10.0", "bazel-cuda-crosstool"),
        ("tensorflow=b9ac2d7 bazel=0.5.4", "bazel-depsets"),
        ("tensorflow=1.8 bazel=0.5", "bazel-too-old"),
        ("driver=450.51 cuda=11.8", "driver-too-old"),
        ("driver=535 --gpu K80", "driver-dropped-card"),
        ("driver=470 --gpu 4090", "driver-predates-card"),
        ("cuda=13.0 --gpu V100", "cuda-dropped-card"),
        ("cuda=12.8 --compute 10.3", "nvcc-lacks-capability"),
        ("cudnn=9.11 --gpu 1080", "cudnn-dropped-card"),
        ("nccl=2.1.15+cuda9.1 cuda=9.0", "nccl-for-other-cuda"),
        ("cuda=9 gcc=8", "gcc-too-new"),
        ("tensorflow=1.15 --prebuilt cudnn=7.4", "wheel-cudnn"),
        ("tensorflow=2.21 --prebuilt glibc=2.17", "wheel-glibc"),
        ("tensorflow=1.14 --prebuilt cpu=x86-64-v2", "wheel-avx"),
        ("tensorflow=1.15 glibc=2.31", "grpc-gettid"),
        ("--gpu 'GTX 750' --compute 6.1", "build-has-no-code"),
    ],
)
def test_what_is_known_to_fail_is_refused(lab, words, rule):
    assert rule in rules(check(lab, words, code=1), "refuse")


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ("tensorflow=1.8 cuda=9.1", "untested-cuda"),
        ("tensorflow=2.3 cuda=11.0", "cautious-cuda"),
        ("tensorflow=2.21 --prebuilt --gpu 5090", "wheel-ptx-only"),
        ("tensorflow=2.21 --prebuilt --gpu B200 nvidia-cuda-nvcc-cu12=12.5", "ptxas-older-than-card"),
        ("tensorflow=2.22 --prebuilt --gpu 'RTX 5060 Ti' cudnn=9.19 driver=590.48.01", "wheel-xla-unproven"),
        ("tensorflow=2.17 --gpu 5090 cuda=12.8", "source-predates-card"),
        ("tensorflow=2.1.0 cuda=10.2", "fatbinary-bin2c-risk"),
        ("driver=525.60.13 cuda=12.6", "driver-older-than-toolkit"),
        ("driver=384 cuda=9.0", "driver-too-old"),
        ("tensorflow=2.30 cuda=14.0 gcc=17", "newer-than-catalog"),
        ("tensorflow=1.8 --prebuilt --gpu 940MX", "wheel-ptx-only"),
        ("tensorflow=2.21 --prebuilt --gpu 1080", "cudnn-dropped-card"),
        ("cudnn=7.6+cuda10.0 cuda=10.1", "cudnn-for-older-cuda"),
    ],
)
def test_a_doubt_is_only_a_warning(lab, words, rule):
    assert rule in rules(check(lab, words, code=0), "warn")


@pytest.mark.parametrize(
    "words",
    [
        "tensorflow=1.8 bazel=0.10.0",
        "tensorflow=2.15.1 --prebuilt bazel=7.4 gcc=14 cuda=12.2",
        "tensorflow-cpu=2.15.1 cuda=9.0",
        # The wheels before 1.5 do hold code for capability 3.0.
        "tensorflow=1.4 --prebuilt --gpu 'GTX 680'",
        "tensorflow=2.15 --gpu 3090 --prebuilt driver=535.104.05",
        "cuda=9.0.103 driver=384.69",
    ],
)
def test_rules_speak_only_where_they_are_true(lab, words):
    assert check(lab, words, code=0)["verdict"] == "ok"


@pytest.mark.parametrize("row", TESTED, ids=lambda row: row["tensorflow"])
def test_every_tested_row_passes(lab, row):
    # The table's GPU row for 1.7 names Bazel 0.9.0, which that release rejects. Its CPU row has 0.10.0.
    row = row | {"bazel": "0.10.0"} if row["tensorflow"] == "1.7.0" else row
    for python in (row["python"][0], row["python"][-1]):
        result = check(
            lab, [f"{name}={version}" for name, version in {**row, "python": python}.items()], code=0
        )
        assert not rules(result, "warn")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("cudda=9", "did you mean 'cuda'"),
        ("cuda=nine", "not a version"),
        ("cuda=", "not a name with a version"),
        ("cuda=9 cuda=10", "twice"),
        ("gpu=1080", "--gpu"),
        ("--compute 6", "not a compute capability"),
        ("--gpu titan", "TITAN V"),
    ],
)
def test_a_bad_word_is_explained(lab, words, said):
    assert said in check(lab, words, code=2)["error"]["message"] + check(lab, words, code=2)["error"]["hint"]


def test_a_recipe_names_all_that_it_has_so_an_absent_nccl_counts(lab):
    lab.recipe('[components]\ntensorflow = "2.1"\ncuda = "10.2"')
    assert "fatbinary-bin2c" in rules(check(lab, "demo", code=1), "refuse")
