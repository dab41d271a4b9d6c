"""This module gathers one file's records into a suite. Every importer hands its records to a `RecordReader`.

The reader merges repeated cases, and makes a note of everything that was ignored or skipped.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from farm.base.frozen import complaint_text
from farm.base.text import count_of, one_line
from farm.gemm.hints import Hints
from farm.suite.importers import grouped, rocblas
from farm.suite.importers.record_case import GEMM_KEYS, NotAProblem, Record, case_of, integer, is_on
from farm.suite.importers.strides import StrideRule
from farm.suite.source import NoGemm
from farm.suite.sweep import hints_of
from farm.suite.tree import EVERY_ARCH, ArchFilter, Entry, Suite, checked_pattern, fold
from farm.suite.yaml_tree import Place, Repeat, did_you_mean

_MAX_NOTES = 20
_HINTS = {"call_count": "calls", "iters": "iters", "cold_iters": "cold_iters", "rotating": "rotating_mib"}
READ_KEYS = frozenset(
    (
        *("function", "name", "category", "gpu_arch", "gpu_arch_exclude", "known_bug_platforms"),
        *(*GEMM_KEYS, *_HINTS, *rocblas.KEYS),
    )
)
# These keys choose a solution, an API or one of the library's own checks, or belong to its other functions.
_SAFE_TO_IGNORE = """
    algo algo_method solution_index requested_solution_num api_method api use_ext use_ext_setproblem use_user_args
    gsu_vector wgm_vector splitk wgm workspace workspace_size user_allocated_workspace flush HMM pad threads streams
    device devices parallel_devices verify norm_check allclose_check unit_check res_check norm_check_assert timing
    use_gpu_timer print_solution_found print_kernel_info log_function_name log_datatype function_filter fortran
    skip_slow_solution_ratio c_equal_d scale_type aux_type lde stride_e activation_arg1 activation_arg2
    atomics_mode atomics_allowed atomics_not_allowed os_flags graph_test repeatability_check use_hipblaslt cleanup
    pointer_mode_host pointer_mode_device c_noalias_d outofplace flush_batch_count flush_memory_size geam_op
    KL KU incx incy stride_x stride_y side uplo diag
