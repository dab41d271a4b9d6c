"""`farm convert` rewrites another tool's problem file as a farm suite."""

from pathlib import Path

import click

from farm.base.errors import InputError
from farm.cli.suite_options import filter_option, include_option, set_option


@click.command()
@click.argument("file")
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    help="Write to this file, which must not exist yet, instead of standard output.",
)
@include_option
@filter_option
@set_option
def convert(
    file: str, out: Path | None, include_dirs: tuple[str, ...], filter: tuple[str, ...], set: tuple[str, ...]
) -> None:
    """Write FILE, in any format that farm reads, as a farm suite with the same case ids and known bugs."""
    from farm.run.planning import suite_notices
    from farm.store.whole_files import create_file
    from farm.suite.convert import render_suite
    from farm.suite.load import load_suites

    (suite,) = load_suites([file], include_dirs, filter, set)
    data = render_suite(suite).encode()  # UTF-8 whatever the locale, since that is what farm reads
    if out is None:
        click.echo(data, nl=False)
    else:
        try:
            create_file(out, data)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from error
    for notice in suite_notices([suite]):
        click.echo(f"note: {notice}", err=True)
