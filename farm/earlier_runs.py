"""What a new run takes from those before it: its baseline, how long cases took, and for a budget, what failed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from farm.analysis.readings import replay_readings
from farm.model.attempt import Verdict
from farm.model.errors import InputError
from farm.model.plan import Plan
from farm.model.readings import Key, Readings
from farm.store.journal import read_events, read_journal, skim_durations
from farm.store.runs import RUNNING, last_written_runs, list_runs

_RUNS_TO_SEARCH = 50
_RECENT_RUNS = 5
# A small run must not wait while a huge one is read, so it skims twice its own number of attempts, and this many.
_SPARE_ATTEMPTS_TO_SKIM = 10_000

_Subject = tuple[str, str]  # arch, case id


def load_readings(folder: Path) -> Readings:
    return replay_readings(*read_journal(folder))


class _EarlierRun:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.plan = read_journal(folder)[0]
        self.keys = self.plan.case_keys()

    @cached_property
    def readings(self) -> Readings | None:
        with suppress(InputError):
            readings = replay_readings(self.plan, read_events(self._folder))
            return readings if any(one.verdict.has_run for one in readings.results) else None
        return None


class RelatedRuns:
    """Those that share a case with a plan, newest first. Each is read when it is first needed.

    A folder that cannot be read is passed over: it must not stop tonight's run.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._unread = self._read()

    @cached_property
    def keys(self) -> set[Key]:
        """The plan's own."""
        return self._plan.case_keys()

    @cached_property
    def recent(self) -> list[_EarlierRun]:
        """Those that a budget goes by. Only they are kept, since each is as large as the plan."""
        return list(islice(self._unread, _RECENT_RUNS))

    def search(self) -> Iterator[_EarlierRun]:
        """All of them, once."""
        return chain(self.recent if self._plan.request.budget else (), self._unread)

    def _read(self) -> Iterator[_EarlierRun]:
        stored = reversed(list_runs(self._plan.request.runs_dir))
        alike = (run for run in stored if run.simulated == self._plan.simulated and run.state != RUNNING)
        for run in islice(alike, _RUNS_TO_SEARCH):
            with suppress(InputError):
                if not self.keys.isdisjoint((earlier := _EarlierRun(Path(run.folder or ""))).keys):
                    yield earlier


def latest_baseline(plan: Plan, related: RelatedRuns | None = None) -> Readings | None:
    """The newest of the runs that best stand for this one.

    They were timed alike; then they have the most of its archs and kernels; then they are whole; then they are of the
    same suites. Otherwise a gate would become the nightly's baseline, and most cases would go uncompared.
    """
    related = related or RelatedRuns(plan)
    places = {key[:2] for key in related.keys}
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

    for run in related.search():
        if fitness(run.plan, run.keys, has_gaps=False) > best_fitness and (readings := run.readings):
            ran = (one.key for one in readings.results if one.verdict.has_run)
            found = fitness(run.plan, ran, any(one.verdict == Verdict.NOT_RUN for one in readings.results))
            if found > best_fitness:
                best, best_fitness = readings, found
        if best_fitness == (True, len(places), True, True):
            break
    return best


def with_experience(plan: Plan, related: RelatedRuns | None = None) -> Plan:
    """Marks the cases that failed lately, and notes how long each took."""
    recent = (run.readings for run in (related or RelatedRuns(plan)).recent)
    failed: set[_Subject] = set()
    durations_s: dict[_Subject, float] = {}
    for readings in filter(None, (*recent, plan.baseline)):
        for one in readings.results:
            if one.verdict.is_failure:
                failed.add((one.arch, one.case_id))
            elif one.verdict == Verdict.PASSED:
                durations_s.setdefault((one.arch, one.case_id), one.duration_s)
    return _annotated(plan, durations_s, failed)


def with_durations(plan: Plan) -> Plan:
    """Notes how long each case took when it last ran. Only the order hangs on that, so earlier runs are skimmed."""
    stored = islice(last_written_runs(plan.request.runs_dir), _RUNS_TO_SEARCH)
    runs = [run for run in stored if run.simulated == plan.simulated]
    runs.sort(key=lambda run: set(run.suites) != set(plan.suites))  # or a few gates would hide the last nightly
    attempts = chain.from_iterable(skim_durations(Path(run.folder or "")) for run in runs[:_RECENT_RUNS])
    ours = plan.case_keys() if runs else set()
    durations_s: dict[_Subject, float] = {}
    for (arch, kernel, case_id), duration_s in islice(attempts, 2 * len(ours) + _SPARE_ATTEMPTS_TO_SKIM):
        if (arch, kernel, case_id) in ours:
            ours.remove((arch, kernel, case_id))
            durations_s[arch, case_id] = max(duration_s, durations_s.get((arch, case_id), 0))  # its slowest kernel's
        if not ours:
            break
    return _annotated(plan, durations_s) if durations_s else plan


def _annotated(plan: Plan, durations_s: Mapping[_Subject, float], failed: Collection[_Subject] = ()) -> Plan:
    archs = []
    for arch in plan.archs:
        keys = ((planned, (arch.arch, planned.case.case_id)) for planned in arch.cases)
        cases = (
            planned.model_copy(update={"failed_recently": key in failed, "expected_s": durations_s.get(key)})
            for planned, key in keys
        )
        archs.append(arch.model_copy(update={"cases": tuple(cases)}))
    return plan.model_copy(update={"archs": tuple(archs)})
