"""This module is the submitter's view of a cluster's head: it sends orders and questions, and finds and stops runs.

Each order becomes one Ray job, which `client.py` submits and `job.py` carries out on the head.
"""

import io
import secrets
import shlex
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from farm.base.errors import ExitCode, FarmError, InputError
from farm.base.text import require_utf8
from farm.base.version import VERSION
from farm.pool.jobs_address import parse_url
from farm.remote.accepted import NOT_BEGUN
from farm.remote.client import TICK_S, JobsClient
from farm.remote.orders import ORDER_FILE, Fetch, ListRuns, Order, Question
from farm.remote.patience import Patience
from farm.remote.stream import Items, JobStream
from farm.remote.wire import JobEnded
from farm.report.links import REPORT_URL, reports_url
from farm.run.session import Interrupted
from farm.store.journal import JOURNAL
from farm.store.runs import STARTING, StoredRun, pick_run

# Ray gives a stopped job 3 s by default, which is too short for a large run to write its reports.
STOP_GRACE_S = 120
_QUESTION_RECONNECT_S = 20.0
_RUN_KEY = "farm_run"
_RUN_FIELDS = {"run_id", "started_at", "tag", "suites", "hunts"}
_ERRORS: dict[ExitCode, type[FarmError]] = {ExitCode.BAD_INPUT: InputError, ExitCode.INTERRUPTED: Interrupted}
T = TypeVar("T")


class Head:
    def __init__(self, client: JobsClient) -> None:
        self._client = client
        self.url = client.url

    def give(self, order: Order, run: StoredRun | None = None, journal: Path | None = None) -> str:
        """Submit a job that carries out `order`, and return its id. `run` is the run that the job will write."""
        require_utf8(order.model_dump(exclude={"inputs"}))  # the inputs were checked when they were read
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
            files.writestr(ORDER_FILE, order.model_dump_json())
            if journal:
                files.write(journal, JOURNAL)
        job_id = "-".join(["farm", order.order, *([run.run_id] if run else []), secrets.token_hex(4)])
        # If farm is not on the head's PATH, try the folder that it has here: one image usually serves both.
        entrypoint = f'PATH="$PATH":{shlex.quote(str(Path(sys.executable).parent))} exec farm job {VERSION}'
        metadata = {_RUN_KEY: run.model_dump_json(include=_RUN_FIELDS)} if run else {}
        environment = {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_GRACE_S), "RAY_JOB_STOP_SIGNAL": "SIGTERM"}
        environment |= {REPORT_URL: url} if (url := reports_url()) else {}  # for the metrics, which the head pushes
        self._client.submit(job_id, entrypoint, package.getvalue(), metadata, environment)
        return job_id

    def follow(self, job_id: str, reconnect_s: float) -> AbstractContextManager[Items]:
        return closing(JobStream(self._client, job_id, reconnect_s, live=True).items())

    def reply_to(self, order: Question | Fetch) -> AbstractContextManager[Items]:
        return closing(JobStream(self._client, self.give(order), _QUESTION_RECONNECT_S, live=False).items())

    def ask(self, question: Question, kind: type[T]) -> T:
        answer = bytearray()
        with self.reply_to(question) as items:
            for item in items:
                if isinstance(item, bytes):
                    answer += item
                elif isinstance(item, JobEnded):
                    self.raise_if_refused(item)
        return TypeAdapter(kind).validate_json(answer)

    def raise_if_refused(self, ended: JobEnded) -> None:
        if ended.error:
            raise _ERRORS.get(ended.exit_code, FarmError)(f"on the head at {self.url}: {ended.error}")

    def jobs_going(self) -> dict[str, StoredRun]:
        """Return the runs that jobs are writing or are about to write, by job id."""
        return {
            job.submission_id: StoredRun.model_validate_json(job.metadata[_RUN_KEY])
            for job in self._client.jobs()
            if job.is_going and job.submission_id and job.metadata and _RUN_KEY in job.metadata
        }

    def runs(self) -> list[StoredRun]:
        """Return the head's runs, oldest first, including those that have no journal yet."""
        going = self.jobs_going().values()
        runs = {run.run_id: run.model_copy(update={"state": STARTING}) for run in going}
        for run in self.ask(ListRuns(), list[StoredRun]):
            if run.state != NOT_BEGUN or run.run_id not in runs:
                runs[run.run_id] = run
        return sorted(runs.values(), key=lambda run: (run.started_at, run.run_id))

    def job_of(self, reference: str) -> tuple[str, StoredRun] | None:
        """Return the id of the job that is writing this run, and the run. Return None if no job is writing it."""
        going = self.jobs_going()
        if going and reference not in (run.run_id for run in going.values()):
            reference = pick_run(reference, self.runs(), f"the runs folder of {self.url}").run_id
        return next(((job_id, run) for job_id, run in going.items() if run.run_id == reference), None)

    def stop(self, job_id: str) -> bool:
        return self._client.stop(job_id)

    def stop_and_wait(self, job_id: str) -> None:
        deadline, stop_was_received = time.monotonic() + 2 * STOP_GRACE_S, False
        while (job := self._client.job(job_id)) and job.is_going:
            if time.monotonic() > deadline:
                raise FarmError(f"job {job_id} at {self.url} has not stopped; see Ray's dashboard")
            stop_was_received = stop_was_received or self.stop(job_id)
            time.sleep(TICK_S)


@contextmanager
def connect(address: str, patience: Patience | None = None) -> Iterator[Head]:
    with closing(JobsClient(parse_url(address), patience)) as client:
        yield Head(client)
