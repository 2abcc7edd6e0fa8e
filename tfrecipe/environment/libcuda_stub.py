"""Read what a binary calls in libcuda, and write a library in which each of those calls fails.

NVIDIA's own stub comes only with a compiler, and a recipe for a prebuilt wheel has none.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

_SYMBOL = struct.Struct("<IBBHQQ")
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_PAGE = 4096
_GLOBAL_FUNCTION = 0x12
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_HASH, _STRTAB, _SYMTAB, _STRSZ, _SYMENT, _SONAME = 4, 5, 6, 10, 11, 14
_CUDA_ERROR_NO_DEVICE = 100


def driver_calls(path: Path) -> set[str]:
    """Return the libcuda functions that an ELF file imports. The set is empty if it does not link libcuda."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        if file.read(5) != b"\x7fELF\x02":
            return set()
        try:
            elf = ELFFile(file)
            dynamic = next(elf.iter_segments("PT_DYNAMIC"), None)
            needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []  # type: ignore[attr-defined]
            if "libcuda.so.1" not in needed:
                return set()
            calls = {"cuInit"}
            for table in elf.iter_sections("SHT_DYNSYM"):
                names, call = elf.get_section(table["sh_link"]).data(), re.compile(rb"cu[A-Z]\w+")
                # pyelftools would take seconds over the 100,000 symbols of TensorFlow.
                for name, _, _, section, _, _ in _SYMBOL.iter_unpack(table.data()):
                    if not section and (found := call.match(names, name)):
                        calls.add(found[0].decode())
        except (ELFError, struct.error):
            return set()
    return calls


def stub_library(soname: str, functions: Iterable[str], notice: str) -> bytes:
    """Return an x86-64 shared library whose functions all report no device. cuInit also prints `notice`."""
    names, message = sorted(functions), notice.encode()
    fail = b"\xb8" + struct.pack("<I", _CUDA_ERROR_NO_DEVICE) + b"\xc3"  # mov eax, 100; ret
    write = b"\xba" + struct.pack("<I", len(message))  # mov edx, length
    write += b"\xbf\x02\0\0\0\xb8\x01\0\0\0\x0f\x05"  # mov edi, 2; mov eax, 1; syscall
    tell = b"\x48\x8d\x35" + struct.pack("<I", len(write + fail)) + write  # lea rsi, message
    code_at = _HEADER.size + 4 * _SEGMENT.size
    strings, symbols = f"\0{soname}\0".encode(), bytes(_SYMBOL.size)
    for name in names:
        address = code_at if name == "cuInit" else code_at + len(tell)
        symbols += _SYMBOL.pack(len(strings), _GLOBAL_FUNCTION, 0, 1, address, 0)
        strings += f"{name}\0".encode()
    # One bucket, whose chain runs from the last symbol down to the first.
    table = struct.pack(f"<{len(names) + 4}I", 1, len(names) + 1, len(names), 0, *range(len(names)))
    body = bytes(code_at) + tell + fail + message
    tags = {_SONAME: 1, _STRSZ: len(strings), _SYMENT: _SYMBOL.size}
    for tag, part in ((_SYMTAB, symbols), (_HASH, table), (_STRTAB, strings)):
        body += bytes(-len(body) % 8)
        tags[tag] = len(body)
        body += part
    body += bytes(-len(body) % _PAGE)
    dynamic = b"".join(struct.pack("<qQ", *item) for item in (*tags.items(), (0, 0)))
    segments = [
        (_LOAD, _READ_EXECUTE, 0, len(body), _PAGE),
        (_LOAD, _READ_WRITE, len(body), len(dynamic), _PAGE),
        (_DYNAMIC, _READ_WRITE, len(body), len(dynamic), 8),
        (_STACK, _READ_WRITE, 0, 0, 16),
    ]
    head = _HEADER.pack(
        b"\x7fELF\x02\x01\x01", 3, 62, 1, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 4, 64, 0, 0
    )
    for kind, flags, at, size, alignment in segments:
        head += _SEGMENT.pack(kind, flags, at, at, at, size, size, alignment)
    return head + body[code_at:] + dynamic
