"""`farm bisect` finds the first of several builds under which a case is wrong or slower."""

import sys
from typing import Any

import click

from farm.cli.run_options import run_options, threshold_option

# A search makes many runs, so it can neither name one folder nor stand for a nightly's results.
_NOT_FOR_A_SEARCH = ("out", "pushgateway", "tag", "pts", "strict", "max_failures")


@click.command()
@click.option(
    "--vary",
    "key",
    required=True,
    metavar="KEY",
    help="The environment variable, or 'python', that takes each of the VALUES in turn.",
)
@click.argument("values", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with first_bad and every step.")
@threshold_option
@run_options
def bisect(key: str, values: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find the first of VALUES, which go from good to bad, under which a case is wrong or slower.

    For example: farm bisect --suite smoke --vary LD_LIBRARY_PATH build1 build2 build3

    The command exits with 0 if it names the first bad value, and with 3 if it cannot.
    """
    if not options["suites"]:
        raise click.UsageError("give --suite (`farm suites` lists the built-in ones)")

    from farm.base.text import one_line
    from farm.launch.bisect_output import print_bisection, step_line
    from farm.launch.bisect_runs import BisectRuns
    from farm.launch.bisection import Bisector
    from farm.launch.launcher import RunLauncher
    from farm.record.request import Request
    from farm.report.console import plain_console

    progress = plain_console(stderr=True)
    runs = BisectRuns(Request.of(**options), key, values, RunLauncher(progress))
    for notice in runs.notices:  # no step's summary is printed
        progress.print(f"note: {one_line(notice, limit=1000)}", soft_wrap=True)
    bisection = Bisector(key, values, runs.compare, lambda step: progress.print(step_line(step), soft_wrap=True)).run()
    if as_json:
        click.echo(bisection.model_dump_json(indent=1))
    else:
        print_bisection(bisection, plain_console())
    sys.exit(bisection.exit_code)


bisect.params = [param for param in bisect.params if param.name not in _NOT_FOR_A_SEARCH]
