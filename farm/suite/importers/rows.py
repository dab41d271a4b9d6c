"""This module turns rows into cases, for tables and for the other files that may leave a type or a layout open.

A row has farm's own keys, whereas a record has hipBLASLt's. The reader here turns a row-major row into column-major
terms, fills in what the user supplied, and says what it had to assume for the rest.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from farm.base.defaults import ASSUMED
from farm.base.errors import InputError
from farm.gemm.case import OWN_FIELDS, Case
from farm.gemm.dtypes import format_of, parse_dtype
from farm.gemm.shorthands import STANDS_FOR
from farm.suite.importers.record_case import is_on
from farm.suite.importers.records import RecordReader
from farm.suite.importers.unrunnable import set_aside
from farm.suite.source import Source
from farm.suite.supplied import COLUMN, ORDER, ROW
from farm.suite.sweep import Sweep
from farm.suite.tree import Entry, Suite
from farm.suite.yaml_tree import Place, YamlNode

Cells = dict[str, str]

_USUAL = {"dtype": "f32", "trans": "NN", ORDER: COLUMN}
_PLAIN_FIELDS = frozenset(OWN_FIELDS)
_MAX_ASSUMED_VALUES = 4
# A row-major product is the column-major product of the same matrices in the other order, so these trade places.
_PAIRS = {"m": "n", "lda": "ldb", "stride_a": "stride_b", "offset_a": "offset_b", "a_zero": "b_zero"}
_MIRRORED = _PAIRS | {second: first for first, second in _PAIRS.items()}
# A row that gives one of a field's rivals has said all there is to say about that field.
_RIVALS = STANDS_FOR | {name: (shorthand,) for shorthand, names in STANDS_FOR.items() for name in names}


@dataclass(slots=True)
class Row:
    cells: Cells  # what the file says, in the terms of the row's `order`
    # The rest is in farm's terms. A guess is the usual value in this kind of file, for a field that it leaves open.
    guesses: Cells = field(default_factory=dict)
    foreign: Cells = field(default_factory=dict)
    signs: Cells = field(default_factory=dict)  # by field, what speaks against farm's own default
    counted: int = 1  # how many cases the budget has been charged for the row


class RowReader:
    def __init__(self, source: Source, records: RecordReader) -> None:
        self._supplied, self._budget, self._records = source.supplied, source.budget, records
        self._assumed: dict[str, dict[str, None]] = {}
        self._has_row_major = False

    def entries(self, row: Row, place: Place) -> list[Entry]:
        cells = row.cells.copy()
        is_row_major = (cells.pop(ORDER, None) or self._open_value(ORDER, row, place)) == ROW
        if is_row_major:
            self._has_row_major = True
            if "b_dtype" in cells and "dtype" not in cells:
                cells["dtype"] = self._open_value("dtype", row, place)
            cells = _mirrored(cells)
        for name in (*self._supplied, *self._guessed_names(row), "dtype", "trans"):
            if name not in cells and name != ORDER and cells.keys().isdisjoint(_RIVALS.get(name, ())):
                cells[name] = self._open_value(name, row, place)
        try:
            return self._multiplied_out(cells, row.foreign | set_aside(cells), row.counted, place)
        except InputError as error:
            if not is_row_major:
                raise
            raise InputError(f"{error} (the row is row-major, so farm's m is its N, n its M, and A its B)") from error

    def _guessed_names(self, row: Row) -> list[str]:
        """Return the fields to guess. A guessed 8-bit type's scales and output do not suit a wider type that is set."""
        setting = self._supplied.get("dtype") if "dtype" in row.guesses and "dtype" not in row.cells else None
        is_wide = setting and format_of(parse_dtype(setting.value)).bits > 8
        return [name for name in row.guesses if not (is_wide and name in ("scale", "out_dtype"))]

    def _multiplied_out(self, cells: Cells, foreign: Cells, counted: int, place: Place) -> list[Entry]:
        if "separate_c" not in cells and ("ldc" in cells or "stride_c" in cells) and not is_on(cells.get("beta", "")):
            cells = {key: cell for key, cell in cells.items() if key not in ("ldc", "stride_c")}  # C is not read
        fields = cells.copy()
        name = fields.pop("name", None)
        if fields.keys() <= _PLAIN_FIELDS and not foreign:
            # Most rows are one case, so try that first. A sweep is half as fast, but reads ranges and explains errors.
            with suppress(ValueError):
                case = Case.model_validate(fields)
                return [Entry(name or case.label, case, str(place))]
        sweep = sweep_of(cells, place, foreign)
        self._budget.spend(max(0, sweep.count - counted), place)  # a range may stand where no reader expected one
        return list(sweep.entries())

    def add(self, row: Row, place: Place) -> None:
        for entry in self.entries(row, place):
            self._records.keep(entry)

    def _open_value(self, name: str, row: Row, place: Place) -> str:
        """Return the value of a field that the row leaves open."""
        if setting := self._supplied.get(name):
            setting.is_used = True
            return setting.value
        if name not in row.guesses and name in row.signs:
            raise place.error(
                f"the table does not give {name}, and farm will not assume {_USUAL[name]}, since {row.signs[name]}; "
                f"give the right value with --set {name}=VALUE, or under 'set' in an include"
            )
        value = row.guesses.get(name) or _USUAL[name]
        if len(values := self._assumed.setdefault(name, {})) < _MAX_ASSUMED_VALUES:
            values[value] = None
        return value

    def fill(self, suite: Suite, description: str) -> None:
        if self._has_row_major:
            self._records.warn("its row-major sizes are turned into farm's column-major ones: m is its N, and n its M")
        if self._assumed:
            names = sorted(self._assumed, key=lambda name: (name != "dtype", name == ORDER, name))
            assumed = ", ".join(f"{name}={' or '.join(self._assumed[name])}" for name in names)
            example = "FIELD=VALUE" + " (order=row for PyTorch's sizes)" * (COLUMN in self._assumed.get(ORDER, ()))
            self._records.warn(f"{ASSUMED} {assumed}; if that is wrong, use --set {example}")
        self._records.fill(suite, description)


def _mirrored(cells: Cells) -> Cells:
    """Return a row-major row in column-major terms."""
    mirrored = {_MIRRORED.get(name, name): cell for name, cell in cells.items()}
    if "b_dtype" in cells:  # a lone dtype is that of both inputs
        mirrored["dtype"], mirrored["b_dtype"] = cells["b_dtype"], cells["dtype"]
    if len(cells.get("trans", "")) == 2:
        mirrored["trans"] = cells["trans"][::-1]
    if axis := cells.get("group_axis", "").lower():
        mirrored["group_axis"] = _MIRRORED.get(axis, axis)
    return mirrored


def sweep_of(cells: Cells, place: Place, foreign: Cells | None = None) -> Sweep:
    keys = {key: YamlNode(cell, place) for key, cell in cells.items()}
    if foreign:
        keys["foreign"] = YamlNode({key: YamlNode(text, place) for key, text in foreign.items()}, place)
    return Sweep(keys, {}, place)
