"""This module reads the bugs of a known-bug file, or of a suite, into `KnownBug` records for a run's plan.

It also writes them back, for `farm convert`. docs/known-bugs.md has the format.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from farm.base.errors import suggest
from farm.base.frozen import first_complaint
from farm.base.text import printable
from farm.base.version import KNOWN_BUGS_FORMAT
from farm.gemm.case import OWN_FIELDS
from farm.gemm.traits import DERIVED, trait
from farm.record.attempt import Verdict
from farm.record.known_bugs import UNBOUNDED, FieldMatch, KnownBug
from farm.suite.document import read_document
from farm.suite.expand import Choices
from farm.suite.sweep import known_keys, read_selectors
from farm.suite.yaml_tree import YamlNode, read_text

BUILTIN, NONE = "builtin", "none"
_BUG_KEYS = ("link", "summary", "owner", "expires", "case", "arch", "kernel", "versions", "switches", "symptom", "says")
CASE_KEYS = ("case_id", "name", *OWN_FIELDS)
_OPERATORS = frozenset("*%-")
_OPEN_RANGE = re.compile(r"\s*(?:(-?\d{1,15})\s*\.\.|\.\.\s*(-?\d{1,15}))\s*")
_CASE_ID = re.compile(r"[0-9a-f]{16}")
_SYMPTOMS = [verdict.value for verdict in Verdict if verdict.is_failure]


def load_known_bugs(references: Sequence[str]) -> tuple[KnownBug, ...]:
    bugs: list[KnownBug] = []
    for reference in references or (BUILTIN,):
        if reference == BUILTIN:
            bugs += _read(files("farm").joinpath("known_bugs.yaml").read_text(), "farm/known_bugs.yaml")
        elif reference != NONE:
            bugs += _read(read_text(Path(reference)), printable(reference))
    return tuple(bugs)


def _read(text: str, file: str) -> Iterator[KnownBug]:
    top = read_document(text, file, "known-bug", ("format", "bugs"), KNOWN_BUGS_FORMAT)
    return map(read_bug, top["bugs"].items() if "bugs" in top else ())


def read_bug(node: YamlNode) -> KnownBug:
    keys = known_keys(node, "a known bug", _BUG_KEYS)
    for key, value in keys.items():
        if not value.value:  # a blank key would silently make the bug match more failures
            raise value.place.error(f"{key} has no value")
    for key in ("link", "symptom"):
        if key not in keys:
            raise node.place.error(f"a known bug needs a {key}")
    fields: dict[str, Any] = {key: keys[key].text(key) for key in ("link", "summary", "owner") if key in keys}
    for key in keys.keys() & {"versions", "switches"}:
        fields[key] = {name: _texts(name, value) for name, value in keys[key].mapping(key).items()}
    fields["symptoms"] = [symptom.lower() for symptom in _texts("symptom", keys["symptom"])]
    for symptom in set(fields["symptoms"]) - set(_SYMPTOMS):
        raise keys["symptom"].place.error(f"unknown symptom '{symptom}'; {suggest(symptom, _SYMPTOMS)}")
    cases = tuple(map(_case_match, keys["case"].items())) if "case" in keys else ()
    ids = cases[0]["case_id"].globs if [list(match) for match in cases] == [["case_id"]] else ()
    # A converted bug may list thousands of ids, which are too many to try one by one as globs.
    fields |= {"case_ids": frozenset(ids)} if ids and all(map(_CASE_ID.fullmatch, ids)) else {"cases": cases}
    return KnownBug(
        source=str(node.place),
        says=_texts("says", keys["says"]) if "says" in keys else (),
        expires=_date(keys["expires"]) if "expires" in keys else None,
        archs=read_selectors(keys, "arch"),
        kernels=_texts("kernel", keys["kernel"]) if "kernel" in keys else (),
        **fields,
    )


def bug_keys(bug: KnownBug) -> dict[str, Any]:
    """Return the keys that a file needs in order to list this bug."""
    cases: list[dict[str, list[str]]] = [{key: _spelt(match) for key, match in one.items()} for one in bug.cases]
    keys = bug.model_dump(mode="json", include={"link", "summary", "owner", "expires", "versions", "switches", "says"})
    keys |= {"symptom": [symptom.value for symptom in bug.symptoms], "arch": list(bug.archs)}
    keys |= {"kernel": list(bug.kernels), "case": {"case_id": sorted(bug.case_ids)} if bug.case_ids else cases}
    return {key: keys[key] for key in _BUG_KEYS if keys[key]}


def _spelt(match: FieldMatch) -> list[str]:
    ranges = (
        f"{'' if start == -UNBOUNDED else start}..{'' if stop == UNBOUNDED else stop - 1}" + f"..{step}" * (step > 1)
        for start, stop, step in match.ranges
    )
    return [*match.globs, *ranges]


def _texts(key: str, node: YamlNode) -> tuple[str, ...]:
    return tuple(item.text(key) for item in node.items())


def _date(node: YamlNode) -> date:
    try:
        return date.fromisoformat(node.text("expires"))
    except ValueError as error:
        raise node.place.error(f"expires must be a date written YYYY-MM-DD, not '{node.value}'") from error


def _case_match(node: YamlNode) -> dict[str, FieldMatch]:
    formulas = [key.lower() for key in node.mapping("a bug's case") if not _OPERATORS.isdisjoint(key)]
    keys = known_keys(node, "a bug's case", (*CASE_KEYS, *DERIVED, *formulas))
    return {key: field_match(key, value) for key, value in keys.items()}


@lru_cache(maxsize=1024)  # making one takes longer than reading a whole bug
def _adapter_of(key: str) -> TypeAdapter[object]:
    return TypeAdapter(trait(key).annotation)


def field_match(key: str, node: YamlNode) -> FieldMatch:
    if key in ("case_id", "name"):
        return FieldMatch(globs=_texts(key, node))
    try:
        trait(key)
    except ValueError as error:
        raise node.place.error(str(error)) from error
    spelt, ranges = [], []
    for item in node.items():
        if (limits := _OPEN_RANGE.fullmatch(item.text(f"each value of {key}"))) is not None:
            ranges.append((int(limits[1]), UNBOUNDED, 1) if limits[1] else (-UNBOUNDED, int(limits[2]) + 1, 1))
        elif isinstance(part := Choices(key, item).parts[0], range):
            ranges.append((part.start, part.stop, part.step))
        else:
            try:  # parse each value as the case's own field does, so that BF16 matches bf16 and 1 matches 1.0
                spelt.append(str(_adapter_of(key).validate_python(part[0])))
            except ValueError as error:
                raise node.place.error(f"{key}: {first_complaint(error)[1]}") from error
    return FieldMatch(globs=tuple(spelt), ranges=tuple(ranges))
