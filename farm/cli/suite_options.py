"""This module defines the flags that say how suites are read. Every command that reads a suite uses them."""

import click

include_option = click.option(
    "-I",
    "--include-dir",
    "include_dirs",
    multiple=True,
    metavar="DIR",
    help="Look here for included files. Repeatable.",
)
filter_option = click.option(
    "--filter",
    multiple=True,
    metavar="FILTER",
    help="Keep only the cases with this name (a glob), or with FIELD=VALUE[,VALUE], as in m=1..64. Repeatable.",
)
set_option = click.option(
    "--set",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Give a field that an imported table leaves open, as in dtype=bf16, or order=row if the table is row-major. "
    "Repeatable.",
)
