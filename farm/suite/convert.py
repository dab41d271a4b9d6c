"""This module renders a loaded suite as one tidy farm suite with the same case ids and known bugs.

`farm convert` calls it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product
from typing import Any

import yaml

from farm.base.errors import InputError
from farm.base.version import SUITE_FORMAT
from farm.gemm.archs import CPU, FAMILIES, known_members, selects
from farm.gemm.case import Case
from farm.gemm.id_spelling import spell_block_types
from farm.suite.known_bugs import bug_keys
from farm.suite.sweep import SUITE_KEYS
from farm.suite.tree import EVERY_ARCH, ArchFilter, Entry, Suite, fold

# A row is one item of `cases`. Each key that can take a list of values holds a tuple.
Row = dict[str, Any]

# Rows that differ in only one of these keys are merged, in this order. "size" replaces m, n and k at its turn.
_SWEPT = ("k", "n", "m", "size", "trans", "dtype", "batch", "alpha", "beta", "bias", "activation", "scale", "init")
_DEFAULTS = {key: (Case.model_fields[key].default,) for key in _SWEPT[4:]}
_WIDTH = 116


def render_suite(suite: Suite) -> str:
    entries = _flattened(suite)
    rows = [_row(entry) for entry in entries]
    for key in _SWEPT:
        if key == "size":
            for row in rows:
                row[key] = (tuple(row.pop(size) for size in "mnk"),)
        rows = _merged(rows, key)
    rows = [{key: row[key] for key in SUITE_KEYS if key in row and row[key] != _DEFAULTS.get(key)} for row in rows]
    first = rows[0] if len(rows) > 1 else {}
    shared = {
        key: value for key, value in first.items() if key != "size" and all(row.get(key) == value for row in rows)
    }

    text = f"format: {SUITE_FORMAT}\n"
    text += _dump({"description": suite.description}, flow=False) if suite.description else ""
    text += "defaults: " + _dump(_written(shared), flow=True) if shared else ""
    text += "cases:\n" + "".join(_item({key: row[key] for key in row if key not in shared}) for row in rows)
    return text + _known_bugs(suite, {entry.case.case_id for entry in entries})


def _known_bugs(suite: Suite, written_ids: set[str]) -> str:
    """Return the text of the suite's known bugs, without the ids that a filter has left out of the suite."""
    items = []
    for bug in (bug for part in suite.parts(None) for bug in part.known_bugs):
        if (ids := bug.case_ids & written_ids) or not bug.case_ids:  # a bug without ids would excuse every case
            keys = bug_keys(bug.model_copy(update={"case_ids": ids}))
            items.append("  - " + "    ".join(_key_line(key, value) for key, value in keys.items()))
    return "known_bugs:\n" + "".join(items) if items else ""


def _flattened(suite: Suite) -> list[Entry]:
    """Return the entries of the suite and of its includes, each limited by the arch conditions that lead to it."""
    conditions: dict[Suite, list[ArchFilter]] = {suite: [EVERY_ARCH]}
    parts = list(suite.parts(None))
    for part in reversed(parts):  # an includer comes before all that it includes
        conditions[part] = _union(conditions[part])
        for included, inner in part.includes:
            narrowed = (both for outer in conditions[part] if (both := _intersection(outer, inner)))
            conditions.setdefault(included, []).extend(narrowed)
    entries: dict[object, Entry] = {}
    for part in parts:
        for entry, condition in product(part.entries, conditions[part]):
            if archs := _intersection(condition, entry.archs):
                narrow = entry if archs is entry.archs else replace(entry, archs=archs)
                fold(entries, (entry.name, entry.case.case_id, archs, entry.category), narrow)
    if not entries:
        raise InputError("the suite's arch conditions exclude every case, so there is nothing to write")
    return list(entries.values())


def _union(conditions: list[ArchFilter]) -> list[ArchFilter]:
    """Merge conditions into fewer that admit the same archs, so that a file included twice is written once."""
    if EVERY_ARCH in conditions:
        return [EVERY_ARCH]
    by_exception: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for condition in conditions:
        by_exception.setdefault(condition.excepted, []).append(condition.only)
    return [
        ArchFilter(tuple(dict.fromkeys(chain(*onlys))) if all(onlys) else (), excepted)
        for excepted, onlys in by_exception.items()
    ]


