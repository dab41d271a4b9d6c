"""Defines the record of a library file that a kernel's child really loaded. `child/libraries.py` makes it."""

import re
from pathlib import PurePath

from farm.base.frozen import Frozen

# A wheel's copy of a library has a hash in its name.
_VERSION_PARTS = re.compile(r"(-[0-9a-f]{8})*\.so\b.*")


class Library(Frozen):
    path: str
    id: str  # "build-id:" and the linker's id or, for a file that has none, "sha256:" and its hash
    found_in: str | None = None  # the folder or file in its build's settings that it came from

    @property
    def name(self) -> str:
        """Return the name that the library keeps from one version to the next, such as libopenblas."""
        return _VERSION_PARTS.sub("", PurePath(self.path).name)

    def __str__(self) -> str:
        kind, _, digits = self.id.partition(":")
        return f"{self.path} ({kind} {digits[:12]})" if digits else self.path


class LoadedLibraries(Frozen):
    """These are all the files that one kernel loaded on the devices of one arch."""

    arch: str
    kernel: str
    libraries: tuple[Library, ...]
