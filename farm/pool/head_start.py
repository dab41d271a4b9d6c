"""This module starts children early, so that they import torch while the submitter is still reading its input.

`farm submit` starts them, and the local pool takes them over. A child touches no device and loads no kernel until a
supervisor greets it, so bad input leaves nothing of the child behind. Whatever this module imports delays every run,
so it must not load pydantic.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace

from farm.base.defaults import BUILTIN_ENVIRONMENT, LOCAL
from farm.gemm.archs import CPU
from farm.pool.child_factory import Build, ChildFactory
from farm.pool.jobs_address import address_in_force

_waiting: list[ChildFactory] = []


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def head_start(
    address: str | None, archs: Sequence[str], kernels: Sequence[str], workers: int | None
) -> AbstractContextManager[None]:
    """Return a context that starts a local run's children early, going by flags that are not yet validated.

    GPUs must be listed before they are shared out, so only one child starts early unless the run is on the CPU alone.
    """
    count = min(workers or 1, usable_cores()) if tuple(archs) == (CPU,) else 1
    build: Build = SimpleNamespace(python=None, environment=BUILTIN_ENVIRONMENT)
    if kernels:
        from farm.kernels.kinds import likely_build

        build = likely_build(kernels[0])
    return children_waiting(count if address_in_force(address) == LOCAL else 0, build)


@contextmanager
def children_waiting(count: int, build: Build) -> Iterator[None]:
    try:
        for _ in range(count):
            _waiting.append(ChildFactory())
            _waiting[-1].start_early(build)
        yield
    finally:
        while _waiting:
            _waiting.pop().close()


def unmasked_factory() -> ChildFactory:
    """Return a factory with no device mask, preferring one whose child has already been started."""
    return _waiting.pop(0) if _waiting else ChildFactory()
