"""Checks the outputs that timed launches leave behind. The `Checker` calls it between the timer's turns, off the clock.

Each launch writes to its own copy of the output, which is then compared with the case's first, checked output. That
alone would pass a kernel that returns an answer it has kept, so `zeroed_lines.py` changes each copy of the inputs a
little, and judges the few lines of the output that must change with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from torch import Tensor

from farm.child.check.block import cuts, judged_side, screen_elements
from farm.child.check.full_reference import output_tiles, reference_tile
from farm.child.check.guards import fill_bands, flag_if_disturbed, sentinel_bits, stray_writes
from farm.child.check.operands import Buffer, Operands, as_words, bits_of, same_bits
from farm.child.check.regions import Region
from farm.child.check.transfers import Flag, settled
from farm.child.check.zeroed_lines import FoundLines, zeroed_lines
from farm.gemm.interface import Numerics
from farm.gemm.operand import Role


class Copies(NamedTuple):
    """This holds the copies of one operand, each in a row of bytes."""

    original: Buffer
    memory: Tensor
    start: int = 0  # where a copy's data begins in its row; an output has a band of that length on each side

    @property
    def rows(self) -> Tensor:
        """Return the rows from each copy's first element on."""
        return self.memory[:, self.start :]

    @property
    def bands(self) -> Tensor:
        """Return the bands, indexed [copy, side, byte]."""
        strides = (self.memory.stride(0), self.start + self.original.operand.size_bytes, 1)
        return self.memory.as_strided((len(self.memory), 2, self.start), strides)

    def views_like(self, view: Tensor) -> Tensor:
        """Return a view of the original as each copy has it, along a new first axis."""
        typed = self.rows.view(view.dtype) if self.rows.numel() else view.new_empty((len(self.rows), 0))
        return typed.as_strided((len(self.rows), *view.shape), (typed.stride(0), *view.stride()))

    def buffer(self, index: int) -> Buffer:
        return Buffer(self.original.operand, self.memory[index], self.start)


# Output i is always computed from inputs i modulo the number of inputs, which divides the number of outputs.
CopiedOperands = dict[Role, Copies]


class Written(NamedTuple):
    """This names the outputs that some launches wrote to, in the order of the last launch to each."""

    stretches: tuple[slice, ...]
    is_overwritten: bool  # there were more launches than outputs

    @property
    def indices(self) -> list[int]:
        return [index for stretch in self.stretches for index in range(stretch.start, stretch.stop)]


class WrongOutput(NamedTuple):
    output: Buffer
    is_last: bool = False
    is_stale: bool = False  # the output is what the unchanged inputs would give
    input_set: int | None = (
        None  # the copy of the inputs that it was computed from; None if the first output is the wrong one
    )


@dataclass
class Inspection:
    launches: int = 0  # how many launches had their outputs judged
    is_identical: bool = True
    stray_writes: tuple[str, ...] = ()
    wrong: WrongOutput | None = None


