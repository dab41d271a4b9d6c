"""`farm attach` follows a run on a cluster's head, or fetches one that has ended."""

from pathlib import Path
from typing import Any

import click

from farm.cli.finish import finish, launcher_from
from farm.cli.notifying import FinishesARun
from farm.cli.options import job_head_option, reconnect_option, runs_dir_option, upload_option


@click.command(cls=FinishesARun)
@click.argument("run", default="latest")
@job_head_option
@click.option("--out", type=click.Path(path_type=Path), help="The local run folder. [default: RUNS_DIR/RUN_ID]")
@runs_dir_option
@upload_option
@reconnect_option
def attach(run: str, address: str | None, out: Path | None, runs_dir: Path, **options: Any) -> None:
    """Follow a run on a cluster's head to its end, write its run folder here, and exit with its exit code.

    RUN is a run id, a tag, 'latest', or the local folder of a run whose connection was lost. Ctrl-C leaves the run
    going; use `farm cancel` to stop it.
    """
    finish(launcher_from(options).attach(run, address, runs_dir, out))
