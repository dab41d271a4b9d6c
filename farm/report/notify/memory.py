"""Stores each nightly's `Night` in the runs folder, and defines the two requests with which a head is asked for it.

The record lies with the runs because a submitter may keep nothing between nights, as in a Kubernetes pod. It holds
nothing of the URLs that were told.
"""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import Field

from farm.base.errors import FarmError
from farm.base.frozen import Frozen
from farm.base.text import printable
from farm.report.notify.news import Night
from farm.results.compare.gates import tag_family
from farm.store.side_files import SideFile, name_for

_FOLDER = ".nights"
_Name = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]


def nightly_name(flags: Mapping[str, Any]) -> str:
    """Return the name that all the runs of one nightly share, given the fields of a request, or the flags behind them.

    It needs no file, since a run whose files cannot be read is a night too. A file's folder may differ each night.
    """
    files = [sorted({PurePath(one).name for one in flags.get(name) or ()}) for name in ("suites", "kernels")]
    archs = sorted({word.strip().lower() for text in flags.get("archs") or () for word in text.split(",")})
    lists = [sorted(flags.get(name) or ()) for name in ("filter", "node")]
    switches = [bool(flags.get(name)) for name in ("qualify", "simulate", "budget")]
    return name_for(files, archs, lists, switches, tag_family(flags.get("tag")))


class Recalled(Frozen):
    night: Night | None = None
    problem: str | None = None  # why the record could not be read


class RecallNight(Frozen):
    order: Literal["recall"] = "recall"
    name: _Name

    def answer(self, runs_dir: Path) -> Recalled:
        try:
            return Recalled(night=_file(runs_dir, self.name).read())
        except FarmError as error:  # an answer, not a refusal, so that the submitter goes on to replace the record
            return Recalled(problem=printable(str(error)))


class RememberNight(Frozen):
    order: Literal["remember"] = "remember"
    name: _Name
    night: Night

    def answer(self, runs_dir: Path) -> Recalled:
        _file(runs_dir, self.name).write(self.night)
        return Recalled()


def _file(runs_dir: Path, name: str) -> SideFile[Night]:
    return SideFile(runs_dir / _FOLDER / f"{name}.json", Night)
