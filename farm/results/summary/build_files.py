"""Checks, for the summary, that each build really ran with files from the places that it names.

The loader passes over a folder that lacks a library, and takes the machine's own copy. A build that failed to compile
would then be judged by code that is not its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from farm.kernels.builds import cannot_start, loader_places
from farm.kernels.spec import Build, KernelSpec
from farm.record.attempt import Verdict
from farm.record.ledger import Ledger
from farm.record.plan import Plan
from farm.results.summary.types import Result


def why_a_build_is_absent(plan: Plan, ledger: Ledger, arch: str, results: Sequence[Result]) -> str | None:
    """Return a sentence if one build loaded nothing from its places, although another did from its own."""
    unused = _unused_places(plan, ledger, arch, results)
    if any(_has_loaded(kernel, plan, ledger, arch) for kernel in plan.kernels):
        return next((f"{cannot_start(name)}it {_loaded_nothing(places)}" for name, places in unused.items()), None)
    return None


def builds_in_doubt(plan: Plan, ledger: Ledger, arch: str, results: Sequence[Result]) -> Iterator[str]:
    for name, places in _unused_places(plan, ledger, arch, results).items():
        yield f"on {arch}, build {name} {_loaded_nothing(places)}"


def mixed_files(ledger: Ledger) -> Iterator[str]:
    """Yield a notice for each file that was rebuilt during the run, or that differs from node to node."""
    for (arch, kernel), libraries in ledger.libraries.items():
        for path, count in Counter(path for path, _ in dict.fromkeys((one.path, one.id) for one in libraries)).items():
            if count > 1:
                yield f"{kernel} loaded {count} different files as {path} on {arch}, so its results are a mixture"


def _loaded_nothing(places: Sequence[str]) -> str:
    return f"loaded no library from {' or '.join(places)}, and so ran with the machine's own"


def _unused_places(plan: Plan, ledger: Ledger, arch: str, results: Sequence[Result]) -> dict[str, list[str]]:
    """Return the places of each build, by its name, under which no kernel loaded anything from them."""
    unused = {}
    for name in dict.fromkeys(kernel.build.name for kernel in plan.kernels if kernel.build.environment):
        kernels = {kernel.name: kernel for kernel in plan.kernels if kernel.build.name == name}
        # A library may be loaded on its first use, and a process that dies in it never says so.
        has_died = any(one.kernel in kernels and one.verdict in (Verdict.CRASHED, Verdict.TIMEOUT) for one in results)
        has_started = any(ledger.libraries.get((arch, kernel)) for kernel in kernels)
        if has_started and not has_died and not any(_has_loaded(one, plan, ledger, arch) for one in kernels.values()):
            unused[name] = _own_places(next(iter(kernels.values())).build, plan)
    return {name: places for name, places in unused.items() if places}


def _has_loaded(kernel: KernelSpec, plan: Plan, ledger: Ledger, arch: str) -> bool:
    places = _own_places(kernel.build, plan)
    return any(one.found_in in places for one in ledger.libraries.get((arch, kernel.name), ()))


def _own_places(build: Build, plan: Plan) -> list[str]:
    """Return the build's places, without those that it shares with a build that has others."""
    places = loader_places(build)
    others = (other for kernel in plan.kernels if (other := loader_places(kernel.build)) != places)
    shared = {place for other in others for place in other}
    return [place for place in places if place not in shared]
