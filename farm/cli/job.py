"""`farm job`: what a submitter has Ray run on the head. It is not for people."""

import sys

import click


@click.command(hidden=True)
@click.argument("submitters_version")
def job(submitters_version: str) -> None:
    """Carry out the order in the working folder."""
    from farm.remote.job import serve

    sys.exit(serve(submitters_version))
