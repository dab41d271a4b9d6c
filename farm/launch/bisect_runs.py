"""Makes the runs of `farm bisect`. Each is an ordinary run of two builds, on this machine or on a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from farm.base.errors import ExitCode, FarmError, InputError
from farm.kernels.builds import cannot_start, parse_builds, why_not_a_key, why_not_here
from farm.kernels.kinds import require_settings_to_hold
from farm.kernels.spec import without_build
from farm.launch.bisection import Compared
from farm.launch.launcher import RunLauncher, runs_here
from farm.record.attempt import Verdict
from farm.record.request import Request
from farm.results.compare.types import CaseChange, Change
from farm.results.summary.types import Summary
from farm.run.planning import suite_notices
from farm.run.session import Interrupted
from farm.run.submission import read_inputs
from farm.suite.tree import ArchFilter, Entry, Suite, together

_SUITE = "bisect"  # the name of the narrowed suite, which keeps its runs apart from those of the whole one


class BisectRuns:
    def __init__(self, request: Request, key: str, values: Sequence[str], launcher: RunLauncher) -> None:
        """Read the suites and the kernels once, so that every step tests the same ones."""
        if problem := why_not_a_key(key):
            raise InputError(f"--vary: {problem}")
        if len(values) < 2 or len(set(values)) < len(values):
            raise InputError("give two or more different values after --vary KEY, from good to bad")
        self._arguments = [f"v{number}:{key}={value}" for number, value in enumerate(values, 1)]
        self._builds = parse_builds(Request.of(**dict(request) | {"build": self._arguments}).build)
        self._request, self._launcher, self._runs_here = request, launcher, runs_here(request)
        self._inputs = read_inputs(request.model_copy(update={"build": ("any",)}), runs_here=self._runs_here)
        for kernel, build in product(self._inputs.kernels, self._builds):
            require_settings_to_hold(kernel.under(build))
        self.notices = suite_notices(self._inputs.suites)
        self._needs_timing: set[str] = set()  # the ids of the cases that may have failed only in a timed launch

    def compare(self, base: int, new: int, tracked: Sequence[CaseChange] | None, explains: bool) -> Compared:
        for index in (base, new) if self._runs_here else ():
            if problem := why_not_here(self._builds[index]):
                return Compared(None, cannot_start=(index, problem.removeprefix(self._words(index))))
        changes: dict[str, object] = {"build": (self._arguments[base], self._arguments[new])}
        changes |= {} if explains else {"explain_budget": 0}
        inputs = self._inputs
        if tracked is not None:
            names = {without_build(one.kernel) for one in tracked}
            kernels = tuple(kernel for kernel in inputs.kernels if kernel.bare_name in names)
            inputs = replace(inputs, suites=[self._suite_of(tracked)], kernels=kernels)
            changes |= {"suites": (_SUITE,), "filter": (), "archs": tuple(dict.fromkeys(one.arch for one in tracked))}
            if not any(one.change == Change.SLOWER or one.case_id in self._needs_timing for one in tracked):
                changes |= {"no_timing": True, "counters": False}
        kernels = tuple(kernel.under(self._builds[index]) for kernel in inputs.kernels for index in (base, new))
        request = Request.of(**dict(self._request) | changes)
        summary = self._launcher.start(request, replace(inputs, kernels=kernels)).summary
        assert summary is not None
        return self._compared(summary, base, new)

    def _words(self, index: int) -> str:
        """Return how a run begins to say that a value cannot start. The user never gave the build's name."""
        return cannot_start(self._builds[index].name)

    def _suite_of(self, tracked: Sequence[CaseChange]) -> Suite:
        whole = together(self._inputs.suites)
        by_arch = {arch: whole.entries_for(arch) for arch in {one.arch for one in tracked}}
        places = dict.fromkeys((one.arch, one.case_id) for one in tracked)
        entries: list[Entry] = [
            replace(by_arch[arch][case_id], archs=ArchFilter(only=(arch,))) for arch, case_id in places
        ]
        return Suite(_SUITE, entries=entries)

    def _compared(self, summary: Summary, base: int, new: int) -> Compared:
        if summary.exit_code == ExitCode.INTERRUPTED:
            raise Interrupted(f"interrupted in run {summary.run_id}")
        gaps = [f"{arch}: {gap}" for arch, gap in summary.gaps.items()]
        for index in (base, new):
            if gap := next((gap for gap in gaps if self._words(index) in gap), None):
                return Compared(summary.run_id, cannot_start=(index, gap.partition(self._words(index))[2]))
        if gaps or summary.comparison is None:
            raise FarmError(f"run {summary.run_id} is incomplete, so the search cannot go on: {'; '.join(gaps)}")
        for result in summary.failures:
            report = result.validation
            if result.verdict != Verdict.MISMATCH or report is None or report.needs_timing:
                self._needs_timing.add(result.case_id)
        intermittent = frozenset(result.case_id for result in summary.failures if result.intermittent or result.culprit)
        return Compared(summary.run_id, summary.comparison.results, intermittent, doubts=summary.caveats)
