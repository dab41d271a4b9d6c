"""A worked example of a user's kernel: a GEMM that walks over k in blocks, and the same with a classic bug.

farm submit --suite edges --kernel torch --kernel examples/blocked_kernel.py:blocked
python examples/blocked_kernel.py      # checks both in this process, and prints the reports
"""

import torch

import farm

BLOCK_K = 64


def blocked(gemm: farm.Gemm) -> None:
    _multiply(gemm, gemm.case.k)


def forgets_the_tail(gemm: farm.Gemm) -> None:
    _multiply(gemm, gemm.case.k // BLOCK_K * BLOCK_K)


def _multiply(gemm: farm.Gemm, k_end: int) -> None:
    # Declining makes a case `unsupported`. Any other exception makes it an `error`.
    if gemm.case.dtype not in ("f32", "f16", "bf16") or gemm.case.scale != "none":
        raise NotImplementedError("only unscaled f32, f16 and bf16")

    # The operands are views with the case's own strides, and a batch dimension if it has one.
    total = torch.zeros_like(gemm.out, dtype=torch.float32)
    for start in range(0, k_end, BLOCK_K):
        block = slice(start, start + BLOCK_K)
        total += gemm.lhs[..., block].float() @ gemm.rhs[..., block, :].float()

    total *= gemm.alpha
    if gemm.beta:  # otherwise `out` holds NaN, and must not be read
        total += gemm.beta * gemm.out.float()
    if gemm.bias is not None:
        total += gemm.bias
    if gemm.activation == "relu":
        total = total.relu()
    elif gemm.activation == "gelu":
        total = torch.nn.functional.gelu(total, approximate="tanh")
    gemm.out.copy_(total)  # the one rounding to the output type


if __name__ == "__main__":
    for kernel in (blocked, forgets_the_tail):
        print(farm.check(kernel, m=200, n=100, k=130, dtype="bf16", trans="TN"), end="\n\n")
