"""Copies of a case's operands for the timed launches, so that each reads from memory and not from cache.

Between two uses of one copy, the whole rotation passes through the cache. A small case would need many thousands of
copies for that, so it gets a few, and the rest of the rotation is filler that is read between samples.
"""

import math
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from farm.device.views import gemm_of
from farm.model.gemm import Gemm
from farm.validate.arena import Arena
from farm.validate.guards import fill_sentinel, reset_output
from farm.validate.operands import Buffer, Operands

_ALIGNMENT_BYTES = 256  # libraries choose their kernels by how the pointers are aligned


@cache
def _cpu_flush_bytes() -> float:
    """Reading this much leaves nothing older in cache. The margin is for a virtual CPU that understates it."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((8 * 1024 * int(path.read_text().strip().removesuffix("K")) for path in sizes), default=math.inf)


class Rotation:
    def __init__(self, operands: Operands, rotating_bytes: float, max_copies: int, arena: Arena) -> None:
        self._output = operands.d
        buffers = (operands.a, operands.b, operands.d)
        sizes = [math.ceil(len(buffer.data) / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES for buffer in buffers]
        set_bytes = sum(sizes)
        if operands.device.type == "cpu":
            rotating_bytes = min(rotating_bytes, _cpu_flush_bytes())
        sets = max(1, math.ceil(rotating_bytes / set_bytes)) if set_bytes else 1
        self.size_bytes = sets * set_bytes
        self._next, self._is_last_fresh = 0, False
        self._memory: Tensor | None = None
        self._filler: Tensor | None = None
        reset_output(operands)
        gemm = gemm_of(operands)
        if sets == 1:
            self._gemms, self._outputs = [gemm], operands.d.data[None]
            return

        memory = self._memory = arena.take(self.size_bytes, operands.device)
        copies = min(sets, max_copies)
        rows = memory[: copies * set_bytes].view(copies, set_bytes)
        a, b, self._outputs = rows.split(sizes, dim=1)
        for copy, original in zip((a, b, self._outputs), buffers, strict=True):
            copy[-1, : len(original.data)] = original.data
        words = rows.view(torch.int64)
        words[:-1].copy_(words[-1])
        # Built ahead, since making a view takes longer than a small launch.
        views = zip(_each_copy(b, gemm.lhs), _each_copy(a, gemm.rhs), _each_copy(self._outputs, gemm.out), strict=True)
        _, _, _, *the_rest = vars(gemm).values()  # `replace` takes three times as long
        self._gemms = [Gemm(lhs, rhs, out, *the_rest) for lhs, rhs, out in views]
        if copies < sets:
            self._filler = memory[copies * set_bytes :].view(torch.int64)
            self._next = copies  # so that the first launches, too, come after the filler

    def take(self, launches: int) -> list[Gemm]:
        """The operands of the next launches. Call it off the clock, for at most `max_copies` at a time."""
        wraps = self._filler is not None and self._next + launches > len(self._gemms)
        first = 0 if wraps else self._next
        self._next = first + launches
        # Or the right answer of an earlier launch would hide a last one that writes nothing.
        self._is_last_fresh = launches <= len(self._gemms) and not self._gemms[0].beta
        if self._is_last_fresh:
            fill_sentinel(self._last_output())
        if wraps and self._filler is not None:
            self._filler.sum()
        return [self._gemms[launch % len(self._gemms)] for launch in range(first, self._next)]

    def evict(self) -> None:
        """Pushes the first copies out of cache, and starts again at those."""
        self._next = 0
        if self._memory is not None:
            self._memory.view(torch.int64).sum()

    @property
    def last_output(self) -> Buffer | None:
        """None where it holds other launches' work too, and so cannot be judged."""
        return self._last_output() if self._is_last_fresh else None

    def _last_output(self) -> Buffer:
        return Buffer(self._output.element, self._output.layout, self._outputs[(self._next - 1) % len(self._gemms)])


def _each_copy(rows: Tensor, like: Tensor) -> tuple[Tensor, ...]:
    typed = rows.view(like.dtype) if rows.numel() else like.new_empty((len(rows), 0))
    return typed.as_strided((len(rows), *like.shape), (typed.stride(0), *like.stride())).unbind()
