"""Each format gives the right dependencies, with the right lines, however its file was saved."""

import json

import pytest

from tfrecipe.adoption.decisions import Decisions
from tfrecipe.adoption.formats import format_of, read_declaration
from tfrecipe.adoption.formats.tables import pep_440
from tfrecipe.adoption.repository import Repository
from tfrecipe.adoption.selection import select
from tfrecipe.errors import InputError

PIPFILE_LOCK = {
    "_meta": {"requires": {"python_version": "3.6"}},
    "default": {
        "keras": {"version": "==2.2.4"},
        "six": {"version": "==1.12.0", "markers": "os_name == 'posix'"},
    },
    "develop": {"pytest": {"version": "==5.0"}},
}
SAMPLES = {
    "requirements.txt": (
        "# ours\nNumPy>=1.14  # fast\nkeras=2.2.4\nscipy 1.1.0\nh5py=2.10.0=py37_0\nsix @ file:///tmp/build/six\n",
        ["numpy>=1.14", "keras==2.2.4", "scipy==1.1.0", "h5py==2.10.0", "six"],
    ),
    "environment.yml": (
        "channels:\n  - defaults\ndependencies:\n  - python=3.7\n  - numpy=1.16.4=py37h_0\n  - conda-forge::ffmpeg\n"
        "  - pywin32  # [win]\n  - pip:\n    - tensorflow-gpu==1.14\n",
        ["python==3.7.*", "numpy==1.16.4", "ffmpeg", "tensorflow-gpu==1.14"],
    ),
    "setup.py": (
        "from setuptools import setup\nBASE = ['six']\nBASE.append('tqdm>4')\n"
        "options = dict(name='paper', python_requires='>=3.6', install_requires=BASE + ['keras<2.3'])\n"
        "setup(**options)\n",
        ["python>=3.6", "six", "tqdm>4", "keras<2.3"],
    ),
    "setup.cfg": (
        "[metadata]\nname = paper\n[options]\npython_requires = >=3.7\ninstall_requires =\n    six\n    keras<3\n",
        ["python>=3.7", "six", "keras<3"],
    ),
    "pyproject.toml": (
        '[project]\nname = "paper"\ndependencies = ["six"]\n[tool.poetry.dependencies]\npython = "~3.8"\n'
        'keras = { version = "^2.4", extras = ["a"] }\nrare = { version = "*", optional = true }\n',
        ["six", "python<3.9,>=3.8", "keras[a]<3,>=2.4"],
    ),
    "Pipfile": (
        '[packages]\nsix = "*"\nkeras = {version = "==2.2.4"}\n[dev-packages]\npytest = "*"\n'
        '[requires]\npython_version = "3.6"\n',
        ["python==3.6.*", "six", "keras==2.2.4"],
    ),
    "Pipfile.lock": (
        json.dumps(PIPFILE_LOCK, indent=2),
        ["python==3.6.*", "keras==2.2.4", 'six==1.12.0; os_name == "posix"'],
    ),
    "poetry.lock": (
        '[[package]]\nname = "six"\nversion = "1.15.0"\ncategory = "main"\n\n[[package]]\nname = "pytest"\n'
        'version = "6.0"\ncategory = "dev"\n\n[metadata]\npython-versions = "^3.7"\n',
        ["python<4,>=3.7", "six==1.15.0"],
    ),
    "uv.lock": (
        'requires-python = ">=3.10"\n[[package]]\nname = "paper"\nversion = "1"\nsource = { editable = "." }\n'
        'dependencies = [{ name = "six", marker = "os_name == \'nt\'" }]\n[[package]]\nname = "six"\nversion = "1.17.0"\n'
        'source = { registry = "http://127.0.0.1/simple" }\n[[package]]\nname = "pytest"\nversion = "8"\n'
        'source = { registry = "http://127.0.0.1/simple" }\n',
        ["python>=3.10", 'six==1.17.0; os_name == "nt"'],
    ),
    "pylock.toml": (
        'lock-version = "1.0"\nrequires-python = "==3.12.*"\n[[packages]]\nname = "six"\nversion = "1.17.0"\n',
        ["python==3.12.*", "six==1.17.0"],
    ),
    "Dockerfile": (
        "ARG TF=1.14.0\nFROM tensorflow/tensorflow:${TF}-gpu-py3\nRUN apt-get install -y ffmpeg && \\\n"
        "    python3 -m pip install --no-cache-dir 'scipy < 1.4' six>=1.1 && conda install -y -c lab opencv=3.4\n",
        ["tensorflow==1.14.0.*", "python>=3", "scipy<1.4", "six>=1.1", "opencv==3.4.*"],
    ),
}
SAVED = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


