import io
from types import SimpleNamespace

from rich.console import Console

from farm.report import progress
from tests.support.records import attempted, plan_of, planned, ready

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
        "gfx942: 1/4 cases, 1 device, about 1m30s left",
        "gfx950: 0/4 cases, waiting for a device",
    ]


def test_on_a_terminal_it_is_drawn_in_place():
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, _environ={"TERM": "xterm"})
    display = progress.Progress(plan_of(gfx942=CASES), console)
    display.take(ready())
    display.take(attempted(CASES[0]))
    display.close()
    assert "1/4 cases" in console.file.getvalue()
    assert "\x1b[2K" in console.file.getvalue()
