"""What a supervisor makes of children that fork, lie, die between cases, or are left damaged."""

import os
import resource
import signal
from contextlib import closing
from pathlib import Path

import pytest

from farm.gemm.case import Case
from farm.pool import conversation
from farm.record.events import CrashedBetweenCases, KernelLoaded, Notice
from tests.support.commands import fake_gpus, read_summary, run_farm, verdicts_by_name
from tests.support.devices import Device

KERNEL = """
import ctypes, os, resource, sys, time, torch
from pathlib import Path

RIGHT, WRONG, FORKS, FORGES, BABBLES, STRAYS, STRAYS_AND_RAISES, STARVES, RAISES, DIES_WHEN_PROFILED = range(2, 12)
damaged = []

def run(gemm):
    m = gemm.case.m
    Path("pid").write_text(str(os.getpid()))
    Path("dumps").write_text(f"{resource.getrlimit(resource.RLIMIT_CORE)[0]} {os.environ.get(NO_DUMPS)}")
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    if m == WRONG or damaged:
        gemm.out.add_(1)
    if m == FORKS and (copy := os.fork()):
        time.sleep(0.05)
    elif m in (FORGES, BABBLES):
        forged = b'{"reply": "done", "task": 0, "outcome": {"verdict": "passed"}}'
        os.write(int(sys.argv[3]), (forged if m == FORGES else b"hello") + b"\\n")
    elif m in (STRAYS, STRAYS_AND_RAISES):
        damaged.append(gemm.out.as_strided((), (), gemm.out.storage_offset() + gemm.out.numel()).zero_())
    elif m == STARVES:
        damaged.append(True)
        torch.empty(2**60, dtype=torch.uint8)
    elif m == DIES_WHEN_PROFILED and os.environ.get("IS_PROFILED"):
        ctypes.string_at(0)
    if m in (RAISES, STRAYS_AND_RAISES):
        raise ValueError("no tile")

NO_DUMPS = "HSA_DISABLE_COREDUMP_ON_EXCEPTION"
"""
RIGHT, WRONG, FORKS, FORGES, BABBLES, STRAYS, STRAYS_AND_RAISES, STARVES, RAISES, DIES_WHEN_PROFILED = range(2, 12)


@pytest.fixture
def cpu(write):
    with closing(Device(write("k.py", KERNEL))) as device:
        yield device


def test_a_forked_copy_that_returns_gives_no_case_its_neighbours_answer(cpu):
    verdicts = [cpu.run(m).verdict for m in (FORKS, WRONG, RIGHT, WRONG)]
    assert verdicts == ["passed", "mismatch", "passed", "mismatch"]


def test_a_reply_for_another_task_is_no_pass_and_shifts_nothing(cpu):
    outcomes = [cpu.run(m) for m in (FORGES, WRONG, BABBLES, RIGHT)]
    assert [outcome.verdict for outcome in outcomes] == ["error", "mismatch", "error", "passed"]
    assert "answered for another case" in outcomes[0].reason


def test_a_child_is_replaced_after_a_stray_write_or_a_failed_allocation_but_not_after_any_error(cpu):
    verdicts = [cpu.run(m).verdict for m in (STRAYS, RIGHT, STRAYS_AND_RAISES, RIGHT, STARVES, RIGHT)]
    assert verdicts == ["mismatch", "passed", "error", "passed", "error", "passed"]
    pid = Path("pid").read_text()
    assert [cpu.run(m).verdict for m in (RAISES, WRONG, RIGHT)] == ["error", "mismatch", "passed"]
    assert Path("pid").read_text() == pid


def test_a_segfault_between_cases_is_charged_to_the_last_and_a_kill_to_none(cpu):
    cpu.run(RIGHT)
    os.kill(int(Path("pid").read_text()), signal.SIGSEGV)
    crash = next(cpu.events)
    assert isinstance(crash, CrashedBetweenCases)
    assert (crash.attempt.case_id, crash.attempt.outcome.verdict) == (Case(m=RIGHT, n=3, k=4).case_id, "crashed")
    assert "Segmentation fault" in crash.attempt.outcome.log
    assert cpu.run(RIGHT).verdict == "passed"
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    assert "was killed by SIGKILL while it had no case" in next(cpu.events).message


KILLS_THE_OTHER = """
import os, signal, time, psutil, torch
from pathlib import Path

def first(gemm):
    Path("pid").write_text(str(os.getpid()))
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)

def second(gemm):
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    other = psutil.Process(int(Path("pid").read_text()))
    while gemm.case.m == 4 and other.status() != psutil.STATUS_ZOMBIE:
        other.send_signal(signal.SIGSEGV)
        time.sleep(0.2)
"""


def test_a_segfault_after_a_kernels_last_case_makes_the_run_red(write):
    suite = write("s.yaml", "cases: [{name: early, size: [9, 8, 8]}, {name: last, size: [4, 8, 8]}]")
    file = write("k.py", KILLS_THE_OTHER)
    kernels = ["--kernel", f"{file}:first", "--kernel", f"{file}:second"]
    done = run_farm("submit", "--suite", suite, *kernels, "--no-timing", "--out", "run")
    summary = read_summary("run")
    first = {"results": [result for result in summary["results"] if result["kernel"] == "k:first"]}
    assert (done.exit_code, verdicts_by_name(first)) == (1, {"early": "passed", "last": "crashed"}), done.output
    assert "was killed by SIGSEGV after this case had ended" in done.stdout


def test_a_child_dumps_no_core(write):
    soft, hard = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
    try:
        with closing(Device(write("k.py", KERNEL))) as device:
            device.run(RIGHT)
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, (soft, hard))
    assert Path("dumps").read_text() == "0 1"


def gpu_whose_profiler(write, fault):
    return closing(Device(write("k.py", KERNEL), "gfx942", fake_gpus("gfx942") | {"FAKE_PROFILER": fault}))


@pytest.mark.parametrize("fault", ["hangs at start 1", "crashes at start 2", "raises at stop 3"])
@pytest.mark.slow
def test_a_profiler_that_fails_costs_no_case(write, monkeypatch, fault):
    monkeypatch.setattr(conversation, "PROFILER_TIMEOUT_S", 3)
    with gpu_whose_profiler(write, fault) as gpu:
        outcomes = [gpu.run(m) for m in (RIGHT, WRONG, RIGHT)]
    assert [outcome.verdict for outcome in outcomes] == ["passed", "mismatch", "passed"]
    assert [bool(outcome.trace.device_kernels) for outcome in outcomes] == [fault.endswith("3"), False, False]
    (notice,) = (event for event in gpu.news if not isinstance(event, KernelLoaded))
    assert "the GPU's profiler failed" in notice.message


def test_a_crash_under_the_profiler_stays_a_failure_and_is_replayed_without_it(write):
    with gpu_whose_profiler(write, "") as gpu:
        first, replay = gpu.run(DIES_WHEN_PROFILED), gpu.run(DIES_WHEN_PROFILED, purpose="replay")
        later = gpu.run(DIES_WHEN_PROFILED)
    assert (first.verdict, first.reason) == (
        "crashed",
        "the kernel's process was killed by SIGSEGV, with the profiler on",
    )
    assert (replay.verdict, later.verdict) == ("passed", "passed")
    assert [type(event) for event in gpu.news if not isinstance(event, KernelLoaded)] == [Notice]
