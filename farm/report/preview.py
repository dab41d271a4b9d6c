"""Prints the plan for `--dry-run`: the counts by arch and kernel, the largest cases, and why some cannot run."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

from rich.console import Console

from farm.base.defaults import LOCAL
from farm.base.errors import ExitCode
from farm.base.text import count_of, duration_text, one_line, size_text
from farm.gemm.archs import KNOWN_ARCHS, advice_on_arch, is_arch
from farm.gemm.capacity import capacity_of
from farm.gemm.problem import footprint_bytes_of
from farm.record.plan import ArchPlan, Plan, PlannedCase
from farm.report.console import print_table

_MAX_CASES = 20
_MAX_REASONS = 10


def print_plan(plan: Plan, notices: Sequence[str], console: Console) -> None:
    lines = _print_cases(plan, console) if plan.suites else []
    notes = [f"note: {notice}" for notice in (*notices, *_unknown_archs(plan))]
    for line in (*lines, *_hunt(plan), *notes, *_warnings(plan), "Dry run: nothing was started."):
        console.print(one_line(line, limit=1000), soft_wrap=True)


def _print_cases(plan: Plan, console: Console) -> list[str]:
    """Print the tables of the suites' cases, and return the lines that follow them."""
    rows = []
    largest: dict[str, tuple[int, PlannedCase]] = {}  # by case id, those that are among the largest of some arch
    for arch in plan.archs:
        memory = [footprint_bytes_of(planned.case) for planned in arch.cases]
        for number in sorted(heapq.nlargest(_MAX_CASES, range(len(memory)), key=memory.__getitem__)):
            largest[arch.cases[number].case.case_id] = memory[number], arch.cases[number]
        for kernel in plan.kernels:
            runs = [kernel.name not in planned.unsupported for planned in arch.cases]
            most = size_text(max(compress(memory, runs), default=0))
            work = f"{sum(planned.case.flops for planned in compress(arch.cases, runs)) / 1e9:,.1f}"
            name = arch.arch + " (simulated)" * plan.simulated
            rows.append((name, kernel.name, sum(runs), len(runs) - sum(runs), work, most))
    print_table(console, ("arch", "kernel", "to run", "unsupported", "GFLOP", "memory of the largest case"), rows)

    shown = dict(heapq.nlargest(_MAX_CASES, largest.items(), key=lambda item: item[1][0]))
    by_arch = {
        arch.arch: {case_id: planned for planned in arch.cases if (case_id := planned.case.case_id) in shown}
        for arch in plan.archs
    }
    console.print()
    print_table(
        console,
        ("case id", "case", "memory", *(arch.arch for arch in plan.archs)),
        (
            (
                case_id,
                _title(planned),
                size_text(memory_bytes),
                *(_support_text(plan, arch, there.get(case_id)) for arch, there in by_arch.items()),
            )
            for case_id, (memory_bytes, planned) in shown.items()
        ),
    )
    others = _count_distinct(plan) - len(shown)
    more = [f"and {count_of(others, 'smaller case')}: `farm cases` lists them all"]
    reasons = [line for arch in plan.archs for line in _reasons(arch)]
    return [*more * bool(others), "", *reasons]


def _count_distinct(plan: Plan) -> int:
    if len(plan.archs) == 1:  # an arch has each case once
        return len(plan.archs[0].cases)
    return len({planned.case.case_id for arch in plan.archs for planned in arch.cases})


def _hunt(plan: Plan) -> Iterator[str]:
    if hunt_s := plan.request.hunt:
        archs = ", ".join(arch.arch + " (simulated)" * plan.simulated for arch in plan.archs)
        kernels = ", ".join(kernel.name for kernel in plan.kernels)
        when = "After the suites, the run" if plan.suites else "The run"
        yield f"{when} would hunt for {duration_text(hunt_s)} on {archs} with {kernels}."


def _unknown_archs(plan: Plan) -> Iterator[str]:
    """Yield a note for each arch that may be a typo. A dry run asks no device, so nothing else would show one."""
    for arch in plan.archs:
        if is_arch(arch.arch) and arch.arch not in KNOWN_ARCHS:
            yield f"{arch.arch} is no arch that farm knows; {advice_on_arch(arch.arch)}"


def _warnings(plan: Plan) -> Iterator[str]:
    for arch in plan.archs if plan.suites else ():
        if not any(map(plan.kernels_to_run, arch.cases)):
            why = "every case is unsupported" if arch.cases else "the suites have no case for it"
            yield f"warning: {arch.arch} has nothing to run, as {why}; the real run would exit {ExitCode.INCOMPLETE:d}"


def _title(planned: PlannedCase) -> str:
    label = planned.case.label
    return label if planned.name == label else f"{planned.name}: {label}"


def _support_text(plan: Plan, arch: str, planned: PlannedCase | None) -> str:
    if planned is None:
        return "-"
    if not (kernels := plan.kernels_to_run(planned)):
        return "unsupported"
    text = "runs" if len(kernels) == len(plan.kernels) else "only " + ", ".join(kernels)
    is_memory_known = plan.simulated or capacity_of(arch, runs_here=plan.request.address == LOCAL)
    return text if is_memory_known else f"{text} if it fits"


def _reasons(arch: ArchPlan) -> Iterator[str]:
    """Yield why cases are unsupported, the commonest reason first.

    Imported fields that PyTorch cannot express are counted by name, whatever their values.
    """
    reasons = Counter(
        re.sub(r"=[^,]*", "", why) if planned.case.foreign else why
        for planned in arch.cases
        if planned.unsupported
        for why in dict.fromkeys(planned.unsupported.values())
    )
    for why, count in reasons.most_common(_MAX_REASONS):
        yield f"{arch.arch}: {count_of(count, 'case')} unsupported: {why}"
    if len(reasons) > _MAX_REASONS:
        yield f"{arch.arch}: and {count_of(len(reasons) - _MAX_REASONS, 'rarer reason')}"
