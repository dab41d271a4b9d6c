"""The independent reference: sampled elements, multiplied in float64 by NumPy on the host.

It finds each element in the flat buffers by the BLAS definition, from the case's own numbers. It shares no
view with the kernel's call, so a wrong stride there cannot repeat itself here and cancel out.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from farm.model.gemm import Numerics
from farm.validate.block import Block, cuts, tiles
from farm.validate.operands import Buffer, Operands, bits_of
from farm.validate.sample import Sample
from farm.validate.tolerance import Terms, expect

_BLOCK_SIDE = 512
# At a time: what stays in a CPU's cache, or what is worth a copy from a GPU.
_MAX_GATHERED = {"cpu": 2**15, "cuda": 2**20}


def host_blocks(operands: Operands, sample: Sample, numerics: Numerics) -> Iterator[Block]:
    axes = (sample.batches, sample.columns, sample.rows)
    shape = (len(sample.batches), len(sample.columns), len(sample.rows))
    for tile in tiles(shape, _BLOCK_SIDE**2, _BLOCK_SIDE):
        batches, columns, rows = (torch.from_numpy(axis[cut]) for axis, cut in zip(axes, tile, strict=True))
        got, terms = _gather(operands, batches, columns, rows)
        yield Block(batches, columns, rows, got, *expect(operands.problem, numerics, terms))


def _gather(operands: Operands, batches: Tensor, columns: Tensor, rows: Tensor) -> tuple[Tensor, Terms]:
    case, device = operands.problem.case, operands.device
    m, n, k, lda, ldb, ldd = case.m, case.n, case.k, case.lda, case.ldb, case.ldd
    s, j, i = batches.to(device)[:, None, None], columns.to(device)[:, None], rows.to(device)

    dot = np.zeros((len(batches), len(columns), len(rows)))
    squares = np.zeros_like(dot)
    for cut in cuts(k, max(64, _MAX_GATHERED[device.type] // (len(batches) * max(len(rows), len(columns))))):
        p = torch.arange(cut.start, cut.stop, device=device)
        if case.trans[0] == "N":
            a = _read(operands.a, (s * lda * k + p[:, None] * lda) + i).numpy()
        else:
            a = _read(operands.a, (s * lda * m + i[:, None] * lda) + p).numpy().swapaxes(1, 2)
        if case.trans[1] == "N":
            b = _read(operands.b, (s * ldb * n + j * ldb) + p).numpy()
        else:
            b = _read(operands.b, (s * ldb * k + p[:, None] * ldb) + j.T).numpy().swapaxes(1, 2)
        if case.a_zero or case.b_zero:
            a, b = a - case.a_zero, b - case.b_zero
        with np.errstate(all="ignore"):  # a kernel may have written anything over its inputs
            dot += b @ a
            squares += np.square(b, out=b) @ np.square(a, out=a)

    in_d = s * ldd * n + j * ldd + i
    scale = None
    if operands.scale_a and operands.scale_b:
        per_row = case.scale == "row"
        scale = _read(operands.scale_a, i * per_row) * _read(operands.scale_b, j * per_row)
    return _read(operands.d, in_d), Terms(
        torch.from_numpy(dot),
        torch.from_numpy(squares),
        c=_read(operands.c, in_d) if operands.c else None,
        bias=_read(operands.bias, i) if operands.bias else None,
        scale=scale,
    )


def _read(buffer: Buffer, offsets: Tensor) -> Tensor:
    """Only bits leave the device; the host decides what numbers they are."""
    picked = bits_of(buffer.flat).index_select(0, offsets.reshape(-1)).cpu().view(buffer.flat.dtype)
    exact = picked.float() if buffer.element.size_bytes < 4 else picked  # by way of f32 is twice as quick
    return exact.double().reshape(offsets.shape)
