"""This module reads and writes the files that a runs folder keeps beside its runs, where `farm prune` never looks.

They hold what must outlive any one run: the accepted baseline, and what `--notify` last told people.
"""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic_core import from_json

from farm.base.errors import FarmError
from farm.base.frozen import Frozen
from farm.base.text import error_text
from farm.store.whole_files import replace_file

Record = TypeVar("Record", bound=Frozen)
_HEAD_BYTES = 64


def name_for(*parts: object) -> str:
    """Return a file name that stands for `parts`, which may hold any text."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class SideFile(Generic[Record]):
    """A side file holds one record, whose first field is `format`, with the newest known format as its default."""

    path: Path
    kind: type[Record]

    def read(self) -> Record | None:
        """Return the record, or None if there is no file. Raise FarmError if the file cannot be used."""
        try:
            text = self.path.read_bytes()
            if from_json(text[:_HEAD_BYTES], allow_partial=True)["format"] > self.kind.model_fields["format"].default:
                raise FarmError(f"{self.path} was written by a newer farm; upgrade this one")
            return self.kind.model_validate_json(text)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise FarmError(f"cannot read {self.path}: {error_text(error)}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise FarmError(f"{self.path} is damaged; restore it, or delete it to start again") from error

    def write(self, record: Record) -> None:
        with self._writing():
            replace_file(self.path, [record.model_dump_json().encode(), b"\n"])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out the other writers, so that none of them loses a change between its read and its write."""
        with ExitStack() as stack:
            with self._writing():
                fcntl.flock(stack.enter_context(self.path.with_suffix(".lock").open("a")), fcntl.LOCK_EX)
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise FarmError(f"cannot write {self.path}: {error_text(error)}") from error
