"""Defines the small parts from which the page's sections are made, and which the macros of parts.html draw."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, urlencode

from farm.base.text import count_of, printable
from farm.record.attempt import Verdict
from farm.results.compare.types import NOW_KNOWN, Change

# Each verdict and change has a tone, which is its CSS class. The worst come first, and the table opens in this order.
TONES: dict[str, str] = {
    **dict.fromkeys([*(verdict for verdict in Verdict if verdict.is_failure), Change.BROKEN, Change.SLOWER], "bad"),
    **dict.fromkeys([Verdict.NOT_RUN, Change.MISSING, Change.UNCLEAR], "warn"),
    **dict.fromkeys([Verdict.KNOWN, NOW_KNOWN], "info"),
    **dict.fromkeys([Change.FIXED, Change.FASTER, Verdict.PASSED], "good"),
    **dict.fromkeys([Change.SAME, Change.NEW, Change.INCOMPARABLE, Verdict.UNSUPPORTED], "quiet"),
}
# The table's menus have these choices beside the verdicts and the changes themselves.
FAILED, REGRESSION = "failed", "regression"
_NOUNS = (Verdict.MISMATCH, Verdict.TIMEOUT, Verdict.ERROR, REGRESSION)


class Link(NamedTuple):
    text: str
    href: str


class Count(NamedTuple):
    """A count links to exactly the cases that it counts."""

    number: int
    word: str
    tone: str
    href: str


class Listing(NamedTuple):
    """A listing is a titled list of sentences, each of which may be a link."""

    title: str
    lines: Sequence[str | Link]


def cases_href(**filters: str | None) -> str:
    """Return the address of a view of the table of cases. cases.js reads it."""
    query = urlencode({name: printable(word) for name, word in filters.items() if word}, quote_via=quote)
    return f"#cases?{query}" if query else "#cases"


def case_link(title: str, case_id: str, arch: str, kernel: str) -> Link:
    """Return a link to one result, with its details open, among the same case's other results."""
    return Link(title, cases_href(q=case_id, open=f"{case_id}/{arch}/{kernel}"))


def counts_of(found: dict[str, int], menu: str, **filters: str) -> list[Count]:
    """Return the verdicts or the changes that occur, worst first. `menu` is the table's menu that has them."""
    tones = {REGRESSION: "bad", **TONES}
    return [
        Count(number, _word(word, number), tone, cases_href(**{menu: word}, **filters))
        for word, tone in tones.items()
        if (number := found.get(word))
    ]


def _word(word: str, number: int) -> str:
    return count_of(number, word).partition(" ")[2] if word in _NOUNS else word.replace("_", " ")
