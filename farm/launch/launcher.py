"""This module starts, resumes or attaches to a run, either in this process or in a Ray job on a cluster's head.

The commands and `farm.submit` all call it, so that a run ends the same way in both places. It hands a run to `remote/`
if the address is a URL, and to `run/` otherwise.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from farm.base import defaults
from farm.base.errors import InputError
from farm.base.text import error_text, printable
from farm.launch.lookup import head_address, way_back
from farm.launch.lost import telling_of_loss
from farm.pool.choose import PoolTarget
from farm.pool.jobs_address import parse_url
from farm.record.plan import Plan
from farm.record.request import Request
from farm.remote.fetch import fetch
from farm.remote.orders import Order, PackedInputs, Preview, Previewed, Resume, Start
from farm.remote.patience import Patience
from farm.report.delivery import Delivery
from farm.report.files import with_problems
from farm.results.summary.types import Summary
from farm.run import submission
from farm.run.session import keep_reports, report
from farm.run.submission import Inputs, Submission, read_inputs
from farm.store.journal import JOURNAL, read_journal
from farm.store.runs import StoredRun, claim_series, new_run_id, read_run, require_unused, run_at

if TYPE_CHECKING:
    from farm.remote.follow import Followed


@dataclass(frozen=True)
class LaunchResult:
    run_id: str
    summary: Summary | None = None  # None for a run that was started with --detach
    undelivered: Sequence[str] = ()  # a message for each push or upload that failed
    folder: Path | None = None  # the run's folder on this machine, if it has a summary


@dataclass(frozen=True)
class RunLauncher:
    console: Console
    delivery: Delivery = field(default_factory=Delivery)
    on_summary: Callable[[Summary, Path], None] = lambda summary, folder: None
    detach: bool = False
    no_overlap: bool = False
    reconnect_s: float | None = None  # how long to try a head that does not answer, if not the defaults

    def start(self, request: Request, inputs: Inputs | None = None) -> LaunchResult:
        url = _url_of(request)
        self._check(url)
        inputs = inputs or _read(request)
        now = datetime.now(UTC)
        run = StoredRun(
            run_id=new_run_id(now),
            started_at=now,
            tag=request.tag,
            suites=tuple(suite.name for suite in inputs.suites),
            qualify=request.qualify,
            hunts=bool(request.hunt),
            simulated=request.simulate,
        )
        folder = request.out or request.runs_dir / run.run_id
        if url is None:
            new = Submission(request, self.console, inputs, run.run_id)
            with claim_series(run, request.runs_dir, alone=True) if self.no_overlap else nullcontext():
                summary = new.run(partial(self._show, folder), self.delivery.watch)
            return LaunchResult(run.run_id, summary, self.delivery.deliver(summary, folder), folder)
        if not self.detach:
            require_unused(folder)
        elif request.out:
            raise InputError("--detach writes no run folder on this machine; give --out to `farm attach` instead")
        order = Start(
            run=run,
            request=_for_the_head(request, url),
            inputs=PackedInputs.of(inputs),
            delivery=self._delivery_by_head,
            no_overlap=self.no_overlap,
        )
        return self._send(url, order, run, folder)

    def resume(self, folder: Path, changes: dict[str, Any]) -> LaunchResult:
        run = _run_in(folder)
        address = changes.get("address") or way_back(run.address)
        url = head_address(address) if address else None
        self._check(url)
        if url is None:
            summary = submission.resume(folder, changes, self.console, partial(self._show, folder), self.delivery.watch)
            return LaunchResult(run.run_id, summary, self.delivery.deliver(summary, folder), folder)
        if run.address is None:
            raise InputError("a run made with --simulate cannot be resumed on a cluster")
        changes = changes | {"address": parse_url(url).url}
        order = Resume(run_id=run.run_id, changes=changes, delivery=self._delivery_by_head)
        return self._send(url, order, run, folder, journal=folder / JOURNAL)

    def attach(self, reference: str, address: str | None, runs_dir: Path, out: Path | None) -> LaunchResult:
        from farm.remote.follow import Follower, noting_signals
        from farm.remote.head import connect

        self.delivery.check()
        url, name = on_a_head(reference, address)
        out = out or run_at(Path(reference))
        with connect(url, self._patience()) as head:
            if going := head.job_of(name):
                job_id, run = going
                folder = out or runs_dir / run.run_id
                with noting_signals() as signals:
                    follower = Follower(head, job_id, run.run_id, self.console, signals, ours=False)
                    return self._finish_followed(follower.until_ended(folder, self._reconnect_s), folder)
            folder = fetch(head, name, runs_dir, out)
        summary = self._show(folder, report(read_journal(folder)[0], folder))
        return LaunchResult(summary.run_id, summary, self.delivery.deliver(summary, folder), folder)

    def _show(self, folder: Path, summary: Summary) -> Summary:
        """Print the summary. A failure to print counts as a failed report, and must not stop the push or upload."""
        try:
            self.on_summary(summary, folder)
        except (Exception, SystemExit) as error:  # rich exits when the reader of a pipe has gone
            cause = error_text(error.__context__ or error if isinstance(error, SystemExit) else error)
            return keep_reports(with_problems(summary, [f"cannot write the summary to the screen: {cause}"]), folder)
        return summary

    def _check(self, url: str | None) -> None:
        if self.detach and url is None:
            raise InputError("--detach works only for a run on a cluster's head; give --address http://HEAD:8265")
        if self.detach and self.delivery.uploads_to_a_relative_path:  # it would land in the job's working folder
            raise InputError("with --detach the head uploads, so --upload needs a URL or an absolute path")
        (Delivery(pushgateway=self.delivery.pushgateway) if self.detach else self.delivery).check()

    @property
    def _delivery_by_head(self) -> Delivery:
        """Return the deliveries that the head makes.

        The head pushes the metrics, because it outlasts the connection. An upload needs the submitter's credentials, so
        the head uploads only for a detached run.
        """
        return self.delivery if self.detach else Delivery(pushgateway=self.delivery.pushgateway)

    def _send(self, url: str, order: Order, run: StoredRun, folder: Path, journal: Path | None = None) -> LaunchResult:
        from farm.remote.follow import Follower, noting_signals  # imported late: aiohttp is slow to load
        from farm.remote.head import connect

        with (
            telling_of_loss(order, self.delivery.pushgateway, self._say) as tell_of_loss,
            noting_signals() as signals,
            connect(url, self._patience(signals)) as head,
        ):
            follower = Follower(head, head.give(order, run, journal), run.run_id, self.console, signals, ours=True)
            if self.detach:
                follower.until_accepted(self._reconnect_s)
                self.console.print(f"To follow it: farm attach {run.run_id} --address {head.url}")
                return LaunchResult(run.run_id)
            self.console.print(f"Sent run {run.run_id} to {head.url}")
            followed = follower.until_ended(folder, self._reconnect_s)
            if not followed.is_over and not signals:
                tell_of_loss()
        return self._finish_followed(followed, folder)

    def _patience(self, signals: Sequence[str] = ()) -> Patience:
        return Patience(self.reconnect_s or defaults.CONNECT_S, self._say, signals)

    @property
    def _reconnect_s(self) -> float:
        return self.reconnect_s or defaults.RECONNECT_S

    def _say(self, line: str) -> None:
        self.console.print(printable(line), soft_wrap=True)

    def _finish_followed(self, followed: "Followed", folder: Path) -> LaunchResult:
        summary, delivery = self._show(folder, followed.summary), self.delivery
        if not followed.is_over:  # partial results must not replace what the head will publish
            return LaunchResult(summary.run_id, summary, folder=folder)
        if followed.undelivered == ():
            delivery = Delivery(upload=delivery.upload)
        # If the head could not push the metrics, this machine may be able to.
        undelivered = delivery.deliver(summary, folder)
        from_the_head = [f"on the head: {problem}" for problem in followed.undelivered or ()]
        return LaunchResult(
            summary.run_id, summary, undelivered if delivery.pushgateway else from_the_head + undelivered, folder
        )


def preview(request: Request, inputs: Inputs | None, console: Console) -> tuple[Plan, Sequence[str]]:
    """Return a dry run's plan and notices. Ask the head only if the plan needs its devices or its earlier runs."""
    url = _url_of(request)
    if url is None or (request.archs and not request.baseline and not request.budget):
        planned = Submission(request, console, inputs)
        return planned.preview(), planned.notices

    from farm.remote.head import connect

    question = Preview(request=_for_the_head(request, url), inputs=PackedInputs.of(inputs or _read(request)))
    with connect(url) as head:
        previewed = head.ask(question, Previewed)
    return previewed.plan, previewed.notices


def on_a_head(reference: str, address: str | None) -> tuple[str, str]:
    """Return the head's URL and the run's name there. If `reference` is a local run folder, it supplies both."""
    if folder := run_at(Path(reference)):
        run = _run_in(folder)
        reference, address = run.run_id, address or way_back(run.address)
    if (url := head_address(address)) is None:
        raise InputError("this command works only for a run on a cluster's head; give --address http://HEAD:8265")
    return url, reference


def _run_in(folder: Path) -> StoredRun:
    if (run := read_run(folder)) is None:
        read_journal(folder)  # this usually raises, with a more exact reason
        raise InputError(f"{folder / JOURNAL} is not a journal")
    return run


def runs_here(request: Request) -> bool:
    return not PoolTarget(request.address, request.simulate).is_remote


def _url_of(request: Request) -> str | None:
    return None if request.simulate else head_address(request.address)


def _read(request: Request) -> Inputs:
    return read_inputs(request, runs_here=runs_here(request))


def _for_the_head(request: Request, url: str) -> Request:
    return request.model_copy(update={"address": parse_url(url).url, "out": None})
