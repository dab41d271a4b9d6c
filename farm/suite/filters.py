"""`--filter`: keeps the cases with a given name, or given values of a field.

Filters on one field add to each other; those on different fields narrow each other.
"""

import re
from collections.abc import Sequence

from farm.model.errors import InputError, suggest
from farm.model.known_bugs import FieldMatch
from farm.suite.known_bugs import CASE_KEYS, field_match
from farm.suite.tree import Entry, Suite, together
from farm.suite.yaml_tree import Node, Place, did_you_mean

_FIELDS = (*CASE_KEYS, "category")
_TEXT_FIELDS = ("name", "category", "case_id")


class _Filter:
    def __init__(self, text: str) -> None:
        self.text, self.has_matched = text, False
        place = Place(f"--filter {text}")
        if match := re.fullmatch(r"\s*(\w+)\s*=(.*)", text):
            self.field, values = match[1].lower(), [value.strip() for value in match[2].split(",")]
        else:
            self.field, values = "name", [text]
        if self.field not in _FIELDS:
            raise place.error(f"unknown field '{self.field}'; {suggest(self.field, _FIELDS)}")
        if not all(values):
            raise place.error("a value is missing")
        if self.field in _TEXT_FIELDS:
            self._match = FieldMatch(globs=tuple(value.lower() + "*" * (self.field == "case_id") for value in values))
        else:
            self._match = field_match(self.field, Node([Node(value, place) for value in values], place))

    def admits(self, entry: Entry) -> bool:
        value = getattr(entry if self.field in ("name", "category") else entry.case, self.field)
        admitted = self._match.admits(value.lower() if self.field in _TEXT_FIELDS else value)
        self.has_matched |= admitted
        return admitted


class Filters:
    def __init__(self, texts: Sequence[str]) -> None:
        self._filters = [_Filter(text) for text in texts]
        self._fields = {one.field for one in self._filters}

    def apply(self, suites: Sequence[Suite]) -> None:
        """A filter that matches nothing is an error: a nightly must not shrink because a case was renamed."""
        if not self._filters:
            return
        parts = list(together(suites).parts(None))
        kept = [[entry for entry in part.entries if self._admits(entry)] for part in parts]
        for one in self._filters:
            if not one.has_matched:
                names = {entry.name for part in parts for entry in part.entries[:1000] if one.field == "name"}
                raise InputError(f"--filter {one.text} matches no case{did_you_mean(one.text, names)}")
        if not any(kept):
            raise InputError("no case matches all of " + ", ".join(f"--filter {one.text}" for one in self._filters))
        for part, entries in zip(parts, kept, strict=True):
            part.entries = entries

    def _admits(self, entry: Entry) -> bool:
        return {one.field for one in self._filters if one.admits(entry)} == self._fields
