"""farm: a GEMM test farm. The names below are its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from farm.model.version import VERSION as __version__

if TYPE_CHECKING:
    from farm.model.gemm import Gemm

__all__ = ["Gemm", "__version__"]

# Loaded on first use, so that the command line starts quickly and without torch.
_HOMES = {"Gemm": "farm.model.gemm"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
