"""Prints the answer of `farm history`: either the overview, or the trend of one case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import cast

from rich.console import Console
from rich.text import Text

from farm.base.text import count_of, one_line, time_text
from farm.report import wording
from farm.report.console import print_table
from farm.report.html.changes import percent_text
from farm.results.history.types import Breakage, CaseHistory, History, RunLabel, Slowdown, Step

_MAX_ROWS = 8
_MAX_EVENTS = 12
_MAX_DRIFTS = 20
_MAX_POINTS = 14
_MAX_CASES_WITH_POINTS = 3
_SPARK_WIDTH = 60

_CULPRITS = {
    "machine": "the machine was slow",
    "software": "the software was slow",
    "unknown": "farm cannot tell a slow machine from slow software",
}

Row = tuple[object, ...]


def print_history(history: History, console: Console, *, is_overview: bool) -> None:
    first, last = history.runs[0], history.runs[-1]
    span = f"{count_of(len(history.runs), 'run')} from {first.started_at:%Y-%m-%d} to {last.started_at:%Y-%m-%d}"
    against = f"; baseline {_run_text(history.baseline)}" if history.baseline else ""
    _say(console, f"{span}; threshold {history.threshold_percent:g}%{against}", "bold")
    if history.simulated:
        _say(console, wording.SIMULATED, "yellow")
    _print_slowdowns(history, console)
    if is_overview:
        _print_overview(history, console)
    for case in () if is_overview else history.results:
        _print_case(case, history, console)
    console.print()
    for note in _notes(history):
        _say(console, f"Note: {note}")
    for folder, reason in history.skipped.items():
        _say(console, f"Skipped {folder}: {reason}", "yellow")
    if is_overview:
        _say(console, _headline(history), "bold")


def _say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(line[: len(line) - len(line.lstrip())] + one_line(line, limit=1000), style), soft_wrap=True)


def _run_text(run: RunLabel) -> str:
    return f"{run.run_id} ({run.tag})" if run.tag else run.run_id


def _when_text(event: Step | Breakage | Slowdown) -> str:
    return f"on {event.run.started_at:%Y-%m-%d}, in run {_run_text(event.run)}"


def _environment_text(event: Step | Breakage | Slowdown) -> str:
    changes = [f"{one.key} {one.base or 'unset'} -> {one.new or 'unset'}" for one in event.environment]
    return f"changed since {_run_text(event.previous_run)}: {'; '.join(changes) or 'nothing that farm records'}"


def _headline(history: History) -> str:
    counts = {
        "began to fail": sum(case.breakage is not None for case in history.results),
        "changed speed in a sudden step": sum(
            any(trend.lasting_steps for trend in case.trends) for case in history.results
        ),
        "drifted gradually": sum(any(trend.drift for trend in case.trends) for case in history.results),
    }
    found = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    cases = count_of(history.cases, "case")
    if not (going := [one for one in history.slowdowns if one.ended_in is None]):
        return f"Of {cases}, {found or 'none was found to change speed or begin to fail'}."
    worst = max(going, key=lambda one: one.ratio)
    since = f"in run {_run_text(worst.run)}, and have not recovered: {_CULPRITS[worst.culprit]}"
    slow = f"Most cases of {worst.kernel} on {worst.arch} began to take {worst.ratio:.2f}x as long {since}."
    return f"{slow} Of {cases}, {found}." if found else slow


def _notes(history: History) -> Iterator[str]:
    for culprit in ("machine", "unknown"):
        if past := [one for one in history.slowdowns if one.ended_in and one.culprit == culprit]:
            latest = ", ".join(f"{one.run.run_id} on {one.arch} ({percent_text(one.ratio)})" for one in past[-3:])
            spells = count_of(len(past), "spell")
            yield f"{_CULPRITS[culprit]} in {spells} of most cases being slow, now over; most recently {latest}"
    if slow := {one.run for one in history.slow_runs}:
        yield f"the search for steps and drift left out {count_of(len(slow), 'run')} in which most cases were slow"
    yield from history.notices


def _print_slowdowns(history: History, console: Console) -> None:
    """Print the slowdowns that go on, and then the software's that ended, each with the latest first."""
    shown = [one for one in reversed(history.slowdowns) if one.ended_in is None or one.culprit == "software"]
    for one in sorted(shown, key=lambda one: one.ended_in is not None)[:_MAX_EVENTS]:
        end = f"it ended with run {_run_text(one.ended_in)}" if one.ended_in else "it has not ended"
        title = f"Most cases of {one.kernel} got slower on {one.arch} {_when_text(one)}"
        console.print()
        _say(console, title, "bold red" if one.culprit == "software" and not one.ended_in else "bold yellow")
        _say(console, f"they took {one.ratio:.2f}x as long; after {count_of(one.runs, 'slow run')}, {end}")
        _say(console, f"{_CULPRITS[one.culprit]}: {one.evidence}")
        _say(console, _environment_text(one))
    if len(shown) > _MAX_EVENTS:
        _say(console, f"and {count_of(len(shown) - _MAX_EVENTS, 'more slowdown')}, in --json")


def _print_rows(console: Console, header: Sequence[str], rows: Sequence[Row], limit: int) -> None:
    print_table(console, header, rows[:limit])
    if len(rows) > limit:
        _say(console, f"and {len(rows) - limit:,} more, in --json")


