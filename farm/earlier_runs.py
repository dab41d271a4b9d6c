"""What a new run takes from those before it: its baseline, and for a budget, what failed and how long cases took."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from farm.analysis.readings import replay_readings
from farm.model.attempt import Verdict
from farm.model.errors import InputError
from farm.model.plan import Plan
from farm.model.readings import Readings
from farm.store.journal import read_journal
from farm.store.runs import RUNNING, list_runs

_RUNS_TO_SEARCH = 50
_RECENT_RUNS = 5


def load_readings(folder: Path) -> Readings:
    return replay_readings(*read_journal(folder))


def latest_baseline(plan: Plan) -> Readings | None:
    """The newest run with a case of this plan's. One that was timed alike is preferred, then a whole one, then one
    of the same suites: or a gate would become the nightly's baseline, and most cases would go uncompared.
    """
    best: tuple[tuple[bool, ...], Readings] | None = None
    for earlier, readings in _related_runs(plan):
        has_gaps = any(one.verdict == Verdict.NOT_RUN for one in readings.results)
        # A qualification is compared with nothing, so what slowed just before it would never be reported.
        is_whole = not (earlier.request.is_partial or earlier.request.qualify or has_gaps)
        fitness = (earlier.settings.timing == plan.settings.timing, is_whole, set(earlier.suites) == set(plan.suites))
        if all(fitness):
            return readings
        if best is None or fitness > best[0]:
            best = fitness, readings
    return best and best[1]


def with_experience(plan: Plan) -> Plan:
    """Marks the cases that failed lately, and notes how long each took."""
    recent = [readings for _, readings in islice(_related_runs(plan), _RECENT_RUNS)]
    failed: set[tuple[str, str]] = set()
    durations_s: dict[tuple[str, str], float] = {}
    for readings in filter(None, (*recent, plan.baseline)):
        for one in readings.results:
            if one.verdict.is_failure:
                failed.add((one.arch, one.case_id))
            elif one.verdict == Verdict.PASSED:
                durations_s.setdefault((one.arch, one.case_id), one.duration_s)
    archs = []
    for arch in plan.archs:
        keys = ((planned, (arch.arch, planned.case.case_id)) for planned in arch.cases)
        cases = (
            planned.model_copy(update={"failed_recently": key in failed, "expected_s": durations_s.get(key)})
            for planned, key in keys
        )
        archs.append(arch.model_copy(update={"cases": tuple(cases)}))
    return plan.model_copy(update={"archs": tuple(archs)})


def _related_runs(plan: Plan) -> Iterator[tuple[Plan, Readings]]:
    """Newest first. A folder that cannot be read is passed over: it must not stop tonight's run."""
    runs = [run for run in list_runs(plan.request.runs_dir) if run.simulated == plan.simulated and run.state != RUNNING]
    ours = plan.case_keys()
    for run in islice(reversed(runs), _RUNS_TO_SEARCH):
        try:
            earlier, events = read_journal(Path(run.folder or ""))
            if ours.isdisjoint(earlier.case_keys()):
                continue
            readings = replay_readings(earlier, events)
        except InputError:
            continue
        if any(one.verdict.has_run for one in readings.results):
            yield earlier, readings
