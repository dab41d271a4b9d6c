"""This module picks the GEMM calls out of the events of a profiler trace, for `profiler_trace.py`.

One call can leave several events, one inside another. Under autocast or a tensor subclass the inner event is the real
GEMM. In a batched, grouped or scaled GEMM the outer one is, and the inner ones are its pieces. The events may come in
any order, so their times are kept until the end.

An event may also stand for no GEMM at all. When a checkpoint repeats its forward pass, it stops inside the last call,
which has then saved its inputs and multiplied nothing.
"""

import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from farm.hook.operators import COMPILED, GEMMS, OPAQUE, REPLAYED, what_it_hides
from farm.suite.importers.aten_calls import TYPE_NUMBERS, Call
from farm.suite.importers.aten_tensors import Tensor
from farm.suite.importers.aten_workload import AtenWorkload

# Any other role is a kind of GEMMs that an event may hide. `_WORK` shows that the call around it reached its kernel.
_GEMM, _COMPILING, _BACKWARD, _WORK = "gemm", "compiling", "backward", "work"
_STOPPED = "a checkpoint stopped before the multiplication"
_INPUT_KEYS = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")
_NO_SHAPES, _NO_STRIDES = "had no shapes in the trace", "had no strides in the trace"
_HOW_TO_RECORD = {
    _NO_SHAPES: "the trace has no shapes: record it with `torch.profiler.profile(record_shapes=True)`",
    _NO_STRIDES: "the trace has no strides, so its layouts are unknown: record it with a newer PyTorch",
}
_SINGLE = ("aten::mm", "aten::addmm", "aten::addmm_", "aten::_addmm_activation")
_BATCHED = ("aten::bmm", "aten::baddbmm", "aten::baddbmm_")
_OPERATOR = re.compile(r"\w+::\w+")
# The trace has C++ names for types. These are the ones that are not torch's own name in other letters.
_TYPES = {"float": "float32", "double": "float64", "half": "float16", "signed char": "int8", "unsigned char": "uint8"}
_TYPES |= {"int": "int32", "long int": "int64", "short int": "int16"}


class _Kind(NamedTuple):
    """Events of one kind differ only in their times."""

    role: str
    name: str
    inputs: str = ""  # the values of `_INPUT_KEYS`, as JSON
    has_gradient: bool = False


@dataclass(slots=True)
class _Open:
    """This is an event that has begun, and has not yet ended."""

    kind: _Kind
    end_us: float
    is_hidden: bool  # it is a piece of another, or part of a compilation
    is_counted: bool
    is_in_backward: bool
    is_idle: bool  # it is a repeated forward call, with no sign of work in it so far


class _Tally:
    """A tally counts the calls that events stand for. It takes each thread's events in the order of their starts."""

    def __init__(self) -> None:
        self.calls = Counter[_Kind]()
        self._idle = Counter[_Kind]()
        self._seen_working: set[_Kind] = set()

    def stopped(self) -> Counter[_Kind]:
        """Return the idle calls whose like showed work elsewhere. A trace without the GPU's activity shows none."""
        return Counter({kind: count for kind, count in self._idle.items() if count and kind in self._seen_working})

    def add(self, kind: _Kind, start_us: float, end_us: float, around: list[_Open]) -> None:
        while around and around[-1].end_us <= start_us:
            around.pop()
        outer = around[-1] if around else None
        if kind.role == _WORK:
            if call := next((one for one in reversed(around) if one.is_counted), None):
                self._seen_working.add(call.kind)
                self._wake(call)
            return
        is_hidden = kind.role == _COMPILING or bool(outer and (outer.is_hidden or _is_a_piece(kind, outer.kind)))
        is_counted = not is_hidden and kind.role != _BACKWARD
        is_in_backward = kind.role == _BACKWARD or bool(outer and outer.is_in_backward)
        if outer and outer.is_counted and is_counted and _only_wraps(outer.kind, kind):
            outer.is_counted = False
            self.calls[outer.kind] -= 1
            self._wake(outer)
        is_idle = is_counted and is_in_backward and kind.has_gradient
        around.append(_Open(kind, end_us, is_hidden, is_counted, is_in_backward, is_idle))
        self.calls[kind] += is_counted
        self._idle[kind] += is_idle

    def _wake(self, call: _Open) -> None:
        self._idle[call.kind] -= call.is_idle
        call.is_idle = False


