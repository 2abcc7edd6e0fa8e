import pytest

import tfrecipe
from tfrecipe.recipe.requirement_line import parse_requirement

HASH = "ab" * 32


@pytest.fixture
def load(lab):
    def load(text):
        lab.write("requirements/all.txt", text)
        lab.recipe('[components]\nlibs.requirements = "../requirements/all.txt"')
        return tfrecipe.load()

    return load


@pytest.mark.parametrize(
    ("text", "spec", "source"),
    [
        ("git+https://h.test/a/Repo.git", None, {"git": "https://h.test/a/Repo.git", "rev": "HEAD", "label": "repo"}),
        ("git+ssh://git@h.test/r@fix/it#egg=x-1.0&subdirectory=py/lib", None, {"git": "ssh://git@h.test/r", "rev": "fix/it", "subdirectory": "py/lib", "label": "x"}),
        ("git+git@h.test:a/r.git@v1", None, {"git": "git@h.test:a/r.git", "rev": "v1"}),
        ("git://h.test/r#egg=x", None, {"git": "git://h.test/r"}),
        ("X[b, a]@git+https://h.test/r@1234abc ; os_name=='nt'", 'X[a,b]; os_name == "nt"', {"rev": "1234abc"}),
        ("https://h.test/my_x-1.0%2Bcu1-py3-none-any.whl", "my-x==1.0+cu1", {"is_wheel": True}),
        (f"https://h.test/a/repo/archive/v1.zip#sha256={HASH}", None, {"url": "https://h.test/a/repo/archive/v1.zip", "label": "repo"}),
    ],
)  # fmt: skip
def test_a_direct_reference_is_taken_apart(text, spec, source):
    line = parse_requirement(text, "here", locate=None)
    assert line.spec == spec
    assert {key: getattr(line.source, key) for key in source} == source
    assert line.hashes == ((HASH,) if "sha256" in text else ())


def test_options_become_the_recipes_keys(lab, load):
    lab.write("requirements/limits.txt", "a[x]<2\n-r more.txt")
    lab.write("requirements/more.txt", "b>=1.*")
    lab.write("wheels/keep", "")
    component = load(
        """
        -i https://${UNSET}@one.test/simple --trusted-host one.test
        --extra-index=https://me:${TOKEN}@two.test/simple
        -f wheels
        -climits.txt
        --pre
        --only-binary :all:
        --no-binary=C_d,e
        --only-binary e
        """
    ).components["libs"]
    options = component.pypi_options
    assert (component.pypi, options.constraints) == (("b>=1",), ("a<2",))
    assert options.index_url == "https://${UNSET}@one.test/simple"
    assert [(index.url, index.find_links) for index in options.indexes.values()] == [
        ("https://me:${TOKEN}@two.test/simple", None),
        (None, str(lab.folder / "wheels")),
    ]
    assert (options.prereleases, options.no_binary, options.only_binary) == (True, ("c-d",), ("*", "e"))


@pytest.mark.parametrize(
    "line", ["-e .", "-e ..", "--editable=.[a]", "-e file:.#egg=x", '-e "./"', "-e ..\\requirements\\.."]
)
def test_a_path_is_found_from_the_file_or_from_the_project(lab, load, line):
    lab.write("setup.py", "")
    [read] = load(line).requirements["libs"].lines
    assert (read.source.path, read.source.editable) == (lab.folder, True)


def test_every_bad_line_is_reported_with_its_file_and_number(lab, load):
    bad = [
        *("numpy=1.19=py37_0", "two words", "a; python_version", "a --hash=md5:00", f"--hash=sha256:{HASH}"),
        *("-e .", "-e", "./absent", "a @ file:///tmp/build/a_123/work", "-r absent.txt", "-r all.txt"),
        *("hg+https://h.test/r", "https://h.test/r.git", "git+https://me:secret@h.test/r", "a==${VERSION}"),
        *("https://h.test/bad.whl", "git+https://h.test/r#subdirectory=../up", "--no-deps", "--nonsense"),
        *("a --install-option=--x", "-r https://h.test/r.txt", "--pre a", "-i ${INDEX}"),
    ]
    lab.write("requirements/inner.txt", "fine \\\n  >=1\n\nnot \\\n fine")
    with pytest.raises(tfrecipe.TfrecipeError) as caught:
        load("\n".join([*bad, "-r inner.txt"]))
    assert caught.value.code == "bad-recipe"
    for place in ("inner.txt:4:", *(f"all.txt:{number}:" for number in range(1, len(bad) + 1))):
        assert place in caught.value.message
    assert "secret" not in caught.value.message
