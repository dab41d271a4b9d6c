"""Keeps a captured process's counts in a folder, where the capture reads them once the program has ended.

Each distinct record is one line: a count of fixed width, and JSON. The files are mapped into memory and the counts are
raised in place. So nothing has to be saved at exit, and neither `os._exit` nor SIGKILL loses a call.
"""

from __future__ import annotations

import json
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# A record is a tuple of plain values, whose first item is one of these words.
GEMM = "gemm"  # the operator, its arguments, its caller, whether TF32 was allowed, and the ends of its groups
UNSEEN = "unseen"  # the kind of GEMMs that it may hide, and a name
REMARK = "remark"  # a clause about calls that are in the suite
TORCH = "torch"  # the version that a process imported
FAILED = "failed"  # why the hook could not watch a process, or describe a call
LOST = "lost"  # nothing more; it counts the records that could not be written

Record = tuple[Any, ...]

_COUNT_WIDTH = 20
_FIRST_FILE_BYTES = 4096
_MAX_FILE_BYTES = 2**22


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._files: list[mmap.mmap] = []
        self.start_afresh()
        self._lost = self._append((LOST,))

    def start_afresh(self) -> None:
        """Leave the files so far to their process. A forked child does this, or it would race with its parent."""
        self._lock = threading.RLock()
        self._places: dict[Record, tuple[mmap.mmap, int]] = {}
        self._free_bytes, self._next_file_bytes = 0, _FIRST_FILE_BYTES

    def count(self, record: Record) -> None:
        with self._lock:
            if record not in self._places:
                with suppress(OSError):  # a full disk must not end the program
                    self._places[record] = self._append(record)
            file, start = self._places.get(record, self._lost)
            end = start + _COUNT_WIDTH
            file[start:end] = b"%*d" % (_COUNT_WIDTH, int(file[start:end]) + 1)

    def _append(self, record: Record) -> tuple[mmap.mmap, int]:
        line = b"%*d%s" % (_COUNT_WIDTH, 0, json.dumps(record).encode())
        if len(line) >= self._free_bytes:
            self._add_file(max(len(line) + 1, self._next_file_bytes))
        file = self._files[-1]
        start = len(file) - self._free_bytes
        self._free_bytes -= len(line) + 1
        file[start : start + len(line)] = line
        file[start + len(line)] = ord("\n")  # this comes last, so that a reader never takes half a line
        return file, start

    def _add_file(self, size_bytes: int) -> None:
        with (self._folder / f"{os.getpid()}-{os.urandom(8).hex()}").open("xb+") as file:
            # Real zeros claim the space now. A write to a hole on a full disk would kill the program with SIGBUS.
            file.write(bytes(size_bytes))
            file.flush()
            self._files.append(mmap.mmap(file.fileno(), size_bytes))
        self._free_bytes, self._next_file_bytes = size_bytes, min(4 * size_bytes, _MAX_FILE_BYTES)


def has_spooled(folder: Path, process_id: int) -> bool:
    return any(folder.glob(f"{process_id}-*"))


def read_spools(folder: Path) -> Iterator[tuple[list[Any], int]]:
    """Yield each record that any process has counted, with its count in that process."""
    for path in sorted(folder.iterdir()):
        for line in path.read_bytes().split(b"\n")[:-1]:
            if count := int(line[:_COUNT_WIDTH]):
                yield json.loads(line[_COUNT_WIDTH:]), count
