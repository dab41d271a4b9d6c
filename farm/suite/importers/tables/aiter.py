"""This module describes aiter's tuning tables, whose rows are linear layers: an M x K input times N x K weights.

Most of them give their type only in their name, as in `a8w8_blockscale_tuned_gemm.csv`, and in their kernels' names.
"""

import re
from pathlib import Path

from farm.suite.importers.record_case import is_on
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.family import BLAS_TITLES, Family
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.supplied import ORDER, ROW

_TELLING_TITLES = (
    *({"q_dtype_w"}, {"scaleab"}, {"bpreshuffle"}),
    *({"kernelid", "splitk"}, {"outdtype", "splitk"}, {"cu_num", "kernelname"}),
)
_FILE_NAME = re.compile(r"(?<![a-z\d])a\d+w\d+_.*gemm|gemm_a\d+w\d|bf16_(un)?tuned_(batched_)?gemm")
_ROW_SCALES = {"scale": "row", "out_dtype": "bf16"}
# The first pattern that a name has says what the table holds. An empty kind is one that farm does not know.
_KINDS: dict[str, Cells] = {
    r"a4w4|f4gemm": {"dtype": "mxfp4"},
    r"a[468]w6|a6w[48]": {"dtype": "mxfp6"},
    r"a8w8.*mxfp8": {"dtype": "mxfp8"},
    r"(a8w8|fp8gemm).*blockscale": {"dtype": "fp8", "scale": "block"},
    r"a8w8_bpreshuffle": {"dtype": "fp8"} | _ROW_SCALES,
    r"a8w8": {"dtype": "int8"} | _ROW_SCALES,
    r"a16w16|bf16_(un)?tuned|bf16_batched|bf16gemm": {"dtype": "bf16"},
    r"a\d+w\d": {},
}
_OTHER_SCALES = re.compile(r"mxscale|group\d+")


def _file_name(sheet: Sheet) -> str:
    """Return the file's name. Lists of bare sizes are named after a model, and then their folder gives the type."""
    path = Path(sheet.header.file.lower())
    if _FILE_NAME.search(path.name) or set(filter(None, sheet.titles)) != {"m", "n", "k"}:
        return path.name
    return path.absolute().parent.name.lower()


def _recognises(sheet: Sheet) -> bool:
    titles = set(sheet.titles)
    is_told = any(telling <= titles for telling in _TELLING_TITLES) or _FILE_NAME.search(_file_name(sheet))
    return bool(is_told) and titles.isdisjoint(BLAS_TITLES)


def _complete(row: Row, own: Cells, sheet: Sheet) -> None:
    names = (_file_name(sheet), own.get("kernelname", "").lower())
    name, kind = next(
        ((name, kind) for name in names for one, kind in _KINDS.items() if re.search(one, name)), ("", {})
    )
    row.guesses |= {ORDER: ROW, "trans": "TN"}
    if "dtype" not in row.cells:
        row.guesses |= kind
    row.signs["dtype"] = (
        "it is one of aiter's tables, and neither its name nor its kernel's gives a type that farm knows"
    )
    if "q_dtype_w" in own and not kind.get("dtype", "").startswith("mx"):  # the input has the weights' type too
        row.cells.setdefault("dtype", own["q_dtype_w"])
        row.guesses |= {} if kind else _ROW_SCALES
    if "outdtype" in own:
        row.cells.setdefault("out_dtype", own["outdtype"])
    if _is_true(own, "scaleab"):
        row.cells.setdefault("scale", "tensor")
    if scales := _OTHER_SCALES.search(name):
        row.foreign["scaleA"] = row.foreign["scaleB"] = scales[0]
    # Every kernel for FP4 shuffles its weights, so that is no property of the problem there.
    if _is_true(own, "bpreshuffle") or ("preshuffle" in name and kind.get("dtype") != "mxfp4"):
        row.foreign["swizzleA"] = "true"


def _is_true(own: Cells, title: str) -> bool:
    if (cell := own.get(title, "")).lower() not in ("true", "yes", "1") and is_on(cell):
        raise ValueError(f"{title}: expected true or false, got '{cell}'")
    return is_on(cell)


FAMILY = Family(
    "aiter's tuning table", ("q_dtype_w", "outdtype", "scaleab", "bpreshuffle", "kernelname"), _recognises, _complete
)
