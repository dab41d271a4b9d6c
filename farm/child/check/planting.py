"""Chooses a case's probes, and draws the values of their unpaired indices. `probe.py` explains them, and stores them.

Nothing here touches a device, so a child can do it for its next case while a GPU works on the current one.
"""

import hashlib
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm.child.check.pieces import group_range
from farm.child.check.tolerance import summation_error
from farm.gemm.blocks import Side
from farm.gemm.dtypes import Format
from farm.gemm.interface import Numerics
from farm.gemm.problem import Problem

PAIR_DISTANCE = 9
_MAX_WEIGHT = 64
# A heavy product is this squared, less the epilogue's gain. Every 8-bit float can hold it, and f16 twice its square.
_HEAVY_WEIGHT = 128
_HEAVY_PLACES = [3, -1]  # among the unpaired indices
_SIGN_OF_BYTE = np.repeat(np.array([1, -1], np.float32), 128)

Values = NDArray[np.float32]


class ProbeKind(NamedTuple):
    sign: int = 1
    is_heavy: bool = False


class PlantedSide(NamedTuple):
    lead: int  # 1 or -1 for the side that carries the weights and the changes of sign, and 0 for the other
    offset: int  # added to every value of an input that cannot hold a negative one
    zero_point: int
    sums: list[Values]  # the unpaired values, indexed [matrix, line, k]: one array, or one for each group along k


