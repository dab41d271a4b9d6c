"""Lays out the roofline plots for speed.html. Each device model and kernel gets one, and all share their axes.

Positions are in percent of the plotting area, so that a plot fits any width while its text keeps its size.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from farm.base.text import count_of
from farm.gemm.case import Case
from farm.gemm.peaks import Peaks, rate_class
from farm.gemm.problem import Problem
from farm.report.html.parts import Link, case_link
from farm.report.wording import speed_text
from farm.results.summary.types import Result, Summary

MAX_POINTS = 400  # in one plot; beyond that, neighbours of one type are merged
_COLOURS = 12
_MAX_TICKS = 5


@dataclass(frozen=True)
class Axis:
    """This is a logarithmic axis from 10**first to 10**last."""

    first: int
    last: int
    is_upward: bool = False

    @classmethod
    def around(cls, values: list[float], *, is_upward: bool = False) -> "Axis":
        return cls(math.floor(math.log10(min(values)) - 0.05), math.ceil(math.log10(max(values)) + 0.1), is_upward)

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.first) / (self.last - self.first)
        return round(100 * (1 - share if self.is_upward else share), 2)

    def ticks(self) -> list[float]:
        step = math.ceil((self.last - self.first) / _MAX_TICKS)
        return [10.0**power for power in range(self.first, self.last + 1, step)]


class Point(NamedTuple):
    x: float
    y: float
    style: str  # CSS classes
    case: Link
    figures: str


class Roof(NamedTuple):
    start: tuple[float, float]  # where its slope enters the plot
    ridge: tuple[float, float]
    name: str


@dataclass(frozen=True)
class Plot:
    title: str
    model: str
    caption: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    legend: list[tuple[str, str, str]]  # a dtype, its CSS class, and its best speed
    roofs: list[Roof]
    points: list[Point]  # from the slowest to the fastest


def plots(summary: Summary) -> list[Plot]:
    devices = {device.id: (device.model, device.peaks) for device in summary.devices}
    groups: dict[tuple[str, str, str, str], list[Result]] = defaultdict(list)
    peaks_by_group = {}
    for result in summary.results:
        if result.tflops and result.gbps and result.device:
            model, peaks = devices[result.device]
            key = (result.arch, result.kernel, model, peaks.product if peaks else "")
            groups[key].append(result)
            peaks_by_group[key] = peaks
    if not groups:
        return []
    timed = [result for results in groups.values() for result in results]
    rates = {key: _rates(peaks, groups[key]) for key, peaks in peaks_by_group.items() if peaks}
    ridges = [
        rate / peaks.terabytes_per_s for key, peaks in peaks_by_group.items() if peaks for rate in rates[key].values()
    ]
    heights = [*map(_speed, timed), *(rate for own in rates.values() for rate in own.values())]
    x, y = Axis.around([*map(_intensity, timed), *ridges]), Axis.around(heights, is_upward=True)
    dtypes = sorted({result.case["dtype"] for result in timed})
    colours = {dtype: f"c{number % _COLOURS}" for number, dtype in enumerate(dtypes)}
    failed = Counter((result.arch, result.kernel) for result in summary.failures)
    return [
        Plot(
            title=f"{key[1]} on {key[0]}",
            model=key[2],
            points=(points := list(_points(results, colours, x, y))),
            caption=_caption(peaks := peaks_by_group[key], results, len(points), failed[key[:2]]),
            x_ticks=[(x.place(tick), f"{tick:,g}") for tick in x.ticks()],
            y_ticks=[(y.place(tick), speed_text(tick).replace(".0 ", " ")) for tick in y.ticks()],
            legend=_legend(results, colours),
            roofs=list(_roofs(rates[key], peaks.terabytes_per_s, x, y)) if peaks else [],
        )
        for key, results in groups.items()
    ]


def _caption(peaks: Peaks | None, results: list[Result], points: int, failed: int) -> str:
    drawn = count_of(len(results), "case")
    if points < len(results):
        drawn += f", merged into {points:,} points: one case stands for its neighbours of the same type"
    roof = "No roof is drawn, since this model's peaks are not known."
    if peaks:
        roof = f"The roofs are the {peaks.product}'s published peaks, with {peaks.terabytes_per_s:g} TB/s of bandwidth."
    hollow = " A hollow point took several calls, or fell back to another path." * any(map(_is_hollow, results))
    wrong = f" This kernel failed {count_of(failed, 'other case')} here, so its speed may mean little." * bool(failed)
    return f"{drawn}.{wrong} {roof}{hollow}"


def _speed(result: Result) -> float:
    return result.tflops or 0


def _intensity(result: Result) -> float:
    """Return the number of FLOP for each byte moved."""
    return 1000 * _speed(result) / (result.gbps or 1)


def _is_hollow(result: Result) -> bool:
    """Return whether the time is not that of one call of the plot's kernel."""
    return result.composed or not result.covers_its_path


