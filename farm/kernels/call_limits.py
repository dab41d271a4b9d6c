"""Holds the rows of the capability table for block scales, quantized weights and groups.

PyTorch has a call of its own for each of those, and the rows repeat the checks in its source. On a GPU, a case that the
call does not take is `unsupported`. On a CPU, `torch_path.py` emulates it.
"""

from collections.abc import Iterator

from farm.gemm.archs import CPU
from farm.gemm.operand import Operand
from farm.gemm.problem import Problem

_INT4_BLOCKS = (32, 64, 128, 256)
_MAX_GROUPS_IN_ONE_KERNEL = 1023
_ALIGNMENT_BYTES = 16


def needs_a_special_call(problem: Problem) -> bool:
    return problem.case.variety is None and (bool(problem.blocks) or problem.case.groups > 1)


def recipe_of(problem: Problem) -> str:
    """Return the name by which `ArchFacts` lists the problem's kind of inputs."""
    if problem.case.scale == "block":
        return "scale: block"
    return "8-bit floats" if problem.is_float8 and not problem.blocks else problem.case.dtype


def runs_groups_in_one_kernel(problem: Problem) -> bool:
    """Return whether PyTorch has a grouped kernel for the problem. Without one it loops over `mm`, or has no call."""
    return problem.case.groups > 1 and recipe_of(problem) in problem.facts.grouped_recipes


def goes_to_mslk(problem: Problem) -> bool:
    """Return whether an ungrouped problem goes to a kernel of the MSLK library, since cuBLASLt has no MXFP4."""
    return problem.case.dtype == "mxfp4" and problem.facts.vendor == "nvidia"


def product_types(problem: Problem) -> tuple[str, ...]:
    """Return the types in which the problem's call can write its result."""
    if problem.b.bits > 8:
        return ("f32" if problem.b.name == "tf32" else problem.b.name,)
    if problem.case.groups > 1 or goes_to_mslk(problem):
        return ("bf16",)
    return ("bf16", "f16") if problem.facts.vendor == "amd" else ("bf16", "f16", "f32")


def why_no_call(problem: Problem) -> str | None:
    """Return the first rule by which PyTorch's call on the problem's arch does not take it, or None."""
    return next(_obstacles(problem), None)


def is_emulated(problem: Problem, *, on_gpu: bool) -> bool:
    """Return whether the built-in kernel emulates the problem. A stand-in for a GPU has only the CPU's calls."""
    return not on_gpu and needs_a_special_call(problem) and why_no_call(Problem(problem.case, CPU)) is not None


def is_aligned(operand: Operand, multiple_bytes: int) -> bool:
    stride_bytes = operand.element.bytes_for(operand.layout.batch_stride) * (operand.layout.batch > 1)
    return operand.misalignment_bytes % multiple_bytes == stride_bytes % multiple_bytes == 0


def _obstacles(problem: Problem) -> Iterator[str]:
    case, recipe = problem.case, recipe_of(problem)
    if case.groups > 1:
        recipe = f"groups of {recipe}"
        yield from _for_groups(problem, recipe)
    elif case.has_weights:
        recipe = f"{recipe} weights"
        yield from _for_int4_weights(problem) if case.dtype == "int4" else _for_int8_weights(problem)
    else:
        yield from _for_block_scales(problem, recipe)
    # A result in f32 can be cast to any type, but a narrower one has lost digits.
    if {problem.out.name, "f32"}.isdisjoint(types := product_types(problem)):
        yield f"PyTorch writes only {' or '.join(types)} for {recipe} on {problem.arch}, not {case.out_dtype}"
    if problem.arch != CPU and not case.flops and (case.has_weights or runs_groups_in_one_kernel(problem)):
        yield f"PyTorch needs m, n and k over 0 for {recipe} on a GPU"


def _for_block_scales(problem: Problem, recipe: str) -> Iterator[str]:
    case = problem.case
    if recipe not in problem.facts.recipes:
        yield f"PyTorch has no call for {recipe} on {problem.arch}"
    yield from _for_narrow_floats(problem, recipe)
    if case.ldd % 16:
        yield f"PyTorch needs ldd in multiples of 16 for {recipe}"
    if problem.facts.vendor == "amd":
        if case.n % 16 or case.k % 128:
            yield f"PyTorch needs n in multiples of 16, and k in multiples of 128, for {recipe} on AMD"
    elif not _are_aligned(problem, ("a", "b", "d", "bias")):
        yield f"NVIDIA needs each matrix of {recipe} to start at a multiple of {_ALIGNMENT_BYTES} bytes"
    if case.scale == "block" and case.n % 4:
        yield f"cuBLASLt needs n in multiples of 4 for {recipe}"
    if goes_to_mslk(problem) and (case.lda, case.ldb, case.ldd) != (case.k, case.k, case.m):
        yield f"PyTorch needs matrices without padding for {recipe} on NVIDIA"


