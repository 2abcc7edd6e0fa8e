import io
import random
import tarfile

import pytest

from tfrecipe.archive.tar import open_tar

FACTS = ("type", "mode", "size", "linkname", "offset_data")


def facts(member):
    return [member.name.rstrip("/"), *(getattr(member, fact) for fact in FACTS)]


def random_tar(chance):
    form = chance.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=form) as tar:
        for _ in range(30):
            length = chance.choice([1, 20, 99, 100, 101, 300, 511, 512, 513])
            member = tarfile.TarInfo(
                "x" + "".join(chance.choices(chance.choice(["ab/", "é\udcff"]), k=length))
            )
            member.type = chance.choice([tarfile.REGTYPE, tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE])
            member.size = chance.choice([0, 1, 511, 512, 513, 200_000]) if member.isfile() else 0
            member.mode, member.linkname = chance.randrange(0o10000), "target" * member.issym()
            tar.addfile(member, io.BytesIO(bytes(member.size)))
    return data.getvalue()


@pytest.mark.parametrize("seed", range(20))
def test_members_are_read_as_tarfile_reads_them(tmp_path, seed):
    (archive := tmp_path / "archive").write_bytes(data := random_tar(random.Random(seed)))
    with open_tar(archive, 0, len(data)) as ours, tarfile.open(archive) as theirs:
        assert list(map(facts, ours)) == list(map(facts, theirs))
