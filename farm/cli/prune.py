"""`farm prune` removes old runs, on this machine or on a cluster's head."""

import sys
from pathlib import Path

import click

from farm.base import defaults
from farm.base.errors import ExitCode
from farm.base.text import count_of, printable
from farm.cli.options import Duration, named_head_option, runs_dir_option


@click.command()
@click.option("--older-than", type=Duration(), help="Remove only runs that began longer ago than this, such as 90d.")
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    metavar="N",
    help="Keep the newest N runs that have the same suites and archs.",
)
@click.option("--include-tagged", is_flag=True, help="Remove tagged runs too.")
@click.option("--dry-run", is_flag=True, help="List the runs that would be removed, and remove nothing.")
@named_head_option
@runs_dir_option
def prune(
    older_than: float | None,
    keep: int | None,
    include_tagged: bool,
    dry_run: bool,
    head_url: str | None,
    runs_dir: Path,
) -> None:
    """Remove old runs from the runs folder.

    With both --older-than and --keep, a run is removed only if both allow it. The command never removes a run that is
    being written, a link, or anything that is not a run folder.
    """
    if older_than is None and keep is None:
        raise click.UsageError("say which runs to remove with --older-than, --keep or both")

    from farm.store import retention

    wanted = retention.Retention(older_than_s=older_than or 0, keep=keep or 0, include_tagged=include_tagged)
    if head_url is None:
        pruned, place = retention.prune(runs_dir, wanted, dry_run=dry_run), ""
    else:
        from farm.remote.head import connect
        from farm.remote.orders import Prune
        from farm.remote.patience import Patience

        patience = Patience(defaults.CONNECT_S, lambda line: click.echo(printable(line), err=True))
        with connect(head_url, patience) as head:
            pruned, place = head.ask(Prune(retention=wanted, dry_run=dry_run), retention.Pruned), f" on {head.url}"
    verb = "Would remove" if dry_run else "Removed"
    lines = [*(f"{verb} {run.folder}" for run in pruned.removed), *(f"Spared {reason}" for reason in pruned.spared)]
    count = count_of(len(pruned.removed), "run")
    lines.append(f"{verb} {count} from {pruned.runs_dir}{place}, leaving {pruned.kept:,}")
    click.echo(printable("\n".join(lines)))
    for problem in pruned.problems:
        click.echo(f"farm: {printable(problem)}", err=True)
    sys.exit(ExitCode.INCOMPLETE if pruned.problems else ExitCode.PASSED)
