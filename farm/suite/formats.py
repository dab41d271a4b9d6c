"""This module tells a file's format from its content, and hands the file to that format's reader.

`load.py` calls it for every file. docs/formats.md describes the formats.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from farm.suite.importers import benchdnn, hipblaslt, logs, rvs, tunableop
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
_PACKED = {
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it first",
    b"\xfd7zXZ": "it is compressed with xz; unpack it first",
    b"PK\x03\x04": "it is a workbook or a zip archive; save the sheet as CSV, or unpack the archive",
}


def read(source: Source) -> tuple[Fill, list[Include]]:
    importer = _importer(source)
    return (importer(source), []) if importer else read_suite(source)


def _importer(source: Source) -> Callable[[Source], Fill] | None:
    """Return the function that reads the file's format, or None if the file is a farm suite."""
    _refuse_if_packed(source)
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


def _refuse_if_packed(source: Source) -> None:
    """Raise if the file is compressed, which would otherwise be reported as text in the wrong encoding."""
    with suppress(OSError):  # reading the file's text reports this
        if source.path.is_file():  # a pipe can be read only once
            with source.path.open("rb") as file:
                start = file.read(8)
            for signature, advice in _PACKED.items():
                if start.startswith(signature):
                    raise NoGemm(f"{source.file}: {advice}")
