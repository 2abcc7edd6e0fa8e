"""Implement the `tensorflow` build kind: configure without prompts, check, build, and pack the wheel."""

import shlex

from tfrecipe.build.env import march_flags
from tfrecipe.build.kinds.bazel import Bazel
from tfrecipe.build.kinds.cuda_root import Toolkit, merged_toolkit
from tfrecipe.build.kinds.tf_configure import Configuration
from tfrecipe.build.kinds.tf_pip_override import override_flags
from tfrecipe.build.shell import Shell
from tfrecipe.build.workspace import Workspace
from tfrecipe.catalog.eras import Era, read_checkout, require_buildable
from tfrecipe.lockfile.builds import TensorflowBuild
from tfrecipe.prefix.python import site_folder
from tfrecipe.versions import numbers

_CONFIGURE_SECONDS = 600
_PACKAGE = "tensorflow/tools/pip_package"
# 1.12 and 1.13 ignore NCCL_INSTALL_PATH if ldconfig knows an NCCL, so configure's ldconfig knows none.
_LDCONFIG = """\
#!/usr/bin/env bash
PATH=${PATH#*:}:/sbin ldconfig "$@" | sed /libnccl/d
"""


def run(build: TensorflowBuild, shell: Shell) -> None:
    """Configure TensorFlow's source for its era, and build its wheel or the recipe's own targets."""
    workspace = shell.workspace
    checkout = require_buildable(workspace.step.name, read_checkout(workspace.src.path), build.features)
    bazel, toolkit = Bazel(shell), merged_toolkit(workspace)
    # Never empty: configure would then take -march=native, which ties the wheel to this machine.
    cpu_flags = [*march_flags(workspace), *build.cpu_flags] or ["-Wno-sign-compare"]
    libraries = {
        feature: workspace.real_path(workspace.named(name))
        for feature, name in build.libraries.items()
        if build.features.get(feature)
    }
    facts = _facts(workspace, toolkit, checkout.era, list(libraries.values())) | {
        "cpu_flags": " ".join(cpu_flags)
    }
    configuration = Configuration.of(checkout, build.features, libraries, facts)
    _use_toolkit(toolkit, shell)
    # The recipe's own variables win, and configure's output is then checked against them.
    configuration.answers.update({name: shell.variables[name] for name in build.variables})
    shell.variables |= configuration.answers
    _configure(configuration, bazel, shell)

    flags = (
        ["--config=opt"]
        if checkout.era.has_opt_config
        else ["-c", "opt", *(f"--copt={flag}" for flag in cpu_flags)]
    )
    flags += ["--config=cuda"] if "cuda" in toolkit.roots else []
    flags += [*configuration.config_flags(), *override_flags(workspace)]
    # TensorFlow marks some tools as Python 2 but runs them with the one Python that configure was given.
    # Bazel would compile all of TensorFlow a second time for them.
    if workspace.lock.python and numbers(workspace.lock.python.version)[0] == 3:
        flags += bazel.python3_flags()
    if build.cxx11_abi is not None:
        flags.append(f"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI={int(build.cxx11_abi)}")
    flags += build.flags
    if build.targets:
        bazel.build(build.targets, flags, build.outputs)
    elif (workspace.src.path / _PACKAGE / "build_pip_package.sh").exists():
        bazel.build(
            [f"//{_PACKAGE}:build_pip_package"],
            flags,
            (),
            then=f'bazel-bin/{_PACKAGE}/build_pip_package "$out"',
        )
    else:
        bazel.build([f"//{_PACKAGE}:wheel"], flags, [f"{_PACKAGE}/wheel_house/*.whl"])
    if not (build.targets or shell.fetch_only or any(workspace.out.path.glob("*.whl"))):
        raise shell.failure("made no wheel.")


def _facts(workspace: Workspace, toolkit: Toolkit, era: Era, libraries: list[str]) -> dict[str, str]:
    python, gcc = workspace.need("python"), workspace.need("gcc")
    assert python
    minor = workspace.lock.python.minor if workspace.lock.python else ""
    programs = f"{workspace.real_path(gcc)}/bin" if gcc else "/usr/bin"
    interpreter = workspace.tools if (workspace.tools.path / "bin/python").is_symlink() else python
    facts = {
        "python": f"{interpreter.seen_at}/bin/python",
        "python_site": next(iter(python.folders(site_folder(minor))), workspace.tools.seen_at),
        "python_minor": minor,
        "with_cuda": str(int("cuda" in toolkit.roots)),
    }
    if "cuda" not in toolkit.roots:
        return facts
    versions = {role: numbers(version) for role, version in toolkit.versions.items()}
    return (
        facts
        | toolkit.roots
        | {
            "gcc": f"{programs}/gcc",
            "binutils": programs if gcc and (gcc.path / "bin/ld").exists() else "/usr/bin",
            # As in the libraries' file names.
            "cuda_version": ".".join(map(str, versions["cuda"][:2])),
            "cudnn_version": "".join(map(str, versions.get("cudnn", ())[:1])),
            "nccl_version": "".join(map(str, versions.get("nccl", ())[:1])) or era.no_nccl,
            "capabilities": ",".join(workspace.step.inputs["target"]["compute_capabilities"]),
            "search_paths": ",".join(dict.fromkeys([*toolkit.roots.values(), *libraries])),
        }
    )


def _use_toolkit(toolkit: Toolkit, shell: Shell) -> None:
    """Point the build's variables at the merged CUDA root instead of the component behind it."""
    if not (cuda := toolkit.roots.get("cuda")):
        return
    variables = shell.variables
    variables |= {"CUDA_HOME": cuda, "CUDA_PATH": cuda, "CUDACXX": f"{cuda}/bin/nvcc"}
    if cuda != "/usr":
        variables["PATH"] = f"{cuda}/bin:{variables['PATH']}"
    variables["LD_LIBRARY_PATH"] = ":".join(
        filter(None, [*toolkit.library_path, variables.get("LD_LIBRARY_PATH")])
    )


def _configure(configuration: Configuration, bazel: Bazel, shell: Shell) -> None:
    workspace = shell.workspace
    # Up to 1.2, configure ends by wiping Bazel's state, which we keep, or by fetching all that is declared.
    wrapper = f"""\
#!/usr/bin/env bash
case $1 in
  clean | fetch) exit 0 ;;
  --version) exec {shlex.quote(bazel.program)} --version ;;
esac
exec {shlex.join(bazel.startup())} "$@"
"""
    workspace.write_tool("bin/bazel", wrapper)
    (workspace.tools.path / "bin/bazel").chmod(0o755)
    ldconfig = workspace.write_tool("configure/ldconfig", _LDCONFIG)
    (workspace.tools.path / "configure/ldconfig").chmod(0o755)
    first_on_path = shlex.quote(ldconfig.rpartition("/")[0])
    shell.run(f'PATH={first_on_path}:"$PATH" bash ./configure', timeout=_CONFIGURE_SECONDS)
    if differences := list(configuration.differences(workspace.src.path)):
        ending = "\n  ".join(
            ["was stopped: TensorFlow's configure did not do as the recipe says.", *differences]
        )
        raise shell.failure(ending, "configure-differs")
    shell.variables |= configuration.library_folders(workspace.src.path)
