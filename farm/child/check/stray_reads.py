"""Finds out whether a wrong output comes from reading the memory around the inputs.

The guards fill that memory with poison, which shows that something is wrong but not what. So after a failure the
`Checker` has the kernel launched again here, with zeros in that memory. If it is then right, the poison goes back one
region at a time.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from farm.child.check.full_reference import reference_blocks
from farm.child.check.guards import digest, poison, reset_output
from farm.child.check.operands import Operands, same_bits
from farm.child.check.regions import Region
from farm.child.check.tally import ErrorTally
from farm.gemm.dtypes import Format
from farm.gemm.interface import Numerics

_TURNS = 6  # a kernel that fails at random follows the poison so often less than once in 4,000 times


def find_stray_reads(operands: Operands, launch: Callable[[Operands], object], numerics: Numerics) -> tuple[str, ...]:
    """Return a phrase for each region whose poison spoils the output, or none if zeros do not cure it.

    The inputs' surroundings are left holding zeros.
    """
    right_output = None

    def launch_is_right() -> bool:
        nonlocal right_output
        reset_output(operands)
        launch(operands)
        if right_output is not None and same_bits(digest(operands.d), right_output):
            return True
        blocks = reference_blocks(operands, operands.d, numerics)
        if is_right := all(not ErrorTally(operands.problem).add_all([block]).wrong for block in blocks):
            right_output = digest(operands.d)
        return is_right

    regions = list(_regions(operands))
    for _, _, parts in regions:
        _clear(parts)
    if not launch_is_right():
        return ()

    def follows_the_poison(element: Format, parts: list[Region]) -> bool:
        poison(element, parts)
        is_spoilt = not launch_is_right()
        _clear(parts)
        return is_spoilt and launch_is_right()

    return tuple(
        phrase for phrase, element, parts in regions if all(follows_the_poison(element, parts) for _ in range(_TURNS))
    )


def blame_stray_reads(reads: tuple[str, ...], description: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a report that change once these reads are known to explain the wrong output."""
    looked = description["reason"]
    # A library may turn the poison into the very NaN that the output started as.
    effect, pattern = (
        text and text.replace("never written", "NaN or infinite") for text in (looked, description["pattern"])
    )
    reason = f"{'; '.join(reads)}: {effect}"
    return {"pattern": pattern, "reason": reason, "stray_reads": reads, "unexplained_reason": looked}


def _regions(operands: Operands) -> Iterator[tuple[str, Format, list[Region]]]:
    for name, buffer in operands.inputs.items():
        after = [Region(buffer.after)] if len(buffer.after) else []
        if buffer.padding or buffer.layout.ld > buffer.layout.rows:  # the last padding lies in the band after the data
            yield f"reads the padding of {name}", buffer.element, [*buffer.padding, *after]
        elif after:
            yield f"reads past the end of {name}", buffer.element, after
        yield f"reads before the start of {name}", buffer.element, [Region(buffer.before)]


def _clear(parts: list[Region]) -> None:
    for part in parts:
        part.fill(0)
