"""Small real libraries and wheels, compiled by the host's gcc around GPU code from a real nvcc.

The two fat binaries hold `__global__ void k(float*x){x[0]=1;}`:
cuda12.2.fatbin for sm_80, sm_90 and compute_90; cuda13.0.fatbin, compressed, for sm_90a, sm_100f, sm_120 and compute_120.
generated-*.fatbin hold it as TensorFlow's kernel generator does: sm_80, and PTX for sm_90a under a header that says 90.
"""

import re
import subprocess
import zipfile
from pathlib import Path

from tfrecipe.api.session import open_context
from tfrecipe.sources.pypi import pypi_download

DATA = Path(__file__).parents[1] / "diagnose/data"


def library(path, needs=(), fatbins=(), source="int f(void) { return 1; }", flags=(), compiler="gcc"):
    """Each soname in `needs` is linked from an empty library that is then left behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stubs = []
    for soname in needs:
        stubs.append(path.with_name(f"stub-{soname}"))
        library(stubs[-1], flags=[f"-Wl,-soname,{soname}"])
    for fatbin in fatbins:
        source += f'\n__asm__(".section .nv_fatbin,\\"a\\"\\n.balign 64\\n.incbin \\"{DATA / fatbin}.fatbin\\"\\n.text");'
    language = "c++" if compiler == "g++" else "c"
    command = [
        compiler,
        "-shared",
        "-fPIC",
        "-o",
        path,
        "-x",
        language,
        "-",
        "-x",
        "none",
        "-Wl,--no-as-needed",
    ]
    subprocess.run([*command, *stubs, *flags], input=source.encode(), check=True)
    for stub in stubs:
        stub.unlink()
    return path


def wheel_of(path, files, compression=zipfile.ZIP_DEFLATED):
    name, version = path.name.split("-")[:2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", compression) as wheel:
        for member, content in files.items():
            wheel.writestr(member, content.read_bytes() if isinstance(content, Path) else content)
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def by_readelf(path):
    """What `inspect` should say of a library."""
    text = subprocess.run(["readelf", "-dVW", path], capture_output=True, text=True, check=True).stdout
    versions = re.findall(r"Name: GLIBC_([\d.]+)", text.partition("Version needs")[2])
    paths = re.findall(r"\((?:RUNPATH|RPATH)\).*\[(.*)\]", text)
    return {
        "needed": re.findall(r"\(NEEDED\).*\[(.*)\]", text),
        "soname": next(iter(re.findall(r"\(SONAME\).*\[(.*)\]", text)), None),
        "rpaths": [folder for found in paths[-1:] for folder in found.split(":") if folder],
        "glibc": max(versions, key=lambda version: tuple(map(int, version.split("."))), default=None),
    }


def by_cuobjdump(cuobjdump, path):
    text = subprocess.run(
        [cuobjdump, "--all-fatbin", "--list-elf", "--list-ptx", path], capture_output=True, text=True
    ).stdout
    # cuobjdump 12.2 calls the Pascal code of CUDA 8 "sm_60a", though that suffix came with sm_90.
    found = {"sass": r"sm_(\d+)(\d)a?\.cubin", "ptx": r"sm_(\d+)(\d)\.ptx"}
    return {
        kind: sorted({".".join(parts) for parts in re.findall(form, text)}, key=float)
        for kind, form in found.items()
    }


def assert_agrees_with_the_tools(inspected, wheel, cuobjdump, folder):
    with zipfile.ZipFile(wheel) as archive:
        libraries = {binary["path"]: binary for binary in inspected["libraries"]}
        assert (
            libraries.keys()
            >= {name for name in archive.namelist() if re.search(r"\.so(\.\d+)*$", name)}
            > set()
        )
        for name, binary in libraries.items():
            path = Path(archive.extract(name, folder))
            expected = by_readelf(path) | by_cuobjdump(cuobjdump, path)
            assert {key: binary[key] for key in expected} == expected, name
            path.unlink()


def fetch_wheel(row, folder):
    """One of those in wheels.toml, through the product and into a store in `folder`."""
    with open_context(folder / "none.toml", None, home=folder / "store") as context:
        stored = pypi_download(row["project"], row["filename"], row["sha256"], None, context).fetch(context)
    return stored.rename(folder / row["filename"])
