"""This module holds the fields that a user supplies for tables that leave them open, by `--set` or in an include.

`load.py` hands them down to each file, and `importers/rows.py` fills them in. They never replace what a table says.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from farm.base.errors import suggest
from farm.suite.sweep import CASE_FIELDS, ENTRY_KEYS, meant_key
from farm.suite.values import parse_value
from farm.suite.yaml_tree import Place, YamlNode

ORDER, ROW, COLUMN = "order", "row", "column"
FIELDS = (*(name for name in CASE_FIELDS if name not in ("m", "n", "k")), ORDER)
# A lone `c` is missing because it may stand for column-major, or for C's order, which is row-major.
_ORDERS = {"r": ROW, "row": ROW, "col": COLUMN, "column": COLUMN}


def order_named(text: str) -> str | None:
    """Return the order that a word such as `row`, `col` or `ColumnMajor` names, or None if it names none."""
    return _ORDERS.get(text.lower().removesuffix("major").rstrip("-_ "))


@dataclass
class Setting:
    value: str
    place: Place
    is_used: bool = False


Supplied = dict[str, Setting]


def from_flags(texts: Iterable[str]) -> Supplied:
    return _checked(_pair(YamlNode(text, Place(f"--set {text}"))) for text in texts)


def from_yaml(node: YamlNode) -> Supplied:
    """Read the `set` of an include: a mapping, or FIELD=VALUE as on the command line."""
    return _checked(node.value.items() if isinstance(node.value, dict) else map(_pair, node.items()))


def unused_notes(supplied: Supplied) -> Iterator[str]:
    """Yield a note for each setting that no table took, so that nobody believes it to have changed the cases."""
    for name, setting in supplied.items():
        if not setting.is_used:
            yield f"{setting.place}: setting {name} changes nothing, since no table leaves it open"


def _pair(node: YamlNode) -> tuple[str, YamlNode]:
    name, equals, value = node.text("set").partition("=")
    if not equals:
        raise node.place.error("write FIELD=VALUE, as in dtype=bf16")
    return name, YamlNode(value, node.place)


def _checked(pairs: Iterable[tuple[str, YamlNode]]) -> Supplied:
    supplied: Supplied = {}
    for spelling, node in pairs:
        name = spelling.strip().lower()
        if name not in FIELDS:
            advice = "give it in a column of the table" if name in ENTRY_KEYS else suggest(meant_key(name), FIELDS)
            raise node.place.error(f"'{spelling}' is no field that can be set; {advice}")
        value = node.text(name).strip()
        if name != ORDER:
            parse_value(name, value, node.place)
        elif order := order_named(value):
            value = order
        else:
            raise node.place.error(f"order must be row or column, not '{value}'")
        if supplied.setdefault(name, Setting(value, node.place)).value.lower() != value.lower():
            raise node.place.error(f"{name} is already set to {supplied[name].value}")
    return supplied
