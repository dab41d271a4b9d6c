"""Wrong addresses and tokens, against small servers on loopback, and what becomes of secrets."""

import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from farm.base.errors import InputError
from farm.pool.choose import PoolTarget
from farm.pool.jobs_address import find_token, parse_url
from farm.remote.client import JobsClient
from farm.report.delivery import Delivery
from farm.run.session import report
from tests.remote.fake_head import write_run
from tests.support.clusters import free_port
from tests.support.commands import invoke

RAY = b'{"ray_version": "2.61.0"}'


@pytest.fixture(autouse=True)
def no_token(monkeypatch, tmp_path):
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.heard.append(dict(self.headers))
            status, body = http.answer(self.headers)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.heard, http.host = [], f"127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.mark.parametrize(
    "typed", ["http://head:8265", " HTTP://head:8265/\n", "http://head:8265/#/overview", "http://me:p%40ss@head:8265"]
)
def test_a_run_records_one_spelling_of_its_address_without_the_login(typed):
    assert PoolTarget(typed).address == "http://head:8265"


@pytest.mark.parametrize(
    "typed",
    ["http://", "http://u:hunter2@h:x", "http://u:1/hunter2@h", "http://u:1#hunter2@h", "http://h?token=hunter2"],
)
def test_a_bad_url_is_refused_unquoted(typed):
    with pytest.raises(InputError) as raised:
        parse_url(typed)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "exit_code", "message"),
    [
        ((200, b"<html>"), 2, "is not Ray's Jobs API"),
        ((404, b""), 2, "is not Ray's Jobs API"),
        ((302, b""), 2, "is not Ray's Jobs API"),
        ((401, b""), 2, "asks for a token: set RAY_AUTH_TOKEN"),
        ((503, b"no upstream"), 3, "HTTP 503: no upstream"),
        (None, 3, "connection refused"),
    ],
)
def test_a_wrong_address_gets_one_line_without_its_password(server, answer, exit_code, message):
    server.answer = lambda headers: answer
    host = server.host if answer else f"127.0.0.1:{free_port()}"
    done = invoke("submit", "--suite", "smoke", "--address", f"http://me:hunter2@{host}", "--reconnect", "0.001ms")
    (line,) = done.output.splitlines()
    assert (done.exit_code, message in line, "hunter2" in line) == (exit_code, True, False), line
    assert not Path("farm-runs").exists()


def test_a_token_is_sent_only_when_asked_for_and_beside_a_proxys_login(server, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret\n")
    server.answer = lambda headers: (200, RAY)
    with closing(JobsClient(parse_url(f"http://{server.host}"))):
        assert "secret" not in str(server.heard)
    server.answer = lambda headers: (200, RAY) if "X-Ray-Authorization" in headers else (401, b"")
    with closing(JobsClient(parse_url(f"http://me:p%40ss@{server.host}"))):
        sent = server.heard[-1]
    assert (sent["X-Ray-Authorization"], sent["Authorization"]) == ("Bearer secret", "Basic bWU6cEBzcw==")


def test_a_token_file_may_be_saved_on_windows_but_must_hold_one_line(write, monkeypatch):
    assert find_token() is None
    write(".ray/auth_token", b"\xef\xbb\xbfsecret\r\n")
    assert find_token()[0] == "secret"
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", write("two", "one\ntwo"))
    with pytest.raises(InputError, match="two does not hold a token"):
        find_token()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--detach"], "--detach works only for a run on a"),
        (["--upload", "nosuch://me:hunter2@host/x"], "Protocol not known"),
    ],
)
def test_flags_that_cannot_work_start_nothing(flags, message):
    done = invoke("submit", "--suite", "smoke", *flags)
    assert (done.exit_code, message in done.output, "hunter2" in done.output) == (2, True, False), done.output


def test_an_upload_copies_the_run_and_none_of_its_neighbours(write):
    summary = report(write_run(Path("run")), Path("run"))
    files = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    write("run/my-notes.txt", "private")
    assert Delivery(upload="store/").deliver(summary, Path("run")) == []
    assert {path.name: path.read_bytes() for path in Path("store", summary.run_id).iterdir()} == files
    assert Delivery(upload="store").deliver(summary, Path("store", summary.run_id)) == []  # onto itself
    assert {path.name: path.read_bytes() for path in Path("store", summary.run_id).iterdir()} == files


@pytest.mark.parametrize("url", ["ftp://me:hunter2@{}/runs", "http://me:hunter2@{}/runs", "http://{}/runs?sig=hunter2"])
def test_a_failed_upload_keeps_the_run_its_exit_code_and_its_secrets(server, url):
    write_run(Path("run"), flags={"address": "local"})
    host = server.host if url.startswith("http") else f"127.0.0.1:{free_port()}"
    done = invoke("resume", "run", "--upload", url.format(host))
    assert (done.exit_code, "could not upload" in done.output, "hunter2" in done.output) == (0, True, False)
    assert Path("run/summary.json").exists()
