"""Counts the calls that leave Python for code whose GEMMs the hook cannot see, so that the capture can say so.

Those are custom operators, compiled graphs, Triton kernels and replays of a GPU's graphs. Each has one Python method
that all its calls go through, which this module wraps.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any

from . import install
from .compiler import hide_from_dynamo, is_compiling
from .operators import COMPILED, REPLAYED, TRITON, what_it_hides
from .spool import UNSEEN

_Identify = Callable[[Any], "tuple[str | None, str]"]  # from the method's object to a kind of GEMMs, and a name


def _operator(packet: Any) -> tuple[str | None, str]:
    return what_it_hides(packet._qualified_op_name), packet._qualified_op_name


_METHODS: tuple[tuple[str, str, str, _Identify], ...] = (
    ("torch._ops", "OpOverloadPacket", "__call__", _operator),
    ("torch._ops", "OpOverload", "__call__", lambda overload: _operator(overload.overloadpacket)),
    ("torch._inductor.output_code", "CompiledFxGraph", "__call__", lambda _: (COMPILED, "a compiled graph")),
    ("torch.cuda.graphs", "CUDAGraph", "replay", lambda _: (REPLAYED, "replay")),
    ("triton.runtime.jit", "JITFunction", "run", lambda kernel: (TRITON, kernel.fn.__name__)),
)


def watch() -> None:
    for module, class_name, method_name, identify in _METHODS:
        install.after_import(module, partial(_wrap, class_name, method_name, identify))


def _wrap(class_name: str, method_name: str, identify: _Identify, module: ModuleType) -> None:
    owner = getattr(module, class_name)
    original = getattr(owner, method_name)

    def count(called: Any) -> None:
        try:
            kind, name = identify(called)
            if kind and not is_compiling():
                install.count((UNSEEN, kind, name))
        except Exception as error:
            install.count_failure(error)

    @wraps(original)
    def counted(called: Any, /, *args: Any, **kwargs: Any) -> Any:
        count(called)
        return original(called, *args, **kwargs)

    hide_from_dynamo(count, with_callees=True)
    hide_from_dynamo(counted, with_callees=False)
    setattr(owner, method_name, counted)
    install.when_stopped(lambda: setattr(owner, method_name, original))
