"""Finds what a green run does not vouch for. The headline mentions it, and `--strict` turns it into exit code 3."""

from collections.abc import Iterable

from farm.base.errors import ExitCode
from farm.base.text import count_of
from farm.results.compare.types import Change, Comparison
from farm.results.summary.types import Hunt, PathCoverage

_UNJUDGED = (Change.UNCLEAR, Change.INCOMPARABLE, Change.NEW)


def idle_kernels(paths: Iterable[PathCoverage], hunt: Hunt | None = None) -> dict[str, str]:
    """Return, by arch, a sentence about the kernels that ran nothing there."""
    idle: dict[str, list[str]] = {}
    hunted = {(path.arch, path.kernel) for path in (hunt.paths if hunt else ()) if path.tried}
    for path in paths:
        if not path.covered and (path.fell_back or (path.arch, path.kernel) not in hunted):
            why = ", since its cases fell back to another path" * bool(path.fell_back)
            idle.setdefault(path.arch, []).append(f"{path.kernel} ran nothing on {path.arch}{why}")
    return {arch: "; ".join(sentences) for arch, sentences in idle.items()}


def judged_and_timed(comparison: Comparison) -> tuple[int, int]:
    """Return how many of the new run's timed cases the comparison could judge, and how many there are."""
    timed = [one for one in comparison.results if one.new_time_s is not None]
    return sum(one.change not in _UNJUDGED for one in timed), len(timed)


def why_it_says_little(comparison: Comparison) -> str | None:
    """Return a sentence if the comparison is of a run with itself, or could judge under half of its timed cases."""
    if comparison.base_run_id == comparison.new_run_id and not comparison.base_build:
        return f"run {comparison.new_run_id} was compared with itself"
    judged, timed = judged_and_timed(comparison)
    if 2 * judged >= timed:
        return None
    return f"the comparison could judge only {judged:,} of {count_of(timed, 'timed case')}"


def strictly(comparison: Comparison) -> Comparison:
    """Return the comparison as `--strict` sees it: incomplete if it passed but says little."""
    if comparison.exit_code or not why_it_says_little(comparison):
        return comparison
    return comparison.model_copy(update={"exit_code": ExitCode.INCOMPLETE})
