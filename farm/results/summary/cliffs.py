"""Finds speed cliffs within one run: a case that takes much longer than a larger one, or than another layout of itself.

The scheduler asks for the cliffs that the timings so far suggest, and has them timed again. The summary reports those
that are still there. Other load only ever slows a case, so each case counts with its best time.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from farm.base.text import title_of
from farm.gemm.case import Case, least_lds
from farm.record.attempt import Verdict
from farm.record.fleet import Device
from farm.record.ledger import Ledger
from farm.record.plan import Plan, PlannedCase
from farm.results.summary.types import Cliff

TIMINGS_TO_CONFIRM = 3
MAX_CLIFFS = 10  # on one arch
_LEAST_FACTOR = 2.0
_LEAST_LOSS_S = 10e-6  # the overhead of a call can differ by a few microseconds
_SIZES = ("m", "n", "k")
_PLACEMENT = ("lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c", "stride_d")
_other_fields = attrgetter(*(name for name in Case.model_fields if name not in (*_SIZES, "trans", *_PLACEMENT)))
_placement = attrgetter(*_PLACEMENT)

Difference = Literal["m", "n", "k", "trans"]


class Timed(NamedTuple):
    planned: PlannedCase
    kernel: str
    device: Device
    time_s: float
    timings: int
    duration_s: float  # of one attempt


class Drop(NamedTuple):
    """A drop is a cliff that may not have been confirmed yet."""

    slow: Timed
    fast: Timed
    differs_in: Difference

    @property
    def ratio(self) -> float:
        return self.slow.time_s / self.fast.time_s


def confirmed_cliffs(plan: Plan, ledger: Ledger) -> Iterator[Cliff]:
    for arch in ledger.planned:
        retimed = (one for one in ledger.planned[arch] if (arch, one.case.case_id) in ledger.timed_again)
        timed = (one for one in timed_cases(plan, ledger, arch, retimed) if one.timings >= TIMINGS_TO_CONFIRM)
        for drop in drops_among(timed)[:MAX_CLIFFS]:
            slow, fast = drop.slow.planned, drop.fast.planned
            yield Cliff(
                arch=arch,
                kernel=drop.slow.kernel,
                case_id=slow.case.case_id,
                title=title_of(slow.name, slow.case.label),
                time_s=drop.slow.time_s,
                differs_in=drop.differs_in,
                neighbour_value=str(getattr(fast.case, drop.differs_in)),
                neighbour_case_id=fast.case.case_id,
                neighbour_time_s=drop.fast.time_s,
                ratio=drop.ratio,
            )


def timed_cases(plan: Plan, ledger: Ledger, arch: str, cases: Iterable[PlannedCase]) -> Iterator[Timed]:
    """Yield each case and kernel that was right, and whose time says something about a library."""
    for planned in cases:
        for kernel in plan.kernels:
            first = ledger.deciding(arch, planned, kernel.name)
            if first and first.outcome.verdict == Verdict.PASSED and not first.outcome.emulated:
                timings = (one.outcome.timing for one in ledger.attempts(arch, planned, kernel.name))
                if times_s := [one.median_s for one in timings if one and one.median_s and not one.starved]:
                    device = ledger.devices[first.device]
                    yield Timed(planned, kernel.name, device, min(times_s), len(times_s), first.duration_s)


def drops_among(timed: Iterable[Timed]) -> list[Drop]:
    """Return the deepest drop of each case that has one, deepest first."""
    families: dict[Hashable, list[Timed]] = defaultdict(list)
    for one in timed:
        rotating_mib = one.planned.hints.rotating_mib
        conditions = one.kernel, one.device.model, one.device.compute_units, rotating_mib
        families[conditions, _other_fields(one.planned.case)].append(one)
    drops = (drop for family in families.values() if family[1:] for drop in _drops_in(family))
    deepest: dict[Hashable, Drop] = {}
    for drop in sorted(drops, key=lambda drop: -drop.ratio):
        deepest.setdefault((drop.slow.kernel, drop.slow.planned.case.case_id), drop)
    return list(deepest.values())


def _drops_in(family: list[Timed]) -> Iterator[Drop]:
    """Yield the drops among cases that differ only in their sizes, their layouts and their padding."""
    fields: tuple[Difference, ...] = ("m", "n", "k", "trans")
    for field in fields:
        rest = attrgetter(*(name for name in fields if name != field))
        rows: dict[Hashable, list[Timed]] = defaultdict(list)
        for one in family:
            case = one.planned.case
            # Neighbours have the same leading dimensions, or the same padding.
            rows[rest(case), "placed", _placement(case)].append(one)
            rows[rest(case), "padded", _padding(case)].append(one)
        for row in rows.values():
            yield from _drops_along(row, field) if row[1:] else ()


def _drops_along(row: list[Timed], field: Difference) -> Iterator[Drop]:
    """Hold each case of a row against the quickest that is larger or, for layouts, against the quickest of all."""
    row.sort(key=attrgetter("time_s") if field == "trans" else lambda one: -getattr(one.planned.case, field))
    quickest = row[0]
    for one in row:
        if one.time_s >= max(_LEAST_FACTOR * quickest.time_s, quickest.time_s + _LEAST_LOSS_S):
            yield Drop(one, quickest, field)
        quickest = min(quickest, one, key=attrgetter("time_s"))


def _padding(case: Case) -> Hashable:
    least_a, least_b, least_d = least_lds(case.m, case.n, case.k, case.trans)
    strides = case.has_strides and (case.stride_a, case.stride_b, case.stride_c, case.stride_d)
    return case.lda - least_a, case.ldb - least_b, case.ldd - least_d, case.ldc - case.ldd, strides
