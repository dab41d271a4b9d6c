"""Puts the news of a run into one short message, in which a user's text cannot become a mention or markup."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from farm.base.errors import ExitCode
from farm.base.text import one_line
from farm.report import wording
from farm.report.acceptances import acceptance_text
from farm.report.notify.news import News
from farm.report.notify.problems import Problem
from farm.results.compare.likeness import environment_changes
from farm.results.summary.types import Summary
from farm.store.runs import work_of

_MAX_NEW, _MAX_OLD, _MAX_CHANGES = 3, 2, 4
_LINE_CHARS, _OLD_LINE_CHARS, _TITLE_CHARS = 280, 140, 80
# Apprise escapes Markdown and HTML where it knows that a service reads them. It does not escape mentions or titles, and
# a plain webhook may hand the text on to anything. `m > 64`, `1 -> 2`, `D[0,1]` and `q_proj` are harmless.
_ACTIVE = re.compile(r"[@*`~|\\$]|\](?=[(\[])|<(?![ =])|(?<![ -])>|&(?=[\w#])|(?<!\w)#|(?<![^\W_])_|_(?![^\W_])")
_TO_FULL_WIDTH = 0xFEE0

Tone = Literal["success", "warning", "failure"]


class Message(NamedTuple):
    title: str
    body: str
    tone: Tone


def as_text(text: str, limit: int = _LINE_CHARS) -> str:
    """Return `text` as one line, with a look-alike in place of each character that a chat service would act on."""
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), one_line(text, limit))


def message_of(summary: Summary, news: News, flags: Mapping[str, Any], report: str) -> Message:
    """Return the message about a run. `report` says where the report is, and is not changed."""
    status = "RECOVERED" if news.has_recovered else wording.status_word(summary)
    tone: Tone = "success" if summary.passed else "failure" if summary.exit_code == ExitCode.FAILED else "warning"
    lines = [*_lines(summary, news), f"Report: {report}"]
    return Message(_title(status + " (simulated)" * summary.simulated, flags), "\n".join(lines), tone)


def message_without_a_result(status: str, why: str, exit_code: ExitCode, flags: Mapping[str, Any]) -> Message:
    lines = [f"Reason: {as_text(why, 2 * _LINE_CHARS)}", f"The exit code is {exit_code.value}, and there is no report."]
    return Message(_title(status, flags), "\n".join(lines), "failure")


def _title(status: str, flags: Mapping[str, Any]) -> str:
    work = work_of([PurePath(suite).stem for suite in flags.get("suites") or ()], hunts=bool(flags.get("hunt")))
    archs = ", ".join(flags.get("archs") or ())
    words = ["farm", "qualify" if flags.get("qualify") else "", work, archs and f"on {archs}"]
    return f"{status}: {as_text(' '.join(words), _TITLE_CHARS)}"


def _lines(summary: Summary, news: News) -> Iterator[str]:
    last = news.last
    yield as_text(f"Run {wording.run_name(summary)}: {wording.headline(summary).partition(': ')[2]}")
    if last and news.missed_a_night:
        yield f"A scheduled run is missing: the last one on record began at {last.starts[-1]:%Y-%m-%d %H:%M} UTC."
    yield from _listed("New since the last run" if last else "New", news.new, _MAX_NEW, _LINE_CHARS)
    yield from _listed("Still there", news.still, _MAX_OLD, _OLD_LINE_CHARS)
    yield from _listed("No longer there", news.gone, _MAX_OLD, _OLD_LINE_CHARS)
    if summary.comparison and summary.comparison.exit_code == ExitCode.INCOMPLETE:
        yield from (as_text(f"Baseline: {notice}") for notice in summary.comparison.notices[:1])
    recent = (one for one in summary.acceptances if one.by == "command" and last and one.at > last.starts[-1])
    if acceptance := next(recent, None):
        yield as_text(f"Baseline: {acceptance_text(acceptance)}")
    yield from _software(summary, news)


def _listed(title: str, problems: Sequence[Problem], most: int, chars: int) -> Iterator[str]:
    if problems:
        yield f"{title}:"
        yield from (f"\N{BULLET} {as_text(one.text, chars)}" for one in problems[:most])
    if len(problems) > most:
        yield f"\N{BULLET} and {len(problems) - most:,} more"


def _software(summary: Summary, news: News) -> Iterator[str]:
    if (last := news.last) and {one.arch for one in last.devices} & {one.arch for one in summary.devices}:
        since, changes = last.run_id, environment_changes(last.devices, summary.devices)
    elif summary.comparison:
        since, changes = summary.comparison.base_run_id, summary.comparison.environment
    else:
        return
    texts = list(dict.fromkeys(f"{one.key} {one.base or 'unset'} -> {one.new or 'unset'}" for one in changes))
    more = [f"and {len(texts) - _MAX_CHANGES:,} more"] * (len(texts) > _MAX_CHANGES)
    changed = "; ".join([*texts[:_MAX_CHANGES], *more]) or "nothing that farm records"
    yield as_text(f"Changed in the software since run {since}: {changed}")
