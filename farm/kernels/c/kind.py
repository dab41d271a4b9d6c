"""Holds what the two kinds of kernel in a shared library have in common."""

from abc import ABC
from contextlib import suppress
from pathlib import Path

from farm.base.errors import InputError
from farm.gemm.case import Case
from farm.kernels.builds import loader_places
from farm.kernels.c.library import location_of, with_library
from farm.kernels.c.opening import THREAD_VARIABLES, keep_to, open_library
from farm.kernels.c.vetting import why_unusable
from farm.kernels.kind import KernelKind
from farm.kernels.spec import KernelSpec

_STOP_FLUSHING = "torch.set_flush_denormal(False)  # the library may have turned this on"


class LibraryKind(KernelKind, ABC):
    def vet(self, spec: KernelSpec, *, runs_here: bool) -> None:
        if problem := why_unusable(spec, runs_here=runs_here):
            raise InputError(f"kernel {spec.name}: {problem}")

    def refreshed(self, spec: KernelSpec, *, runs_here: bool) -> KernelSpec:
        """Read the library again, since the user has probably rebuilt it. If it is gone, keep the stored one."""
        if spec.folder and not Path(location_of(spec)).is_file():
            return spec
        return with_library(spec, location_of(spec), runs_here=runs_here)

    def steer(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path) -> None:
        import torch

        if not on_gpu:
            keep_to(torch.get_num_threads())


def opening_lines(spec: KernelSpec) -> list[str]:
    """Return the lines of a repro script that open the library as a child does."""
    path, places = location_of(spec), loader_places(spec.build)
    if spec.folder is None and not any(Path(place, path).exists() for place in places):
        with suppress(OSError):  # it may be on other machines only
            name = open_library(spec, None)._name
            # This process lacks the build's settings, so the name that it finds may be of the machine's library alone.
            path = name if not places or any(Path(place, name).exists() for place in places) else path
    return [
        f"for name in {THREAD_VARIABLES!r}:",
        "    os.environ[name] = str(torch.get_num_threads())",
        f"path = os.path.abspath(sys.argv[1]) if sys.argv[1:] else {path!r}",
        "library = ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_DEEPBIND)",
        _STOP_FLUSHING,
    ]


def stop_flushing(case: Case) -> list[str]:
    """Return the line that a script needs after the call, if the output may hold subnormal numbers."""
    return [_STOP_FLUSHING] * case.has_extreme_inputs


def not_carried(spec: KernelSpec) -> list[str]:
    return [f"{location_of(spec)}, for which it takes another path as its argument"]
