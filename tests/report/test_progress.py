import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from farm.gemm.case import Case
from farm.record.attempt import Verdict
from farm.record.events import DeviceBlamed
from farm.report import progress
from farm.results.compare.readings import replay_readings
from tests.support.records import attempted, plan_of, planned, ready
from tests.support.timed_world import TimedWorld
from tests.support.world import World

CASES = [planned(m) for m in range(1, 5)]


def test_without_a_terminal_progress_is_plain_lines_with_time_left(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    console = Console(file=io.StringIO(), width=200)
    display = progress.Progress(plan_of(gfx942=CASES, gfx950=CASES), console)
    display.take(ready())
    clock.now += 30
    display.take(attempted(CASES[0]))
    display.tick()
    display.tick()
    assert console.file.getvalue().splitlines() == [
        "gfx942: 1/4 cases, running on 1 device, about 1m30s left",
        "gfx950: 0/4 cases, the devices are starting",
    ]


@pytest.mark.parametrize(
    ("address", "status"), [("local", "the devices are starting"), ("auto", "waiting for a device in the cluster")]
)
def test_only_a_run_on_a_cluster_waits_for_a_device(address, status):
    console = Console(file=io.StringIO(), width=200)
    progress.Progress(plan_of(flags={"address": address}, gfx942=CASES), console).tick()
    assert console.file.getvalue() == f"gfx942: 0/4 cases, {status}\n"


def test_on_a_terminal_it_is_drawn_in_place():
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, _environ={"TERM": "xterm"})
    display = progress.Progress(plan_of(gfx942=CASES), console)
    display.take(ready())
    display.take(attempted(CASES[0]))
    display.close()
    assert "1/4 cases" in console.file.getvalue()
    assert "\x1b[2K" in console.file.getvalue()


def shown(world, monkeypatch, **options):
    """Return what the display printed for the world's whole run, with eleven seconds between events."""
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    world.run()
    console = Console(file=io.StringIO(), width=200, **options)
    display = progress.Progress(world.plan, console)
    for event in world.journal:
        clock.now += 11
        display.take(event)
        display.tick()
    display.close()
    return console.file.getvalue()


def retiming_world():
    (night := World(30, ["a/0"])).run()
    world = World(30, ["a/0"], time_s=lambda device, m: 2 if m < 4 else 1)
    return world.replan(baseline=replay_readings(night.plan, night.journal))


TERMINAL = {"force_terminal": True, "force_interactive": True, "_environ": {"TERM": "xterm"}}


@pytest.mark.parametrize("options", [{}, TERMINAL])
@pytest.mark.parametrize(
    ("world", "status"),
    [
        (retiming_world, "30/30 cases, took 3 more timings to check for slowdowns"),
        (
            lambda: World(1, ["a/0"], lambda device, m: True),
            "1/1 cases, 1 failed, ran failed cases 1 more time to find the cause",
        ),
        (
            lambda: World(2, ["a/0"], qualify=True, soak=5),
            "2/2 cases, the soak is in round 3 and has run 5 cases, about 0s of",
        ),
    ],
)
def test_work_after_the_last_case_is_shown_and_is_not_called_done(monkeypatch, world, status, options):
    text = shown(world(), monkeypatch, **options)
    assert (status in text, "done" in text) == (True, False), text


def test_the_log_follows_each_step_of_the_retiming(monkeypatch):
    *_, last = lines = list(dict.fromkeys(shown(retiming_world(), monkeypatch).splitlines()))
    assert last.endswith("took 3 more timings to check for slowdowns, took 5 timings to confirm speed cliffs")
    assert [line for line in lines if "cliffs" not in line][-4:] == [
        "gfx942: 30/30 cases, cases that seem slower may be timed again",
        "gfx942: 30/30 cases, took 1 more timing to check for slowdowns",
        "gfx942: 30/30 cases, took 2 more timings to check for slowdowns",
        "gfx942: 30/30 cases, took 3 more timings to check for slowdowns",
    ]


def test_a_run_of_builds_times_any_unclear_case_again_and_says_so(monkeypatch):
    faster = TimedWorld([Case(m=8, n=8, k=8)], lambda case, kernel: 2 - kernel.endswith("new"), builds=("old", "new"))
    assert list(dict.fromkeys(shown(faster, monkeypatch).splitlines()))[-3:] == [
        "cpu: 1/1 cases, cases whose change is unclear may be timed again",
        "cpu: 1/1 cases, took 1 more timing to settle the speeds",
        "cpu: 1/1 cases, took 2 more timings to settle the speeds",
    ]


def test_a_run_with_nothing_to_follow_says_done_once(monkeypatch):
    assert shown(World(3, ["a/0"]), monkeypatch).count("3/3 cases, done") == 1


def test_the_cases_that_a_bad_card_passed_are_to_do_again():
    console = Console(file=io.StringIO(), width=200)
    display = progress.Progress(plan_of(gfx942=CASES), console)
    blamed = DeviceBlamed(arch="gfx942", host="host", device="host/gfx942-0", case_id="", reason="failed")
    for event in (ready(0), ready(1), *map(attempted, CASES[:3]), attempted(CASES[3], Verdict.MISMATCH), blamed):
        display.take(event)
    display.tick()
    assert console.file.getvalue().splitlines()[-1].startswith("gfx942: 1/4 cases, 1 failed")
