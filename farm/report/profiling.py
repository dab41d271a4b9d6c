"""Words what `--counters` found on a CPU, and gives the profiler's command that counts the same case on a GPU."""

import re
import shlex
from collections.abc import Iterator, Mapping

from farm.gemm.archs import CPU
from farm.record.counters import COUNTERS
from farm.results.summary.types import Result, Summary

_AMD_COUNTERS = ("GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_INSTS_VALU", "SQ_WAIT_INST_ANY")  # these fit in one pass
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*")


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def counters_text(counters: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {count_text(count)}" for name, count in counters.items())


def counter_notes(summary: Summary) -> Iterator[str]:
    """Yield what a run with `--counters` could not count, and how to count it."""
    if not (summary.request and summary.request.counters):
        return
    timed = [result for result in summary.results if result.timing]
    readings = [one.timing.counters or {} for one in timed if one.timing and not _is_on_a_gpu(one)]
    if missing := [name for name in COUNTERS if readings and not any(name in reading for reading in readings)]:
        why = "a virtual machine or a container often hides them, and kernel.perf_event_paranoid may forbid them"
        yield f"--counters could not read {', '.join(missing)}; {why}"
    if slowest := max(filter(_is_on_a_gpu, timed), key=lambda one: one.time_s or 0, default=None):
        command = profiler_command(summary.run_id, slowest)
        yield f"a GPU's counters need its profiler; `farm show --case` gives each case's command, such as: {command}"


def profiler_command(run: object, result: Result) -> str | None:
    """Return the shell command that writes a script of a case that was timed on a GPU, and profiles it."""
    if not (result.timing and _is_on_a_gpu(result)):
        return None
    script, output = f"case_{result.case_id}.py", f"counters_{result.case_id}"
    where = ["--arch", result.arch, "--kernel", result.kernel]
    write = ["farm", "repro", str(run), result.case_id, *where, "--out", script]
    # The script also computes a reference, whose kernels are of no interest.
    names = result.trace.device_kernels if result.trace else ()
    only = "|".join(dict.fromkeys(filter(None, map(_function_name, names))))
    if result.arch.startswith("gfx"):
        profile = ["rocprofv3", "--pmc", *_AMD_COUNTERS, *["--kernel-include-regex", only] * bool(only)]
        profile += ["--output-format", "csv", "-d", output, "--"]
    else:
        profile = ["ncu", "--set", "full", *["--kernel-name", f"regex:{only}"] * bool(only), "-o", output]
    return f"{shlex.join(write)} && {shlex.join([*profile, 'python', script])}"


def _is_on_a_gpu(result: Result) -> bool:
    return result.arch != CPU and not result.simulated


def _function_name(device_kernel: str) -> str | None:
    """Return a kernel's name without its type, its namespaces and its arguments, which is what both profilers match."""
    qualified = re.split(r"[<(]", device_kernel.replace("(anonymous namespace)", ""))[0]
    words = _PLAIN_NAME.findall(qualified)
    return words[-1] if words and not device_kernel.startswith(("Memcpy", "Memset")) else None
