"""The `farm` command: its subcommands, and the one place where an error becomes a message and an exit code."""

import io
import sys
import traceback
from typing import Any

import click

from farm.cli.cases import cases
from farm.cli.nodes import nodes
from farm.cli.qualify import qualify
from farm.cli.repro import repro
from farm.cli.resume import resume
from farm.cli.selftest import selftest
from farm.cli.show import show
from farm.cli.submit import submit
from farm.cli.suites import suites
from farm.model.errors import ExitCode, FarmError
from farm.model.text import printable
from farm.model.version import VERSION


class _Farm(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not end a run
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except FarmError as error:
            click.echo(f"farm: {printable(str(error))}", err=True)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            sys.exit(ExitCode.INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception:
            # Python's own exit code, 1, would say that a case had failed.
            traceback.print_exc()
            sys.exit(ExitCode.INCOMPLETE)


@click.group(
    cls=_Farm,
    commands=[submit, show, suites, cases, nodes, selftest, resume, repro, qualify],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(VERSION, prog_name="farm")
def main() -> None:
    """Check and time suites of matrix multiplications, on this machine or on a Ray cluster of GPUs.

    \b
    Exit codes: 0 all ran and were right, 1 a case failed, 2 bad usage or input,
    3 incomplete, 130 interrupted.
    """
