import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.archives import sha256
from tests.support.lab import HOST_PYTHON, REPOSITORY, TFRECIPE, spawn
from tfrecipe.store.inventory import Usage

PRINT = "import lib; print(lib.VERSION)"


@pytest.fixture
def use(lab, pypi):
    """Realizes the recipe with a version of lib. Version 0 fails its test."""
    for version in range(4):
        pypi.wheel(
            "lib", str(version), files={"lib.py": f"VERSION = {version}\n", "data": os.urandom(500_000)}
        )

    def use(version, name="demo"):
        test = """tests = [{ name = "lib", run = "python -c 'import lib; assert lib.VERSION'" }]"""
        lab.recipe(f'{test}\n[components]\n{HOST_PYTHON}\nlibs.pypi = ["lib=={version}"]', name)
        return lab.realize(name, code=0 if version else 1)

    return use


def generations(lab):
    return {
        found["number"]: found
        for found in lab.cli("list", "demo", "--json").json["recipes"][0]["generations"]
    }


def version_at(environment):
    return int(subprocess.check_output([f"{environment}/bin/python", "-B", "-c", PRINT]))


def collected(lab, *words):
    return [item["kind"] for item in lab.cli("gc", "--json", *words).json["removed"]]


def age(folder, days):
    then = time.time() - days * 86400
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then), follow_symlinks=False)


def start(*words, **options):
    return subprocess.Popen(
        [*TFRECIPE, *words], env={**os.environ, "PYTHONPATH": str(REPOSITORY)}, text=True, **options
    )


def test_rollback_brings_back_the_old_versions_offline_and_passes_over_failures(lab, use, server):
    for version in (1, 0, 2):
        use(version)
    lasting = lab.cli("list", "--json").json["recipes"][0]["path"]
    assert version_at(lasting) == 2
    assert [(found["current"], found["was_current"]) for found in generations(lab).values()] == [
        (False, True),
        (False, False),
        (True, True),
    ]
    asked = len(server.requests)
    assert collected(lab) == []
    assert "lib 2 -> 1" in lab.cli("rollback").out
    assert (spawn("run", "--", "python", "-c", PRINT).out, version_at(lasting)) == ("1\n", 1)
    assert lab.cli("rollback", "--json", code=2).json["error"]["code"] == "no-generation"
    assert lab.cli("rollback", "--generation", "3", "--json").json["previous"] == 1
    assert (version_at(lasting), len(server.requests)) == (2, asked)


def test_a_second_environment_shares_files_and_downloads(lab, use, pypi, server):
    use(1)
    # A generation that only reuses a component still keeps the parts of it that others can share.
    lab.edit("recipes/demo.toml", "[components]", 'environment.variables.A = "1"\n[components]')
    lab.realize()
    assert "generation" in collected(lab, "--older-than", "0")
    before = Usage([lab.store]).total
    assert 500_000 < generations(lab)[2]["own_size"] == generations(lab)[2]["size"]
    pypi.wheel("extra", "1")
    lab.recipe('extends = "demo.toml"\ncomponents.libs.pypi = ["lib==1", "extra"]', "second")
    asked = len(server.asked_for("/files/lib-1-py2.py3-none-any.whl"))
    lab.realize("second")
    assert len(server.asked_for("/files/lib-1-py2.py3-none-any.whl")) == asked
    assert Usage([lab.store]).total - before < 400_000
    assert generations(lab)[2]["own_size"] < 100_000


def test_gc_by_age_keeps_the_young_and_the_current(lab, use):
    for version in (1, 2, 3):
        use(version)
    folders = {number: Path(found["path"]).parent for number, found in generations(lab).items()}
    age(lab.store, 40)
    age(folders[2], 20)
    before = sorted(lab.store.glob("[dep]*/**/*"))
    planned = lab.cli("gc", "--older-than", "30d", "--dry-run", "--json").json
    assert sorted(lab.store.glob("[dep]*/**/*")) == before
    assert lab.cli("gc", "--older-than", "30d", "--json").json == planned
    assert planned["freed"] > 1_000_000
    assert {number: version_at(found["path"]) for number, found in generations(lab).items()} == {2: 2, 3: 3}
    assert lab.realize("--offline").built == set()


def test_gc_by_size_gives_up_the_oldest_first_and_never_the_current(lab, use):
    for version in (1, 2, 3):
        use(version)
    size = lab.cli("list", "--json").json["size"]
    assert lab.cli("gc", "--max-size", size - 500_000, "--json").json["remaining"] <= size - 500_000
    assert list(generations(lab)) == [2, 3]
    assert "cannot go below" in lab.cli("gc", "--max-size", "1k").err
    assert {number: version_at(found["path"]) for number, found in generations(lab).items()} == {3: 3}
    assert "much" in lab.cli("gc", "--max-size", "much", code=2, error="usage").err


