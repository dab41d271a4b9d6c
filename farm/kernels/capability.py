"""Holds the capability table, which says what cases an arch, or PyTorch on it, cannot run.

Whatever passes here is expected to work, so a library that refuses it is an `error`, not a skip. Keep
the table narrow: each row turns a possible failure into silence.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from farm.base.text import size_text
from farm.gemm.amplitude import keeps_its_digits
from farm.gemm.archs import CPU
from farm.gemm.blocks import ACTIVATION_TYPES
from farm.gemm.case import Case
from farm.gemm.foreign import why_foreign
from farm.gemm.problem import Problem, footprint_bytes_of
from farm.gemm.variety import Variety
from farm.kernels.blas_paths import TORCH
from farm.kernels.kinds import kind_of
from farm.kernels.spec import KernelSpec

# These limit the cases for a CPU that stands in for a GPU. A 16-bit GEMM can be as slow as 0.5 GFLOP/s there.
STAND_IN_MAX_FLOPS = 2 * 512**3
STAND_IN_MAX_BYTES = 16 * 2**20
_MAX_REMEMBERED = 2**16
_PYTORCH = KernelSpec(name=TORCH)


class _Remembered(NamedTuple):
    """This is what holds for all the packed cases of one variety and one k."""

    reason: str | None
    is_final: bool  # otherwise the kernel's kind must still see each case


class Capability:
    """This judges many cases for one kernel on one arch, and works out only once what they have in common."""

    def __init__(self, arch: str, kernel: KernelSpec) -> None:
        self._arch, self._kernel, self._kind = arch, kernel, kind_of(kernel)
        self._absence = self._kind.why_absent(kernel, arch)
        self._remembered: dict[tuple[Variety, int], _Remembered] = {}  # by variety and k

    def why_unsupported(self, case: Case) -> str | None:
        if (variety := case.variety) is None or case.m >= 2**31 or case.n >= 2**31:
            problem = Problem(case, self._arch)
            return self._absence or _first_obstacle(problem) or self._kind.why_unsupported(self._kernel, problem)
        reason, is_final = self._remembered.get(key := (variety, case.k)) or self._remember(key, case)
        return reason if is_final else self._kind.why_unsupported(self._kernel, Problem(case, self._arch))

    def _remember(self, key: tuple[Variety, int], case: Case) -> _Remembered:
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        problem = Problem(case, self._arch)
        if reason := self._absence or _first_obstacle(problem):
            found = _Remembered(reason, is_final=True)
        elif self._kind.may_judge_by_m_or_n(self._kernel, problem):
            found = _Remembered(None, is_final=False)
        else:
            found = _Remembered(self._kind.why_unsupported(self._kernel, problem), is_final=True)
        return self._remembered.setdefault(key, found)


def why_unsupported(case: Case, arch: str | None, kernel: KernelSpec = _PYTORCH) -> str | None:
    """Return the first reason why the case cannot run, or None. With no arch, check only what holds on every arch."""
    if arch is None:
        return next(_in_the_case(Problem(case, CPU)), None)
    return Capability(arch, kernel).why_unsupported(case)


def why_too_large(problem: Problem, memory_bytes: int) -> str | None:
    if problem.footprint_bytes <= memory_bytes:
        return None
    return f"needs {size_text(problem.footprint_bytes)}, and the device has {size_text(memory_bytes)}"


def why_beyond_a_stand_in(case: Case) -> str | None:
    if case.flops <= STAND_IN_MAX_FLOPS and footprint_bytes_of(case) <= STAND_IN_MAX_BYTES:
        return None
    return (
        f"too large for a CPU that stands in for a GPU "
        f"(over {STAND_IN_MAX_FLOPS / 1e6:.0f} MFLOP or {size_text(STAND_IN_MAX_BYTES)})"
    )


def _first_obstacle(problem: Problem) -> str | None:
    """Return what stops every kernel. For a case that has a variety, this must not depend on m or n."""
    return next(chain(_in_the_case(problem), _in_the_arch(problem)), None)


def _in_the_case(problem: Problem) -> Iterator[str]:
    case, a, b, out = problem.case, problem.a, problem.b, problem.out
    if case.foreign:
        yield why_foreign(case)
    if (
        "int32" in (a.name, b.name)
        or problem.sums_integers != b.is_integer
        or (a.name == "tf32") != (b.name == "tf32")
        or (out.is_integer and not a.is_integer)
    ):
        yield f"no GEMM takes {case.dtype} x {case.b_dtype} to {case.out_dtype}" + (
            "; int8 weights need a scale_block" * (a.name == "int8" and b.name in ACTIVATION_TYPES)
        )
    if out.name == "int32" and not (
        case.alpha.is_integer() and case.beta.is_integer() and case.scale == "none" and problem.activation.is_exact
    ):
        yield "an int32 result is exact, which rules out scales, gelu, and a fractional alpha or beta"
    if problem.blocks and case.has_extreme_inputs:
        yield f"init: {case.init} is not for inputs with block scales, whose range is in their scales"
    if a.is_integer and case.has_extreme_inputs:
        yield f"init: {case.init} is for floating-point inputs, since integers have their whole range already"
    if not keeps_its_digits(problem):
        yield f"alpha, beta or k is so large that any usable input overflows {case.out_dtype}"


def _in_the_arch(problem: Problem) -> Iterator[str]:
    case = problem.case
    if problem.facts.fp8 is None and {case.dtype, case.b_dtype, case.out_dtype} & {"fp8", "bf8"}:
        yield f"{problem.arch} has no 8-bit floats"
    if case.dtype == "tf32" and problem.facts.tf32_error is None:
        yield f"{problem.arch} has no TF32"