class TimedOutputs:
    def __init__(
        self, operands: Operands, first: Buffer, numerics: Numerics, copies: CopiedOperands, seed: int
    ) -> None:
        """Prepare the copies. Reset the operands' output first, since its copies take their padding from it."""
        self._operands, self._first, self._numerics, self._copies = operands, first, numerics, copies["d"]
        self._outputs = self._copies.views_like(bits_of(first.matrices))  # [copy, batch, column, row]
        if self._copies.start:
            self._copies.rows[:, : len(operands.d.data)] = operands.d.data
            fill_bands(Region(self._copies.bands))
        self._set_count = len(copies["a"].rows)
        inputs = [copies[role].views_like(bits_of(copies[role].original.disjoint_matrices)) for role in ("a", "b")]
        self._zeroed = zeroed_lines(operands, first, numerics, inputs, self._outputs, seed)
        for side in self._zeroed:
            side.change_inputs()

    def inspect(self, written: Written, *, keeps_inputs: bool = False) -> Inspection:
        """Judge the outputs, and unless one is wrong, make them and their inputs ready for the next launches."""
        indices = written.indices
        for side in self._zeroed:
            side.restore_inputs(np.array(indices), keeps_lines=keeps_inputs)
        is_summed = written.is_overwritten and self._operands.c_in_output  # each launch added to the one before
        is_judged = not is_summed and self._outputs.numel() > 0
        found = [side.read() for side in self._zeroed if is_judged]
        for lines in found:
            lines.write(lines.before)  # so that the rest can be compared whole
        has_wrong_lines, differs, has_strayed = settled(  # while all is well, this is the only answer waited for
            [lines.is_wrong.any() for lines in found],
            [flag for stretch in written.stretches if is_judged for flag in self._differences_from_first(stretch)],
            [flag_if_disturbed(self._copies.bands[stretch]) for stretch in written.stretches],
        )
        inspection = Inspection(launches=0 if is_summed else len(indices), is_identical=not differs)
        if has_wrong_lines or differs:
            inspection.wrong = self._find_wrong(written, found, differs=differs)
        if differs or has_strayed:
            strays = (stray for index in indices for stray in stray_writes(self._copies.buffer(index)))
            inspection.stray_writes = tuple(dict.fromkeys(strays))
        if not inspection.wrong:
            self.reset(written)
            for side in self._zeroed:
                side.change_inputs()
        return inspection

    def reset(self, written: Written) -> None:
        """Put C, or the sentinel, back into the outputs. Doing so right after their use leaves them out of cache."""
        for stretch in written.stretches:
            if c := self._operands.c_in_output:
                self._outputs[stretch] = bits_of(c.matrices)
            else:
                self._outputs[stretch] = sentinel_bits(self._first.element)

    def close(self) -> None:
        """Undo every change to the inputs, since a large case is timed on its own operands."""
        for side in self._zeroed:
            side.restore_inputs(np.arange(self._set_count), keeps_lines=True)

    def recreate_inputs(self, wrong: WrongOutput) -> None:
        """Make the case's own inputs those that a wrong output was computed from, for the sake of its report."""
        if wrong.input_set is not None:
            for side in self._zeroed:
                side.change_own_input_like(wrong.input_set)

    def _find_wrong(self, written: Written, found: list[FoundLines], *, differs: bool) -> WrongOutput | None:
        """Return the last wrong output, if there is one. An output may differ from the first and yet be right."""
        indices = written.indices
        wrong = set(self._outside_the_bound(written) if differs else ())
        if None in wrong:
            return WrongOutput(self._first)
        for lines in found:
            wrong.update(compress(indices, lines.is_wrong.flatten(1).any(1).tolist()))
        if not wrong:
            return None
        for lines in found:
            lines.write(lines.got)
        at = max(position for position, index in enumerate(indices) if index in wrong)
        is_stale = any(lines.is_stale(at) for lines in found)
        output = self._copies.buffer(indices[at])
        return WrongOutput(output, at == len(indices) - 1, is_stale, indices[at] % self._set_count)

    def _differences_from_first(self, stretch: slice) -> list[Flag]:
        first = self._first.data
        rows = self._copies.rows[stretch, : len(first)]
        if rows.is_cpu:
            return [not all(same_bits(row, first) for row in rows)]
        rows, first = as_words(rows, first)
        pieces = cuts(len(first), max(1, 4 * screen_elements(rows.device) // len(rows)))
        return [rows[:, piece].ne(first[piece]).any() for piece in pieces]

    def _outside_the_bound(self, written: Written) -> Iterator[int | None]:
        """Yield the outputs that are wrong where they differ from the first, and None if it is the first that is."""
        dtype, at_once = self._first.flat.dtype, judged_side(self._operands.device) ** 2
        for tile in output_tiles(self._operands):
            first, reference = self._first.matrices[tile], None
            for stretch in written.stretches:
                for some in cuts(stretch.stop - stretch.start, max(1, at_once // first.numel())):
                    got = self._outputs[stretch][(some, *tile)].view(dtype)
                    if same_bits(got, first.expand_as(got)):
                        continue
                    if reference is None:
                        reference = reference_tile(self._operands, self._numerics, tile)
                        yield from [None] * bool(reference.rules_out(first.double()).any())
                    positions = reference.rules_out(got.double()).flatten(1).any(1).nonzero()[:, 0]
                    yield from (positions + stretch.start + some.start).tolist()
