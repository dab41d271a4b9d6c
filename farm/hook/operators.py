"""Lists the PyTorch operators that are GEMMs, and those that may hide GEMMs where neither a hook nor a trace sees them.

The hook watches these operators, and the reader of profiler traces looks for the same ones, so that the two agree.
`matmul`, `linear`, `einsum` and `addbmm` are not here, because they only call the operators that are.
"""

from __future__ import annotations

import re
from functools import lru_cache

_ADDING = "c lhs rhs beta alpha"
_SCALED = "lhs rhs lhs_scale rhs_scale"
_RECIPES = "lhs rhs lhs_scale lhs_recipe lhs_swizzle rhs_scale rhs_recipe rhs_swizzle"
# Each GEMM operator has the names that farm gives its arguments, in the order of its default overload.
GEMMS = {
    f"aten::{name}": tuple(arguments.split())
    for name, arguments in {
        **dict.fromkeys(("mm", "bmm", "_int_mm"), "lhs rhs"),
        **dict.fromkeys(("addmm", "addmm_", "baddbmm", "baddbmm_"), _ADDING),
        "_addmm_activation": f"{_ADDING} is_gelu",
        "_scaled_mm": f"{_SCALED} bias out_scale out_dtype is_fast",
        "_scaled_mm_v2": f"{_RECIPES} bias out_dtype contraction is_fast",
        "_grouped_mm": "lhs rhs group_ends bias out_dtype",
        "_scaled_grouped_mm": f"{_SCALED} group_ends bias out_scale out_dtype is_fast",
        "_scaled_grouped_mm_v2": f"{_RECIPES} group_ends bias out_dtype contraction is_fast",
        "_weight_int8pack_mm": "lhs weights scales",
        **dict.fromkeys(("_weight_int4pack_mm", "_weight_int4pack_mm_for_cpu"), "lhs weights scale_block scales"),
    }.items()
}

# Each kind of thing that may hide GEMMs is worded as the subject of a note.
COMPILED = "any GEMMs that torch.compile generated itself"
TRITON = "any GEMMs inside Triton kernels"
REPLAYED = "any GEMMs replayed from a CUDA or HIP graph"
CUSTOM = "any GEMMs that custom operators do themselves"
_PACKED = "GEMMs on packed or sparse weights"

OPAQUE = {
    f"aten::{name}": kind
    for kind, names in {
        "fused attention": """
            _scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu
            _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention
            _scaled_dot_product_fused_attention_overrideable
        """,
        "convolutions": "_convolution",
        "fused recurrent layers": "mkldnn_rnn_layer _cudnn_rnn miopen_rnn",
        "matrix-vector products": "addmv addmv_",
        _PACKED: """
            mkldnn_linear _dyn_quant_matmul_4bit _mixed_dtypes_linear _weight_int4pack_mm_with_scales_and_zeros
            _cslt_sparse_mm _sparse_semi_structured_mm _sparse_semi_structured_addmm _sparse_semi_structured_linear
        """,
    }.items()
    for name in names.split()
}

_PACKING_NAMESPACES = ("quantized", "_quantized", "onednn", "mkldnn", "mkl", "sparse")
_PACKED_PRODUCT = re.compile(r"(?!.*(prepack$|prepack_|unpack|reorder)).*(linear|matmul|mm_|conv|lstm|gru|rnn)")
# PyTorch's other namespaces hold collectives, bookkeeping and the compiler's primitives.
_NO_GEMMS = re.compile(
    r"aten|prims?|\w+prims|_?c10d\w*|_dtensor|fsdp|profiler|inductor|export|streams|cuda|device_mesh"
)


@lru_cache(maxsize=16384)
def what_it_hides(operator: str) -> str | None:
    """Return the kind of GEMMs that an operator outside `aten`, such as `mylib::matmul`, may hide, or None."""
    namespace, _, name = operator.partition("::")
    if namespace in _PACKING_NAMESPACES:
        return _PACKED if _PACKED_PRODUCT.match(name) else None
    return None if _NO_GEMMS.fullmatch(namespace) else CUSTOM
