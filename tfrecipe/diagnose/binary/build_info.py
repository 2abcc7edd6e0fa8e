"""Read which CUDA a TensorFlow package says that it was built with."""

import re
from collections.abc import Iterator
from typing import ClassVar

import attrs

from tfrecipe.diagnose.binary import sonames


@attrs.define
class BuildRecord:
    """Collects the CUDA versions from a package's cuda_config.h and build_info.py."""

    FILES: ClassVar[tuple[str, ...]] = ("/cuda/cuda_config.h", "/platform/build_info.py")

    _macros: dict[str, str] = attrs.Factory(dict)
    # A CPU build may still carry a cuda_config.h.
    _denied: bool = False

    def read(self, text: str) -> None:
        """Parse the text of one of `FILES`."""
        self._macros |= dict(re.findall(r'#define\s+(TF_\w+_VERSION)\s+"(\d[\d.]*)"', text))
        self._denied |= bool(re.search(r"is_cuda_build\W+False", text))

    @property
    def cuda(self) -> str | None:
        """Return the recorded CUDA version, or None for a CPU build or if there is no record."""
        return None if self._denied else self._macros.get("TF_CUDA_VERSION")

    def loaded(self) -> Iterator[str]:
        """Yield the sonames that TensorFlow opens at run time.

        Releases before 1.14 link them instead, and have no such macros.
        """
        shared = self._macros.get("TF_CUDA_LIB_VERSION")
        if not self.cuda or not (shared or "TF_CUBLAS_VERSION" in self._macros):
            return
        for stem, library in sonames.known().libraries.items():
            fallback = self.cuda if stem == "libcudart" else shared
            if library.macro and (version := self._macros.get(library.macro, fallback)):
                yield f"{stem}.so.{version}"
