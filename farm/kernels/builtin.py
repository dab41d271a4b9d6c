"""Implements the built-in kind of kernel: PyTorch's default path, and each library that it can be told to prefer.

`blas_paths.py` holds the facts about each path, `steering.py` puts a child onto one, and `torch_path.py` makes the
calls.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from farm.base.defaults import BUILTIN_ENVIRONMENT
from farm.gemm.archs import CPU
from farm.gemm.case import Case
from farm.gemm.dtypes import OWN_FLOAT8
from farm.gemm.problem import Problem
from farm.kernels.blas_paths import PATHS, TORCH
from farm.kernels.call_limits import is_aligned, needs_a_special_call, why_no_call
from farm.kernels.kind import Binder, KernelKind, ReproSource
from farm.kernels.spec import KernelSpec

# TunableOp launches each of a library's candidates, of which there can be thousands, six times or more.
_TUNING_S, _TUNING_LAUNCHES, _TUNING_FLOPS_PER_S = 600.0, 12_000, 1e13


class BuiltinKind(KernelKind):
    name = "builtin"
    usage = "a built-in path"
    may_emulate_its_type = False

    def parse(self, argument: str, *, runs_here: bool) -> KernelSpec | None:
        return KernelSpec(name=argument.lower()) if argument.lower() in PATHS else None

    def why_absent(self, spec: KernelSpec, arch: str) -> str | None:
        return None if PATHS[spec.bare_name].exists_on(arch) else f"{arch} has no {spec.bare_name} path"

    def why_unsupported(self, spec: KernelSpec, problem: Problem) -> str | None:
        if problem.arch == CPU:
            return None
        return next(_obstacles_on_a_gpu(problem), None) or PATHS[spec.bare_name].refuses(problem)

    def may_judge_by_m_or_n(self, spec: KernelSpec, problem: Problem) -> bool:
        return problem.arch != CPU and not _has_wide_floats(problem)

    def environment(self, spec: KernelSpec) -> dict[str, str]:
        return BUILTIN_ENVIRONMENT | PATHS[spec.bare_name].environment

    def extra_deadline_s(self, spec: KernelSpec, case: Case) -> float:
        return _TUNING_S + _TUNING_LAUNCHES * case.flops / _TUNING_FLOPS_PER_S if spec.bare_name == "tunableop" else 0

    def steer(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path) -> None:
        from farm.kernels.steering import select_path

        select_path(spec.bare_name, on_gpu=on_gpu, scratch_folder=scratch_folder)

    def load(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path | None = None) -> Binder:
        from farm.kernels.torch_path import bind_torch

        return lambda gemm, problem: bind_torch(gemm, problem, on_gpu=on_gpu, path=spec.bare_name)

    def traces_onednn(self, spec: KernelSpec, *, is_wanted: bool) -> bool:
        # Only the trace shows whether `onednn` covered a case, so that path has it even with --no-trace.
        return spec.bare_name == "onednn" or (is_wanted and spec.bare_name == TORCH)

    def why_fell_back(
        self, spec: KernelSpec, problem: Problem, names: Sequence[str] | None, warnings: Sequence[str], *, on_gpu: bool
    ) -> str | None:
        from farm.kernels.steering import why_fell_back

        return why_fell_back(spec.bare_name, problem, names, warnings, on_gpu=on_gpu)

    def repro_source(self, spec: KernelSpec, problem: Problem, device_id: str, *, on_gpu: bool) -> ReproSource:
        if spec.bare_name == "native":
            return ReproSource(setup=["torch.backends.mkldnn.enabled = False"])
        if not (on_gpu and (library := PATHS[spec.bare_name].preferred_library)):
            return ReproSource()
        prefer = "torch.backends.cuda.preferred_blas_library({!r})".format
        if library == "ck":  # its float64 GEMM computes nothing, so the reference must use another library
            return ReproSource(after_reference=[prefer("ck")])
        return ReproSource(setup=[prefer(library)])


def _has_wide_floats(problem: Problem) -> bool:
    return problem.a.bits > 8 and not problem.a.is_integer


def _obstacles_on_a_gpu(problem: Problem) -> Iterator[str]:
    case, facts = problem.case, problem.facts
    lds = () if case.variety else (case.lda, case.ldb, case.ldc, case.ldd)  # a packed one equals a size
    if max(case.m, case.n, case.k, case.batch, *lds) >= 2**31:
        yield "PyTorch needs sizes and leading dimensions under 2^31 on a GPU"
    if needs_a_special_call(problem):
        yield from filter(None, [why_no_call(problem)])
        return
    if _has_wide_floats(problem):
        return
    if problem.is_float8:
        own = OWN_FLOAT8[facts.fp8].values() if facts.fp8 else ()
        for element in (problem.a, problem.b):
            if element.name not in own:
                yield f"{problem.arch} has no {element.name}"
        if case.trans != "TN":
            yield "PyTorch multiplies 8-bit floats only as TN on a GPU"
        if any(size % 16 for size in (case.m, case.k, case.lda, case.ldb, case.ldd)):
            yield "PyTorch needs m, k and the leading dimensions in multiples of 16 for 8-bit floats on a GPU"
        if facts.vendor == "nvidia" and problem.a.name == problem.b.name == "e5m2":
            yield "cuBLASLt does not multiply e5m2 by e5m2"
    if facts.vendor == "nvidia" and (problem.is_float8 or problem.a.is_integer):
        multiple = 16 if problem.is_float8 else 4
        if not all(is_aligned(operand, multiple) for operand in problem.operands if operand.role != "c"):
            yield f"cuBLASLt needs each matrix of an 8-bit GEMM to start at a multiple of {multiple} bytes"
    if problem.a.is_integer:
        if case.n <= 16 or any(size == 0 or size % 8 for size in (case.m, case.k)):
            yield "PyTorch needs n over 16, and m and k in positive multiples of 8, for int8 on a GPU"
        if facts.vendor == "nvidia" and (case.trans != "TN" or case.lda % 4 or case.ldb % 4):
            yield "cuBLASLt multiplies int8 only as TN, with leading dimensions in multiples of 4"
