"""Seeded properties of versions, as recipes and rules read them."""

from tfrecipe import versions
from tfrecipe.catalog import version_ranges
from tfrecipe.schema.types import PARSERS, WantedVersion


def version(chance, parts):
    return ".".join(str(chance.choice([0, 1, 2, 9, 10])) for _ in range(parts))


def test_a_version_matches_its_beginnings_and_no_other(chance):
    for _ in range(1000):
        full, wanted = version(chance, 3), version(chance, chance.randint(1, 3))
        assert versions.matches(full, wanted) == f"{full}.".startswith(f"{wanted}.")
        assert versions.named_version(wanted) == versions.named_version(f"=={wanted}.*") == wanted
        assert PARSERS[WantedVersion](f" v{wanted} ") == wanted


def test_spans_agree_with_packaging_on_whole_versions(chance):
    for _ in range(1000):
        full = version(chance, 3)
        bounds = [chance.choice([">=", "<"]) + version(chance, chance.randint(1, 3)) for _ in range(2)]
        bounds.append(
            chance.choice([f"~={version(chance, 2)}", f"!={version(chance, 2)}.*", f"<={version(chance, 3)}"])
        )
        wanted = ",".join(chance.sample(bounds, chance.randint(1, 3)))
        assert (
            version_ranges.within(full, wanted)
            == version_ranges.overlap(full, wanted)
            == versions.matches(full, wanted)
        ), (
            full,
            wanted,
        )


def test_any_text_is_a_version_or_a_value_error(chance):
    words, accepted = (
        [
            "1",
            "0",
            "10",
            ".",
            ".",
            "*",
            ",",
            "=",
            "<",
            ">",
            "~",
            "!",
            " ",
            "v",
            "rc",
            "+",
            " or ",
            "٣",
            "9" * 5000,
        ],
        0,
    )
    for _ in range(3000):
        text = "".join(chance.choices(words, k=chance.randint(1, 6)))
        if version_ranges.is_span(text):
            assert version_ranges.format_range(text)
        try:
            versions.specifier(clean := PARSERS[WantedVersion](text))
        except ValueError:
            continue
        accepted += 1
        assert PARSERS[WantedVersion](clean) == clean
        if named := versions.named_version(clean):
            assert versions.matches(named, clean)
    assert accepted > 50
