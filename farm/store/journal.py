"""This module writes and reads the journal, which is a run's record as append-only JSON Lines.

The plan comes first, and then the events as they happen. `run/` writes the journal, and every report is a replay of it.

Each event reaches the operating system before the run acts on it, so a process that is killed loses at most the lines
that it was writing. A reader ignores a half-written line and blank lines, and goes on after a damaged one.
"""

import fcntl
import os
import stat
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from farm.base.errors import FarmError, InputError
from farm.base.version import JOURNAL_FORMAT
from farm.record.events import Event, LineLost
from farm.record.plan import Plan
from farm.record.readings import Key

JOURNAL = "journal.jsonl"
_HEAD_BYTES = 512
_PIECE_BYTES = 2**20
_FORMATS = range(1, JOURNAL_FORMAT + 1)
_PLAN_OPENINGS = [f'{{"event":"plan","format":{number},"run_id":"'.encode() for number in _FORMATS]
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


@dataclass
class _SkimmedAttempt:
    arch: str
    kernel: str
    case_id: str
    duration_s: Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass
class _SkimmedEvent:
    attempts: tuple[_SkimmedAttempt, ...] = ()


_SKIMMED = TypeAdapter(_SkimmedEvent)


class JournalError(FarmError):
    """The journal cannot be written. This stops the run, because its results would be lost."""


class JournalWriter:
    """A writer appends to a run's journal. While it is open, it holds a lock that keeps other writers out."""

    def __init__(self, folder: Path, flags: int) -> None:
        self.folder, self._path = folder, folder / JOURNAL
        self._appended: deque[Event] = deque()
        self._checksum: int | None = 0  # of all that this writer has written, until `_appended` no longer matches that
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._fd = os.open(self._path, os.O_RDWR | os.O_APPEND | flags, 0o666)
        except OSError as error:
            raise InputError(f"cannot write a run in {folder}: {error.strerror}") from error
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)  # even SIGKILL releases this lock
        except BlockingIOError as error:
            self.close()
            raise InputError(f"another farm is still writing to {folder}") from error

    @classmethod
    def create(cls, folder: Path, plan: Plan) -> Self:
        """Start a journal with `plan`. An existing journal is replaced only if it holds just a half-written plan."""
        journal = cls(folder, os.O_CREAT | os.O_NOFOLLOW)
        try:
            if not holds_torn_plan(folder):  # checked under the lock, since another submit may have come first
                raise InputError(f"{folder} already holds a run; choose another --out")
            os.ftruncate(journal._fd, 0)
            journal._write(plan.__pydantic_serializer__.to_json(plan))
        except BaseException:
            # Keep the partial journal. Without it, `latest` would name an earlier run, perhaps one that passed.
            journal.close()
            raise
        return journal

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        """Open an existing journal to append to it, and drop any half-written line that a killed writer left."""
        read_journal(folder)  # this comes first, so that a file that is not a journal is left unchanged
        journal = cls(folder, 0)
        os.ftruncate(journal._fd, sum(map(len, _whole_lines(journal._path))))
        return journal

    def append(self, *events: Event) -> None:
        if events:
            self._write(b"\n".join([event.json_without_nulls() for event in events]))
            self._appended += events

    def _write(self, text: bytes) -> None:
        lines = memoryview(text + b"\n")
        if self._checksum is not None:
            self._checksum = zlib.crc32(lines, self._checksum)
        try:
            while lines:
                lines = lines[os.write(self._fd, lines) :]
        except OSError as error:
            self._checksum = None
            raise JournalError(f"cannot write {self._path}: {error.strerror}") from error

    def events(self) -> Iterator[Event]:
        """Yield what `read_events` would. Nothing is parsed if the file is just what this writer has appended."""
        appended, self._appended, checksum = self._appended, deque(), 0
        with self._path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                checksum = zlib.crc32(piece, checksum)
        is_as_written, self._checksum = checksum == self._checksum, None
        while is_as_written and appended:
            yield appended.popleft()
        if not is_as_written:
            appended.clear()
            yield from read_events(self.folder)

    def sync(self) -> None:
        try:
            os.fsync(self._fd)
        except OSError as error:
            raise JournalError(f"cannot write {self._path}: {error.strerror}") from error

    def close(self) -> None:
        os.close(self._fd)


def read_journal(folder: Path) -> tuple[Plan, Iterator[Event]]:
    path = folder / JOURNAL
    written_as = _first_fields(path).get("format", JOURNAL_FORMAT)
    if written_as not in _FORMATS:
        raise InputError(f"{path} is in format {written_as}, and this farm reads up to {JOURNAL_FORMAT}; upgrade it")
    try:
        plan = Plan.model_validate_json(next(_records(path), (1, b""))[1])
    except ValidationError as error:
        if holds_torn_plan(folder):
            why = (
                "it was cut short, so this folder has no results; submit the run again, with the same --out or another"
            )
        else:
            why = "the line is damaged, or this is not a journal"
        raise InputError(f"{path}:1: the journal has no complete plan; {why}") from error
    return plan, read_events(folder)


def is_torn_plan(first_line: bytes) -> bool:
    """Return whether `first_line` is empty or a half-written plan, as a full disk or a killed writer leaves it."""
    opens_a_plan = any(opening.startswith(first_line[: len(opening)]) for opening in _PLAN_OPENINGS)
    return opens_a_plan and not first_line.endswith(b"\n")


def holds_torn_plan(folder: Path) -> bool:
    """Return whether the folder's journal is only the start of a plan, so that replacing it loses no result."""
    path = folder / JOURNAL
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return is_torn_plan(file.readline())
    return False


def read_events(folder: Path) -> Iterator[Event]:
    """Return the journal's events without parsing its plan, for a caller that has the plan already."""
    return (event_on(number, line) for number, line in islice(_records(folder / JOURNAL), 1, None))


def event_on(number: int, line: bytes) -> Event:
    try:
        return _EVENT.validate_json(line)
    except ValidationError:
        return LineLost(number=number)


def skim_durations(folder: Path) -> Iterator[tuple[Key, float]]:
    """Yield each attempt's key and its duration in seconds, stopping at the first damaged line.

    This is several times faster than `read_events`, because it validates only the fields that it needs.
    """
    with suppress(OSError, ValidationError):
        for _, line in islice(_records(folder / JOURNAL), 1, None):
            for one in _SKIMMED.validate_json(line).attempts:
                yield (one.arch, one.kernel, one.case_id), one.duration_s


def _first_fields(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            head = from_json(file.read(_HEAD_BYTES), allow_partial=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError:
        return {}
    return head if isinstance(head, dict) else {}


def _records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, with their numbers."""
    return ((number, line) for number, line in enumerate(_whole_lines(path), start=1) if not line.isspace())


def _whole_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n"))
