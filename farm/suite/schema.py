"""This module reads one file in farm's own suite format, and gives `load.py` its cases and its includes."""

from dataclasses import dataclass, field

from farm.base.version import SUITE_FORMAT
from farm.suite.document import read_document
from farm.suite.known_bugs import read_bug
from farm.suite.source import Fill, Source
from farm.suite.supplied import Supplied, from_yaml
from farm.suite.sweep import ARCH_KEYS, Sweep, arch_filter, entry_keys, known_keys
from farm.suite.tree import EVERY_ARCH, ArchFilter, Suite
from farm.suite.yaml_tree import Place, YamlNode

FILE_KEYS = ("format", "description", "include", "defaults", "cases", "known_bugs")


@dataclass(frozen=True)
class Include:
    reference: str
    archs: ArchFilter
    place: Place
    supplied: Supplied = field(default_factory=dict)


def read_suite(source: Source) -> tuple[Fill, list[Include]]:
    top = read_document(source.text, source.file, "suite", FILE_KEYS, SUITE_FORMAT)
    nothing = YamlNode("", Place(source.file, 1))
    defaults = entry_keys(top.get("defaults", nothing), "defaults")
    description = top.get("description", nothing).text("description").strip()
    includes = [_include(node) for node in top.get("include", nothing).items()]
    bugs = [read_bug(node) for node in top.get("known_bugs", nothing).items()]
    sweeps = []
    for node in top.get("cases", nothing).items():
        sweep = Sweep(entry_keys(node, "a case"), defaults, node.place)
        source.budget.spend(count := sweep.count, node.place)
        sweeps.append((sweep, count, node.place))
    if not sweeps and not includes:
        raise nothing.place.error("the suite is empty: it needs 'cases' or 'include'")

    def fill(suite: Suite) -> None:
        suite.description, suite.known_bugs = description, bugs
        for sweep, count, place in sweeps:
            entries = list(sweep.entries())
            source.budget.spend(len(entries) - count, place)  # `cover` could only estimate its count
            suite.entries += entries

    return fill, includes


def _include(node: YamlNode) -> Include:
    if isinstance(node.value, str):
        return Include(node.value, EVERY_ARCH, node.place)
    keys = known_keys(node, "an include", ("suite", *ARCH_KEYS, "set"))
    if "suite" not in keys:
        raise node.place.error("an include needs 'suite'")
    supplied = from_yaml(keys["set"]) if "set" in keys else {}
    return Include(keys["suite"].text("suite"), arch_filter(keys), node.place, supplied)
