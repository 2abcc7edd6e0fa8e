"""`path` and `host` sources."""

from tests.support.archives import tar


def test_a_folder_is_hashed_by_content_not_by_time_or_litter(lab):
    file = lab.write("src/tool", "x")
    lab.recipe('[components.a]\npath = "../src"\nexclude = ["*.log"]')
    lab.cli("lock")
    file.touch()
    for litter in ("src/__pycache__/a.pyc", "src/.git/HEAD", "src/deep/run.log"):
        lab.write(litter, "x")
    lab.cli("lock", "--check")
    assert [path.name for path in lab.realize().path("a").iterdir()] == ["tool"]
    file.chmod(0o755)
    lab.cli("lock", "--check", code=1, error="stale-lock")


def test_a_project_can_be_its_own_source(lab):
    lab.recipe('[components.a]\npath = ".."')
    lab.recipe('[components.b]\npath = ".."', "other")
    lab.cli("lock")
    assert lab.cli("lock", "--check").out.count("fresh") == 2


def test_a_local_archive_is_unpacked(lab):
    lab.write("a.tar.gz", tar({"top/file": "x"}))
    lab.recipe('[components.a]\npath = "../a.tar.gz"')
    assert (lab.realize().path("a") / "file").read_text() == "x"


def install_tool(lab, version):
    lab.write("opt/bin/tool", f"#!/bin/sh\necho tool {version}\n").chmod(0o755)


def test_a_host_component_is_probed_when_realizing_and_joins_the_key(lab):
    lab.recipe(
        """
        [components]
        tool = { host = true, prefix = "../opt", version = "1.2" }
        user = { needs = ["tool"], build.run = 'tool > "$out/said"' }
        """
    )
    lab.cli("lock")
    assert lab.realize(code=6).json["error"]["code"] == "host-missing"
    install_tool(lab, "1.20.0")
    assert "1.20.0" in lab.realize(code=6, error="host-version").err
    for version in ("1.2.3", "1.2.4"):
        install_tool(lab, version)
        assert (lab.realize("--locked").path("user") / "said").read_text() == f"tool {version}\n"


def test_a_host_library_is_known_by_its_header(lab):
    lab.write(
        "opt/include/cudnn.h", "#define CUDNN_MAJOR 7\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 3\n"
    )
    lab.recipe('[components]\ncudnn = { host = true, prefix = "../opt", version = "8" }')
    assert "7.1.3" in lab.realize(code=6, error="host-version").err
