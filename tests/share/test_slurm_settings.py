"""What `realize --on slurm` does before it needs a Slurm."""

import pytest

from tfrecipe.config import load_settings
from tfrecipe.slurm.client import resource_options

ON = ("--on", "slurm")


@pytest.fixture
def _recipe(lab):
    lab.recipe("""[components.a]\nbuild.run = 'touch "$out/a"'""")


def test_each_setting_is_one_option_of_sbatch(lab):
    lab.write(
        "tfrecipe.toml",
        """
        [slurm]
        partition = "gpu,big"
        account = "$(id)"
        qos = "long"
        gpus = "a100:2"
        memory = "64G"
        time = "1-00:00:00"
        options = ["--constraint=avx2&ib", "--exclusive"]
        """,
    )
    assert resource_options(load_settings(lab.folder, jobs=8))[3:] == [
        *("--partition=gpu,big", "--account=$(id)", "--qos=long", "--gres=gpu:a100:2", "--cpus-per-task=8"),
        *("--mem=64G", "--time=1-00:00:00", "--constraint=avx2&ib", "--exclusive"),
    ]


@pytest.mark.usefixtures("_recipe")
@pytest.mark.parametrize("option", ["--output=x", "--job=x", "--array=1-3", "--wait", "--"])
def test_an_option_that_would_lose_the_jobs_is_refused(lab, monkeypatch, option):
    monkeypatch.setenv("TFRECIPE_SLURM_OPTIONS", option)
    assert lab.realize(*ON, code=2).json["error"]["code"] == "bad-config"


@pytest.mark.usefixtures("_recipe")
def test_slurm_is_needed_only_when_there_is_something_to_build(lab, monkeypatch):
    def without_slurm(*words, code=0):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(lab.folder))
            return lab.realize(*ON, *words, code=code)

    assert without_slurm(code=6).json["error"]["code"] == "no-slurm"
    assert without_slurm("--dry-run").statuses == {"a": "planned"}
    lab.realize()
    assert without_slurm("--only", "a").statuses == {"a": "reused"}


@pytest.mark.usefixtures("_recipe")
def test_only_slurms_jobs_can_be_detached(lab):
    assert "--on slurm" in lab.realize("--detach", code=2, error="usage").err
    assert lab.cli("job", lab.folder, code=2).err.startswith(f"error: {lab.folder} holds no job")
