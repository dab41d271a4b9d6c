"""`farm resume` runs the rest of a run that was cut short."""

from pathlib import Path
from typing import Any

import click

from farm.cli.finish import finish, flags_given, launcher_from
from farm.cli.notifying import FinishesARun
from farm.cli.options import (
    detach_option,
    exclude_device_option,
    pushgateway_option,
    reconnect_option,
    runs_dir_option,
    upload_option,
    wait_option,
    workers_option,
)


@click.command(cls=FinishesARun)
@click.argument("run", default="latest")
@click.option(
    "--address", metavar="ADDRESS", help="Run the remaining cases at this address. [default: where the run began]"
)
@workers_option
@wait_option
@exclude_device_option
@runs_dir_option
@pushgateway_option
@upload_option
@detach_option
@reconnect_option
def resume(run: str, runs_dir: Path, **options: Any) -> None:
    """Run the cases that a run has not finished, and add them to its folder.

    RUN is a run folder, a run id, a tag or 'latest', the default. The original suite and kernel files are not
    needed.
    """
    from farm.launch.lookup import head_that_has, local_run

    launcher = launcher_from(options)
    changes = flags_given(options)
    if url := head_that_has(run, options["address"]):
        changes["address"] = url
    finish(launcher.resume(local_run(run, runs_dir, options["address"]), changes))
