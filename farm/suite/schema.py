"""farm's own suite format: from one file's YAML tree to its cases and the names that it includes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import TypeAdapter

from farm.model.archs import parse_selector
from farm.model.base import first_complaint
from farm.model.case import OWN_FIELDS, Case, Size
from farm.model.errors import InputError, suggest
from farm.model.version import SUITE_FORMAT
from farm.suite.expand import CaseBudget, Choices
from farm.suite.tree import ArchFilter, Entry, Suite
from farm.suite.yaml_tree import Node, Place, parse_documents

_FILE_KEYS = ("format", "description", "include", "defaults", "cases")
_ARCH_KEYS = ("arch", "except_arch")
_CASE_FIELDS = (*OWN_FIELDS, "pad")
_ENTRY_KEYS = ("name", "size", *_CASE_FIELDS, *_ARCH_KEYS)
# Two ways to say one thing. An entry that uses one drops the other from the defaults.
_ALTERNATIVES = (({"size"}, {"m", "n", "k"}), ({"pad"}, {"lda", "ldb", "ldd"}))
_PAD: TypeAdapter[int] = TypeAdapter(Size)


@dataclass(frozen=True)
class Include:
    reference: str
    archs: ArchFilter
    place: Place


def read_document(text: str, file: str, kind: str, keys: Iterable[str], version: int) -> dict[str, Node]:
    """The top-level keys of a file in one of farm's own formats."""
    documents = [node for node in parse_documents(text, lambda line: Place(file, line + 1)) if node.value != ""]
    if len(documents) > 1:
        raise documents[1].place.error(f"a {kind} file is one YAML document; remove the '---' above this line")
    top = known_keys(documents[0], f"a {kind} file", keys) if documents else {}
    if "format" in top and top["format"].text("format") != str(version):
        raise top["format"].place.error(f"this farm reads {kind} format {version}; upgrade it")
    return top


def read_suite(text: str, file: str, name: str, budget: CaseBudget) -> tuple[Suite, list[Include]]:
    top, nothing = read_document(text, file, "suite", _FILE_KEYS, SUITE_FORMAT), Node("", Place(file, 1))
    defaults = _entry_keys(top.get("defaults", nothing), "defaults")
    sweeps = [_Sweep(node, defaults) for node in top.get("cases", nothing).items()]
    includes = [_include(node) for node in top.get("include", nothing).items()]
    if not sweeps and not includes:
        raise nothing.place.error("the suite is empty: it needs 'cases' or 'include'")
    for sweep in sweeps:
        budget.spend(sweep.count, sweep.place)
    description = top.get("description", nothing).text("description").strip()
    return Suite(name, description, [entry for sweep in sweeps for entry in sweep.entries()]), includes


def known_keys(node: Node, what: str, valid: Iterable[str]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for spelling, value in node.mapping(what).items():
        key = spelling.lower()
        if key not in valid:
            raise value.place.error(f"unknown key '{spelling}'; {suggest(key, valid)}")
        if key in found:
            raise value.place.error(f"'{key}' is given twice")
        found[key] = value
    return found


def _entry_keys(node: Node, what: str) -> dict[str, Node]:
    keys = known_keys(node, what, _ENTRY_KEYS)
    for one, other in _ALTERNATIVES:
        if keys.keys() & one and keys.keys() & other:
            raise node.place.error(f"give either {min(one)} or {', '.join(sorted(other))}, not both")
    for key, value in keys.items():
        if not value.items():
            raise value.place.error(f"{key} has no value")
    return keys


def read_selectors(keys: dict[str, Node], key: str) -> tuple[str, ...]:
    if key not in keys:
        return ()
    words = [word for item in keys[key].items() for word in item.text(key).split(",")]
    try:
        return tuple(map(parse_selector, words or [""]))
    except InputError as error:
        raise keys[key].place.error(str(error)) from error


def _arch_filter(keys: dict[str, Node]) -> ArchFilter:
    return ArchFilter(read_selectors(keys, "arch"), read_selectors(keys, "except_arch"))


def _include(node: Node) -> Include:
    if isinstance(node.value, str):
        return Include(node.value, ArchFilter(), node.place)
    keys = known_keys(node, "an include", ("suite", *_ARCH_KEYS))
    if "suite" not in keys:
        raise node.place.error("an include needs 'suite'")
    return Include(keys["suite"].text("suite"), _arch_filter(keys), node.place)


class _Sweep:
    """One item of `cases`, laid over the defaults and ready to be counted or multiplied out."""

    def __init__(self, node: Node, defaults: dict[str, Node]) -> None:
        own = _entry_keys(node, "a case")
        overridden = {
            key
            for one, other in _ALTERNATIVES
            for given, dropped in ((one, other), (other, one))
            if own.keys() & given
            for key in dropped
        }
        keys = {key: value for key, value in defaults.items() if key not in overridden} | own
        self.place = node.place
        self._name = keys["name"].text("name") if "name" in keys else None
        self._archs = _arch_filter(keys)
        others = {key: Choices(key, keys[key]) for key in _CASE_FIELDS if key in keys}
        self._grids = [size | others for size in _sizes(keys["size"])] if "size" in keys else [others]
        if missing := [key for key in "mnk" if key not in self._grids[0]]:
            raise node.place.error(f"a case needs m, n and k, or size; this one lacks {', '.join(missing)}")

    @property
    def count(self) -> int:
        return sum(math.prod(choices.count for choices in grid.values()) for grid in self._grids)

    def entries(self) -> Iterator[Entry]:
        source = str(self.place)
        for grid in self._grids:
            for values in product(*grid.values()):
                case = self._case(dict(zip(grid, values, strict=True)), grid)
                yield Entry(self._name or case.label, case, source, self._archs)

    def _case(self, fields: dict[str, Any], grid: dict[str, Choices]) -> Case:
        try:
            pad = _PAD.validate_python(fields.pop("pad", 0))
        except ValueError as error:
            raise grid["pad"].place.error(f"pad: {first_complaint(error)[1]}") from error
        try:
            return Case.padded(pad, **fields)
        except ValueError as error:
            key, cause = first_complaint(error)
            if key in grid:
                raise grid[key].place.error(f"{key}: {cause}") from error
            raise self.place.error(cause) from error


def _sizes(node: Node) -> Iterator[dict[str, Choices]]:
    is_one_triple = any(isinstance(item.value, str) for item in node.items())
    for triple in [node] if is_one_triple else node.items():
        if not isinstance(triple.value, list) or len(triple.value) != 3:
            raise triple.place.error("size must be [m, n, k], or a list of such triples")
        yield {key: Choices(key, value) for key, value in zip("mnk", triple.value, strict=True)}
