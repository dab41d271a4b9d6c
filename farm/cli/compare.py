"""`farm compare` reports what changed from one run to another."""

import sys
from pathlib import Path

import click

from farm.base.errors import InputError
from farm.cli.options import head_option, runs_dir_option
from farm.cli.run_options import strict_option, threshold_option


@click.command()
@click.argument("base")
@click.argument("new")
@threshold_option
@strict_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every case.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report to this file.")
@runs_dir_option
@head_option
def compare(
    base: str,
    new: str,
    threshold: float,
    strict: bool,
    as_json: bool,
    markdown: bool,
    html: Path | None,
    runs_dir: Path,
    address: str | None,
) -> None:
    """Say which cases got slower, broke or can no longer run, from run BASE to run NEW.

    BASE and NEW are each a run folder, a run id, a tag or 'latest'. The command exits with 1 if there is such a case,
    and with 3 if nothing is comparable or NEW left cases unrun.
    """
    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, but not both")

    from farm.launch.lookup import local_run
    from farm.report.console import plain_console, print_comparison
    from farm.report.html import render_comparison
    from farm.report.markdown import render_comparison_markdown
    from farm.results.compare import changes as analysis
    from farm.results.compare.readings import replay_readings
    from farm.results.summary.caveats import strictly
    from farm.results.summary.replay import summarise
    from farm.store.journal import read_journal
    from farm.store.whole_files import write_file

    base_folder, new_folder = (local_run(run, runs_dir, address) for run in (base, new))
    plan, replay = read_journal(new_folder)
    events = list(replay) if html else replay
    before, after = replay_readings(*read_journal(base_folder)), replay_readings(plan, events)
    comparison = analysis.compare(before, after, threshold, new_is_partial=plan.request.is_partial)
    comparison = strictly(comparison) if strict else comparison
    if html:
        try:
            write_file(html, render_comparison(comparison, summarise(plan, events), new_folder).encode())
        except OSError as error:
            raise InputError(f"cannot write {html}: {error.strerror}") from error
    if as_json:
        click.echo(comparison.model_dump_json(indent=1))
    elif markdown:
        click.echo(render_comparison_markdown(comparison), nl=False)
    else:
        print_comparison(comparison, plain_console())
    sys.exit(comparison.exit_code)
