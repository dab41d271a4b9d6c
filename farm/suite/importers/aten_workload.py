"""This module adds up a program's GEMM calls into the entries of a suite, for a capture and a profiler trace alike.

It also words the notes on what the suite leaves out, and on where a case differs from its calls.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from farm.base.frozen import complaint_text
from farm.base.text import count_of, one_line
from farm.gemm.case import Case
from farm.gemm.hints import Hints
from farm.suite.importers.aten_calls import Call, case_of
from farm.suite.importers.aten_tensors import NoCase
from farm.suite.tree import Entry

_MAX_NAMES = 3
_MAX_SIBLINGS = 4
_MAX_NOTES = 20


class AtenWorkload:
    def __init__(self, source: str) -> None:
        self._source = source
        self._callers: dict[Case, Counter[str]] = defaultdict(Counter)
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)
        self._left_out: dict[str, Counter[str]] = defaultdict(Counter)
        self._remarks: Counter[str] = Counter()

    def add(self, call: Call, count: int, caller: str = "") -> None:
        remarks: set[str] = set()
        try:
            self._callers[case_of(call, remarks.add)][caller] += count
        except NoCase as error:
            self.leave_out(str(error), call.operator, count)
        except ValueError as error:
            self.leave_out(f"fit no case ({complaint_text(error)})", call.operator, count)
        except (TypeError, LookupError, AttributeError):  # another version of PyTorch, or a damaged trace
            self.leave_out("had arguments that farm does not know", call.operator, count)
        else:
            self._remarks.update(dict.fromkeys(sorted(remarks), count))

    def leave_out(self, clause: str, operator: str, count: int) -> None:
        self._left_out[clause][operator] += count

    def remark(self, clause: str, count: int) -> None:
        self._remarks[clause] += count

    def add_unseen(self, kind: str, name: str, count: int) -> None:
        self._unseen[kind][name] += count

    def entries(self) -> list[Entry]:
        """Return an entry for each distinct case. The one with the most arithmetic in all its calls comes first."""
        entries = [
            Entry(
                _listed(_with_siblings_joined(callers)) or case.label,
                case,
                self._source,
                hints=Hints(calls=callers.total()),
            )
            for case, callers in self._callers.items()
        ]
        return sorted(entries, key=lambda one: (-one.case.flops * (one.hints.calls or 0), one.case.case_id))

    def notes(self) -> list[str]:
        notes = [one_line(note, limit=1000) for note in self._notes()]
        return notes[:_MAX_NOTES] + [f"{count_of(len(notes) - _MAX_NOTES, 'more note')}"] * (len(notes) > _MAX_NOTES)

    def _notes(self) -> Iterator[str]:
        for kind, names in sorted(self._unseen.items()):
            yield f"not in the suite: {kind} ({count_of(names.total(), 'call')} of {_listed(names)})"
        for clause, operators in sorted(self._left_out.items(), key=lambda item: -item[1].total()):
            yield f"not in the suite: {count_of(operators.total(), 'call')} of {_listed(operators)} that {clause}"
        for clause, count in sorted(self._remarks.items()):
            yield f"{count_of(count, 'call')} {clause}"


def _with_siblings_joined(callers: Counter[str]) -> Counter[str]:
    """Join the layers of one parent, so that `MLP.gate backward` and `MLP.up backward` read `MLP.gate/up backward`."""
    families: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for caller, count in callers.items():
        layer, space, direction = caller.partition(" ")
        parent, dot, child = layer.partition(".")
        families[parent + dot, space + direction][child] += count
    joined = Counter[str]()
    for (prefix, suffix), children in families.items():
        shown = sorted(children)[:_MAX_SIBLINGS] + ["..."] * (len(children) > _MAX_SIBLINGS)
        joined[prefix + "/".join(shown) + suffix] = children.total()
    return joined


def _listed(counts: Counter[str]) -> str:
    """Return the commonest few names in one phrase, or nothing if no call has a name."""
    names = sorted(filter(None, counts), key=lambda name: (-counts[name], name))
    rest = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + (rest or " and others" * bool(names and counts[""]))
