"""Keeps the turns of two builds fair on a CPU. The supervisor tells it whose turn it is during one task.

A child with one thread could sit on a core that has a busier neighbour than its rival's, so all move to one core. A
child with several threads leaves them spinning after its turn, so it is stopped until its next.
"""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

from farm.pool.process import LineProcess


class Turns:
    """This leaves the children alone, which is all that a GPU needs."""

    def __init__(self, processes: Iterable[LineProcess] = ()) -> None:
        self._processes = list(processes)

    def hand_to(self, process: LineProcess) -> None:
        """Get ready for the turn of this process."""

    def close(self) -> None:
        """Undo what was done to the children."""


class OnOneCore(Turns):
    _leader: LineProcess | None = None
    _cores: set[int] | None = None  # those that the children had, once they have been moved

    def hand_to(self, process: LineProcess) -> None:
        if self._leader is None:  # it has its first turn wherever Linux finds room
            self._leader = process
        elif self._cores is None and self._leader.is_open:
            with suppress(OSError, psutil.Error):
                core, self._cores = psutil.Process(self._leader.pid).cpu_num(), os.sched_getaffinity(self._leader.pid)
                self._move_to({core})

    def close(self) -> None:
        if self._cores:
            self._move_to(self._cores)

    def _move_to(self, cores: set[int]) -> None:
        for process in self._processes:
            with suppress(OSError):
                if process.is_open:
                    os.sched_setaffinity(process.pid, cores)


class OneAwake(Turns):
    def hand_to(self, process: LineProcess) -> None:
        for other in self._processes:
            if other is not process:
                other.signal(signal.SIGSTOP)
        process.signal(signal.SIGCONT)

    def close(self) -> None:
        for process in self._processes:
            process.signal(signal.SIGCONT)


def turns_on_a_cpu(processes: Iterable[LineProcess], threads: int) -> Turns:
    return (OnOneCore if threads == 1 and sys.platform == "linux" else OneAwake)(processes)
