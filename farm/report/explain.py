"""Describes all that is known about one result or one finding, for `farm show RUN --case CASE`."""

from farm.base.errors import InputError
from farm.base.text import count_of, printable, time_text
from farm.record.attempt import Timing
from farm.report.findings.wording import Worded, cause_of, upstream_path, worded_findings
from farm.report.profiling import counters_text, profiler_command
from farm.report.wording import blame_text, speed_text
from farm.results.summary.types import Result, Summary

_STOPPED = {"steady": "; stopped once the time was steady", "budget": "; stopped when --time-budget ran out"}


def look_up(summary: Summary, wanted: str) -> tuple[list[Result], list[Worded]]:
    """Return the results and the findings that `--case` names.

    A finding goes by `finding-N`. If no planned case fits, it also goes by the id of any of its cases.
    """
    findings = worded_findings(summary)
    named = [one for one in findings if one.finding.result.name == wanted]
    try:
        return summary.results_for(wanted), named
    except InputError:
        named = named or [
            one
            for one in findings
            if wanted and any(known.startswith(wanted) for known in (one.finding.result.case_id, *one.finding.case_ids))
        ]
        if not named:
            raise
        return [], named


def explain_finding(worded: Worded) -> str:
    finding = worded.finding
    more = {"seed": finding.seed, "script": finding.repro, "for upstream": upstream_path(finding)}
    facts = (f"  {label}: {value}" for label, value in {**worded.facts, **more}.items() if value is not None)
    text = printable("\n".join([worded.title, *facts, "", "Its known-bug entry:", finding.known_bug]))
    return f"{text}\n{explain(finding.result)}"


def explain(result: Result, summary: Summary | None = None) -> str:
    """Describe a result. With its summary, also name the finding that explains it."""
    finding = None if summary is None else summary.finding_of(result)
    trace, timing, report = result.trace, result.timing, result.validation
    facts = {
        "verdict": result.verdict + " (simulated)" * result.simulated + " (emulated)" * result.emulated,
        "reason": result.reason,
        "cause": cause_of(result),
        "finding": finding and f"{finding.result.name} ({finding.result.label}); trigger: {finding.trigger}",
        "blame": blame_text(result),
        "attempts": ", ".join(
            f"{count.failed} failed and {count.passed} passed on {device}" for device, count in result.attempts.items()
        ),
        "kernels": result.agreement,
        "defined at": result.source,
        "ran on": result.device,
        **(_speed_facts(result, timing) if timing else {}),
        "to profile it": summary is not None and profiler_command(summary.run_id, result),
        "device kernels": trace and ", ".join(trace.device_kernels),
        "fell back": trace and trace.fell_back,
        "warnings": trace and "; ".join(trace.warnings),
    }
    lines = [f"{result.title} [{result.case_id}] on {result.arch} with {result.kernel}"]
    lines += [f"  {label}: {value}" for label, value in facts.items() if value]
    details = [text for text in (None if report is None else str(report), result.log) if text]
    return printable("\n\n".join(["\n".join(lines), *details]) + "\n")


def _speed_facts(result: Result, timing: Timing) -> dict[str, str | None]:
    share = f", {result.roofline_share:.0%} of the roofline" if result.roofline_share else ""
    spread = f", spread {timing.spread:.1%}" if timing.spread is not None else ""
    stop = _STOPPED.get(timing.stopped_by or "", "")
    sensors = zip(timing.telemetry.model_dump().values(), ("MHz", "W", "C"), strict=True) if timing.telemetry else ()
    return {
        "time": f"{time_text(timing.median_s)}, {speed_text(result.tflops)}, {result.gbps or 0:,.1f} GB/s{share}"
        + " (composed of several calls)" * result.composed,
        "samples": f"{len(timing.samples_s)}, each of {count_of(timing.launches_per_sample, 'launch')}{spread}{stop}",
        "host time": time_text(timing.host_s) + " (launch-bound)" * timing.launch_bound if timing.host_s else None,
        "graph replay": time_text(timing.graph_s) if timing.graph_s else None,
        "counts for one launch": counters_text(timing.counters or {}),
        "sensors": ", ".join(f"{value:,.0f} {unit}" for value, unit in sensors if value),
    }
