"""Holds one capture from start to end: the folder in which the program's processes count, and the suite made of it.

`farm capture` and `farm.capture` differ only in how the program is run.
"""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farm import hook
from farm.base.errors import FarmError, InputError, NothingCaptured
from farm.base.text import count_of, error_text, one_line
from farm.hook import spool
from farm.hook.install import FOLDERS_VARIABLE
from farm.store.whole_files import create_file
from farm.suite.convert import render_suite
from farm.suite.importers.aten_calls import Call
from farm.suite.importers.aten_tensors import Tensor
from farm.suite.importers.aten_workload import AtenWorkload
from farm.suite.tree import Suite

_STARTUP_FOLDER = str(Path(hook.__file__).absolute().with_name("startup"))
_HOW_THE_HOOK_STARTS = (
    "it starts through PYTHONPATH, so add to that variable and do not replace it, and avoid -I, -E and -S"
)


class Session:
    def __init__(self, out: Path, subject: str) -> None:
        """Refuse an output that cannot be written now, and not after the program has run."""
        self._shown, self._out, self._subject = out, out.absolute(), subject  # the program may change its folder
        try:
            create_file(out, b"")
            out.unlink()
        except FileExistsError:
            raise InputError(f"{out} exists already; remove it, or name another file") from None
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from error
        self.folder = Path(tempfile.mkdtemp(prefix="farm-capture-")).resolve()
        self.unwatched: set[str] = set()  # the programs that loaded torch without the hook

    def variables(self) -> dict[str, str]:
        """Return the environment variables that start the hook in a new Python process."""
        ours = {"PYTHONPATH": _STARTUP_FOLDER, FOLDERS_VARIABLE: str(self.folder)}
        return {name: os.pathsep.join(filter(None, [value, os.environ.get(name)])) for name, value in ours.items()}

    def finish(self) -> list[str]:
        """Write the suite and remove the folder. Return the notes on the suite, and then a line that sums it up."""
        try:
            workload, others = self._read()
            has_started = any(self.folder.iterdir())
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
        entries, notes = workload.entries(), [*self._gaps(others), *workload.notes()]
        if not entries:
            why = "the program called no GEMM that farm can run"
            if not any(record[0] == spool.TORCH for record in others):
                why = "no process that farm watched imported torch"
            if not has_started:
                why = f"the hook started in no Python process ({_HOW_THE_HOOK_STARTS})"
            raise NothingCaptured("\n  ".join([f"{self._shown} is not written, because {why}", *notes]))
        suite = Suite(self._out.stem, one_line(f"The GEMMs of {self._subject}"), entries)
        self._write(("".join(f"# {note}\n" for note in notes) + render_suite(suite)).encode())
        calls = sum(entry.hints.calls or 0 for entry in entries)
        total = f"wrote {count_of(len(entries), 'case')} for {count_of(calls, 'call')} to {self._shown}"
        return [*(f"note: {note}" for note in notes), one_line(f"farm: {total}", limit=5000)]

    def _read(self) -> tuple[AtenWorkload, Counter[spool.Record]]:
        workload, others = AtenWorkload(str(self._shown)), Counter[spool.Record]()
        for (word, *values), count in spool.read_spools(self.folder):
            if word == spool.GEMM:
                operator, arguments, caller, is_tf32, group_ends = values
                workload.add(Call(operator, _decoded(arguments), is_tf32, _decoded(group_ends)), count, caller)
            elif word == spool.UNSEEN:
                workload.add_unseen(values[0], values[1], count)
            elif word == spool.REMARK:
                workload.remark(values[0], count)
            else:
                others[word, *values] += count
        return workload, others

    def _gaps(self, others: Counter[spool.Record]) -> Iterator[str]:
        """Yield a note for each reason why calls may be missing that the hook should have seen."""
        for name in sorted(self.unwatched):
            yield one_line(f"not in the suite: {name}, which loaded torch without the hook; {_HOW_THE_HOOK_STARTS}")
        for word, *values in others:
            if word == spool.FAILED:
                yield one_line(
                    f"calls may be missing, because the hook failed ({values[0]}); it needs torch 2.8 or later"
                )
        if lost := others[(spool.LOST,)]:
            yield one_line(f"not in the suite: {count_of(lost, 'call')} that could not be counted in {self.folder}")

    def _write(self, data: bytes) -> None:
        try:
            create_file(self._out, data)
        except OSError as error:  # the program may have run for hours, so its suite is kept
            with tempfile.NamedTemporaryFile(prefix="farm-capture-", suffix=".yaml", delete=False) as spare:
                spare.write(data)
            raise FarmError(f"cannot write {self._shown}: {error_text(error)}; the suite is in {spare.name}") from error


def _decoded(value: Any) -> Any:
    """Return a value of `farm/hook/describe.py` as it was before JSON, but with a `Tensor` for each tensor."""
    if not isinstance(value, list):
        return value
    items = tuple(map(_decoded, value))
    return Tensor(*items[1:]) if items[:1] == ("tensor",) else items
