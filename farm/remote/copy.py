"""One run's journal in a second place: the submitter's copy of the head's, or the head's of the submitter's."""

import os
from pathlib import Path

from farm.model.errors import InputError
from farm.store.journal import JournalError, JournalWriter


class Diverged(InputError):
    pass


class JournalCopy(JournalWriter):
    """Takes a journal's lines from its first, and appends those that it lacks. It never replaces one."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, os.O_CREAT)
        self._own = self._path.open("rb")
        self._matched_bytes = 0
        self.has_grown = False

    def take(self, line: bytes) -> None:
        own = b"" if self.has_grown else self._own.readline()
        if own == line:
            self._matched_bytes += len(line)
            return
        is_first = not self._matched_bytes
        if own.endswith(b"\n") or (is_first and not line.startswith(own)):
            what = "another run" if is_first else "this run, but the two copies were resumed apart"
            raise Diverged(f"{self.folder} already holds {what}; it was left as it is")
        try:
            if own:  # half a line, from a writer that was killed
                os.ftruncate(self._fd, self._matched_bytes)
            rest = memoryview(line)
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        except OSError as error:
            raise JournalError(f"cannot write {self._path}: {error.strerror}") from error
        self.has_grown = True

    def close(self) -> None:
        if hasattr(self, "_own"):
            self._own.close()
        super().close()
