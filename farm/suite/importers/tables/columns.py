"""This module says which key of a case each title in a table's header stands for. `read.py` calls it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from farm.suite.supplied import ORDER
from farm.suite.sweep import ENTRY_KEYS, meant_key
from farm.suite.yaml_tree import Place, did_you_mean

TRANSPOSE_ALIASES = {"trans_a": "transa", "trans_b": "transb"}
_ALIASES = {"batch_count": "batch", "batch_size": "batch", "b": "batch", "layout": "trans", "transpose": "trans"}
_ALIASES |= {"type": "dtype", "data_type": "dtype", "datatype": "dtype", "precision": "dtype", "a_type": "dtype"}
_ALIASES |= {"b_type": "b_dtype", "d_type": "out_dtype", **TRANSPOSE_ALIASES}
_ALIASES |= {"bias_vector": "bias", "activation_type": "activation", "call_count": "calls", "count": "calls"}
_ALIASES |= {"rotating": "rotating_mib"}
_COLUMNS = (*(key for key in ENTRY_KEYS if key not in ("size", "foreign")), "transa", "transb")
# This list never grows. Tables that were written before a later key existed may use its name, or one like it, for
# something else, and they must go on loading. So only these columns can make a table an error.
_FIRST_COLUMNS = frozenset(
    (
        *("name", "category", "m", "n", "k", "batch", "trans", "transa", "transb", "dtype", "b_dtype", "out_dtype"),
        *("lda", "ldb", "ldd", "pad", "alpha", "beta", "bias", "activation", "scale", "init", "accumulate"),
        *("a_zero", "b_zero", "d_zero", "clamp_min", "clamp_max", "arch", "except_arch", "gpu_arch"),
        *("gpu_arch_exclude", "calls", "iters", "cold_iters", "rotating_mib", "floor_tflops"),
    )
)
LATER_COLUMNS = frozenset(_COLUMNS) - _FIRST_COLUMNS
_TYPE_KEYS = ("dtype", "b_dtype", "out_dtype")
_TYPE_OF_SOMETHING = re.compile(r"\w+_d?type(_\w+)?|d?type_\w+")
_WHOSE_TYPE = "; dtype is the type of A, a layer's weights, b_dtype that of B, and out_dtype that of the output"


@dataclass
class Columns:
    read: dict[str, int] = field(default_factory=dict)  # each column's index, by its key
    ignored: dict[int, str] = field(default_factory=dict)  # each column's title, by its index

    def take(self, key: str, index: int, titles: list[str], place: Place) -> None:
        if key in self.read:
            raise place.error(f"the columns '{titles[self.read[key]]}' and '{titles[index]}' both give {key}")
        self.read[key] = index


def is_usual_title(title: str) -> bool:
    return title in _COLUMNS or title in _ALIASES


def read_header(titles: list[str], place: Place, own: Collection[str] = ()) -> Columns:
    """Return the table's columns. A title in `own` is left to the table's family, and is its own key."""
    aliases = _ALIASES | {"c_type": "c_type" if "d_type" in titles else "out_dtype"}
    if {"ldd", "separate_c"}.isdisjoint(titles):  # as in BLAS, the table calls its output C
        aliases |= {"ldc": "ldd", "stride_c": "stride_d"}
    # An alias is not applied if the table also has the column that it stands for.
    keys = [title if title in own or aliases.get(title) in titles else aliases.get(title, title) for title in titles]
    columns = Columns()
    for index, key in enumerate(keys):
        if key in own or key in _FIRST_COLUMNS or ((key in LATER_COLUMNS or key == ORDER) and keys.count(key) == 1):
            columns.take(key, index, titles, place)
        elif key:
            columns.ignored[index] = key
    if "trans" in columns.read and columns.read.keys() & {"transa", "transb"}:
        raise place.error("give either trans or transA and transB, not both")
    return columns


def refuse_misspelt_titles(columns: Columns, place: Place, supplied: Collection[str]) -> None:
    """Raise if a title is nearly a key that neither the table nor the user gives, and name every unknown title."""
    unknown = list(dict.fromkeys(columns.ignored.values()))
    candidates = sorted(_FIRST_COLUMNS.difference(columns.read, unknown))
    advice = {title: words for title in unknown if (words := _advice(title, candidates, supplied))}
    if advice:
        causes = [f"unknown column '{title}'{words}" for title, words in advice.items()]
        if others := [title for title in unknown if title not in advice]:
            causes.append(f"these are unknown too, and would be ignored: {', '.join(others)}")
        raise place.error(f"\n{place}: ".join(causes))


def _advice(title: str, candidates: list[str], supplied: Collection[str]) -> str:
    """Return advice to end a message if the title is nearly one of the candidates, and "" otherwise."""
    nearest = did_you_mean(title, candidates)
    if not nearest or nearest == did_you_mean(title, supplied):
        return ""
    if (meant := meant_key(title)) != title:
        return "" if meant in supplied else did_you_mean(meant, _FIRST_COLUMNS)
    if _TYPE_OF_SOMETHING.fullmatch(title) and nearest == did_you_mean(title, set(candidates) & set(_TYPE_KEYS)):
        # Spelling cannot tell whose type this is, and the wrong guess would give cases that merely look right.
        return "" if "dtype" in supplied else f"{_WHOSE_TYPE}. Rename the column, or give the types with --set"
    return nearest
