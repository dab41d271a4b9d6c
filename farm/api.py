"""This module implements `farm.submit`, which turns Python arguments into a `Request` and hands it to `RunLauncher`."""

import inspect
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console

from farm.base.errors import ExitCode, InputError, suggest
from farm.gemm.interface import Kernel
from farm.launch.launcher import LaunchResult, RunLauncher
from farm.record.request import Request
from farm.report.console import plain_console
from farm.report.delivery import Delivery
from farm.results.summary.types import Summary
from farm.run.session import Interrupted

Name = str | os.PathLike[str]


def submit(
    suite: Name | Iterable[Name] = (),
    *,
    arch: str | Iterable[str] = (),
    kernel: str | Kernel | Iterable[str | Kernel] = (),
    pushgateway: str | None = None,
    upload: Name | None = None,
    notify: str | Iterable[str] = (),
    no_overlap: bool = False,
    progress: bool = False,
    **flags: Any,
) -> Summary:
    """Run suites as `farm submit` does, and return the summary, which is truthy only if the exit code is 0.

    `flags` are the command's flags, spelt with underscores: `out`, `workers`, `no_timing`, `timeout` (in seconds) and
    so on. With `hunt`, also in seconds, `suite` may be left out.

    A kernel that is given as a function must be at the top level of its file, because each child process imports that
    file. Where the command would exit with 2, this raises `farm.InputError`.
    """
    if "FARM_DEVICE_ID" in os.environ:
        raise InputError("farm.submit ran while a kernel was imported; put it under `if __name__ == '__main__':`")
    valid = Request.model_fields.keys() - {"suites", "archs", "kernels"}
    for name in flags.keys() - valid:
        raise InputError(f"unknown argument '{name}'; {suggest(name, sorted(valid))}")
    kernels = tuple(map(_kernel_argument, _as_tuple(kernel)))
    request = Request.of(
        suites=tuple(map(os.fspath, _as_tuple(suite))), archs=_as_tuple(arch), kernels=kernels, **flags
    )
    console = plain_console(stderr=True) if progress else Console(quiet=True)
    delivery = Delivery(pushgateway=pushgateway, upload=os.fspath(upload) if upload else None)
    try:
        result = _start(RunLauncher(console, delivery, no_overlap=no_overlap), request, _as_tuple(notify))
    except Interrupted as error:
        raise KeyboardInterrupt from error
    summary = result.summary
    assert summary is not None  # only a detached run has no summary
    if summary.exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return summary.model_copy(update={"notices": (*summary.notices, *result.undelivered)})


def _start(launcher: RunLauncher, request: Request, notify: Sequence[str]) -> LaunchResult:
    if not notify:
        return launcher.start(request)

    from farm.launch.notifier import Notifier  # imported late: Apprise is slow to load

    notifier = Notifier(notify, dict(request))
    try:
        notifier.check()
        result = launcher.start(request)
    except Exception as error:
        for problem in notifier.after_error(error):
            error.add_note(problem)
        raise
    assert result.summary is not None  # only a detached run has neither
    assert result.folder is not None
    return replace(result, undelivered=[*result.undelivered, *notifier.after_run(result.summary, result.folder)])


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | os.PathLike) or callable(value) else tuple(value)


def _kernel_argument(kernel: str | Kernel) -> str:
    if isinstance(kernel, str):
        return kernel
    module, name = inspect.getmodule(kernel), getattr(kernel, "__name__", "")
    file = getattr(module, "__file__", None)
    if module is None or not file or getattr(module, name, None) is not kernel:
        raise InputError("a kernel must be a function at the top level of a file, so that farm can import it")
    # A module of a package may import its neighbours, which works only if it is imported by name.
    return f"{module.__name__ if module.__package__ and module.__name__ != '__main__' else file}:{name}"
