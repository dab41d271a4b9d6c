"""Finds the library files under a child's kernel, so that a run records what it tested and not what was asked for.

`main.py` looks after loading the kernel and after every case, since a BLAS loads parts of itself on first use. The
build id is read from memory, so it is right even if the file has been rebuilt since.
"""

import ctypes
import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from farm.base.text import printable
from farm.kernels.builds import library_places
from farm.kernels.c.library import digest_of
from farm.kernels.spec import KernelSpec
from farm.record.libraries import Library

# PyTorch's own libraries count, because they have MKL, oneDNN and CUTLASS linked into them.
_BLAS = re.compile(r"lib(.*blas|mkl|blis|.*dnnl|zendnn|armpl|arm_compute|nvpl|tensile|torch_(cpu|cuda|hip)\b)", re.I)
_PT_LOAD, _PT_NOTE, _NT_GNU_BUILD_ID = 1, 4, 3
_NOTE_HEADER = struct.Struct("III")  # the lengths of its owner's name and of its contents, and its type
_MAX_LIBRARIES = 64


class _Segment(ctypes.Structure):  # Elf64_Phdr
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("type", "flags")),
        *((name, ctypes.c_uint64) for name in ("offset", "address", "physical", "file_size", "size", "alignment")),
    )


class _Loaded(ctypes.Structure):  # dl_phdr_info
    _fields_ = (
        ("base", ctypes.c_uint64),
        ("path", ctypes.c_char_p),
        ("segments", ctypes.POINTER(_Segment)),
        ("segment_count", ctypes.c_uint16),
        ("loads_so_far", ctypes.c_uint64),
    )


_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Loaded), ctypes.c_size_t, ctypes.c_void_p)
_ITERATE = getattr(ctypes.PyDLL(None), "dl_iterate_phdr", None)  # macOS has none


class LibraryWatch:
    def __init__(self, kernel: KernelSpec) -> None:
        """Start watching. Make this before the kernel is loaded."""
        self._places = {place: os.path.realpath(place) for place in library_places(kernel.build)}
        self._before_the_kernel = set(_build_ids()) if kernel.library else None
        self._own: set[str] = set()  # a kernel in C, and all that came with it
        self._loads_seen = 0

    def news(self) -> tuple[Library, ...] | None:
        """Return every library under the kernel, or None if the process has loaded nothing since the last call."""
        if (loads := _loads_so_far()) == self._loads_seen:
            return None
        self._loads_seen, ids = loads, _build_ids()
        if self._before_the_kernel is not None:
            self._own, self._before_the_kernel = ids.keys() - self._before_the_kernel, None
        paths = [path for path in ids if path in self._own or _BLAS.match(Path(path).name)]
        paths += [path for path in ids if path not in paths and self._place_of(path)]
        return tuple(
            Library(
                path=printable(os.path.realpath(path)), id=ids[path] or _hash_of(path), found_in=self._place_of(path)
            )
            for path in paths[:_MAX_LIBRARIES]
        )

    def _place_of(self, path: str) -> str | None:
        """Return the innermost of the build's places that holds the file, or a link to it."""
        folder, file = Path(os.path.realpath(Path(path).parent)), os.path.realpath(path)
        holders = (place for place, real in self._places.items() if folder.is_relative_to(real) or file == real)
        return max(holders, key=lambda place: len(self._places[place]), default=None)


def _visit(visit: Callable[[_Loaded], object]) -> None:
    def on_object(loaded: "ctypes._Pointer[_Loaded]", size: int, data: object) -> int:
        visit(loaded.contents)
        return 0

    if _ITERATE:
        _ITERATE(_Visitor(on_object), None)


def _stop_with_the_count(loaded: "ctypes._Pointer[_Loaded]", size: int, data: object) -> int:
    return int(loaded.contents.loads_so_far)  # it is never 0, so the walk ends here and returns it


_COUNTER = _Visitor(_stop_with_the_count)  # made once, since a child asks after every case


def _loads_so_far() -> int:
    return int(_ITERATE(_COUNTER, None)) if _ITERATE else 0


def _build_ids() -> dict[str, str | None]:
    """Return the build id of each shared library in the process, by its path."""
    ids: dict[str, str | None] = {}
    _visit(lambda loaded: ids.setdefault(os.fsdecode(loaded.path or b""), _build_id(loaded)))
    return {path: found for path, found in ids.items() if "/" in path}


def _build_id(loaded: _Loaded) -> str | None:
    segments = loaded.segments[: loaded.segment_count]
    mapped = [one for one in segments if one.type == _PT_LOAD]
    for segment in (one for one in segments if one.type == _PT_NOTE):
        # Tools that patch a library's search path can leave a note's address outside of all that is mapped.
        if not any(0 <= segment.address - one.address <= one.size - segment.size for one in mapped):
            continue
        notes, at = ctypes.string_at(loaded.base + segment.address, segment.size), 0
        while at + _NOTE_HEADER.size <= len(notes):
            owner_bytes, content_bytes, kind = _NOTE_HEADER.unpack_from(notes, at)
            owner = at + _NOTE_HEADER.size
            content = owner + owner_bytes + -owner_bytes % 4
            if kind == _NT_GNU_BUILD_ID and notes[owner:content] == b"GNU\0":
                return f"build-id:{notes[content : content + content_bytes].hex()}"
            at = content + content_bytes + -content_bytes % 4
    return None


@cache
def _hash_of(path: str) -> str:
    with suppress(OSError):
        return f"sha256:{digest_of(Path(path))}"
    return "deleted"
