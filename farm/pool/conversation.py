"""This module is a supervisor's side of the conversation with one child: it sends tasks and reads replies.

It turns every way in which a child can fail to answer into an outcome. The supervisor decides what to do next.
"""

import time
from collections.abc import Callable, Sequence

from pydantic import TypeAdapter, ValidationError

from farm.base import defaults
from farm.base.text import one_line
from farm.child.protocol import Batch, Compiling, Done, Libraries, Paused, Profiling, ProfilingStep, Reply, Task
from farm.pool.process import LineProcess, ProcessExited
from farm.record.attempt import Attempt, Outcome, Verdict
from farm.record.libraries import Library

PROFILER_TIMEOUT_S = 60.0
_parse_reply: Callable[[bytes | bytearray], Reply] = TypeAdapter(Reply).validator.validate_json


class Conversation:
    def __init__(self, process: LineProcess) -> None:
        self.process = process
        self.last_answer: tuple[Task, Attempt] | None = None
        self.profiling: ProfilingStep | None = None
        self.compiling_s = 0.0  # how long the child compiled before its latest reply
        self.libraries: tuple[Library, ...] = ()  # those that the child has reported, until the supervisor takes them
        self._is_compiling = False
        self._awaited = self._given = 1  # task numbers: the next to be answered, and the next to be given

    def give(self, tasks: Sequence[Task], *, may_profile: bool, takes_turns: bool = False) -> None:
        self._awaited, self._given = self._given, self._given + len(tasks)
        batch = Batch(first_number=self._awaited, tasks=tuple(tasks), may_profile=may_profile, takes_turns=takes_turns)
        self.process.send(batch.model_dump_json(exclude_unset=True))

    def next_reply(self, timeout_s: float, when: str = "", spent_s: float = 0) -> Reply | Outcome:
        """Return the child's reply. If no valid reply comes, close the child and return the failure as an outcome."""
        try:
            reply = self._receive(time.monotonic() + timeout_s - spent_s)
            if not isinstance(reply, Paused | Done) or reply.task == self._awaited:
                self._awaited += isinstance(reply, Done)
                return reply
            verdict, reason = Verdict.ERROR, "the kernel's process answered for another case than the one it was given"
        except ValidationError:
            verdict, reason = Verdict.ERROR, f"the kernel's process sent something that is not an answer{when}"
        except ProcessExited as ended:
            verdict, reason = Verdict.CRASHED, f"the kernel's process {ended}{when}"
            reason += ", as when the machine is out of memory" if "SIGKILL" in reason else ""
        except TimeoutError:
            waited_s = min(timeout_s, PROFILER_TIMEOUT_S) if self.profiling == "profiler" else timeout_s
            waited_s = defaults.COMPILE_TIMEOUT_S if self._is_compiling else waited_s
            verdict, reason = Verdict.TIMEOUT, f"no answer within {waited_s:.4g} s{when}"
        reason += ", with the profiler on" * (self.profiling == "launch")
        reason += ", while it was compiling" * self._is_compiling
        self.process.close()
        return Outcome(verdict=verdict, reason=reason, log=self.process.output_tail or None)

    def answer_in_hand(self) -> Done | None:
        """Return the next reply if it has been read already, and is an answer after which the child goes on."""
        if (line := self.process.peek()) is None:
            return None
        try:
            reply = _parse_reply(line)
        except ValidationError:
            return None
        if type(reply) is not Done or reply.task != self._awaited or reply.needs_restart:
            return None
        self.process.drop(line)
        self._awaited += 1
        return reply

    def with_last_words(self, outcome: Outcome) -> str:
        return one_line(f"{outcome.reason}: {self.process.last_words}").rstrip(": ")

    def _receive(self, deadline: float) -> Reply:
        self.compiling_s = 0.0
        while True:
            started = time.monotonic()
            left_s = defaults.COMPILE_TIMEOUT_S if self._is_compiling else deadline + self.compiling_s - started
            line = self.process.receive(min(left_s, PROFILER_TIMEOUT_S) if self.profiling == "profiler" else left_s)
            if self._is_compiling:
                self.compiling_s += time.monotonic() - started
            reply = _parse_reply(line)
            if isinstance(reply, Profiling):
                self.profiling = reply.step
            elif isinstance(reply, Compiling):
                self._is_compiling = reply.is_on
            elif isinstance(reply, Libraries):
                self.libraries = reply.libraries
            else:
                return reply
