"""This module gives `--notify` to the commands that end with a run's summary.

It wraps the whole command, the reading of its flags included, because a run that cannot start is a message too.
"""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from farm.base.errors import ExitCode, InputError
from farm.base.text import printable

if TYPE_CHECKING:
    from farm.launch.launcher import LaunchResult
    from farm.launch.notifier import Notifier

_VARIABLE = "FARM_NOTIFY"
_NOTIFIER = "farm.notifier"  # its key in click's context
_URL = re.compile(r"\b[\w+]+://\S*[^\s)'\"]")


class FinishesARun(click.Command):
    """Such a command tells people how a run ended, but keeps its own errors for whoever typed it."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        option = click.Option(
            ["--notify"],
            multiple=True,
            metavar="URL",
            envvar=_VARIABLE,
            show_envvar=True,
            help="Tell this Apprise URL when the run turns red, finds something new or recovers. Repeatable.",
        )
        self.params.append(option)

    def invoke(self, ctx: click.Context) -> Any:
        notifier = self._take_notifier(ctx)
        if notifier and ctx.params.get("detach"):
            advice = "nothing is left here to send the message after --detach; give --notify to `farm attach` instead"
            if ctx.get_parameter_source("notify") == ParameterSource.COMMANDLINE:
                raise InputError(advice)
            warn([f"{_VARIABLE} is ignored: {advice}"])
        elif notifier:
            if not ctx.params.get("dry_run"):
                ctx.meta[_NOTIFIER] = notifier
            notifier.check()
        return super().invoke(ctx)

    def _take_notifier(self, ctx: click.Context) -> "Notifier | None":
        """Make the notifier, and remove the URLs from the flags and from the environment that children inherit."""
        os.environ.pop(_VARIABLE, None)
        if not (urls := " ".join(ctx.params.pop("notify", None) or ()).split()):
            return None

        from farm.launch.notifier import Notifier

        return Notifier(urls, self._flags(ctx))

    def _flags(self, ctx: click.Context) -> dict[str, Any]:
        if self.name == "qualify":
            return ctx.params | {"qualify": True, "suites": ctx.params.get("suites") or ("all",)}
        return dict(ctx.params)


class StartsARun(FinishesARun):
    """Such a command runs unattended, so it also tells people of whatever kept the run from starting."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            why = error.format_message()
            if any(word.startswith("--notify") for word in given):  # a second URL without its flag would be quoted
                why = _URL.sub("URL", why)
            leniently = {"resilient_parsing": True, "ignore_unknown_options": True, "allow_extra_args": True}
            readable = self.make_context(ctx.info_name, given, parent=ctx.parent, **leniently)
            if not readable.params.get("dry_run") and (notifier := self._take_notifier(readable)):
                warn(notifier.after_error(InputError(why)))
            if why != error.format_message():
                raise click.UsageError(why, ctx) from None
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if notifier := ctx.meta.pop(_NOTIFIER, None):
                is_usage = isinstance(error, click.UsageError)
                warn(notifier.after_error(InputError(str(error)) if is_usage else error))
            raise


def notify_of(result: "LaunchResult") -> list[str]:
    """Tell people of the run if the command has `--notify`, and return a line for each thing that went wrong."""
    context = click.get_current_context()
    notifier: Notifier | None = context.meta.pop(_NOTIFIER, None)
    if notifier is None or result.summary is None or result.folder is None:
        return []
    is_new = isinstance(context.command, StartsARun)
    if not is_new and result.summary.exit_code == ExitCode.INTERRUPTED:  # Ctrl-C in `farm attach` leaves the run going
        return []
    return notifier.after_run(result.summary, result.folder, is_new=is_new)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        click.echo(f"farm: {printable(problem)}", err=True)
