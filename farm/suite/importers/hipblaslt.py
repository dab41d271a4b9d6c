"""hipBLASLt's YAML, as `hipblaslt-bench --yaml` reads it: includes, anchors and the expansion of Tests.

What comes out are flat records; `hipblaslt_record` turns each into a case.
"""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from farm.model.errors import InputError
from farm.model.text import printable
from farm.suite.expand import CaseBudget, Choices
from farm.suite.importers.hipblaslt_anchors import builtin_anchors
from farm.suite.importers.hipblaslt_record import RecordReader
from farm.suite.tree import Suite
from farm.suite.yaml_tree import MAX_FILE_BYTES, Node, Place, parse_documents, read_text

_SIGNATURE = re.compile(r"^(Tests\s*:|-\s*\{?\s*function\s*:)", re.MULTILINE)
_INCLUDE = re.compile(r"include\s*:\s*([-.\w/]+)")
# These move between releases, so users' copies often point at nothing. The anchors are built in.
_OPTIONAL_INCLUDES = ("hipblaslt_common.yaml", "matmul_common.yaml", "known_bugs.yaml")
_MAX_INCLUDES = 256
# Keys whose values are mappings to be merged over the test, in the order that hipBLASLt merges them.
_DICTIONARY_LISTS = (
    *("arguments", "transA_transB", "alpha_beta", "alphai_betai", "incx_incy"),
    *("matrix_size", "precision", "function", "threads_streams"),
)
# Arrays that are one value, not a sweep.
_UNEXPANDED = ("gsu_vector", "wgm_vector")
_TEXT_KEYS = ("name", "category", "gpu_arch", "gpu_arch_exclude")

Test = dict[str, Node]


def recognises(text: str) -> bool:
    return _SIGNATURE.search(text) is not None


def read_suite(text: str, path: Path, name: str, budget: CaseBudget) -> Suite:
    source = _Source(text, path)
    documents = parse_documents(
        "\n".join(source.lines),
        lambda line: source.places[min(line, len(source.places) - 1)],
        anchors=builtin_anchors(Place(source.file, 1)),
        allow_repeated_keys=True,
    )
    grids: list[tuple[Place, dict[str, Choices]]] = []
    notices = []
    for document in documents:
        top = {"Tests": document} if isinstance(document.value, list) else document.mapping("the file")
        defaults = top["Defaults"].mapping("Defaults") if "Defaults" in top else {}
        if "Known bugs" in top and top["Known bugs"].items():
            notices.append(f"{source.file}: 'Known bugs' is ignored, and those cases run like any other")
        for node in top["Tests"].items() if "Tests" in top else ():
            for test in _merged(defaults | node.mapping("a test"), node.place, budget):
                grid = _grid(test)
                budget.spend(math.prod(choices.count for choices in grid.values()), node.place)
                grids.append((test["M"].place if "M" in test else node.place, grid))

    reader = RecordReader()
    entries = [
        entry
        for place, grid in grids
        for values in product(*grid.values())
        if (entry := reader.entry(dict(zip(grid, map(str, values), strict=True)), place))
    ]
    if not entries:
        raise InputError(f"{source.file}: no test in it is a matmul")
    notices += [f"{source.file}: {notice}" for notice in reader.notices()]
    return Suite(name, "hipBLASLt problems", entries, notices=notices)


class _Source:
    """The file's lines with its includes pasted in, as hipBLASLt does before it parses."""

    def __init__(self, text: str, path: Path) -> None:
        self.file = printable(str(path))
        self.lines: list[str] = []
        self.places: list[Place] = []
        self._includes = 0
        self._size = 0
        self._paste(text, path, ())

    def _paste(self, text: str, path: Path, includers: tuple[Path, ...]) -> None:
        self._size += len(text)
        file = printable(str(path))
        for number, line in enumerate(text.splitlines(), start=1):
            place = Place(file, number)
            if not (match := _INCLUDE.match(line)):
                self.lines.append(line)
                self.places.append(place)
                continue
            included = path.parent / match[1]
            self._includes += 1
            if included.resolve() in (*includers, path.resolve()):
                raise place.error(f"include cycle: {match[1]} is already being read")
            if self._includes > _MAX_INCLUDES or self._size > MAX_FILE_BYTES:
                raise place.error(f"more than {_MAX_INCLUDES} includes, or more text than one file may hold")
            if included.is_file():
                self._paste(read_text(included), included, (*includers, path.resolve()))
            elif included.name not in _OPTIONAL_INCLUDES:
                raise place.error(f"{included}: no such file")


def _merged(test: Test, place: Place, budget: CaseBudget, depth: int = 0) -> Iterator[Test]:
    """Every combination of the test's dictionary lists, each merged over the test."""
    key = next((key for key in _DICTIONARY_LISTS if key in test and not _is_text(test[key])), None)
    if key is None:
        yield test
        return
    if depth > 4 * len(_DICTIONARY_LISTS):
        raise place.error(f"{key} is nested too deeply")
    rest = {name: value for name, value in test.items() if name != key}
    if not test[key].items():
        budget.spend(1, place)  # a dead end is work too
    for item in test[key].items():
        overrides = [item.mapping(f"each item of {key}")]
        if key == "function":
            overrides = [
                {"function": Node(function, item.place), "precision": precision}
                for function, precision in overrides[0].items()
            ]
        for override in overrides:
            yield from _merged(rest | override, place, budget, depth + 1)


def _is_text(node: Node) -> bool:
    items = node.value if isinstance(node.value, list) and node.value else [node]
    return all(isinstance(item.value, str) for item in items)


def _grid(test: Test) -> dict[str, Choices]:
    return {
        key: Choices(key, node, ranges=key not in _TEXT_KEYS) for key, node in test.items() if key not in _UNEXPANDED
    }
