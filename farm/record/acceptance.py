"""Defines an acceptance, which says how some cases' results became the baseline of `--baseline accepted`.

A plan's baseline lists the acceptances that its cases come from, and the summary repeats them for the reports.
"""

from typing import Literal

from pydantic import AwareDatetime

from farm.base.frozen import Frozen

ACCEPTED = "accepted"  # as a --baseline

Ground = Literal["command", "speed-up", "first result"]


class Acceptance(Frozen):
    run_id: str  # the run whose results were accepted
    tag: str | None = None  # that run's
    at: AwareDatetime
    by: Ground  # `farm accept`, a speed-up that lasted, or the lack of an earlier result
    reason: str | None = None  # what the user gave to `farm accept`
    cases: int = 0  # how many of the results at hand it accounts for
