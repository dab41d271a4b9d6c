"""This module serves the commands that run cases: it makes their `RunLauncher`, and exits with the run's code."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from farm.cli.notifying import notify_of, warn
from farm.cli.options import detach_option, overlap_option, reconnect_option, upload_option

if TYPE_CHECKING:
    from farm.launch.launcher import LaunchResult, RunLauncher


def flags_given(options: dict[str, Any]) -> dict[str, Any]:
    context = click.get_current_context()
    return {
        name: value for name, value in options.items() if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }


def launch_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return detach_option(overlap_option(upload_option(reconnect_option(command))))


def launcher_from(options: dict[str, Any]) -> "RunLauncher":
    """Make a `RunLauncher` from its flags, and remove them from `options`, which leaves the flags of the request."""
    from farm.launch.launcher import RunLauncher
    from farm.report.console import plain_console, print_summary
    from farm.report.delivery import Delivery

    return RunLauncher(
        plain_console(stderr=True),
        Delivery(pushgateway=options.pop("pushgateway", None), upload=options.pop("upload")),
        lambda summary, folder: print_summary(summary, folder, plain_console()),
        **{name: options.pop(name) for name in ("detach", "no_overlap", "reconnect_s") if name in options},
    )


def finish(result: "LaunchResult") -> None:
    from farm.report.files import write_failures

    # Repeat failed writes here: the printed summary shows only its first few notes, and may itself have failed.
    unwritten = [] if result.summary is None else write_failures(result.summary.notices)
    warn([*unwritten, *result.undelivered, *notify_of(result)])
    if result.summary is None:
        click.echo(result.run_id)
    else:
        sys.exit(result.summary.exit_code)
