"""This module looks for signs that farm's default would be wrong for a field that a table has no column for.

`read.py` hands it the text that is otherwise ignored: the file's name, the lines above the header, and the unknown
columns. A sign never sets a field. It only makes `rows.py` refuse to assume one.
"""

import re
from functools import lru_cache
from pathlib import PurePath

from farm.base.text import one_line
from farm.suite.importers.rows import Cells
from farm.suite.importers.tables.columns import Columns
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.importers.unrunnable import is_type, usual_type
from farm.suite.supplied import ORDER, ROW, order_named


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z\d])(?:{pattern})(?![a-z\d])")


# Each field has words for another value, and words for its default. Text that has both says nothing.
_WORDS = {
    "dtype": (
        _words(
            r"b?f(p|loat)?16|f(p|loat)64|f64|[tx]f32|(mx|nv)?fp[468]|float[48]|e4m3\w*|e5m2\w*|u?int[48]"
            r"|a(4|6|8|16)w(4|6|8|16)|w(4|8|16)a(4|8|16)|[hd]gemm"
        ),
        _words(r"f(p|loat)?32|sgemm"),
    ),
    "trans": (_words("tn|nt|tt"), _words("nn")),
    ORDER: (_words(r"row[-_ ]?major"), _words(r"col(umn)?[-_ ]?major")),
}
_TRANSPOSE_TITLE = re.compile(r"transpos|(^|_)trans(_|$)|^(op_?|t_?)[ab]$|^[ab]_?(t|op|trans)$")
_LAYOUT_TITLE = re.compile(r"layout|order|major|trans(?!form|fer)")
_MAX_CHARS = 200


class Signs:
    def __init__(self, sheet: Sheet, columns: Columns) -> None:
        given = {"trans" if key in ("transa", "transb") else key for key in columns.read}
        self._open = [name for name in _WORDS if name not in given]
        self._ignored = columns.ignored
        texts = {
            "the file's name has": PurePath(sheet.header.file).stem,
            "the text above its header has": sheet.above,
            "its titles have": " ".join(columns.ignored.values()),
        }
        self._of_file = {
            name: f"{where} '{word}'"
            for where, text in texts.items()
            for name in self._open
            if (word := _word_for(name, text.lower()))
        }

    def of_row(self, row: list[str]) -> Cells:
        signs = self._of_file.copy()
        for index, title in self._ignored.items():
            if not (cell := row[index][:_MAX_CHARS])[:1].isdigit() or cell == "1":
                for name in _fields_told_by(title, cell.lower()):
                    if name in self._open:
                        signs[name] = f"its column '{title}' has '{one_line(cell)}'"
        return signs


def _word_for(name: str, text: str) -> str:
    other, default = _WORDS[name]
    return match[0] if (match := other.search(text)) and not default.search(text) else ""


@lru_cache(maxsize=4096)
def _fields_told_by(title: str, cell: str) -> set[str]:
    """Return the fields whose defaults an ignored cell speaks against. A type named in prose does not count."""
    names = {name for name in _WORDS if (name == ORDER or " " not in cell) and _word_for(name, cell)}
    if "type" in title and is_type(cell) and usual_type(cell) != "f32":
        names.add("dtype")
    if (is_transpose := _TRANSPOSE_TITLE.search(title)) or _LAYOUT_TITLE.search(title):
        if cell in ("t", "true") or (is_transpose and cell in ("1", "yes", "y", "op_t")):
            names.add("trans")
        elif order_named(cell) == ROW:
            names.add(ORDER)
    return names
