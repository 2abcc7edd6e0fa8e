import re
from pathlib import Path

import pytest

import tfrecipe.catalog
from tests.support.archives import sha256
from tfrecipe.catalog.gpus import cards, find_card
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.version_ranges import format_range, overlap, within

DATA = Path(tfrecipe.catalog.__file__).parent
RULE = """
format = 1

[[rule]]
name = "no-old-cuda"
level = "refuse"
limits = "cuda"
cases = [{ driver = ">=400", needs = ">=10" }]
reason = "our cluster has dropped it"
fix = "Choose CUDA {needs}."
source = "The cluster's notes"
"""


def use_catalog(lab, text):
    lab.write("ours.toml", text)
    lab.write("tfrecipe.toml", 'catalogs = ["ours.toml"]')


@pytest.mark.parametrize(
    ("inner", "outer", "is_within", "overlaps"),
    [
        ("0.10", ">=0.5", True, True),
        ("10.2.89", "<=10.2", True, True),
        ("9", "9.0", False, True),
        ("9.0.0", ">=9", True, True),
        ("396", ">=410.48", False, False),
        ("450.80.02", ">=450.80.2", True, True),
        ("2.5.0-rc2", "2.5", True, True),
        ("3.4", "2.7 or >=3.5,<=3.7", False, False),
        ("~=1.19.2", "<1.20", True, True),
        ("10.3.1", "!=10.3", False, False),
    ],
)
def test_versions_compare_as_sets_of_numbers(inner, outer, is_within, overlaps):
    assert (within(inner, outer), overlap(inner, outer)) == (is_within, overlaps)


def test_a_span_is_told_in_words():
    assert format_range("2.7 or >=3.5,<=3.7") == "2.7 or 3.5 to 3.7"


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("1080ti", "GeForce GTX 1080 Ti"),
        ("NVIDIA GeForce GTX 1080", "GeForce GTX 1080"),
        ("TITAN X (Pascal)", "TITAN X"),
        ("gtx titan x", "GeForce GTX TITAN X"),
        ("Tesla V100-SXM2-16GB", "Tesla V100"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("Tesla K40c", "Tesla K40"),
        ("a10g", "A10G"),
        ("GeForce RTX 3070 Laptop GPU", "GeForce RTX 3070"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada"),
    ],
)
def test_a_card_is_found_as_people_type_it(typed, name):
    assert find_card(typed, cards()).name == name


@pytest.mark.parametrize(
    ("printed", "capability"),
    [
        ("Tesla V100-DGXS-32GB", "7.0"),
        ("Tesla V100-FHHL-16GB", "7.0"),
        ("Tesla V100S-PCIE-32GB", "7.0"),
        ("Tesla PG503-216", "7.0"),
        ("NVIDIA GeForce RTX 4090 D", "8.9"),
        ("NVIDIA GeForce RTX 5090 D v2", "12.0"),
        ("NVIDIA GeForce RTX 3050 Laptop GPU", "8.6"),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "8.9"),
        ("NVIDIA H20", "9.0"),
        ("NVIDIA H20-3e", "9.0"),
        ("NVIDIA L20", "8.9"),
        ("NVIDIA GH200 144G HBM3e", "9.0"),
        ("NVIDIA A100-PG509-200", "8.0"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "8.9"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "12.0"),
        ("GRID T4-8Q", "7.5"),
        ("GRID A100DX-1-10C", "8.0"),
        ("GRID RTX6000P-4Q", "7.5"),
        ("NVIDIA RTX6000-Ada-48Q", "8.9"),
        ("NVIDIA RTX 6000D-2-84", "12.0"),
        ("NVIDIA L40S-24Q", "8.9"),
        ("NVIDIA H100XM-1-10CME", "9.0"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "8.0"),
        ("NVIDIA A100-PCI...", "8.0"),
        ("GPU 0: Tesla T4 (UUID: GPU-00000000-0000-0000-0000-000000000000)", "7.5"),
        ("K-80", "3.7"),
        ("RTX 3000", "7.5"),
    ],
)
def test_a_card_is_found_as_nvidia_smi_prints_it(printed, capability):
    assert find_card(printed, cards()).capability == capability


