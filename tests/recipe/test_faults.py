import pytest


def faults(lab, text):
    lab.recipe(text)
    error = lab.cli("lock", "--json", "demo", code=2).json["error"]
    return [(fault["file"], fault["line"], fault["key"], fault["message"]) for fault in error["faults"]]


def test_all_faults_are_reported_at_once_with_line_key_and_nearest_name(lab):
    found = faults(
        lab,
        """
        descripton = "x"
        [target]
        gpus = ["Telsa K80"]

        [components.tool]
        urls = ["http://127.0.0.1/tool.tar.gz"]
        sha265 = "00"
        needs = [
          "base",
          "bsae",
        ]
        build = { run = 5 }

        [components.base]
        url = "http://127.0.0.1/base.tar.gz"
        sha256 = "abc"

        [[tests]]
        name = "one"
        run = "true"
        [[tests]]
        name = "two"
        run = "true"
        expcet = "x"
        """,
    )
    expected = [
        (1, "descripton", "did you mean 'description'"),
        (3, "target.gpus[0]", "did you mean 'Tesla K80'"),
        (7, "components.tool.sha265", "did you mean 'sha256'"),
        (10, "components.tool.needs[1]", "did you mean 'base'"),
        (12, "components.tool.build.run", "expected text"),
        (16, "components.base.sha256", "64 hexadecimal digits"),
        (24, "tests[1].expcet", "did you mean 'expect'"),
    ]
    assert [row[:3] for row in found] == [("recipes/demo.toml", line, key) for line, key, _ in expected]
    assert all(words in row[3] for row, (*_, words) in zip(found, expected, strict=True))


def test_a_fault_is_placed_in_the_file_that_wrote_it(lab):
    lab.recipe("[components.a]\n\nnedes = []\n", "base")
    found = faults(lab, 'extends = "base.toml"\n[components.a]\nrun_needs = ["b"]\n')
    assert [row[:3] for row in found] == [
        ("recipes/base.toml", 3, "components.a.nedes"),
        ("recipes/demo.toml", 3, "components.a.run_needs[0]"),
    ]


def test_a_cycle_is_printed_as_a_path(lab):
    found = faults(lab, '[components]\na.needs = ["b"]\nb.needs = ["c"]\nc.run_needs = ["a"]\n')
    assert "a -> b -> c -> a" in found[0][3]


@pytest.mark.parametrize(
    ("component", "words"),
    [
        ('a = { url = "http://127.0.0.1/a", path = "." }', "one source"),
        ('a.git = "../repo"', "needs a commit id"),
        ('a = { git = "--upload-pack=x", rev = "v1" }', "not a git URL"),
        ('a = { git = "../repo", rev = "--all" }', "not a commit id"),
        ('a = { git = "ssh://-oProxyCommand=x/repo", rev = "v1" }', "not a git URL"),
        ('a = { git = "ext::sh -c x", rev = "v1" }', "not a git URL"),
        ('a = { git = "HTTPS://secret@127.0.0.1/repo", rev = "v1" }', "netrc"),
        ('a = { git = "git+https://secret@127.0.0.1/repo", rev = "v1" }', "holds credentials"),
        ('a = { git = "ssh://me:secret@127.0.0.1/repo", rev = "v1" }', "holds credentials"),
        ('a = { git = "me:secret@127.0.0.1:repo", rev = "v1" }', "holds credentials"),
        ('a.url = "http://me:secret/more@127.0.0.1/a"', "netrc"),
        ('a.url = "me:secret@127.0.0.1/a"', "http, https or file"),
        ('a.pypi = "git+https://me:secret@127.0.0.1/a"', "credentials"),
        ('system.image = "me:secret@127.0.0.1/a"', "not an image"),
        (
            'bazel = "6"\na.build = { kind = "bazel", targets = ["--config=x"], outputs = ["a"] }',
            "options belong in `flags`",
        ),
        ('bazel = "6"\na.build = { kind = "bazel", targets = ["//:a"], outputs = ["../a"] }', "without '..'"),
        ('a.path = "/dev/zero"', "no file or folder"),
        ('python = "3 11"', "not a version"),
        ('python = "3,11"', "not a version"),
        ('[target]\ncompute_capabilities = "12"', "could mean 1.2 or 12.0"),
        ('a.rev = "v1"', "only beside `git`"),
        ('a.url = "ftp://127.0.0.1/a"', "http, https or file"),
        ('a.url = "http://me:secret@127.0.0.1/a"', "netrc"),
        ('a.path = "absent"', "does not exist"),
        ('a.patches = ["absent.patch"]', "does not exist"),
        ('a.build = { kind = "bazle" }', "did you mean 'bazel'"),
        ('a.build = { kind = "bazel", targets = ["//:a"], outputs = ["a"] }', "needs a `bazel` component"),
        ("a.build = {}", "required"),
        ('a.build = { run = "true", variables = { X = "$deps/b" } }', "not in `needs`"),
        ('a.pypi = ["numpy>>1"]', "not a requirement"),
        ('a.conda = ["other::numpy"]', "no channel 'other'"),
        ('a = { conda = ["make"], build.run = "true" }', "used as it is"),
        ('a.role = "cdua"', "did you mean 'cuda'"),
        ('pyhton = "3.11"', "did you mean 'python'"),
        ('python = "three"', "not a version"),
        ('"../a" = {}', "not a name"),
        ("a = false", "nothing to drop"),
        ('a.build = { run = "true", variables = "X=1" }', "expected a table"),
        ("a = true", "expected a table"),
        ('driver = "535"\na.needs = ["driver"]', "no part of any build"),
    ],
)
def test_a_mistake_is_named_once(lab, component, words):
    (fault,) = faults(lab, f"[components]\n{component}\n")
    assert words in fault[3]
    assert "secret" not in fault[3]


def test_a_syntax_error_shows_its_line(lab):
    lab.recipe("[components]\npython = 3.11.2\n")
    assert "recipes/demo.toml:2:" in lab.cli("lock", code=2, error="bad-recipe").err


def test_a_syntax_error_shows_no_password(lab):
    lab.recipe("[components]\na.url = http://me:secret@127.0.0.1/a\n")
    outcome = lab.cli("lock", "--json", code=2)
    assert "http://***@127.0.0.1/a" in outcome.err
    assert "secret" not in outcome.err + outcome.out


@pytest.mark.parametrize(
    ("text", "words"), [("```toml\n[components]\n```", "code fence"), ('a = "C:\\Users"', "backslash")]
)
def test_a_syntax_error_of_copying_is_named(lab, text, words):
    lab.recipe(text)
    assert words in lab.cli("lock", code=2, error="bad-recipe").err


def test_an_invisible_character_is_named(lab):
    lab.recipe('[components]\npython =\u00a0"3.11"\n')
    assert "no-break space" in lab.cli("lock", code=2, error="bad-recipe").err


def test_a_recipe_without_components_is_refused(lab):
    assert faults(lab, 'description = "x"\n')[0][2:] == ("components", "this key is required")


def test_an_unknown_recipe_draws_a_suggestion(lab):
    assert "'tf2.15-cuda12.2-op'" in lab.cli("realize", "tf2.15-cuda12.2", code=2, error="no-recipe").err
