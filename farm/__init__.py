"""farm checks and times matrix multiplications (GEMMs) on CPUs and GPUs. The names below are its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from farm.base.version import VERSION as __version__

if TYPE_CHECKING:
    from farm import testing
    from farm.api import submit
    from farm.base.errors import Declined, InputError, NothingCaptured
    from farm.base.include import get_include
    from farm.capturing.block import capture
    from farm.child.in_process import check
    from farm.gemm.interface import Gemm, declare
    from farm.record.validation import ValidationReport
    from farm.results.summary.types import Summary

__all__ = [
    "Declined",
    "Gemm",
    "InputError",
    "NothingCaptured",
    "Summary",
    "ValidationReport",
    "__version__",
    "capture",
    "check",
    "declare",
    "get_include",
    "submit",
    "testing",
]

# Each name is imported on first use, so that the command line starts quickly and without torch.
_MODULE_OF = {
    "Declined": "farm.base.errors",
    "Gemm": "farm.gemm.interface",
    "InputError": "farm.base.errors",
    "NothingCaptured": "farm.base.errors",
    "Summary": "farm.results.summary.types",
    "ValidationReport": "farm.record.validation",
    "capture": "farm.capturing.block",
    "check": "farm.child.in_process",
    "declare": "farm.gemm.interface",
    "get_include": "farm.base.include",
    "submit": "farm.api",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("farm.testing")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)
