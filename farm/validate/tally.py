"""Adds up blocks of compared elements, in constant memory."""

import math

import numpy as np
import torch

from farm.model.validation import WrongElement
from farm.validate.block import Block


class Tally:
    def __init__(self) -> None:
        self.checked = 0
        self.wrong = 0
        self.error_over_bound = 0.0
        self.worst: WrongElement | None = None

    def add(self, block: Block) -> None:
        error = (block.got - block.expected).abs()
        # Written so that NaN counts as wrong.
        wrong = ~(error <= block.bound)
        ratio = torch.where(error == 0, 0.0, error / block.bound).nan_to_num(nan=math.inf, posinf=math.inf)
        self.checked += error.numel()
        self.wrong += int(wrong.sum())
        largest = float(ratio.max())
        if largest > self.error_over_bound:
            self.error_over_bound = largest
            if self.wrong:
                self.worst = _element(block, int(ratio.argmax()))


def _element(block: Block, position: int) -> WrongElement:
    batch, column, row = (int(index) for index in np.unravel_index(position, block.got.shape))
    return WrongElement(
        batch=int(block.batches[batch]),
        row=int(block.rows[row]),
        column=int(block.columns[column]),
        got=float(block.got[batch, column, row]),
        expected=float(block.expected[batch, column, row]),
        bound=float(block.bound[batch, column, row]),
    )
