"""Writes every report, and the digest for `farm history`, into the run folder when a session ends.

To add a report, write a module with a function that renders a `Summary` as text, and add a row to `REPORTS`. List the
file's name in `_OWN_FILES` in farm/store/runs.py too, so that `farm prune` and --upload know that it belongs to the
run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from farm.base.errors import ExitCode
from farm.base.text import error_text, printable
from farm.report.findings.files import finding_files, remove_stale
from farm.report.html import render_run
from farm.report.junit import render_junit
from farm.report.markdown import render_markdown
from farm.report.metrics.gauges import render_metrics
from farm.report.pts import pts_files
from farm.report.table import render_csv
from farm.results.history.digest import digest_of
from farm.results.history.digest_file import DIGEST, encode
from farm.results.summary.types import Summary
from farm.store.journal import JOURNAL
from farm.store.whole_files import replace_file

REPORTS: dict[str, Callable[..., str]] = {
    "summary.md": render_markdown,
    "junit.xml": render_junit,
    "results.csv": render_csv,
    "metrics.prom": render_metrics,
    "report.html": render_run,
}
_CANNOT_WRITE = "cannot write "
_PTS = "the files of --pts"
_FINDINGS = "the files of the findings"

_Files = Iterable[tuple[str, Iterable[bytes]]]  # each file's path in the run folder, and its contents


def json_lines(summary: Summary) -> Iterator[str]:
    """Yield summary.json in pieces, with one line per result, so that a large one is never in memory all at once."""
    yield summary.model_dump_json(indent=1, exclude={"results"}).removesuffix("\n}") + ',\n "results": ['
    for number, result in enumerate(summary.results):
        yield f"{',' * bool(number)}\n  {result.model_dump_json()}"
    yield "\n ]\n}\n"


def write_reports(summary: Summary, folder: Path) -> list[str]:
    """Write all the reports, and return a message for each one that failed.

    A report that fails in any way does not stop the others. They are written again, so that they mention the failure.
    """
    problems: dict[str, str] = {}
    written: dict[str, int] = {}  # by file, how many problems were known when it was written
    while True:
        known = len(problems)
        for report, files_of in _reports(folder).items():
            if report in problems:
                continue
            name = report
            try:
                for name, parts in files_of(with_problems(summary, list(problems.values()))):
                    if written.get(name) != len(problems):
                        _write(folder / name, parts, is_outdated=name in written)
                        written[name] = len(problems)
            except Exception as error:
                what = f"{name} in {folder}" if name in (_PTS, _FINDINGS) else folder / name
                problems[report] = printable(f"{_CANNOT_WRITE}{what}: {error_text(error)}")
                if name in written:  # it would still say that all went well
                    with suppress(OSError):
                        (folder / name).unlink()
        if len(problems) == known:
            return list(problems.values())


def with_problems(summary: Summary, problems: Sequence[str]) -> Summary:
    """Return the summary with `problems` among its notices. A run that lost some of its results does not exit 0."""
    if not problems:
        return summary
    notices = tuple(dict.fromkeys((*map(printable, problems), *summary.notices)))
    return summary.model_copy(update={"notices": notices, "exit_code": summary.exit_code or ExitCode.INCOMPLETE})


def write_failures(notices: Iterable[str]) -> list[str]:
    """Return the notices that name a report or a journal that could not be written."""
    return [notice for notice in notices if notice.startswith(_CANNOT_WRITE)]


def _write(path: Path, parts: Iterable[bytes], *, is_outdated: bool) -> None:
    if is_outdated:  # a full disk has no room for both versions
        path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, parts)


def _reports(folder: Path) -> dict[str, Callable[[Summary], _Files]]:
    return {
        **{name: partial(_text_report, name) for name in REPORTS},
        "report.html": partial(_text_report, "report.html", folder=folder),  # its commands name the folder
        _PTS: _pts_report,
        _FINDINGS: partial(_findings_report, folder),
        DIGEST: partial(_digest, folder / JOURNAL),
        # It goes last, so that a program which waits for it never reads an exit code that is about to change.
        "summary.json": lambda summary: [("summary.json", map(str.encode, json_lines(summary)))],
    }


def _text_report(name: str, summary: Summary, **options: Path) -> _Files:
    return [(name, [REPORTS[name](summary, **options).encode()])]


def _pts_report(summary: Summary) -> _Files:
    files = pts_files(summary) if summary.request and summary.request.pts else {}
    return [(name, [text.encode()]) for name, text in files.items()]


def _findings_report(folder: Path, summary: Summary) -> _Files:
    remove_stale(summary, folder)
    return [(name, [text.encode()]) for name, text in finding_files(summary)]


def _digest(journal: Path, summary: Summary) -> _Files:
    return [(DIGEST, [encode(digest_of(summary), journal.stat().st_size if journal.exists() else 0)])]
