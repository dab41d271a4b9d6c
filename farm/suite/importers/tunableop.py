"""This module imports the CSV files of PyTorch's TunableOp, tuned or untuned.

Their signatures are already in column-major BLAS terms, as farm's cases are.
"""

import io
import itertools
import operator
import re

from farm.suite.importers.record_case import Record
from farm.suite.importers.records import RecordReader
from farm.suite.importers.tables.sheet import refuse_failed_formulas
from farm.suite.source import Fill, Source
from farm.suite.tree import Suite
from farm.suite.yaml_tree import Place

_TUNABLEOP_ROW = re.compile(r"""^[ "']*(\w+TunableOp_\w|Validator["' ]*[,;\t|])""", re.MULTILINE | re.IGNORECASE)
# A spreadsheet may have saved it with another separator.
_SEPARATOR = re.compile(r"[,;\t|]")
_TYPE = r"(?:float\d_[^_]+(?:_x2)?|[^_]+)"
_OPERATOR = re.compile(
    rf"(?:(?P<kind>gemm|gemmandbias|gemmstridedbatched)tunableop_(?P<type>{_TYPE})"
    rf"|scaledgemmtunableop_(?P<lhs>{_TYPE})_(?P<rhs>{_TYPE})_(?P<out>{_TYPE}))_(?P<trans>[nt]{{2}})"
)
_SIGNATURE = re.compile(
    r"(?P<transA>[nt])(?P<transB>[nt])_(?P<M>\d+)_(?P<N>\d+)_(?P<K>\d+)(?:_b_(?P<batch_count>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldd>\d+))?(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias_type>\w+))?"
)
# With PYTORCH_TUNABLEOP_BLAS_LOG=1 a row ends in the call itself, which has the strides that its signature lacks.
_STRIDE = re.compile(r"\b(stride_[abd])\s*:\s*(\d+)(?=[\s\"']*[,;\t|}])")
_TYPES = {"c10::complex<float>": "f32_c", "c10::complex<double>": "f64_c", "float4_e2m1fn_x2": "f4_r"}


def recognises(text: str) -> bool:
    return _TUNABLEOP_ROW.search(text) is not None


def read(source: Source) -> Fill:
    source.budget.spend(source.text.lower().count("tunableop_"), Place(source.file))

    def fill(suite: Suite) -> None:
        reader = RecordReader(source.file)
        has_begun = False  # lines before the first row may be a title
        most_parts = (False, False)  # the fullest row so far: (has leading dimensions, has a solution)
        for number, line in enumerate(io.StringIO(source.text), start=1):
            place = Place(source.file, number)
            cells = [cell.strip().strip("\"'").strip().lower() for cell in _SEPARATOR.split(line)]
            first, second, third = (*itertools.dropwhile(operator.not_, cells), "", "", "")[:3]
            refuse_failed_formulas([first], place)
            has_begun = has_begun or first == "validator" or "tunableop_" in first
            if (first, second) == ("validator", "gcn_arch_name"):
                reader.note(f"it was recorded on {third.partition(':')[0]}, and its cases run on any arch")
            elif first and not has_begun:
                reader.note(f"line {number} is skipped, as it is not a GEMM")
            elif first not in ("", "validator") and not first.startswith("#"):
                strides = dict(_STRIDE.findall(text := line.lower()))
                if len(strides) < 3 and "_b_" in second and "blas_params" in text:
                    reader.note(f"line {number} has BLAS_PARAMS, but not every stride of it can be read")
                reader.add(_record(first, second, place) | strides, place, is_logged=True)
                parts = ("_ld_" in second, bool(third))
                if parts < most_parts and not third and not line.endswith("\n"):
                    reader.may_be_cut_short(place)
                most_parts = max(most_parts, parts)
                if third:
                    reader.note("the tuned solutions and their times are ignored")
        reader.fill(suite, "TunableOp GEMMs")

    return fill


def _record(operator_name: str, signature: str, place: Place) -> Record:
    if not (named := _OPERATOR.fullmatch(operator_name)):
        raise place.error(f"'{operator_name}' is not a TunableOp operator, such as GemmTunableOp_Half_TN")
    if not (sizes := _SIGNATURE.fullmatch(signature)):
        raise place.error(f"'{signature}' is not a TunableOp signature, such as tn_4096_64_8192_ld_8192_8192_4096")
    if named["trans"] != signature[:2] or (named["kind"] == "gemmstridedbatched") != bool(sizes["batch_count"]):
        raise place.error(f"the signature {signature} does not fit the operator {operator_name}")
    record = {key: value for key, value in sizes.groupdict().items() if value}
    # PyTorch's left operand is BLAS's B.
    for key, group in (("a_type", "rhs"), ("b_type", "lhs"), ("d_type", "out")):
        spelling = named[group] or named["type"]
        record[key] = _TYPES.get(spelling, spelling)
    record["initialization"] = "norm_dist"
    record["bias_vector"] = str(named["kind"] == "gemmandbias" or record.get("bias_type", "none") != "none")
    is_rowwise = record.pop("rowwise", "0") == "1"
    if not named["kind"]:
        record["scaleA"] = record["scaleB"] = "2" if is_rowwise else "1"
    return record
