"""Words the commands that the page offers to copy, so that they find the run when they are pasted into a shell."""

import shlex
from pathlib import Path

from farm.report.profiling import profiler_command
from farm.report.wording import repro_command
from farm.results.summary.types import Finding, Result, Summary

Pieces = tuple[str, ...]  # a command, cut wherever a case's id goes, so that all cases can share it
_GAP = "@CASE_ID@"  # like an id, it needs no quoting; the id itself could also be part of the folder's name


class Commands:
    def __init__(self, summary: Summary, folder: Path | None) -> None:
        self._summary = summary
        # An id finds a run only in a runs folder, where the run's own folder is named after it.
        path = str(folder.absolute()) if folder and folder.resolve().name != summary.run_id else ""
        self._run = path if path and path.isprintable() else summary.run_id
        self._pieces: dict[tuple[object, ...], tuple[Pieces, Pieces, Pieces]] = {}

    def resume(self) -> str:
        return shlex.join(["farm", "resume", self._run])

    def repro(self, result: Result) -> str:
        return repro_command(self._run, result, self._summary)

    def repro_finding(self, finding: Finding) -> str:
        return shlex.join(["farm", "repro", self._run, finding.result.name])

    def of_a_row(self, result: Result) -> tuple[Pieces, Pieces, Pieces]:
        """Return the commands that reproduce, profile and show a result. One that does not apply has no pieces."""
        has_failed, is_timed = result.verdict.is_failure, result.timing is not None
        key = (result.arch, result.kernel, has_failed, is_timed, result.trace and result.trace.device_kernels)
        if key not in self._pieces:
            result = result.model_copy(update={"case_id": _GAP})
            repro, profile, show = (
                tuple(command.split(_GAP)) if command else ()
                for command in (
                    self.repro(result) if has_failed else None,
                    profiler_command(self._run, result),
                    shlex.join(["farm", "show", self._run, "--case", result.case_id]),
                )
            )
            self._pieces[key] = repro, profile, show
        return self._pieces[key]