class Planting:
    """A planting holds all that one probe of one case needs to be stored."""

    def __init__(self, problem: Problem, seed: int, kind: ProbeKind) -> None:
        self.problem = problem = _varied(problem)
        self.seed, self.kind, case = seed, kind, problem.case
        # One step is allowed in a requantized result, so there a product must be worth two.
        self.unit = 2 if problem.is_requantized else 1
        self.weights = _weights(problem, len(unpaired_indices(problem.depth)))
        a_leads = not _is_one_sided(problem.a, case.a_zero) and not case.has_weights
        self.a = self._side("a", case.m, case.a_zero, kind.sign * a_leads)
        self.b = self._side("b", case.n, case.b_zero, kind.sign * (not a_leads))

    def _side(self, name: Side, lines: int, zero_point: int, lead: int) -> PlantedSide:
        problem, case = self.problem, self.problem.case
        _, element, layout, _ = problem.matrices[name == "b"]
        offset = 2 * (not lead and name not in problem.blocks and _is_one_sided(element, zero_point))
        depths = {"": case.k}
        if case.group_axis == "k":  # each group is a sum of its own
            ranges = (group_range(case, group) for group in range(case.groups))
            depths = {str(group): ks.stop - ks.start for group, ks in enumerate(ranges)}
        matrices = -(-layout.batch // layout.disjoint_step)
        sums = [self._values(f"{name}{key}", (matrices, lines), k, lead) for key, k in depths.items()]
        return PlantedSide(lead, offset, zero_point, [values + offset for values in sums] if offset else sums)

    def _values(self, key: str, shape: tuple[int, int], k: int, lead: int) -> Values:
        weights = _weights(self.problem, len(unpaired_indices(k)))
        values = random_signs(f"{self.seed}{key}", *shape, len(weights))
        if weights:
            values[:, 1::2, 0] = -values[:, :1, 0]
            values[:, 2::2, 0] = values[:, :1, 0]
        if lead:
            values *= np.array([lead * self.unit * weight for weight in weights], dtype=np.float32)
        if self.kind.is_heavy and len(weights) > _HEAVY_PLACES[0] + 1:
            weight = _HEAVY_WEIGHT / (gain_of(self.problem) if lead else 1)
            values[..., _HEAVY_PLACES] = np.copysign(weight, values[..., _HEAVY_PLACES])
        return values


@lru_cache(maxsize=256)
def unpaired_indices(k: int) -> NDArray[np.int64]:
    """Return the indices along k that have no partner."""
    last_evens = range(max(0, k - PAIR_DISTANCE + 1) // 2 * 2, k, 2)
    return np.array([*range(1, min(k, PAIR_DISTANCE), 2), *last_evens], dtype=np.int64)


def random_signs(key: str, *shape: int) -> Values:
    """Return +1s and -1s from a hash of `key`, since seeding a generator takes longer than a small case's launches."""
    noise = np.frombuffer(hashlib.shake_128(key.encode()).digest(math.prod(shape)), np.uint8)
    return _SIGN_OF_BYTE.take(noise).reshape(shape)


def _weights(problem: Problem, count: int) -> list[int]:
    """Return the weights of the unpaired indices.

    They add up to an odd number and the first is 1, so every sum is odd and changes with the sign of the first.
    """
    if problem.out.bits > 8 and "b" not in problem.blocks:  # within one block, FP4 has no room for these
        return [1, 2, 4, 8, 16, 32, _MAX_WEIGHT, 2, 2][:count]
    if problem.out.precision_bits == 3:  # e5m2 is exact only up to 8
        return [1] * (count - 1) + [2 - count % 2] if count else []
    return [1, 2, 2, 2, 2, 2, 2, 2, 2][:count]


def _is_one_sided(element: Format, zero_point: int) -> bool:
    """Return whether an input cannot hold a negative number."""
    return element.name == "uint8" and zero_point == 0


def _varied(problem: Problem) -> Problem:
    """Return the problem with factors and zero points that keep results exact.

    A factor of 0 or 1 stays as it is, because kernels branch on those values. Another keeps its sign where it can.
    """
    case = problem.case
    changes: dict[str, Any] = {}
    if case.alpha not in (0, 1):
        changes["alpha"] = -1 if problem.is_requantized else math.copysign(2, case.alpha)
    if case.beta not in (0, 1):
        changes["beta"] = -1 if case.beta < 0 else 2
    for name, element in (("a_zero", problem.a), ("b_zero", problem.b)):
        if zero_point := getattr(case, name):
            changes[name] = int(min(max(zero_point, element.lowest + _MAX_WEIGHT), element.largest - _MAX_WEIGHT))
    if _is_one_sided(problem.a, case.a_zero) and _is_one_sided(problem.b, case.b_zero):
        changes["b_zero"] = 128  # nothing cancels without a negative number
    return Problem(case.vary(**changes), problem.arch) if changes else problem


def gain_of(problem: Problem) -> float:
    """Return the largest factor that the probe's alpha and scales put on a product."""
    return max(1.0, abs(problem.case.alpha)) * {"tensor": 2, "row": 4}.get(problem.case.scale, 1)


def _bound_hides_rounding(problem: Problem) -> bool:
    """Return whether the bound is too wide to show a 16-bit rounding, while the heavy probe's sums would be exact."""
    facts = problem.facts
    has_a_short_sum = problem.case.accumulate != "full" or (problem.is_float8 and facts.short_fp8_accumulator)
    if has_a_short_sum or facts.inexact_on_integers or problem.out.bits == 8 or problem.blocks:
        return False
    per_size, _ = summation_error(problem, Numerics())
    return any(element.bits == 16 and per_size >= element.unit_roundoff / 4 for element in (problem.a, problem.out))


def probes_for(problem: Problem) -> list[ProbeKind]:
    """Return the launches of the probe. There are none if matrices overlap in part, since it cannot be planted then.

    An activation or a clamp can hide the results on one side of zero, so such a case gets a second, negated launch.
    """
    clamped = problem.is_requantized and min(abs(limit - problem.case.d_zero) for limit in problem.clamp) < _MAX_WEIGHT
    if problem.overlaps_in_part("a") or problem.overlaps_in_part("b"):
        return []
    negated = [ProbeKind(sign=-1)] * (clamped or problem.activation.hides_a_sign)
    return [ProbeKind(), *negated, *[ProbeKind(is_heavy=True)] * _bound_hides_rounding(problem)]