def read(folder, name, files):
    for file, content in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    repository = Repository(folder)
    return read_declaration(repository, name, format_of(repository, name))


def specs(declaration):
    return [str(dependency) for dependency in declaration.dependencies]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_gives_its_dependencies(tmp_path, name, saved):
    text, expected = SAMPLES[name]
    assert specs(read(tmp_path, name, {name: SAVED[saved](text)})) == expected


@pytest.mark.parametrize(
    ("name", "package", "line"),
    [
        ("requirements.txt", "scipy", 4),
        ("environment.yml", "tensorflow-gpu", 9),
        ("setup.py", "tqdm", 3),
        ("setup.cfg", "keras", 7),
        ("pyproject.toml", "keras", 6),
        ("Pipfile", "keras", 3),
        ("pylock.toml", "six", 4),
        ("Dockerfile", "scipy", 3),
    ],
)
def test_a_dependency_knows_its_line(tmp_path, name, package, line):
    declaration = read(tmp_path, name, {name: SAMPLES[name][0]})
    assert [d.where for d in declaration.dependencies if d.name == package] == [f"{name}:{line}"]


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("environment.yml", "pywin32"),
        ("pyproject.toml", "rare"),
        ("Pipfile", "pytest"),
        ("Pipfile.lock", "pytest"),
        ("poetry.lock", "pytest"),
        ("uv.lock", "pytest"),
        ("Dockerfile", "ffmpeg"),
    ],
)
def test_what_a_format_leaves_out_is_recorded(tmp_path, name, left_out):
    decisions = read(tmp_path, name, {name: SAMPLES[name][0]}).decisions
    assert left_out in [decision.subject for decision in decisions if decision.kind == "omitted"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "setup.py",
            "from setuptools import setup\nwith open('reqs/requirements.txt') as f:\n    r = f.read().split()\nsetup(install_requires=r)",
        ),
        (
            "setup.py",
            "print 'old'\nfrom setuptools import setup\nsetup(name='a',\n      install_requires=open('reqs/requirements.txt').readlines())",
        ),
        ("setup.cfg", "[options]\ninstall_requires = file: reqs/requirements.txt"),
        ("pyproject.toml", '[tool.setuptools.dynamic]\ndependencies.file = ["reqs/requirements.txt"]'),
        ("requirements.txt", "-r reqs/requirements.txt\n-r requirements.txt"),
        ("environment.yml", "dependencies:\n- pip:\n  - -r file:reqs/requirements.txt"),
        ("Dockerfile", "FROM ubuntu\nRUN pip install -r /app/reqs/requirements.txt"),
    ],
)
def test_an_included_file_is_followed(tmp_path, name, text):
    declaration = read(tmp_path, name, {name: text, "reqs/requirements.txt": "\nsix==1.1"})
    assert [(str(d), d.where) for d in declaration.dependencies] == [("six==1.1", "reqs/requirements.txt:2")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("environment.yml", "dependencies: [a\nb: {"),
        ("environment.yml", "- a list"),
        ("Pipfile", "[packages"),
        ("Pipfile.lock", "{}"),
        ("pyproject.toml", "project = 3"),
        ("setup.cfg", "no heading"),
        ("pylock.toml", "packages = [1]"),
    ],
)
def test_a_damaged_file_is_an_error(tmp_path, name, text):
    with pytest.raises(InputError) as raised:
        read(tmp_path, name, {name: text})
    assert raised.value.code == "bad-repository"


@pytest.mark.parametrize(
    ("poetry", "expected"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("1.2.*", "==1.2.*"),
        ("*", ""),
        (">= 1, <2", ">=1,<2"),
    ],
)
def test_poetrys_bounds(poetry, expected):
    assert pep_440(poetry) == expected


@pytest.mark.parametrize(
    ("files", "for_gpu", "main"),
    [
        (["requirements.txt", "requirements-gpu.txt"], False, "requirements.txt"),
        (["requirements.txt", "requirements-gpu.txt"], True, "requirements-gpu.txt"),
        (["requirements-dev.txt", "pip/requirements.txt"], False, "pip/requirements.txt"),
        (["requirements.txt", "environment.yml", "Dockerfile"], False, "environment.yml"),
        (["Pipfile", "Pipfile.lock"], False, "Pipfile.lock"),
        (["setup.py", "docs/requirements.txt"], False, "setup.py"),
    ],
)
def test_the_file_that_says_most_is_followed(tmp_path, files, for_gpu, main):
    texts = {file: SAMPLES.get(file, ("six",))[0] for file in files}
    read(tmp_path, files[0], texts)
    decisions = Decisions()
    assert select(Repository(tmp_path), for_gpu, decisions).taken[0].file == main
    assert {decision.subject for decision in decisions} >= {f for f in files if not f.startswith("docs/")}
