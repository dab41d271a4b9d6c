"""PyTorch's global switches that change which GEMM runs or how exact it is: set strictly, then recorded."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from farm.device.paths import preferred_library
from farm.model.case import Case

_ENVIRONMENT_PREFIXES = (
    *("TORCH_BLAS_", "TORCH_ALLOW_TF32", "NVIDIA_TF32", "DISABLE_ADDMM_", "PYTORCH_TUNABLEOP_"),
    *("HIPBLASLT_", "ROCBLAS_", "TENSILE_", "CUBLAS", "HSA_", "ONEDNN_", "DNNL_", "MKL_"),
)
_REDUCED_PRECISION = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def set_for_case(case: Case) -> None:
    """PyTorch lets a GPU reduce in 16 bits by default. Here it may only where the case says so."""
    for name, value in switches_for(case).items():
        setattr(torch.backends.cuda.matmul, name, value)


@contextmanager
def switched_for(case: Case) -> Iterator[None]:
    """For a process that is not ours."""
    matmul = torch.backends.cuda.matmul
    before = {name: getattr(matmul, name) for name in switches_for(case)}
    set_for_case(case)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(matmul, name, value)


def switches_for(case: Case) -> dict[str, object]:
    reduced, tf32 = case.accumulate == "reduced", case.dtype == "tf32"
    switches: dict[str, object] = {name: reduced and name.endswith("reduction") for name in _REDUCED_PRECISION}
    if torch.__version__ >= "2.9":
        return switches | {"fp32_precision": "tf32" if tf32 else "ieee"}
    os.environ["HIPBLASLT_ALLOW_TF32"] = "1"  # without it, ROCm builds ignore allow_tf32
    return switches | {"allow_tf32": tf32}


def read_switches(*, on_gpu: bool) -> dict[str, str]:
    switches: dict[str, object]
    if on_gpu:
        switches = {name: getattr(torch.backends.cuda.matmul, name) for name in _REDUCED_PRECISION}
        switches["preferred_blas_library"] = preferred_library()
    else:
        switches = {
            "threads": torch.get_num_threads(),
            "mkldnn": torch.backends.mkldnn.enabled,
            "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        }
    switches |= {name: value for name, value in os.environ.items() if name.startswith(_ENVIRONMENT_PREFIXES)}
    return {name: str(value) for name, value in sorted(switches.items())}
