"""Keeps the hook and `torch.compile` out of each other's way, so that a captured program compiles as it always does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def hide_from_dynamo(function: Callable[..., object], *, with_callees: bool) -> None:
    """Stop Dynamo from compiling a function. `torch.compiler.disable` would import all of Dynamo, for seconds."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    strategy = frames._FrameExecStrategy(skip, skip if with_callees else frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, strategy)


def is_compiling() -> bool:
    """Return whether this thread is compiling. Its calls then only trace or tune, and are not the program's work."""
    return bool(torch._guards.TracingContext.try_get() or torch._guards.CompileContext.try_get())
