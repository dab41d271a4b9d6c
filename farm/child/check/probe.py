"""Plants the probe: inputs of the case's own shape and strides whose whole output is known exactly.

A and B hold +1 and -1, and each even index along k is paired with the index 9 further on. A repeats there and B changes
sign, so the pair cancels. At most nine indices have no partner, so the answer is a product of depth nine, which is
cheap to work out in full. Yet no term is zero and pairs straddle every cut of k, so losing any one product, or any
slice, changes the answer.

The unpaired indices carry weights that make every result odd, small enough to be exact in the output type, and
different from the results next to it. The `Checker` runs the probe before the case's own inputs.

A long sum may err by more than a 16-bit type's rounding does, so its bound cannot tell how a kernel rounds. Such a case
also gets a *heavy* probe, with one large product near each end of k. Every sum is still exact in f32. Where the two
products add up, the result must be rounded; where they cancel, a partial sum kept in 16 bits has lost its last digits.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from farm.child.check.block import Block, block_at, cuts, screen_elements, screen_tiles
from farm.child.check.epilogue import apply_epilogue, epilogue_terms
from farm.child.check.full_reference import output_tiles
from farm.child.check.inputs import fill_group_ends
from farm.child.check.operands import Buffer, Operands, bits_of, same_bits, torch_dtype
from farm.child.check.own_products import own_products
from farm.child.check.pieces import group_range, joined, pieces
from farm.child.check.planted_blocks import make_block_sums_odd, store_with_scales
from farm.child.check.planting import (
    PAIR_DISTANCE,
    PlantedSide,
    Planting,
    Values,
    gain_of,
    random_signs,
    unpaired_indices,
)
from farm.child.check.tolerance import Expectation, Terms, binade, expect
from farm.gemm.blocks import Side
from farm.gemm.interface import Numerics

# The paired part repeats, so that filling it is a plain copy. No tile size divides these periods.
_PERIODS = {"a": (61, 2 * 59), "b": (67, 2 * 53), "c": (71, 73)}
# A lost product changes a result by at least 1, so the ordinary bound is capped at this.
_MAX_SLACK = 0.25
_MAX_STORED = 512  # every planted value is an integer of less than this size


class Probe:
    """A probe overwrites the inputs when it is made. Launch the kernel on its `operands`, then ask about the output."""

    def __init__(self, operands: Operands, planting: Planting) -> None:
        problem = planting.problem
        self.operands = replace(operands, problem=problem)  # always a new object, by which the runner knows a probe
        self._planting, self._weights, self._is_heavy = planting, planting.weights, planting.kind.is_heavy
        self._is_small = operands.is_small and problem.case.groups == 1 and not problem.blocks
        plant = self._plant_small if self._is_small else self._plant
        # These are the unpaired parts, in NumPy's arrays if the case is small.
        self._a: Any = plant("a", planting.a).swapaxes(1, 2)
        self._b: Any = plant("b", planting.b)
        self._fill_epilogue(planting.kind.sign)
        fill_group_ends(operands)

    def matches_bit_for_bit(self, numerics: Numerics) -> bool:
        """Return whether the output is exactly as expected. This is quick; if it is not so, `blocks` decides."""
        got = self.operands.d.matrices
        if self._is_small:
            return same_bits(got, self._rounded((slice(None),) * 3, numerics))
        return all(same_bits(got[tile], expected) for tile, expected in self._expected_tiles(numerics))

    def blocks(self, numerics: Numerics) -> Iterator[Block]:
        """Yield the output beside its expected values, with a bound that is too tight to hide a lost product."""
        problem, got = self.operands.problem, self.operands.d.matrices
        paired = problem.depth - len(self._weights)
        spread = got.new_full((), math.hypot(math.sqrt(paired), *self._weights), dtype=torch.float64)
        for tile in output_tiles(self.operands):
            terms = Terms(self._dot(tile).double(), spread, *epilogue_terms(self.operands, tile, torch.float64))
            expected, bound, *_ = expect(problem, numerics, terms, is_sum_exact=self._is_heavy)
            if not problem.out.is_integer and not self._is_heavy:
                ceiling = _MAX_SLACK + problem.out.unit_roundoff * binade(expected.abs(), problem.out)
                bound = ceiling if problem.facts.inexact_on_integers else torch.minimum(bound, ceiling)
            yield block_at(tile, got, Expectation(expected, bound))

    def _expected_tiles(self, numerics: Numerics) -> Iterator[tuple[tuple[slice, ...], Tensor]]:
        case, size = self.operands.problem.case, screen_elements(self.operands.device)
        kinds = 2 ** len(self._weights)
        has_few_kinds = not (
            case.n < 2 * kinds or case.m < kinds or case.beta or case.scale == "row" or case.groups > 1
        )
        if not (has_few_kinds and self._b.is_cpu):  # on a GPU, the table's launches would cost more than it saves
            for tile in screen_tiles(self.operands.d.matrices):
                yield tile, self._rounded(tile, numerics)
            return
        # A column of D depends only on its few signs in B, so each kind of column is worked out once.
        place_values = 2 ** torch.arange(len(self._weights), device=self._b.device)
        for batch in cuts(case.batch, 1):
            (signs,) = self._b[batch]
            kind_of_column = ((signs != signs[0]) * place_values).sum(1)
            examples = kind_of_column.new_zeros(kinds)
            examples[kind_of_column] = torch.arange(case.n, device=signs.device)
            for rows in cuts(case.m, size // 32):
                table = bits_of(self.operands.d.flat).new_empty((kinds, rows.stop - rows.start))
                step = max(1, size // table.shape[1])
                for some in cuts(kinds, step):
                    table[some] = bits_of(self._rounded((batch, examples[some], rows), numerics)[0])
                for columns in cuts(case.n, step):
                    yield (batch, columns, rows), table.index_select(0, kind_of_column[columns])[None]

    def _dot(self, tile: tuple[Any, ...]) -> Tensor:
        batches, columns, rows = tile
        case = self.operands.problem.case
        if self._is_small:
            return torch.from_numpy(self._b[batches, columns] @ self._a[batches, :, rows])
        with own_products():
            if case.groups == 1 or case.group_axis == "k":
                return torch.matmul(self._b[batches, columns], self._a[batches, :, rows])
            parts = pieces(case, batches, columns)
            return joined(case, [self._b[:, part.columns] @ self._a[part.a_matrices, :, rows] for part in parts])

    def _rounded(self, tile: tuple[Any, ...], numerics: Numerics) -> Tensor:
        """Return the expected values of a tile, in the output type."""
        problem = self.operands.problem
        terms = epilogue_terms(self.operands, tile, torch.float32)
        result = apply_epilogue(problem, numerics, self._dot(tile), *terms, quick=True).result
        return (result.round_() if problem.is_requantized else result).to(torch_dtype(problem.out))

    def _signs(self, name: str, *shape: int) -> Tensor:
        return torch.from_numpy(random_signs(f"{self._planting.seed}{name}", *shape))

    def _plant(self, name: Side, planted: PlantedSide) -> Tensor:
        """Fill one input, and return its unpaired part, indexed [matrix, m or n, k]."""
        problem, side = self.operands.problem, self.operands.disjoint_lines(name)
        case = problem.case
        if name in problem.blocks:
            side = torch.empty((*side.shape[:2], case.k), dtype=torch.int8, device=side.device)
        if case.group_axis == "k":
            sums = (side[..., group_range(case, group)] for group in range(case.groups))
            parts = (self._plant_sum(name, each, planted, own) for each, own in zip(sums, planted.sums, strict=True))
            return torch.cat([torch.nn.functional.pad(part, (0, PAIR_DISTANCE - part.shape[-1])) for part in parts])
        unpaired = self._plant_sum(name, side, planted, *planted.sums)
        if name in problem.blocks:
            store_with_scales(self.operands, name, side)
        return unpaired.expand(getattr(self.operands, name).layout.batch, -1, -1)

    def _plant_sum(self, name: Side, side: Tensor, planted: PlantedSide, values: Values) -> Tensor:
        (lead, offset, zero_point, _), blocks = planted, self.operands.problem.blocks
        bits, unit = bits_of(side), self._planting.unit
        _tile_with(bits, _paired_part_on(side.device, name, bool(lead), unit, offset + zero_point, side.dtype))
        if lead and blocks:
            make_block_sums_odd(side, blocks["a"].depth, PAIR_DISTANCE)
        unpaired = torch.from_numpy(values).to(side.device)
        stored = (unpaired + zero_point if zero_point else unpaired).to(side.dtype)
        bits.index_copy_(2, _unpaired_on(side.device, side.shape[-1]), bits_of(stored))
        return unpaired

    def _plant_small(self, name: Side, planted: PlantedSide) -> Values:
        """Do as `_plant` does, through NumPy."""
        case, buffer = self.operands.problem.case, self.operands.a if name == "a" else self.operands.b
        (lead, offset, zero_point, (values,)), layout, dtype = planted, buffer.layout, torch_dtype(buffer.element)
        matrices, lines, _ = values.shape
        strides = (1, layout.ld) if self.operands.is_across(name) else (layout.ld, 1)
        bits: Any = buffer.strided_bits((matrices, lines, case.k), (layout.batch_stride, *strides))
        pattern = _paired_part(name, bool(lead), self._planting.unit, offset + zero_point, dtype)
        if lines > len(pattern) or case.k > pattern.shape[1]:
            pattern = np.tile(pattern[:lines, : case.k], (-(-lines // len(pattern)), -(-case.k // pattern.shape[1])))
        bits[...] = pattern[:lines, : case.k]
        stored = (values + zero_point if zero_point else values).astype(np.intp)
        bits[..., unpaired_indices(case.k)] = _bits_of_integers(dtype).take(stored)
        torch.autograd.graph.increment_version(buffer.memory)  # a kernel may pack an input again only if this changes
        return values if matrices == layout.batch else np.broadcast_to(values, (layout.batch, *values.shape[1:]))

    def _fill_epilogue(self, sign: int) -> None:
        operands, problem = self.operands, self.operands.problem
        if operands.scale_a and operands.scale_b:
            per_row = problem.case.scale == "row"
            for scale, whole in ((operands.scale_a, 2), (operands.scale_b, 1)):
                signs = self._signs(f"scale{whole}", len(scale.flat))
                scale.flat.copy_(signs / 2 + 1.5 if per_row else signs.fill_(whole))
        # C and the bias are even multiples of the gain, so that results stay odd multiples of it and are never zero.
        size = sign * (4 if problem.is_requantized else 2 * gain_of(problem))
        if operands.added_c:
            self._fill_c(operands.added_c, size)
        if operands.bias:
            operands.bias.flat.copy_(size * self._signs("bias", problem.case.m))

    def _fill_c(self, c: Buffer, size: float) -> None:
        pattern = size * self._signs("c", *_PERIODS["c"])
        pattern += abs(size) * (c.element.name == "uint8")
        matrices = c.flat[None, None] if c.layout.overlaps_in_part else c.disjoint_matrices
        _tile_with(bits_of(matrices), bits_of(pattern.to(c.flat.device, c.flat.dtype)))


@cache
def _bits_of_integers(dtype: torch.dtype) -> NDArray[Any]:
    """Return a table of how each small integer is stored in a type. A negative one counts from the table's end."""
    integers = torch.arange(-_MAX_STORED, _MAX_STORED, device="cpu").roll(_MAX_STORED)
    return bits_of(integers.to(dtype)).numpy()


