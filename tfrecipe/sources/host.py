"""Find components that are already installed on the machine. Only realizing does this, never locking."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import attrs

from tfrecipe import versions
from tfrecipe.catalog.roles import Probe, roles
from tfrecipe.digest import hash_file, hash_value
from tfrecipe.errors import MachineError
from tfrecipe.files import walk
from tfrecipe.lockfile.pins import HostPin, Pin
from tfrecipe.prefix.nvidia import macros
from tfrecipe.prefix.search_paths import SYSTEM_PREFIXES
from tfrecipe.recipe.model import Component
from tfrecipe.sources.base import PinOptions


@attrs.frozen
class HostComponent:
    """Describes an installation that was found on the machine."""

    prefix: Path
    version: str | None
    # A hash that changes when the component is replaced.
    fingerprint: str
    program: Path | None = None
    # The prefix was inferred from a program's path, and may hold much else, as ~/.local or a home does.
    guessed: bool = False

    def folders(self) -> list[Path]:
        """List the paths that a build's sandbox must mount to use the component.

        A prefix that was guessed, or that contains the home directory, is not mounted whole.
        """
        if not self.guessed and not Path(os.path.expanduser("~")).is_relative_to(self.prefix):
            return [self.prefix]
        parts = [self.prefix / name for name in ("bin", "lib", "lib64", "libexec", "include")]
        return [
            part
            for part in (*parts, *filter(None, [self.program and self.program.resolve()]))
            if part.exists()
        ]

    def identity(self) -> dict[str, str]:
        """Return the facts about the installation that enter a key."""
        return {"prefix": str(self.prefix), "version": self.version or "", "fingerprint": self.fingerprint}


def pin_host(component: Component, previous: Pin | None, pinning: PinOptions) -> HostPin:
    """Record the wanted prefix and version, without looking at the machine."""
    return HostPin(prefix=str(component.prefix) if component.prefix else None, wanted=component.version)


def probe_host(name: str, role: str | None, pin: HostPin) -> HostComponent:
    """Return the first installation that matches the pin, or raise `MachineError`."""
    probe = (role and roles()[role].probe) or Probe(programs=(name,))
    seen = []
    for found in _candidates(probe, pin, plain=role is None):
        if not pin.wanted or (found.version and versions.matches(found.version, pin.wanted)):
            return found
        seen.append(f"{found.version or 'one of unknown version'} in {found.prefix}")
    hint = "Set `prefix` to where it is installed, or give the component a source in place of `host`."
    if seen:
        message = f"{name} must be {pin.wanted}, but the host has {', '.join(dict.fromkeys(seen))}"
        raise MachineError("host-version", message, hint)
    raise MachineError(
        "host-missing", f"{name} is not {f'in {pin.prefix}' if pin.prefix else 'on this host'}", hint
    )


def _candidates(probe: Probe, pin: HostPin, plain: bool) -> Iterator[HostComponent]:
    prefixes = [Path(prefix) for prefix in ([pin.prefix] if pin.prefix else probe.prefixes)]
    searched = [*([] if pin.prefix else os.get_exec_path()), *(str(prefix / "bin") for prefix in prefixes)]
    minor = ".".join(map(str, versions.numbers(versions.named_version(pin.wanted or "") or "")[:2]))
    programs = [
        shutil.which(p.format(version=minor), path=folder) for folder in searched for p in probe.programs
    ]
    for program in dict.fromkeys(filter(None, programs)):
        if found := _ask_program(Path(program), probe, pin):
            yield (
                found
                if not plain
                else _with_listing_fingerprint(found)
                if pin.prefix
                else attrs.evolve(found, guessed=True)
            )
    for prefix in prefixes:
        yield from _read_headers(prefix, probe)
    if plain and prefixes and prefixes[0].is_dir() and not any(programs):
        yield _with_listing_fingerprint(HostComponent(prefixes[0].resolve(), None, ""))


def _ask_program(program: Path, probe: Probe, pin: HostPin) -> HostComponent | None:
    try:
        answer = subprocess.run(
            [program, *probe.arguments], capture_output=True, stdin=subprocess.DEVNULL, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(probe.pattern, (answer.stdout + answer.stderr).decode(errors="replace"))
    facts = match.groupdict() if match and answer.returncode == 0 else {}
    if "prefix" in facts:
        inside = [Path(facts["prefix"], "bin", name) for name in (program.resolve().name, program.name)]
        program = next((path for path in inside if path.exists()), program)
    prefix = Path(facts.get("prefix") or pin.prefix or program.resolve().parent.parent).resolve()
    return HostComponent(prefix, facts.get("version"), hash_file(program), program)


def _read_headers(prefix: Path, probe: Probe) -> Iterator[HostComponent]:
    for header in (prefix / "include" / name for name in probe.headers):
        if version := macros(header, probe.macros):
            yield HostComponent(prefix.resolve(), version, hash_file(header))


def _with_listing_fingerprint(found: HostComponent) -> HostComponent:
    """Fingerprint a directory by the sizes and times of all its files, as no single file identifies it."""
    if found.prefix in SYSTEM_PREFIXES:
        return found
    files = {name: entry.stat() for name, entry in walk(found.prefix) if entry.is_file()}
    listing = {name: (status.st_size, status.st_mtime_ns) for name, status in files.items()}
    return attrs.evolve(found, fingerprint=hash_value(listing))