def _print_overview(history: History, console: Console) -> None:
    """Print the changes grouped by the run in which they appeared: new failures first, and then the latest first."""
    events: dict[tuple[RunLabel, str, str, object], list[tuple[CaseHistory, Step | Breakage]]] = defaultdict(list)
    for case in history.results:
        own: list[Step | Breakage | None] = [step for trend in case.trends for step in trend.lasting_steps]
        for event in filter(None, [*own, case.breakage]):
            what = "began to fail" if isinstance(event, Breakage) else "got slower" if event.ratio > 1 else "got faster"
            events[event.run, case.arch, what, event.environment].append((case, event))
    ordered = sorted(events, key=lambda key: (key[2] == "began to fail", key[0].started_at), reverse=True)
    for key in ordered[:_MAX_EVENTS]:
        members, (_, arch, what, _) = sorted(events[key], key=lambda pair: -_size(pair[1])), key
        title = f"{count_of(len(members), 'case')} {what} on {arch} {_when_text(members[0][1])}"
        console.print()
        _say(console, title, "bold green" if what == "got faster" else "bold red")
        _say(console, _environment_text(members[0][1]))
        header = ("verdict", "earlier failures") if what == "began to fail" else ("change in time", "before", "after")
        rows = [(case.case_id, case.title, case.kernel, *_cells(event)) for case, event in members]
        _print_rows(console, ("id", "case", "kernel", *header), rows, _MAX_ROWS)
    if rest := sum(len(events[key]) for key in ordered[_MAX_EVENTS:]):
        _say(console, f"and {count_of(rest, 'more change')} on other nights, in --json")

    drifts = [(trend.drift, case, trend) for case in history.results for trend in case.trends if trend.drift]
    if drifts:
        console.print()
        _say(console, f"{count_of(len(drifts), 'case')} drifted from {_base_text(history)}", "bold yellow")
        rows = [
            (case.case_id, case.title, case.arch, case.kernel, percent_text(drift), time_text(trend.time_s))
            for drift, case, trend in sorted(drifts, key=lambda found: -found[0])
        ]
        _print_rows(console, ("id", "case", "arch", "kernel", "change in time", "recent time"), rows, _MAX_DRIFTS)


def _base_text(history: History) -> str:
    return "the baseline" if history.baseline else "the first runs"


def _size(event: Step | Breakage) -> float:
    return max(event.ratio, 1 / event.ratio) if isinstance(event, Step) else 0


def _verdict_text(event: Breakage) -> str:
    return f"{event.verdict}" + f", now {event.latest_verdict}" * (event.latest_verdict != event.verdict)


def _cells(event: Step | Breakage) -> Row:
    if isinstance(event, Breakage):
        return _verdict_text(event), event.earlier_failures
    return percent_text(event.ratio), time_text(event.before_s), time_text(event.after_s)


def _print_case(case: CaseHistory, history: History, console: Console) -> None:
    console.print()
    _say(console, f"{case.title} [{case.case_id}] on {case.arch} with {case.kernel}", "bold")
    for place, trend in enumerate(case.trends):
        against = f", {percent_text(trend.ratio)} against {_base_text(history)}" if trend.ratio else ""
        units = count_of(cast(int, trend.likeness["compute_units"]), "compute unit")
        device = f"{trend.likeness['model']} ({units})"
        latest = f"the median of the latest runs is {time_text(trend.time_s)}"
        _say(console, f"  {device}, {count_of(trend.runs, 'run')}: {latest}{against}")
        times_s = [point.time_s for point in case.points if point.trend == place and point.time_s]
        _say(console, f"  {_sparkline(times_s, history.threshold_percent, plain=console.options.ascii_only)}")
        for step in trend.steps:
            size = "{} ({} to {})".format(*_cells(step))
            style = "" if step.undone else "red" if step.ratio > 1 else "green"
            _say(console, f"  the time stepped by {size} {_when_text(step)}{' (temporary)' * step.undone}", style)
            _say(console, f"    {_environment_text(step)}")
        if trend.drift:
            apart = ", not counting the steps" * bool(trend.steps)
            _say(
                console,
                f"  the time drifted by {percent_text(trend.drift)} from {_base_text(history)}{apart}",
                "yellow",
            )
        elif not trend.steps:
            noise = "there are too few runs to tell" if trend.noise is None else f"runs vary by about {trend.noise:.1%}"
            _say(console, f"  no change in speed was found; {noise}")
    if case.breakage:
        _say(console, f"  began to fail ({_verdict_text(case.breakage)}) {_when_text(case.breakage)}", "red")
        _say(console, f"    {_environment_text(case.breakage)}")
    if len(history.results) <= _MAX_CASES_WITH_POINTS:
        rows = [
            (
                _run_text(one.run),
                one.verdict,
                time_text(one.time_s) if one.time_s else "",
                one.device or "",
                f"most cases were slow: {_CULPRITS[one.slowed_by]}" if one.slowed_by else "",
            )
            for one in reversed(case.points)
        ]
        _print_rows(console, ("run", "verdict", "time", "device", ""), rows, _MAX_POINTS)
    elif not case.trends:
        verdicts = Counter(point.verdict for point in case.points).most_common()
        _say(console, "  never timed: " + ", ".join(f"{verdict} in {count_of(n, 'run')}" for verdict, n in verdicts))


def _sparkline(times_s: Sequence[float], threshold_percent: float, *, plain: bool) -> str:
    """Draw the times as one line of bars. The scale spans at least twice the threshold, so a quiet case looks flat."""
    marks = "_.-=+*#@" if plain else "".join(map(chr, range(0x2581, 0x2589)))
    width = min(len(times_s), _SPARK_WIDTH)
    shown = [median(times_s[at * len(times_s) // width : (at + 1) * len(times_s) // width]) for at in range(width)]
    low = min(shown)
    height = max(max(shown) - low, low * max(threshold_percent, 1) / 50)
    line = "".join(marks[round((time_s - low) / height * (len(marks) - 1))] for time_s in shown)
    return f"{line}  {time_text(low)} to {time_text(max(shown))}, oldest first"
