"""This module decides how long `client.py` goes on trying a head that does not answer.

A scheduled job must outlast a head that is restarting, and a network policy that admits a new pod a few seconds late.
`stream.py` does the same for a run that has begun.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from farm.base.errors import FarmError
from farm.base.text import duration_text
from farm.run.session import Interrupted

_PAUSE_S = 1.0
T = TypeVar("T")


class Unreachable(FarmError):
    """The head did not answer. The failure may be temporary."""


class Rejected(Unreachable):
    """The head, or a proxy before it, refused a request and would refuse it again."""


@dataclass(frozen=True)
class Patience:
    limit_s: float = 0.0
    say: Callable[[str], None] = lambda line: None
    signals: Sequence[str] = ()  # the waiting ends once a signal's name is added here

    def keep_trying(self, action: Callable[[], T]) -> T:
        """Call `action` until it reaches the head, and raise its last error once `limit_s` has passed."""
        deadline, has_failed = time.monotonic() + self.limit_s, False
        while True:
            try:
                return action()
            except Unreachable as error:
                if isinstance(error, Rejected) or time.monotonic() >= deadline:
                    raise
                if not has_failed:
                    self.say(f"{error}; trying again for {duration_text(self.limit_s)}")
                has_failed = True
                time.sleep(_PAUSE_S)
                if self.signals:
                    raise Interrupted(f"stopped waiting on {self.signals[0]}: {error}") from None
