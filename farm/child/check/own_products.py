"""Keeps the checks' own matrix products away from the library under test.

PyTorch's choice of library holds for the whole process. CK's float64 GEMM computes nothing, so a reference made with
it would fail every right result, and TunableOp would spend the case's deadline on tuning the checks.
"""

import warnings
from contextlib import AbstractContextManager, ExitStack, nullcontext

import torch

from farm.kernels.steering import preferred_library


def own_products() -> AbstractContextManager[object]:
    """Switch CK and TunableOp off, for the products that the caller makes within the context that this returns."""
    if not torch.cuda.is_initialized():
        return nullcontext()
    with ExitStack() as restore:
        if preferred_library() == "ck":
            _prefer("cublas")  # on AMD this name means rocBLAS
            restore.callback(_prefer, "ck")
        if torch.cuda.tunable.is_enabled():
            torch.cuda.tunable.enable(False)
            restore.callback(torch.cuda.tunable.enable, True)
        return restore.pop_all()


def _prefer(library: str) -> None:
    with warnings.catch_warnings(action="ignore"):  # PyTorch's warning about this call would count as the kernel's
        torch.backends.cuda.preferred_blas_library(library)
