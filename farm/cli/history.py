"""`farm history` shows how the results in a folder of runs changed over time."""

import os
from pathlib import Path
from typing import Any

import click

from farm.base.errors import InputError
from farm.cli.options import named_head_option, runs_dir_option
from farm.cli.run_options import threshold_option


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--case", metavar="CASE", help="Show the trend of one case, given by its id or name.")
@click.option("--baseline", metavar="RUN", help="Measure drift from this run: its id, its tag or its folder.")
@threshold_option
@click.option("--arch", metavar="ARCH", help="Show only the results of this arch.")
@click.option("--kernel", metavar="KERNEL", help="Show only the results of this kernel.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Read only the latest N runs, and the baseline.")
@runs_dir_option
@named_head_option
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def history(folder: Path | None, runs_dir: Path, head_url: str | None, as_json: bool, **flags: Any) -> None:
    """Show which cases changed speed or began to fail, in which run, and what else changed then.

    It finds both sudden steps and slow drift. FOLDER holds run folders, and defaults to the runs folder. The command
    exits with 0 whatever it finds; use `farm submit --baseline` or `farm compare` to fail a CI job.
    """
    from farm.pool.jobs_address import is_url
    from farm.report.console import plain_console
    from farm.report.history import print_history
    from farm.results.history.ask import AskHistory
    from farm.results.history.types import History

    if folder and head_url:
        raise click.UsageError("give FOLDER or --address, but not both")
    if folder and not folder.exists():
        raise InputError(f"there is no folder {folder}; for a case of that name, use --case")
    question = AskHistory(**flags)
    if head_url:
        from farm.remote.head import connect

        with connect(head_url) as head:
            answer = head.ask(question, History)
    else:
        if not folder and is_url(os.environ.get("FARM_ADDRESS", "")):
            click.echo(f"note: this reads {runs_dir} on this machine; for the head's runs, give --address", err=True)
        answer = question.answer(folder or runs_dir)
    if as_json:
        click.echo(answer.model_dump_json())
    else:
        print_history(answer, plain_console(), is_overview=question.case is None)