def _intersection(outer: ArchFilter, inner: ArchFilter) -> ArchFilter | None:
    """Return the condition that an arch meets if it meets both, or None if no arch can.

    `outer` comes from an include, so it has no `gpu_arch` patterns.
    """
    if outer is EVERY_ARCH:
        return inner
    only = outer.only or inner.only
    if outer.only and inner.only:
        only = tuple(dict.fromkeys(shared for pair in product(outer.only, inner.only) for shared in _overlap(*pair)))
        if not only:
            return None
    return replace(inner, only=only, excepted=tuple(dict.fromkeys(outer.excepted + inner.excepted)))


def _overlap(one: str, other: str) -> Iterator[str]:
    if one == other or CPU in (one, other):
        yield from [one] * (one == other)
        return
    for pair in product(FAMILIES.get(one, [one]), FAMILIES.get(other, [other])):
        within = [
            narrow
            for narrow, wide in (pair, pair[::-1])
            if selects(wide, narrow) and not ("*" in narrow and "?" in wide)
        ]
        yield from within[:1] or [arch for arch in known_members(pair[0]) if selects(pair[1], arch)]


def _row(entry: Entry) -> Row:
    form, archs = entry.case.normal_form(), entry.archs
    if entry.case.spelt_e4m3:  # no key of a suite says this, and only the imported spelling has the case's id
        foreign = spell_block_types(form, dict(entry.case))
        form["foreign"] = tuple(sorted((foreign | dict(entry.case.foreign)).items()))
    row: Row = _DEFAULTS | {key: (value,) if key in _SWEPT else value for key, value in form.items()}
    given = {"name": entry.name != entry.case.label and entry.name, "category": entry.category}
    given |= {"gpu_arch": archs.only_pattern, "gpu_arch_exclude": archs.excepted_pattern}
    selectors = {"arch": archs.only, "except_arch": archs.excepted}
    return row | {key: value for key, value in (given | selectors).items() if value} | entry.hints.given()


def _merged(rows: list[Row], key: str) -> list[Row]:
    groups: dict[object, tuple[Row, list[Any]]] = {}
    for row in rows:
        values, row[key] = row[key], None
        groups.setdefault((*row, *row.values()), (row, []))[1].extend(values)
    for row, values in groups.values():
        row[key] = tuple(values)
    return [row for row, _ in groups.values()]


def _written(row: Row) -> dict[str, Any]:
    written = {key: _values(value) if isinstance(value, tuple) else value for key, value in row.items()}
    if "foreign" in row:
        written["foreign"] = dict(row["foreign"])
    if "size" in row:
        triples = [[_values(values) for values in triple] for triple in row["size"]]
        # Three lists would read as a list of triples.
        is_plain = len(triples) == 1 and not all(isinstance(one, list) for one in triples[0])
        written["size"] = triples[0] if is_plain else triples
    return written


def _values(values: Sequence[Any]) -> Any:
    """Return the values as a suite file writes them: one value, a range or a list."""
    if len(values) > 3 and type(values[0]) is int:
        step, *other_steps = {later - earlier for earlier, later in pairwise(values)}
        if step > 0 and not other_steps:
            return f"{values[0]}..{values[-1]}" + f"..{step}" * (step > 1)
    plain = [
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e9 else value
        for value in values
    ]
    return plain[0] if len(plain) == 1 else plain


def _item(row: Row) -> str:
    written = _written(row)
    if len(row["size"]) < 10 and len(line := _dump(written, flow=True)) <= _WIDTH:
        return f"  - {line}"
    sizes = written.pop("size")
    lines = [_key_line(key, value) for key, value in written.items()]
    if len(row["size"]) == 1:
        lines.append("size: " + _dump(sizes, flow=True))
    else:  # numbers and ranges need no quoting, and there may be a million
        lines += ["size:\n", *(f"  - {size}\n".replace("'", "") for size in sizes)]
    return "  - " + "    ".join(lines)


def _key_line(key: str, value: Any) -> str:
    return _dump({key: value}, flow=True)[1:-2] + "\n"


class _OneLine(yaml.SafeDumper):
    """This dumper escapes any line break in a name, so that every value stays on its line."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_text)


def _dump(value: Any, *, flow: bool) -> str:
    text: str = yaml.dump(
        value, Dumper=_OneLine, default_flow_style=flow, sort_keys=False, width=2**30, allow_unicode=True
    )
    return text
