"""`farm accept` makes a run's results the baseline of `--baseline accepted`, here or on a cluster's head."""

from pathlib import Path
from typing import Any

import click

from farm.base.errors import InputError
from farm.base.text import count_of, printable, require_utf8
from farm.cli.finish import flags_given
from farm.cli.options import head_option, runs_dir_option


@click.command()
@click.argument("run")
@click.option("--reason", metavar="TEXT", help="Say why. The reports of later runs show it.")
@click.option(
    "--case", "cases", multiple=True, metavar="CASE", help="Accept only this case, given by its id or name. Repeatable."
)
@click.option("--arch", "archs", multiple=True, metavar="A[,A...]", help="Accept only the results of these archs.")
@click.option("--kernel", "kernels", multiple=True, metavar="KERNEL", help="Accept only this kernel's. Repeatable.")
@runs_dir_option
@head_option
def accept(run: str, runs_dir: Path, address: str | None, **choice: Any) -> None:
    """Accept a run's times, so that `--baseline accepted` compares later runs with them.

    RUN is a run folder, a run id, a tag or 'latest'. A case that failed is not accepted, and stays red until it is
    fixed or listed as a known bug.
    """
    from farm.launch.acceptance import accept_run
    from farm.run.accepting import MAX_REASON_CHARS

    require_utf8(choice)
    choice["archs"] = tuple(word.strip() for text in choice["archs"] for word in text.split(","))
    choice["reason"] = " ".join((choice["reason"] or "").split()) or None
    if len(choice["reason"] or "") > MAX_REASON_CHARS:
        raise InputError(f"--reason is longer than {MAX_REASON_CHARS} characters; link to the rest")
    done, url = accept_run(run, choice, address, runs_dir, is_runs_dir_given=bool(flags_given({"runs_dir": runs_dir})))
    place = done.runs_dir + (f" on {url}" if url else "")
    lines = [f"Accepted {count_of(done.accepted, 'result')} of run {done.run_id} as the baseline in {place}"]
    if done.failed:
        lines.append(f"Left {count_of(done.failed, 'case')} that failed, or hit a known bug, as they were")
    if done.not_run:
        lines.append(f"Left {count_of(done.not_run, 'case')} that did not run as they were")
    click.echo(printable("\n".join(lines)))
    if done.is_shadowed:
        click.echo("farm: a run there is tagged 'accepted', so --baseline accepted still means that run", err=True)
