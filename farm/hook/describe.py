"""Turns the arguments of one GEMM call into a record of plain values, for `kernels.py` to count.

The record has the arguments in the order of the operator's schema, as a profiler trace has them.
`farm/suite/importers/aten_calls.py` makes cases of both.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import install
from .callers import caller_name
from .spool import GEMM, REMARK, Record

# An offset is counted from such a boundary. The storage is taken to start on one, as it does on a GPU.
_ALIGNMENT_BYTES = 256
# A router shares out its tokens anew in every call, and each way would be a case.
_MAX_SPLITS = 4
_OTHER_SPLITS = f"came after {_MAX_SPLITS} ways of sharing out the same shapes into groups, and take those ways in turn"

_splits: dict[Record, deque[tuple[int, ...]]] = {}


def describer_of(overload: Any) -> Callable[[tuple[Any, ...], dict[str, Any]], Record]:
    """Return a function that makes the record of a call from its arguments, which leave out their defaults."""
    name, defaults = overload._schema.name, {one.name: one.default_value for one in overload._schema.arguments}
    return lambda args, kwargs: _record(name, {**defaults, **dict(zip(defaults, args)), **kwargs})


def _record(name: str, arguments: dict[str, Any]) -> Record:
    with torch._C.DisableTorchFunction():
        if name in ("aten::addmm", "aten::baddbmm") and arguments.get("out") is arguments["self"]:
            name, arguments = f"{name}_", {key: value for key, value in arguments.items() if key != "out"}
        first = next(iter(arguments.values()))
        described = tuple(map(_described, arguments.values()))
        is_tf32 = first.is_cuda and first.dtype == torch.float32 and allows_tf32()
        ends = arguments.get("offs")
        group_ends = None if ends is None else _group_ends((name, described), ends)
        return GEMM, name, described, caller_name(), is_tf32, group_ends


def allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    # Where the newer switch exists, reading the older one raises if the program has set the newer.
    return bool(matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        dtype = _described(value.dtype)
        if value.layout != torch.strided or value.is_nested:
            return "tensor", dtype, (0,), (), 0
        offset = value.storage_offset() % (_ALIGNMENT_BYTES // value.element_size())
        return "tensor", dtype, tuple(value.shape), value.stride(), offset
    if isinstance(value, (list, tuple)):
        return tuple(map(_described, value))
    return value if value is None or isinstance(value, (int, float)) else str(value).removeprefix("torch.")


def _group_ends(call: Record, ends: Tensor) -> tuple[int, ...] | None:
    """Return the ends of a call's groups. Reading them waits for the GPU, which would break a graph's capture."""
    if not _splits:
        install.when_stopped(_splits.clear)
    kept = _splits.setdefault(call, deque())
    if len(kept) >= _MAX_SPLITS:
        install.count((REMARK, _OTHER_SPLITS))
        kept.rotate()
        return kept[0]
    if ends.is_cuda and torch.cuda.is_current_stream_capturing():
        return kept[0] if kept else None
    if (values := tuple(ends.tolist())) not in kept:
        kept.append(values)
    return values
