"""`farm history`: what a folder of runs shows over time."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli.options import runs_dir_option
from farm.cli.run_options import threshold_option
from farm.model.errors import InputError

if TYPE_CHECKING:
    from farm.model.history import Digest


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--case", metavar="CASE", help="Show the trend of one case, given by its id or name.")
@click.option("--baseline", metavar="RUN", help="Measure drift from this run: its id, its tag or its folder.")
@threshold_option
@click.option("--arch", metavar="ARCH", help="Only the results of this arch.")
@click.option("--kernel", metavar="KERNEL", help="Only the results of this kernel.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N runs, and the baseline.")
@runs_dir_option
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def history(
    folder: Path | None, runs_dir: Path, baseline: str | None, threshold: float, as_json: bool, **only: Any
) -> None:
    """Show which cases stepped, drifted or began to fail, on which night, and what changed then.

    FOLDER holds run folders, and is the runs folder unless given. It exits 0 whatever it finds: the gate is
    `farm compare`.
    """
    from farm.analysis.history import Question, history_of
    from farm.report.console import plain_console
    from farm.report.history import print_history
    from farm.store.digest import read_digests

    if folder and not folder.exists():
        raise InputError(f"there is no folder {folder}; for a case of that name, use --case")
    folder = folder or runs_dir
    digests, skipped = read_digests(folder, _replay)
    if not digests:
        why = "; ".join(list(skipped.values())[:5]) or "name the folder that holds the run folders"
        raise InputError(f"no run to read in {folder}: {why}")
    pinned = None if baseline is None else _find_baseline(baseline, folder, digests)
    answer = history_of(digests, Question(baseline=pinned, threshold_percent=threshold, **only), skipped)
    if as_json:
        click.echo(answer.model_dump_json())
    else:
        print_history(answer, plain_console(), is_overview=only["case"] is None)


def _replay(folder: Path) -> "Digest":
    from farm.analysis.history_digest import digest_of
    from farm.analysis.summary import summarise
    from farm.store.journal import JOURNAL, read_journal

    try:
        return digest_of(summarise(*read_journal(folder)))
    except KeyError as error:  # every line is whole, but one is missing
        raise InputError(f"{folder / JOURNAL}: damaged: it never introduces {error}") from error


def _find_baseline(reference: str, runs_dir: Path, digests: "list[Digest]") -> "Digest":
    from farm.store.digest import read_digest
    from farm.store.journal import JOURNAL

    for folder in (Path(reference), runs_dir / reference):
        if (folder / JOURNAL).exists():
            return read_digest(folder, _replay)
    named = [one for one in digests if reference in (one.measures.run.run_id, one.measures.run.tag)]
    if not named:
        raise InputError(f"'{reference}' is neither a run folder nor the id or tag of a run in {runs_dir}")
    return max(named, key=lambda one: (not one.measures.simulated, one.measures.run.started_at))
