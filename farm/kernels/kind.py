"""Defines what farm needs to know about a kind of kernel. `kinds.py` lists the kinds that there are.

The submitter and the supervisors call the first group of methods, so a kind's module must not import torch at its top.
Only a child calls the second group, and only `farm repro` the last.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from farm.gemm.case import Case
from farm.gemm.interface import Gemm, Numerics
from farm.gemm.problem import Problem
from farm.kernels.bound import Bound
from farm.kernels.spec import KernelSpec

# A loaded kernel. It is called once for each case, outside the timing, and returns what to launch.
Binder = Callable[[Gemm, Problem], Bound]


class ReproSource(NamedTuple):
    """The Python source that a kernel adds to a `farm repro` script."""

    setup: Sequence[str] = ()
    after_reference: Sequence[str] = ()
    before_launch: Sequence[str] = ()
    launch: Sequence[str] | None = None  # None means that the script repeats the calls of PyTorch's path
    declared: frozenset[str] = frozenset()  # the fields of `Numerics` that the script must read from its `numerics`
    not_carried: Sequence[str] = ()  # what the kernel needs besides the script
    numerics: Numerics = Numerics()  # those of `launch`, if they are known when the script is written


class KernelKind(ABC):
    name: str  # plans store this name, so it must never change
    usage: str  # how to name such a kernel in `--kernel`, for error messages
    # A library multiplies in the case's own type. Other code may build that type out of a faster one.
    may_emulate_its_type = True

    @abstractmethod
    def parse(self, argument: str, *, runs_here: bool) -> KernelSpec | None:
        """Return the kernel that a `--kernel` argument names, or None if the argument is not of this kind."""

    def vet(self, spec: KernelSpec, *, runs_here: bool) -> None:  # noqa: B027
        """Raise InputError if the kernel would not load. A build may find other files, so its child decides instead."""

    def refreshed(self, spec: KernelSpec, *, runs_here: bool) -> KernelSpec:
        """Return an earlier run's kernel as it is now, for `--rerun-failed`."""
        return spec

    def why_absent(self, spec: KernelSpec, arch: str) -> str | None:
        """Return why the kernel does not exist on an arch at all."""
        return None

    def why_unsupported(self, spec: KernelSpec, problem: Problem) -> str | None:
        """Return why the kernel cannot run a case that its arch could."""
        return None

    def may_judge_by_m_or_n(self, spec: KernelSpec, problem: Problem) -> bool:
        """Return whether `why_unsupported` may answer otherwise for a packed case with another m or n under 2^31.

        Where it cannot, planning asks once for a whole sweep.
        """
        return True

    def environment(self, spec: KernelSpec) -> dict[str, str]:
        """Return the variables that the kernel's child must start with."""
        return {}

    def extra_deadline_s(self, spec: KernelSpec, case: Case) -> float:
        """Return the time that the kernel needs beyond its launches, unless the user has set `--timeout`."""
        return 0.0

    def steer(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path) -> None:  # noqa: B027
        """Set PyTorch's switches for the kernel. The child calls this before its first GEMM."""

    @abstractmethod
    def load(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path | None = None) -> Binder: ...

    def why_held_back(self, spec: KernelSpec, loaded: Binder, case: Case) -> str | None:
        """Return why the kernel must not be shown this case: it is of a kind that the kernel has not asked for."""
        return None

    def traces_onednn(self, spec: KernelSpec, *, is_wanted: bool) -> bool:
        """Return whether to record oneDNN's kernels on a CPU. Doing so captures the kernel's standard output."""
        return False

    def why_fell_back(
        self, spec: KernelSpec, problem: Problem, names: Sequence[str] | None, warnings: Sequence[str], *, on_gpu: bool
    ) -> str | None:
        """Return why the work fell back to other code, or None. `names` are the device kernels, if they were traced."""
        return None

    @abstractmethod
    def repro_source(self, spec: KernelSpec, problem: Problem, device_id: str, *, on_gpu: bool) -> ReproSource: ...

    compiles = False  # whether binding compiles code, which then has a limit of its own in place of the case's deadline
