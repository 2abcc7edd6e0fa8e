"""`gc` removes only what is ours and unused."""

import errno
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.support.jobs import COMMAND, JOB, Job
from tests.support.lab import REPOSITORY, spawn
from tfrecipe.maintenance import trash
from tfrecipe.store.inventory import CACHES

EVERYTHING = ("--older-than", "0", "--max-size", "0", "--exported", "--imported")
IDLE = 'echo ready; while read -r _; do cat "$TFRECIPE_ENV/deps/tool/text" || echo gone; done'
# It keeps no file open, and its paths show in its arguments alone.
READER = "import sys\nprint('ready', flush=True)\nfor _ in sys.stdin: print(open(sys.argv[1]).read(), end='', flush=True)"


@pytest.fixture
def use(lab):
    """Realizes an environment whose one component holds a text, and returns the generation's number."""
    lab.recipe('components.tool.path = "../tool"')
    lab.write("tool/bin/job", JOB).chmod(0o755)

    def use(text):
        lab.write("tool/text", f"{text}\n")
        return lab.realize().json["generation"]

    return use


def profile(lab):
    return next(lab.store.glob("profiles/*/*"))


def left_by_gc(lab, *words):
    lab.cli("gc", *words)
    return sorted(int(path.name) for path in profile(lab).iterdir() if path.name.isdigit())


def age(folder, days):
    then = time.time() - days * 86400
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then), follow_symlinks=False)


WAYS_IN = {
    "profile.d": f"{COMMAND} export --format profile.d --output lab.sh >/dev/null; . ./lab.sh; exec job",
    "launcher": 'exec "$P/current/run" job',
    "full path": 'exec env -i "$P/current/env/deps/tool/bin/job"',
    "numbered path": f'exec {sys.executable} -c "{READER}" "$P/1/env/deps/tool/text"',
    "link to a numbered path": f'ln -s "$P/1/env" mine; exec {sys.executable} -c "{READER}" mine/deps/tool/text',
    "link to current on PATH": 'ln -s "$P/current/env/deps/tool/bin" bin; PATH=$PWD/bin:$PATH; exec job',
    "idle shell": f'eval "$({COMMAND} activate --shell sh)"; {IDLE}',
    "idle shell, through a pipe": f'eval "$({COMMAND} activate --shell sh | cat)"; {IDLE}',
    "shell command": f"exec {COMMAND} shell --shell sh -- -c job",
}


@pytest.mark.parametrize("script", WAYS_IN.values(), ids=WAYS_IN)
def test_a_generation_stays_while_a_program_is_in_it_and_no_longer(lab, use, script):
    use("one")
    # A pattern, so that the script itself names nothing in the store.
    with Job(f'P=$(echo "$TFRECIPE_HOME"/pro*/*/*); {script}') as job:
        use("two")
        assert "generation 1 of demo stays" in lab.cli("gc", *EVERYTHING).err
        assert (left_by_gc(lab), job.ask()) == ([1, 2], "one")
    assert left_by_gc(lab, *EVERYTHING) == [2]


def test_a_program_behind_current_keeps_each_generation_of_its_time_and_none_from_before(lab, use):
    use("one"), use("two")
    age(lab.store, 1)
    with Job(f'exec {sys.executable} -c "{READER}" {profile(lab)}/current/env/deps/tool/text'):
        use("three"), use("four")
        assert left_by_gc(lab, *EVERYTHING) == [2, 3, 4]


@pytest.mark.parametrize("script", ["cd {}", "exec 7<{}/text"], ids=["working directory", "open file"])
def test_a_result_stays_while_a_program_is_in_it_under_any_name_of_the_store(lab, use, monkeypatch, script):
    use("one")
    (text,) = lab.store.glob("entries/*-tool/out/text")
    (alias := lab.folder / "alias").symlink_to(lab.store)
    place = '"$(echo "$TFRECIPE_HOME"/ent*/*-tool/out)"'
    with Job(f"{script.format(place)}; echo ready; read -r _ || :"):
        use("two")
        monkeypatch.setenv("TFRECIPE_HOME", str(alias))
        assert (left_by_gc(lab, *EVERYTHING), text.exists()) == ([2], True)
    assert (left_by_gc(lab, *EVERYTHING), text.exists()) == ([2], False)


def test_a_shell_that_activates_again_lets_go_of_the_generation_before(lab, use):
    use("one")
    activate = f'eval "$({COMMAND} activate --shell sh)"; echo ready; read -r _'
    with Job(f"{activate}; {activate}") as shell:
        use("two")
        assert shell.ask() == "ready"
        use("three")
        assert left_by_gc(lab, *EVERYTHING) == [2, 3]


def test_a_failed_build_stays_while_it_is_being_debugged(lab):
    lab.recipe('components.bad.build.run = "echo clue > text; false"')
    lab.realize(code=5)
    with Job(f"exec {COMMAND} debug bad -- sh -c 'echo ready; read -r _; cat text'") as job:
        lab.cli("gc", *EVERYTHING)
        assert job.ask() == "clue"
    lab.cli("gc", *EVERYTHING)
    assert lab.stored("builds") == []


