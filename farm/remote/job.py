"""This module is the Ray job on the head. It carries out one order, in the head's own runs folder.

`farm job` calls it, and `relay.py` sends its results back to the submitter.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO, cast

from pydantic_core import to_json
from rich.console import Console

from farm.base import defaults
from farm.base.errors import FarmError, InputError
from farm.base.text import one_line
from farm.base.version import VERSION
from farm.pool.choose import OWN_CLUSTER, PoolTarget
from farm.remote.accepted import accepted_runs, accepting, begun_run
from farm.remote.copy import JournalCopy
from farm.remote.orders import (
    ORDER,
    ORDER_FILE,
    Fetch,
    ListNodes,
    ListRuns,
    Order,
    Preview,
    Previewed,
    Prune,
    Question,
    Resume,
    Start,
)
from farm.remote.relay import Relay
from farm.remote.wire import JobEnded
from farm.report.delivery import Delivery
from farm.report.notify.memory import RecallNight, RememberNight
from farm.results.history.ask import AskHistory
from farm.results.summary.types import Summary
from farm.run import submission
from farm.run.accepting import Accept
from farm.run.session import Interrupted, survey_fleet
from farm.store.journal import JOURNAL
from farm.store.retention import prune
from farm.store.runs import claim_series, is_being_written, list_runs, read_run

_MAX_NOTICES = 20


def serve(submitters_version: str) -> int:
    """Carry out the order in the working folder, and return the job's exit code."""
    text = Path(ORDER_FILE).read_bytes()
    Path(ORDER_FILE).unlink()  # it may hold passwords, and Ray keeps the folder
    # These errors go to the log as plain text, because two versions may not agree on the format of messages.
    if submitters_version != VERSION:
        raise InputError(f"it has farm {VERSION}, and the submitter has {submitters_version}; make them the same")
    try:
        order = ORDER.validate_json(text)
    except ValueError:
        raise InputError(f"its farm {VERSION} differs from the submitter's; install the same code on both") from None
    _adopt_cluster()
    runs_dir = Path.home() / Path(os.environ.get("FARM_RUNS_DIR") or defaults.RUNS_DIR).expanduser()
    relay = Relay(sys.stdout)
    try:
        with relay.running():
            ended = _OrderRunner(runs_dir, relay).carry_out(order)
    except FarmError as error:
        ended = JobEnded(exit_code=error.exit_code, error=one_line(str(error), limit=1000))
    relay.end(ended)
    return ended.exit_code


def _adopt_cluster() -> None:
    os.environ[OWN_CLUSTER] = os.environ.get("RAY_ADDRESS", "auto")
    # Clear the runtime environment, or every node would download the order and start its workers in that folder.
    if config := os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR"):
        os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps(json.loads(config) | {"runtime_env": {}})


class _OrderRunner:
    def __init__(self, runs_dir: Path, relay: Relay) -> None:
        self._runs_dir, self._relay = runs_dir, relay
        self._console = Console(file=cast(TextIO, relay), markup=False, emoji=False, highlight=False, width=1000)

    def carry_out(self, order: Order) -> JobEnded:
        if isinstance(order, Start):
            return self._start(order)
        if isinstance(order, Resume):
            return self._resume(order)
        if isinstance(order, Fetch):
            run = begun_run(order.reference, self._runs_dir)
            self._relay.begin(run.run_id, Path(run.folder or ""))
        else:
            self._relay.send(to_json(self._answer(order)))
        return JobEnded()

    def _answer(self, question: Question) -> Any:
        match question:
            case ListRuns():
                return accepted_runs(self._runs_dir)
            case ListNodes():
                return survey_fleet(PoolTarget(question.url))
            case Prune():
                return prune(self._runs_dir, question.retention, dry_run=question.dry_run)
            case AskHistory() | Accept() | RecallNight() | RememberNight():
                return question.answer(self._runs_dir)
            case Preview():
                previewed = self._submission(question)
                return Previewed(plan=previewed.preview(), notices=tuple(previewed.notices))

    def _submission(self, order: Start | Preview, run_id: str | None = None) -> submission.Submission:
        request = order.request.model_copy(update={"out": None, "runs_dir": self._runs_dir})
        return submission.Submission(request, self._console, order.inputs.unpacked(), run_id)

    def _start(self, order: Start) -> JobEnded:
        run, delivery = order.run, order.delivery
        delivery.check()
        with claim_series(run, self._runs_dir, alone=order.no_overlap):
            new = self._submission(order, run.run_id)
            with accepting(run, self._runs_dir):
                return self._run_session(run.run_id, new.folder, delivery, lambda: new.run(watch=delivery.watch))

    def _resume(self, order: Resume) -> JobEnded:
        order.delivery.check()
        own = (Path(run.folder or "") for run in list_runs(self._runs_dir) if run.run_id == order.run_id)
        folder = next(own, self._runs_dir / order.run_id)
        if is_being_written(folder):
            raise InputError(f"run {order.run_id} is still going; follow it with `farm attach`")
        with closing(JournalCopy(folder)) as copy, Path(JOURNAL).open("rb") as submitters:
            for line in submitters:
                if line.endswith(b"\n"):
                    copy.take(line)
        changes, watch = order.changes | {"runs_dir": self._runs_dir}, order.delivery.watch
        run = read_run(folder)
        if run is None:
            raise InputError(f"run {order.run_id} has no complete plan on either machine; submit it again")
        with claim_series(run, self._runs_dir, alone=False):
            return self._run_session(
                run.run_id,
                folder,
                order.delivery,
                lambda: submission.resume(folder, changes, self._console, lambda summary: summary, watch),
            )

    def _run_session(self, run_id: str, folder: Path, delivery: Delivery, run: Callable[[], Summary]) -> JobEnded:
        journal = folder / JOURNAL
        earlier_bytes = journal.stat().st_size if journal.exists() else 0

        def stop(number: int, frame: object) -> None:
            """Abort on SIGTERM if the run has not begun, and ignore the signal otherwise.

            While its pool is open, the run installs a handler of its own. After that, only tidying up is left.
            """
            if (journal.stat().st_size if journal.exists() else 0) == earlier_bytes:
                raise Interrupted("stopped before the run began")

        signal.signal(signal.SIGTERM, stop)
        self._relay.begin(run_id, folder)
        summary = run()
        undelivered = tuple(delivery.deliver(summary, folder))
        for problem in undelivered:
            self._console.print(problem)
        notices = tuple(one_line(notice, limit=1000) for notice in summary.notices[:_MAX_NOTICES])
        return JobEnded(exit_code=summary.exit_code, notices=notices, undelivered=undelivered)
