"""This module starts a supervisor's children, and gives them their environment and their scratch folder.

A pool hands one `ChildFactory` to each supervisor. The factory also keeps the templates that replacements are
forked from, and starts the reaper that cleans up after the children.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import farm
from farm.pool import reaper
from farm.pool.process import LineProcess
from farm.pool.template import ForkedChild, Template

_MODULE = "farm.child.main"
_REAPER_TIMEOUT_S = 3.0


class Build(Protocol):
    """This is as much of a kernel's build as starting a child takes."""

    @property
    def python(self) -> str | None: ...

    @property
    def environment(self) -> dict[str, str]: ...


def _key_of(build: Build) -> Hashable:
    return build.python, frozenset(build.environment.items())


class ChildFactory:
    def __init__(self, device_mask: Mapping[str, str] | None = None, *, under_ray: bool = False) -> None:
        self.scratch_folder = tempfile.mkdtemp(prefix="farm-kernels-")
        self._environment = {
            "THP_MEM_ALLOC_ENABLE": "1",  # huge pages make large buffers several times quicker to fault in
            **os.environ,
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin against the kernel's while it is timed
            "PYTHONUNBUFFERED": "1",
            reaper.MARK_VARIABLE: self.scratch_folder,
            **(device_mask or {}),
        }
        self._early: LineProcess | None = None
        self._early_key: Hashable = None
        self._templates: dict[Hashable, Template] = {}  # by build
        self._may_fork = sys.platform == "linux"  # the system libraries of macOS do not survive a fork
        # Ray kills a worker's child processes along with the worker, so under Ray the reaper must detach itself.
        command = [sys.executable, "-I", "-S", reaper.__file__, self.scratch_folder, *["detach"] * under_ray]
        self._reaper = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def start(self, build: Build, *, may_fork: bool = False) -> LineProcess:
        """Start a child. It dies with the thread that started it or its template, so that thread must outlive it.

        With `may_fork`, the child is forked from its build's template if possible. The first such call starts the
        template and waits for it, so that its import of torch never competes with a case that is being timed.
        """
        if self._early and _key_of(build) == self._early_key:
            child, self._early = self._early, None
            return child
        fork = partial(self._fork, build) if may_fork and self._may_fork else None
        return LineProcess(_MODULE, self._environment_of(build), python=build.python, fork=fork)

    def start_early(self, build: Build) -> LineProcess:
        """Start the child that `start` will return the next time that it is asked for this build."""
        child = self.start(build)
        self._close_early()
        self._early, self._early_key = child, _key_of(build)
        return child

    def stop_forking(self) -> None:
        """Start every later child the ordinary way. The templates stay, since their children would die with them."""
        self._may_fork = False

    def abort(self) -> None:
        """Kill the processes that the factory holds, so that nothing waits for them. Any thread may call this."""
        self.stop_forking()
        if child := self._early:
            child.kill()
        for template in list(self._templates.values()):
            template.process.kill()

    def close(self) -> None:
        self._close_early()
        for template in self._templates.values():
            template.close()
        if self._reaper.stdin and not self._reaper.stdin.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._reaper.communicate(timeout=_REAPER_TIMEOUT_S)

    def _environment_of(self, build: Build) -> dict[str, str]:
        """Return a child's variables. A build's own Python is lent this farm, so that both run the same checks."""
        environment = self._environment | build.environment
        if build.python:
            (lent := Path(self.scratch_folder, "lent")).mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                (lent / "farm").symlink_to(Path(farm.__file__).parent)
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, (str(lent), environment.get("PYTHONPATH"))))
        return environment

    def _fork(self, build: Build, pipes: Sequence[int]) -> ForkedChild | None:
        template = self._templates.get(key := _key_of(build))
        # A template that was killed is replaced, but one that never forked would only fail again.
        if template is None or (template.is_gone and template.has_forked):
            template = self._templates[key] = Template(_MODULE, self._environment_of(build), build.python)
        return template.fork(pipes) if self._may_fork else None

    def _close_early(self) -> None:
        child, self._early = self._early, None
        if child:
            child.close()