@pytest.mark.parametrize("name", ["GRID T9-8Q", "GeForce GT 630 OEM", "GeForce GTX 750 v2", "RTX 4500"])
def test_a_name_that_may_be_another_chip_is_not_guessed(lab, name):
    assert lab.cli("check", "--json", "--gpu", name, code=2).json["error"]["code"] == "no-card"


def test_every_card_is_found_by_its_own_name_and_an_ambiguous_one_lists_candidates():
    assert all(find_card(name, cards()).name == name for name in cards())
    with pytest.raises(ValueError, match=r"Quadro RTX 6000 .*RTX 6000 Ada"):
        find_card("rtx 6000", cards())


def test_the_shipped_data_passes_the_checks_that_a_labs_must():
    as_a_labs = load_catalog(
        [DATA / "files", DATA / "rules.toml", DATA / "tensorflow.toml", DATA / "gpus.toml"]
    )
    for role in ("driver", "cuda", "cudnn", "nccl", "bazel", "tensorflow"):
        files = as_a_labs.own_files(role)
        assert files == load_catalog().files(role)
        assert len(files) > 50
        assert not [url for file in files for url in file.urls if re.search("[{}]", url)]


def test_a_role_with_only_a_version_is_complete_offline(lab):
    lab.recipe('[components]\ncuda = "9.1"\ncudnn = "7.1.3"\nnccl = "2.1"\ndriver = "390.48"')
    lab.cli("lock", "--offline")
    assert lab.locked("cuda")["source"]["sha256"].startswith("8496c72b16fee618")
    assert lab.locked("cudnn")["source"]["sha256"].startswith("dd616d3794167ceb")
    assert [lab.locked(role)["for_cuda"] for role in ("cudnn", "nccl")] == ["9.1", "9.1"]
    assert "@" in lab.locked("cudnn")["catalog"]


def test_cuda_updates_come_only_on_request(lab):
    lab.recipe('[components]\ncuda = "9.1.85.2"')
    lab.cli("lock", "--offline")
    assert [update["filename"][:13] for update in lab.locked("cuda")["updates"]] == [
        "cuda_9.1.85.1",
        "cuda_9.1.85.2",
    ]
    lab.cli("lock", "--check")


def test_a_lab_adds_files_and_cards_and_its_lock_does_without_them(lab, server):
    url = server.serve("/cudnn-7.9.1.bin", b"ours")
    use_catalog(
        lab,
        f"""
        format = 1
        gpu = [{{ capability = "6.1", names = ["Lab Card"] }}]

        [[file]]
        role = "cudnn"
        urls = ["{url.replace("7.9.1", "{version}")}"]
        releases = [{{ version = "7.9.1", sha256 = "{sha256(b"ours")}", evidence = "our mirror" }}]
        """,
    )
    assert lab.cli("check", "--json", "--gpu", "lab card", "cuda=13.0", code=1).json["verdict"] == "refuse"
    lab.recipe('[components]\ncudnn = "7.9"')
    assert (lab.realize().path("cudnn") / "cudnn-7.9.1.bin").read_bytes() == b"ours"
    (lab.folder / "tfrecipe.toml").unlink()
    lab.cli("lock", "--check")


def test_a_rule_that_is_newer_than_a_fresh_lock_only_warns(lab):
    lab.recipe('[components]\ncuda = "9.2"\ndriver = "410"')
    lab.cli("lock")
    before = lab.lock_text()
    use_catalog(lab, RULE)
    for words in (["lock"], ["lock", "--check"], ["realize", "--dry-run", "--offline"]):
        assert "newer than the lock" in lab.cli(*words).err
    assert lab.cli("check", "--json").json["verdict"] == "warn"
    assert "our cluster has dropped it" in lab.cli("lock", "--upgrade", code=3, error="stack-conflict").err
    assert lab.lock_text() == before


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("format = 1", "format = 9", "Upgrade tfrecipe"),
        ('"refuse"', '"deny"', "ours.toml:5: rule[0].level"),
        ('">=10"', '"ten"', "is not a version"),
        ("reason", "raeson", "did you mean 'reason'"),
    ],
)
def test_a_fault_in_a_labs_catalog_is_placed(lab, old, new, said):
    use_catalog(lab, RULE.replace(old, new))
    error = "newer-format" if new == "format = 9" else "bad-catalog"
    assert said in lab.cli("check", "cuda=9.0", code=2, error=error).err
