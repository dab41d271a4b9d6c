"""Runs `--kernel compile` in real children, with the real compiler behind a script that can make it misbehave."""

import os
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

from farm.base import defaults
from farm.child.protocol import Compiling, Loaded
from farm.gemm.case import Case
from farm.kernels.kinds import find_kernels
from farm.pool.conversation import Conversation
from farm.pool.process import LineProcess
from farm.record.settings import Settings
from farm.repro.script import render_script
from tests.support.commands import Started, read_summary, run_farm
from tests.support.scripts import attempt, run_here

(COMPILE,) = find_kernels(["compile"], runs_here=True)
# Inductor also runs the compiler to ask its version.
CXX = """#!/bin/sh
for word; do
    case $word in *.main.cpp)
        sleep "${CXX_SLEEP_S:-0}"
        [ -z "$CXX_BREAKS_RELU" ] || sed -i 's/clamp_min/clamp_max/' "$word"
    esac
done
exec g++ "$@"
"""
# It sends each of its lines after a pause.
CHILD = """
import os, sys, time
for pause_s, line in {steps!r}:
    time.sleep(pause_s)
    os.write(int(sys.argv[3]), line.encode() + b"\\n")
"""
ON, OFF = Compiling(is_on=True), Compiling(is_on=False)


@pytest.fixture
def env(tmp_path):
    """An empty cache, without the trial compiles that take half a minute, or the header that would stay in /tmp."""
    (cxx := tmp_path / "g++").write_text(CXX)
    cxx.chmod(0o755)
    settings = {"CACHE_DIR": str(tmp_path / "cache"), "VEC_ISA_OK": "1", "CPP_CACHE_PRECOMPILE_HEADERS": "0"}
    return {"CXX": str(cxx)} | {f"TORCHINDUCTOR_{name}": value for name, value in settings.items()}


def submit(write, cases, *flags, env):
    suite = write("suite.yaml", f"defaults: {{m: 48, n: 19, k: 40}}\ncases: {cases}")
    return run_farm("submit", "--suite", suite, "--kernel", "compile", "--workers", 1, "--out", "run", *flags, env=env)


def reply_after(write, steps):
    write("child.py", CHILD.format(steps=[(pause_s, reply.model_dump_json()) for pause_s, reply in steps]))
    with closing(LineProcess("child", {**os.environ, "PYTHONPATH": "."})) as process:
        process.receive(60)  # the deadline starts once the child is up
        return Conversation(process).next_reply(0.5)


def test_the_deadline_stands_still_while_the_child_compiles(write):
    assert reply_after(write, [(0, OFF), (0, ON), (0.7, OFF), (0.1, Loaded())]) == Loaded()


def test_the_deadline_goes_on_after_compiling(write):
    assert reply_after(write, [(0, OFF), (0, ON), (0, OFF), (60, Loaded())]).reason == "no answer within 0.5 s"


def test_a_compile_that_hangs_ends_under_its_own_limit(write, monkeypatch):
    monkeypatch.setattr(defaults, "COMPILE_TIMEOUT_S", 0.8)
    outcome = reply_after(write, [(0, OFF), (0, ON), (60, OFF)])
    assert (outcome.verdict, outcome.reason) == ("timeout", "no answer within 0.8 s, while it was compiling")


@pytest.mark.slow
def test_a_missing_compiler_is_one_message_and_no_failure(write):
    ran = submit(write, "[{m: 1..5}]", env={"CXX": "/no/such/g++"})
    assert ran.exit_code == 3
    assert "5 cases did not run: no cpu device is usable: the kernel 'compile' needs a C++ compiler" in ran.stdout
    assert {result["verdict"] for result in read_summary("run")["results"]} == {"not_run"}


@pytest.mark.slow
def test_a_run_says_what_ran_and_neither_times_the_compiler_nor_holds_it_to_the_timeout(write, env):
    cases = """
      - {name: fused, dtype: bf16, trans: NT, alpha: 0.7, beta: 1.3, bias: true, activation: gelu}
      - {name: library, dtype: f64}
      - {name: empty, batch: 2, k: 0}
    """
    flags = ("--kernel", "torch", "--timeout", 3, "--time-budget", 0.05, "--rotating", 1)
    ran = submit(write, cases, *flags, env=env | {"CXX_SLEEP_S": "3"})
    assert ran.exit_code == 0, ran.output
    results = {one["name"]: one for one in read_summary("run")["results"] if one["kernel"] == "compile"}
    fused, library = results["fused"], results["library"]
    assert fused["duration_s"] > 3
    # No sample holds the compiler's 3 s. How long a launch takes depends on what else the machine is doing.
    assert max(fused["timing"]["samples_s"]) * fused["timing"]["launches_per_sample"] < 3
    assert fused["trace"]["fell_back"] is None
    assert any("bmm" in name and "gelu" in name for name in fused["trace"]["device_kernels"])
    assert library["trace"]["device_kernels"] == ["extern_kernels.mm"]
    assert "called the library" in library["trace"]["fell_back"]
    assert results["empty"]["verdict"] == "known"
    assert "as fast on" in ran.stdout


@pytest.mark.slow
def test_wrong_generated_code_becomes_a_finding_whose_script_needs_only_torch(write, env, tmp_path):
    broken = env | {"CXX_BREAKS_RELU": "1"}
    flags = ("--no-timing", "--blame-budget", 0, "--explain-budget", 4)
    ran = submit(write, "[{dtype: f64, alpha: 0.7, activation: relu}]", *flags, env=broken)
    assert ran.exit_code == 1, ran.output
    (finding,) = read_summary("run")["findings"]
    script = tmp_path / "run" / finding["repro"]
    assert "import farm" not in script.read_text()
    fixed = env | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "another")}
    exit_codes = [Started(sys.executable, script, env=one).finish().exit_code for one in (broken, fixed)]
    assert exit_codes == [1, 0]


@pytest.mark.slow
def test_a_case_compiles_once_in_the_callers_process_and_leaves_its_settings(monkeypatch, tmp_path):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(config.cpp, "vec_isa_ok", True)
    monkeypatch.setattr(config, "cpp_cache_precompile_headers", False)
    seen, inductor = SimpleNamespace(compiles=0), torch._inductor.compile

    def counting(*arguments):
        code = inductor(*arguments)
        seen.compiles += 1
        return code

    def settings():
        return config.get_config_copy(), torch._dynamo.config.get_config_copy(), torch.get_num_threads()

    monkeypatch.setattr(torch._inductor, "compile", counting)
    fields = {"alpha": 0.7, "beta": 0.3, "separate_c": True, "bias": True, "activation": "relu", "offset_d": 1}
    case, before = Case(m=48, n=19, k=40, dtype="f64", **fields), settings()
    subject = attempt(case, COMPILE, Settings())
    assert subject.outcome.verdict == "passed", subject.outcome
    assert subject.outcome.validation.launches > 10
    assert (seen.compiles, settings()) == (1, before)
    assert run_here(render_script(subject).text).output.endswith("Right.\n")
