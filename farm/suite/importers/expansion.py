"""This module multiplies one item of a `Tests` list out into records, as hipBLASLt's and rocBLAS's generators do.

`hipblaslt.py` calls it, first to count the records and later to make them.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice, product
from typing import cast

from farm.suite.expand import MAX_CASES, CaseBudget, Choices
from farm.suite.importers.grouped import listed, member_count
from farm.suite.importers.record_case import DEFAULT_SIZE, Record, is_on
from farm.suite.importers.records import READ_KEYS, RecordReader, usual_spelling
from farm.suite.yaml_tree import MAX_NESTING, Place, YamlNode

# These keys hold "dictionary lists": lists of mappings, each of which is merged over the test in turn. They are in the
# order in which the libraries' generators merge them.
_DICTIONARY_LISTS = (
    *("arguments", "transa_transb", "alpha_beta", "alphai_betai", "incx_incy"),
    *("matrix_size", "precision", "function", "threads_streams"),
)
_TEXT_KEYS = ("name", "category", "gpu_arch", "gpu_arch_exclude")
# Counting may take `_MAX_STEPS` steps, plus `_STEPS_EACH` for each test.
_MAX_STEPS, _STEPS_EACH = 50_000, 50

Test = dict[str, "Choices | _Alternatives"]


class _Alternatives:
    """This holds the items of one dictionary list. Each item gives a variant of the test."""

    def __init__(self, items: list[Test]) -> None:
        self.items = items

    @cached_property
    def by_shape(self) -> list[tuple[Test, int]]:
        """Group the items that multiply a test in the same way, and return one item and the size of each group."""
        shapes = [
            tuple((key, value.count if isinstance(value, Choices) else value) for key, value in item.items())
            for item in self.items
        ]
        examples = dict(zip(shapes, self.items, strict=True))
        return [(examples[shape], times) for shape, times in Counter(shapes).items()]


class Expander:
    def __init__(self, reader: RecordReader, budget: CaseBudget, also_kept: Collection[str]) -> None:
        self._reader, self._budget, self._also_kept = reader, budget, also_kept
        self._lists: dict[tuple[str, int], _Alternatives] = {}  # cached by node, which aliases share
        self._steps_left = _MAX_STEPS

    def test(self, node: YamlNode, what: str = "a test", depth: int = 0) -> Test:
        """Read one test. Keys that farm does not use are noted and dropped, so that their lists multiply nothing."""
        test: Test = {}
        for spelling, value in node.mapping(what).items():
            key = usual_spelling(spelling)
            if key != spelling and key.lower() == spelling.lower() and key in READ_KEYS:
                self._reader.note(f"'{spelling}' is read as '{key}', though the library's own tools would ignore it")
            if value.value == [] and (key in READ_KEYS or key.lower() in _DICTIONARY_LISTS):
                self._reader.note(f"the empty list of {key} in line {value.place.line} gives no case")
            if key.lower() in _DICTIONARY_LISTS and not (key == "function" and isinstance(value.value, str)):
                test[key.lower()] = self._alternatives(key.lower(), value, depth)
            elif key in READ_KEYS or key in self._also_kept:
                test[key] = Choices(key, _flattened(value), ranges=key not in _TEXT_KEYS)
            else:
                is_set = any(not isinstance(item.value, str) or is_on(item.value) for item in value.items())
                self._reader.pass_over(key, value.place, is_set=is_set)
        return test

    def _alternatives(self, key: str, node: YamlNode, depth: int) -> _Alternatives:
        if depth > MAX_NESTING:
            raise node.place.error(f"{key} is nested deeper than the limit of {MAX_NESTING}")
        if (key, id(node.value)) not in self._lists:
            # A key left blank, unlike an empty list, merges nothing and keeps the test.
            nodes = [node] if node.value == "" else _flattened(node).items()
            items = [item for one in nodes for item in self._items(key, one, depth + 1)]
            self._lists[key, id(node.value)] = _Alternatives(items)
        return self._lists[key, id(node.value)]

    def _items(self, key: str, node: YamlNode, depth: int) -> Iterator[Test]:
        if key != "function":
            yield self.test(node, f"each item of {key}", depth)
        elif isinstance(node.value, str):
            yield {key: Choices(key, node)}
        else:
            for function, precision in node.mapping("each function").items():
                name = Choices(key, YamlNode(function, node.place))
                yield {key: name, "precision": self._alternatives("precision", precision, depth)}

    def count(self, test: Test, place: Place) -> None:
        """Charge the test's records to the case budget, without making them."""
        self._steps_left += _STEPS_EACH
        total, pending = 0, [(test, 1)]
        while pending and total <= MAX_CASES:
            self._steps_left -= 1
            if self._steps_left < 0:
                raise place.error(f"the dictionary lists combine in more ways than the limit of {_MAX_STEPS:,}")
            test, times = pending.pop()
            alternatives, rest = _split(test)
            if alternatives and alternatives.items:
                self._steps_left -= len(alternatives.by_shape) // 4
                pending += [(rest | item, times * more) for item, more in alternatives.by_shape]
            else:  # a branch with no records still costs work, so it counts as one
                total += times * (1 if alternatives else math.prod(one.count for one in _grid(test).values()) or 1)
        self._budget.spend(total, place)


