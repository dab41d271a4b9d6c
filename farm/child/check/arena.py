"""Keeps memory from one case to the next, for the repeats' output and for the timed copies.

On a CPU, faulting in fresh pages costs several times more than filling them.
"""

import ctypes

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from farm.gemm.operand import ALIGNMENT_BYTES


def aligned_bytes(size_bytes: int, device: torch.device) -> Tensor:
    """Return new memory that starts at an aligned address. PyTorch aligns a CPU's memory to only 64 bytes."""
    memory = torch.empty(size_bytes + ALIGNMENT_BYTES, dtype=torch.uint8, device=device)
    start = -memory.data_ptr() % ALIGNMENT_BYTES
    return memory[start : start + size_bytes]


def aligned_array(size_bytes: int) -> NDArray[np.uint8]:
    """Do as `aligned_bytes` does, on the host and with cheaper calls."""
    memory = np.empty(size_bytes + ALIGNMENT_BYTES, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % ALIGNMENT_BYTES
    return memory[start : start + size_bytes]


class Arena:
    def __init__(self) -> None:
        self._memory: Tensor | None = None

    def take(self, size_bytes: int, device: torch.device) -> Tensor:
        """Return this many bytes. The memory is reused, so whatever was taken earlier must be out of use."""
        if self._memory is None or len(self._memory) < size_bytes:
            self.free()
            # Leave room to spare, since the next case will round up differently.
            self._memory = aligned_bytes(size_bytes + size_bytes // 16, device)
            if device.type == "cpu":
                self._memory.zero_()  # until they are written, all of its pages map to one physical page
        return self._memory[:size_bytes]

    def free(self) -> None:
        self._memory = None
