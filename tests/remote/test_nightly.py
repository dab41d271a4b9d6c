"""A nightly whose runs are on a head and whose submitter keeps nothing: `farm accept`, and the memory of `--notify`."""

import shutil
import threading
from pathlib import Path

import pytest

from farm.base.errors import FarmError
from farm.launch import notifier
from farm.launch.notifier import Notifier
from tests.remote.fake_head import URL
from tests.support.clusters import JobsCluster
from tests.support.commands import invoke, read_summary, run_farm
from tests.support.nightly import Nightly, slower
from tests.support.webhook import SECRET


def test_a_run_is_accepted_on_the_head_by_its_name_or_by_a_folder_here(head, monkeypatch):
    nightly = Nightly(head.runs_dir)
    nightly.run()
    nightly.run({1: 2, 2: 2}, address=URL)
    done = invoke("accept", "latest", "--case", "case-1", "--reason", "agreed")
    assert f"Accepted 1 result of run night-2 as the baseline in {head.runs_dir} on {URL}" in done.stdout
    assert invoke("accept", "latest", "--case", "nope").exit_code == 2
    red = nightly.run({1: 2, 2: 2})
    assert (slower(red), red.acceptances[0].reason) == ([2], "agreed")
    shutil.move(head.runs_dir / "night-2", "downloaded")
    monkeypatch.delenv("FARM_ADDRESS")
    assert invoke("accept", "downloaded").exit_code == 0
    assert (nightly.run({1: 2, 2: 2}).exit_code, Path("farm-runs").exists()) == (0, False)


@pytest.fixture
def night(head, webhook):
    """Ends a night of a nightly on the head, and returns the titles that arrived and the lines for the log."""
    nightly = Nightly(head.runs_dir)

    def end(error=None, keeps_files=False, **night):
        if not keeps_files:
            shutil.rmtree("farm-runs", ignore_errors=True)
        teller = Notifier([webhook.url], {"suites": ["nightly"]})
        problems = teller.after_error(error) if error else teller.after_run(nightly.run(address=URL, **night), Path())
        return [one["title"].partition(":")[0] for one in webhook.take()], problems

    return end


def test_the_head_remembers_the_last_night(night):
    nights = [night(), night(failing=[1]), night(failing=[1]), night(), night(FarmError("no")), night(), night()]
    assert nights == [
        (titles, []) for titles in ([], ["FAILED"], [], ["RECOVERED"], ["COULD NOT START"], ["RECOVERED"], [])
    ]


def test_a_submitter_that_keeps_its_files_remembers_a_night_without_the_head(night, head):
    night()
    head.after_cuts = None
    head.submit, submit = lambda *arguments: head.job(""), head.submit
    titles, (problem,) = night(FarmError("the head is gone"))
    assert (titles, "connection refused" in problem) == (["COULD NOT START"], True)
    head.submit, head.after_cuts = submit, "SUCCEEDED"
    assert night(keeps_files=True) == (["RECOVERED"], [])


def test_a_head_that_hangs_does_not_keep_a_red_night_from_being_told(night, head, monkeypatch):
    monkeypatch.setattr(notifier, "_HEAD_WAIT_S", 0.1)
    over = threading.Event()
    head.submit = lambda *arguments: over.wait() / 0
    titles, (problem,) = night(failing=[1])
    over.set()
    assert (titles, "the head did not answer" in problem) == (["FAILED"], True)


KERNEL = """
import time
import torch

def gemm(gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
    time.sleep({sleep_s})
    if {has_a_bug} and gemm.case.m > 16:
        gemm.out[0, -1] += 1
"""


@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_nights_on_a_real_head(write, webhook):
    """Each night's submitter has a new runs folder, as a pod does."""
    cluster = JobsCluster()
    env = cluster.client_env | {"FARM_ADDRESS": cluster.url, "FARM_NOTIFY": webhook.url, "FARM_EXPLAIN_BUDGET": "20"}
    env["FARM_REPORT_URL"] = "http://reports.example"
    write("nightly.yaml", "cases: [{name: 'small @channel', m: [8, 24], n: 8, k: 8}]")
    outputs = []

    def night(*flags, sleep_s=0.004, has_a_bug=False):
        shutil.rmtree("pod", ignore_errors=True)
        kernel = write("mine.py", KERNEL.format(sleep_s=sleep_s, has_a_bug=has_a_bug))
        flags += ("--suite=nightly.yaml", f"--kernel={kernel}:gemm", "--arch=gfx942", "--runs-dir=pod", "--out=pod/run")
        flags += ("--baseline=accepted", "--threshold=100", "--samples=5", "--rotating=0", "--no-overlap")
        done = run_farm("submit", *flags, env=env)
        outputs.append(done.output)
        (message,) = webhook.take() or [None]
        print(done.output, message)  # for when it fails
        return done.exit_code, message and message["title"].split()[0].rstrip(":"), message and message["message"]

    try:
        assert night() == (0, None, None)
        *verdict, text = night(has_a_bug=True)
        assert verdict == [1, "FAILED"]
        assert text.endswith(f"http://reports.example/{read_summary('pod/run')['run_id']}/report.html")
        entry = Path("pod/run/findings/known-bugs.yaml").read_text()
        assert night(has_a_bug=True) == (1, None, None)
        assert night("--known-bugs", write("known.yaml", entry), has_a_bug=True)[:2] == (0, "RECOVERED")
        *verdict, text = night(sleep_s=0.04)
        assert (verdict, "2 cases of mine:gemm on gfx942 got slower" in text) == ([1, "FAILED"], True)
        assert night(sleep_s=0.04) == (1, None, None)
        assert run_farm("accept", "latest", "--reason", "worth it", env=env).exit_code == 0
        assert run_farm("prune", "--older-than", "1ms", "--address", cluster.url, env=env).exit_code == 0
        *verdict, text = night(sleep_s=0.04)
        assert (verdict, "worth it" in text, "worth it" in outputs[-1]) == ([0, "RECOVERED"], True, True)
        on_the_head = [path.read_bytes() for path in cluster.home.rglob("*") if path.is_file()]
        assert not [text for text in (*map(str.encode, outputs), *on_the_head) if SECRET.encode() in text]
    finally:
        cluster.close()
    *verdict, text = night("--reconnect=1s")
    assert (verdict, "cannot reach" in text) == ([3, "COULD"], True)
