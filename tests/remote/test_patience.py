"""A head that does not answer at first, or whose answers are lost. The server keeps jobs as Ray's Jobs API does."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from farm.base.errors import InputError
from farm.launch import launcher
from farm.pool.jobs_address import parse_url
from farm.remote import patience
from farm.remote.client import JobsClient
from farm.remote.patience import Patience, Unreachable
from farm.remote.wire import JobEnded
from farm.report.metrics.pushgateway import Pushgateway
from farm.run.session import Interrupted
from tests.deploy.servers import free_address, pushgateway
from tests.remote.fake_head import log_of, write_run
from tests.report.metrics.test_pushgateway import held
from tests.support.commands import invoke

LOST = "farm_lost_run_timestamp_seconds"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch, tmp_path):
    monkeypatch.setattr(patience, "_PAUSE_S", 0.001)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    """`faults` has an entry for each request in turn: a status, "drop" before it acts, "mute" after it, or None."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = http.faults.pop(0) if http.faults else None
            status, text = (fault, "no") if fault not in (None, "mute") else self.act(body)
            if fault not in ("drop", "mute"):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

        def act(self, body):
            if self.command == "POST":
                if (job_id := json.loads(body)["submission_id"]) in http.jobs:
                    return 400, "ValueError: Job already exists"
                http.jobs.append(job_id)
            elif self.path.startswith("/api/jobs/") and self.path.rpartition("/")[2] not in http.jobs:
                return 404, ""
            return 200, '{"ray_version": "2.61.0", "status": "RUNNING"}'

        do_GET = do_PUT = do_POST = answer

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.jobs, http.faults = [], []
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def submit(server, faults, limit_s=30, signals=()):
    said, server.faults = [], list(faults)
    address = parse_url(f"http://127.0.0.1:{server.server_port}")
    with closing(JobsClient(address, Patience(limit_s, said.append, signals))) as client:
        client.submit("job", "true", b"", {}, {})
    return said


@pytest.mark.parametrize("fault", ["drop", "mute", 502, 429])
@pytest.mark.parametrize("requests_before", range(4))
@pytest.mark.parametrize("length", [1, 2, 9])
def test_wherever_an_outage_falls_one_job_starts(server, fault, requests_before, length):
    said = submit(server, [None] * requests_before + [fault] * length)
    assert (server.jobs, len(said) <= 1) == (["job"], True)


@pytest.mark.parametrize(("faults", "error"), [([401, 401], InputError), ([None, None, 413], Unreachable)])
def test_a_refusal_that_would_last_is_not_tried_again(server, faults, error):
    with pytest.raises(error):
        submit(server, faults)
    assert server.jobs == []


def test_giving_up_says_whether_a_job_may_have_started(server):
    with pytest.raises(Unreachable, match=r"HTTP 503: no$"):
        submit(server, [None, None] + [503] * 10_000, limit_s=0.05)
    with pytest.raises(Unreachable, match="may have started job job"):
        submit(server, [None, None, None, "mute"] + [503] * 10_000, limit_s=0.05)


def test_a_signal_ends_the_waiting(server):
    with pytest.raises(Interrupted, match="SIGTERM"):
        submit(server, [503] * 10_000, signals=["SIGTERM"])


@pytest.mark.parametrize("command", [["submit", "--suite", "smoke"], ["qualify"], ["prune", "--keep", 1]])
def test_each_scheduled_command_waits_by_default_and_then_exits_with_3(monkeypatch, command):
    monkeypatch.setattr("farm.base.defaults.CONNECT_S", 0.2)
    done = invoke(*command, *["--suite", "smoke"] * ("qualify" in command), "--address", f"http://{free_address()}")
    waiting, last = done.stderr.splitlines()
    assert (done.exit_code, "trying again for" in waiting, last.endswith("connection refused")) == (3, True, True)


def test_a_head_lost_during_the_run_is_pushed_and_the_partial_results_are_not(head, monkeypatch):
    write_run(head.runs_dir / "night", done=1, end=False, run_id="night")
    log = log_of(head.runs_dir / "night", "night")
    monkeypatch.setattr(launcher, "new_run_id", lambda now: "night")
    monkeypatch.setattr(head, "submit", lambda job_id, *rest: head.play(job_id, log, cuts=[len(log)], then=None))
    with pushgateway() as url:
        done = invoke("submit", "--suite", "smoke", "--pushgateway", url, "--reconnect", "10ms")
        assert (done.exit_code, len(held(url, LOST, job="farm", suite="smoke", run_id="night"))) == (3, 1)
        assert held(url, "farm_run_success") == []
        assert [job for job, _ in Pushgateway(url).forget({"suite": "smoke"})] == ["farm"]


def test_a_run_that_ends_is_no_loss(head, monkeypatch):
    write_run(head.runs_dir / "night", run_id="night")
    log = log_of(head.runs_dir / "night", "night", JobEnded())
    monkeypatch.setattr(launcher, "new_run_id", lambda now: "night")
    monkeypatch.setattr(head, "submit", lambda job_id, *rest: head.play(job_id, log))
    with pushgateway() as url:
        assert (invoke("submit", "--suite", "smoke", "--pushgateway", url).exit_code, held(url, LOST)) == (0, [])


def test_a_loss_that_cannot_be_pushed_is_said_and_changes_nothing():
    where = ["--address", f"http://{free_address()}", "--pushgateway", f"me:hunter2@{free_address()}"]
    done = invoke("submit", "--suite", "smoke", *where, "--reconnect", "1ms")
    assert (done.exit_code, "no alert will say" in done.stderr, "hunter2" in done.output) == (3, True, False)
