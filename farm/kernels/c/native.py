"""Implements the kind of kernel that is a C function declared by `farm.h`, named as LIBRARY.so:FUNCTION."""

import ctypes
import importlib.util
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from farm.base.errors import Declined
from farm.gemm.case import Case
from farm.gemm.features import why_not_taken
from farm.gemm.interface import Gemm, declare, declared_takes
from farm.gemm.problem import Problem
from farm.kernels.bound import Bound
from farm.kernels.c import header
from farm.kernels.c.calling import Call, Function
from farm.kernels.c.kind import LibraryKind
from farm.kernels.c.library import LIBRARY_NAME, with_library
from farm.kernels.c.native_script import native_source
from farm.kernels.c.opening import open_library, own_symbol
from farm.kernels.kind import Binder, ReproSource
from farm.kernels.sources import source_of
from farm.kernels.spec import KernelSpec


class NativeKind(LibraryKind):
    name = "native"
    usage = "LIBRARY.so:FUNCTION"

    def parse(self, argument: str, *, runs_here: bool) -> KernelSpec | None:
        target, _, function = argument.rpartition(":")
        if not (LIBRARY_NAME.fullmatch(target) and function.isidentifier()) or _is_a_python_module(target):
            return None
        spec = KernelSpec(name=f"{Path(target).name}:{function}", kind=self.name, function=function)
        return with_library(spec, target, runs_here=runs_here)

    def load(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path | None = None) -> Binder:
        library, name = open_library(spec, scratch_folder), spec.function or ""
        if own_symbol(library, name) is None:
            raise LookupError(f"{spec.library} does not export {name}; in C++, put FARM_EXPORT before the function")
        if not hasattr(library, "farm_header_version"):
            raise LookupError(
                f"{spec.library} was not built with farm.h, or hides the farm_header_version that it defines; "
                f"to test a BLAS, give cblas:{spec.library}"
            )
        if (version := library.farm_header_version()) > header.VERSION:
            raise LookupError(f"{spec.library} has version {version} of farm.h, and this farm has {header.VERSION}")
        declaration = f"{name}_farm_traits"
        traits = header.Traits.in_dll(library, declaration) if hasattr(library, declaration) else header.Traits()
        numerics, message = traits.as_numerics(), ctypes.create_string_buffer(header.MESSAGE_BYTES)

        def fail(status: int) -> None:
            text = message.value.decode(errors="replace")
            if status == header.DECLINED:
                raise Declined(text)
            raise RuntimeError(f"{name} returned {status}" + f": {text}" * bool(text))

        function = Function(getattr(library, name), "q", fail)

        @declare(takes=traits.features())  # for `why_held_back`, which sees only the binder
        def bind(gemm: Gemm, problem: Problem) -> Bound:
            calls_for = _describer(problem.arch, message, on_gpu=on_gpu)
            return function.bound(calls_for, name, numerics, composed=False)

        return bind

    def why_held_back(self, spec: KernelSpec, loaded: Binder, case: Case) -> str | None:
        return why_not_taken(case, (*spec.takes, *declared_takes(loaded)))

    def repro_source(self, spec: KernelSpec, problem: Problem, device_id: str, *, on_gpu: bool) -> ReproSource:
        return native_source(spec, problem, on_gpu=on_gpu)


def _is_a_python_module(target: str) -> bool:
    """Return whether `target` is a module named `so` in a package, and no file."""
    if Path(target).exists() or not all(part.isidentifier() for part in target.split(".")):
        return False
    return bool(source_of(Path.cwd(), target) or importlib.util.find_spec(target.partition(".")[0]))


def _describer(arch: str, message: ctypes.Array[ctypes.c_char], *, on_gpu: bool) -> Callable[[Gemm], list[Call]]:
    import torch

    @lru_cache(maxsize=2)  # a probe has other factors than its case
    def template_of(case: Case) -> tuple[header.CGemm, list[tuple[str, str]]]:
        problem = Problem(case, arch)
        fields = header.fields_of(problem, on_gpu=on_gpu)
        return header.CGemm(**fields, message=ctypes.addressof(message)), list(header.tensors_of(problem, fields))

    def calls_for(gemm: Gemm) -> list[Call]:
        message.value = b""  # or an earlier call's note would become this one's reason
        template, tensors = template_of(gemm.case)
        described = header.CGemm.from_buffer_copy(template)
        for name, tensor in tensors:
            getattr(described, name).data = getattr(gemm, tensor).data_ptr()
        if gemm.group_ends is not None:
            described.group_ends = gemm.group_ends.data_ptr()
        if on_gpu:
            described.stream = torch.cuda.current_stream().cuda_stream
        return [Call((ctypes.addressof(described),), described)]

    return calls_for
