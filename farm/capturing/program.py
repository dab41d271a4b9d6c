"""Runs the program of `farm capture` under the hook, as if the user had started it.

It has farm's terminal, open files and process group. farm outlives the signals that end it, to write the suite.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from farm.base.errors import InputError
from farm.capturing.session import Session
from farm.hook.spool import has_spooled

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_POLL_S = 0.05
_SURVEY_S = 0.5
_WITNESS_WAIT_S = 0.2


def subject_of(command: Sequence[str]) -> str:
    """Return a name for the program. The whole command may hold a secret, so it stays out of the suite."""
    return Path(next((word for word in command if word.endswith(".py") and word[:1] != "-"), command[0])).name


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Collect the signals that would end farm in a list. One that is ignored, as under nohup, stays ignored."""
    received: list[int] = []
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_program(command: Sequence[str], session: Session, signals: list[int]) -> int:
    """Run the command to its end, and return its exit code as a shell would give it."""
    with _Witness() as witness:
        try:
            program = subprocess.Popen(command, env=os.environ | session.variables(), close_fds=False)
        except OSError as error:
            shutil.rmtree(session.folder)
            advice = "; give the whole command, unquoted, as in `-- python train.py`" * (".py" in command[0])
            raise InputError(f"cannot run {command[0]}: {error.strerror}{advice}") from error
        surveyed_at, watched = time.monotonic(), set[int]()
        while program.poll() is None:
            time.sleep(_POLL_S)
            if signals and witness.was_signalled():
                signals.clear()
            while signals:
                program.send_signal(signals.pop(0))
            if time.monotonic() - surveyed_at > _SURVEY_S:
                session.unwatched.update(_unwatched_programs(session.folder, watched))
                surveyed_at = time.monotonic()
    return program.returncode if program.returncode >= 0 else 128 - program.returncode


class _Witness:
    """A witness is an idle process in farm's group, whose death shows that a signal went to the whole group.

    Ctrl-C does, so the program has had it already. A second one would interrupt the program's own clean-up.
    """

    def __enter__(self) -> "_Witness":
        # It would dump core on SIGQUIT.
        self._process = subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read line"], stdin=subprocess.PIPE)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def was_signalled(self) -> bool:
        try:
            self._process.wait(_WITNESS_WAIT_S)
        except subprocess.TimeoutExpired:
            return False
        self.__exit__()
        self.__enter__()
        return True


def _unwatched_programs(folder: Path, watched: set[int]) -> Iterator[str]:
    """Yield the name of each descendant that has torch in its memory, but none of the hook's files.

    A process unmaps those files as it exits, so `watched` remembers the ids of the processes that had any.
    """
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error, IndexError):  # it has ended
            mapped = b"" if process.pid in watched else Path(f"/proc/{process.pid}/maps").read_bytes()
            if os.fsencode(folder) in mapped or (mapped and has_spooled(folder, process.pid)):
                watched.add(process.pid)
            elif b"/libtorch_cpu" in mapped and b"[stack]" in mapped:  # the list stops early if its process ends
                yield subject_of(process.cmdline())
