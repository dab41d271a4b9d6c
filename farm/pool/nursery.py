"""Where a supervisor's children come from: their environment, their scratch folder, and who cleans up after them."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from farm.model.paths import path_environment
from farm.pool import reaper
from farm.pool.process import LineProcess

_REAPER_TIMEOUT_S = 3.0


class Nursery:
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
        self._early: dict[str, LineProcess] = {}
        # Ray kills a worker's own children along with it, so there the reaper must not be one.
        command = [sys.executable, "-I", "-S", reaper.__file__, self.scratch_folder, *["detach"] * under_ray]
        self._reaper = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def start(self, kernel: str) -> LineProcess:
        """A child dies with the thread that started it, so that thread must outlive it."""
        return self._early.pop(kernel, None) or LineProcess(
            "farm.device.child", self._environment | path_environment(kernel)
        )

    def start_early(self, kernel: str) -> LineProcess:
        """The child that the next `start` returns."""
        child = self._early[kernel] = self.start(kernel)
        return child

    def abort(self) -> None:
        for child in self._early.values():
            child.kill()

    def close(self) -> None:
        while self._early:
            self._early.popitem()[1].close()
        if self._reaper.stdin and not self._reaper.stdin.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._reaper.communicate(timeout=_REAPER_TIMEOUT_S)
