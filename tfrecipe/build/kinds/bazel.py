"""Implement the `bazel` build kind, which builds targets offline and keeps Bazel's state between builds."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial

from tfrecipe.build.kinds.exec_variables import map_variables_to_platforms
from tfrecipe.build.kinds.remote_cache import Access, remote_cache
from tfrecipe.build.shell import Shell
from tfrecipe.catalog import read_data
from tfrecipe.errors import BuildError
from tfrecipe.lockfile.builds import BazelBuild
from tfrecipe.prefix.search_paths import Root, java_home
from tfrecipe.schema.types import expand_deps
from tfrecipe.sources.bazel.declarations import Declaration, declarations_below
from tfrecipe.sources.bazel.download_log import logged_downloads, mentioned_downloads
from tfrecipe.sources.bazel.externals import Externals
from tfrecipe.sources.bazel.needed_downloads import remember_needed
from tfrecipe.versions import matches, numbers

# These are not passed on to actions, to which Bazel gives directories of their own.
_NOT_FOR_ACTIONS = ("TMPDIR", "out")
_CACHE, _RULES_LOG, _REPLACEMENTS = "repository-cache", "workspace-rules.log", "repositories"
_PROGRAMS = [
    f"{folder}{name}"
    for name in ("bazel-real", "bazel", "bazel-*-linux-x86_64")
    for folder in ("bin/", "usr/bin/", "")
]

_COLLECT = """\
collect() {
  local name=$1 file found=
  shift
  for file; do
    [ -e "$file" ] || continue
    # A flag can make bazel-genfiles another name for bazel-bin.
    [[ $file != bazel-genfiles/* || $name = bazel-genfiles/* || ! bazel-genfiles -ef bazel-bin ]] || continue
    [ ! -e "$out/${file##*/}" ] || { echo "two outputs are called ${file##*/}" >&2; return 1; }
    cp -RL -- "$file" "$out/"
    found=yes
  done
  [ -n "$found" ] && return
  echo "the build made no output '$name'. bazel-bin holds:" >&2
  find bazel-bin/ -maxdepth 3 -type f | head -n 20 >&2
  return 1
}"""


def run(build: BazelBuild, shell: Shell) -> None:
    """Build the recipe's targets, and copy its outputs to $out."""
    Bazel(shell).build(build.targets, build.flags, build.outputs)


def traits_of(version: tuple[int, ...]) -> dict[str, bool]:
    """Return, for each trait in the catalog's `bazel-traits.toml`, whether this release has it."""
    release = ".".join(map(str, version))
    return {name: matches(release, span) for name, span in read_data("bazel-traits")["traits"].items()}


class Bazel:
    """Runs the build's Bazel with the flags that its version needs, and supplies its downloads."""

    def __init__(self, shell: Shell) -> None:
        self.shell, self.workspace = shell, (workspace := shell.workspace)
        root = workspace.need("bazel")
        assert root
        self.root = root
        # If the recipe states no version, a recent Bazel's flags are the best guess.
        self.version = numbers(root.node.version or "") or (6,)
        self._has = traits_of(self.version)
        self._require("offline", "build without a network")
        if not workspace.need("jdk") and (root.path / "bin/java").exists():
            shell.variables.setdefault("JAVA_HOME", java_home(root))
        self.externals = Externals(
            workspace.step.node, workspace.src.path, workspace.state.path / _CACHE, workspace.context
        )
        self.externals.prepare(eager=not shell.fetch_only)
        self._overridden = self.externals.unpack_undeclared(workspace.tools.path / _REPLACEMENTS)
        self._require_overrides()

    def _require_overrides(self) -> None:
        if self._overridden:
            purpose = f"replace a whole repository ({', '.join(self._overridden)})"
            self._require("override_repository", purpose, "Or change its declaration with a patch.")

    def _require(self, trait: str, purpose: str, alternative: str = "") -> None:
        if not self._has[trait]:
            needed = read_data("bazel-traits")["traits"][trait]
            message = f"Bazel {self.root.node.version} cannot {purpose}"
            raise BuildError("bazel-too-old", message, f'Set bazel = "{needed}". {alternative}'.strip())

    @property
    def program(self) -> str:
        """Return the real binary's path.

        Its wrappers split arguments at spaces, or write beside themselves.
        """
        return f"{self.root.seen_at}/{_program(self.root)}"

    def startup(self) -> list[str]:
        """Return the program and its startup options, which go before the command."""
        state = self.workspace.state.seen_at
        # Batch mode leaves no server behind.
        words = [self.program, "--batch", f"--output_user_root={state}/user", f"--output_base={state}/output"]
        if self._has["system_rc"]:
            words.append("--nosystem_rc")
        # conda-forge ships Bazel's helpers unpacked, because they find their libraries only from there.
        for marker in sorted(self.root.path.glob("share/bazel/install/*/A-server.jar"))[:1]:
            words.append(f"--install_base={self.root.seen_at}/{marker.parent.relative_to(self.root.path)}")
        return words

    def python3_flags(self) -> list[str]:
        """Return the flags that build every Python target as Python 3, whichever version it states."""
        if not self._has["python_transitions"]:
            return []
        return [
            "--python_version=PY3",
            "--incompatible_allow_python_version_transitions=false",
            # Bazel refuses the flag above without this one.
            "--incompatible_py3_is_default=false",
        ]

    def build(
        self, targets: Sequence[str], flags: Sequence[str], outputs: Sequence[str], then: str = ""
    ) -> None:
        """Fetch what the targets need, build them, copy `outputs` to $out and run `then`."""
        startup = self.startup()
        if self._has["ignores_tools_rc"] and (self.workspace.src.path / "tools/bazel.rc").is_file():
            startup.append("--bazelrc=tools/bazel.rc")  # this Bazel no longer reads it by default
        if self._has["exec_drops_variables"]:
            map_variables_to_platforms(self.workspace, self._action_variables())
        stated = [expand_deps(flag, self.workspace.deps) for flag in flags]

        def command(cache: Access, *more: str) -> str:
            words = shlex.join([*cache.flags, *self._flags(), *stated, *more, "--", *targets])
            return f'{cache.before}{shlex.join([*startup, *cache.startup])} build --jobs="$jobs" {words}'

        loading = partial(command, Access(), "--nobuild", "--keep_going")
        if self.externals.declared or self.shell.fetch_only:
            self._load(loading)
        if self.shell.fetch_only:
            remember_needed(
                self.workspace.step.entry.key, self.externals.fetched, self.workspace.context.store
            )
            return
        outputs = [output.removeprefix("bazel-bin/").rstrip("/") for output in outputs]
        with remote_cache(self.shell, self.version) as cache:
            try:
                # Bazel has downloads of its own, such as rules_cc, which no workspace file shows.
                while not self._attempt(self._script(command(cache), outputs, then)):
                    self._load(loading)
            except BuildError:
                if cache.flags:  # `tfrecipe debug` will find the cache closed
                    self.shell.write_script(self._script(command(Access()), outputs, then))
                raise
        self.externals.note_uses()

    def _script(self, command: str, outputs: Sequence[str], then: str) -> str:
        lines = [_COLLECT, *map(self._removal, outputs), command]
        for output in outputs:
            lines.append(f"collect {shlex.quote(output)} {' '.join(map(_glob, self._places(output)))}")
        return "\n".join([*lines, then])

    def _places(self, output: str) -> list[str]:
        """Return where an output may lie, so that a recipe names a genrule's file alike for every Bazel."""
        if output.startswith(("bazel-out/", "bazel-genfiles/")):
            return [output]
        folders = ["bazel-bin", "bazel-genfiles"] if self._has["separate_genfiles"] else ["bazel-bin"]
        return [f"{folder}/{output}" for folder in folders]

    def _load(self, loading: Callable[[], str]) -> None:
        """Let Bazel load without compiling, and supply what it finds missing until nothing is."""
        while not self._attempt(loading()):
            pass

    def _attempt(self, script: str) -> bool:
        """Run a script, and return False if it failed for lack of downloads that have now been supplied."""
        log = self.workspace.state.path / _RULES_LOG
        log.unlink(missing_ok=True)
        if self.shell.succeeds(script):
            return True
        # The log lacks the downloads of native rules. Bazel 0.17 keeps none, and nor does a later one that
        # stops while it still reads its options.
        loaded = declarations_below(self.workspace.state.path / "output/external")
        mentioned = list(mentioned_downloads(self.shell.output, [*self.externals.declared, *loaded]))
        logged = list(logged_downloads(log.read_bytes() if log.is_file() else b""))
        names = {download.name for download in logged}
        unlogged = [download for download in mentioned if download.name not in names]
        if not (self.externals.supply([*logged, *unlogged]) or self.externals.supply(mentioned)):
            self._override_shadowed([*logged, *unlogged])
        self.shell.replace_output("tfrecipe: Bazel lacked downloads. They are supplied, and it starts again.")
        return False

    def _override_shadowed(self, wanted: Sequence[Declaration]) -> None:
        """Make Bazel use the replacements that it passed over. If there are none, the build has failed."""
        if not (names := self.externals.unpack_shadowed(wanted, self.workspace.tools.path / _REPLACEMENTS)):
            raise self.shell.failure()
        self._overridden += names
        self._require_overrides()

    def _action_variables(self) -> dict[str, str]:
        variables = sorted(self.shell.variables.items())
        return {name: value for name, value in variables if name not in _NOT_FOR_ACTIONS}

    def _flags(self) -> list[str]:
        has, state = self._has, self.workspace.state.seen_at
        cache_flag = "--repository_cache" if has["repository_cache"] else "--experimental_repository_cache"
        flags = ["--color=no", "--curses=no", f"{cache_flag}={state}/{_CACHE}"]
        # With their values: before Bazel 0.14, a bare name took the variable away from compilers and linkers.
        settings = [f"{name}={value}" for name, value in self._action_variables().items()]
        flags += [f"--action_env={setting}" for setting in settings]
        flags += [
            f"--override_repository={name}={self.workspace.tools.seen_at}/{_REPLACEMENTS}/{name}"
            for name in self._overridden
        ]
        # The tools that a build makes for itself need the same variables.
        if has["host_action_env"]:
            flags += [f"--host_action_env={setting}" for setting in settings]
        else:
            flags.append("--distinct_host_configuration=false")
        if has["workspace_rules_log"]:
            flags.append(f"--experimental_workspace_rules_log_file={state}/{_RULES_LOG}")
        if has["disable_download"]:
            flags.append("--experimental_repository_disable_download")
        if has["urls_as_canonical_id"]:
            flags.append("--repo_env=BAZEL_HTTP_RULES_URLS_AS_DEFAULT_CANONICAL_ID=0")
        # These would ask a registry for modules that a WORKSPACE project never named.
        if has["optional_bzlmod"] and not (self.workspace.src.path / "MODULE.bazel").exists():
            flags += ["--noenable_bzlmod", *(["--enable_workspace"] if has["workspace_is_opt_in"] else [])]
        return flags

    def _removal(self, output: str) -> str:
        """Return shell code that deletes an earlier build's output, so that it cannot pass for a new one."""
        # Not through the workspace's links to these folders, which Bazel has yet to make.
        inner = output.removeprefix("bazel-genfiles/")
        places = [f"bazel-out/*/{folder}/{inner}" for folder in ("bin", "genfiles")]
        execroot = f"{shlex.quote(self.workspace.state.seen_at)}/output/execroot/*"
        earlier = " ".join(
            f"{execroot}/{_glob(place)}"
            for place in ([output] if output.startswith("bazel-out/") else places)
        )
        return f'for file in {earlier}; do [ ! -d "$file" ] || chmod -R u+w "$file"; rm -rf "$file"; done'


def _glob(pattern: str) -> str:
    """Quote a pattern for bash, leaving `*` as the only special character."""
    return "*".join(shlex.quote(part) if part else "" for part in pattern.split("*"))


def _program(bazel: Root) -> str:
    for pattern in _PROGRAMS:
        for path in sorted(bazel.path.glob(pattern))[:1]:
            return str(path.relative_to(bazel.path))
    raise BuildError(
        "build-failed", f"the bazel component has no bazel program in {bazel.path}", "Check its source."
    )
