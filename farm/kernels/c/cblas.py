"""Implements the kind of kernel that is any library with the CBLAS interface, named as cblas:LIBRARY."""

import ctypes
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import count, islice, starmap
from pathlib import Path
from typing import Any

from farm.base.errors import Declined
from farm.gemm.archs import CPU
from farm.gemm.case import Case
from farm.gemm.interface import Gemm, Numerics
from farm.gemm.problem import Problem
from farm.kernels.bound import Bound
from farm.kernels.c.calling import ARGUMENT_TYPES, Call, Function
from farm.kernels.c.cblas_calls import ROUTINES, Argument, Routine, Start, first_routine, routines_for, spellings
from farm.kernels.c.kind import LibraryKind, not_carried, opening_lines, stop_flushing
from farm.kernels.c.library import with_library
from farm.kernels.c.opening import open_library, own_symbol
from farm.kernels.kind import Binder, ReproSource
from farm.kernels.spec import KernelSpec

_PREFIX = "cblas:"
_IN_A_SCRIPT = {"q": "integer", "f": "real", "d": "real"}


class CblasKind(LibraryKind):
    name = "cblas"
    usage = "cblas:LIBRARY"

    def parse(self, argument: str, *, runs_here: bool) -> KernelSpec | None:
        target = argument.removeprefix(_PREFIX)
        if target == argument or not (".so" in target or "/" in target):
            return None
        return with_library(KernelSpec(name=_PREFIX + Path(target).name, kind=self.name), target, runs_here=runs_here)

    def why_absent(self, spec: KernelSpec, arch: str) -> str | None:
        return None if arch == CPU else "a CBLAS runs only on the cpu arch"

    def why_unsupported(self, spec: KernelSpec, problem: Problem) -> str | None:
        case = problem.case
        if case.dtype != case.b_dtype or (case.dtype, case.out_dtype) not in ROUTINES:
            return "CBLAS has only f32, f64, and bf16 with an f32 output"
        if case.bias or case.activation != "none" or case.scale != "none" or case.separate_c or case.groups > 1:
            return "CBLAS has no bias, activation, scales, separate C or groups"
        return None

    def load(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path | None = None) -> Binder:
        blas = _blas_in(open_library(spec, scratch_folder))
        if not blas.find("cblas_sgemm") and not blas.find("cblas_dgemm"):
            raise LookupError(f"{spec.library} itself defines neither cblas_sgemm nor cblas_dgemm")
        return blas.bind

    def repro_source(self, spec: KernelSpec, problem: Problem, device_id: str, *, on_gpu: bool) -> ReproSource:
        case = problem.case
        try:
            routine = _blas_in(open_library(spec, None)).routine_for(case)
        except (OSError, Declined):  # the library is on other machines only, and any CBLAS has this call
            routine = next(one for one in routines_for(case) if not one.form)
        real = "c_double" if case.dtype == "f64" else "c_float"
        setup = [
            *opening_lines(spec),
            f"integer, real = ctypes.c_int64, ctypes.{real}  # a 32-bit integer is its low half",
        ]
        return ReproSource(
            setup, launch=[*_script_call(routine, case), *stop_flushing(case)], not_carried=not_carried(spec)
        )


class _Blas:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._has = cache(lambda symbol: own_symbol(library, symbol) is not None)
        self._functions: dict[str, Function] = {}
        self._version, self._has_64_bits = "", False
        if describe := self.find("openblas_get_config"):
            describe.restype = ctypes.c_char_p
            self._version = " ".join(describe().decode().split())
            self._has_64_bits = "USE64BITINT" in self._version
        elif (describe := self.find("bli_info_get_version_str")) and self.find("bli_info_get_blas_int_type_size"):
            describe.restype = ctypes.c_char_p
            self._version = f"BLIS {describe().decode()}"
            self._has_64_bits = library.bli_info_get_blas_int_type_size() == 64

    def find(self, symbol: str) -> Any:
        return next(filter(None, (own_symbol(self._library, one) for one in spellings(symbol))), None)

    def routine_for(self, case: Case) -> Routine:
        if not (routine := first_routine(case, self._has)):
            raise Declined(f"the library has no CBLAS call for {case.dtype}")
        largest = max(case.m, case.n, case.k, case.lda, case.ldb, case.ldd, case.batch)
        if largest >= 2**31 and not (self._has_64_bits or routine.symbol.rstrip("_").endswith("64")):
            raise Declined("the library does not say that it has 64-bit integers")
        return routine

    def bind(self, gemm: Gemm, problem: Problem) -> Bound:
        routine = self.routine_for(gemm.case)
        if routine.symbol not in self._functions:
            signature = "".join("q" if one.is_array else one.code for one in routine.arguments(gemm.case))
            self._functions[routine.symbol] = Function(getattr(self._library, routine.symbol), signature)
        name = routine.symbol + f" of {self._version}" * bool(self._version)
        is_a_loop = gemm.case.batch > 1 and not routine.form
        function = self._functions[routine.symbol]
        return function.bound(lambda gemm: _calls(routine, gemm), name, Numerics(), composed=is_a_loop)


_blas_in = cache(_Blas)
_arguments_of = lru_cache(maxsize=8)(Routine.arguments)


def _calls(routine: Routine, gemm: Gemm) -> list[Call]:
    arguments, batch = _arguments_of(routine, gemm.case), gemm.case.batch
    starts = {name: getattr(gemm, name).data_ptr() for name in ("lhs", "rhs", "out")}

    def value_of(argument: Argument, matrix: int) -> float:
        value = argument.value
        return starts[value.tensor] + matrix * value.step_bytes if isinstance(value, Start) else value

    def array_of(argument: Argument) -> Any:
        length = batch if isinstance(argument.value, Start) else 1
        _, element = ARGUMENT_TYPES[argument.code]
        return (element * length)(*(value_of(argument, matrix) for matrix in range(length)))

    if not routine.form:
        steps = ((value_of(one, 0), getattr(one.value, "step_bytes", 0)) for one in arguments)
        return list(map(Call, islice(zip(*starmap(count, steps), strict=False), batch)))
    arrays = {one.name: array_of(one) for one in arguments if one.is_array}
    values = (ctypes.addressof(arrays[one.name]) if one.is_array else value_of(one, 0) for one in arguments)
    return [Call(tuple(values), arrays)]


def _script_call(routine: Routine, case: Case) -> Iterator[str]:
    is_a_loop = case.batch > 1 and not routine.form
    indent = "    " * is_a_loop

    def text_of(argument: Argument) -> str:
        value, kind = argument.value, _IN_A_SCRIPT[argument.code]
        if not isinstance(value, Start):
            return f"({kind} * 1)({value!r})" if argument.is_array else f"{kind}({value!r})"
        address = f"{value.tensor}.data_ptr()" + f" + i * {value.step_bytes}" * (is_a_loop or argument.is_array)
        each = f"(integer * {case.batch})(*({address} for i in range({case.batch})))"
        return each if argument.is_array else f"integer({address})"

    yield from [f"for i in range({case.batch}):"] * is_a_loop
    yield f"{indent}library.{routine.symbol}("
    rows: list[list[Argument]] = []
    for argument in routine.arguments(case):
        rows += [[]] * (argument.name in ("order", "m", "a", "b", "beta", "d", "groups"))
        rows[-1].append(argument)
    for row in rows:
        yield f"{indent}    {', '.join(map(text_of, row))},  # {', '.join(one.name for one in row)}"
    yield f"{indent})"
