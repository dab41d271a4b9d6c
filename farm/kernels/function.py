"""Implements the kind of kernel that is a user's Python function, named as FILE.py:FUNCTION or MODULE:FUNCTION."""

import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

from farm.base.errors import Declined, InputError
from farm.gemm.case import Case
from farm.gemm.features import why_not_taken
from farm.gemm.interface import Gemm, Kernel, declare, declared_numerics, declared_prepare, declared_takes
from farm.gemm.problem import Problem
from farm.kernels.function_script import function_source
from farm.kernels.kind import Binder, KernelKind, ReproSource
from farm.kernels.sources import source_of, with_sources
from farm.kernels.spec import KernelSpec

_IF_IN_C = "; a library is named with its .so, as in ./libmine.so:my_gemm or cblas:libopenblas.so"
_TURN_COMPILING_OFF = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")


class FunctionKind(KernelKind):
    name = "function"
    usage = "FILE.py:FUNCTION, MODULE:FUNCTION"

    def parse(self, argument: str, *, runs_here: bool) -> KernelSpec | None:
        target, _, function = argument.rpartition(":")
        if not target or not function.isidentifier():
            return None
        path: Path | None
        if target.endswith(".py"):
            path = Path(target).expanduser().absolute()
            folder, module = path.parent, path.stem
        elif all(part.isidentifier() for part in target.split(".")):
            folder, module = Path.cwd(), target
            path = source_of(folder, module)
        else:
            raise InputError(f"kernel '{argument}': '{target}' is neither a .py file nor a module{_IF_IN_C}")
        spec = KernelSpec(name=f"{module}:{function}", kind=self.name, module=module, function=function)
        return spec if path is None else with_sources(spec, folder, path)

    def vet(self, spec: KernelSpec, *, runs_here: bool) -> None:
        assert spec.module
        if runs_here and spec.folder is None and importlib.util.find_spec(spec.module.partition(".")[0]) is None:
            raise InputError(f"kernel '{spec.name}': no module named '{spec.module}'{_IF_IN_C}")

    def refreshed(self, spec: KernelSpec, *, runs_here: bool) -> KernelSpec:
        """Read the files again, since the user has probably fixed them. If they are gone, keep the stored ones."""
        if spec.folder is None or spec.module is None:
            return spec
        folder, file_name = Path(spec.folder), f"{spec.module}.py"
        path = folder / file_name if file_name in spec.files else source_of(folder, spec.module)
        return with_sources(spec, folder, path) if path and path.is_file() else spec

    def load(self, spec: KernelSpec, *, on_gpu: bool, scratch_folder: Path | None = None) -> Binder:
        assert spec.module
        assert spec.function
        function = getattr(_import(spec, spec.module, scratch_folder), spec.function)
        if not callable(function):
            raise TypeError(f"{spec.name} is not a function")
        return user_binder(function)

    def why_held_back(self, spec: KernelSpec, loaded: Binder, case: Case) -> str | None:
        return why_not_taken(case, (*spec.takes, *declared_takes(loaded)))

    def why_fell_back(
        self, spec: KernelSpec, problem: Problem, names: Sequence[str] | None, warnings: Sequence[str], *, on_gpu: bool
    ) -> str | None:
        switch = switch_that_turns_compiling_off()
        return f"{switch}=1 turns torch.compile off" if switch and "torch._dynamo" in sys.modules else None

    def repro_source(self, spec: KernelSpec, problem: Problem, device_id: str, *, on_gpu: bool) -> ReproSource:
        return function_source(spec, problem, device_id)


def switch_that_turns_compiling_off() -> str | None:
    return next((name for name in _TURN_COMPILING_OFF if os.environ.get(name) == "1"), None)


def user_binder(function: Kernel) -> Binder:
    from farm.kernels.torch_path import Bound

    pid = os.getpid()

    def call(own: Kernel, gemm: Gemm) -> object:
        try:
            return own(gemm)
        except NotImplementedError as error:
            raise Declined(str(error)) from error
        finally:
            if os.getpid() != pid:  # a process that the kernel forked must not go on to run the checks
                os._exit(0)

    @declare(takes=declared_takes(function))  # for `why_held_back`, which sees only the binder
    def bind(gemm: Gemm, problem: Problem) -> Bound:
        gemm.case.unshare()  # a kernel may read `vars(gemm.case)`
        prepare = declared_prepare(function)
        return Bound(
            partial(call, function), numerics=declared_numerics(function), prepare=prepare and partial(call, prepare)
        )

    return bind


def _import(spec: KernelSpec, module: str, scratch_folder: Path | None) -> ModuleType:
    if spec.folder is None:
        return importlib.import_module(module)
    folder = Path(spec.folder)
    # Prefer the original folder if this machine has the same sources in it, since the kernel may read other files
    # there.
    if not all(_holds(folder / name, source) for name, source in spec.files.items()):
        folder = Path(tempfile.mkdtemp(dir=scratch_folder))
        for name, source in spec.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
    sys.path.insert(0, str(folder))
    if f"{module}.py" not in spec.files:
        return importlib.import_module(module)
    # Import the file by its path, because its name may be that of another module, such as `random.py`.
    found = importlib.util.spec_from_file_location(module, folder / f"{module}.py")
    assert found
    assert found.loader
    loaded = importlib.util.module_from_spec(found)
    sys.modules.setdefault(module, loaded)
    found.loader.exec_module(loaded)
    return loaded


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False
