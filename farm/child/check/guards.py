"""Shows whether a kernel wrote all of its output, wrote nothing else, and read only its inputs.

The output starts as a *sentinel*, a value that no right result has. Its padding, and a *band* of memory on each side of
it, hold a known byte. The inputs' padding and bands hold *poison*, which spoils any result that reads it. The inputs
are digested before and after each launch. The `Checker` sets all this up, and reports what was disturbed.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from farm.base.text import count_of
from farm.child.check.block import screen_elements
from farm.child.check.operands import SMALL_BYTES, Buffer, Operands, bits_of, same_bits, torch_dtype
from farm.child.check.regions import Region, View
from farm.child.check.transfers import Flag
from farm.gemm.dtypes import Format

# This byte makes a finite value in every type, so that a stray `+=` or `*=` changes it, as it would not change NaN.
_BAND_BYTE = 0xA5
_INTEGER_POISON = 0x55
# The length is odd, so that flipping every sign in a row of float64 does not cancel out.
_DIGEST_ROW_WORDS = 1023


def sentinel_byte(element: Format, launch: int = 0) -> int:
    """Return the byte that fills the output before a launch.

    Repeated, it makes NaN, or an int32 below any result. An 8-bit integer has no value to spare, so its sentinel
    changes from launch to launch.
    """
    if element.is_integer8:
        return (0x80, 0x7F)[launch % 2]
    return 0x80 if element.is_integer or element.name.endswith("fnuz") else 0xFF


def sentinel_bits(element: Format) -> int:
    """Return the sentinel as one element of `bits_of` an output."""
    return int.from_bytes(bytes([sentinel_byte(element)]) * element.size_bytes, signed=element.bits > 8)


def reset_output(operands: Operands, launch: int = 0) -> None:
    """Put C or the sentinel into the output, and the known byte around it.

    Otherwise the right answer of an earlier launch would hide a launch that writes nothing.
    """
    d = operands.d
    if c := operands.c_in_output:
        d.data.copy_(c.data)
    else:
        Region(d.strided_bytes((d.end - d.start,), (1,), 0)).fill(sentinel_byte(d.element, launch))
    fill_bands(*d.surroundings)


def fill_bands(*regions: Region) -> None:
    for region in regions:
        region.fill(_BAND_BYTE)


def has_sentinel_or_overflow(output: Buffer) -> bool:
    """Return whether any element of the output is infinite, NaN, or still the sentinel.

    Unless the inputs are extreme, they are scaled so that no right result is any of those.
    """
    element = output.element
    if not output.layout.span or element.is_integer8:
        return False
    if element.is_integer:
        return int(output.flat.min()) <= 0x80808080 - 2**32
    if element.is_float8:
        chunks = output.flat.split(screen_elements(output.flat.device))
        return not math.isfinite(torch.stack([chunk.float().sum() for chunk in chunks]).sum())
    if element.name != "f16" and math.isfinite(output.flat.sum()):  # a sum is quicker, but can itself overflow
        return False
    return not all(map(math.isfinite, torch.stack(torch.aminmax(output.flat)).tolist()))


def stray_writes(output: Buffer) -> Iterator[str]:
    """Yield a phrase for each band of the output, and for its padding, if the kernel wrote there."""
    size = output.element.size_bytes
    if any(is_disturbed(band.read()) for band in output.bands):
        for band, where in ((output.after, "past"), (output.before, "before")):
            if touched := ((band != _BAND_BYTE).nonzero()[:, 0] // size).tolist():
                first, last = touched[0], touched[-1]
                gap = first if where == "past" else len(band) // size - 1 - last
                extent = count_of((last - first + 1) * size, "byte")
                yield f"wrote {extent} {where} the output" + (f", {gap * size:,} bytes away from it" if gap else "")
    yield from _writes_into_padding(output)


def _writes_into_padding(output: Buffer) -> Iterator[str]:
    for region in output.padding:
        if is_disturbed(found := region.read()):
            gaps = torch.from_numpy(found) if isinstance(found, np.ndarray) else found
            touched_gaps = ((gaps.amin(-1) != _BAND_BYTE) | (gaps.amax(-1) != _BAND_BYTE)).flatten().nonzero()[:, 0]
            if output.layout.batch_stride == output.layout.ld * output.layout.columns:
                first_column = int(touched_gaps[0]) % output.layout.columns
                yield f"wrote into the padding of {count_of(len(touched_gaps), 'column')}, from column {first_column}"
            else:
                yield f"wrote into the padding of the batch, in {count_of(len(touched_gaps), 'gap')}"


class Guards:
    """This guards the inputs, and what lies around the output. Make it once the inputs are filled."""

    def __init__(self, operands: Operands) -> None:
        self._inputs = operands.inputs
        for buffer in self._inputs.values():
            poison(buffer.element, buffer.surroundings)
        if operands.c and not operands.added_c:  # with a beta of 0, nothing may be read from C
            poison(operands.c.element, [Region(operands.c.data)])
        self._copies = {name: one.array.tobytes() for name, one in self._inputs.items() if one.array is not None}
        # The other inputs' digests lie end to end. On a GPU the output's bands follow, so one wait checks them all.
        self._digested = {name: one for name, one in self._inputs.items() if name not in self._copies}
        self._places: dict[str, slice] = {}
        parts, end = [], 0
        for name, buffer in self._digested.items():
            parts += (own := _digest_parts(buffer))
            self._places[name] = slice(end, end := end + sum(map(len, own)))
        if not (memory := operands.d.memory).is_cpu:
            parts.append(memory.new_full((2 * operands.d.start,), _BAND_BYTE))
        self._digests = torch.cat(parts) if parts else None

    def inspect(self, output: Buffer) -> tuple[list[str], list[str]]:
        """Return a phrase for each stray write around the output, and one for each input that was modified."""
        if self._digests is not None and not output.memory.is_cpu:
            parts = [part for buffer in self._digested.values() for part in _digest_parts(buffer)]
            if torch.equal(torch.cat([*parts, output.before, output.after]), self._digests):
                return list(_writes_into_padding(output)), []
        modified = [f"modified {name}, which is an input" for name in self._inputs if self._is_modified(name)]
        return list(stray_writes(output)), modified

    def _is_modified(self, name: str) -> bool:
        buffer = self._inputs[name]
        if buffer.array is not None:
            return buffer.array.tobytes() != self._copies[name]
        assert self._digests is not None
        return not same_bits(digest(buffer), self._digests[self._places[name]])


def flag_if_disturbed(region: Tensor) -> Flag:
    """Do as `is_disturbed` does for a small region, without waiting for a GPU."""
    return is_disturbed(region) if region.is_cpu or not region.numel() else region.ne(_BAND_BYTE).any()


def is_disturbed(region: View) -> bool:
    if not isinstance(region, np.ndarray):
        if not region.numel():
            return False
        if not region.is_cpu or region.numel() > SMALL_BYTES:
            return torch.stack(torch.aminmax(region)).tolist() != [_BAND_BYTE] * 2
        region = region.numpy()
    return region.tobytes() != bytes([_BAND_BYTE]) * region.size


def poison(element: Format, regions: Iterable[Region]) -> None:
    bits = _poison_of(element)
    for region in regions:
        region.fill(bits, element.size_bytes)


@cache
def _poison_of(element: Format) -> int:
    if element.name == "fp4_pair":  # FP4 has no NaN, so this is its largest value twice
        return 0x77
    # This NaN differs from the sentinel's, so that a result that it spoils is not taken for one never written.
    value = _INTEGER_POISON if element.is_integer else math.nan
    return int(bits_of(torch.tensor([value], device="cpu").to(torch_dtype(element))))


def digest(buffer: Buffer) -> Tensor:
    """Return a checksum of a buffer and its bands, as bytes. A small buffer is its own checksum."""
    return torch.cat(_digest_parts(buffer))


def _digest_parts(buffer: Buffer) -> list[Tensor]:
    """Sum rows of 64-bit words, which takes one pass and a thousandth of the memory."""
    memory = buffer.memory
    if memory.numel() <= SMALL_BYTES:
        return [memory]
    whole_bytes = memory.numel() - memory.numel() % (8 * _DIGEST_ROW_WORDS)
    sums = memory[:whole_bytes].view(torch.int64).view(-1, _DIGEST_ROW_WORDS).sum(1)
    return [sums.view(torch.uint8), memory[whole_bytes:]]
