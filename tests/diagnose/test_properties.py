"""Seeded properties of the readers of GPU code and of logs."""

import gzip
import io
import struct
import tomllib

from tests.support.binaries import DATA
from tests.support.damage import mutated
from tfrecipe.diagnose.binary.fatbin import PTX, SASS, gpu_code
from tfrecipe.diagnose.binary.reader import FileBlob, MalformedError
from tfrecipe.diagnose.logs import reader
from tfrecipe.diagnose.logs.matcher import explain_log


def fatbin(chance):
    section, expected = b"", []
    for _ in range(chance.randint(1, 4)):
        entries = b""
        for _ in range(chance.randrange(4)):
            kind, architecture = chance.choice([PTX, SASS]), chance.choice([30, 37, 86, 90, 100, 120])
            suffix, flags = chance.choice([("", 0x11), ("a", 1 << 20), ("f", 1 << 21)])
            code, extra = chance.randbytes(chance.randrange(0, 200, 8)), chance.choice([16, 24])
            entries += (
                struct.pack("<H2xIQ12xI8xQ", kind, 48 + extra, len(code), architecture, flags)
                + bytes(extra)
                + code
            )
            expected.append((kind, f"{architecture / 10}{suffix}"))
        section += (
            struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries))
            + entries
            + bytes(chance.choice([0, 8, 4093, 9000]))
        )
    return section, expected


def code_in(section):
    return list(gpu_code(FileBlob(io.BytesIO(b"before" + section)), 6, len(section)))


def test_a_fatbin_gives_back_its_entries(chance):
    for _ in range(300):
        section, expected = fatbin(chance)
        assert code_in(section) == expected


def test_a_damaged_fatbin_ends(chance):
    refused = 0
    for _ in range(1000):
        section = mutated(fatbin(chance)[0], chance, 200)
        try:
            assert len(code_in(section)) <= len(section) // 48
        except MalformedError:
            refused += 1
    assert refused > 100


LOGS = [case["log"].encode() for case in tomllib.loads((DATA / "logs.toml").read_text())["case"]]


def test_a_log_reads_the_same_in_blocks_of_any_size(chance, monkeypatch):
    for _ in range(30):
        log = b"".join(b"noise\n" * chance.randrange(2000) + part for part in chance.sample(LOGS, 3))
        expected = explain_log(io.BytesIO(log))
        with monkeypatch.context() as patch:
            patch.setattr(reader, "_BLOCK", chance.randint(3000, 9000))
            assert explain_log(io.BytesIO(chance.choice([log, gzip.compress(log)]))) == expected
        assert expected.diagnoses


def test_a_damaged_log_is_diagnosed_by_lines_that_it_has(chance):
    found = 0
    for _ in range(600):
        log = mutated(chance.choice(LOGS), chance)
        for diagnosis in explain_log(io.BytesIO(log)).diagnoses:
            found += 1
            assert 1 <= diagnosis.line_number <= log.count(b"\n") + 1
    assert found > 200
