"""PyTorch's global switches that change which GEMM runs or how exact it is: set strictly, then recorded."""

import os

import torch

_ENVIRONMENT_PREFIXES = (
    *("TORCH_BLAS_", "TORCH_ALLOW_TF32", "NVIDIA_TF32", "DISABLE_ADDMM_", "PYTORCH_TUNABLEOP_"),
    *("HIPBLASLT_", "ROCBLAS_", "TENSILE_", "CUBLAS", "HSA_", "ONEDNN_", "DNNL_", "MKL_"),
)
_REDUCED_PRECISION = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def set_for_device(*, on_gpu: bool) -> None:
    if on_gpu:
        # Left on by the environment, it would pick the kernels in place of the path under test.
        torch.cuda.tunable.enable(False)


def set_for_case(dtype: str) -> None:
    """PyTorch lets a GPU reduce in 16 bits by default, which no fixed tolerance can allow for."""
    matmul = torch.backends.cuda.matmul
    for name in _REDUCED_PRECISION:
        setattr(matmul, name, False)
    if torch.__version__ >= "2.9":
        matmul.fp32_precision = "tf32" if dtype == "tf32" else "ieee"
    else:
        os.environ["HIPBLASLT_ALLOW_TF32"] = "1"  # without it, ROCm builds ignore the next line
        matmul.allow_tf32 = dtype == "tf32"


def read_switches(*, on_gpu: bool) -> dict[str, str]:
    switches: dict[str, object]
    if on_gpu:
        switches = {name: getattr(torch.backends.cuda.matmul, name) for name in _REDUCED_PRECISION}
        switches["preferred_blas_library"] = str(torch.backends.cuda.preferred_blas_library()).split(".")[-1].lower()
    else:
        switches = {
            "threads": torch.get_num_threads(),
            "mkldnn": torch.backends.mkldnn.enabled,
            "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        }
    switches |= {name: value for name, value in os.environ.items() if name.startswith(_ENVIRONMENT_PREFIXES)}
    return {name: str(value) for name, value in sorted(switches.items())}
