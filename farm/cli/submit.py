"""`farm submit`: run suites."""

import sys
from pathlib import Path
from typing import Any

import click

from farm.cli.options import Duration, address_option, runs_dir_option
from farm.model import defaults


@click.command()
@click.option(
    "--suite",
    "suites",
    multiple=True,
    required=True,
    metavar="SUITE",
    help="A built-in suite, a suite file, a hipBLASLt YAML file, or a folder of them. Repeatable.",
)
@click.option(
    "--arch",
    "archs",
    multiple=True,
    metavar="A[,A...]",
    help="Archs or families: gfx942, navi4, 'gfx11*', sm90, cpu. [default: every GPU there is, else the CPU]",
)
@click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="KERNEL",
    help="The code under test: FILE.py:FUNCTION, MODULE:FUNCTION, or one of torch, hipblaslt, rocblas, ck, cublas, "
    "cublaslt, tunableop, onednn and native. Repeatable. [default: torch]",
)
@address_option
@click.option("--simulate", is_flag=True, help="Start a Ray cluster on loopback, whose CPUs stand in for the archs.")
@click.option("--workers", type=click.IntRange(1, 100_000), metavar="N", help="Devices per arch, or shares of a CPU.")
@click.option(
    "--wait-for-nodes",
    type=Duration(allow_zero=True),
    default=0,
    show_default=False,
    help="How long to wait for an autoscaler to bring an arch's first node.",
)
@click.option("--out", type=click.Path(path_type=Path), help="The run folder. [default: RUNS_DIR/RUN_ID]")
@runs_dir_option
@click.option(
    "--pushgateway",
    metavar="URL",
    envvar="FARM_PUSHGATEWAY",
    show_envvar=True,
    help="Push the metrics to this Prometheus Pushgateway.",
)
@click.option(
    "--timeout",
    type=Duration(),
    help=f"Per attempt. [default: {defaults.TIMEOUT_S:.0f}s, and more for a large case]",
)
@click.option("--seed", type=int, default=defaults.SEED, help="With the case id, decides a case's inputs.")
@click.option(
    "--max-elements-to-check",
    type=click.IntRange(min=0),
    metavar="N",
    default=defaults.MAX_ELEMENTS_TO_CHECK,
    help="Elements of each output that the host recomputes; 0 is all of them.",
)
@click.option(
    "--repeat",
    type=click.IntRange(0, 10**9),
    metavar="N",
    default=defaults.REPEAT,
    help="Further launches to compare with the first; raise it to hunt for rare errors.",
)
@click.option(
    "--full-reference",
    type=click.Choice(["auto", "always", "on-failure"]),
    default="auto",
    is_flag=False,
    flag_value="always",
    help="When to recompute the whole output in float64. 'auto' is wherever that is cheap; the bare flag, always.",
)
@click.option("--guard-pages", is_flag=True, help="On a CPU, end each operand at a page that faults when touched.")
@click.option("--no-trace", is_flag=True, help="Do not record the names of the device kernels.")
@click.option("--no-timing", is_flag=True, help="Check only.")
@click.option(
    "--samples",
    type=click.IntRange(1, 100_000),
    metavar="N",
    default=defaults.SAMPLES,
    help="Timing samples per case.",
)
@click.option(
    "--time-budget",
    type=Duration(),
    default=defaults.TIME_BUDGET_S,
    help="Per case: take fewer samples rather than exceed this.",
)
@click.option(
    "--rotating",
    type=click.IntRange(0, 2**20),
    metavar="MIB",
    help=f"Memory that timed operands rotate through; 0 leaves them in cache. [default: {defaults.ROTATING_MIB}]",
)
@click.option("--dry-run", is_flag=True, help="Show the plan and run nothing.")
def submit(pushgateway: str | None, dry_run: bool, **options: Any) -> None:
    """Run suites: check every case, time the right ones, and write a run folder."""
    from farm.model.request import Request
    from farm.report.console import plain_console, print_summary
    from farm.report.preview import print_plan
    from farm.report.pushgateway import Pushgateway
    from farm.run import Submission

    gateway = Pushgateway(pushgateway) if pushgateway else None
    submission = Submission(Request(**options), plain_console(stderr=True))
    if dry_run:
        print_plan(submission.preview(), submission.notices, plain_console())
        return
    summary = submission.run(lambda summary: print_summary(summary, submission.folder, plain_console()))
    if gateway and (problem := gateway.try_push(summary)):
        click.echo(f"farm: {problem}; the metrics are in {submission.folder / 'metrics.prom'}", err=True)
    sys.exit(summary.exit_code)