class TraceEvents:
    def __init__(self, on_new_gemm: Callable[[], None]) -> None:
        self.ran_on_a_gpu = False
        self._on_new_gemm = on_new_gemm
        self._numbers: dict[_Kind, int] = {}
        # Each thread has three values for each event: its start, its end and the number of its kind.
        self._threads: dict[tuple[object, object], array[float]] = defaultdict(lambda: array("d"))
        self._lacks: set[str] = set()

    def add(self, event: dict[str, Any]) -> None:
        category = event.get("cat")
        if category == "kernel":
            self.ran_on_a_gpu = True
        elif event.get("ph") == "X" and (kind := _kind_of(event["name"], category)):
            if kind.role == _GEMM:
                args = event.get("args", {})
                inputs = json.dumps([args.get(key) for key in _INPUT_KEYS])
                kind = kind._replace(inputs=inputs, has_gradient="Sequence number" in args)
                if kind not in self._numbers:
                    self._on_new_gemm()
            number, start = self._numbers.setdefault(kind, len(self._numbers)), event["ts"]
            self._threads[event["pid"], event["tid"]].extend((float(start), float(start + event["dur"]), number))

    def add_to(self, workload: AtenWorkload) -> None:
        tally = self._tally()
        for kind, count in tally.stopped().items():
            workload.leave_out(_STOPPED, kind.name, count)
        for kind, count in (tally.calls - tally.stopped()).items():
            if kind.role != _GEMM:
                workload.add_unseen(kind.role, kind.name, count)
                continue
            types, sizes, strides, values = json.loads(kind.inputs)
            if not sizes or not strides:
                self._lacks.add(lack := _NO_STRIDES if sizes else _NO_SHAPES)
                workload.leave_out(lack, kind.name, count)
                continue
            try:
                arguments = tuple(_argument(*one) for one in zip(types, sizes, strides, values, strict=True))
            except (TypeError, ValueError, AttributeError):
                workload.leave_out("had no values of arguments in the trace", kind.name, count)
            else:
                workload.add(Call(kind.name, _own_arguments(kind.name, arguments)), count)

    def why_empty(self) -> str:
        for lack in sorted(self._lacks):
            return f"{_HOW_TO_RECORD[lack]}, or use `farm capture`"
        if any(kind.role == _GEMM for kind in self._numbers):
            return "the trace has no GEMM that farm can run"
        return "the trace has no GEMM operator, such as aten::mm; it needs `ProfilerActivity.CPU` among its activities"

    def _tally(self) -> _Tally:
        import numpy as np

        kinds, tally = list(self._numbers), _Tally()
        for values in self._threads.values():
            events = np.frombuffer(values).reshape(-1, 3)
            around: list[_Open] = []
            for index in np.lexsort((-events[:, 1], events[:, 0])):
                start_us, end_us, number = events[index].tolist()
                tally.add(kinds[int(number)], start_us, end_us, around)
        return tally


@lru_cache(maxsize=4096)
def _kind_of(name: str, category: str | None) -> _Kind | None:
    if category in ("python_function", "gpu_user_annotation"):
        return None
    if name in GEMMS or name in OPAQUE:
        return _Kind(OPAQUE.get(name, _GEMM), name)
    if name.endswith("(dynamo_timed)"):  # the operators in there run on fake tensors, or to be tuned
        return _Kind(_COMPILING, "")
    if name.startswith("autograd::engine::evaluate_function"):
        return _Kind(_BACKWARD, "")
    if name.startswith("Torch-Compiled Region"):
        return _Kind(COMPILED, "a compiled region")
    if name.startswith(("cudaGraphLaunch", "hipGraphLaunch")):
        return _Kind(REPLAYED, "replay")
    if name == "aten::resolve_conj" or (category in ("cuda_runtime", "cuda_driver") and "Launch" in name):
        return _Kind(_WORK, "")
    hidden = category == "cpu_op" and _OPERATOR.fullmatch(name) and what_it_hides(name)
    return _Kind(hidden, name) if hidden else None


def _is_a_piece(inner: _Kind, outer: _Kind) -> bool:
    if outer.role != _GEMM or outer.name in (*_SINGLE, inner.name):
        return False
    return inner.name in _SINGLE or outer.name not in _BATCHED


def _only_wraps(outer: _Kind, inner: _Kind) -> bool:
    return outer.role == _GEMM or outer.name == inner.name


def _own_arguments(operator: str, recorded: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the arguments of a call. Under TorchScript and `torch.func`, the rest of a stack is recorded before them.

    More values than the default overload has may also be another overload's, which adds `out` or `out_dtype`.
    """
    names = GEMMS[operator]
    extra = len(recorded) - len(names)
    if extra in (1, 2) and "rhs" in names:
        lhs, rhs, after = recorded[names.index("lhs") :][:3]
        out = recorded[-1]
        has_dtype = isinstance(after, int) and after in TYPE_NUMBERS and "out_dtype" not in names
        if isinstance(lhs, Tensor) and isinstance(rhs, Tensor) and lhs.sizes[-1:] == rhs.sizes[-2:-1]:
            has_out = isinstance(out, Tensor) and (0 in out.sizes or out.sizes == lhs.sizes[:-1] + rhs.sizes[-1:])
            if has_out + has_dtype >= extra:
                return recorded
    return recorded[-len(names) :]


def _argument(type_name: str, sizes: list[Any], strides: list[Any], value: str) -> Any:
    """Return one argument as `aten_calls.py` takes it. It needs no list of tensors, whose types a trace lacks."""
    if type_name in ("Scalar", "ScalarList"):
        return json.loads(value.lower()) if value in ("True", "False") or value.startswith("[") else _number(value)
    if type_name in ("", "TensorList"):
        return None
    name = type_name.rpartition("::")[2].lower()
    return Tensor(_TYPES.get(name, name), tuple(sizes), tuple(strides))


def _number(text: str) -> float:
    return int(text) if text.isdigit() else float(text)
