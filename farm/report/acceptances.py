"""Puts the origin of an accepted baseline into the words that the reports and the message of `--notify` share."""

from datetime import UTC

from farm.base.text import count_of
from farm.record.acceptance import Acceptance
from farm.results.summary.types import Summary

ACCEPTANCES_TITLE = "Accepted baseline"


def acceptance_lines(summary: Summary) -> list[str]:
    """Return a line for each acceptance. What people accepted comes first, and within each kind the newest."""
    return [acceptance_text(one) for one in sorted(summary.acceptances, key=lambda one: one.by != "command")]


def acceptance_text(acceptance: Acceptance) -> str:
    run = f"{acceptance.run_id} ({acceptance.tag})" if acceptance.tag else acceptance.run_id
    reason = f": {acceptance.reason}" if acceptance.reason else ", with no reason given"
    how = {
        "command": f"accepted on {acceptance.at.astimezone(UTC):%Y-%m-%d}{reason}",
        "speed-up": "accepted by farm, because a speed-up lasted",
        "first result": "accepted by farm, because there was no earlier result",
    }
    return f"{count_of(acceptance.cases, 'result')} of run {run}, {how[acceptance.by]}"
