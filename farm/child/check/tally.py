"""Adds up blocks of compared elements into a pass or a failure. After a failure, `diagnose.py` describes it."""

import math
from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor

from farm.child.check.block import Block
from farm.gemm.problem import Problem

# The largest mean error of an 8-bit integer output, in steps. Truncating instead of rounding gives half a step.
_MAX_LEAN = 0.1


def compare(block: Block) -> tuple[Tensor, Tensor]:
    """Return which elements are wrong, and each one's error as a share of its bound."""
    error = block.errors()
    wrong = ~(error <= block.bound)  # written so that NaN is wrong
    return wrong, torch.where(error == 0, 0.0, error / block.bound).nan_to_num(nan=math.inf, posinf=math.inf)


class ErrorTally:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.checked = 0
        self.wrong = 0
        self.error_over_bound = 0.0
        self.allowance_used: float | None = None
        self._unclamped = 0
        self._steps_up = 0.0
        self._steps_outward = 0.0

    def add_all(self, blocks: Iterable[Block]) -> Self:
        for block in blocks:
            self.add(block)
        return self

    def add(self, block: Block) -> None:
        self.checked += block.got.numel()
        # Where all is well this takes one pass, and one wait for a GPU. NaN, or a bound of 0, needs `compare` too.
        error = block.errors()
        if block.allowance is None:
            largest = float(error.div_(block.bound).max())
        else:
            beyond_bound = (error - block.bound).div_(block.allowance).max()
            both = [error.div_(block.bound).max(), beyond_bound]
            largest, beyond = map(float, both) if error.is_cpu else torch.stack(both).tolist()
            self.allowance_used = max(self.allowance_used or 0.0, 1 + beyond)
        if not largest < 1:
            wrong, ratio = compare(block)
            self.wrong += int(wrong.sum())
            largest = float(ratio.max())
        self.error_over_bound = max(self.error_over_bound, largest)
        if self._problem.is_requantized:
            # A tie may round either way.
            is_nearest = (block.got - block.expected).abs() <= 0.501
            steps = torch.where(is_nearest, 0.0, block.got - block.expected.round())
            self._unclamped += int((block.bound > 0).sum())
            self._steps_up += float(steps.sum())
            self._steps_outward += float((steps * (block.expected - self._problem.case.d_zero).sign()).sum())

    @property
    def lean(self) -> str | None:
        """Return a sentence if the errors of a requantized output lean to one side, or else None.

        Such a result may be a step off here and there, but not mostly in one direction.
        """
        count = self._unclamped
        directions = ((self._steps_up, "too low", "too high"), (self._steps_outward, "towards zero", "away from zero"))
        for total, if_negative, if_positive in directions:
            if count and abs(total) > _MAX_LEAN * count + 4 * math.sqrt(count):
                direction = if_positive if total > 0 else if_negative
                return f"rounding is biased: results are {abs(total) / count:.2f} of a step {direction} on average"
        return None

    @property
    def lean_steps(self) -> float:
        """Return the size of the lean, in steps for each element."""
        return max(abs(self._steps_up), abs(self._steps_outward)) / max(1, self._unclamped)

    @property
    def passed(self) -> bool:
        return not self.wrong and not self.lean
