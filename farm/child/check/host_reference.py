"""Computes the independent reference: a sample of the output, multiplied in float64 by NumPy on the host.

It finds each element in the flat buffers by the BLAS definition, from the case's own numbers. It takes no view or
stride from the kernel's call or from `Layout`, so a wrong stride there cannot repeat itself here and cancel out. For
the same reason it decodes FP4 and e8m0 from their bits. The `Checker` tallies the blocks that it yields.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from farm.child.check.block import Block, tiles
from farm.child.check.operands import Buffer, Operands, torch_dtype
from farm.child.check.range_rules import Ranges
from farm.child.check.regions import TORCH_BITS, View
from farm.child.check.sample import Indices, Sample
from farm.child.check.tolerance import Terms, expect, needs_ranges, range_limits
from farm.child.check.transfers import uploaded
from farm.gemm.blocks import Side
from farm.gemm.case import Case
from farm.gemm.dtypes import Format
from farm.gemm.interface import Numerics

_BLOCK_SIDE = 512
_ELEMENTS_IN_CACHE = 2**15
_ELEMENTS_PER_COPY = 2**22  # in one copy from a GPU to the host

Numbers = NDArray[np.float64]
Picks = tuple[Any, ...]  # indices into a view: NumPy's arrays on a CPU, and tensors on a GPU


class _Places(NamedTuple):
    """These are elements of the output that all belong to one group, or to a case without groups."""

    batches: Indices
    columns: Indices
    rows: Indices
    ks: range
    group: int | None = None


def host_blocks(operands: Operands, sample: Sample, numerics: Numerics) -> Iterator[Block]:
    shape = (len(sample.batches), len(sample.columns), len(sample.rows))
    for batches, columns, rows in tiles(shape, _BLOCK_SIDE**2, _BLOCK_SIDE):
        indices = sample.batches[batches], sample.columns[columns], sample.rows[rows]
        for places in _by_group(operands.problem.case, *indices):
            with np.errstate(all="ignore"):  # inputs may be extreme, and a kernel may have written anything over them
                got, terms = _gather(operands, numerics, places)
            where = map(torch.from_numpy, (places.batches, places.columns, places.rows))
            yield Block._make((*where, got, *expect(operands.problem, numerics, terms)))


def _by_group(case: Case, batches: Indices, columns: Indices, rows: Indices) -> Iterator[_Places]:
    if case.groups == 1:
        yield _Places(batches, columns, rows, range(case.k))
    elif case.group_axis == "k":
        limits = (0, *case.group_ends)
        for batch in batches.tolist():
            yield _Places(np.array([batch]), columns, rows, range(limits[batch], limits[batch + 1]), batch)
    else:
        groups = np.searchsorted(case.group_ends, columns, side="right")
        for group in np.unique(groups).tolist():
            yield _Places(batches, columns[groups == group], rows, range(case.k), group)


def _picks(case: Case, places: _Places, device: torch.device) -> tuple[Picks, Picks, Picks]:
    """Return the indices of these places' lines in A and in B, and of their elements in D."""
    s: Any = places.batches
    of_a, of_b = (s, s) if places.group is None else (0 * s + places.group * (case.group_axis == "n"), 0 * s)
    axes: Any = (s, of_a, of_b, places.columns, places.rows)
    s, of_a, of_b, j, i = axes if device.type == "cpu" else uploaded(axes, device)
    return (of_a[:, None], i), (of_b[:, None], j), (s[:, None, None], j[:, None], i)


def _fetch(view: View, picks: Picks | None) -> NDArray[Any]:
    """Return the picked bits on the host. None picks them all."""
    picked = view[picks] if picks else view
    return picked if isinstance(picked, np.ndarray) else picked.cpu().numpy()


