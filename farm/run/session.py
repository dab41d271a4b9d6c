"""Drives one run: it writes a plan and a pool's events to a journal, and then summarises the journal.

Everything that happens, signals included, arrives as an event on one queue and is handled here in order.
`submission.py` starts each session. A first one and a resumed one differ only in where the plan comes from.
"""

import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain, groupby
from pathlib import Path
from queue import Empty, SimpleQueue

from rich.console import Console

from farm.base.defaults import LOCAL
from farm.base.errors import ExitCode, FarmError
from farm.base.text import error_text, printable, require_utf8
from farm.child.protocol import Task
from farm.gemm.hints import NO_HINTS
from farm.pool.choose import PoolTarget
from farm.pool.protocol import Command, Open, Pool, PoolEvent, Release, Retire, RunTasks, Survey, Surveyed
from farm.record.events import ArchUnavailable, Event, Finished, Notice, Stopped
from farm.record.fleet import Fleet
from farm.record.plan import Plan
from farm.record.watcher import Watch, Watcher
from farm.report import html
from farm.report.files import with_problems, write_reports
from farm.report.progress import Progress
from farm.results.summary.replay import summarise
from farm.results.summary.types import Summary
from farm.run.accepting import learn_from_run
from farm.run.finding_scripts import with_scripts
from farm.run.found_earlier import keep_for_later_hunts
from farm.schedule.decisions import Assign, Assignment, Decision, Dismiss, ForThePool
from farm.schedule.scheduler import Scheduler
from farm.store.journal import JournalError, JournalWriter, read_events

_TICK_S = 0.5
_MAX_EVENTS_AT_ONCE = 256
# Even a run of one case asks for this many devices, so that a failure can be replayed on other devices.
_MIN_DEVICES = 16


