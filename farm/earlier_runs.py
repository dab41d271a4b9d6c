"""What a new run takes from those before it: its baseline, and for a budget, what failed and how long cases took."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from farm.analysis.readings import replay_readings
from farm.model.attempt import Verdict
from farm.model.errors import InputError
from farm.model.plan import Plan
from farm.model.readings import Key, Readings
from farm.store.journal import read_events, read_journal
from farm.store.runs import RUNNING, list_runs

_RUNS_TO_SEARCH = 50
_RECENT_RUNS = 5


def load_readings(folder: Path) -> Readings:
    return replay_readings(*read_journal(folder))


def latest_baseline(plan: Plan) -> Readings | None:
    """The newest of the runs that best stand for this one.

    They were timed alike; then they have the most of its archs and kernels; then they are whole; then they are of the
    same suites. Otherwise a gate would become the nightly's baseline, and most cases would go uncompared.
    """
    places = {key[:2] for key in plan.case_keys()}
    best, best_fitness = None, (False, 0, False, False)

    def fitness(earlier: Plan, keys: Iterable[Key], has_gaps: bool) -> tuple[bool, int, bool, bool]:
        # A qualification is compared with nothing, so what slowed just before it would never be reported.
        is_whole = not (earlier.request.is_partial or earlier.request.qualify or has_gaps)
        shared = len(places.intersection(key[:2] for key in keys))
        return (
            earlier.settings.timing == plan.settings.timing,
            shared,
            is_whole,
            set(earlier.suites) == set(plan.suites),
        )

    for earlier, folder in _related_runs(plan):
        if fitness(earlier, earlier.case_keys(), has_gaps=False) > best_fitness and (
            readings := _replay(earlier, folder)
        ):
            ran = (one.key for one in readings.results if one.verdict.has_run)
            found = fitness(earlier, ran, any(one.verdict == Verdict.NOT_RUN for one in readings.results))
            if found > best_fitness:
                best, best_fitness = readings, found
        if best_fitness == (True, len(places), True, True):
            break
    return best


def with_experience(plan: Plan) -> Plan:
    """Marks the cases that failed lately, and notes how long each took."""
    recent = [_replay(earlier, folder) for earlier, folder in islice(_related_runs(plan), _RECENT_RUNS)]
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


def _related_runs(plan: Plan) -> Iterator[tuple[Plan, Path]]:
    """Newest first. A folder that cannot be read is passed over: it must not stop tonight's run."""
    runs = [run for run in list_runs(plan.request.runs_dir) if run.simulated == plan.simulated and run.state != RUNNING]
    ours = plan.case_keys()
    for folder in (Path(run.folder or "") for run in islice(reversed(runs), _RUNS_TO_SEARCH)):
        with suppress(InputError):
            if not ours.isdisjoint((earlier := read_journal(folder)[0]).case_keys()):
                yield earlier, folder


def _replay(plan: Plan, folder: Path) -> Readings | None:
    with suppress(InputError):
        readings = replay_readings(plan, read_events(folder))
        return readings if any(one.verdict.has_run for one in readings.results) else None
    return None