def _gather(operands: Operands, numerics: Numerics, places: _Places) -> tuple[Tensor, Terms]:
    """Return what the kernel wrote at these places of the output, and the terms that it should have come from."""
    problem, case, device = operands.problem, operands.problem.case, operands.device
    shape = (len(places.batches), len(places.columns), len(places.rows))
    outputs = case.groups if case.group_axis == "k" else case.batch
    is_everything = shape == (outputs, case.n, case.m) and places.group is None
    in_a, in_b, in_d = (None, None, None) if is_everything else _picks(case, places, device)

    depth = max(64, _ELEMENTS_IN_CACHE // (shape[0] * max(shape[1:])) // 2 * 2)
    depth_per_copy = max(1, _ELEMENTS_PER_COPY // _ELEMENTS_IN_CACHE * (device.type != "cpu")) * depth
    a_slabs = _slabs(operands, "a", in_a, places.ks, depth, depth_per_copy)
    b_slabs = _slabs(operands, "b", in_b, places.ks, depth, depth_per_copy)
    dot, squares = np.zeros(shape), np.zeros(shape)
    ranges = Ranges.of_zeros(torch.from_numpy(dot)) if needs_ranges(problem, numerics) else None
    for a_slab, b_slab in zip(a_slabs, b_slabs, strict=True):
        if ranges:
            limits = range_limits(problem, numerics)
            ranges = ranges.including(torch.from_numpy(b_slab), torch.from_numpy(a_slab).mT, limits)
        dot += b_slab @ a_slab.swapaxes(1, 2)
        squares += np.square(b_slab, out=b_slab) @ np.square(a_slab, out=a_slab).swapaxes(1, 2)

    def like_d(buffer: Buffer, *strides: int, start: int = 0) -> Tensor:
        view = buffer.strided_bits((outputs, case.n, case.m), strides, start)
        return torch.from_numpy(_decode(buffer.element, _fetch(view, in_d)))

    scale = None
    if operands.scale_a and operands.scale_b:
        per_row = int(case.scale == "row")
        group = per_row * (places.group or 0)
        scale = like_d(operands.scale_a, 0, 0, per_row, start=group * case.m)
        scale *= like_d(operands.scale_b, 0, per_row, 0, start=group * case.n * (case.group_axis == "k"))
    return like_d(operands.d, case.stride_d, case.ldd, 1), Terms(
        torch.from_numpy(dot),
        torch.from_numpy(np.sqrt(squares, out=squares)),  # PyTorch's sqrt would take milliseconds to wake its threads
        c=like_d(operands.added_c, case.stride_c, case.ldc, 1) if operands.added_c else None,
        bias=like_d(operands.bias, 0, 0, 1) if operands.bias else None,
        scale=scale,
        ranges=ranges,
    )


def _slabs(
    operands: Operands, side: Side, picks: Picks | None, ks: range, depth: int, depth_per_copy: int
) -> Iterator[Numbers]:
    """Yield the picked rows of op(A) or columns of op(B) in float64, `depth` of k at a time.

    Only bits leave the device, and the host decides what numbers they are.
    """
    case, is_a = operands.problem.case, side == "a"
    buffer, lines, zero_point = (operands.a, case.m, case.a_zero) if is_a else (operands.b, case.n, case.b_zero)
    ld, stride = (case.lda, case.stride_a) if is_a else (case.ldb, case.stride_b)
    is_along_k = case.trans[0] == "T" if is_a else case.trans[1] == "N"
    matrices = case.groups if is_a and case.groups > 1 and case.group_axis == "n" else case.batch
    packed = 2 if (operands.problem.a if is_a else operands.problem.b).is_float4 else 1  # elements in a stored one
    strides = (stride // packed, *((ld // packed, 1) if is_along_k else (1, ld)))
    view = buffer.strided_bits((matrices, lines, case.k // packed), strides)

    scales = None
    if blocks := operands.problem.blocks.get(side):
        count, scale_lines, own = -(-case.k // blocks.depth), -(-lines // blocks.width), operands.blocks_of(side)
        grid = own.strided_bits((matrices, scale_lines, count), (scale_lines * count * (stride > 0), count, 1))
        if picks:
            scales = _decode(own.element, _fetch(grid, (picks[0], picks[1] // blocks.width)))
        else:
            scales = _decode(own.element, _fetch(grid, None)[:, np.arange(lines) // blocks.width])

    for first in range(ks.start, ks.stop, depth_per_copy):
        copied = _fetch(view[..., first // packed : min(ks.stop, first + depth_per_copy) // packed], picks)
        for start in range(0, copied.shape[-1] * packed, depth):
            slab = _decode(buffer.element, copied[..., start // packed : (start + depth) // packed])
            if zero_point:
                slab -= zero_point
            if blocks and scales is not None:
                slab *= scales[..., (first + start + np.arange(slab.shape[-1])) // blocks.depth]
            yield slab


def numbers_of(buffer: Buffer, bits: Tensor) -> Numbers:
    """Return bits that are on the host as float64 numbers of the buffer's type."""
    with np.errstate(all="ignore"):  # widening a signalling NaN warns
        return _decode(buffer.element, bits.view(TORCH_BITS[buffer.element.size_bytes]).numpy())


def _decode(element: Format, bits: NDArray[Any]) -> Numbers:
    """Return the bits as float64 numbers, in memory of their own."""
    if element.name == "bf16":  # it is the upper half of an f32
        widened: NDArray[np.int32] = np.left_shift(bits, 16, dtype=np.int32)
        return widened.view(np.float32).astype(np.float64)
    if element.name == "e8m0":
        return from_e8m0(bits)
    if element.name == "fp4_pair":
        return from_fp4_pairs(bits)
    if element.is_float8:
        return _every_number_of(element).take(bits)
    if element.name == "f16":  # NumPy converts it in software, which is several times slower
        return torch.from_numpy(bits).view(torch.float16).float().numpy().astype(np.float64)
    return bits.view(element.torch_name).astype(np.float64)


@cache
def _every_number_of(element: Format) -> Numbers:
    return torch.arange(256, dtype=torch.uint8, device="cpu").view(torch_dtype(element)).double().numpy()


def from_e8m0(bits: NDArray[np.uint8]) -> Numbers:
    return np.where(bits == 0xFF, np.nan, np.ldexp(1.0, bits.astype(np.int32) - 127))


def from_fp4_pairs(bits: NDArray[np.uint8]) -> Numbers:
    """Return two numbers for each byte. Each has a sign, two bits of exponent with a bias of 1, and one of fraction."""
    codes = np.stack([bits & 0xF, bits >> 4], axis=-1).reshape(*bits.shape[:-1], 2 * bits.shape[-1]).astype(np.int32)
    sign, exponent, fraction = codes >> 3, codes >> 1 & 3, codes & 1
    numbers: Numbers = (1 - 2 * sign) * np.ldexp((exponent > 0) + fraction / 2, np.maximum(exponent, 1) - 1)
    return numbers
