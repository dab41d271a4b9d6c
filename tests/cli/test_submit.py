"""`farm submit` on this machine, through real children."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from farm.store.journal import read_journal
from tests.support import kernels
from tests.support.commands import (
    BIN,
    KERNELS,
    Started,
    fake_gpus,
    invoke,
    read_summary,
    run_farm,
    start_farm,
    verdicts_by_name,
    wait_until,
)

BY_M = ("--arch", "cpu", "--kernel", f"{KERNELS}:by_m")


def suite_of(**sizes):
    return "cases:\n" + "".join(f"  - {{name: {name}, size: [{m}, 8, 8]}}\n" for name, m in sizes.items())


def test_smoke_passes_and_leaves_a_whole_run_folder(tmp_path):
    done = run_farm("submit", "--suite", "smoke", "--arch", "cpu", "--workers", 2, "--rotating", 4, cwd=tmp_path)
    assert done.exit_code == 0, done.output
    (folder,) = (tmp_path / "farm-runs").iterdir()
    files = {"journal.jsonl", "summary.json", "summary.md", "junit.xml", "results.csv", "metrics.prom"}
    assert {path.name for path in folder.iterdir()} == files | {"report.html", "digest.jsonl.gz"}
    summary = read_summary(folder)
    assert (summary["format"], summary["run_id"], summary["simulated"]) == (1, folder.name, False)
    passed = [result for result in summary["results"] if result["verdict"] == "passed"]
    assert len(passed) == summary["counts"]["passed"] > 30
    assert all(result["time_s"] > 0 and result["tflops"] > 0 and result["device"] for result in passed)
    assert "torch" in summary["devices"][0]["versions"]

    shown = run_farm("show", "latest", cwd=tmp_path)
    assert (shown.exit_code, shown.stdout) == (0, done.stdout)
    assert "\x1b" not in done.output


def test_each_fault_costs_exactly_its_own_case(write):
    faults = ["WRONG", "SEGFAULT", "EXIT", "HANG", "RAISE", "DECLINE", "NOISY", "SPAWN", "KILLED", "POISON"]
    suite = write("s.yaml", suite_of(first=99, last=1, **{name.lower(): getattr(kernels, name) for name in faults}))
    done = run_farm(
        "submit",
        "--suite",
        suite,
        *BY_M,
        "--timeout",
        4,
        "--blame-budget",
        0,
        "--samples",
        1,
        "--rotating",
        0,
        "--out",
        "run",
    )
    summary = read_summary("run")
    assert done.exit_code == 1
    assert verdicts_by_name(summary) == {
        **dict.fromkeys(["first", "last", "noisy", "spawn"], "passed"),
        "wrong": "mismatch",
        "segfault": "crashed",
        "exit": "crashed",
        "hang": "timeout",
        "raise": "error",
        "decline": "unsupported",
        "killed": "crashed",
        "poison": "error",
    }
    results = {result["name"]: result for result in summary["results"]}
    assert {result["kernel"] for result in results.values()} == {"kernels:by_m"}
    assert (results["wrong"]["time_s"], results["wrong"]["tflops"]) == (None, None)
    assert "out of memory" in results["killed"]["reason"]
    assert "killed by SIGSEGV" in results["segfault"]["reason"]
    assert f"about to fault on {results['segfault']['device']}" in results["segfault"]["log"]
    assert results["raise"]["reason"] == r"ValueError: no tile for \x1b[31m\udc80this"
    assert done.survivors() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_no_result_leaves_no_process_and_can_be_resumed(write, number):
    suite = write("s.yaml", suite_of(done=99, gated=kernels.WAIT, never=1))
    kernel = write("mine.py", KERNELS.read_text())
    arguments = ["--suite", suite, "--arch", "cpu", "--kernel", "mine.py:by_m", "--no-timing", "--out", "run"]
    started = start_farm("submit", *arguments, env={"TEST_GATE": "."})
    wait_until(lambda: list(Path().glob("waiting-*")))
    assert "still writing" in invoke("resume", "run").stderr
    started.process.send_signal(number)
    started.finish()
    wait_until(lambda: not started.survivors(), timeout_s=10)
    shown = invoke("show", "run")
    assert "1 passed, 2 not run" in shown.stdout
    if number == signal.SIGTERM:
        assert (started.exit_code, shown.exit_code, read_summary("run")["counts"]["not_run"]) == (130, 130, 2)
        return

    with Path("run/journal.jsonl").open("a") as journal:
        journal.write('{"at":"2026-')
    Path(suite).unlink()
    Path(kernel).unlink()
    write("open", "")
    assert (shown.exit_code, run_farm("resume", "run", env={"TEST_GATE": "."}).exit_code) == (3, 0)
    assert read_summary("run")["counts"]["passed"] == Path("run/journal.jsonl").read_text().count('"attempted"') == 3
    assert invoke("resume", "run").exit_code == 0


def test_rerun_failed_takes_the_failures_the_old_flags_and_the_mended_kernel(write):
    source = "def run(gemm): gemm.out.copy_(gemm.lhs @ gemm.rhs + (gemm.case.m == {}))"
    kernel, suite = write("k.py", source.format(5)), write("s.yaml", suite_of(good=4, bad=5))
    first = run_farm(
        "submit", "--suite", suite, "--arch", "cpu", "--kernel", f"{kernel}:run", "--seed", 9, "--no-timing"
    )
    assert (first.exit_code, "blame: unknown" in first.stdout, "farm repro farm-runs/" in first.stdout) == (
        1,
        True,
        True,
    )
    write("k.py", source.format(-1))
    assert run_farm("submit", "--rerun-failed", "latest", "--out", "again").exit_code == 0
    summary = read_summary("again")
    assert (verdicts_by_name(summary), summary["settings"]["checks"]["seed"]) == ({"bad": "passed"}, 9)
    assert summary["suites"] == ["rerun-failed"]


@pytest.mark.slow
def test_qualify_names_the_wrong_device_and_the_slow_one(write):
    arguments = ["--suite", write("s.yaml", "cases: [{m: 1..3, n: 8, k: 8}]"), "--kernel", f"{KERNELS}:by_device"]
    arguments += ["--arch", "cpu", "--workers", 3, "--rotating", 0, "--samples", 5, "--soak", "0.2s", "--out", "run"]
    done = run_farm("qualify", *arguments, "--slower-than", 100)
    devices = read_summary("run")["qualification"]
    assert (done.exit_code, [device["verdict"] for device in devices]) == (1, ["good", "slow", "wrong"]), done.output
    assert devices[0]["launches_checked"] > 3 * 4 + 20


def test_the_gpu_path_with_one_child_per_card(write):
    suite = write("s.yaml", "include: [smoke, epilogues]\ncases: [{name: vast, size: [65536, 65536, 16]}]")
    env = fake_gpus("gfx90a", "gfx942", "gfx1201") | {"HIP_VISIBLE_DEVICES": "1,2", "FARM_HOST": "box"}
    done = run_farm("submit", "--suite", suite, "--rotating", 1, "--samples", 2, "--out", "run", env=env)
    assert done.exit_code == 0, done.output
    summary = read_summary("run")
    assert [(device["arch"], device["id"], device["compute_units"]) for device in summary["devices"]] == [
        ("gfx1201", "box/0000:c3:00", 304),
        ("gfx942", "box/0000:c2:00", 304),
    ]
    assert summary["devices"][0]["versions"]["hip"] == "7.0.0"
    assert summary["devices"][0]["switches"]["allow_bf16_reduced_precision_reduction"] == "False"
    assert {result["reason"] for result in summary["results"] if result["verdict"] != "passed"} == {
        "gfx1201 has no TF32",
        "needs 32.0 GiB, and the device has 1.0 GiB",
    }


@pytest.mark.slow
def test_several_kernels_on_one_card_say_who_agrees_and_what_was_covered(write):
    suite = write(
        "s.yaml",
        f"cases: [{{name: wrong, size: [{kernels.WRONG}, 8, 8]}}, {{name: double, size: [8, 8, 8], dtype: f64}}]",
    )
    paths = [word for name in ("hipblaslt", "cublas", f"{KERNELS}:by_m") for word in ("--kernel", name)]
    done = run_farm("submit", "--suite", suite, *paths, "--rotating", 0, "--out", "run", env=fake_gpus("gfx942"))
    assert done.exit_code == 1, done.output
    summary = read_summary("run")
    assert [(path["kernel"], path["covered"], path["fell_back"]) for path in summary["paths"]] == [
        ("hipblaslt", 1, {"PyTorch sends f64 to rocBLAS": 1}),
        ("cublas", 0, {}),
        ("kernels:by_m", 2, {}),
    ]
    assert summary["results"][0]["trace"]["device_kernels"] == ["Cijk_Alik_Bljk_fake"]
    assert "no other kernel agrees with kernels:by_m; hipblaslt agrees with the reference" in done.stdout
    assert "2 cases: gfx942 has no cublas path" in done.stdout
    assert "## Speeds side by side" in Path("run/summary.md").read_text()
    assert "around the first error" in invoke("show", "run", "--case", "wrong").stdout


def test_a_journal_that_cannot_be_written_stops_the_run(write):
    suite = write("s.yaml", "cases: [{m: 1..20, n: 8, k: 8}]")
    limited = ["prlimit", "--fsize=8000", BIN / "farm", "submit", "--suite", suite, "--arch", "cpu", "--no-timing"]
    done = Started(*limited, "--known-bugs", "none", "--out", "run", env={"PYTHONDONTWRITEBYTECODE": "1"}).finish()
    assert done.exit_code == 3
    assert "cannot write run/journal.jsonl: File too large" in done.stdout
    assert invoke("show", "run").exit_code == 3


@pytest.mark.slow
def test_a_second_run_starts_with_what_took_longest_in_the_first(write):
    source = "import time\ndef run(gemm): time.sleep(gemm.case.m == 1); gemm.out.copy_(gemm.lhs @ gemm.rhs)"
    arguments = ["--suite", write("s.yaml", suite_of(large=9, slow=1)), "--kernel", write("k.py", source) + ":run"]
    firsts = []
    for name in ("farm-runs/1", "farm-runs/2"):
        assert run_farm("submit", *arguments, "--arch", "cpu", "--no-timing", "--out", name).exit_code == 0
        plan, events = read_journal(Path(name))
        firsts += [next(plan.case_by_id(one.attempts[0].case_id).m for one in events if one.event == "attempted")]
    assert firsts == [9, 1]


def test_bad_input_leaves_nothing_of_the_children_that_had_started(write):
    suite, scratch = write("s.yaml", "cases: [{m: 1}]"), Path("scratch").absolute()
    scratch.mkdir()
    done = run_farm("submit", "--suite", suite, "--arch", "cpu", "--workers", 2, env={"TMPDIR": str(scratch)})
    assert (done.exit_code, done.survivors()) == (2, [])
    assert sorted(path.name for path in Path().rglob("*")) == ["s.yaml", "scratch"]


def test_a_dry_run_needs_no_device_and_writes_nothing(write):
    done = invoke("submit", "--suite", write("s.yaml", "include: smoke"), "--arch", "gfx90a,navi4", "--dry-run")
    assert done.exit_code == 0
    assert [line.split()[0] for line in done.stdout.splitlines()[1:4]] == ["gfx90a", "gfx1201", "gfx1200"]
    assert "gfx90a: 4 cases unsupported: gfx90a has no TF32" in done.stdout
    assert [path.name for path in Path().iterdir()] == ["s.yaml"]
    assert "no arch that farm knows" not in done.stdout


def test_a_dry_run_doubts_an_arch_that_may_be_misspelt():
    done = invoke("submit", "--suite", "smoke", "--arch", "gfx924", "--dry-run")
    assert done.exit_code == 0
    assert "note: gfx924 is no arch that farm knows; did you mean 'gfx942'?" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--arch", "gfx942,"], "unknown arch ''"),
        (["--address", "ray://user:hunter2@head:10001"], "must be http://HEAD:8265"),
        (["--address", "auto", "--simulate"], "cannot go with --address"),
        (["--wait-for-nodes", "5m"], "needs a cluster"),
        (["--timeout", "soon"], "not a positive duration"),
        (["--workers", "0"], "--workers"),
        (["--pushgateway", "ftp://gateway"], "must be an http or https URL"),
        (["--out", f"{os.devnull}/run"], "not a folder"),
    ],
)
def test_bad_usage_is_exit_2_and_starts_nothing(write, arguments, cause):
    done = invoke("submit", "--suite", "smoke", *arguments)
    assert (done.exit_code, cause in done.stderr, "hunter2" in done.stderr) == (2, True, False)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"torch", "ray", "pydantic"}),
        (["submit", "--suite", "s.yaml", *BY_M, "--no-timing"], {"torch", "ray", "scipy", "aiohttp"}),
    ],
)
def test_the_submitting_process_imports_nothing_slow_that_it_does_not_need(write, arguments, unwanted):
    write("s.yaml", suite_of(one=1))
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from farm.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    modules = set(done.stdout.splitlines()[-1].split())
    assert "click" in modules
    assert not modules & unwanted
