"""This module supervises one device. It never imports torch: kernels run in its children, one child per kernel.

The supervisor enforces each deadline, reports how a child died, and starts another, so that a crash or a hang is
charged to exactly one case. The local pool runs it in a thread, and the Ray pool in an actor. Both give it `RunTasks`
commands and pass its events on to the run.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, takewhile
from queue import Empty, SimpleQueue

from farm.base.text import error_text
from farm.child.protocol import Done, Hello, Loaded, Paused, Ready, Refused, Task
from farm.gemm.problem import Problem
from farm.kernels.builds import cannot_start, why_not_here
from farm.kernels.kinds import build_to_start, kind_of
from farm.kernels.spec import KernelSpec
from farm.pool.child_factory import ChildFactory
from farm.pool.conversation import Conversation
from farm.pool.protocol import RunTasks
from farm.pool.turns import Turns, turns_on_a_cpu
from farm.record.attempt import BESIDE_THE_PLAN, Attempt, Outcome, Verdict
from farm.record.events import Attempted, CrashedBetweenCases, Event, Experimented, KernelLoaded, Notice
from farm.record.fleet import Device, DeviceRequest
from farm.record.libraries import Library
from farm.record.settings import Settings

START_UP_TIMEOUT_S = 300.0
_START_UP_TRIES = 3
_IDLE_LOOK_S = 0.2
_MAX_BATCH = 256
_MAX_GATHERING_S, _MAX_GATHERED = 0.02, 24
# These signals come from an operator or the out-of-memory killer, so they are no sign of a wrong kernel.
_SIGNALS_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class DeviceUnusable(Exception):
    """No child can start on this device. That is not the fault of any case."""


def why_unusable(error: Exception) -> str:
    return str(error) if isinstance(error, DeviceUnusable) else error_text(error)


def _let_answers_gather(each_s: float, answers_left: int) -> None:
    """Sleep while a child gets through several short cases, since waking for each would take its core from it.

    The sleep ends well before the child has run out of cases, or has filled its pipe.
    """
    if (sleep_s := min(_MAX_GATHERING_S, each_s * min(answers_left / 2, _MAX_GATHERED))) > 2 * each_s:
        time.sleep(sleep_s)


class Supervisor:
    def __init__(
        self,
        request: DeviceRequest,
        kernels: Sequence[KernelSpec],
        settings: Settings,
        factory: ChildFactory,
    ) -> None:
        self._request = request
        self._kernels = {kernel.name: kernel for kernel in kernels}
        self._settings = settings
        self._factory = factory
        self._children: dict[str, Conversation] = {}
        self._load_failures: dict[str, Outcome] = {}
        self._found: dict[str, Device] = {}  # for each kernel, the device as that kernel's latest child found it
        self._libraries: set[tuple[str, Library]] = set()  # those that have been reported, each with its kernel
        self._tasks: deque[Task] = deque()
        self._news: deque[Event] = deque()
        self._may_profile = True
        self._died_under_profiler: set[tuple[str, str]] = set()  # pairs of kernel name and case id
        self._aborted = False
        self._failures = 0

    def start(self) -> Device:
        for kernel in self._kernels.values():
            if problem := why_not_here(kernel.build):
                raise DeviceUnusable(problem)
        self._start_children(list(self._kernels))
        *_, self._device = self._found.values()
        return self._device

    @property
    def tasks_left(self) -> int:
        return len(self._tasks)

    def serve(self, inbox: SimpleQueue[RunTasks | None]) -> Iterator[Event]:
        """Work through the inbox until it holds None, and yield all that happens on the device."""
        while not self._aborted:
            with suppress(Empty):
                while True:  # empty the inbox first, so that a child gets as many tasks at once as it can
                    if (command := inbox.get(block=not self._tasks, timeout=_IDLE_LOOK_S)) is None:
                        return
                    self._accept(command)
            self._bury_the_dead()
            for attempted in self._work_on_a_batch():
                if self._news:  # news goes first, since the run may end on this answer
                    yield from self._take_news()
                yield attempted
            yield from self._take_news()

    def abort(self) -> None:
        """Kill the children, so that the work in progress returns soon. Call this from another thread."""
        self._aborted = True
        for child in list(self._children.values()):
            child.process.kill()
        self._factory.abort()

    def close(self) -> None:
        for kernel in list(self._children):
            self._dismiss(kernel)
        self._factory.close()

    def _accept(self, command: RunTasks) -> None:
        self._slot = command.slot
        if command.failures_seen >= self._failures:
            self._tasks += command.tasks

    def _take_news(self) -> Iterator[Event]:
        while self._news:
            yield self._news.popleft()

    def _work_on_a_batch(self) -> Iterator[Attempted | Experimented]:
        """Do the next task, and those after it that the same child can be given at once."""
        if not self._tasks:
            return
        first = self._tasks[0]
        for kernel in first.kernels if first.in_new_process else ():
            self._load_failures.pop(kernel, None)
            self._dismiss(kernel)
        # Every child starts before the first attempt, so that no result is lost if the device turns out to be gone.
        self._start_children(first.kernels, may_fork=not first.in_new_process or first.purpose != "replay")
        # Several kernels must take turns on the device, so only a single kernel's child may work ahead.
        is_alone = len(first.kernels) == 1 and first.purpose in ("planned", "hunt")
        alike = takewhile(lambda task: (task.kernels, task.purpose) == (first.kernels, first.purpose), self._tasks)
        batch = list(islice(alike, _MAX_BATCH)) if is_alone else [first]
        children = dict(self._children)
        child, last_s = children.get(first.kernels[0]), 0.0
        for number, task in enumerate(batch):
            if number and child and (done := child.answer_in_hand()):
                outcomes = {task.kernels[0]: (done.outcome, done.duration_s)}
            else:
                if not (child and child.process.peek()):
                    _let_answers_gather(last_s, len(batch) - number)
                with closing(self._turns_for(task)) as turns:
                    outcomes = self._in_turns(task, [] if number else batch, turns)
            attempted = self._attempted(task, outcomes)
            last_s = attempted.attempts[0].duration_s if child else 0.0
            self._tasks.popleft()
            if attempted.has_a_failure:  # a card that has gone bad must not work through a long queue
                self._failures += 1
                self._tasks.clear()
            is_over = not self._tasks or task is batch[-1] or self._children != children
            if is_over:  # until the batch is over, a dead child may still have answers in its pipe
                self._bury_the_dead()
            yield attempted
            if is_over:
                return

    def _attempted(self, task: Task, outcomes: dict[str, tuple[Outcome, float]]) -> Attempted | Experimented:
        attempts = tuple(
            Attempt(
                case_id=task.case.case_id,
                round=task.round,
                is_replay=task.purpose == "replay",
                is_retiming=task.purpose == "retiming",
                is_for_a_cliff=task.purpose == "cliff",
                arch=self._request.arch,
                kernel=kernel,
                device=self._device.id,
                environment=self._device.shift_to(self._found[kernel]),
                duration_s=duration_s,
                outcome=outcome,
            )
            for kernel, (outcome, duration_s) in outcomes.items()
        )
        for attempt in attempts:
            if child := self._children.get(attempt.kernel):
                child.last_answer = task, attempt
            had_died = (attempt.kernel, attempt.case_id) in self._died_under_profiler
            if had_died and attempt.outcome.verdict == Verdict.PASSED:
                self._stop_profiling(f"case {attempt.case_id} died with it on, and passed without it")
        if task.purpose in BESIDE_THE_PLAN:
            return Experimented(slot=self._slot, case=task.case, attempts=attempts)
        return Attempted(slot=self._slot, attempts=attempts)

    def _turns_for(self, task: Task) -> Turns:
        if not (self._settings.compares_builds and self._request.on_cpu and task.hints.timed and task.kernels[1:]):
            return Turns()
        return turns_on_a_cpu((child.process for child in self._children.values()), self._request.threads)

    def _in_turns(self, task: Task, batch: Sequence[Task], fairness: Turns) -> dict[str, tuple[Outcome, float]]:
        """Run one task, and return each kernel's outcome and duration.

        `batch` holds the tasks to give the children, and is empty if they already have this task. Kernels that are
        timed take turns, so that a change of clock or load affects all of them alike.
        """
        takes_turns = len(task.kernels) > 1 and self._has_room_for(task, len(task.kernels))
        outcomes, spent_s = dict(self._load_failures), dict.fromkeys(task.kernels, 0.0)
        compiling_s = dict.fromkeys(task.kernels, 0.0)  # the part of `spent_s` that the deadline leaves out
        turns: deque[tuple[str, Sequence[Task] | None]] = deque(
            (kernel, batch) for kernel in task.kernels if kernel not in outcomes
        )
        while turns:
            kernel, to_give = turns.popleft()
            child, started = self._children[kernel], time.monotonic()
            fairness.hand_to(child.process)
            if to_give is None:
                child.process.send("")
            elif to_give:  # a replay goes without the profiler, which may be what failed
                may_profile = self._may_profile and task.purpose not in ("replay", "experiment")
                child.give(to_give, may_profile=may_profile, takes_turns=takes_turns)
            reply = child.next_reply(self._deadline_s(task, kernel), spent_s=spent_s[kernel] - compiling_s[kernel])
            compiling_s[kernel] += child.compiling_s
            spent_s[kernel] += time.monotonic() - started
            self._note_libraries(kernel, child)
            if isinstance(reply, Paused):
                turns.append((kernel, None))
            elif isinstance(reply, Done):
                outcomes[kernel] = reply.outcome
                if not takes_turns:  # the child may have begun before anything waited for it
                    spent_s[kernel] = max(spent_s[kernel], reply.duration_s)
                if reply.needs_restart:
                    self._dismiss(kernel)
            else:
                assert isinstance(reply, Outcome)
                self._dismiss(kernel)
                outcomes[kernel] = reply
                if child.profiling == "launch":
                    self._died_under_profiler.add((kernel, task.case.case_id))
                elif child.profiling == "profiler":  # the kernel was not running, so the case starts again
                    self._stop_profiling(child.with_last_words(reply))
                    self._start_children([kernel])
                    outcomes |= self._load_failures
                    spent_s[kernel] = compiling_s[kernel] = 0.0
                    turns.extend([(kernel, [task])] * (kernel not in self._load_failures))
        return {kernel: (outcomes[kernel], spent_s[kernel]) for kernel in task.kernels}

    def _note_libraries(self, kernel: str, child: Conversation) -> None:
        new, child.libraries = tuple(one for one in child.libraries if (kernel, one) not in self._libraries), ()
        if new:
            self._libraries.update((kernel, one) for one in new)
            device = self._device.id
            self._news.append(KernelLoaded(arch=self._request.arch, kernel=kernel, device=device, libraries=new))

    def _deadline_s(self, task: Task, kernel: str) -> float:
        spec = self._kernels[kernel]
        return task.deadline_s + (0 if self._settings.timeout_s else kind_of(spec).extra_deadline_s(spec, task.case))

    def _has_room_for(self, task: Task, kernels: int) -> bool:
        """Return whether the device has the memory for the kernels to take turns, each holding its own operands."""
        if (timing := self._settings.timing) is None:
            return False
        rotating_bytes = max(timing.rotating_mib, task.hints.rotating_mib or 0) * 2**20
        each_bytes = 2 * Problem(task.case, self._device.arch).footprint_bytes + rotating_bytes
        return kernels * each_bytes <= self._device.memory_bytes // 2

    def _stop_profiling(self, cause: str) -> None:
        if self._may_profile and not self._aborted:
            self._may_profile = False
            *_, device = self._found.values()
            effect = "so later cases there have no names of device kernels; --no-trace does without it from the start"
            self._news.append(Notice(message=f"the GPU's profiler failed on {device.id} ({cause}), {effect}"))

    def _bury_the_dead(self) -> None:
        """Report each child that has died since it last answered."""
        for kernel, child in list(self._children.items()):
            if child.process.is_alive or self._aborted:
                continue
            reason = f"the kernel's process {child.process.ending()}"
            self._dismiss(kernel)
            if child.last_answer is None or reason.endswith(_SIGNALS_FROM_OUTSIDE):
                message = f"{kernel} on {self._device.id}: {reason} while it had no case, and was replaced"
                self._news.append(Notice(message=message))
            else:
                reason += " after this case had ended, before it was given another"
                outcome = Outcome(verdict=Verdict.CRASHED, reason=reason, log=child.process.output_tail or None)
                task, attempt = child.last_answer
                attempt = attempt.model_copy(update={"outcome": outcome})
                if task.purpose in BESIDE_THE_PLAN:
                    self._news.append(Experimented(slot=self._slot, case=task.case, attempts=(attempt,), is_late=True))
                else:
                    self._news.append(CrashedBetweenCases(attempt=attempt))

    def _dismiss(self, kernel: str) -> None:
        if child := self._children.pop(kernel, None):
            child.process.close()

    def _start_children(self, kernels: Sequence[str], *, may_fork: bool = True) -> None:
        tries: Counter[str] = Counter()
        while absent := [name for name in kernels if name not in self._children and name not in self._load_failures]:
            for name in absent:
                build, is_replacement = build_to_start(self._kernels[name]), name in self._found
                self._children[name] = Conversation(self._factory.start(build, may_fork=may_fork and is_replacement))
            if self._aborted:
                raise DeviceUnusable("the run is over")
            for name in absent:
                tries[name] += not self._children[name].process.is_forked
                self._greet(name, may_retry=tries[name] < _START_UP_TRIES)

    def _greet(self, kernel: str, *, may_retry: bool) -> None:
        """Send a new child its `Hello`, and wait until it has found its device and loaded its kernel.

        If `may_retry` is true, a child that crashes here is dismissed so that the caller starts another, because one
        stray kill must not cost the run a device.
        """
        child, build = self._children[kernel], self._kernels[kernel].build
        context = cannot_start(build.name) if build.name else ""
        hello = Hello(
            request=self._request,
            kernel=self._kernels[kernel],
            settings=self._settings,
            may_profile=self._may_profile,
            shares_device=len(self._kernels) > 1,
            scratch_folder=self._factory.scratch_folder,
        )
        child.process.send(hello.model_dump_json())
        reply = child.next_reply(START_UP_TIMEOUT_S, " as it started")
        is_ready = isinstance(reply, Ready)
        if isinstance(reply, Ready):
            self._found[kernel] = reply.device
            reply = child.next_reply(START_UP_TIMEOUT_S, " while the kernel was imported")
        if child.process.is_forked and reply != Loaded():  # the fork may be to blame, so an ordinary child decides
            self._dismiss(kernel)
            self._factory.stop_forking()
            return
        if isinstance(reply, Refused):
            raise DeviceUnusable(context + reply.reason)
        if isinstance(reply, Outcome):
            self._dismiss(kernel)
            if child.profiling:
                self._stop_profiling(child.with_last_words(reply).replace(" while the kernel was imported", ""))
                return
            if reply.verdict == Verdict.CRASHED and may_retry and not self._aborted:
                return
            if not is_ready:
                raise DeviceUnusable(context + child.with_last_words(reply))
        failure = reply.failure if isinstance(reply, Loaded) else reply
        if isinstance(failure, Outcome):
            self._dismiss(kernel)  # a child whose kernel failed to load has nothing more to do
            if build.name and not self._aborted:  # that is the fault of the build, and of no case
                raise DeviceUnusable(f"{context}{failure.reason}")
            self._load_failures[kernel] = failure
