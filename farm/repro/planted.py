"""Writes the lines of a script whose failure only the probe saw. The probe itself plants the inputs that they hold."""

import base64
import lzma
import math
import textwrap
from collections.abc import Iterator

import torch

from farm.child.check.operands import Buffer, Operands
from farm.child.check.planting import Planting, ProbeKind
from farm.child.check.probe import Probe
from farm.gemm.problem import Problem
from farm.repro.memory import NAMES, Memory, stored_type

_MAX_LISTED = 300  # an operand with more elements is compressed, which its repeating pattern makes very short
_WIDTH = 108


def plant(problem: Problem, seed: int, kind: ProbeKind) -> Operands:
    """Return the probe's operands. Their problem may have other factors and zero points than the case."""
    operands = Operands.allocate(problem, torch.device("cpu"))
    for buffer in operands:
        if buffer is not operands.d:
            buffer.data.zero_()
    return Probe(operands, Planting(problem, seed, kind)).operands


def planted_lines(memory: Memory, operands: Operands) -> Iterator[str]:
    yield "# These inputs are made so that every sum is exact in f32. Random inputs did not show the bug."
    for buffer in operands:
        operand = buffer.operand
        if operand.role != "d":
            is_unread = operand.role == "c" and not operands.added_c
            values = memory.poisoned(operand) if is_unread else _values(memory, buffer)
            yield f"{NAMES[operand.role]} = {memory.tensor(operand, values)}"


def _values(memory: Memory, buffer: Buffer) -> str:
    dtype, shape = stored_type(buffer.element), memory.shape(buffer.operand)
    view = f".view{shape}" if len(shape) > 1 else ".view(())" * (not shape)
    if math.prod(shape) > _MAX_LISTED:
        text = base64.b85encode(lzma.compress(buffer.data.numpy().tobytes(), preset=2)).decode()
        lines = "".join(f'    "{text[at : at + _WIDTH]}"\n' for at in range(0, len(text), _WIDTH))
        return f"unpack(\n{lines}    , {dtype}\n){view}".replace("\n    , ", ",\n    ")
    numbers = (buffer.data if buffer.element.name == "fp4_pair" else buffer.flat.double()).tolist()
    listed = textwrap.fill(", ".join(f"{number:.17g}" for number in numbers), _WIDTH, subsequent_indent="    ")
    return f"torch.tensor([{listed}]{memory.device}).to({dtype}){view}"
