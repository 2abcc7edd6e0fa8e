"""Probe the host's NVIDIA cards and driver, through nvidia-smi and the kernel's files."""

import csv
import os
import re
import shutil
from pathlib import Path

import attrs

from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog
from tfrecipe.diagnose.host.commands import Answer, ask
from tfrecipe.machine import read_or_empty

_FIELDS = ("name", "driver_version", "memory.total", "compute_cap")
_VERSION = r"\d{3,}\.\d+(?:\.\d+)?"
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
# nvidia-smi's exit statuses, from its manual.
_STATUSES = {
    4: "this user may not open the device",
    6: "it found no device",
    8: "a card's power cables are not attached",
    9: "the driver is not loaded",
    10: "the kernel saw an interrupt problem",
    12: "its library, libnvidia-ml, could not be loaded",
    14: "a card's infoROM is corrupt",
    15: "a card has fallen off the bus",
}


@attrs.frozen(kw_only=True)
class Gpu:
    """Describes one installed GPU. `capability` is None if neither the driver nor the catalog knows it."""

    name: str
    capability: str | None
    memory_mb: int | None = None

    @property
    def card(self) -> Card | None:
        """Return the GPU as the compatibility rules see it, or None if its capability is unknown."""
        return Card(self.capability, self.name) if self.capability else None


@attrs.frozen(kw_only=True)
class Nvidia:
    """Describes the host's GPUs and driver.

    `pci` maps each card's bus address to the kernel driver that holds it.
    """

    gpus: tuple[Gpu, ...]
    driver: str | None
    kernel_module: str | None
    nouveau: bool
    pci: dict[str, str | None]
    smi_hung: bool = False
    smi_error: str | None = None

    @property
    def cards(self) -> list[Card]:
        """List the distinct kinds of card whose capability is known."""
        return list(dict.fromkeys(gpu.card for gpu in self.gpus if gpu.card))


def probe_nvidia(catalog: Catalog, timeout: float, thorough: bool = True, root: Path = Path("/")) -> Nvidia:
    """Find the host's GPUs and driver.

    nvidia-smi takes seconds, so without `thorough` it runs only if the kernel's files are not enough.
    """
    module = _kernel_module(root)
    pci = _cards_on_bus(root)
    files = sorted(root.glob("proc/driver/nvidia/gpus/*/information"))
    names = [
        found[1] for file in files if (found := re.search(r"^Model:\s*(.*\S)", read_or_empty(file), re.M))
    ]
    known = Nvidia(
        gpus=tuple(Gpu(name=name, capability=_capability(name, catalog)) for name in names),
        driver=module,
        kernel_module=module,
        nouveau="nouveau" in pci.values() or (not module and (root / "sys/module/nouveau").is_dir()),
        pci=pci,
    )
    # WSL2 keeps the program beside its driver, which is not always on PATH.
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=root / "usr/lib/wsl/lib")
    if not program or (not thorough and known.gpus and all(gpu.capability for gpu in known.gpus)):
        return known
    return _with_smi(known, program, catalog, timeout)


def _with_smi(known: Nvidia, program: str, catalog: Catalog, timeout: float) -> Nvidia:
    def query(fields: tuple[str, ...]) -> Answer:
        return ask([program, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"], timeout)

    answer = query(_FIELDS)
    if answer.status is not None and "compute_cap" in answer.text:
        # Older drivers refuse the whole query for that one field.
        answer = query(_FIELDS[:-1])
    rows = [
        row
        for row in csv.reader(answer.text.splitlines(), skipinitialspace=True)
        if len(row) > 2 and re.fullmatch(_VERSION, row[1].strip())
    ]
    gpus = tuple(_gpu(row, catalog) for row in rows)
    failed = answer.status is not None and (answer.status != 0 or not rows)
    return attrs.evolve(
        known,
        gpus=gpus or known.gpus,
        driver=rows[0][1].strip() if rows else known.driver,
        smi_hung=answer.status is None,
        smi_error=_error(answer) if failed else None,
    )


def _gpu(row: list[str], catalog: Catalog) -> Gpu:
    """Parse a row from nvidia-smi, which prints an unknown value as [N/A] or [Not Supported]."""
    name, memory = row[0].strip(), re.match(r"\d+", row[2])
    told = row[3].strip() if len(row) > 3 else ""
    capability = told if re.fullmatch(r"\d+\.\d", told) else _capability(name, catalog)
    return Gpu(name=name, capability=capability, memory_mb=int(memory[0]) if memory else None)


def _error(answer: Answer) -> str:
    said = " ".join(answer.text.split())[:300]
    meaning = _STATUSES.get(answer.status or 0)
    return f"{said or 'it printed nothing'} (status {answer.status}{f': {meaning}' if meaning else ''})"


def _capability(name: str, catalog: Catalog) -> str | None:
    try:
        return catalog.card(name).capability
    except ValueError:
        return None


def _kernel_module(root: Path) -> str | None:
    text = read_or_empty(root / "proc/driver/nvidia/version").partition("\n")[0]
    found = re.search(_VERSION, text or read_or_empty(root / "sys/module/nvidia/version"))
    return found[0] if found else None


def _cards_on_bus(root: Path) -> dict[str, str | None]:
    return {
        device.name: Path(os.readlink(device / "driver")).name if (device / "driver").is_symlink() else None
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if read_or_empty(device / "vendor").strip() == _NVIDIA_VENDOR
        and read_or_empty(device / "class").startswith(_DISPLAY_CLASS)
    }
