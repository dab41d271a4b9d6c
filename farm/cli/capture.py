"""`farm capture` runs a PyTorch program, and writes the GEMMs that it called as a suite."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from farm.base.errors import FarmError
from farm.base.text import printable


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o", "--out", required=True, type=click.Path(path_type=Path), help="Write the suite here. It must not exist yet."
)
@click.argument("command", nargs=-1, required=True)
def capture(out: Path, command: tuple[str, ...]) -> None:
    """Run an unchanged PyTorch program, and write its GEMMs as a suite.

    For example: farm capture -o model.yaml -- python train.py

    The program's output and exit code are its own, and the suite is written even if it fails or is interrupted. If it
    succeeds but no suite can be written, the exit code is 3.
    """
    from farm.capturing.program import held_signals, run_program, subject_of
    from farm.capturing.session import Session

    with held_signals() as signals:
        session = Session(out, subject_of(command))
        exit_code = run_program(command, session, signals)
        try:
            lines = session.finish()
        except FarmError as error:
            lines, exit_code = [f"farm: {printable(str(error))}"], exit_code or error.exit_code
    with suppress(OSError):  # the terminal may be gone
        click.echo("\n".join(lines), err=True)
    sys.exit(exit_code)
