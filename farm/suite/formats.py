"""This module tells a file's format from its content, and hands the file to that format's reader.

`load.py` calls it for every file. docs/formats.md describes the formats.
"""

import re
from collections.abc import Callable
from pathlib import Path

from farm.suite.importers import benchdnn, hipblaslt, logs, profiler_trace, rvs, tunableop
from farm.suite.importers.tables import read as table
from farm.suite.importers.tables.sheet import NO_HEADER
from farm.suite.schema import FILE_KEYS, Include, read_suite
from farm.suite.source import TABLE_SUFFIXES, YAML_SUFFIXES, Fill, NoGemm, Source
from farm.suite.yaml_tree import MAX_FILE_BYTES

_LOG_SUFFIXES = (".log", ".out", ".sh")
# A folder is searched for files with these suffixes. A file that the user names may have any suffix.
SUFFIXES = (*YAML_SUFFIXES, *TABLE_SUFFIXES, ".conf", ".txt", *_LOG_SUFFIXES)

_OWN_KEY = re.compile(rf"""^[ {{"']*({"|".join(FILE_KEYS)})["']? *:""", re.MULTILINE | re.IGNORECASE)
_CASES = re.compile(r"^cases *:\s*[-\[#{]", re.MULTILINE | re.IGNORECASE)


def read(source: Source) -> tuple[Fill, list[Include]]:
    importer = _importer(source)
    return (importer(source), []) if importer else read_suite(source)


def is_a_trace(path: Path) -> bool:
    """Return whether a file in a folder is a profiler trace. Its suffix is too common to tell by."""
    return path.name.lower().endswith((".json", ".json.gz")) and profiler_trace.recognises(path)


def _importer(source: Source) -> Callable[[Source], Fill] | None:
    """Return the function that reads the file's format, or None if the file is a farm suite."""
    if source.may_be_a_log and profiler_trace.recognises(source.path):
        return profiler_trace.read
    if source.may_be_a_log and source.path.is_file() and source.path.stat().st_size > MAX_FILE_BYTES:
        return logs.read_large
    text, is_yaml = source.text, source.suffix in YAML_SUFFIXES
    if source.suffix in TABLE_SUFFIXES and table.recognises(text):
        return table.read
    if source.suffix in _LOG_SUFFIXES and logs.has_commands(text):  # whatever its other lines look like
        return logs.read
    if _CASES.search(text):
        return None
    for importer in (hipblaslt, rvs):
        if importer.recognises(text):
            return importer.read  # type: ignore[no-any-return]
    if is_yaml and _OWN_KEY.search(text):
        return None
    for importer in (tunableop, logs, table, benchdnn):
        if importer.recognises(text):
            return importer.read  # type: ignore[no-any-return]
    if is_yaml or _OWN_KEY.match(re.sub(r"\A(\s|#.*|---|\{)*+", "", text)):
        return None
    if "\0" in text:
        raise NoGemm(f"{source.file}: not UTF-8 text; save it as UTF-8, and a workbook as CSV")
    if source.suffix in TABLE_SUFFIXES:
        raise NoGemm(f"{source.file}:1: {NO_HEADER}")
    raise NoGemm(
        f"{source.file}: in no format that farm reads: it has no 'cases', 'Tests' or 'actions' key, "
        f"bench command, profile or trace line, TunableOp row, benchdnn problem, or header with m, n and k"
    )
