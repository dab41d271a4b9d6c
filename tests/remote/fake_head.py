"""A head without Ray. It runs each job's real code in this process, or plays a job's log back with faults."""

import contextlib
import io
import os
import signal
import tempfile
import zipfile
from unittest import mock

from farm.base.version import VERSION
from farm.record.events import Finished
from farm.remote.client import RayJob
from farm.remote.job import serve
from farm.remote.patience import Unreachable
from farm.remote.relay import Relay
from farm.store.journal import JournalWriter
from tests.support.records import attempted, plan_of, planned, ready

URL = "http://head.invalid:8265"


def write_run(folder, cases=3, done=None, end=True, flags=None, **fields):
    """A run whose first `done` cases passed."""
    planned_cases = [planned(m) for m in range(1, cases + 1)]
    plan = plan_of(gfx942=planned_cases, flags={"address": URL} | (flags or {})).model_copy(update=fields)
    with contextlib.closing(JournalWriter.create(folder, plan)) as journal:
        for event in (ready(), *map(attempted, planned_cases[:done]), *[Finished()] * end):
            journal.append(event)
    return plan


def log_of(folder, run_id, ended=None):
    """What the job that wrote this run would have said."""
    log = io.StringIO()
    relay = Relay(log)
    with tempfile.TemporaryDirectory() as empty:
        relay.begin(run_id, type(folder)(empty))
    relay.send((folder / "journal.jsonl").read_bytes())
    if ended:
        relay.end(ended)
    return "Runtime env is setting up.\n" + log.getvalue()


class FakeClient:
    """Stands in for `pool.jobs.JobsClient`."""

    url = URL

    def __init__(self, runs_dir):
        self.runs_dir = runs_dir
        self.logs, self.states, self.stopped = {}, {}, []
        self.cuts = []  # for each connection in turn, the characters that get through
        self.after_cuts = "SUCCEEDED"  # the job's status then, or None if the head has gone

    def play(self, job_id, log, cuts=(), then="SUCCEEDED", **job):
        self.logs[job_id], self.cuts, self.after_cuts = log, list(cuts), then
        self.states[job_id] = RayJob(submission_id=job_id, status=then or "RUNNING", **job)

    def submit(self, job_id, entrypoint, zipped, metadata, environment):
        handler, log = signal.getsignal(signal.SIGTERM), io.StringIO()
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(log),
            mock.patch.dict(os.environ, FARM_RUNS_DIR=str(self.runs_dir)),
        ):
            zipfile.ZipFile(io.BytesIO(zipped)).extractall()
            exit_code = serve(VERSION)
        if signal.getsignal(signal.SIGTERM) != handler:  # a question sets none, and may come from another thread
            signal.signal(signal.SIGTERM, handler)
        self.logs[job_id] = log.getvalue()
        self.states[job_id] = RayJob(submission_id=job_id, status="FAILED" if exit_code else "SUCCEEDED")

    def job(self, job_id):
        if self.cuts:
            return self.states[job_id].model_copy(update={"status": "RUNNING"})
        if self.after_cuts is None:
            raise Unreachable(f"cannot reach the Ray head at {URL}: connection refused")
        return self.states.get(job_id)

    def jobs(self):
        return list(map(self.job, self.states))

    def tail(self, job_id):
        text = self.logs[job_id][: self.cuts.pop(0)]
        yield from (text[start : start + 997] for start in range(0, len(text), 997))
        yield ""

    def log(self, job_id):
        return self.logs[job_id]

    def stop(self, job_id):
        self.stopped.append(job_id)
        return True

    def close(self):
        pass
