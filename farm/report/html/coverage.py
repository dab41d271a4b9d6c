"""Answers "what did not run", and lays out what did: a tile for each suite, under each arch and kernel."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from farm.report import wording
from farm.report.comparison import Table
from farm.report.findings.hunt import HUNT_HEADER, hunt_rows
from farm.report.html.parts import REGRESSION, Count, Listing, counts_of
from farm.results.compare.types import Comparison
from farm.results.summary.types import PathCoverage, Summary

_MAX_CALM_TILES = 6


class Tile(NamedTuple):
    suite: str
    counts: list[Count]  # worst first


class PathRow(NamedTuple):
    path: PathCoverage
    speed: str | None
    tiles: list[Tile]
    folded: list[Tile]  # where there are many suites, those that need no attention


def unrun(summary: Summary) -> Iterator[Listing]:
    yield Listing("Why the run is incomplete", [f"{arch}: {gap}" for arch, gap in summary.gaps.items()])
    yield Listing(wording.FELL_BACK_TITLE, wording.fallbacks(summary))
    yield Listing(wording.left_out_title(summary), wording.left_out(summary))
    yield Listing("Unsupported, which does not fail the run", wording.unsupported_reasons(summary.results))


def path_rows(summary: Summary, comparison: Comparison | None) -> Iterator[PathRow]:
    regressions = comparison.regressions if comparison else ()
    regressed = Counter((suite, one.arch, one.kernel) for one in regressions for suite in one.suites)
    for path in summary.paths if summary.suites else ():
        tiles = []
        for tally in (one for one in summary.by_suite if (one.arch, one.kernel) == (path.arch, path.kernel)):
            where = {"suite": tally.suite, "arch": path.arch, "kernel": path.kernel}
            counts = counts_of({REGRESSION: regressed[tally.suite, path.arch, path.kernel]}, "change", **where)
            tiles.append(Tile(tally.suite, counts + counts_of(dict(tally.counts.items()), "verdict", **where)))
        calm = [tile for tile in tiles if tile.counts[0].tone in ("good", "quiet")]
        folded = calm if len(calm) > _MAX_CALM_TILES else []
        is_compared = path.kernel != summary.kernels[0] and path.relative_speed
        speed = f"Against {summary.kernels[0]}, {wording.relative_speed_text(path)}" if is_compared else None
        yield PathRow(path, speed, [tile for tile in tiles if tile not in folded], folded)


def hunt_table(summary: Summary) -> Table:
    return Table("The hunt", HUNT_HEADER, hunt_rows(summary))