def test_gc_spares_imported_files_and_exported_generations_until_told(lab, use):
    use(1)
    lab.cli("export", "--format", "profile.d", "--generation", "1")
    use(2)
    names = [sha256(content) for content in (b"imported", b"unused")]
    for name in names:
        (lab.store / "downloads" / name).touch()
    lab.write(lab.store / "imported" / names[0], "")
    assert sorted(set(collected(lab, "--older-than", "0")) - {"cache"}) == ["download"]
    assert [name in lab.stored("downloads") for name in names] == [True, False]
    assert collected(lab, "--imported") == ["download"]
    assert lab.stored("imported") == []
    assert "generation" in collected(lab, "--older-than", "0", "--exported")


def test_gc_leaves_other_users_generations_and_takes_a_deleted_recipes_by_age(lab, use):
    theirs = use(1, "theirs").json["environment"]
    (lab.store / f"profiles/{os.getuid()}").rename(lab.store / f"profiles/{os.getuid() + 1}")
    use(2)
    for recipe in lab.folder.glob("recipes/*"):
        recipe.unlink()
    assert collected(lab) == []
    assert collected(lab, "--older-than", "0").count("generation") == 1
    assert (version_at(theirs), lab.cli("list", "--json").json["recipes"]) == (1, [])


def test_gc_keeps_the_finished_part_of_a_failed_realize_until_it_is_old(lab):
    lab.recipe('[components]\nslow.build.run = "true"\nbad = { needs = ["slow"], build.run = "false" }')
    lab.realize(code=5)
    assert collected(lab) == []
    assert {"entry", "build", "log"} <= set(collected(lab, "--older-than", "0"))
    assert lab.stored("entries", "builds", "logs") == []


def test_gc_takes_only_this_stores_builds_from_a_build_dir(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_BUILD_DIR", str(lab.folder / "scratch"))
    for name in ("theirs", "ours"):
        monkeypatch.setenv("TFRECIPE_HOME", str(lab.store / name))
        lab.recipe(f'components.{name}.build.run = "false"')
        lab.realize(code=5)
    collected(lab, "--older-than", "0")
    assert [path.name.partition("-")[2] for path in lab.folder.glob("scratch/*/*")] == ["theirs"]


def test_gc_makes_no_store(lab):
    assert collected(lab) == []
    assert not lab.store.exists()


def test_gc_during_a_run_spares_its_environment_until_it_ends(lab, use):
    environment = use(1).json["environment"]
    # With no variables left, only the lock that it has inherited speaks for it.
    command = ["run", "--", "env", "-i", f"{environment}/bin/python", "-Buc", f"print(); input(); {PRINT}"]
    with start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        use(2)
        assert "generation" not in collected(lab, "--older-than", "0")
        assert run.communicate("\n")[0] == "1\n"
    assert "generation" in collected(lab, "--older-than", "0")
    assert not os.path.exists(environment)


def test_gc_spares_what_a_program_from_an_export_uses(lab, use):
    use(1)
    launcher = Path(generations(lab)[1]["path"]).with_name("run")
    command = [launcher, "python", "-uc", f"print(); input(); {PRINT}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kernel:
        kernel.stdout.readline()
        use(2)
        collected(lab, "--older-than", "0")
        assert kernel.communicate(b"\n")[0] == b"1\n"


def test_gc_all_through_a_realize_breaks_nothing(lab, server, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    files = {
        name: f'url = "{server.serve(f"/{name}", name.encode())}", sha256 = "{sha256(name.encode())}"'
        for name in ("early", "late")
    }
    lab.recipe(
        f"""
        [components]
        early = {{ {files["early"]} }}
        middle.needs = ["early"]
        middle.build.run = '''
        touch {lab.folder}/building
        until [ -e {lab.folder}/collected ]; do sleep 0.05; done
        cp "$deps/early/early" "$out"
        '''
        late = {{ {files["late"]}, needs = ["middle"], build.run = 'cat "$deps/middle/early" late > "$out/both"' }}
        """
    )
    lab.cli("fetch")
    with start("realize", stdout=subprocess.DEVNULL) as realize:
        while realize.poll() is None:
            building = (lab.folder / "building").exists()
            collected(lab, "--older-than", "0", "--max-size", "0")
            if building:
                (lab.folder / "collected").touch()
    assert realize.returncode == 0
    assert (lab.realize("--offline").path("late") / "both").read_text() == "earlylate"


def test_a_folder_with_the_users_own_files_never_becomes_a_store(lab):
    lab.recipe("components.a = {}")
    (lab.store / "downloads").mkdir(parents=True)
    (lab.store / "downloads/dataset.tar").touch()
    for words in (["realize"], ["gc", "--older-than", "0"]):
        lab.cli(*words, code=2, error="not-a-store")
    assert lab.stored("downloads") == ["dataset.tar"]


@pytest.mark.parametrize("more", ["", f', sha256 = "{sha256(b"x")}"'], ids=["first use", "pinned"])
def test_gc_spares_a_file_that_came_from_the_users_disk(lab, more):
    lab.recipe(f'components.a = {{ url = "{lab.write("licensed.bin", b"x").as_uri()}"{more} }}')
    lab.cli("fetch")
    (lab.folder / "licensed.bin").unlink()
    lab.cli("gc")
    assert lab.realize().built == {"a"}
