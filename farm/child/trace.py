"""Collects evidence of what a launch really ran: the names of its device kernels, and PyTorch's warnings."""

import ctypes
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from farm.base.text import one_line
from farm.child.protocol import ProfilingStep

Announce = Callable[[ProfilingStep | None], None]

_MAX_KEPT = 8
# onednn_verbose,v1,primitive,exec,cpu,matmul,brg_matmul:avx512_core_bf16,...
_ONEDNN_EXECUTION = re.compile(rb"^onednn_verbose,.*?exec,cpu,(\w+),([^,]+)", re.MULTILINE)


def first_distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(one_line, texts)))[:_MAX_KEPT]


@contextmanager
def recorded_warnings() -> Iterator[list[warnings.WarningMessage]]:
    torch.set_warn_always(True)  # otherwise only the first case that falls back would warn
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        yield caught


@contextmanager
def gpu_kernel_names(names: list[str], announce: Announce = lambda step: None) -> Iterator[None]:
    """Add the GPU kernels that run inside the block to `names`. The caller must wait for the device in the block."""
    # `torch.profiler` wraps this profiler, but takes twice as long, and spends seconds importing the compiler on first
    # use.
    with _profilers_own_step(announce):
        profile = torch.autograd.profiler.profile(use_cpu=False, use_device="cuda", use_kineto=True)
        profile.__enter__()
    announce("launch")
    try:
        yield
    except Exception:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # report the kernel's error, not this one
            profile.__exit__(None, None, None)
        announce(None)
        raise
    with _profilers_own_step(announce):
        profile.__exit__(None, None, None)
        events = profile.kineto_results.events() if profile.kineto_results else ()
        names += [event.name() for event in events if event.device_type().name == "CUDA"]
    announce(None)


@contextmanager
def _profilers_own_step(announce: Announce) -> Iterator[None]:
    announce("profiler")
    try:
        with warnings.catch_warnings(action="ignore"):  # the profiler's warnings are not the kernel's
            yield
    except Exception as error:
        # The supervisor treats this like a crash of the profiler, and starts a child that does not profile.
        raise SystemExit(f"{type(error).__name__}: {error}") from error


@contextmanager
def onednn_kernel_names(names: list[str]) -> Iterator[None]:
    """Add the oneDNN kernels that run inside the block to `names`.

    PyTorch's profiler cannot see oneDNN, so this captures the log that oneDNN prints on standard output.
    """
    if not torch.backends.mkldnn.is_available():
        yield
        return
    log, stdout = _log_file(), os.dup(1)
    os.dup2(log, 1)
    try:
        with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        if size_bytes := os.lseek(log, 0, os.SEEK_CUR):
            names += [b" ".join(found).decode() for found in _ONEDNN_EXECUTION.findall(os.pread(log, size_bytes, 0))]
            os.lseek(log, 0, os.SEEK_SET)


@cache
def _log_file() -> int:
    """Return a file in memory that every case reuses, since making one takes as long as a small launch."""
    # conda's Python is built for an old C library, and so has no `os.memfd_create`.
    return int(ctypes.CDLL(None).memfd_create(b"onednn", 0))
