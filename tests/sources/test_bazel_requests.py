from tests.support.damage import mutated
from tfrecipe.sources.bazel.download_log import logged_downloads


def test_bazels_log_of_downloads_survives_damage(chance):
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    event = field(2, b"repository @zlib") + field(4, field(1, b"http://127.0.0.1/z") + field(3, b"ab" * 32))
    log = (bytes([len(event)]) + event) * 2
    assert [(found.name, found.sha256) for found in logged_downloads(log)] == [("zlib", "ab" * 32)] * 2
    for _ in range(500):
        assert all(
            found.urls and len(found.sha256 or "ab" * 32) == 64
            for found in logged_downloads(mutated(log, chance))
        )
