"""How every command that runs cases ends: the summary on the screen, the push, and the exit code."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from farm.model.summary import Summary


def flags_given(options: dict[str, Any]) -> dict[str, Any]:
    context = click.get_current_context()
    return {
        name: value for name, value in options.items() if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }


def finish(folder: Path, pushgateway: str | None, run: Callable[[Callable[["Summary"], None]], "Summary"]) -> None:
    from farm.report.console import plain_console, print_summary
    from farm.report.pushgateway import Pushgateway

    gateway = Pushgateway(pushgateway) if pushgateway else None
    summary = run(lambda summary: print_summary(summary, folder, plain_console()))
    if gateway and (problem := gateway.try_push(summary)):
        click.echo(f"farm: {problem}; the metrics are in {folder / 'metrics.prom'}", err=True)
    sys.exit(summary.exit_code)
