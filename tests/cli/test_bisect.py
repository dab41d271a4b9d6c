"""Tests `farm bisect`, and the example for `git bisect run`, on real builds of a C kernel."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from farm.base.defaults import ASSUMED
from farm.gemm.case import Case
from farm.kernels.builds import cannot_start
from tests.support.c_libraries import EXAMPLES
from tests.support.commands import BIN, Started, invoke, read_summary, run_farm, start_farm
from tests.support.library_builds import KERNEL, SUITE, make_build, source_of
from tests.support.timed_world import TimedWorld


@pytest.fixture
def flags(write):
    return "--suite", write("cases.yaml", SUITE), *KERNEL, "--threshold", "50"  # other tests share the cores


@pytest.mark.slow
@pytest.mark.timeout(900)  # on a busy machine each step takes its whole minute
@pytest.mark.parametrize(("fault", "first_bad", "case"), [("wrong", 5, "tail"), ("slow", 2, "wide")])
def test_it_names_the_right_one_of_eight_builds(flags, fault, first_bad, case):
    builds = [make_build(f"b{number}", **{fault: number >= first_bad}) for number in range(8)]
    Path("b3/libmine.so").write_text("the build failed")
    ran = start_farm("bisect", *flags, "--vary", "LD_LIBRARY_PATH", *builds, "--json").finish(timeout_s=840)
    found = json.loads(ran.stdout)
    assert (ran.exit_code, found["first_bad"]) == (0, f"b{first_bad}"), ran.output
    assert [one["name"] for one in found["regressions"]] == [case]
    assert ("b3", "cannot_start") in [(step["value"], step["verdict"]) for step in found["steps"]]
    assert {one["name"] for one in read_summary(f"farm-runs/{found['run_id']}")["results"]} == {case}


@pytest.mark.slow
def test_it_names_none_when_the_ends_agree(flags):
    ran = run_farm("bisect", *flags, "--no-timing", "--vary", "LD_LIBRARY_PATH", make_build("a"), make_build("b"))
    assert (ran.exit_code, "NOT FOUND: no case is clearly worse under b than under a" in ran.stdout) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("A", "1"), "two or more different values"),
        (("A", "1", "1"), "different"),
        (("A=1", "2", "3"), "--vary"),
        (("PYTORCH_TUNABLEOP_ENABLED", "0", "1"), "always runs with 0"),
    ],
)
def test_values_that_make_no_search_are_refused(arguments, says):
    refused = invoke("bisect", "--suite", "smoke", "--vary", *arguments)
    assert (refused.exit_code, says in refused.output) == (2, True)


def test_it_says_what_a_table_assumed_and_why_a_value_cannot_start(write):
    table = write("shapes.csv", "m,n,k\n8,8,8\n")
    ran = invoke("bisect", "--suite", table, "--set", "dtype=bf16", "--vary", "LD_LIBRARY_PATH", "/no/a", "/no/b")
    (note,) = (line for line in ran.output.splitlines() if ASSUMED in line)
    assert (ran.exit_code, "NN" in note, "f32" in note) == (3, True, False), ran.output
    assert "/no/a cannot start, and is stepped over: /no/a, in its LD_LIBRARY_PATH, does not exist" in ran.output


@pytest.mark.slow
def test_git_bisect_finds_the_commit_with_the_example_script(flags):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout

    git("init")
    for number in range(6):
        unloadable = "extern int absent; int *needs = &absent;" * (number == 2)
        Path("mine.c").write_text(source_of(number, wrong=number >= 4) + unloadable)
        git("add", "mine.c")
        git("commit", "-m", f"change {number}")
    git("bisect", "start", "HEAD", "HEAD~5")
    building = 'mkdir -p lib && cc -O2 -shared -fPIC -I"$(farm include)" mine.c -o lib/libmine.so'
    step = (EXAMPLES / "git-bisect-step", building, "lib", make_build("good"), *flags, "--no-timing")
    ran = Started("git", "bisect", "run", *step, env={"PATH": f"{BIN}:{os.environ['PATH']}"}).finish()
    assert git("log", "-1", "--format=%s", "refs/bisect/bad").strip() == "change 4", ran.output
    assert "git bisect skip" in git("bisect", "log")


@pytest.mark.parametrize(
    ("exit_code", "process_sd", "gap", "expected"),
    [(0, 0, "", 0), (0, 0.6, "", 125), (1, 0.6, "", 1), (1, 0, cannot_start("this"), 125), (2, 0, "", 255)],
)
def test_the_example_script_calls_no_commit_good_or_bad_on_a_guess(write, exit_code, process_sd, gap, expected):
    world = TimedWorld([Case(m=8, n=8, k=8)], lambda case, kernel: 1, builds=("good", "this"), process_sd=process_sd)
    write("summary.json", world.run().model_copy(update={"gaps": {"cpu": gap}}).model_dump_json())
    copying = 'until [ "$1" = --out ]; do shift; done; mkdir -p "$2"; cp summary.json "$2"'
    Path(write("bin/farm", f"#!/bin/sh\n{copying}\nexit {exit_code}\n")).chmod(0o755)
    environment = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    step = subprocess.run([EXAMPLES / "git-bisect-step", "true", "lib", "good"], env=environment, check=False)
    assert step.returncode == expected
