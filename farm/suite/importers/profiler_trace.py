"""This module imports a trace of PyTorch's profiler, in the JSON that `export_chrome_trace` writes, gzipped or not.

Traces reach gigabytes, so the events are streamed. `trace_events.py` keeps a few bytes of each one that matters.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from farm.base.errors import InputError
from farm.base.text import error_text, one_line, size_text
from farm.suite.importers.aten_workload import AtenWorkload
from farm.suite.importers.trace_events import TraceEvents
from farm.suite.source import Fill, NoGemm, Source
from farm.suite.tree import Suite
from farm.suite.yaml_tree import Place

MAX_EVENT_BYTES = 16 * 2**20

_HEAD_CHARACTERS = 2**16
# The parser's memory grows with the square of the depth, so it gets small chunks, and the depth is checked before each.
_CHUNK_CHARACTERS = 2**12
_MAX_DEPTH = 500
_GZIP_MAGIC = b"\x1f\x8b"
# With `with_stack=True` the profiler can write control characters into names, which JSON forbids.
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
# What comes before the events can be long in a large job, so the keys of that part count too.
_HEAD = re.compile(r'\s*\{.*?"(traceEvents|deviceProperties|distributedInfo)"\s*:', re.DOTALL)
_DAMAGE = (OSError, EOFError, zlib.error)


def recognises(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with _opened(path) as file:
            return _HEAD.match(file.read(_HEAD_CHARACTERS)) is not None
    except _DAMAGE:  # the reader says what is wrong with a damaged archive
        return path.name.lower().endswith(".json.gz")


def read(source: Source) -> Fill:
    events = TraceEvents(lambda: source.budget.spend(1, Place(source.file)))
    for number, event in enumerate(_events(source), start=1):
        try:
            events.add(event)
        except InputError:
            raise
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{source.file}: event {number:,} is not as PyTorch's profiler writes it ({error_text(error)})"
            ) from error

    def fill(suite: Suite) -> None:
        workload = AtenWorkload(source.file)
        events.add_to(workload)
        suite.description, suite.entries, notes = "The GEMMs of a profiler trace", workload.entries(), workload.notes()
        if not suite.entries:
            raise NoGemm("; ".join([f"{source.file}: {events.why_empty()}", *notes]))
        if events.ran_on_a_gpu and any(entry.case.dtype == "f32" for entry in suite.entries):
            notes.append("a trace does not say whether TF32 was allowed, so float32 is read as f32")
        suite.notices += (f"{source.file}: {note}" for note in notes)

    return fill


def _opened(path: Path) -> IO[str]:
    """Open a trace as text. The names of its events may hold any bytes, and farm needs none of those."""
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return io.TextIOWrapper(gzip.open(path) if is_gzipped else path.open("rb"), "utf-8-sig", errors="replace")


def _events(source: Source) -> Iterator[Any]:
    import ijson

    events = ijson.sendable_list()
    pending_bytes = depth = 0  # both count from the last event, so that brackets in strings cannot add up
    parser = ijson.items_coro(events, "traceEvents.item")
    try:
        with _opened(source.path) as file:
            while chunk := file.read(_CHUNK_CHARACTERS).encode().translate(_CONTROLS_TO_SPACES):
                pending_bytes += len(chunk)
                depth += chunk.count(b"[") + chunk.count(b"{") - chunk.count(b"]") - chunk.count(b"}")
                if depth > _MAX_DEPTH:
                    raise InputError(f"{source.file}: it nests deeper than the limit of {_MAX_DEPTH} for a trace")
                if pending_bytes > MAX_EVENT_BYTES:
                    raise InputError(f"{source.file}: it goes on for {size_text(MAX_EVENT_BYTES)} without a new event")
                parser.send(chunk)
                if events:
                    yield from events
                    events.clear()
                    pending_bytes = depth = 0
        parser.close()
    except (ijson.JSONError, *_DAMAGE) as error:
        cause = one_line(str(error).partition("\n")[0])
        advice = "export it again, and if that does not help, record it without `with_stack`"
        raise InputError(f"{source.file}: the trace is cut short or damaged ({cause}); {advice}") from error
    yield from events