@lru_cache(maxsize=64)
def _paired_part(name: str, leads: bool, unit: int, offset: int, dtype: torch.dtype) -> NDArray[Any]:
    """Return the pattern that fills an input's paired indices, as bits, with its lines repeated twice.

    It cancels whatever its signs are, so every case can have the same ones.
    """
    lines, period = _PERIODS[name]
    pattern = random_signs(name, lines, period)
    pattern[:, (np.arange(0, period, 2) + PAIR_DISTANCE) % period] = pattern[:, ::2] * (-1 if leads else 1)
    return np.tile(_bits_of_integers(dtype).take((pattern * (unit if leads else 1) + offset).astype(np.intp)), (2, 1))


@lru_cache(maxsize=64)
def _paired_part_on(device: torch.device, *description: Any) -> Tensor:
    return torch.from_numpy(_paired_part(*description)).to(device)


@lru_cache(maxsize=256)
def _unpaired_on(device: torch.device, k: int) -> Tensor:
    return torch.from_numpy(unpaired_indices(k)).to(device)


def _tile_with(matrices: Tensor, pattern: Tensor) -> None:
    """Repeat a small pattern over every matrix of a batch, writing in the order of memory."""
    if not matrices.numel():
        return
    _, lines, length = matrices.shape
    if lines <= pattern.shape[0] and length <= pattern.shape[1]:
        matrices.copy_(pattern[:lines, :length])
        return
    if matrices.stride(-1) != 1:
        matrices, pattern, lines, length = matrices.mT, pattern.T, length, lines
    period = min(len(pattern), lines)
    strip = pattern[:period]
    if length > strip.shape[1]:
        strip = strip.repeat(1, math.ceil(length / strip.shape[1]))
    strip, whole = strip[:, :length], lines // period * period
    matrices[:, :whole].unflatten(1, (-1, period)).copy_(strip)
    if whole < lines:
        matrices[:, whole:].copy_(strip[: lines - whole])
