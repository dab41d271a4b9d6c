"""This module turns one matmul problem of benchdnn, with its options, into a row. `benchdnn.py` calls it.

A problem is `...xMxK:...xKxN`, the source and then the weights, in row-major terms. It may end in a name and a count of
calls, as in `_n"bert:qkv*24"`.
"""

import math
import re
from itertools import pairwise
from string import ascii_lowercase

from farm.suite.importers.lying import Lying, layout_cells, lying
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.unrunnable import usual_type
from farm.suite.supplied import ORDER, ROW

_DIMS = r"\d{1,15}(?:x\d{1,15}){1,11}"
PROBLEM = re.compile(
    rf"(?:(?P<src>{_DIMS}):(?P<weights>{_DIMS})(?::{_DIMS})?"
    r"|(?:mb(?P<batch>\d{1,15})_?)?m(?P<m>\d{1,15})_?n(?P<n>\d{1,15})_?k(?P<k>\d{1,15}))"  # the form before oneDNN 2
    r'(?:_?n"?(?P<name>[^"]*?)(?:\*(?P<calls>\d+))?"?)?',
    re.IGNORECASE,
)
# These options choose what is run or checked, and how. Any other one changes the GEMM.
_HARMLESS = re.compile(
    r"mode(-modifier)?|engine|verbose|(global-)?(skip-)?impl|match|start|check-ref-impl|allow-enum-tags-only|fast-ref.*"
    r"|runtime-.*|cold-cache|max-ms-per-prb|(fix-times|repeats)-per-prb|perf-template|memory-kind|mem-check|canonical"
    r"|attr-(scratchpad|deterministic)|attr-same-pd-check|cpu-isa-hints|ctx-(init|exe)|stream-kind|num-streams|summary"
)
_TAGS = ("stag", "wtag", "dtag")
_OLD_TYPE = re.compile(r"bf16|f16|f32|f64|s32|s8|u8")
_POST_OPS = re.compile(
    r"(?P<sum>sum(?::(?P<beta>-?[\d.]+))?(?:\+|$))?(?:eltwise_)?(?P<activation>relu|gelu_tanh|swish:1)?"
)
_ACTIVATIONS = {"relu": "relu", "gelu_tanh": "gelu", "swish:1": "silu"}
_SCALAR_SCALES = re.compile(r"(src|wei):common(:[\d.]+\*?)?\+(?!\1)(src|wei):common(:[\d.]+\*?)?")


def changes_the_gemm(option: str) -> bool:
    return not _HARMLESS.fullmatch(option)


def row_of(problem: str, options: Cells) -> Row:
    if not (match := PROBLEM.fullmatch(problem)):
        raise ValueError(f"'{problem}' is not a matmul problem of benchdnn, such as 10x48:48x24")
    if match["src"]:
        src, weights = ([int(size) for size in match[name].lower().split("x")] for name in ("src", "weights"))
    else:
        src, weights = ([int(match[name]) for name in ("batch", *sizes) if match[name]] for sizes in ("mk", "kn"))
    options = {name: value for name, value in options.items() if value not in ("", "undef", "strict")}
    row = Row({key: match[key] for key in ("name", "calls") if match[key]})
    if "grouped" in options:  # its weights have an axis for the groups
        weights = weights[-len(src) :]
    if len(src) != len(weights) or src[-1] != weights[-2]:
        raise ValueError(f"the two shapes of '{problem}' do not fit each other")
    out = [*map(max, src[:-2], weights[:-2]), src[-2], weights[-1]]
    row.cells |= {"m": str(out[-2]), "n": str(out[-1]), "k": str(src[-1]), "batch": str(math.prod(out[:-2]) or 1)}
    _layout(row, (src, weights, out), options)
    _types(row, options)
    _epilogue(row, options, last_axis=len(out) - 1)
    row.foreign |= {f"--{name}": value for name, value in options.items()}  # all that was understood is removed by now
    return row


