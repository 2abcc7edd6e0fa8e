import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lab import REPOSITORY
from tfrecipe.lockfile.io import lock_text, read_lock
from tfrecipe.lockfile.toml_writer import toml_text

texts = st.text(st.sampled_from("a.é \"'\\\n\r\t\x01\x1b\x7f\u2028😀=#[{"), max_size=60)
values = st.recursive(
    texts | st.integers(0, 1 << 62) | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(texts, values, max_size=4))
def test_any_data_reads_back(data):
    assert tomllib.loads(toml_text(data)) == data


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("locks/*.lock")), ids=lambda path: path.stem)
def test_a_shipped_lock_is_written_as_it_stands(path):
    assert lock_text(read_lock(path)) == path.read_text()
