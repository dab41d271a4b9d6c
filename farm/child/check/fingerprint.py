"""Takes checksums of a case's inputs and first output, so that a run can say whether two builds gave the same bits."""

import zlib
from collections.abc import Iterable

import torch

from farm.child.check.operands import Buffer, bits_of
from farm.record.attempt import Fingerprint

_PIECE_BYTES = 2**26  # a GPU's operands come to the host in pieces of this size


def fingerprint_of(inputs: Iterable[Buffer], output: Buffer) -> Fingerprint:
    return Fingerprint(inputs=_checksum(one.data for one in inputs), output=_checksum([bits_of(output.matrices)]))


def _checksum(tensors: Iterable[torch.Tensor]) -> int:
    checksum = 0
    for tensor in tensors:
        for piece in tensor.flatten().split(_PIECE_BYTES // tensor.element_size()):
            checksum = zlib.crc32(piece.cpu().contiguous().numpy(), checksum)
    return checksum
