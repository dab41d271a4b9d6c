"""This module tells the Pushgateway of a run that `launcher.py` could not start on a head, or lost sight of.

Such a run pushes no results, so without this the dashboards would go on showing the night before.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from farm.remote.orders import Order, Start
from farm.report.metrics.pushgateway import GatewayError, Pushgateway
from farm.run.session import Interrupted


@contextmanager
def telling_of_loss(order: Order, gateway_url: str | None, say: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Push the loss of the order's run if the block fails. Yield a function with which the block can push it too."""

    def tell() -> None:
        if gateway_url and isinstance(order, Start):  # a run that is resumed was reported when it first ended
            try:
                Pushgateway(gateway_url).push_loss(order.run, order.request)
            except GatewayError as error:
                say(f"{error}; so no alert will say that this run was lost")

    try:
        yield tell
    except Interrupted:
        raise
    except Exception:
        tell()
        raise