class _Watchers:
    """This calls a run's watchers. One that raises is dropped and reported in a notice, since results matter more."""

    def __init__(self) -> None:
        self._watchers: list[Watcher] = []
        self._failures: list[str] = []

    @property
    def notices(self) -> list[Notice]:
        return [Notice(message=f"the run's progress was not kept up: {one}") for one in dict.fromkeys(self._failures)]

    def add(self, start: Callable[[], Watcher]) -> None:
        with self._noting_failure():
            self._watchers.append(start())

    def tell(self, events: Sequence[Event]) -> None:
        for watcher in list(self._watchers):
            with self._noting_failure(drop=watcher):
                for event in events:
                    watcher.take(event)
                watcher.tick()

    def close(self) -> None:
        for watcher in reversed(self._watchers):
            with self._noting_failure():
                watcher.close()

    @contextmanager
    def _noting_failure(self, drop: Watcher | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failures.append(error_text(error))
            if drop:
                self._watchers.remove(drop)
                with self._noting_failure():
                    drop.close()


class Interrupted(FarmError):
    exit_code = ExitCode.INTERRUPTED


class Session:
    """A session carries out a plan on a pool that is open and surveyed. Use `open_pool` to get one."""

    def __init__(
        self, pool: Pool, events: SimpleQueue[PoolEvent], console: Console, wind_down: Callable[[], object]
    ) -> None:
        self._pool, self._events, self._console, self._wind_down = pool, events, console, wind_down
        self._is_on_cpu: dict[int, bool] = {}  # by slot
        while not isinstance(event := events.get(), Surveyed):
            if isinstance(event, Stopped):
                raise Interrupted(f"{event.reason} before the run began")
            if isinstance(event, Notice):
                console.print(event.message)
        self.fleet: Fleet = event.fleet

    def carry_out(
        self,
        plan: Plan,
        journal: JournalWriter,
        watch: Sequence[Watch],
        opening: Sequence[Event],
        history: Sequence[Event] = (),
        scheduler: Scheduler | None = None,
    ) -> Summary:
        """Record the `opening` events, run whatever `history` lacks, and write the reports.

        If a `scheduler` is given, it must already have seen `history`.
        """
        unrecorded: list[Stopped] = []
        try:
            journal.append(*opening)
            self._drive(plan, journal, watch, history, scheduler or Scheduler(plan, history))
            journal.sync()
        except JournalError as error:
            unrecorded.append(Stopped(reason=printable(str(error))))
        # The pool closes while the reports are written: that can take seconds, and frees memory when they need it most.
        self._wind_down()
        return report(plan, journal.folder, unrecorded, learn_from_run(plan, journal.folder), journal.events())

    def _drive(
        self, plan: Plan, journal: JournalWriter, watch: Sequence[Watch], history: Sequence[Event], scheduler: Scheduler
    ) -> None:
        waiting, fleet = scheduler.waiting_by_arch(), self.fleet
        # The pool reports a missing arch only if that arch has work, so the others are recorded here.
        for arch in sorted({arch.arch for arch in plan.archs} - {*waiting, *fleet.archs}):
            journal.append(ArchUnavailable(arch=arch, reason=fleet.why_absent(arch)))
        # If no planned arch is present, the reason for their absence already gives these problems.
        if not set(fleet.archs).isdisjoint(arch.arch for arch in plan.archs):
            for problem in fleet.problems:
                journal.append(Notice(message=problem))
        every_device = sum(node.devices for node in fleet.nodes) if plan.request.qualify else 0
        wanted = {arch: max(cases, _MIN_DEVICES, every_device) for arch, cases in waiting.items()}
        self._pool.send(Open(devices_by_arch=wanted, kernels=plan.kernels, settings=plan.settings))
        with suppress(Exception):  # writing the report will hit the same error, and report it
            html.prepare()  # this overlaps with the children's start-up

        with closing(_Watchers()) as watchers:
            watchers.add(partial(Progress, plan, self._console, history))
            for start in watch:
                watchers.add(partial(start, plan, history))
            watchers.tell(())
            is_stopped = False
            while not (scheduler.is_done or is_stopped):
                # Handle all waiting events together: write once to the journal, and only then send once to the pool.
                records, commands = self._decide(scheduler, plan)
                journal.append(*records)
                self._pool.send(*commands)
                watchers.tell(records)
                is_stopped = bool(records) and isinstance(records[-1], Stopped)
        journal.append(*watchers.notices)
        if not is_stopped:
            journal.append(Finished())

    def _decide(self, scheduler: Scheduler, plan: Plan) -> tuple[list[Event], list[Command]]:
        records: list[Event] = []
        decisions: list[ForThePool] = []
        for event in self._next_events():
            if scheduler.is_done:
                break
            assert not isinstance(event, Surveyed)
            event.stamp(datetime.now(UTC))  # a node's clock may be off
            if event.event == "device_ready":
                self._is_on_cpu[event.slot] = event.device.on_cpu
            for step in _steps_after(event, scheduler):
                if isinstance(step, ForThePool):
                    decisions.append(step)
                    continue
                records.append(step)
                if step.event == "stopped":
                    return records, []
        return records, list(self._commands_for(decisions, plan))

    def _next_events(self) -> Iterator[PoolEvent]:
        with suppress(Empty):
            yield self._events.get(timeout=_TICK_S)
            for _ in range(_MAX_EVENTS_AT_ONCE - 1):
                yield self._events.get_nowait()

    def _commands_for(self, decisions: Sequence[ForThePool], plan: Plan) -> Iterator[Command]:
        """Turn the scheduler's decisions into commands. Neighbouring assignments become one for each device."""
        runs: dict[tuple[int, int], list[Task]] = defaultdict(list)  # by slot and failures seen
        for _, group in groupby(decisions, lambda one: isinstance(one, Assign)):
            for decision in group:
                if isinstance(decision, Assign):
                    task = _task_for(decision.assignment, plan, on_cpu=self._is_on_cpu[decision.slot])
                    runs[decision.slot, decision.failures_seen].append(task)
                elif isinstance(decision, Dismiss):
                    yield Retire(slot=decision.slot, reason=decision.reason)
                else:
                    yield Release(arch=decision.arch)
            for (slot, failures_seen), tasks in runs.items():
                yield RunTasks(slot=slot, tasks=tuple(tasks), failures_seen=failures_seen)
            runs.clear()


def _steps_after(event: Event, scheduler: Scheduler) -> Sequence[Event | Decision]:
    """Return what the journal is to keep of an event, and what the scheduler makes of it."""
    if event.event == "stopped":  # once the verdict is in, that ends only the explaining
        return [*scheduler.wind_up(), *[event] * (not scheduler.has_verdict)]
    decisions = scheduler.handle(event)
    return decisions if event.event == "experimented" else [event, *decisions]


def _task_for(assignment: Assignment, plan: Plan, *, on_cpu: bool) -> Task:
    case = assignment.planned.case
    deadline_s = plan.settings.for_round(assignment.round).deadline_s(case, on_cpu=on_cpu)
    deadline_s = min(deadline_s, assignment.max_deadline_s)
    hints = plan.request.hints_for(assignment.planned.hints)
    # Only the fields that are given are sent on, and most tasks need few.
    if hints is NO_HINTS and assignment.is_ordinary and not (assignment.round or assignment.in_new_process):
        return Task(case=case, kernels=assignment.kernels, deadline_s=deadline_s, seed=assignment.seed)
    return Task(
        case=case,
        kernels=assignment.kernels,
        deadline_s=deadline_s,
        purpose=assignment.purpose,
        seed=assignment.seed,
        round=assignment.round,
        in_new_process=assignment.in_new_process,
        hints=hints,
    )


@contextmanager
def open_pool(where: PoolTarget, survey: Survey, console: Console) -> Iterator[Session]:
    if where.address != LOCAL:
        require_utf8(Path.cwd())  # Ray records its driver's working folder
    events: SimpleQueue[PoolEvent] = SimpleQueue()
    with _signals_as_events(events.put), ThreadPoolExecutor(1) as background:
        pool = where.open(events.put)
        wind_down = cache(lambda: background.submit(pool.close))
        try:
            pool.send(survey)
            yield Session(pool, events, console, wind_down)
        finally:
            wind_down().result()


def survey_fleet(where: PoolTarget) -> Fleet:
    with open_pool(where, Survey(), Console(quiet=True)) as session:
        return session.fleet


def report(
    plan: Plan,
    folder: Path,
    unrecorded: Sequence[Stopped] = (),
    problems: Sequence[str] = (),
    events: Iterable[Event] | None = None,
) -> Summary:
    summary = summarise(plan, chain(events or read_events(folder), unrecorded))
    problems = [*(event.reason for event in unrecorded), *problems, *keep_for_later_hunts(plan, summary, folder)]
    return keep_reports(with_problems(summary, problems), folder)


def keep_reports(summary: Summary, folder: Path) -> Summary:
    """Write the reports, and return the summary with any problems in writing them added."""
    summary = with_scripts(summary, folder)
    return with_problems(summary, write_reports(summary, folder))


@contextmanager
def _signals_as_events(emit: Callable[[Stopped], None]) -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        emit(Stopped(reason=f"interrupted by {signal.Signals(number).name}", by_signal=True))

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, the signal must stay ignored
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
