"""Lists the kinds of kernel, and asks the right one about a `--kernel` argument or a planned kernel.

To add a kind, write a module with a `KernelKind` and add it to `KINDS`.
"""

from collections.abc import Sequence

from farm.base.errors import InputError, suggest
from farm.kernels.blas_paths import PATHS, TORCH
from farm.kernels.builds import why_not_here
from farm.kernels.builtin import BuiltinKind
from farm.kernels.c.cblas import CblasKind
from farm.kernels.c.native import NativeKind
from farm.kernels.compile import CompileKind
from farm.kernels.function import FunctionKind
from farm.kernels.kind import KernelKind
from farm.kernels.spec import Build, KernelSpec

# An argument belongs to the first kind that recognises it.
KINDS: dict[str, KernelKind] = {
    kind.name: kind for kind in (CblasKind(), NativeKind(), FunctionKind(), CompileKind(), BuiltinKind())
}


def kind_of(spec: KernelSpec) -> KernelKind:
    return KINDS[spec.kind]


def find_kernels(arguments: Sequence[str], *, runs_here: bool, builds: Sequence[Build] = ()) -> tuple[KernelSpec, ...]:
    """Return the kernels that the arguments name. With `builds`, return each of them under each build."""
    kernels: dict[str, KernelSpec] = {}
    for argument in arguments or (TORCH,):
        found = (kind.parse(argument, runs_here=runs_here) for kind in KINDS.values())
        if (kernel := next(filter(None, found), None)) is None:
            usages = " or ".join(kind.usage for kind in KINDS.values())
            raise InputError(f"unknown kernel '{argument}': give {usages}; {suggest(argument, PATHS)}")
        if kernels.setdefault(kernel.name, kernel) != kernel:
            raise InputError(f"two different kernels are both named {kernel.name}; rename one file")
    found_kernels = [kernel.under(build) for kernel in kernels.values() for build in builds] or kernels.values()
    return tuple(_vetted(kernel, runs_here=runs_here) for kernel in found_kernels)


def refreshed(spec: KernelSpec, *, runs_here: bool) -> KernelSpec:
    """Return an earlier run's kernel as it is now."""
    return _vetted(kind_of(spec).refreshed(spec, runs_here=runs_here), runs_here=runs_here)


def require_settings_to_hold(spec: KernelSpec) -> None:
    """Raise InputError if the kernel would undo one of its build's settings, which would then go untested."""
    for key, needed in kind_of(spec).environment(spec).items():
        if (given := spec.build.environment.get(key, needed)) != needed:
            paths = [name for name, path in PATHS.items() if path.environment.get(key) == given]
            advice = f"; to test that, add --kernel {' or '.join(paths)} instead" * bool(paths)
            raise InputError(f"a build sets {key}={given}, but {spec.bare_name} always runs with {needed}{advice}")


def _vetted(spec: KernelSpec, *, runs_here: bool) -> KernelSpec:
    require_settings_to_hold(spec)
    if not spec.build.name:
        kind_of(spec).vet(spec, runs_here=runs_here)
    elif runs_here and (problem := why_not_here(spec.build)):
        raise InputError(problem)
    return spec


def build_to_start(spec: KernelSpec) -> Build:
    """Return the build that starts the kernel's child, with the variables that the kernel's kind needs added."""
    return Build(python=spec.build.python, environment=spec.build.environment | kind_of(spec).environment(spec))


def likely_build(argument: str) -> Build:
    """Guess the build for a `--kernel` argument that has not been checked yet, without reading any file."""
    spec = BuiltinKind().parse(argument, runs_here=True)
    return build_to_start(spec) if spec else Build()