def _legend(results: list[Result], colours: dict[str, str]) -> list[tuple[str, str, str]]:
    best: dict[str, float] = defaultdict(float)
    for result in results:
        dtype = result.case["dtype"]
        best[dtype] = max(best[dtype], 0 if _is_hollow(result) else _speed(result))
    return [(dtype, colours[dtype], speed_text(best[dtype] or None) or "(all hollow)") for dtype in sorted(best)]


def _rates(peaks: Peaks, results: list[Result]) -> dict[str, float]:
    """Return the peak TFLOP/s of each type that ran."""
    types = sorted({(result.case["dtype"], result.case["b_dtype"]) for result in results})
    problems = [Problem(Case(m=1, n=1, k=1, dtype=a, b_dtype=b), peaks.arch) for a, b in types]
    return {rate_class(problem): rate for problem in problems if (rate := peaks.tflops_for(problem))}


def _roofs(rates: dict[str, float], terabytes_per_s: float, x: Axis, y: Axis) -> Iterator[Roof]:
    start = max(10.0**x.first, 10.0**y.first / terabytes_per_s)
    for rate in sorted(set(rates.values()), reverse=True):
        names = ", ".join(name for name in rates if rates[name] == rate)
        ridge = x.place(rate / terabytes_per_s), y.place(rate)
        yield Roof((x.place(start), y.place(start * terabytes_per_s)), ridge, f"{names} at {speed_text(rate)}")


def _points(results: list[Result], colours: dict[str, str], x: Axis, y: Axis) -> Iterator[Point]:
    results = sorted(results, key=_speed)
    places = [(x.place(_intensity(one)), y.place(_speed(one)), one.case["dtype"]) for one in results]
    stands_for = _merged(places)
    for index in sorted(stands_for):
        result, (across, up, dtype) = results[index], places[index]
        figures = [speed_text(result.tflops)]
        figures += [f"{result.roofline_share:.1%} of its roof"] if result.roofline_share else []
        figures += ["several calls"] * result.composed + ["fell back"] * (not result.covers_its_path)
        figures += [f"merged with {stands_for[index] - 1:,} more"] * (stands_for[index] > 1)
        link = case_link(result.title, result.case_id, result.arch, result.kernel)
        yield Point(across, up, colours[dtype] + " hollow" * _is_hollow(result), link, ", ".join(figures))


def _merged(places: list[tuple[float, float, str]]) -> dict[int, int]:
    """Return the indexes of the points to draw, each with how many it stands for. The four extremes stand alone."""
    everyone = range(len(places))
    if len(places) <= MAX_POINTS:
        return dict.fromkeys(everyone, 1)
    extremes = {0, everyone[-1], min(everyone, key=places.__getitem__), max(everyone, key=places.__getitem__)}
    cell_of = {index: (int(x), int(y), dtype) for index, (x, y, dtype) in enumerate(places) if index not in extremes}
    counts, drawn_in = Counter(cell_of.values()), {cell: index for index, cell in cell_of.items()}
    while len(counts) + len(extremes) > MAX_POINTS:  # cells start at 1% of each axis, and double
        coarser: Counter[tuple[int, int, str]] = Counter()
        for (x, y, dtype), count in counts.items():
            coarser[x // 2, y // 2, dtype] += count
        counts, drawn_in = coarser, {(x // 2, y // 2, dtype): index for (x, y, dtype), index in drawn_in.items()}
    return dict.fromkeys(extremes, 1) | {drawn_in[cell]: count for cell, count in counts.items()}