def records(test: Test, place: Place) -> Iterator[tuple[Record, Place]]:
    """Yield the test's records, each with the line of its size, which tells the records of one test apart."""
    pending = [iter([test])]
    while pending:
        if (merged := next(pending[-1], None)) is None:
            pending.pop()
            continue
        if "grouped_gemm" in merged and _lists_members(merged):
            pending.append(_with_members(merged))
            continue
        alternatives, rest = _split(merged)
        if alternatives:
            pending.append(map(rest.__or__, alternatives.items))
            continue
        grid = _grid(merged)
        if not all(choices.count for choices in grid.values()):
            continue
        first = {key: str(choices.parts[0][0]) for key, choices in grid.items()}
        swept = [[(key, str(value)) for value in choices] for key, choices in grid.items() if choices.count > 1]
        for pairs in product(*swept):
            yield first | dict(pairs), grid["M"].place if "M" in grid else place


def _lists_members(test: Test) -> bool:
    """Return whether the test's lists of sizes are due to be multiplied out, but are the members of a group."""
    if not test.keys().isdisjoint(_DICTIONARY_LISTS[: _DICTIONARY_LISTS.index("matrix_size")]):
        return False
    grid = _grid(test)
    has_lists = "matrix_size" in test or any(len(grid[key].parts) > 1 for key in "MNK" if key in test)
    return has_lists and any(member_count(str(count)) for count in grid["grouped_gemm"])


def _with_members(test: Test) -> Iterator[Test]:
    """Yield a test for each value of `grouped_gemm`, with that many of its sizes as members.

    The sizes are the items of `matrix_size`, or else every combination of M, N and K, with K changing fastest.
    """
    counts, rest = _grid(test)["grouped_gemm"], {key: value for key, value in test.items() if key != "matrix_size"}
    if isinstance(matrix_size := test.get("matrix_size"), _Alternatives):
        keys = [key for key in "MNK" if any(key in item for item in matrix_size.items)]
        items = [_grid(rest | item) for item in matrix_size.items]
    else:  # a bare range is a sweep over groups, not a list of members
        keys, items = [key for key in "MNK" if key in test and len(_grid(test)[key].parts) > 1], [_grid(test)]
    for text in map(str, counts):
        own: Test = {"grouped_gemm": Choices("grouped_gemm", YamlNode(text, counts.place))}
        if not (count := member_count(text)):
            yield test | own
            continue
        sizes = (size for item in items for size in product(*(item.get(key, [DEFAULT_SIZE]) for key in keys)))
        if members := list(islice(sizes, count)):
            place = items[0].get("M", counts).place
            for key, values in zip(keys, zip(*members, strict=True), strict=True):
                own[key] = Choices(key, YamlNode(listed(values), place))
            yield rest | own


def _split(test: Test) -> tuple[_Alternatives | None, Test]:
    """Return the test's first dictionary list, or None if it has none, and the test without that list."""
    for key in _DICTIONARY_LISTS:
        if isinstance(alternatives := test.get(key), _Alternatives):
            rest = test.copy()
            del rest[key]
            return alternatives, rest
    return None, test


def _grid(test: Test) -> dict[str, Choices]:
    """Narrow the type of a test, to look up keys that hold no dictionary list."""
    return cast("dict[str, Choices]", test)


def _flattened(node: YamlNode) -> YamlNode:
    """Flatten nested lists, which arise when a list holds aliases of other lists."""
    if not isinstance(node.value, list) or not any(isinstance(item.value, list) for item in node.value):
        return node
    flat, pending = [], node.value[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item.value, list):
            pending += item.value[::-1]
        else:
            flat.append(item)
    return YamlNode(flat, node.place)
