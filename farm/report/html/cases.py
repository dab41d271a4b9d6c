"""Prepares the data for the table of cases. The page holds it as JSON, and cases.js draws one screenful at a time."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from pydantic_core import to_json

from farm.base.text import count_of, one_line, printable, time_text
from farm.gemm.dtypes import DType
from farm.report.comparison import clues
from farm.report.findings.wording import cause_of
from farm.report.html.changes import OTHER_BITS
from farm.report.html.commands import Commands
from farm.report.html.parts import FAILED, REGRESSION, TONES
from farm.report.html.problems import Problem, blame_text
from farm.report.profiling import counters_text
from farm.results.compare.types import CaseChange, Comparison
from farm.results.summary.types import Result, Summary

_MAX_TEXT = 1000
_SHAPE_WORDS = (*get_args(DType), "NN", "NT", "TN", "TT")  # a search matches these only as a whole


def table_json(summary: Summary, comparison: Comparison | None, groups: Sequence[Problem], commands: Commands) -> str:
    """Return the table as JSON, column by column.

    A text column holds each distinct value once, and an index per row. A column that is empty is left out.
    """
    compared = {(one.case_id, one.arch, one.kernel): one for one in (comparison.results if comparison else ())}
    pairs: list[tuple[Result | None, CaseChange | None]] = [
        (result, compared.pop((result.case_id, result.arch, result.kernel), None)) for result in summary.results
    ]
    pairs += [(None, change) for change in compared.values()]  # only the baseline had these
    cases = [result or change for result, change in pairs]
    results = [result for result, _ in pairs]
    changes = [change for _, change in pairs]
    cliffs = {(one.case_id, one.arch, one.kernel) for one in summary.cliffs}
    group_of = {id(result): group.name for group in groups for result in group.members}
    offered = [commands.of_a_row(result) if result else ((), (), ()) for result in results]
    columns = {
        # Links choose rows by these, so they are neither cut nor tidied.
        **{key: _words([getattr(case, key) for case in cases], printable) for key in ("case_id", "arch", "kernel")},
        "suite": _words([case and case.suites for case in cases], printable),
        "problem": _words([one and (_problem(one) or group_of.get(id(one))) for one in results], printable),
        **{key: _words([getattr(case, key) for case in cases]) for key in ("name", "label")},
        **{
            key: _words([result and getattr(result, key) for result in results])
            for key in ("device", "reason", "source", "agreement")
        },
        **{
            key: [result and _rounded(getattr(result, key)) for result in results]
            for key in ("time_s", "tflops", "gbps", "roofline_share")
        },
        # Each of these two has the word itself, and then the menu's wider choice if that covers it.
        "verdict": _words([one and (one.verdict, *[FAILED] * one.verdict.is_failure) for one in results]),
        "change": _words([one and (one.change_text, *[REGRESSION] * one.is_regression) for one in changes]),
        "calls": [result and result.calls for result in results],
        "spread": [_rounded(result.timing.spread) if result and result.timing else None for result in results],
        "cause": _words([result and cause_of(result) for result in results]),
        "blame": _words([result and blame_text(result) for result in results]),
        "mark": _words([result and _marks(result, change, cliffs) for result, change in pairs]),
        "timing": _words([result and _timing_text(result) for result in results]),
        "counters": _words([one and one.timing and counters_text(one.timing.counters or {}) for one in results]),
        "device_kernels": _words([result and result.trace and result.trace.device_kernels for result in results]),
        **{
            key: _words([three[place] for three in offered], printable)
            for place, key in enumerate(("repro", "profile", "show"))
        },
        "change_reason": _words([change and change.reason for change in changes]),
        "clues": _words([change and "; ".join(clues(change)) for change in changes]),
        "base_kernels": _words([change and change.base_device_kernels for change in changes]),
        "base_time_s": [change and _rounded(change.base_time_s) for change in changes],
        "new_time_s": [change and _rounded(change.new_time_s) for change in changes],
        "ratio": [change and _rounded(change.ratio) for change in changes],
        "interval": [change and change.interval and [*map(_rounded, change.interval)] for change in changes],
    }
    used = {key: one for key, one in columns.items() if any(one["words"] if isinstance(one, dict) else one)}
    tones = {FAILED: "bad", REGRESSION: "bad", **TONES}
    table = {"rows": len(pairs), "tones": tones, "shapeWords": _SHAPE_WORDS, "columns": used}
    # Escaping "<" keeps any text from ending the script element that holds the JSON.
    return to_json(table, inf_nan_mode="null").decode().replace("<", "\\u003c")


def _line(text: str) -> str:
    return one_line(text, _MAX_TEXT)


def _words(values: Sequence[Any], shown: Callable[[str], str] = _line) -> dict[str, list[Any]]:
    places: dict[Any, int] = {}
    at = [places.setdefault(value or None, len(places)) for value in values]
    return {"words": [[*map(shown, one)] if isinstance(one, tuple) else one and shown(one) for one in places], "at": at}


def _rounded(value: float | None) -> float | None:
    return value and float(f"{value:.5g}")


def _problem(result: Result) -> str | None:
    return f"finding {result.finding}" if result.finding else result.known_bug


def _marks(result: Result, change: CaseChange | None, cliffs: set[tuple[str, str, str]]) -> tuple[str, ...]:
    """Return the labels which warn that a result's time may not be what it seems, or which may explain it."""
    marks = {
        "composed": result.composed,
        "emulated": result.emulated,
        "launch-bound": result.timing and result.timing.launch_bound,
        "starved": result.timing and result.timing.starved,
        "fell back": result.trace and result.trace.fell_back,
        "cliff": (result.case_id, result.arch, result.kernel) in cliffs,
        OTHER_BITS: change and change.bits_changed,
        "another kernel": change and change.new_device_kernels,
    }
    return tuple(mark for mark, applies in marks.items() if applies)


def _timing_text(result: Result) -> str | None:
    if not (timing := result.timing):
        return None
    facts = {
        "samples": f"{len(timing.samples_s)}, each of {count_of(timing.launches_per_sample, 'launch')}",
        "reason for stopping": timing.stopped_by,
        "host time": timing.host_s and time_text(timing.host_s),
        "graph replay": timing.graph_s and time_text(timing.graph_s),
        "MHz": timing.telemetry and timing.telemetry.clock_mhz,
        "watts": timing.telemetry and timing.telemetry.power_w,
        "degrees C": timing.telemetry and timing.telemetry.temperature_c,
    }
    return "; ".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
