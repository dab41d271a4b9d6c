"""This module is a supervisor's side of a template: a process that has imported torch, and forks children on request.

`ChildFactory` keeps one for each build whose child has had to be replaced. `farm/child/template.py` is the other side.
Only a process's parent can learn how it ended, so the template is asked for that too.
"""

import signal
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from farm.base.marks import FORK
from farm.pool.process import LineProcess, ProcessExited

_TIMEOUT_S = 120.0  # the first answer waits for torch to be imported
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.0005, 0.05


class Template:
    def __init__(self, module: str, environment: Mapping[str, str], python: str | None) -> None:
        self._socket, its_socket = socket.socketpair()
        with its_socket:
            self.process = LineProcess(module, environment, python=python, extra_fd=its_socket.fileno())
        self.has_forked = self.is_gone = False

    def fork(self, pipes: Sequence[int]) -> "ForkedChild | None":
        """Fork a child that has these pipes. Return None if the template is gone, or has found it unsafe."""
        with suppress(OSError):  # if the template is gone, asking will show it
            socket.send_fds(self._socket, [b"\0"], pipes)
        if (pid := self._ask(FORK)) is None:
            return None
        self.has_forked = True
        return ForkedChild(int(pid), self)

    def exit_code_of(self, pid: int) -> int | None:
        if (code := self._ask(str(pid))) is None:
            return -signal.SIGKILL  # Linux kills a template's children along with it
        return int(code) if code else None

    def close(self) -> None:
        self.is_gone = True
        self.process.close()
        self._socket.close()

    def _ask(self, request: str) -> bytes | None:
        if not self.is_gone:
            self.process.send(request)
            with suppress(ProcessExited, TimeoutError):
                return self.process.receive(_TIMEOUT_S)
            self.close()
        return None


class ForkedChild:
    """This is as much of `subprocess.Popen` as `LineProcess` needs, for a child of a template."""

    def __init__(self, pid: int, template: Template) -> None:
        self.pid = pid
        self._template = template
        self._exit_code: int | None = None

    def poll(self) -> int | None:
        if self._exit_code is None:
            self._exit_code = self._template.exit_code_of(self.pid)
        return self._exit_code

    def wait(self, timeout: float) -> int | None:
        deadline, pause_s = time.monotonic() + timeout, _FIRST_PAUSE_S
        while self.poll() is None and time.monotonic() < deadline:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return self._exit_code
