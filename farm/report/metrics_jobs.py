"""Which Pushgateway job a run's metrics go under. Only whole, real runs reach the two that alerts watch."""

from collections.abc import Sequence

from farm.model import defaults
from farm.model.request import RERUN_SUITE, Request

# Beside each job of results. A push replaces its whole group, and these must outlive, or not touch, the results.
SUCCESS, PROGRESS = "_success", "_progress"


def why_ad_hoc(request: Request | None, suites: Sequence[str]) -> str | None:
    """What makes a run something other than the scheduled run of its suites, if anything does."""
    if request is None:
        return None
    signs = {
        "--filter": request.filter,
        "--budget": request.budget,
        "--repeat": request.repeat > defaults.REPEAT,
        "--rerun-failed": RERUN_SUITE in suites,
        "--node": request.node,
    }
    return next((flag for flag, is_given in signs.items() if is_given), None)


def job_of(request: Request | None, suites: Sequence[str], *, simulated: bool) -> str:
    qualifies = request is not None and request.qualify
    return "farm" + "_simulated" * simulated + "_adhoc" * bool(why_ad_hoc(request, suites)) + "_qualify" * qualifies


ALL_JOBS = frozenset(
    f"farm{simulated}{ad_hoc}{qualify}{part}"
    for simulated in ("", "_simulated")
    for qualify in ("", "_qualify")
    for ad_hoc in ("", "_adhoc")
    for part in ("", SUCCESS, PROGRESS)
)
