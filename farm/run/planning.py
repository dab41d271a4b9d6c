"""Chooses the archs of a run and lists each arch's cases. submission.py calls it to make the plan."""

from collections.abc import Callable, Sequence

from farm.gemm.archs import CPU, is_arch, known_members, selects
from farm.gemm.capacity import Capacity
from farm.gemm.case import Case
from farm.kernels.capability import Capability, why_beyond_a_stand_in, why_unsupported
from farm.kernels.spec import KernelSpec
from farm.record.fleet import ANY_GPU, Fleet
from farm.record.naming import stored_name
from farm.record.plan import ArchPlan, PlannedCase
from farm.suite.tree import Suite, together


def choose_archs(selectors: Sequence[str], fleet: Fleet) -> list[str]:
    """Return the archs to plan for. A selector that matches nothing is kept, so that its cases show as not run."""
    if not selectors:
        gpus = [arch for arch in fleet.archs if arch != CPU]
        # A GPU that is there but unusable must not turn into a green run on the CPU.
        return gpus or ([CPU] if CPU in fleet.archs and not fleet.problems else [ANY_GPU])
    chosen: list[str] = []
    for selector in selectors:
        chosen += [arch for arch in fleet.archs if selects(selector, arch)] or [selector]
    return list(dict.fromkeys(chosen))


def plan_arch(
    suites: Sequence[Suite],
    arch: str,
    kernels: Sequence[KernelSpec],
    *,
    stand_in: bool = False,
    capacity: Capacity | None = None,
) -> ArchPlan:
    """List the suites' cases for one arch, each with the suites that hold it and the kernels that cannot run it.

    `stand_in` says that a CPU simulates the arch, which limits how large a case may be. So does `capacity`, which
    only a dry run gives, because in a real run each device judges by its own memory.
    """
    # A family of which no member is present gets the cases of its flagship.
    member = arch if is_arch(arch) else next(iter(known_members(arch)), None)
    everything = together(suites)
    parts = list(everything.parts(member))[:-1]
    membership = _membership(parts, member) if parts[1:] else {}
    every_part = tuple(part.name for part in parts)
    unsupported = _judge(member, kernels, stand_in, capacity)
    entries = list(everything.entries_for(member).values())
    cases = tuple(
        PlannedCase(
            stored_name(entry),
            entry.case,
            entry.source,
            membership.get(entry.case.case_id, every_part),
            unsupported(entry.case),
            entry.round,
            entry.hints,
        )
        for entry in entries
    )
    return ArchPlan(arch=arch, cases=cases)


def _membership(parts: Sequence[Suite], arch: str | None) -> dict[str, tuple[str, ...]]:
    """Return the names of the suites that hold each case, by its id. Equal tuples of names are one object."""
    membership: dict[str, tuple[str, ...]] = {}
    for part in parts:
        extended: dict[tuple[str, ...], tuple[str, ...]] = {}
        for entry in part.mentions(arch):
            if (names := membership.get(entry.case.case_id, ()))[-1:] != (part.name,):
                membership[entry.case.case_id] = extended.setdefault(names, (*names, part.name))
    return membership


def suite_notices(suites: Sequence[Suite]) -> list[str]:
    parts = together(suites).parts(None)
    return list(dict.fromkeys(notice for part in parts for notice in part.notices))


def _judge(
    arch: str | None, kernels: Sequence[KernelSpec], stand_in: bool, capacity: Capacity | None
) -> Callable[[Case], dict[str, str]]:
    """Return a function that says, by kernel, why a case cannot run."""
    if arch is None:
        return lambda case: {kernel.name: why for kernel in kernels if (why := why_unsupported(case, None, kernel))}
    capabilities = [(kernel.name, Capability(arch, kernel)) for kernel in kernels]
    why_too_large = why_beyond_a_stand_in if stand_in else capacity.why_too_small if capacity else None
    shared: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}  # a million cases have a few answers

    def unsupported(case: Case) -> dict[str, str]:
        too_large = why_too_large(case) if why_too_large else None
        reasons: tuple[tuple[str, str], ...] = ()
        for name, capability in capabilities:
            if why := capability.why_unsupported(case) or too_large:
                reasons += ((name, why),)
        return shared[reasons] if reasons in shared else shared.setdefault(reasons, dict(reasons))

    return unsupported