def _for_narrow_floats(problem: Problem, recipe: str) -> Iterator[str]:
    """Yield the rules that every call shares whose inputs have 8 bits or 4."""
    case, own = problem.case, "e4m3fnuz" if problem.facts.fp8 == "fnuz" else "e4m3"
    if not {problem.a.name, problem.b.name} <= {own, "mxfp8", "mxfp4", "nvfp4"}:
        yield f"PyTorch takes only {own} for {recipe} on {problem.arch}"
    if problem.a != problem.b:
        yield f"PyTorch does not multiply {case.dtype} by {case.b_dtype}"
    if case.trans != "TN":
        yield f"PyTorch multiplies {recipe} only as TN"
    multiple = 8 * _ALIGNMENT_BYTES // problem.a.bits
    if case.m % 16 or any(size % multiple for size in (case.k, case.lda, case.ldb)):
        yield f"PyTorch needs m in multiples of 16, and k, lda and ldb in multiples of {multiple}, for {recipe}"


def _for_groups(problem: Problem, recipe: str) -> Iterator[str]:
    case, in_one_kernel = problem.case, runs_groups_in_one_kernel(problem)
    multiple = 8 * _ALIGNMENT_BYTES // problem.a.bits
    if case.has_weights or not (in_one_kernel or case.dtype in ("f32", "tf32", "f16", "bf16")):
        yield f"PyTorch has no call for {recipe}{' weights' * case.has_weights} on {problem.arch}"
    if problem.a.bits <= 8:
        yield from _for_narrow_floats(problem, recipe)
        is_cutlass = problem.facts.vendor == "nvidia" and not problem.blocks
        if not is_cutlass and (case.lda, case.ldb) != (case.k, case.k):
            yield f"PyTorch needs A and B without padding for {recipe} on {problem.arch}"
    elif problem.a != problem.b:
        yield f"PyTorch does not multiply {recipe} by {case.b_dtype}"
    elif case.lda % multiple or case.ldb % multiple:
        yield f"PyTorch needs lda and ldb in multiples of {multiple} for {recipe}"
    if problem.arch != CPU and not _are_aligned(problem, ("a", "b")):
        yield f"PyTorch needs A and B to start at a multiple of {_ALIGNMENT_BYTES} bytes for groups on a GPU"
    if in_one_kernel and case.groups > _MAX_GROUPS_IN_ONE_KERNEL:
        yield f"PyTorch takes {_MAX_GROUPS_IN_ONE_KERNEL:,} {recipe} at most on {problem.arch}"
    cuts_a_column = case.trans != "NT" if case.group_axis == "k" else case.trans[1] == "T"
    if in_one_kernel and cuts_a_column and any(end % multiple for end in case.group_ends[:-1]):
        yield (
            f"PyTorch needs {recipe} along {case.group_axis} to start at multiples of {multiple} "
            f"as {case.trans} on {problem.arch}"
        )


def _for_int4_weights(problem: Problem) -> Iterator[str]:
    case, vendor, depth = problem.case, problem.facts.vendor, problem.blocks["a"].depth
    if "int4" not in problem.facts.recipes:
        yield f"PyTorch has no call for int4 weights on {problem.arch}"
    if vendor != "cpu" and case.b_dtype != "bf16":
        yield "PyTorch multiplies int4 weights only by bf16 on a GPU"
    if depth not in _INT4_BLOCKS or case.k % depth:
        yield "PyTorch needs a scale_block of 32, 64, 128 or 256 that divides k for int4 weights"
    if case.m % (multiple := 8 if vendor == "nvidia" else 16):
        yield f"PyTorch needs m in multiples of {multiple} for int4 weights on {problem.arch}"
    if case.trans[1] != "N" or case.ldb != case.k:
        yield "PyTorch needs a B that is neither transposed nor padded for int4 weights"


def _for_int8_weights(problem: Problem) -> Iterator[str]:
    case = problem.case
    if not 0 < case.k <= problem.blocks["a"].depth:
        yield "PyTorch needs one scale for all of k, which is scale_block: 0, for int8 weights"
    if problem.arch == CPU and case.trans[1] != "N":
        yield "PyTorch needs a B that is not transposed for int8 weights on a CPU"


def _are_aligned(problem: Problem, roles: tuple[str, ...]) -> bool:
    return all(is_aligned(operand, _ALIGNMENT_BYTES) for operand in problem.operands if operand.role in roles)
