"""This module defines the flags that `farm submit` and `farm qualify` share.

Each flag but `--pushgateway` sets a field of `farm.record.request.Request`.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from farm.base import defaults
from farm.cli.options import (
    Duration,
    Percent,
    address_option,
    exclude_device_option,
    pushgateway_option,
    runs_dir_option,
    wait_option,
    workers_option,
)
from farm.cli.suite_options import filter_option, include_option, set_option

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

strict_option = click.option(
    "--strict",
    is_flag=True,
    help="Also exit with 3 if a kernel ran nothing on an arch, a build did not load its own libraries, or a "
    "comparison could judge fewer than half of its timed cases.",
)
_OPTIONS = (
    click.option(
        "--suite",
        "suites",
        multiple=True,
        metavar="SUITE",
        help="Run this suite: a built-in name, a file in any format that farm reads, or a folder. Repeatable.",
    ),
    include_option,
    filter_option,
    set_option,
    click.option("--tag", metavar="NAME", help="Name the run. Reports show the name, and it can stand for the id."),
    click.option(
        "--arch",
        "archs",
        multiple=True,
        metavar="A[,A...]",
        help="Run on these archs or families, such as gfx942, navi4, 'gfx11*', sm90 or cpu. [default: every GPU, or "
        "the CPU if there is none]",
    ),
    click.option(
        "--kernel",
        "kernels",
        multiple=True,
        metavar="KERNEL",
        help="The code under test: FILE.py:FUNCTION, MODULE:FUNCTION, LIBRARY.so:FUNCTION, cblas:LIBRARY, compile, "
        "or one of torch, hipblaslt, rocblas, ck, cublas, cublaslt, tunableop, onednn and native. "
        "Repeatable. [default: torch]",
    ),
    click.option(
        "--takes",
        multiple=True,
        metavar="KIND[,KIND]",
        help="Also give your own kernels these kinds of case: offsets, strides, separate_c, extremes, silu, "
        "blocks, groups, weights.",
    ),
    address_option,
    click.option(
        "--simulate", is_flag=True, help="Start a Ray cluster on this machine, whose CPUs stand in for the archs."
    ),
    workers_option,
    wait_option,
    click.option("--out", type=click.Path(path_type=Path), help="The run folder. [default: RUNS_DIR/RUN_ID]"),
    runs_dir_option,
    pushgateway_option,
    click.option(
        "--timeout",
        type=Duration(),
        help=f"Stop an attempt after this long. [default: {defaults.TIMEOUT_S:.0f}s, and more for a large case]",
    ),
    click.option("--seed", type=int, default=defaults.SEED, help="This seed and a case's id decide the case's inputs."),
    click.option(
        "--max-elements-to-check",
        type=click.IntRange(min=0),
        metavar="N",
        default=defaults.MAX_ELEMENTS_TO_CHECK,
        help="Recompute this many elements of each output on the host; 0 means all of them.",
    ),
    click.option(
        "--repeat",
        type=click.IntRange(0, 10**9),
        metavar="N",
        default=defaults.REPEAT,
        help="Launch each case N more times and compare with the first launch. Raise it to find rare errors.",
    ),
    click.option(
        "--full-reference",
        type=click.Choice(["auto", "always", "on-failure"]),
        default="auto",
        is_flag=False,
        flag_value="always",
        help="Choose when to recompute the whole output in float64. 'auto' does so wherever it is cheap, and the "
        "flag without a value means 'always'.",
    ),
    click.option("--guard-pages", is_flag=True, help="On a CPU, end each operand at a page that faults when touched."),
    click.option("--no-trace", is_flag=True, help="Do not record the names of the device kernels."),
    click.option("--no-timing", is_flag=True, help="Check the cases without timing them."),
    click.option(
        "--samples",
        type=click.IntRange(1, 100_000),
        metavar="N",
        help="Take N timing samples of each case. [default: until their median is steady]",
    ),
    click.option(
        "--time-budget",
        type=Duration(),
        default=defaults.TIME_BUDGET_S,
        show_default=False,
        help="Take fewer timing samples rather than spend longer than this on one case. "
        f"[default: {defaults.TIME_BUDGET_S:g}s]",
    ),
    click.option(
        "--rotating",
        type=click.IntRange(0, 2**20),
        metavar="MIB",
        help="While timing, rotate through this many MiB of copies of the operands; 0 leaves them in the cache. "
        f"[default: {defaults.ROTATING_MIB}]",
    ),
    click.option("--graph", is_flag=True, help="On a GPU, also time each case by graph replay, without host overhead."),
    click.option(
        "--counters",
        is_flag=True,
        help="On a CPU, count each timed case's cycles, misses and stalls. For a GPU, print a profiler's command.",
    ),
    click.option("--enforce-floors", is_flag=True, help="On a real GPU, fail a case that is under its speed floor."),
    strict_option,
    click.option("--pts", is_flag=True, help="Also write hipblaslt-perf's CSV for each suite, in the run folder."),
    click.option(
        "--known-bugs",
        multiple=True,
        metavar="FILE",
        help="Expect the failures listed in this file; 'builtin' is farm's own list, and 'none' is no list. "
        "Repeatable. [default: builtin]",
    ),
    click.option(
        "--max-failures", type=click.IntRange(min=1), metavar="N", help="Stop the run after this many failures."
    ),
    click.option(
        "--blame-budget",
        type=click.IntRange(min=0),
        metavar="N",
        default=defaults.BLAME_BUDGET,
        help="Replay up to N failures per arch on other devices, to tell a software bug from a faulty device.",
    ),
    click.option(
        "--explain-budget",
        type=Duration(allow_zero=True),
        default=defaults.EXPLAIN_BUDGET_S,
        envvar="FARM_EXPLAIN_BUDGET",
        show_default=False,
        help="After the verdict, spend up to this long per arch on shrinking failures and finding their triggers; 0 "
        f"turns that off. [default: FARM_EXPLAIN_BUDGET, then {defaults.EXPLAIN_BUDGET_S:g}s]",
    ),
    exclude_device_option,
    click.option(
        "--node-timeout",
        type=Duration(),
        default=defaults.NODE_TIMEOUT_S,
        show_default=False,
        help="Give a node's cases to others when it has been silent for this long. "
        f"[default: {defaults.NODE_TIMEOUT_S:g}s]",
    ),
)


threshold_option = click.option(
    "--threshold",
    type=Percent(),
    default=defaults.THRESHOLD_PERCENT,
    help="Ignore changes in a case's time that are smaller than this.",
)
_BASELINE_OPTIONS = (
    click.option(
        "--build",
        multiple=True,
        metavar="NAME[:KEY=VALUE]",
        help="Run every kernel under each build that you name, and compare later builds with the first. KEY is an "
        "environment variable, or 'python'; NAME alone changes nothing. Repeatable; a repeated name adds to its build.",
    ),
    click.option(
        "--baseline",
        metavar="RUN",
        help="Compare with this run, and time again each case that looks slower. 'accepted' means the times that "
        "were last accepted, and suits a nightly. 'latest' means the earlier run that fits best, which is usually the "
        "last whole run of the same suites.",
    ),
    threshold_option,
    click.option(
        "--budget",
        type=Duration(),
        help="Run only what fits in this time: recent failures first, then the cases that add most coverage. The "
        "cases left out are listed.",
    ),
)


_HUNT_OPTIONS = (
    click.option("--hunt", type=Duration(), help="After the suites, if there are any, run random cases for this long."),
    click.option("--hunt-seed", type=int, metavar="N", help="This seed decides the hunt's cases. [default: a new one]"),
)


def _combined(options: Sequence[Decorator]) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


run_options = _combined(_OPTIONS)
hunt_options = _combined(_HUNT_OPTIONS)
baseline_options = _combined(_BASELINE_OPTIONS)
