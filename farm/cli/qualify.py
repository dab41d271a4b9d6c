"""`farm qualify` checks that every device gives right results, and is as fast as the others of its model."""

from typing import Any

import click

from farm.base import defaults
from farm.cli.finish import finish, launch_options, launcher_from
from farm.cli.notifying import StartsARun
from farm.cli.options import Duration
from farm.cli.run_options import run_options


@click.command(cls=StartsARun)
@click.option(
    "--node", multiple=True, metavar="HOST", help="Test only this node, as `farm nodes` names it. Repeatable."
)
@click.option(
    "--soak",
    type=Duration(allow_zero=True),
    default=0,
    show_default=False,
    help="After the suite, repeat it on each device for this long, with new inputs and every launch checked.",
)
@click.option(
    "--slower-than",
    type=click.FloatRange(0, 1e6),
    metavar="PERCENT",
    default=defaults.SLOWER_THAN_PERCENT,
    help="Report a device that takes this much longer than the others of its model.",
)
@run_options
@launch_options
def qualify(**options: Any) -> None:
    """Run the same suite on every device, and report each that is wrong or slower than the others of its model.

    The suite defaults to `all`. The command exits with 1 if a device is reported or a case fails, and with 3 if a
    device could not be used.
    """
    from farm.record.request import Request

    launcher = launcher_from(options)
    request = Request.of(**options | {"suites": options["suites"] or ("all",)}, qualify=True)
    finish(launcher.start(request))
