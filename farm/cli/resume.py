"""`farm resume`: the rest of a run that was cut short."""

from pathlib import Path
from typing import Any

import click

from farm.cli.finish import finish, flags_given
from farm.cli.options import exclude_device_option, pushgateway_option, runs_dir_option, wait_option, workers_option


@click.command()
@click.argument("run", default="latest")
@click.option("--address", metavar="ADDRESS", help="Where to run the rest. [default: where the run began]")
@workers_option
@wait_option
@exclude_device_option
@runs_dir_option
@pushgateway_option
def resume(run: str, runs_dir: Path, pushgateway: str | None, **options: Any) -> None:
    """Run only what a run is missing, into the same folder. It needs no suite or kernel file.

    RUN is a run folder, a run id or 'latest'.
    """
    from farm import submission
    from farm.report.console import plain_console
    from farm.store.runs import find_run

    folder, changes = find_run(run, runs_dir), flags_given(options)
    finish(folder, pushgateway, lambda show: submission.resume(folder, changes, plain_console(stderr=True), show))