def _layout(row: Row, shapes: tuple[list[int], ...], options: Cells) -> None:
    given = {name: options.pop(name) for name in (*_TAGS, "strides") if name in options}
    texts = [*given.get("strides", "").split(":"), "", ""]
    strides = [
        _strides(shape, given.get(tag, "any"), text) for shape, tag, text in zip(shapes, _TAGS, texts, strict=False)
    ]
    lies = [lying(shape, one) if one else None for shape, one in zip(shapes, strides, strict=True)]
    steps = [_batch_stride(shape, one, shapes[2]) for shape, one in zip(shapes, strides, strict=True) if one]
    row.cells[ORDER] = ROW
    if None in lies or None in steps or 0 in shapes[2][:-2]:
        row.cells["trans"] = "NN"
        row.foreign |= {f"--{name}": value for name, value in given.items()}
        row.foreign["shapes"] = ":".join("x".join(map(str, shape)) for shape in shapes[:2])
    elif set(given.values()) - {"any"}:
        row.cells |= layout_cells(*(one or Lying(ROW) for one in lies))
        row.cells |= {f"stride_{letter}": str(step) for letter, step in zip("abd", steps, strict=True)}
    else:  # the library may choose the layout, so only a shared matrix is known
        row.cells |= {f"stride_{letter}": "0" for letter, step in zip("ab", steps, strict=False) if step == 0}


def _strides(shape: list[int], tag: str, text: str) -> list[int] | None:
    """Return the strides of a tensor, or None if its tag is no plain order of its axes, such as `acb` or `bax`."""
    if text:
        strides = re.fullmatch(_DIMS, text) and [int(stride) for stride in text.split("x")]
        return strides if strides and len(strides) == len(shape) else None
    axes = ascii_lowercase[: len(shape)]
    tag = axes if tag == "any" else tag.replace("x", axes[2:])
    if sorted(tag) != list(axes):
        return None
    return [math.prod(shape[axes.index(inner)] for inner in tag[tag.index(axis) + 1 :]) for axis in axes]


def _batch_stride(shape: list[int], strides: list[int], out: list[int]) -> int | None:
    """Return the one stride that steps through all the batch axes, or None if there is none."""
    axes = [
        (full, stride * (size > 1)) for size, stride, full in zip(shape, strides, out[:-2], strict=False) if full > 1
    ]
    is_even = all(outer == stride * size for (_, outer), (size, stride) in pairwise(axes))
    fits = all(size in (1, full) for size, full in zip(shape, out[:-2], strict=False))
    return (axes[-1][1] if axes else 1) if is_even and fits else None


def _types(row: Row, options: Cells) -> None:
    old, text = _OLD_TYPE.findall(options.pop("cfg", "")), options.pop("dt", "")
    if types := [usual_type(name) for name in (text.split(":") if text else old)]:
        if len(types) not in (1, 3):
            raise ValueError("--dt needs one type, or three, as in u8:s8:f32")
        row.cells |= dict(zip(("dtype", "b_dtype", "out_dtype"), types * 3, strict=False))
    if options.get("attr-fpmath") == "tf32" and set(types) <= {"f32"}:
        row.cells |= {"dtype": "tf32", "b_dtype": "tf32"}
        del options["attr-fpmath"]


def _epilogue(row: Row, options: Cells, last_axis: int) -> None:
    mask = options.pop("bia-mask", "2")
    if options.pop("bia-dt", ""):
        row.cells["bias"] = "true"
        if row.cells[ORDER] != ROW or mask != str(2**last_axis):  # a bit for each axis along which the bias varies
            row.foreign["--bia_mask"] = mask
    if ops := _POST_OPS.fullmatch(options.get("attr-post-ops", "")):
        options.pop("attr-post-ops", None)
        row.cells |= {"beta": ops["beta"] or "1"} if ops["sum"] else {}
        row.cells |= {"activation": _ACTIVATIONS[ops["activation"]]} if ops["activation"] else {}
    if _SCALAR_SCALES.fullmatch(options.get("attr-scales", "")):
        row.cells["scale"] = "tensor"
        del options["attr-scales"]
