"""Prints the steps and the answer of `farm bisect`."""

from rich.console import Console

from farm.base.text import one_line
from farm.launch.bisection import Bisection, Step
from farm.report.comparison import change_rows
from farm.report.console import print_titled

_MAX_REGRESSIONS = 10


def step_line(step: Step) -> str:
    verdict = (
        "cannot start, and is stepped over"
        if step.verdict == "cannot_start"
        else f"is {step.verdict} against {step.base}"
    )
    run = f" (run {step.run_id})" * bool(step.run_id)
    return one_line(f"{step.value} {verdict}: {step.reason}{run}", limit=1000)


def print_bisection(bisection: Bisection, console: Console) -> None:
    print_titled(console, change_rows("Regressions", bisection.regressions), _MAX_REGRESSIONS)
    if bisection.run_id:
        console.print(f"To see them in full: farm show {bisection.run_id}", soft_wrap=True)
    if bisection.first_bad is not None:
        line = f"FIRST BAD: {bisection.key}={bisection.first_bad}, after {bisection.last_good}; {bisection.reason}"
    else:
        among = f"; the first bad value is one of {', '.join(bisection.candidates)}" * bool(bisection.candidates)
        line = f"NOT FOUND: {bisection.reason}{among}"
    console.print(one_line(line, limit=4000), style="bold", soft_wrap=True)
