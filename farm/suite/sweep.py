"""This module multiplies one item of a suite's `cases`, or one row of a table, out into its cases.

`schema.py` and the table importer call it. It also defines and checks the keys that an item may have.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from farm.base.errors import InputError, suggest
from farm.base.frozen import first_complaint
from farm.gemm.archs import parse_selector
from farm.gemm.case import MAX_SIZE, OPTIONAL_FIELDS, OWN_FIELDS, Case
from farm.gemm.hints import NO_HINTS, Hints
from farm.gemm.shorthands import STANDS_FOR, spell_out
from farm.record.naming import UNNAMED
from farm.suite.cover import Cover, Grid, read_strength
from farm.suite.expand import Choices
from farm.suite.tree import EVERY_ARCH, ArchFilter, Entry, checked_pattern
from farm.suite.values import parse_value
from farm.suite.yaml_tree import Place, YamlNode

ARCH_KEYS = ("arch", "except_arch")
PATTERN_KEYS = ("gpu_arch", "gpu_arch_exclude")
HINT_KEYS = tuple(Hints.model_fields)
CASE_FIELDS = (*OWN_FIELDS, *STANDS_FOR)
SUITE_KEYS = ("name", "category", "cover", "size", *CASE_FIELDS, *ARCH_KEYS, *PATTERN_KEYS, *HINT_KEYS, "foreign")
# A table shares these keys with a suite. With the others, its column `time` would be refused as a misspelt `timed`.
ENTRY_KEYS = tuple(key for key in SUITE_KEYS if key not in ("cover", "timed", "batch_form"))
# Each pair is two ways to say one thing. An entry that uses one way drops the other from the defaults.
_ALTERNATIVES = (({"size"}, {"m", "n", "k"}), *(({name}, set(fields)) for name, fields in STANDS_FOR.items()))
_DIGITS = re.compile(r"[0-9]{1,15}")
NOT_FINITE = re.compile(r"[-+.]*(nan|inf)", re.IGNORECASE)
# Users often write these names for our keys. Going by spelling alone would suggest the type of the wrong matrix.
_OTHER_NAMES = {
    "dtype": re.compile(r"(q_)?((in|inputs?|a|ab|w|weights?)_?d?type|d?type_?(in|inputs?|a|ab|w|weights?))"),
    "out_dtype": re.compile(r"(o|output|c|d)_d?type|d?type_?(out|output|c|d)"),
    "b_dtype": re.compile(r"d?type_?b"),
    "accumulate": re.compile(r"(acc|accum|compute)_?d?type"),
}


def meant_key(key: str) -> str:
    """Return the key that an unknown `key` probably means, or `key` itself, as the basis of a suggestion."""
    return next((own for own, others in _OTHER_NAMES.items() if others.fullmatch(key)), key)


def known_keys(node: YamlNode, what: str, valid: Iterable[str]) -> dict[str, YamlNode]:
    found: dict[str, YamlNode] = {}
    for spelling, value in node.mapping(what).items():
        key = spelling.lower()
        if key not in valid:
            raise value.place.error(f"unknown key '{spelling}'; {suggest(meant_key(key), valid)}")
        if key in found:
            raise value.place.error(f"'{key}' is given twice")
        found[key] = value
    return found


def entry_keys(node: YamlNode, what: str) -> dict[str, YamlNode]:
    keys = known_keys(node, what, SUITE_KEYS)
    for one, other in _ALTERNATIVES:
        if keys.keys() & one and keys.keys() & other:
            raise node.place.error(f"give either {min(one)} or {', '.join(sorted(other))}, not both")
    for key, value in keys.items():
        if not value.value:
            raise value.place.error(f"{key} has no value")
    return keys


def read_selectors(keys: dict[str, YamlNode], key: str) -> tuple[str, ...]:
    if key not in keys:
        return ()
    words = [word for item in keys[key].items() for word in item.text(key).split(",")]
    try:
        return tuple(map(parse_selector, words or [""]))
    except InputError as error:
        raise keys[key].place.error(str(error)) from error


def arch_filter(keys: dict[str, YamlNode]) -> ArchFilter:
    if keys.keys().isdisjoint(ARCH_KEYS + PATTERN_KEYS):
        return EVERY_ARCH
    only, excepted = (_pattern(keys, key) for key in PATTERN_KEYS)
    return ArchFilter(read_selectors(keys, "arch"), read_selectors(keys, "except_arch"), only, excepted)


def _pattern(keys: dict[str, YamlNode], key: str) -> str:
    text = keys[key].text(key) if key in keys else ""
    try:
        return checked_pattern(key, text)
    except ValueError as error:
        raise keys[key].place.error(str(error)) from error


@lru_cache(maxsize=4096)
def hints_of(**texts: str | float) -> Hints:
    """Return the hints with these values. The result is cached, so that cases with equal hints share one object."""
    return Hints.model_validate(texts) if texts else NO_HINTS


class Sweep:
    """A sweep is one item of `cases` merged over the defaults. It can count its cases without making them."""

    __slots__ = ("_keys", "_place")

    def __init__(self, own: dict[str, YamlNode], defaults: dict[str, YamlNode], place: Place) -> None:
        self._place = place
        self._keys = own
        if defaults:
            pairs = (pair for one, other in _ALTERNATIVES for pair in ((one, other), (other, one)))
            overridden = {key for given, dropped in pairs if own.keys() & given for key in dropped}
            self._keys = {key: value for key, value in defaults.items() if key not in overridden} | own
        if "size" not in self._keys and (missing := [key for key in "mnk" if key not in self._keys]):
            raise place.error(f"a case needs m, n and k, or size; this one lacks {', '.join(missing)}")

    def _grids(self) -> Iterator[Grid]:
        keys = self._keys
        others = {key: Choices(key, keys[key]) for key in CASE_FIELDS if key in keys}
        return (size | others for size in _sizes(keys["size"])) if "size" in keys else iter([others])

    def _cover(self) -> Cover | None:
        keys = self._keys
        if "cover" not in keys or not (strength := read_strength(keys["cover"])):
            return None
        lists = {key: [{key: Choices(key, keys[key])}] for key in CASE_FIELDS if key in keys}
        return Cover(strength, lists | ({"size": list(_sizes(keys["size"]))} if "size" in keys else {}), self._place)

    @property
    def count(self) -> int:
        """Return the number of cases. With `cover` it is an estimate, since only picking the cases would tell."""
        if cover := self._cover():
            return cover.estimated_count
        return sum(math.prod(choices.count for choices in grid.values()) for grid in self._grids())

    def entries(self) -> Iterator[Entry]:
        keys, source = self._keys, str(self._place)
        name, category = (keys[key].text(key) if key in keys else "" for key in ("name", "category"))
        archs, hints = arch_filter(keys), self._hints()
        for case in self._cases({"foreign": _foreign(keys["foreign"])} if "foreign" in keys else {}):
            yield Entry(name or UNNAMED, case, source, archs, 0, hints, category)

    def _cases(self, foreign: dict[str, Any]) -> Iterator[Case]:
        if cover := self._cover():
            for fields in cover.rows():
                yield self._case(spell_out(fields) | foreign, {})
            return
        # By the position of its other fields in the grid, a case whose variety saves validating those fields again.
        samples: dict[int, Case] = {}
        for grid in self._grids():
            others = {key: tuple(choices) for key, choices in grid.items() if key not in ("m", "n", "k")}
            sizes = (map(_plain_size, grid[key]) for key in "mnk")
            for m, n, k, (position, values) in product(*sizes, enumerate(product(*others.values()))):
                if type(m) is type(n) is type(k) is int and (sample := samples.get(position)):
                    yield sample.resized(m, n, k)
                    continue
                fields = {"m": m, "n": n, "k": k, **dict(zip(others, values, strict=True)), **foreign}
                yield (case := self._case(fields, grid))
                if case.variety and others.keys().isdisjoint(STANDS_FOR):  # a shorthand may depend on the sizes
                    samples[position] = case

    def _hints(self) -> Hints:
        texts = {key: self._keys[key].text(key) for key in HINT_KEYS if key in self._keys}
        try:
            return hints_of(**texts)
        except ValueError as error:
            key, cause = first_complaint(error)
            raise self._keys[str(key)].place.error(f"{key}: {cause}") from error

    def _case(self, fields: dict[str, Any], grid: Grid) -> Case:
        shorthands = {key: parse_value(key, fields.pop(key), grid[key].place) for key in STANDS_FOR if key in fields}
        try:
            return Case.padded(**shorthands, **fields) if shorthands else Case.model_validate(fields)
        except ValueError as error:
            key, cause = first_complaint(error)
            if key in grid:
                raise grid[key].place.error(f"{key}: {cause}") from error
            raise self._place.error(f"{key}: {cause}" if key else cause) from error


def _plain_size(value: Any) -> Any:
    """Return a size that is plainly valid as a number, and any other as text for the case to judge."""
    text = str(value)
    return int(text) if _DIGITS.fullmatch(text) and int(text) <= MAX_SIZE else text


def _sizes(node: YamlNode) -> Iterator[Grid]:
    is_one_triple = any(isinstance(item.value, str) for item in node.items())
    for triple in [node] if is_one_triple else node.items():
        if not isinstance(triple.value, list) or len(triple.value) != 3:
            raise triple.place.error("size must be [m, n, k], or a list of such triples")
        yield {key: Choices(key, value) for key, value in zip("mnk", triple.value, strict=True)}


def _foreign(node: YamlNode) -> tuple[tuple[str, str], ...]:
    pairs = sorted((key, value.text(f"foreign {key}")) for key, value in node.mapping("foreign").items())
    for key, value in pairs:
        # Such a case would get the id of a case that can run, and would hide that one.
        if key in OWN_FIELDS and key not in OPTIONAL_FIELDS and not NOT_FINITE.fullmatch(value):
            raise node.place.error(f"{key} is a field of the case itself, not a foreign one")
    return tuple(pairs)