"""
_SPELLINGS = {key.lower(): key for key in (*READ_KEYS, *_SAFE_TO_IGNORE.split())}
# hipBLASLt's YAML and its tables of results name these keys otherwise than its flags and logs do.
_SPELLINGS |= {"swizzle_a": "swizzleA", "swizzle_b": "swizzleB"}
# No note names these keys as ignored, because they follow from keys that are read.
_UNMENTIONED = ("scale_type", "aux_type", "known_bug_platforms")


def usual_spelling(key: str) -> str:
    return _SPELLINGS.get(key.lower(), key)


class RecordReader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._entries: dict[tuple[str, str, ArchFilter, str], Entry] = {}
        self._notes: dict[str, None] = {}
        self._ignored: set[str] = set()
        self._unknown: dict[str, str] = {}
        self._skipped: Counter[str] = Counter()
        self._first_skipped: dict[str, Place] = {}  # by function
        self._warnings: list[str] = []  # notes that are exempt from `_MAX_NOTES`

    def note(self, text: str) -> None:
        if len(self._notes) < _MAX_NOTES or text in self._notes:
            self._notes[text] = None
        else:
            self._notes["further notes are left out"] = None

    def skip(self, why: str, count: int = 1) -> None:
        """Count skipped records. `why` completes a note that starts like "skipped 3 records"."""
        self._skipped[why] += count

    def repeated(self, repeats: Iterable[Repeat], top_keys: Iterable[str] = ()) -> None:
        """Make a note of each key that was given twice.

        At the top of a document only `top_keys` matter. The other keys there just hold anchors, which stay defined when
        their key is replaced.
        """
        for key, dropped, kept, is_at_top in repeats:
            text = f"'{key}' at {kept} replaces the one at {dropped}, which is dropped"
            if not is_at_top:
                self.note(text)
            elif key.lower() in top_keys:
                self._warnings.append(text)

    def warn(self, text: str) -> None:
        """Make a note that is never left out, however many others there are."""
        self._warnings.append(text)

    def may_be_cut_short(self, place: Place) -> None:
        self._warnings.append(
            f"line {place.line} looks cut short, so its case may not be a real one: missing values take their defaults"
        )

    def ignore(self, *keys: str) -> None:
        self._ignored.update(keys)

    def unknown(self, key: str, place: Place, valid: Iterable[str]) -> None:
        """Note an unknown key.

        It is no error, because the libraries' tools ignore such keys and real files have some.
        """
        if ":" in key:  # YAML reads {M:256} as a key without a value, and M would be left at its default
            raise place.error(f"put a plain space after the colon in '{key}'")
        if key not in self._unknown and len(self._unknown) >= _MAX_NOTES:
            self.ignore(key)
        elif key not in self._unknown:
            self._unknown[key] = f"{place}: unknown key '{key}' is ignored{did_you_mean(key, valid)}"

    def pass_over(self, key: str, place: Place, *, is_set: bool) -> None:
        """Note a key that farm does not read, as unknown or, if it is set, as ignored. `key` has its usual spelling."""
        if key.lower() not in _SPELLINGS:
            self.unknown(key, place, _SPELLINGS.values())
        elif is_set:
            self.ignore(key)

    def add(self, record: Record, place: Place, *, is_logged: bool = False, **hints: float) -> list[Entry]:
        """Add the record's case and return its entry. One that is no GEMM has none, and a group may have several.

        The keys of `record` must have their usual spelling. Those that are read are removed from it.
        `is_logged` says that the record tells of a call that was made, which a profile line also shows by its keys.
        """
        try:
            entries = self._entries_of(record, place, hints, is_logged)
        except NotAProblem:
            self.skip("with a negative size or an empty batch, which only tests a library's argument checks")
            return []
        except ValueError as error:
            raise place.error(complaint_text(error)) from error
        if entries:
            for key, value in record.items():
                self.pass_over(key, place, is_set=is_on(value))
        for entry in entries:
            self.keep(entry)
        return entries

    def keep(self, entry: Entry) -> None:
        fold(self._entries, (entry.name, entry.case.case_id, entry.archs, entry.category), entry)

    def _entries_of(self, record: Record, place: Place, hints: dict[str, float], is_logged: bool) -> list[Entry]:
        own_name, function = record.pop("rocblas_function", ""), record.pop("function", "matmul")
        if not (function := (own_name or function).lower()):
            raise ValueError("the test has no function")
        if function != "matmul" and not rocblas.translate(function, record, self.note):
            first = self._first_skipped.setdefault(function, place)
            self.skip(f"of {function}, which is not a GEMM (first at {first}){_advice_on_function(function)}")
            return []
        is_logged = is_logged or bool(own_name) or "call_count" in record
        rule = StrideRule("" if function == "matmul" else rocblas.KEPT_STRIDES, is_logged)
        is_grouped = "grouped_gemm" in record and is_on(record["grouped_gemm"])
        cases = grouped.cases_of(record, self.note, rule) if is_grouped else [case_of(record, self.note, rule)]
        only, excepted = record.pop("gpu_arch", ""), record.pop("gpu_arch_exclude", "")
        archs = _arch_filter(only, excepted) if only or excepted else EVERY_ARCH
        name, category, all_hints = record.pop("name", None), record.pop("category", ""), _hints(record, hints)
        return [Entry(name or case.label, case, str(place), archs, 0, all_hints, category) for case in cases]

    def fill(self, suite: Suite, description: str) -> None:
        skipped = [f"skipped {count_of(count, 'record')} {why}" for why, count in self._skipped.items()]
        if not self._entries:
            raise NoGemm(
                one_line(
                    "; ".join([f"{self._file}: it has no GEMM", *skipped, *self._warnings, *self._notes]), limit=1000
                )
            )
        suite.description, suite.entries = description, list(self._entries.values())
        suite.notices += (one_line(notice, limit=1000) for notice in self._notices(skipped))

    def _notices(self, skipped: list[str]) -> Iterator[str]:
        yield from self._unknown.values()
        ignored = sorted(self._ignored.difference(_UNMENTIONED))
        for text in (*["ignored keys: " + ", ".join(ignored)] * bool(ignored), *skipped, *self._warnings, *self._notes):
            yield f"{self._file}: {text}"


@lru_cache(maxsize=256)
def _advice_on_function(function: str) -> str:
    return did_you_mean(function, ["matmul"]) or rocblas.advice_on(function)


@lru_cache(maxsize=256)
def _arch_filter(only: str, excepted: str) -> ArchFilter:
    return ArchFilter((), (), checked_pattern("gpu_arch", only), checked_pattern("gpu_arch_exclude", excepted))


def _hints(record: Record, given: dict[str, float]) -> Hints:
    hints = {hint: integer(key, record.pop(key)) for key, hint in _HINTS.items() if key in record}
    if hints.get("iters") == 0:  # a library's log has 0 here, because it timed nothing
        del hints["iters"]
        if hints.get("cold_iters") == 0:
            del hints["cold_iters"]
    return hints_of(**hints | given)
