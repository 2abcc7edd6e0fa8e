"""Set up the directory in which one build runs, and the paths at which it sees its dependencies."""

import json
import os
from pathlib import Path

import attrs

from tfrecipe.build.plan import Step
from tfrecipe.digest import hash_bytes
from tfrecipe.errors import MachineError
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.keys import remote_cache_key, state_key
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.prefix.overlay import place
from tfrecipe.prefix.search_paths import SYSTEM_PREFIXES, Root
from tfrecipe.prefix.wheels import installed_wheels_of
from tfrecipe.sandbox import apptainer, bubblewrap
from tfrecipe.sandbox.command import NONE, Mount, SandboxCommand
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.sources import oci
from tfrecipe.sources.base import Context
from tfrecipe.store.placeholder import DEPS, padded_deps
from tfrecipe.store.store import Entry, StagingDir

# In the entry of a component that was found inside an image.
FOUND = "found.json"
_SANDBOX_PLACES = {
    "src": "/tfrecipe/src",
    "tools": "/tfrecipe/tools",
    "state": "/tfrecipe/state",
    "tmp": "/tmp",
}


@attrs.frozen
class Place:
    """Pairs a directory's real `path` with `seen_at`, the path at which the build sees it."""

    path: Path
    seen_at: str


def builds_folder(context: Context) -> Path:
    """Return the directory that holds the workspaces.

    Under `build_dir` there is one per user and store, because a store's locks guard it and that store's `gc`
    empties it.
    """
    if chosen := context.settings.build_dir:
        return chosen / f"tfrecipe-{os.getuid()}-{hash_bytes(os.fsencode(context.store.home))[:6]}"
    return context.store.place("builds")


def workspace_folder(step: Step, context: Context) -> Path:
    """Return the folder of a build.

    It is the same after an edit to the source or to Bazel's flags, so that Bazel sees the same paths and
    failures do not pile up.
    """
    builds = builds_folder(context)
    folder, former = builds / f"{state_key(step.inputs)[:20]}-{step.name}", _former_folder(step, context)
    # State cannot take the new name if that is in use, or if Bazel ran unisolated and recorded its real path.
    if _state_of(former).is_dir() and (step.isolation == NONE or _state_of(folder).is_dir()):
        return former
    return folder


def _former_folder(step: Step, context: Context) -> Path:
    """Return the folder that older releases of tfrecipe used, whose name depends on the flags too."""
    return builds_folder(context) / f"{remote_cache_key(step.inputs)[:20]}-{step.name}"


def _state_of(folder: Path) -> Path:
    return folder.parent / "state" / folder.name


