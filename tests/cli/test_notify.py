"""`--notify` on the commands and in `farm.submit`: runs that cannot start, secrets, and a nightly's real processes."""

import time
from pathlib import Path

import pytest

import farm
from tests.support.commands import invoke, read_summary, run_farm
from tests.support.webhook import SECRET

SUITE = "cases: [{name: one, size: [8, 8, 8]}]"
# It shows its environment to whoever reads the run's reports.
NOSY = """
import os
def gemm(gemm):
    raise RuntimeError(str([value for value in os.environ.values() if "json:" in value]))
"""


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--suite", "nope.yaml"], "nope.yaml"),
        (["--suite", "smoke", "--timeout", "soon"], "'soon' is not a positive duration"),
        (["--suite", "smoke", "--sutie", "x"], "No such option"),
        (["--suite", "smoke", "--address", "head:8265"], "write its address as a URL"),
        (["--suite", "smoke", "--baseline", "v9", "--simulate", "--arch", "gfx942"], "'v9' is neither"),
        ([], "give --suite"),
    ],
)
def test_a_run_that_cannot_start_is_told_every_time(write, webhook, monkeypatch, arguments, reason):
    by_flag = invoke("submit", *arguments, "--notify", webhook.url)
    monkeypatch.setenv("FARM_NOTIFY", f" {webhook.url}\n\t{webhook.url}/2\n")
    by_variable = invoke("submit", *arguments)
    messages = webhook.take()
    assert (by_flag.exit_code, by_variable.exit_code, len(messages)) == (2, 2, 3)
    for message in messages:
        assert message["title"].startswith("COULD NOT START: farm")
        assert reason in message["message"]


def test_a_bug_in_farm_is_told_too(write, webhook, monkeypatch):
    monkeypatch.setattr("farm.launch.launcher.RunLauncher.start", lambda *arguments: 1 / 0)
    assert invoke("qualify", "--notify", webhook.url).exit_code == 3
    (message,) = webhook.take()
    assert (message["title"], "ZeroDivisionError" in message["message"]) == ("NO RESULT: farm qualify all", True)


@pytest.mark.parametrize("bad", [[f"--notify=nosuch://{SECRET}"], ["--notify", SECRET], [f"json://127.0.0.1/{SECRET}"]])
def test_a_bad_url_is_refused_without_being_repeated(write, webhook, bad):
    done = invoke("submit", "--suite", "smoke", "--simulate", "--notify", webhook.url, *bad)
    (message,) = webhook.take()
    assert (done.exit_code, "URL" in done.stderr, SECRET in done.output + str(message)) == (2, True, False)


def test_a_dry_run_tells_nobody_and_a_detached_run_cannot(write, webhook):
    for suite, exit_code in (("smoke", 0), ("nope", 2)):
        done = invoke("submit", "--suite", suite, "--arch", "cpu", "--dry-run", "--notify", webhook.url)
        assert done.exit_code == exit_code
    done = invoke("submit", "--suite", "smoke", "--detach", "--notify", webhook.url)
    assert (done.exit_code, "give --notify to `farm attach`" in done.stderr, webhook.take()) == (2, True, [])


def test_the_api_tells_of_a_run_that_cannot_start(write, webhook):
    with pytest.raises(farm.InputError):
        farm.submit("nope.yaml", notify=webhook.url)
    assert [one["title"] for one in webhook.take()] == ["COULD NOT START: farm nope"]


@pytest.mark.slow
def test_real_nights_recover_and_keep_the_url_from_the_kernel_and_every_file(write, webhook):
    arguments = ["submit", "--suite", "my.yaml", "--kernel", write("mine.py", NOSY) + ":gemm", "--arch", "cpu"]
    env = {"FARM_NOTIFY": webhook.url}
    assert run_farm(*arguments, env=env).exit_code == 2
    write("my.yaml", SUITE)
    red = run_farm(*arguments, "--out", "red", env=env)
    assert (red.exit_code, read_summary("red")["results"][0]["reason"]) == (1, "RuntimeError: []")
    write("mine.py", "import torch\ndef gemm(gemm):\n    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)")
    assert farm.submit("my.yaml", kernel="mine.py:gemm", arch="cpu", no_timing=True, notify=[webhook.url])
    messages = webhook.take()
    assert [one["title"].partition(":")[0] for one in messages] == ["COULD NOT START", "FAILED", "RECOVERED"]
    assert messages[1]["message"].endswith("/red/report.html")
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not [text for text in (red.output.encode(), *files) if SECRET.encode() in text]


@pytest.mark.slow
def test_a_service_that_never_stops_answering_lets_the_process_end_with_its_own_code(write, webhook):
    webhook.hangs, started = True, time.monotonic()
    done = run_farm("submit", "--suite", "nope.yaml", "--notify", webhook.url)
    assert (done.exit_code, "did not answer within 10 s" in done.stderr) == (2, True)
    assert time.monotonic() - started < 50  # Apprise by itself would wait for a minute
