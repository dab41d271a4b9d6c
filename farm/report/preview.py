"""What `--dry-run` prints: the plan, by arch and kernel."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from farm.model.archs import CPU, is_arch
from farm.model.plan import Plan
from farm.model.problem import Problem
from farm.model.text import count_of, one_line, size_text
from farm.report.console import print_table


def print_plan(plan: Plan, notices: Sequence[str], console: Console) -> None:
    rows = []
    reasons: Counter[tuple[str, str]] = Counter()
    for arch in plan.archs:
        for kernel in plan.kernels:
            cases = [planned.case for planned in arch.cases if kernel.name not in planned.unsupported]
            reasons.update((arch.arch, why) for planned in arch.cases if (why := planned.unsupported.get(kernel.name)))
            problems = (Problem(case, arch.arch if is_arch(arch.arch) else CPU) for case in cases)
            largest = size_text(max((problem.footprint_bytes for problem in problems), default=0))
            work = f"{sum(case.flops for case in cases) / 1e9:,.1f}"
            name = arch.arch + " (simulated)" * plan.simulated
            rows.append((name, kernel.name, len(cases), len(arch.cases) - len(cases), work, largest))
    print_table(console, ("arch", "kernel", "to run", "unsupported", "GFLOP", "largest case"), rows)
    lines = [f"{arch}: {count_of(count, 'case')} unsupported: {why}" for (arch, why), count in reasons.items()]
    for line in (*lines, *(f"note: {notice}" for notice in notices), "Dry run: nothing was started."):
        console.print(one_line(line, limit=1000), soft_wrap=True)
