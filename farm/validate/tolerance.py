"""From exact dot products to the expected output, and how far a right kernel may be from it.

Each addition errs by the accumulator's roundoff times a partial sum, so the bound follows from a bound on
the partial sums, which holds in any order of summation because inputs are drawn independently.
docs/validation.md derives it. Nothing here looks at the kernel's errors: what widens the bound is declared.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from farm.model.dtypes import Format
from farm.model.gemm import Numerics
from farm.model.problem import Problem

_F32_ROUNDOFF = 2.0**-24
_F64_ROUNDOFF = 2.0**-52  # twice the type's, since the reference errs as much as the kernel
# From here on, the errors of a sum of same-sign terms stop cancelling even when rounded to nearest.
_LONG_K = 2**18
_SHORT_ACCUMULATOR_ROUNDOFF = 2.0**-14
_MAX_SPLITS = 16  # of k, whose running total a reduced-precision reduction keeps in 16 bits
_GELU_MAX_SLOPE = 1.13
_EXPONENT_BITS = 0x7FF << 52


class Terms(NamedTuple):
    """A block of the output's ingredients, in float64, each broadcastable to [batch, column, row]."""

    dot: Tensor  # the sum over k of a*b
    squares: Tensor  # the sum over k of (a*b)^2
    c: Tensor | None
    bias: Tensor | None
    scale: Tensor | None  # scale_A * scale_B


def expect(problem: Problem, numerics: Numerics, terms: Terms) -> tuple[Tensor, Tensor]:
    """The unrounded result, and the largest distance from it that passes."""
    case, out = problem.case, problem.out
    gain = case.alpha * (terms.dot.new_ones(()) if terms.scale is None else terms.scale)
    value = gain * terms.dot
    product_size, addends = value.abs(), value.new_zeros(())
    for addend in (None if terms.c is None else case.beta * terms.c, terms.bias):
        if addend is not None:
            value = value + addend
            addends = addends + addend.abs()
    expected = _activate(value, case.activation, numerics)
    if problem.is_requantized:
        return _requantized(problem, expected)
    if out.is_integer:
        return expected, torch.zeros_like(expected)

    roundoff = _epilogue_roundoff(problem)
    error = gain.abs() * _summation_error(problem, terms)
    error += _carrying_roundoff(problem) * addends
    error += (4 * roundoff + numerics.roundings * out.unit_roundoff) * (product_size + addends)
    if numerics.roundings:
        error += numerics.roundings * out.smallest_step * (1 + gain.abs()) / 2
    if case.activation == "gelu":
        error = _GELU_MAX_SLOPE * error + 8 * roundoff * value.abs()
    return expected, error + half_ulp(expected.abs() + error, out)


def bound_coefficients(problem: Problem) -> dict[str, float]:
    """The bound's constants, for a script that must stand without farm. It is linear in size and spread."""
    one, zero = torch.ones((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    return {
        "per_size": float(_summation_error(problem, Terms(one, zero, None, None, None))),
        "per_spread": float(_summation_error(problem, Terms(zero, one, None, None, None))),
        "per_addend": _carrying_roundoff(problem),
        "roundoff": _epilogue_roundoff(problem),
        "out_roundoff": problem.out.unit_roundoff,
        "out_tiny": 2.0**problem.out.min_exponent,
    }


def _carrying_roundoff(problem: Problem) -> float:
    """A matrix-vector routine starts its running total from C and the bias, so k additions round at their size."""
    return problem.case.k * _accumulator_roundoff(problem) if problem.case.alpha and not problem.a.is_integer else 0.0


def _epilogue_roundoff(problem: Problem) -> float:
    return _accumulator_roundoff(problem) if problem.out.name == "f64" else _F32_ROUNDOFF


def _requantized(problem: Problem, value: Tensor) -> tuple[Tensor, Tensor]:
    """One step from the nearest integer passes, for a fixed-point multiplier's sake; a clamp is exact."""
    value = value + problem.case.d_zero
    expected = value.clamp(*problem.clamp)
    return expected, torch.where((value - expected).abs() > 1.5, 0.0, 1 + (expected.round() - expected).abs())


def _activate(value: Tensor, activation: str, numerics: Numerics) -> Tensor:
    if activation == "relu":
        return value.clamp(min=0)
    if activation == "none":
        return value
    if numerics.gelu == "erf":
        return value * (1 + torch.erf(value / math.sqrt(2))) / 2
    return value * (1 + torch.tanh(math.sqrt(2 / math.pi) * (value + 0.044715 * value**3))) / 2


def _accumulator_roundoff(problem: Problem) -> float:
    return _F64_ROUNDOFF if "f64" in (problem.a.name, problem.b.name) else _F32_ROUNDOFF


def _summation_error(problem: Problem, terms: Terms) -> Tensor:
    if problem.a.is_integer:
        return torch.zeros_like(terms.dot)
    k, facts = problem.case.k, problem.facts
    size, spread = terms.dot.abs(), terms.squares.sqrt()
    largest_partial, typical_partial = size + 4 * spread, size + spread

    def summing(roundoff: float, steps: int, truncates: bool) -> Tensor:
        error = roundoff * 2 * math.sqrt(steps) * largest_partial
        return error + roundoff * steps / 2 * typical_partial if truncates else error

    # Matrix cores truncate as they add, and those errors all lean one way.
    on_matrix_cores = problem.a.name == "tf32" or max(problem.a.size_bytes, problem.b.size_bytes) <= 2
    error = summing(_accumulator_roundoff(problem), k, on_matrix_cores or k > _LONG_K)
    if problem.a.name == "tf32" and facts.tf32_error:
        error += facts.tf32_error * largest_partial
    if problem.case.accumulate == "fast":
        error += summing(_SHORT_ACCUMULATOR_ROUNDOFF, k, truncates=True)
    elif problem.is_float8 and facts.short_fp8_accumulator:
        error += summing(_SHORT_ACCUMULATOR_ROUNDOFF, min(k, 128), truncates=True)
    if problem.case.accumulate == "reduced":
        error += summing(problem.a.unit_roundoff, min(k, _MAX_SPLITS), truncates=False)
    return error


def half_ulp(magnitude: Tensor, element: Format) -> Tensor:
    power_of_two = (magnitude.view(torch.int64) & _EXPONENT_BITS).view(torch.float64)
    return power_of_two.clamp(min=2.0**element.min_exponent) * element.unit_roundoff
