"""Answer TensorFlow's configure script, and check what it made of the answers."""

import os
import re
import string
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from tfrecipe.catalog.eras import Checkout, eras
from tfrecipe.versions import numbers


@attrs.frozen
class Configuration:
    """Holds the features to build with, and the environment variables that answer configure's prompts."""

    checkout: Checkout
    features: dict[str, bool]
    answers: dict[str, str]

    @classmethod
    def of(
        cls,
        checkout: Checkout,
        stated: Mapping[str, bool],
        libraries: Mapping[str, str],
        facts: Mapping[str, str],
    ) -> "Configuration":
        """Fill the era's answer templates from `facts`, and answer for every feature.

        An answer that needs an absent fact is left out.
        """
        era, known = checkout.era, eras().features
        answers = {}
        for variable, template in (eras().answers | era.answers).items():
            needed = [name for _, name, _, _ in string.Formatter().parse(template) if name]
            if variable not in era.unanswered and all(map(facts.get, needed)):
                answers[variable] = template.format_map(facts)
        features = {name: stated.get(name, name in era.on) for name in known}
        # Every feature, so that no script is left with a question, whichever it asks.
        for name, on in features.items():
            answers |= dict.fromkeys(known[name].variables, str(int(on)))
            if on and (library := known[name].library):
                answers[library] = libraries[name]
        return cls(checkout, features, answers)

    def config_flags(self) -> Iterator[str]:
        """Yield the --config flags for the features that this checkout switches through Bazel."""
        for name in self.checkout.configs:
            feature = eras().features[name]
            if config := feature.on if self.features[name] else feature.off:
                yield f"--config={config}"

    def differences(self, source: Path) -> Iterator[str]:
        """Yield each way in which configure's output disagrees with the answers.

        The script can exit with 0 having done nothing, or having taken another library than it was given.
        """
        era = self.checkout.era
        if not (source / era.written).is_file():
            if era.always_written:
                yield f"it wrote no {era.written}"
            return
        text = (source / era.written).read_text(errors="replace")
        settings = _settings(text)
        for variable, value in settings:
            if variable in self.answers and not _agrees(variable, value, self.answers[variable]):
                yield f"{variable} is {value}, not {self.answers[variable]}"
        if self.answers["TF_NEED_CUDA"] == "1":
            written = {variable for variable, _ in settings}
            yield from (
                f"{name} is not set" for name in era.recorded if name in self.answers.keys() - written
            )
        for name in self.checkout.asked if era.always_written else ():
            if (defines := eras().features[name].defines) and _is_on(name, defines, text) != self.features[
                name
            ]:
                yield f"the feature {name} is {'off' if self.features[name] else 'on'}"

    def library_folders(self, source: Path) -> dict[str, str]:
        """Return the answers in which configure replaced a library's root by the folder that holds its file.

        Bazel must get these as written. Our variables win over configure's, and the NCCL rule of 1.12
        and 1.13 looks for libnccl.so directly in NCCL_INSTALL_PATH.
        """
        file = source / self.checkout.era.written
        settings = _settings(file.read_text(errors="replace")) if file.is_file() else []
        return {
            variable: value
            for variable, value in settings
            if variable.endswith("_INSTALL_PATH") and value != self.answers.get(variable, value)
        }


def _settings(text: str) -> list[tuple[str, str]]:
    return re.findall(r"""^(?:build --(?:action|repo)_env[ =])?(\w+)=["']?([^"'\n]*)""", text, re.MULTILINE)


def _agrees(variable: str, written: str, answer: str) -> bool:
    if variable.endswith("_VERSION"):
        return all(a == b for a, b in zip(numbers(written), numbers(answer), strict=False)) and bool(written)
    # Later scripts follow the link that `gcc` is.
    if variable == "GCC_HOST_COMPILER_PATH":
        return Path(written).parent == Path(answer).parent
    # Some scripts replace a library's root by the folder in it that holds the file. They may have
    # that from ldconfig, which calls /usr/lib by its other name, /lib.
    folder = Path(re.sub(r"^/lib(64)?\b", r"/usr\g<0>", os.path.normpath(written)))
    return written == answer or (answer.startswith("/") and folder.is_relative_to(answer))


def _is_on(feature: str, defines: tuple[str, ...], text: str) -> bool:
    names = "|".join(defines)
    # Up to 1.0, configure edits constants in a .bzl file, which have the names in capitals.
    pattern = rf"^build (--define[ =]({names})=true|--config={feature})\b|^({names.upper()}) = True"
    return bool(re.search(pattern, text, re.MULTILINE))
