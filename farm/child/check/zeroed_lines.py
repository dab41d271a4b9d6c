"""Changes the inputs of timed launches a little, so that a kernel cannot pass by returning an answer it has kept.

In every copy of the inputs, a few *lines* (columns of B, and rows of A) are set to zero, and other lines after each
turn. Those lines of the output must then hold the epilogue of a zero product, which is cheap to work out.
`timed.py` calls this, and checks that all other lines are as before.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from farm.child.check.block import screen_elements
from farm.child.check.decoded import decoded
from farm.child.check.epilogue import epilogue_terms
from farm.child.check.operands import Buffer, Operands, bits_of, same_bits
from farm.child.check.range_rules import Ranges
from farm.child.check.sample import Indices
from farm.child.check.tolerance import Expectation, Terms, expect, needs_ranges, range_limits
from farm.child.check.transfers import uploaded
from farm.gemm.amplitude import LARGEST_SCALE
from farm.gemm.blocks import Side
from farm.gemm.interface import Numerics

# Two lines give enough different inputs that a kernel cannot remember them all. A small matrix can spare only one.
_LENGTH_FOR_TWO = 32
# The output's shorter side gets one line, if that leaves nearly all of the output to be computed.
_SHORTER_LENGTH_FOR_ONE = 16
_CORNER = 64  # the side of the corner from which the size of an input's elements is estimated


class FoundLines(NamedTuple):
    """This holds the changed lines of some outputs. The first three are indexed [output, line, along it]."""

    got: Tensor
    before: Tensor  # what the first output has there
    is_wrong: Tensor
    source: Tensor
    places: tuple[Tensor, ...]

    def write(self, values: Tensor) -> None:
        self.source[self.places] = values

    def is_stale(self, position: int) -> bool:
        """Return whether an output's lines are wrong, and only by being what the unchanged inputs would give."""
        is_wrong = self.is_wrong[position]
        return bool(is_wrong.any()) and same_bits(self.got[position][is_wrong], self.before[position][is_wrong])


class _Lines(NamedTuple):
    """These are indices on the device, of some lines in each of some copies."""

    copies: Tensor
    matrices: Tensor
    lines: Tensor


class ZeroedLines:
    """This zeroes `count` columns of B, or rows of A, in each copy. Each is in any one matrix of the batch.

    After a turn, call `restore_inputs`, then `read`, and then `change_inputs` if there is to be another turn.
    """

    def __init__(
        self,
        operands: Operands,
        first: Buffer,
        numerics: Numerics,
        inputs: Tensor,
        outputs: Tensor,
        random: np.random.Generator,
        *,
        are_columns: bool,
        count: int,
        typical_product: float,
    ) -> None:
        case = operands.problem.case
        self._operands, self._numerics, self._random = replace(operands, c=None, scale_a=None), numerics, random
        self._are_columns, self._typical_product = are_columns, typical_product
        own, zero = (operands.b, case.b_zero) if are_columns else (operands.a, case.a_zero)
        self._zero = inputs.new_full((), zero % 256)  # as bits; only an 8-bit integer has a zero point
        is_across = case.trans[1] == "T" if are_columns else case.trans[0] == "N"

        # Each of these is indexed [matrix, line, along it], after the copy if there are several.
        like_the_input = (bits_of(own.disjoint_matrices), inputs)
        self._own, self._inputs = (each.mT if is_across else each for each in like_the_input)
        like_the_output = (outputs, bits_of(first.matrices), bits_of((operands.added_c or first).matrices))
        self._outputs, self._first, c = (each if are_columns else each.mT for each in like_the_output)
        self._c = c if operands.added_c else None
        self._is_unjudged = None
        if case.has_extreme_inputs:
            self._is_unjudged = _lines_not_finite(operands, numerics, of_b=not are_columns)

        # Without C, a bias or extreme inputs, every element of a line has the same right value and bound.
        self._uniform: Expectation | None = None
        if not (operands.added_c or operands.bias or needs_ranges(operands.problem, numerics)):
            dot, spread = (torch.tensor(each, dtype=torch.float64, device="cpu") for each in (0, typical_product))
            self._uniform = expect(operands.problem, numerics, Terms(dot, spread, None, None, None))

        # For each copy, these say which lines of which matrix are zero, and what they held. The first is on the host.
        self._places = np.zeros((2, len(inputs), count), np.int64)
        self._saved = inputs.new_empty((len(inputs), count, self._own.shape[-1]))
        every_set = np.arange(len(inputs))
        self._next = every_set, self._draw(every_set)
        self._next_lines = _Lines(*uploaded([every_set[:, None], *self._next[1]], operands.device))

    def _draw(self, sets: Indices) -> Indices:
        batch, length, _ = self._own.shape
        return np.stack(
            np.divmod(self._random.integers(batch * length, size=(len(sets), self._places.shape[2])), length)
        )

    def change_inputs(self) -> None:
        """Zero the next lines, in the copies that were last restored. At first that is every copy."""
        sets, places = self._next
        self._places[:, sets] = places
        self._saved[self._next_lines.copies[:, 0]] = self._inputs[tuple(self._next_lines)]
        self._inputs[tuple(self._next_lines)] = self._zero

    def restore_inputs(self, outputs: Indices, *, keeps_lines: bool) -> None:
        """Undo the change to the copies that these outputs came from, and choose the lines to change next."""
        sets = outputs % len(self._inputs)
        distinct = sets[: len(self._inputs)]
        self._next = distinct, self._places[:, distinct] if keeps_lines else self._draw(distinct)
        indices = [outputs[:, None], distinct[:, None], *self._places[:, sets], *self._next[1]]
        of_outputs, copies, matrices, lines, *next_places = uploaded(indices, self._operands.device)
        self._written, self._next_lines = _Lines(of_outputs, matrices, lines), _Lines(copies, *next_places)
        self._inputs[copies, matrices[: len(copies)], lines[: len(copies)]] = self._saved[copies[:, 0]]

    def change_own_input_like(self, input_set: int) -> None:
        self._own[tuple(uploaded(list(self._places[:, input_set]), self._operands.device))] = self._zero

    def read(self) -> FoundLines:
        """Return and judge the changed lines of the outputs whose inputs were last restored."""
        outputs, matrices, lines = self._written
        if len(self._own) < (batch := len(self._first)):  # a line of a shared input is in every matrix of the output
            matrices = torch.arange(batch, device=lines.device).repeat(len(lines), lines.shape[1])
            lines = lines.repeat_interleave(batch, 1)
        places = (outputs, matrices, lines)
        got = self._outputs[places]
        values = self._as_numbers(got)
        is_wrong = (self._uniform or self._expect(values, matrices, lines)).rules_out(values)
        is_wrong = (is_wrong if self._are_columns else is_wrong.T).reshape(got.shape)
        if self._is_unjudged is not None:
            is_wrong &= ~self._is_unjudged[matrices]
        return FoundLines(got, self._first[matrices, lines], is_wrong, self._outputs, places)

    def _expect(self, values: Tensor, matrices: Tensor, lines: Tensor) -> Expectation:
        everything = slice(None)
        tile = (lines.flatten(), everything) if self._are_columns else (everything, lines.flatten())
        _, bias, _ = epilogue_terms(self._operands, (everything, *tile), torch.float64)
        c = None if self._c is None else self._as_numbers(self._c[matrices, lines])
        # A kernel that mixes lines, as Strassen's method does, errs here as much as it does in any other element.
        zeros = torch.zeros_like(values)
        terms = Terms(zeros, torch.full_like(values, self._typical_product), c, bias, None)
        if needs_ranges(self._operands.problem, self._numerics):
            terms = terms._replace(ranges=Ranges.of_zeros(zeros))
        return expect(self._operands.problem, self._numerics, terms)

    def _as_numbers(self, lines: Tensor) -> Tensor:
        """Return lines of the output's bits as float64, indexed [column, row]."""
        values = lines.view(self._operands.d.flat.dtype).double().flatten(0, 1)
        return values if self._are_columns else values.T


