"""Writes the summary's notices that affect no verdict: known bugs that now pass, and flags that had no effect."""

from collections import defaultdict
from collections.abc import Iterator

from farm.base.text import count_of
from farm.gemm.archs import CPU
from farm.record.attempt import Verdict
from farm.record.ledger import Ledger
from farm.record.plan import Plan


def remarks(plan: Plan, ledger: Ledger, simulated: bool) -> Iterator[str]:
    yield from _bugs_now_passing(plan, ledger)
    yield from _idle_exclusions(plan, ledger)
    yield from _failures_only_counted(ledger)
    yield from _unmet_wishes(plan, ledger, simulated)


def _bugs_now_passing(plan: Plan, ledger: Ledger) -> Iterator[str]:
    covered: dict[str, list[bool]] = defaultdict(list)
    for arch, cases in ledger.planned.items() if plan.known_bugs else ():
        for planned in cases:
            for kernel in plan.kernels:
                attempt = ledger.deciding(arch, planned, kernel.name)
                if attempt and attempt.outcome.verdict.has_run:
                    for bug in ledger.bugs_covering(planned, attempt):
                        covered[f"{bug.source}: known bug {bug}"].append(attempt.outcome.verdict == Verdict.PASSED)
    for bug_text, passes in covered.items():
        if all(passes):
            yield f"{bug_text} may be fixed: it now passes in {count_of(len(passes), 'case')}, and fails in none"


def _unmet_wishes(plan: Plan, ledger: Ledger, simulated: bool) -> Iterator[str]:
    """Yield a sentence for each thing that the flags or the files asked for and the run did not do."""
    request = plan.request
    cases = [(arch, planned) for arch in ledger.planned for planned in ledger.planned[arch]]
    if floors := [(arch, planned.hints) for arch, planned in cases if planned.hints.floor_tflops]:
        if not request.enforce_floors:
            yield f"the speed floors of {count_of(len(floors), 'case')} apply only with --enforce-floors"
        elif simulated or request.no_timing or any(arch == CPU or not hints.timed for arch, hints in floors):
            yield "speed floors apply only to cases that are timed on a real GPU"
    elif request.enforce_floors:
        yield "--enforce-floors had nothing to enforce: no case has a speed floor"
    if request.graph and (simulated or CPU in ledger.planned):
        yield "--graph applies only to real GPUs"
    if skipped := sum(planned.failed_recently and ledger.is_left_out(arch, planned) for arch, planned in cases):
        yield f"the budget ran out before {count_of(skipped, 'case')} that failed in recent runs"


def _failures_only_counted(ledger: Ledger) -> Iterator[str]:
    for arch, hunt in ledger.hunts.items():
        kept = sum(one.is_hunted for one in ledger.tried[arch])
        if (more := sum(counts.failed for counts in hunt.by_kernel.values()) - kept) > 0:
            yield f"{arch}: the hunt only counted {count_of(more, 'more failure')} like those that the findings list"


def _idle_exclusions(plan: Plan, ledger: Ledger) -> Iterator[str]:
    for pattern in plan.request.exclude_device:
        if not any(device.is_named_by(pattern) for device in ledger.devices.values()):
            yield f"--exclude-device {pattern} matched no device of this run"
