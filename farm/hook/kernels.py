"""Registers a kernel for each watched operator, which counts the call and passes it on to the real kernel.

The kernels take the dispatch key BackendSelect, the last before the device's own. So they see every thread, and see a
call after autocast, autograd and tensor subclasses have had their say. A `TorchDispatchMode` would serve only one
thread, slow down every operator, and change what `linear` and `torch.compile` do.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey

from . import install
from .compiler import hide_from_dynamo, is_compiling
from .describe import describer_of
from .operators import GEMMS, OPAQUE
from .spool import UNSEEN

_BELOW_THE_HOOK = torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)


class _ThreadState(threading.local):
    is_in_a_gemm = False  # a batched, grouped or scaled GEMM may call plain ones, which are not counted again


_thread = _ThreadState()
_libraries: list[Any] = []


def watch() -> None:
    install.when_stopped(_unregister)
    if _libraries:
        return
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    for name in (*GEMMS, *OPAQUE):
        packet: Any = getattr(torch.ops.aten, name.removeprefix("aten::"), None)  # an older torch lacks some
        for overload in (getattr(packet, one) for one in (packet.overloads() if packet else ())):
            if not torch._C._dispatch_has_kernel_for_dispatch_key(
                overload.name(), DispatchKey.CompositeImplicitAutograd
            ):
                library.impl(overload, _kernel(name, overload), "BackendSelect", with_keyset=True)


def _unregister() -> None:
    # Removing a kernel frees it even while another thread is in it. One that stays only passes the calls on.
    if threading.active_count() == 1:
        _libraries.pop()._destroy()


def _kernel(name: str, overload: Any) -> Callable[..., Any]:
    describe = describer_of(overload) if name in GEMMS else lambda args, kwargs: (UNSEEN, OPAQUE[name], name)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        onward = keys & _BELOW_THE_HOOK
        if _thread.is_in_a_gemm or not install.is_on() or keys.has(DispatchKey.Meta) or is_compiling():
            return overload.redispatch(onward, *args, **kwargs)
        record = None
        try:  # this comes before the call, which may resize its output
            record = describe(args, kwargs)
        except Exception as error:
            install.count_failure(error)
        _thread.is_in_a_gemm = name in GEMMS
        try:
            result = overload.redispatch(onward, *args, **kwargs)
        finally:
            _thread.is_in_a_gemm = False
        if record:  # a call that raised is no GEMM
            install.count(record)
        return result

    hide_from_dynamo(kernel, with_callees=True)
    return kernel
