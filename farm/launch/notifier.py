"""This module carries out `--notify`: once a run has ended, or has failed to start, it tells people if that is news.

It runs in the submitting process, so that the URLs never reach a cluster, and a head that is gone is reported too.
Nothing that goes wrong here changes a run's verdict: each method returns lines for the log instead.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from farm.base import defaults
from farm.base.errors import ExitCode, FarmError, InputError
from farm.base.text import error_text, one_line
from farm.base.threads import start_thread
from farm.launch.lookup import head_address
from farm.pool.jobs_address import is_url, parse_url
from farm.report.links import report_url
from farm.report.notify.memory import Recalled, RecallNight, RememberNight, nightly_name
from farm.report.notify.message import as_text, message_of, message_without_a_result
from farm.report.notify.news import Night, news_of, night_without_a_result
from farm.report.notify.sending import Recipients
from farm.results.summary.types import Summary
from farm.store.side_files import name_for

# Without the head's record, a recovery goes untold and old news is told again, so a head that is only busy gets long.
# One that is gone or silent fails sooner, by the client's own limits.
_HEAD_WAIT_S = 120.0


class Notifier:
    """`flags` are those of the command, as far as they could be read, under the names of a request's fields."""

    def __init__(self, urls: Sequence[str], flags: Mapping[str, Any]) -> None:
        self._recipients, self._flags = Recipients(urls), flags
        self._runs_dir = Path(flags.get("runs_dir") or defaults.RUNS_DIR)
        self._problems: list[str] = []

    def check(self) -> None:
        self._recipients.check()

    def after_run(self, summary: Summary, folder: Path, *, is_new: bool = True) -> list[str]:
        """Tell people of a run if it is news. A run that was not just started is none if a later one has ended."""
        with self._noting_failure("could not notify"):
            flags = dict(summary.request) if summary.request else self._flags
            recorded = flags.get("address") or ""
            url = (head_address(self._flags.get("address")) or recorded) if is_url(recorded) else None
            memory = _Memory(nightly_name(flags), self._runs_dir, url, self._noting_failure)
            last = memory.recall()
            if last and not is_new and summary.started_at < last.starts[-1] and summary.run_id != last.run_id:
                return self._problems
            news, is_told = news_of(summary, last, datetime.now(UTC)), True
            if news.is_worth_telling:
                report = report_url(summary.run_id) or as_text(_way_to_the_report(summary, folder, url))
                is_told, failures = self._recipients.send(message_of(summary, news, flags, report))
                self._problems += failures
            if is_told:  # otherwise the news is still news on the next night
                memory.remember(news.tonight)
        return self._problems

    def after_error(self, error: Exception) -> list[str]:
        """Tell people that the run has no result. That is always news, so the message waits for no head."""
        with self._noting_failure("could not notify"):
            if isinstance(error, FarmError):
                status, why, exit_code = "COULD NOT START", str(error), error.exit_code
            else:
                status, why, exit_code = "NO RESULT", f"farm itself failed: {error_text(error)}", ExitCode.INCOMPLETE
            is_told, failures = self._recipients.send(message_without_a_result(status, why, exit_code, self._flags))
            self._problems += failures
            url = None
            with suppress(InputError):  # a bad address may be the very reason
                url = None if self._flags.get("simulate") else head_address(self._flags.get("address"))
            if is_told:
                memory = _Memory(nightly_name(self._flags), self._runs_dir, url, self._noting_failure)
                memory.remember(night_without_a_result(why, exit_code, memory.recall(), datetime.now(UTC)))
        return self._problems

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._problems.append(
                f"{what}: {one_line(str(error)) if isinstance(error, FarmError) else error_text(error)}"
            )


def _way_to_the_report(summary: Summary, folder: Path, url: str | None) -> str:
    if url is None:
        return str(folder.absolute() / "report.html")
    return f"to fetch it, run {shlex.join(['farm', 'show', summary.run_id, '--address', parse_url(url).url])}"


class _Memory:
    """This keeps a nightly's last night where its runs are.

    For a head it also keeps a copy here, which is the only record of a night on which the head could not be reached.
    """

    def __init__(self, name: str, runs_dir: Path, url: str | None, noting_failure: Callable[[str], Any]) -> None:
        self._name, self._runs_dir, self._url, self._noting_failure = name, runs_dir, url, noting_failure
        self._local_name = name_for(name, parse_url(url).url) if url else name
        self._is_silent = False

    def recall(self) -> Night | None:
        what = "--notify could not read how the last run ended"
        nights = []
        with suppress(FarmError) if self._url else self._noting_failure(what):
            nights.append(_night_in(RecallNight(name=self._local_name).answer(self._runs_dir)))
        with self._noting_failure(what):
            nights.append(self._ask_the_head(RecallNight(name=self._name)))
        return max(filter(None, nights), key=lambda night: night.recorded_at, default=None)

    def remember(self, night: Night) -> None:
        what = "--notify could not record how this run ended"
        with suppress(FarmError) if self._url else self._noting_failure(what):
            RememberNight(name=self._local_name, night=night).answer(self._runs_dir)
        with self._noting_failure(what):
            self._ask_the_head(RememberNight(name=self._name, night=night))

    def _ask_the_head(self, question: RecallNight | RememberNight) -> Night | None:
        """Ask the head, if there is one and it has not yet failed to answer."""
        if (url := self._url) is None or self._is_silent:
            return None

        from farm.remote.head import connect  # imported late: aiohttp is slow to load

        def ask() -> None:
            with connect(url) as head:
                recalled = head.ask(question, Recalled)
            answer.set_result(recalled)

        answer: Future[Recalled] = Future()
        start_thread(ask, answer.set_exception)
        self._is_silent = True
        try:
            recalled = answer.result(_HEAD_WAIT_S)
        except TimeoutError:
            raise FarmError(f"the head did not answer within {_HEAD_WAIT_S:g} s") from None
        self._is_silent = False
        return _night_in(recalled)


def _night_in(recalled: Recalled) -> Night | None:
    if recalled.problem:
        raise FarmError(recalled.problem)
    return recalled.night
