"""`farm cancel` stops a run on a cluster's head."""

import click

from farm.base.errors import InputError
from farm.cli.options import job_head_option


@click.command()
@click.argument("run")
@job_head_option
def cancel(run: str, address: str | None) -> None:
    """Stop a run on a cluster's head, and wait until it has stopped.

    Its results so far are kept, and `farm resume` runs the rest. RUN is a run id, a tag, 'latest', or the run's local
    folder.
    """
    from farm.launch.launcher import on_a_head
    from farm.remote.head import connect

    url, name = on_a_head(run, address)
    with connect(url) as head:
        if (going := head.job_of(name)) is None:
            raise InputError(f"no job at {head.url} is running '{name}'; see `farm runs`")
        head.stop_and_wait(going[0])
    click.echo(f"Stopped run {going[1].run_id}")
