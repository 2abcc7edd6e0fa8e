"""Reads a Dockerfile's FROM, and the packages that its pip, conda and apt commands install."""

import io
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from dockerfile_parse import DockerfileParser

from tfrecipe.adoption.declaration import Declaration, Dependency
from tfrecipe.adoption.formats import conda_spec, requirements

_INSTALLER = re.compile(r"(pip)[\d.]*|(conda|mamba|micromamba)|(apt|apt-get|yum|dnf|apk)")
_PIP_KEPT = ("-e", "--editable", "-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_WITH_VALUE = (
    *(
        "-c",
        "--channel",
        "--constraint",
        "-n",
        "--name",
        "-p",
        "--prefix",
        "-t",
        "--target",
        "-r",
        "--requirement",
    ),
    *("--file", "--trusted-host", "--timeout", "--default-timeout", "--retries", "--upgrade-strategy"),
    *(
        "--no-binary",
        "--only-binary",
        "--cache-dir",
        "--progress-bar",
        "--src",
        "--root",
        "--proxy",
        *_PIP_KEPT,
    ),
)


def read(declaration: Declaration) -> None:
    """Read the image's TensorFlow, Python and CUDA, and the packages that are installed into it."""
    variables: dict[str, str] = {}
    for instruction in DockerfileParser(fileobj=io.BytesIO(declaration.text.encode())).structure:
        number, word = instruction["startline"] + 1, instruction["instruction"]
        value = _expanded(instruction["value"], variables)
        if word in ("ARG", "ENV"):
            pairs = re.findall(r"""(\w+)=("[^"]*"|\S*)""", value) or re.findall(r"^(\w+)\s+(.*)", value)
            variables |= {name: text.strip("\"'") for name, text in pairs}
        elif word == "FROM":
            _read_image(
                declaration, re.sub(r"--\S+\s+", "", value).split()[0], f"{declaration.file}:{number}"
            )
        elif word == "RUN":
            try:
                commands = list(_commands(value))
            except ValueError as error:
                declaration.decisions.add("omitted", "a RUN", str(error), f"{declaration.file}:{number}")
                continue
            for command in commands:
                _read_command(declaration, command, number)


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(
        r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})", lambda m: variables.get(m[1] or m[2]) or m[3] or m[0], text
    )


def _read_image(declaration: Declaration, image: str, where: str) -> None:
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    version = re.match(r"(\d+\.\d+)(\.\d+)?", tag)
    if name == "tensorflow":
        # NVIDIA's images are tagged by year and month, and then by TensorFlow's major version.
        major = re.search(r"-tf([12])", tag)
        exact = version and int(version[1].split(".")[0]) < 17
        bounds = f"=={major[1]}.*" if major else f"=={version[0]}.*" if version and exact else ""
        declaration.dependencies.append(Dependency(name="tensorflow", bounds=bounds, where=where))
        if "py3" in tag:
            declaration.require_python(">=3", where)
    elif name == "python" and version:
        declaration.require_python(version[1], where)
    elif name == "cuda" and version:
        conda_spec.add(declaration, f"cudatoolkit={version[1]}", where)


def _commands(script: str) -> Iterator[list[str]]:
    if script.startswith("["):
        script = " ".join(re.findall(r'"((?:[^"\\]|\\.)*)"', script))
    # Authors leave bounds unquoted, and mean no redirection by them.
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split, lexer.commenters = True, ""
    command: list[str] = []
    for word in (*lexer, ";"):
        if word.strip(";&|()"):
            command.append(word)
        else:
            yield command
            command = []


def _read_command(declaration: Declaration, words: list[str], number: int) -> None:
    where = f"{declaration.file}:{number}"
    verb = next((place for place, word in enumerate(words) if word in ("install", "create", "add")), 0)
    tool = next(filter(None, (_INSTALLER.fullmatch(w.rpartition("/")[2]) for w in words[:verb])), None)
    if not tool or "env" in words[1:verb]:
        return
    rest, system = iter(words[verb + 1 :]), []
    for word in rest:
        option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        value = next(rest, "") if option in _WITH_VALUE and not equals else value
        if tool[3]:
            system += [] if option else [word]
        elif option in ("-r", "--requirement", "--file"):
            _include(declaration, value, where)
        elif tool[2] and option in ("-c", "--channel"):
            declaration.channels.append(value)
        elif tool[1] and option in _PIP_KEPT:
            requirements.read_line(declaration, f"{option} {value}", declaration.file, number)
        elif not option and not re.match(r"\d?>", word):
            if tool[1]:
                requirements.read_line(declaration, word, declaration.file, number)
            else:
                conda_spec.add(declaration, word, where)
    if system:
        reason = "they are the system's packages; `tfrecipe add --conda` adds those that the code calls"
        declaration.decisions.add("omitted", ", ".join(system), reason, where)


def _include(declaration: Declaration, path: str, where: str) -> None:
    """Include the repository's file whose name shares the longest ending with a path in the image."""
    repository, parts = declaration.repository, PurePosixPath(path.lstrip("/")).parts
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    beside = str(PurePosixPath(declaration.file).parent.joinpath(*parts[-1:]))
    name = next((name for name in (*ends, beside) if name in repository.files), path)
    requirements.include(declaration, repository.root / name, where)
