"""Copies of a case's operands for the timed launches, so that each reads from memory and not from cache."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from farm.device.views import gemm_of
from farm.model.gemm import Gemm
from farm.validate.arena import Arena
from farm.validate.guards import reset_output
from farm.validate.operands import Buffer, Operands

_ALIGNMENT_BYTES = 256  # libraries choose their kernels by how the pointers are aligned


@cache
def _cpu_flush_bytes() -> int | None:
    """Writing this much leaves nothing older in cache. The margin is for a virtual CPU that understates it."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((8 * 1024 * int(path.read_text().strip().removesuffix("K")) for path in sizes), default=None)


class Rotation:
    def __init__(self, operands: Operands, rotating_bytes: int, launches: int, arena: Arena) -> None:
        self._operands = operands
        buffers = (operands.a, operands.b, operands.d)
        self._sizes = [math.ceil(len(buffer.data) / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES for buffer in buffers]
        set_bytes = sum(self._sizes)
        self._copies = max(1, math.ceil(rotating_bytes / set_bytes)) if set_bytes else 1
        if set_bytes and operands.device.type == "cpu" and (flush_bytes := _cpu_flush_bytes()):
            # Copies that no launch will reach serve only to flush the cache, and a CPU is slow to write them.
            self._copies = min(self._copies, launches + math.ceil(flush_bytes / set_bytes))
        self.size_bytes = self._copies * set_bytes
        reset_output(operands)
        if self._copies > 1:
            self._sets = arena.take(self.size_bytes, operands.device).view(self._copies, set_bytes)
            first = self.operands_of(self._copies - 1)
            for copy, original in zip((first.a, first.b, first.d), buffers, strict=True):
                copy.data.copy_(original.data)
            words = self._sets.view(torch.int64)
            words[:-1].copy_(words[-1])

    def operands_of(self, launch: int) -> Operands:
        """Launches start at the copy that was written first, which the later ones have pushed out of cache."""
        if self._copies == 1:
            return self._operands
        a, b, d = self._sets[launch % self._copies].split(self._sizes)

        def moved(buffer: Buffer, memory: Tensor) -> Buffer:
            return Buffer(buffer.element, buffer.layout, memory)

        original = self._operands
        return replace(original, a=moved(original.a, a), b=moved(original.b, b), d=moved(original.d, d))

    def gemms(self, launches: int) -> list[Gemm]:
        """Built ahead, since making a view takes longer than a small launch."""
        distinct = [gemm_of(self.operands_of(index)) for index in range(min(launches, self._copies))]
        return [distinct[launch % self._copies] for launch in range(launches)]
