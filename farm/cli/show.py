"""`farm show` prints the summary of a stored run."""

import sys
from pathlib import Path

import click

from farm.cli.options import head_option, runs_dir_option


@click.command()
@click.argument("run", default="latest")
@runs_dir_option
@head_option
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, in the format of summary.json.")
@click.option(
    "--case",
    "wanted",
    metavar="CASE",
    help="Explain one case, given by its id or name, or a finding, given as finding-1.",
)
def show(run: str, runs_dir: Path, address: str | None, as_json: bool, wanted: str | None) -> None:
    """Print a run's summary again, and exit with the run's exit code.

    RUN is a run folder, a run id, a tag or 'latest', the default. The summary is replayed from the journal, so a
    run that was killed, or is still going, can be shown too.
    """
    from farm.launch.lookup import local_run
    from farm.report.console import plain_console, print_summary
    from farm.report.explain import explain, explain_finding, look_up
    from farm.report.files import json_lines
    from farm.results.summary.replay import summarise
    from farm.store.journal import read_journal

    folder = local_run(run, runs_dir, address)
    summary = summarise(*read_journal(folder))
    if wanted is not None:
        results, findings = look_up(summary, wanted)
        if as_json:
            click.echo("\n".join(one.model_dump_json() for one in results or [one.finding.result for one in findings]))
        else:
            click.echo("\n".join([*(explain(result, summary) for result in results), *map(explain_finding, findings)]))
    elif as_json:
        sys.stdout.writelines(json_lines(summary))
    else:
        print_summary(summary, folder, plain_console())
    sys.exit(summary.exit_code)
