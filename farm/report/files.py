"""Writes every report, and the digest for `farm history`, into the run folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from farm.analysis.history_digest import digest_of
from farm.model.summary import Summary
from farm.report.html import render_run
from farm.report.junit import render_junit
from farm.report.markdown import render_markdown
from farm.report.metrics import render_metrics
from farm.report.pts import pts_files
from farm.report.table import render_csv
from farm.store.digest import DIGEST, encode
from farm.store.journal import JOURNAL

REPORTS: dict[str, Callable[[Summary], str]] = {
    "summary.md": render_markdown,
    "junit.xml": render_junit,
    "results.csv": render_csv,
    "metrics.prom": render_metrics,
    "report.html": render_run,
}


def json_lines(summary: Summary) -> Iterator[str]:
    """summary.json with a line to each result, so that a large one never has to be in memory whole."""
    yield summary.model_dump_json(indent=1, exclude={"results"}).removesuffix("\n}") + ',\n "results": ['
    for number, result in enumerate(summary.results):
        yield f"{',' * bool(number)}\n  {result.model_dump_json()}"
    yield "\n ]\n}\n"


def write_reports(summary: Summary, folder: Path) -> list[str]:
    """Returns what went wrong. One report that cannot be written does not stop the others."""
    problems = []
    for name, parts in _contents(summary, folder):
        path = folder / name
        # Whoever watches the folder never sees half a file, even if two followers of one run write it at once.
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.writelines(parts)
            partial.replace(path)
        except OSError as error:
            problems.append(f"cannot write {path}: {error.strerror}")
    return problems


def _contents(summary: Summary, folder: Path) -> Iterator[tuple[str, Iterable[bytes]]]:
    yield "summary.json", map(str.encode, json_lines(summary))
    for name, render in REPORTS.items():
        yield name, [render(summary).encode()]
    if summary.request and summary.request.pts:
        yield from ((name, [text.encode()]) for name, text in pts_files(summary).items())
    journal = folder / JOURNAL
    yield DIGEST, [encode(digest_of(summary), journal.stat().st_size if journal.exists() else 0)]
