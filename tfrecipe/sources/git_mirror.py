"""Keep a bare repository for each git URL, so that nothing is fetched from it twice."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from tfrecipe.archive.writer import TreeWriter
from tfrecipe.digest import hash_bytes
from tfrecipe.errors import FetchError, MachineError, redacted
from tfrecipe.files import CHUNK
from tfrecipe.sandbox.supervisor import run_supervised
from tfrecipe.sources.base import Context

# Set when tfrecipe is run from a git hook; they would point git at the user's repository.
_REPOSITORY_VARIABLES = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|.*OBJECT_DIRECTOR.*)")


def is_local(url: str) -> bool:
    """Tell whether a git location is a path or a file:// URL."""
    return url.startswith("file://") or not re.match(r"[^/]+:", url)


@contextmanager
def open_mirror(url: str, context: Context) -> Iterator["Mirror"]:
    """Lock and yield the bare repository for a URL, creating it if necessary."""
    if not shutil.which("git"):
        raise MachineError(
            "no-git", "a `git` source needs the git program", "Install git, or pin an archive's URL."
        )
    name = hash_bytes(os.fsencode(url))[:32]
    with context.store.locked(f"git-{name}", url):
        mirror = Mirror(context.settings.rewritten(url), context.store.folder("cache", "git", name), context)
        # A git process that was killed leaves lock files, which would block every later git command.
        for stale in (*mirror.folder.glob("*.lock"), *mirror.folder.glob("refs/**/*.lock")):
            stale.unlink()
        if not all((mirror.folder / part).exists() for part in ("HEAD", "config", "refs", "objects/info")):
            mirror.git("init", "--bare", "--template=")
        yield mirror


@attrs.frozen
class Mirror:
    """Fetches from one URL into a bare repository in the store's cache, and reads commits from there."""

    url: str
    folder: Path
    context: Context

    def resolve(self, rev: str) -> str:
        """Return the commit id of a revision, fetching as little history as possible."""
        base, steps = re.split(r"(?=[~^]|$)", rev, maxsplit=1)
        if re.fullmatch(r"[0-9a-f]{40}", base) and (commit := self._commit(rev)) and self._is_whole(commit):
            return commit
        if self.context.settings.offline and not is_local(self.url):
            hint = "Run `tfrecipe fetch` where there is a network."
            raise FetchError(
                "offline", f"cannot fetch {redacted(self.url)}: tfrecipe was told to stay offline", hint
            )
        # A server gives a tag, a branch or a full id without its history. A short id needs the history.
        depth = 1 + sum(int(count or 1) for count in re.findall(r"[~^](\d*)", steps))
        shallow = self.git("fetch", "--no-tags", f"--depth={depth}", "--", self.url, base, check=False)
        if shallow is not None and (commit := self._commit(f"FETCH_HEAD{steps}")):
            return commit
        deepen = ["--unshallow"] if (self.folder / "shallow").exists() else []
        refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self.git("fetch", "--prune", *deepen, "--", self.url, *refs)
        if commit := self._commit(rev):
            return commit
        message = f"{redacted(self.url)} has no revision '{rev}', or several commits begin so"
        raise FetchError("no-revision", message, "Correct `rev`.")

    def _commit(self, rev: str) -> str | None:
        found = self.git("rev-parse", "--verify", "--quiet", f"{rev}^{{commit}}", check=False)
        return found.decode().strip() if found else None

    def _is_whole(self, commit: str) -> bool:
        """Tell whether all of a commit's files are present, which a fetch that was killed does not ensure."""
        return self.git("rev-list", "--objects", "--quiet", f"{commit}^{{tree}}", check=False) is not None

    def export(self, commit: str, destination: Path) -> dict[str, str]:
        """Write a commit's files, and return the commit of each submodule by its path.

        Blobs are written as stored, so no git setting or attribute can convert them.
        """
        writer, gitlinks = TreeWriter(destination), {}
        rows = (self.git("ls-tree", "-r", "-z", commit) or b"").split(b"\0")[:-1]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            self._command("cat-file", "--batch"), stdin=pipe, stdout=pipe, env=self._variables()
        ) as cat:
            assert cat.stdin
            assert cat.stdout
            for row in rows:
                facts, _, name = os.fsdecode(row).partition("\t")
                mode, kind, blob = facts.split()
                if kind == "commit":
                    gitlinks[name] = blob
                    continue
                cat.stdin.write(f"{blob}\n".encode())
                cat.stdin.flush()
                size = int(cat.stdout.readline().split()[2])
                blocks = (cat.stdout.read(min(CHUNK, size - start)) for start in range(0, size, CHUNK))
                if mode == "120000":
                    writer.symlink(name, os.fsdecode(b"".join(blocks)))
                else:
                    writer.write(name, blocks, mode == "100755")
                cat.stdout.read(1)  # the line feed after each blob
        return gitlinks

    def submodule_urls(self, commit: str) -> dict[str, str]:
        """Map each submodule's path to its URL in the commit's .gitmodules."""
        listing = self.git("config", "--list", "-z", f"--blob={commit}:.gitmodules", check=False) or b""
        values = dict(row.partition("\n")[::2] for row in os.fsdecode(listing).split("\0"))
        paths = {key.removesuffix(".path"): path for key, path in values.items() if key.endswith(".path")}
        return {path: values.get(f"{section}.url", "") for section, path in paths.items()}

    def git(self, *arguments: str, check: bool = True) -> bytes | None:
        """Run git in the repository and return its output.

        A failure raises, or gives None without `check`.
        """
        result = run_supervised(self._command(*arguments), self._variables(), self.context.store.interrupted)
        if result.returncode and check:
            message = redacted(f"cannot fetch {self.url}: {result.stderr.decode(errors='replace').strip()}")
            raise FetchError(
                "fetch-failed", message, "Check that `git ls-remote` reads this URL with no prompt."
            )
        return None if result.returncode else result.stdout

    def _command(self, *arguments: str) -> list[str]:
        seconds = max(1, round(self.context.settings.timeout))
        settings = (
            "gc.auto=0",
            "protocol.ext.allow=never",
            "http.lowSpeedLimit=1",
            f"http.lowSpeedTime={seconds}",
            # After a redirect, git goes on sending a URL's password, to the new host.
            *(["http.followRedirects=false"] if re.match(r"https?://[^/]*@", self.url) else []),
        )
        return [
            "git",
            f"--git-dir={self.folder}",
            *(word for s in settings for word in ("-c", s)),
            *arguments,
        ]

    @staticmethod
    def _variables() -> dict[str, str]:
        kept = {
            name: value for name, value in os.environ.items() if not _REPOSITORY_VARIABLES.fullmatch(name)
        }
        return kept | {"GIT_TERMINAL_PROMPT": "0"}
