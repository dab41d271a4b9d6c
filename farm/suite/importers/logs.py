"""This module imports logs and scripts. It picks bench commands, profile lines and trace lines out of other text.

A log has a line for each call, so it may be huge and still have few cases. Only distinct lines are kept.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from farm.base.errors import InputError
from farm.base.text import size_text
from farm.suite.importers import lt_trace
from farm.suite.importers.bench_command import describes_a_gemm, parse_flags, record_of
from farm.suite.importers.record_case import Record, integer
from farm.suite.importers.records import RecordReader, usual_spelling
from farm.suite.importers.rows import RowReader
from farm.suite.source import Fill, Source
from farm.suite.tree import Suite
from farm.suite.yaml_tree import Place, Repeat, parse_documents

MAX_LOG_BYTES = 4 * 2**30

_NAMED_PROGRAM = re.compile(r"(hipblaslt|rocblas)-bench", re.IGNORECASE)
_PROGRAM = r"""(?:(hipblaslt|rocblas)-bench(?:\.exe)?|\$\{?\w{0,40}bench\w{0,40}\}?)["'`})]{0,4}"""
_PROGRAM += r"""(?=\s+["']?[-$\u2013\u2014])"""
_COMMAND = re.compile(_PROGRAM, re.IGNORECASE)
_END_OF_COMMAND = re.compile(r"\s\d?[<>]|[<>|;&)]|\s#|\x1b")
_PROFILE = re.compile(r"""- *\{(?=[^{}]*?\b(?:rocblas_)?function["']? *:)[^{}]*\}?""", re.IGNORECASE)
_BROKEN_PAIR = re.compile(r",[ \t]*:[ \t]*(?=[,}])")
_NOT_RUN = re.compile(r"""(echo|printf)\s[^;&|]*$|(\w+ +)?\w+=("[^"`(]*"|'[^']*')$""")
_COMMENT = "#"  # stands for every call that is commented out
_NAMES_A_FILE = re.compile(r"--(?:yaml|data)[ =]+(\S+)")
_MAX_SCRIPT_LINE = 4096
_ASSIGNMENT = re.compile(r"(?<![-\w])(\w++)([-+*/]?=|\+\+)(?=(.{0,4096}))|\b(?:for|read) +(\w+)")
_LITERAL = re.compile(r"""\s*+(?:"([^"`]*)"|'([^']*)'|([^\s"'`();]*+))\s*+(?:[#;].*)?""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_LOOKS_LIKE_ROCBLAS = re.compile(r"--transpose[AB]|(-f|--function)[ =]+(?!matmul)", re.IGNORECASE)
# A line that names no known program still looks like a bench call if it has two sizes, or a shell variable followed by
# a flag that few other programs have.
_SIZE_FLAG = r"""\s(?:-[mnk]|--size[mnk])[ =]+["']?[\d$]\S{0,100}"""
_GEMM_FLAG = (
    r"\s(?:-m +\d|--size[mnk]\b|--trans(?:pose)?[AB]\b|--[abcd]_type\b|--yaml\b|(?:-f|--function) +(?:gemm|matmul))"
)
_LIKE_A_CALL = re.compile(rf"{_SIZE_FLAG}.{{0,200}}?{_SIZE_FLAG}|\$[\w{{(].{{0,200}}?{_GEMM_FLAG}")
_SETS_FLAGS = re.compile(r"""(\w+ +)?\w+\+?=["'(]+-""")
_MAX_UNREAD_LINES = 100
_FLAG_NAME = re.compile(r"\s--?[A-Za-z]\w*")
_LOGGED_WITHOUT_K = re.compile(r"hipblaslt-bench --api_method \w+( -m \d+( -n \d+)?)$")
_LOGGED_COMMAND = re.compile(r"hipblaslt-bench\s+--api_method\s")  # the library logs this flag first
_OF_HIPBLASLT = re.compile(r"""hipblaslt-bench\s+--api_method|-.*\bfunction["']? *: *["']?matmul""")
_FLAGS_OF_A_LOGGED_CALL = 10  # a logged call has at least this many; few people type as many


def without_broken_pairs(text: str) -> str:
    """Remove the empty pairs that some hipBLASLt releases log, as in `scaleB: 0, : , : , ...`, which is not YAML."""
    return _BROKEN_PAIR.sub("", text)


def has_commands(text: str) -> bool:
    return _COMMAND.search(text) is not None


def recognises(text: str) -> bool:
    is_script = "$" in text and _NAMED_PROGRAM.search(text)
    return bool(_PROFILE.search(text) or has_commands(text) or is_script or lt_trace.has_calls(text))


def read(source: Source) -> Fill:
    return _read(source, io.StringIO(source.text), _constants(source.text))


def read_large(source: Source) -> Fill:
    """Read a log that is over the other formats' size limit, line by line, without holding it all in memory."""
    source.refuse_if_packed()
    if source.path.stat().st_size > MAX_LOG_BYTES:
        raise InputError(f"{source.file}: larger than the limit of {size_text(MAX_LOG_BYTES)} for a log")
    try:
        with source.path.open(encoding="utf-8-sig", errors="replace") as file:
            return _read(source, iter(lambda: file.readline(2**20), ""), {})
    except OSError as error:
        raise InputError(f"{source.file}: {error.strerror}") from error


def _read(source: Source, lines: Iterable[str], constants: dict[str, str]) -> Fill:
    first_places: dict[str, Place] = {}
    calls: Counter[str] = Counter()
    unread: list[int] = []
    number, is_ended = 0, True
    for number, line, is_ended in _joined(lines):  # noqa: B007 - the last values are used below
        if line in calls:  # most lines of a log are repeats, which need no search
            calls[line] += 1
            continue
        filled_in = _with_constants(line, constants)
        found = list(_calls(filled_in))
        if not found and len(unread) < _MAX_UNREAD_LINES and _is_like_a_call(filled_in):
            unread.append(number)
        for call in found:
            calls[call] += 1
            if call not in first_places:
                first_places[call] = Place(source.file, number)
                source.budget.spend(1, first_places[call])

    def fill(suite: Suite) -> None:
        reader = RecordReader(source.file)
        for line in unread:
            reader.note(f"line {line} is skipped: it looks like a bench call, but farm cannot tell its program")
        traced = {call: first_places.pop(call) for call in list(first_places) if call.startswith(lt_trace.MARK)}
        for call, place in first_places.items():
            is_open = place.line == number and not is_ended
            if _LOGGED_WITHOUT_K.match(call) or (is_open and _looks_cut_short(call, first_places)):
                reader.may_be_cut_short(place)
            try:
                records = list(_records(call, place, calls[call], reader))
                is_logged = bool(_LOGGED_COMMAND.match(call)) or any("call_count" in record for record in records)
                counts = [calls[call] * integer("call_count", record.pop("call_count", "1")) for record in records]
            except InputError:
                raise
            except ValueError as error:
                raise place.error(str(error)) from error
            for record, count in zip(records, counts, strict=True):
                reader.add(record, place, is_logged=is_logged, calls=count)
        rows = RowReader(source, reader)
        if traced and any(map(_OF_HIPBLASLT.match, first_places)):
            reader.note("its trace lines are skipped, since hipBLASLt's other lines tell of the same calls")
        else:
            for call, place in traced.items():
                _add_traced(call, calls[call], place, rows, reader)
        rows.fill(suite, "Logged calls")

    return fill


def _add_traced(call: str, times: int, place: Place, rows: RowReader, reader: RecordReader) -> None:
    try:
        row = lt_trace.row_of(call)
    except lt_trace.NoCall as error:
        reader.skip("whose trace line is no whole and valid call", times)
        reader.note(f"line {place.line} is skipped: {error}")
    except ValueError as error:
        raise place.error(str(error)) from error
    else:
        row.cells["calls"] = str(times)
        rows.add(row, place)


def _joined(lines: Iterable[str]) -> Iterator[tuple[int, str, bool]]:
    """Yield each line's number, its text and whether a newline ends it. A final backslash joins it to the next."""
    held: list[str] = []
    number = 0
    for number, raw in enumerate(lines, start=1):
        line = raw.strip().replace("\xa0", " ")  # as pasted from a web page
        if line.endswith("\\") and not line.startswith("#"):
            held.append(line[:-1])
        elif held:
            yield number - len(held), " ".join([*held, line]), raw.endswith("\n")
            held = []
        elif line:
            yield number, line, raw.endswith("\n")
    if held:
        yield number + 1 - len(held), " ".join(held), False


def _constants(text: str) -> dict[str, str]:
    """Return the script's variables that are set once, to plain text. Only a shell could evaluate the others."""
    values: dict[str, str | None] = {}
    for match in _ASSIGNMENT.finditer(text) if "$" in text else ():
        name = match[1] or match[4]
        literal = _LITERAL.fullmatch(match[3]) if match[2] == "=" and name not in values else None
        values[name] = "".join(filter(None, literal.groups())) if literal else None
        if not literal and (
            program := _NAMED_PROGRAM.search((match[3] or "").partition(" -")[0])
        ):  # as in $(which rocblas-bench)
            values[name] = program[0]
    return {name: value for name, value in values.items() if value is not None and len(value) < _MAX_SCRIPT_LINE}


def _with_constants(line: str, constants: dict[str, str]) -> str:
    for _ in range(2):  # a constant may be made of others
        if "$" in line and len(line) < _MAX_SCRIPT_LINE:
            line = _VARIABLE.sub(lambda match: constants.get(match[1] or match[2], match[0]), line)
    return line


def _is_like_a_call(line: str) -> bool:
    is_run = " -" in line and not (line.startswith("#") or _NOT_RUN.match(line) or _SETS_FLAGS.match(line))
    return is_run and _LIKE_A_CALL.search(line[:_MAX_SCRIPT_LINE]) is not None


def _looks_cut_short(call: str, others: Iterable[str]) -> bool:
    """Return whether a call looks truncated, judging by its own flags and those of the file's other calls.

    This is asked of a last line without a newline. That alone proves nothing, since many typed files end that way.
    """
    if call.startswith(("-", _COMMENT)):
        return False
    flags = "".join(names := _FLAG_NAME.findall(call))
    if flags.startswith(" --api_method") and " --compute_type" not in names:  # hipBLASLt logs both, in this order
        return True
    for other in others:
        longer = _FLAG_NAME.findall(other)
        is_telling = len(longer) >= _FLAGS_OF_A_LOGGED_CALL or (" -k" in longer and " -k" not in names)
        if is_telling and len(longer) > len(names) and "".join(longer).startswith(flags):
            return True
    return False


def _calls(line: str) -> Iterator[str]:
    """Yield the calls in a line: a traced call, a profile entry from its dash on, or commands from their names on."""
    if "]" in line:
        yield from (_COMMENT if line.startswith("#") else call for call in lt_trace.calls_in(line))
    if not ("{" in line or "bench" in line.lower()) or _NOT_RUN.match(line):
        return
    if line.startswith("#"):
        yield from [_COMMENT] * bool(_PROFILE.search(line) or has_commands(line))
        return
    yield from _PROFILE.findall(line)
    matches = list(_COMMAND.finditer(line))
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), None], strict=False):
        arguments = _END_OF_COMMAND.split(line[match.end() : end], maxsplit=1)[0].rstrip()
        library = match[1] or ("rocblas" if _LOOKS_LIKE_ROCBLAS.search(arguments) else "hipblaslt")
        yield f"{library.lower()}-bench{arguments}"


def _profile(line: str, place: Place, reader: RecordReader) -> Record:
    repeats: list[Repeat] = []
    (document,) = parse_documents(without_broken_pairs(line), lambda _: place, repeats=repeats)[:1]
    reader.repeated(repeats)
    return {usual_spelling(key): value.text(key) for key, value in document.items()[0].mapping("the line").items()}


def _records(call: str, place: Place, times: int, reader: RecordReader) -> Iterator[Record]:
    if call == _COMMENT:
        reader.skip("in comments", times)
    elif call.startswith("-"):
        yield _profile(call, place, reader)
    elif files := _NAMES_A_FILE.search(call):
        reader.skip(f"that runs {files[1]}; give that file to farm itself", times)
    elif not describes_a_gemm(call):  # as in `make rocblas-bench -j 8`
        reader.note(f"line {place.line} is skipped, as no flag in it describes a GEMM")
    else:
        program, arguments = call.split("-bench", maxsplit=1)
        flags, strays = parse_flags(arguments)
        if strays:
            reader.note("words after a command that are not its flags are ignored")
        yield record_of(flags, is_rocblas=program == "rocblas")
