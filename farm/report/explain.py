"""All that is known about one result, for `farm show RUN --case CASE`."""

from farm.model.summary import Result
from farm.model.text import printable
from farm.report.wording import blame_text, speed_text


def explain(result: Result) -> str:
    trace, timing, report = result.trace, result.timing, result.validation
    facts = {
        "verdict": result.verdict + " (simulated)" * result.simulated,
        "reason": result.reason,
        "blame": blame_text(result),
        "attempts": ", ".join(
            f"{at} {count.failed} failed and {count.passed} passed" for at, count in result.attempts.items()
        ),
        "kernels": result.agreement,
        "defined at": result.source,
        "ran on": result.device,
        "time": timing
        and f"{timing.median_s * 1e6:,.1f} us, {speed_text(result.tflops)}, median of {len(timing.samples_s)}"
        + " (composed of several calls)" * result.composed,
        "device kernels": trace and ", ".join(trace.device_kernels),
        "fell back": trace and trace.fell_back,
        "warnings": trace and "; ".join(trace.warnings),
    }
    lines = [f"{result.title} [{result.case_id}] on {result.arch} with {result.kernel}"]
    lines += [f"  {label}: {value}" for label, value in facts.items() if value]
    story = [text for text in (None if report is None else str(report), result.log) if text]
    return printable("\n\n".join(["\n".join(lines), *story]) + "\n")
