"""summary.md: the run on one page, for a CI job's summary or a chat message."""

import re
from collections.abc import Iterable, Iterator, Sequence

from farm.model.summary import Summary
from farm.model.text import one_line, size_text
from farm.report import wording

_MAX_ROWS = 100
_MARKUP = re.compile(r"[\\`*\[\]<>|&#!~$@]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])|:(?=//)")


def render_markdown(summary: Summary) -> str:
    return "\n\n".join(block for block in _blocks(summary) if block) + "\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"# {wording.headline(summary)}"
    if summary.simulated:
        yield f"**{wording.SIMULATED}**"
    yield _text(
        f"Run {summary.run_id} of {', '.join(summary.suites)}, started {summary.started_at:%Y-%m-%d %H:%M} UTC "
        f"with seed {summary.settings.checks.seed}. Exit code {summary.exit_code.value}."
    )
    yield _list("Incomplete", [f"{arch}: {gap}" for arch, gap in summary.gaps.items()])
    yield _table(
        "Failures",
        ("verdict", "case", "id", "where", "reason"),
        [
            (result.verdict, result.title, result.case_id, wording.where_text(result, summary), result.reason)
            for result in summary.failures
        ],
    )
    verdicts = wording.verdicts_to_show(summary)
    yield _table(
        "Suites",
        ("suite", "arch", "kernel", *verdicts),
        [
            (tally.suite, tally.arch, tally.kernel, *(tally.counts[verdict] for verdict in verdicts))
            for tally in summary.by_suite
        ],
    )
    yield _table(
        "Fastest case of each type",
        ("arch", "kernel", "speed", "case"),
        [
            (arch, kernel, wording.speed_text(result.tflops), result.title)
            for arch in summary.archs
            for kernel in summary.kernels
            for result in wording.fastest_by_dtype(summary.results_of(arch, kernel))
        ],
    )
    yield _list("Unsupported", wording.unsupported_reasons(summary.results))
    yield _list("Notes", summary.notices)
    yield _table(
        "Devices",
        ("device", "arch", "model", "compute units", "memory", "versions"),
        [
            (
                *(device.id, device.arch, device.model, device.compute_units, size_text(device.memory_bytes)),
                ", ".join(f"{name} {version}" for name, version in device.versions.items()),
            )
            for device in summary.devices
        ],
    )


def _text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(str(value), limit=1000))


def _section(title: str, head: Sequence[str], lines: Sequence[str]) -> str:
    if not lines:
        return ""
    rest = ["", f"And {len(lines) - _MAX_ROWS:,} more, in summary.json."] if len(lines) > _MAX_ROWS else []
    return "\n".join([f"## {title}", "", *head, *lines[:_MAX_ROWS], *rest])


def _list(title: str, items: Sequence[str]) -> str:
    return _section(title, [], [f"- {_text(item)}" for item in items])


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(map(_text, cells)) + " |"

    return _section(title, [line(header), "|" + "---|" * len(header)], [line(row) for row in rows])
