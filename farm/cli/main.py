"""This module is the `farm` command, which finds its subcommands in this package.

It is the one place where an error becomes a message and an exit code.
"""

import atexit
import gc
import io
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from farm import cli
from farm.base.errors import ExitCode, FarmError
from farm.base.text import printable
from farm.base.version import VERSION

# `farm --help` lists the commands under these headings. A test holds that each has its place.
TASKS = {
    "Run GEMMs": ("submit", "resume", "selftest"),
    "Choose what to run": ("suites", "cases", "capture", "convert", "include"),
    "Understand a result": ("runs", "show", "repro"),
    "Find what changed": ("compare", "bisect", "history"),
    "Use a cluster": ("node", "nodes", "qualify", "attach", "cancel"),
    "Keep a nightly": ("accept", "publish", "prune"),
}


class _Farm(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), self.commands[name].short_help or "") for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not end a run
            sys.stdout.reconfigure(errors="backslashreplace")
        gc.set_threshold(200_000)  # otherwise a large run spends most of its time in useless collections
        atexit.register(gc.freeze)  # this skips the collections at exit, which take 0.2 s or more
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


def _commands() -> Iterator[click.Command]:
    """Yield each subcommand, which is the function in this package that has the same name as its file."""
    for module in pkgutil.iter_modules(cli.__path__):
        found = module.name != "main" and getattr(import_module(f"farm.cli.{module.name}"), module.name, None)
        if isinstance(found, click.Command):
            # Use the whole first sentence, which click would cut short.
            found.short_help = " ".join((found.help or "").split()).partition(". ")[0].rstrip(".")
            yield found


@click.group(
    cls=_Farm,
    commands=list(_commands()),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(VERSION, prog_name="farm")
def main() -> None:
    """Check and time suites of matrix multiplications, on this machine or on a Ray cluster of GPUs.

    \b
    Exit codes: 0 every case ran and was right, 1 a case failed or regressed,
    2 bad usage or input, 3 the run is incomplete, 130 it was interrupted.
    """