def test_what_an_export_led_to_stays_a_month_for_jobs_on_other_hosts(lab, use):
    use("one"), use("two")
    age(lab.store, 1)
    lab.cli("export", "--format", "lmod")
    use("three"), use("four")
    age(profile(lab) / "2", 0.5), age(profile(lab) / "exported", 0.75)
    # Exporting again must not hide what the first export led to.
    lab.cli("export", "--format", "lmod")
    assert left_by_gc(lab, "--max-size", "0") == [2, 3, 4]
    age(profile(lab) / "2", 31), age(profile(lab) / "exported", 40)
    assert left_by_gc(lab, "--max-size", "0") == [3, 4]
    assert left_by_gc(lab, "--max-size", "0", "--exported") == [4]


def test_a_slurm_jobs_inputs_stay_until_it_has_ended(lab, use):
    use("one")
    download = lab.write(lab.store / "downloads" / ("ab" * 32), "")
    job = lab.write(profile(lab) / "jobs/1-a/ticket.json", f'{{"keeps": ["{download.name}"]}}').parent
    lab.write(job / "submitted", "7")
    lab.cli("gc", *EVERYTHING)
    assert download.exists()
    lab.write(job / "outcome-7.json", "{}")
    lab.cli("gc", *EVERYTHING)
    assert not download.exists()


@pytest.mark.parametrize("words", ["run -- true", "test", "export --format cyclonedx"])
def test_age_counts_from_the_last_use(lab, use, words):
    use("one"), use("two"), use("three")
    command, *rest = words.split()
    # The second `run` is answered from a stamp, so this ages only what no stamp rests on.
    for _ in range(2):
        for number in "12":
            then = time.time() - 40 * 86400
            for path in (folder := profile(lab) / number, folder / "used", folder / "generation.json"):
                if path.stat().st_mtime > then + 86400:
                    os.utime(path, (then, then))
        spawn(command, "--generation", "1", *rest)
    assert left_by_gc(lab, "--older-than", "30d") == [1, 3]


def test_a_number_is_never_given_twice(lab, use):
    numbers = [use("a"), use("b"), use("c")]
    for text in "de":
        lab.cli("rollback", "--generation", "1")
        assert left_by_gc(lab, *EVERYTHING) == [1]
        numbers.append(use(text))
    (recipe := lab.folder / "recipes/demo.toml").rename(away := lab.folder / "away")
    assert left_by_gc(lab, *EVERYTHING) == []
    away.rename(recipe)
    numbers.append(use("f"))
    (profile(lab) / "6/generation.json").unlink()
    assert [*numbers, use("g")] == [1, 2, 3, 4, 5, 6, 7]
    assert [list(path.iterdir()) for path in profile(lab).glob("*.removed")] == [[]]


@pytest.mark.parametrize("name", ["thesis.tex", "partial-7/a", "runs/1/model.h5", "logs/train.log"])
def test_a_folder_with_any_file_of_the_users_is_no_store(lab, name):
    lab.recipe("components.a = {}")
    lab.write(lab.store / name, "mine")
    assert lab.realize(code=2).json["error"]["code"] == "not-a-store"
    assert len(os.listdir(lab.store)) == 1


def test_a_fresh_file_system_may_become_a_store(lab):
    lab.recipe("components.a = {}")
    for name in ("lost+found/1", ".snapshot/daily", "tfrecipe.toml"):
        lab.write(lab.store / name, "")
    (lab.store / "empty").mkdir()
    assert lab.realize().json["generation"] == 1


def test_files_that_a_user_puts_into_a_store_stay(lab, use):
    use("one"), use("two")
    names = [
        *("builds-2024/run1/model.h5", "builds/state/mine", "partial-3/half.csv", "cache/huggingface/model"),
        *("logs/train-1.log", "downloads/data.tar", f"downloads/{'a' * 32}", "entries/2024-01/notes"),
        *("entries/.git/HEAD", "snapshots/epoch-3", "set-aside/old", "downloads/.trash-1000/file"),
    ]
    files = [lab.write(lab.store / name, "mine") for name in names]
    assert left_by_gc(lab, *EVERYTHING) == [2]
    assert [file for file in files if not file.exists()] == []


def test_gc_knows_every_cache_by_name():
    source = "".join(path.read_text() for path in REPOSITORY.glob("tfrecipe/**/*.py"))
    named = set(re.findall(r'(?:\("cache", |cache_with_flock\()"([a-z-]+)"', source))
    assert len(named) > 5
    assert named <= set(CACHES)


def test_gc_works_where_a_rename_needs_room_too(lab, use, monkeypatch):
    use("one"), use("two"), use("three")
    lab.cli("rollback")
    rename = Path.rename

    def only_if_empty(path, target):
        if path.is_file() or any(path.iterdir()):
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", only_if_empty)
        assert left_by_gc(lab, *EVERYTHING) == [2]
    assert len(lab.stored("entries")) == 2
    lab.cli("verify")
    assert use("four") == 4


def test_a_write_that_lands_in_a_cache_as_it_is_deleted_is_no_error(tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir()
    late, rmdir = ["stamp"], os.rmdir

    def after_a_write(*arguments, **options):
        if late:
            (cache / late.pop()).touch()
        rmdir(*arguments, **options)

    monkeypatch.setattr(shutil.os, "rmdir", after_a_write)
    trash.empty_trash([cache])
    assert (late, cache.exists()) == ([], False)
