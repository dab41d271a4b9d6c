"""farm: a GEMM test farm. The names below are its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from farm.model.version import VERSION as __version__

if TYPE_CHECKING:
    from farm import testing
    from farm.api import submit
    from farm.device.in_process import check
    from farm.model.errors import Declined, InputError
    from farm.model.gemm import Gemm, declare
    from farm.model.summary import Summary
    from farm.model.validation import ValidationReport

__all__ = [
    "Declined",
    "Gemm",
    "InputError",
    "Summary",
    "ValidationReport",
    "__version__",
    "check",
    "declare",
    "submit",
    "testing",
]

# Loaded on first use, so that the command line starts quickly and without torch.
_HOMES = {
    "Declined": "farm.model.errors",
    "Gemm": "farm.model.gemm",
    "InputError": "farm.model.errors",
    "Summary": "farm.model.summary",
    "ValidationReport": "farm.model.validation",
    "check": "farm.device.in_process",
    "declare": "farm.model.gemm",
    "submit": "farm.api",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("farm.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
