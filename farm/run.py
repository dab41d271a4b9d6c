"""Drives one run: suites and a fleet become a plan, the pool's events become a journal, and that a summary.

Everything that happens, signals included, arrives as an event on one queue and is handled here in order.
"""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import chain
from queue import Empty, SimpleQueue

from rich.console import Console

from farm.analysis.summary import summarise
from farm.model.archs import known_members, parse_selector
from farm.model.errors import ExitCode, FarmError, InputError
from farm.model.events import ArchUnavailable, CaseAbandoned, Event, Finished, Notice, Stopped
from farm.model.fleet import Fleet
from farm.model.plan import Plan
from farm.model.request import Request
from farm.model.summary import Summary
from farm.pool.choose import Where
from farm.pool.protocol import Open, Pool, PoolEvent, Release, Run, Survey, Surveyed
from farm.report.files import write_reports
from farm.report.progress import Progress
from farm.schedule.scheduler import Assign, Scheduler
from farm.store.journal import JournalError, JournalWriter, read_journal
from farm.store.runs import new_run_id, require_unused
from farm.suite.kernels import find_kernels
from farm.suite.load import load_suites
from farm.suite.plan import choose_archs, plan_arch, suite_notices

_TICK_S = 0.5


class Interrupted(FarmError):
    exit_code = ExitCode.INTERRUPTED


class Submission:
    """A request whose inputs have been read and found good. Making one starts nothing."""

    def __init__(self, request: Request, console: Console) -> None:
        self._request = request
        self._console = console
        self._started_at = datetime.now(UTC)
        self._run_id = new_run_id(self._started_at)
        self.folder = request.out or request.runs_dir / self._run_id
        words = (word for text in request.archs for word in text.split(","))
        self._selectors = tuple(dict.fromkeys(map(parse_selector, words)))
        self._where = Where(request.address, request.simulate, self._selectors, request.workers)
        if request.wait_for_nodes and not (self._where.is_remote and self._selectors):
            raise InputError("--wait-for-nodes needs a cluster (--address) and the archs to wait for (--arch)")
        self._kernels = find_kernels(request.kernels, runs_here=not self._where.is_remote)
        self._suites = load_suites(request.suites)
        self.notices = suite_notices(self._suites)
        self._events: SimpleQueue[PoolEvent] = SimpleQueue()

    def preview(self) -> Plan:
        """The plan, for a dry run. Named archs need no device: a family is all its known members."""
        if self._request.simulate:
            return self._plan(list(self._where.stand_ins), Fleet(where=""))
        if self._selectors:
            members = (known_members(selector) or [selector] for selector in self._selectors)
            return self._plan(list(dict.fromkeys(chain(*members))), Fleet(where=""))
        fleet = survey_fleet(self._where)
        return self._plan(choose_archs((), fleet), fleet)

    def run(self, on_summary: Callable[[Summary], None] = lambda summary: None) -> Summary:
        """`on_summary` is called before the pool is wound down, which can take seconds."""
        require_unused(self.folder)
        request = self._request
        with _signals_as_events(self._events.put), closing(self._where.open(self._events.put)) as pool:
            survey = Survey(selectors=self._selectors, workers=request.workers, wait_for_nodes_s=request.wait_for_nodes)
            pool.send(survey)
            fleet = _await_fleet(self._events, self._console)
            plan = self._plan(choose_archs(self._selectors or list(self._where.stand_ins), fleet), fleet)
            unrecorded: list[Event] = []
            try:
                with JournalWriter(self.folder, plan) as journal:
                    self._drive(plan, fleet, pool, journal)
            except JournalError as error:
                unrecorded.append(Stopped(reason=str(error)))
            summary = self._report(plan, unrecorded)
            on_summary(summary)
        return summary

    def _plan(self, archs: Sequence[str], fleet: Fleet) -> Plan:
        played = {node.arch for node in fleet.nodes if node.simulated}
        played -= {node.arch for node in fleet.nodes if not node.simulated}
        played |= set(archs) if self._request.simulate else set()
        return Plan(
            run_id=self._run_id,
            started_at=self._started_at,
            simulated=not played.isdisjoint(archs),
            suites=tuple(suite.name for suite in self._suites),
            kernels=self._kernels,
            settings=self._request.settings(),
            archs=tuple(plan_arch(self._suites, arch, self._kernels, stand_in=arch in played) for arch in archs),
        )

    def _drive(self, plan: Plan, fleet: Fleet, pool: Pool, journal: JournalWriter) -> None:
        scheduler = Scheduler(plan)
        waiting = scheduler.waiting_by_arch()
        # The pool speaks up only for archs that have work.
        idle_and_absent = {arch.arch for arch in plan.archs} - {*waiting, *fleet.archs}
        for arch in sorted(idle_and_absent):
            journal.append(ArchUnavailable(arch=arch, reason=fleet.why_absent(arch)))
        fleet_is_the_story = set(fleet.archs).isdisjoint(arch.arch for arch in plan.archs)
        for message in (*self.notices, *(() if fleet_is_the_story else fleet.problems)):
            journal.append(Notice(message=message))
        pool.send(Open(cases_by_arch=waiting, kernels=plan.kernels, settings=plan.settings))

        with closing(Progress(plan, self._console)) as progress:
            while not scheduler.is_done:
                try:
                    event = self._events.get(timeout=_TICK_S)
                except Empty:
                    progress.tick()
                    continue
                assert not isinstance(event, Surveyed)
                # By this machine's clock: a node's may be off.
                journal.append(event.model_copy(update={"at": datetime.now(UTC)}))
                if isinstance(event, Stopped):
                    return
                progress.take(event)
                for decision in scheduler.handle(event):
                    if isinstance(decision, Assign):
                        kernels = plan.kernels_to_run(decision.planned)
                        pool.send(Run(slot=decision.slot, case=decision.planned.case, kernels=kernels))
                    elif isinstance(decision, CaseAbandoned):
                        journal.append(decision)
                        progress.take(decision)
                    else:
                        pool.send(Release(arch=decision.arch))
                progress.tick()
        journal.append(Finished())

    def _report(self, plan: Plan, unrecorded: list[Event]) -> Summary:
        try:
            recorded = read_journal(self.folder)[1]
        except InputError:  # the disk filled before the plan was whole
            recorded = iter(())
        summary = summarise(plan, chain(recorded, unrecorded))
        problems = write_reports(summary, self.folder)
        problems += [event.reason for event in unrecorded if isinstance(event, Stopped)]
        if not problems:
            return summary
        # A nightly whose results were not kept is not green.
        exit_code = summary.exit_code or ExitCode.INCOMPLETE
        return summary.model_copy(update={"notices": (*problems, *summary.notices), "exit_code": exit_code})


def survey_fleet(where: Where) -> Fleet:
    events: SimpleQueue[PoolEvent] = SimpleQueue()
    with _signals_as_events(events.put), closing(where.open(events.put)) as pool:
        pool.send(Survey())
        return _await_fleet(events, Console(quiet=True))


def _await_fleet(events: SimpleQueue[PoolEvent], console: Console) -> Fleet:
    while not isinstance(event := events.get(), Surveyed):
        if isinstance(event, Stopped):
            raise Interrupted(f"{event.reason} before the run began")
        if isinstance(event, Notice):
            console.print(event.message)
    return event.fleet


@contextmanager
def _signals_as_events(emit: Callable[[Stopped], None]) -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        emit(Stopped(reason=f"interrupted by {signal.Signals(number).name}", by_signal=True))

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup means it
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
