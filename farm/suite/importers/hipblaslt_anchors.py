"""The named precisions of hipBLASLt's common file, generated, so that a problem file works without it."""

from itertools import product

from farm.suite.yaml_tree import Node, Place

Precision = dict[str, str]


def _precision(a: str, b: str, out: str, compute: str = "f32") -> Precision:
    types = {"a_type": a, "b_type": b, "c_type": out, "d_type": out, "compute_type": f"c_{compute}"}
    return {key: f"{value}_r" for key, value in types.items()}


_PLAIN = {
    "hpa_half_precision": _precision("f16", "f16", "f16"),
    "hpa_half_fp16dst_precision": _precision("f16", "f16", "f16"),
    "hpa_half_fp32dst_precision": _precision("f16", "f16", "f32"),
    "hpa_bf16_precision": _precision("bf16", "bf16", "bf16"),
    "hpa_half_bf16_bf16dst_precision": _precision("bf16", "bf16", "bf16"),
    "hpa_half_bf16_fp32dst_precision": _precision("bf16", "bf16", "f32"),
    "single_precision": _precision("f32", "f32", "f32"),
    "xf32_precision": _precision("f32", "f32", "f32", "xf32"),
    "double_precision": _precision("f64", "f64", "f64", "f64"),
    "i8_precision_dst_i32": _precision("i8", "i8", "i32", "i32"),
    "i8_precision_dst_i8": _precision("i8", "i8", "i8", "i32"),
}
_PLAIN_LISTS = {
    "real_precisions": "hpa_half_precision hpa_bf16_precision single_precision",
    "real_precisions_2b": "hpa_half_precision hpa_bf16_precision",
    "real_precisions_gemm_only": "double_precision",
    "real_precisions_intermeddiate": "xf32_precision",  # hipBLASLt's spelling
    "integer_precisions_i8": "i8_precision_dst_i32 i8_precision_dst_i8",
    "hpa_half_precisions_fp_16_32_dst": "hpa_half_fp16dst_precision hpa_half_fp32dst_precision",
    "hpa_half_precisions_bf_16_32_dst": "hpa_half_bf16_bf16dst_precision hpa_half_bf16_fp32dst_precision",
}
_FLOAT8_PAIRS = {"f8": ("f8", "f8"), "bf8": ("bf8", "bf8"), "f8bf8": ("f8", "bf8"), "bf8f8": ("bf8", "f8")}


def _float8(flavour: str) -> tuple[dict[str, Precision], dict[str, list[Precision]]]:
    """`flavour` is "", "_ocp" or "_fnuz"; only the last is repeated in the name of an 8-bit output."""
    repeated = flavour if flavour == "_fnuz" else ""
    named: dict[str, Precision] = {}
    lists: dict[str, list[Precision]] = {}
    outputs = {"fp32": "f32", "fp16": "f16", "bf16": "bf16", "f8": "f8", "bf8": "bf8"}
    for (pair, (a, b)), (word, out) in product(_FLOAT8_PAIRS.items(), outputs.items()):
        is_float8 = out.endswith("f8")
        tail = repeated if is_float8 else ""
        precision = _precision(a + flavour, b + flavour, out + flavour if is_float8 else out)
        named[f"{pair}{flavour}_precision_dst_{word}{tail}"] = precision
        for group in ("", f"_dst_{out}{tail}", *([f"_dst_1b{tail}"] if is_float8 else [])):
            lists.setdefault(f"real_precisions_1b{flavour}{group}", []).append(precision)

    f8 = f"f8{flavour}"
    mixed = {"fp8fp16": (f8, "f16"), "fp16fp8": ("f16", f8)}
    outputs = {"fp16": "f16", "fp32": "f32", f"fp8{repeated}": f8}
    for (pair, (a, b)), (word, out) in product(mixed.items(), outputs.items()):
        precision = named[f"{pair}{flavour}_precision_dst_{word}"] = _precision(a, b, out, "f32_fast_f16")
        lists.setdefault(f"real_mix_precisions{'_fp8' if out == f8 else ''}{flavour}", []).append(precision)
    return named, lists


def builtin_anchors(place: Place) -> dict[str, Node]:
    named = dict(_PLAIN)
    lists = {name: [_PLAIN[member] for member in members.split()] for name, members in _PLAIN_LISTS.items()}
    lists["common_threads_streams"] = [{"threads": "0", "streams": "0"}]
    for flavour in ("", "_ocp", "_fnuz"):
        more_named, more_lists = _float8(flavour)
        named |= more_named
        lists |= more_lists

    def node(precision: Precision) -> Node:
        return Node({key: Node(value, place) for key, value in precision.items()}, place)

    return {name: node(precision) for name, precision in named.items()} | {
        name: Node([node(precision) for precision in members], place) for name, members in lists.items()
    }