def zeroed_lines(
    operands: Operands, first: Buffer, numerics: Numerics, inputs: Sequence[Tensor], outputs: Tensor, seed: int
) -> list[ZeroedLines]:
    """Return a `ZeroedLines` for each input that can spare a line. `inputs` has the copies of A and of B, as bits."""
    case = operands.problem.case
    if not case.flops:
        return []
    # Where the matrices of an input overlap in part, one line cannot change alone. A line of one group's A is only a
    # part of a line of the output.
    m = 0 if operands.problem.overlaps_in_part("a") or case.a_layout.batch > case.batch else case.m
    n = 0 if operands.problem.overlaps_in_part("b") else case.n
    longer, shorter = max(m, n), min(m, n)
    counts = [int(shorter >= _SHORTER_LENGTH_FOR_ONE), min(longer // 2, 1 + (longer >= _LENGTH_FOR_TWO))]
    random, typical = np.random.default_rng(seed), _typical_product(operands)
    return [
        ZeroedLines(
            operands, first, numerics, copies, outputs, random, are_columns=is_b, count=count, typical_product=typical
        )
        for is_b, copies, count in zip((False, True), inputs, counts[:: 1 if n >= m else -1], strict=True)
        if count
    ]


def _typical_product(operands: Operands) -> float:
    """Return the size of a typical dot product of the case, plus its spread. Extreme inputs have none."""
    if operands.problem.case.has_extreme_inputs:
        return 0.0
    case, k = operands.problem.case, operands.problem.depth
    sides: dict[Side, int] = {"a": case.m, "b": case.n}
    corners = (
        (side, slice(0, 1), slice(0, min(lines, _CORNER)), slice(0, min(k, _CORNER))) for side, lines in sides.items()
    )
    a, b = (decoded(operands, *corner).cpu() for corner in corners)
    product = k * abs(float(a.mean() * b.mean())) + math.sqrt(k * float(a.square().mean() * b.square().mean()))
    return product * (LARGEST_SCALE**2 if case.scales_the_product else 1)


def _lines_not_finite(operands: Operands, numerics: Numerics, *, of_b: bool) -> Tensor:
    """Return which columns of B, or rows of A, hold a value that is not finite, or that may overflow when scaled.

    A zeroed line may give NaN where it meets one of those. The result is indexed [matrix, line].
    """
    lines = operands.lines("b" if of_b else "a")
    step = max(1, screen_elements(lines.device) // lines[:, :1].numel())
    limits = range_limits(operands.problem, numerics)
    largest = limits.sum_largest / max(1, limits.prescale)
    found = torch.cat([~(part.double().abs() <= largest).all(-1) for part in lines.split(step, 1)], 1)
    return found.any(0).expand(operands.d.layout.batch, -1) if operands.group_ends else found
