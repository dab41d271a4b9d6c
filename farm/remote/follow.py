"""This module follows the Ray job of a run to its end, and gives `RunLauncher` the run's summary.

A run that is cut short, by a dead job, a lost connection or a signal, never counts as a pass.
"""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from farm.base.errors import ExitCode, FarmError
from farm.base.text import printable
from farm.record.events import Stopped
from farm.remote.copy import Diverged
from farm.remote.fetch import fetch
from farm.remote.head import Head
from farm.remote.mirror import Mirror
from farm.remote.patience import Unreachable
from farm.remote.stream import JobDied, Trouble
from farm.remote.wire import Began, JobEnded
from farm.report.files import with_problems, write_failures
from farm.results.summary.replay import summarise
from farm.results.summary.types import Summary
from farm.run.session import Interrupted, keep_reports, report
from farm.store.journal import read_journal
from farm.store.runs import is_being_written, read_run

# Try this long to get a stop request to the head. Kubernetes kills a pod 30 s after its SIGTERM.
_STOP_REQUEST_WAIT_S = 15.0


@dataclass(frozen=True)
class Followed:
    summary: Summary
    is_over: bool  # false if we stopped following a run that may still be going
    undelivered: tuple[str, ...] | None = None  # the head's failed pushes and uploads; None if it never tried


class Follower:
    """A follower copies one job's journal into a local run folder, and shows the run's progress.

    The name of each signal that arrives is appended to `signals`. If this process started the job (`ours`), a signal
    stops the job. Otherwise it only stops the follower.
    """

    def __init__(self, head: Head, job_id: str, run_id: str, console: Console, signals: list[str], *, ours: bool):
        self._head, self._job_id, self._run_id, self._console = head, job_id, run_id, console
        self._signals, self._ours = signals, ours
        self._signalled_at: float | None = None
        self._stop_was_received = False

    def until_accepted(self, reconnect_s: float) -> None:
        with self._head.follow(self._job_id, reconnect_s) as items:
            for item in items:
                self._obey_signals()
                if isinstance(item, JobEnded):
                    self._head.raise_if_refused(item)
                if isinstance(item, Began) and not self._signals:
                    return
        raise Interrupted(f"run {self._run_id} was stopped")

    def until_ended(self, folder: Path, reconnect_s: float) -> Followed:
        self._mirror: Mirror | None = None
        try:
            ended = self._copy(folder, reconnect_s)
        except JobDied as death:
            if self._mirror is None:
                raise
            with suppress(FarmError):  # the head's journal may have lines that never reached the job's log
                fetch(self._head, self._run_id, folder.parent, folder)
            return Followed(self._cut_short(folder, death), is_over=True)
        except Diverged:
            raise
        except FarmError as error:
            address = f"--address {self._head.url}"
            advice = f"the run may go on: farm attach (or cancel) {self._run_id} {address}"
            left = (Interrupted if self._signals else FarmError)(f"{error}; {advice}")
            return Followed(self._cut_short(folder, left), is_over=False)
        self._head.raise_if_refused(ended)
        summary = with_problems(summarise(*read_journal(folder)), write_failures(ended.notices))
        if ended.exit_code and ended.exit_code != summary.exit_code:  # e.g. the head could not write its reports
            notices = tuple(dict.fromkeys((*ended.notices, *summary.notices)))
            summary = summary.model_copy(update={"exit_code": ended.exit_code, "notices": notices})
        # If another process wrote this journal, it writes the reports too, perhaps at this moment.
        if not (self._mirror and self._mirror.is_kept_by_another):
            summary = keep_reports(summary, folder)
        return Followed(summary, is_over=True, undelivered=ended.undelivered)

    def _copy(self, folder: Path, reconnect_s: float) -> JobEnded:
        with ExitStack() as stack:
            for item in stack.enter_context(self._head.follow(self._job_id, reconnect_s)):
                mirror = self._mirror
                if isinstance(item, JobEnded):
                    return item
                if isinstance(item, Began):
                    earlier_bytes = item.earlier_bytes if self._ours else math.inf
                    self._mirror = stack.enter_context(closing(Mirror(folder, self._console, earlier_bytes)))
                elif isinstance(item, Trouble) or (
                    isinstance(item, str) and mirror and not mirror.is_showing and (self._ours or not mirror.has_plan)
                ):
                    self._console.print(printable(item), soft_wrap=True)
                elif mirror and isinstance(item, bytes):
                    mirror.take(item)
                elif mirror and item is None:
                    mirror.lull()
                self._obey_signals()
        raise AssertionError("a stream ends with JobEnded, or raises")

    def _cut_short(self, folder: Path, error: FarmError) -> Summary:
        """Write the reports of a run that `error` cut short, and return its summary.

        The error is not added to the local journal, which must remain a prefix of the head's.
        """
        run = read_run(folder)
        if run is None or run.run_id != self._run_id or is_being_written(folder):
            raise error
        stopped = Stopped(reason=printable(str(error)), by_signal=error.exit_code == ExitCode.INTERRUPTED)
        return report(read_journal(folder)[0], folder, [stopped])

    def _obey_signals(self) -> None:
        if not self._signals:
            return
        if not self._ours:
            raise Interrupted(f"stopped following the run on {self._signals[0]}")
        if self._signalled_at is None:
            self._signalled_at = time.monotonic()
            self._console.print(f"Stopping run {self._run_id}; interrupt again to leave without its last results")
        if not self._stop_was_received:
            with suppress(Unreachable):
                self._stop_was_received = self._head.stop(self._job_id)
        is_late = not self._stop_was_received and time.monotonic() - self._signalled_at > _STOP_REQUEST_WAIT_S
        if is_late or len(self._signals) > 1:
            raise Interrupted(f"stopped following the run on {self._signals[-1]}, before its job had stopped")


@contextmanager
def noting_signals() -> Iterator[list[str]]:
    """Yield a list that collects the name of each SIGINT and SIGTERM that arrives.

    SIGHUP is not caught: a terminal that closes counts as a dropped connection, so the run goes on.
    """
    signals: list[str] = []
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, frame: signals.append(signal.Signals(number).name))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main
    }
    try:
        yield signals
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