class Workspace:
    """Holds one build's directories, and the mounts that show them and its dependencies in the sandbox."""

    def __init__(
        self, step: Step, lock: Lock, runner: Path | None, context: Context, fresh_state: bool
    ) -> None:
        self.step, self.lock, self.context = step, lock, context
        self._runner = runner
        self.folder = workspace_folder(step, context)
        self.deps = DEPS if runner else padded_deps(self.folder)
        self.src, self.tools, self.tmp = (
            self._place(name, self.folder / name) for name in ("src", "tools", "tmp")
        )
        self.state = self._place("state", self.folder / "state" if fresh_state else _state_of(self.folder))
        out = f"{self.deps}/{step.name}"
        self.out = Place(self.folder / "out" if runner else Path(out), out)
        self.needs: list[Root] = []
        # Whether the build may reach a remote cache, and the caches that it has reached, for its record.
        self.may_open = not fresh_state
        self.openings: list[dict[str, object]] = []
        self._image = next((need.path for need in step.build_inputs if need.node.role == "system"), None)
        self._mounts: list[Mount] = []
        self._links: dict[str, str] = {}

    def _place(self, name: str, path: Path) -> Place:
        return Place(path, _SANDBOX_PLACES[name] if self._runner else str(path))

    def prepare(self, with_state: bool) -> None:
        """Create the directories afresh and make the dependencies visible. Kept state is not cleared."""
        remove_tree(self.folder)
        if with_state and self.state.path == _state_of(self.folder):
            self._adopt_former_state()
        for writable in (self.src, self.tmp, self.out, *([self.state] if with_state else [])):
            writable.path.mkdir(parents=True, exist_ok=True)
            self._mounts.append(Mount(writable.path, writable.seen_at, writable=True))
        (self.tmp.path / "home").mkdir()
        (self.tools.path / "bin").mkdir(parents=True)
        self._mounts.append(Mount(self.tools.path, self.tools.seen_at))
        for need in self.step.build_inputs:
            if need.node.role == "system":
                continue
            if isinstance(need.node.source, HostPin):
                self._expose_host(need)
                continue
            self.needs.append(Root(need.node, need.path, self._expose(need.name, need.entry)))
            if self.lock.python:
                wheels = installed_wheels_of(need.entry, self.lock.python.minor, self.context.store)
                for index, wheel in enumerate(wheels):
                    self.needs.append(
                        Root(Node(), wheel.path, self._expose(f"{need.name}@wheel{index}", wheel))
                    )
        self._link_python()

    def _adopt_former_state(self) -> None:
        """Rename the state that an older tfrecipe kept for this build, so that it outlives a changed flag."""
        former = _former_folder(self.step, self.context)
        if self.state.path.exists() or not _state_of(former).is_dir():
            return
        with self.context.store.locked(f"build-{former.name}", self.step.name):
            if _state_of(former).is_dir():  # `gc` may have held the lock before us
                _state_of(former).rename(self.state.path)
                remove_tree(former)

    def need(self, role: str) -> Root | None:
        """Return the dependency that has this role, or None."""
        return next((root for root in self.needs if root.node.role == role), None)

    def named(self, name: str) -> Root:
        """Return the dependency that has this component name."""
        return next(root for root in self.needs if root.seen_at == f"{self.deps}/{name}")

    def real_path(self, need: Root) -> str:
        """Return the path at which the build finds a dependency without following a link."""
        return self._links.get(need.seen_at, need.seen_at) if self._runner else os.path.realpath(need.seen_at)

    def system_variables(self) -> dict[str, str]:
        """Return the image's environment variables, if there is an image, with a default PATH."""
        own = json.loads((self._image / oci.VARIABLES).read_bytes()) if self._image else {}
        return {"PATH": "/usr/bin:/bin", **own}

    def write_tool(self, name: str, text: str) -> str:
        """Give the build a read-only file, and return the path at which the build sees it."""
        path = self.tools.path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(os.fsencode(text))
        return f"{self.tools.seen_at}/{name}"

    def _expose(self, name: str, entry: Entry) -> str:
        if self._runner:
            self._mounts.append(Mount(entry.path, f"{DEPS}/{name}"))
        else:
            place(entry, StagingDir(Path(self.deps)), name, {DEPS: self.deps})
        return f"{self.deps}/{name}"

    def _expose_host(self, need: Step) -> None:
        """Expose a host component at its real path, because installed programs depend on their location."""
        seen_at, found = f"{self.deps}/{need.name}", need.found
        prefix = found.prefix if found else Path(json.loads((need.path / FOUND).read_bytes())["prefix"])
        self._links[seen_at] = str(prefix)
        if not found:
            assert self._image
            inside = prefix if prefix in SYSTEM_PREFIXES else self._image / oci.ROOT / prefix.relative_to("/")
            self.needs.append(Root(need.node, inside, seen_at))
            return
        self.needs.append(Root(need.node, prefix, seen_at))
        if found.program and need.node.role in (None, "python"):
            (self.tools.path / "bin" / (need.node.role or need.name)).symlink_to(found.program.resolve())
        if not self._runner:
            Path(seen_at).symlink_to(prefix)
        elif prefix not in SYSTEM_PREFIXES:
            self._mounts += [Mount(folder, str(folder)) for folder in found.folders()]
        elif self._image:
            message = (
                f"{need.name} is the machine's, in {prefix}, where a build inside the image cannot see it"
            )
            raise MachineError(
                "host-in-image", message, "Give it a source, or keep it out of the environment."
            )

    def _link_python(self) -> None:
        """Add a `python` link if it is missing, as it is for an interpreter that was built from source."""
        python, link = self.need("python"), self.tools.path / "bin/python"
        if python and not link.is_symlink() and not (python.path / "bin/python").exists():
            link.symlink_to(f"{python.seen_at}/bin/python3")

    def job(self, variables: dict[str, str]) -> SandboxCommand:
        """Return the command that enters this workspace, and save it there for `tfrecipe debug`."""
        job = self._job(variables)
        (self.folder / "job.json").write_text(json.dumps(unstructure(job)))
        return job

    def _job(self, variables: dict[str, str]) -> SandboxCommand:
        runner, root, folder = self._runner, self._image and self._image / oci.ROOT, self.src.seen_at
        if not runner:
            return SandboxCommand(folder=self.src.path, variables=variables)
        if root and runner.name != "bwrap":
            return apptainer.job(
                runner, root, self._mounts, self._links, folder, variables, self.folder / "skeleton"
            )
        mounts = list(self._mounts)
        for name, text in bubblewrap.ETC_FILES.items():
            self.write_tool(f"etc/{name}", text)
            mounts.append(Mount(self.tools.path / "etc" / name, f"/etc/{name}"))
        hidden = [Path(os.path.expanduser("~")), self.context.store.home]
        launcher = bubblewrap.launcher(runner, mounts, self._links, folder, hidden, root)
        return SandboxCommand(launcher=tuple(launcher), folder=self.src.path, variables=variables)


def saved_command(folder: Path) -> SandboxCommand | None:
    """Load the command that enters the failed build kept in `folder`, or return None if there is none."""
    file = folder / "job.json"
    return converter.structure(json.loads(file.read_bytes()), SandboxCommand) if file.is_file() else None
