"""This module starts one of farm's modules as a process, and exchanges lines with it over two pipes.

`ChildFactory` starts children and their templates this way, and `RayPool` starts the Ray driver.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from farm.base.marks import NEW_TASK_MARK
from farm.base.text import printable
from farm.base.threads import start_thread

_TAIL_BYTES = 4000
_POLL_S = 0.2
_QUIET_S = 0.05
_REAP_S = 2.0  # a process stuck in a GPU driver may never die


class ProcessExited(Exception):
    """The process is gone. The message says how it ended, for example "was killed by SIGSEGV"."""


class _Started(Protocol):
    pid: int

    def poll(self) -> int | None: ...

    def wait(self, timeout: float) -> int | None: ...


class LineProcess:
    def __init__(
        self,
        module: str,
        environment: Mapping[str, str],
        *,
        python: str | None = None,
        own_session: bool = False,
        extra_fd: int | None = None,
        fork: Callable[[Sequence[int]], _Started | None] | None = None,
    ) -> None:
        """Start the module, unless `fork` returns a process for its request, reply and output pipes."""
        its_requests, requests = os.pipe()
        self._replies, its_replies = os.pipe()
        self._output, its_output = os.pipe()
        its_pipes = its_requests, its_replies, its_output
        passed = (its_requests, its_replies) if extra_fd is None else (its_requests, its_replies, extra_fd)
        forked = fork(its_pipes) if fork else None
        self.is_forked = forked is not None
        self._process: _Started = forked or subprocess.Popen(
            # Without -P, a file in the working folder could shadow a module.
            [python or sys.executable, "-P", "-m", module, str(os.getpid()), *map(str, passed)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=its_output,
            stderr=subprocess.STDOUT,
            pass_fds=passed,
            # A separate group or session keeps Ctrl-C from the process, and makes its descendants easy to find.
            start_new_session=own_session,
            process_group=None if own_session else 0,
        )
        for fd in its_pipes:
            os.close(fd)
        self.pid = self._process.pid
        self._requests = os.fdopen(requests, "wb")
        self._poller = select.poll()
        self._poller.register(self._replies, select.POLLIN)
        self._received = bytearray()
        self._tail = b""
        self._tail_is_due = threading.Event()
        self._closed = False
        # If nothing read its output, the process would block once the pipe was full.
        self._drain = start_thread(self._keep_tail, on_error=lambda error: self.kill())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def is_open(self) -> bool:
        """Return whether the process's id is still its own, which it may not be after `close`."""
        return not self._closed

    @property
    def output_tail(self) -> str:
        """Return the end of what the process has printed since it began its latest task."""
        return printable(self._tail.rpartition(NEW_TASK_MARK)[2].decode(errors="replace")).strip()

    @property
    def last_words(self) -> str:
        return self.output_tail.rpartition("\n")[2]

    def send(self, line: str) -> None:
        # If the process is gone, `receive` will say how.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(line.encode() + b"\n")
            self._requests.flush()

    def receive(self, timeout_s: float) -> bytes:
        """Return the next line. Raise `ProcessExited` if the process is gone, or `TimeoutError` if time runs out."""
        deadline, was_alive = time.monotonic() + timeout_s, True
        while (end := self._received.find(b"\n")) < 0:
            if self._poller.poll(1000 * max(0, min(_POLL_S, deadline - time.monotonic()))):
                if not (data := os.read(self._replies, 2**16)):
                    raise self.ending()
                self._received += data
            elif not was_alive:
                raise self.ending()
            # A forked descendant may keep the pipe open after the process dies, so check the process itself too.
            elif (was_alive := self.is_alive) and time.monotonic() >= deadline:
                raise TimeoutError
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return line

    def peek(self) -> bytearray | None:
        """Return the line that `receive` would, if it has been read already. It stays until `drop` is called."""
        return None if (end := self._received.find(b"\n")) < 0 else self._received[:end]

    def drop(self, line: bytearray) -> None:
        del self._received[: len(line) + 1]

    def hang_up(self, grace_s: float) -> None:
        """Close the request pipe, and wait up to `grace_s` for the process to exit by itself."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._wait(grace_s)

    def kill(self) -> None:
        """Kill the process and its process group. Any thread may call this."""
        self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if not self._closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def close(self) -> None:
        if not self._closed:
            self.kill()
            self._closed = True
            self._tail_is_due.set()
            self.hang_up(_REAP_S)
            self._drain.join(_POLL_S)
            os.close(self._replies)

    def _wait(self, timeout_s: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)

    def ending(self) -> ProcessExited:
        """Return an exception that says how the process ended. Call this only once it has died or closed its pipe."""
        self._tail_is_due.set()
        self._wait(5 * _REAP_S)  # an interpreter that has closed its files may still be unloading torch
        self._drain.join(_POLL_S)
        code = self._process.poll()
        if code is None:
            return ProcessExited("closed its pipe")
        if code >= 0:
            return ProcessExited(f"exited with code {code}")
        names = {member.value: member.name for member in signal.Signals}
        return ProcessExited(f"was killed by {names.get(-code, f'signal {-code}')}")

    def _keep_tail(self) -> None:
        with os.fdopen(self._output, "rb", buffering=0) as output:
            has_had_a_task = has_printed = False
            while data := output.read(2**16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]
                has_printed = has_printed or (has_had_a_task and bool(data.replace(NEW_TASK_MARK, b"")))
                has_had_a_task = has_had_a_task or NEW_TASK_MARK in data
                if has_had_a_task and not has_printed:  # or each task's mark would wake this thread
                    self._tail_is_due.wait(_QUIET_S)
