"""Writes every report, and the digest for `farm history`, into the run folder."""

from collections.abc import Callable
from pathlib import Path

from farm.analysis.history_digest import digest_of
from farm.model.summary import Summary
from farm.report.html import render_run
from farm.report.junit import render_junit
from farm.report.markdown import render_markdown
from farm.report.metrics import render_metrics
from farm.report.table import render_csv
from farm.store.digest import DIGEST, encode
from farm.store.journal import JOURNAL

REPORTS: dict[str, Callable[[Summary], str]] = {
    "summary.json": lambda summary: summary.model_dump_json(indent=1) + "\n",
    "summary.md": render_markdown,
    "junit.xml": render_junit,
    "results.csv": render_csv,
    "metrics.prom": render_metrics,
    "report.html": render_run,
}


def write_reports(summary: Summary, folder: Path) -> list[str]:
    """Returns what went wrong. One report that cannot be written does not stop the others."""
    problems = []
    for name in (*REPORTS, DIGEST):
        # Whoever watches the folder never sees half a file.
        partial = folder / f".{name}.partial"
        try:
            partial.write_bytes(_content(name, summary, folder))
            partial.replace(folder / name)
        except OSError as error:
            problems.append(f"cannot write {folder / name}: {error.strerror}")
    return problems


def _content(name: str, summary: Summary, folder: Path) -> bytes:
    if name in REPORTS:
        return REPORTS[name](summary).encode()
    journal = folder / JOURNAL
    return encode(digest_of(summary), journal.stat().st_size if journal.exists() else 0)
