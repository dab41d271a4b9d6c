"""This module is the submitter's side of the Ray pool: it sends commands to the driver and relays its events.

Ray ends its driver without an exception when the head dies, and prints to the driver's output at will. The driver
(`farm.pool.ray.driver`) is therefore a separate process, and the process that owns the journal and the exit code
never imports Ray.
"""

import contextlib
import math
import os
import time
from collections.abc import Callable

import psutil
from pydantic import TypeAdapter, ValidationError

from farm.base.text import error_text, one_line
from farm.base.threads import start_thread
from farm.pool.process import LineProcess, ProcessExited
from farm.pool.protocol import Command, Emit, PoolEvent, RunTasks, Surveyed
from farm.pool.ray.target import RayTarget, StandInHome
from farm.record.events import Stopped
from farm.record.fleet import Fleet

CONNECT_TIMEOUT_S = 45.0
_SIMULATED_START_TIMEOUT_S = 600.0
_SHUTDOWN_TIMEOUT_S = 10.0
_parse_event: Callable[[bytes], PoolEvent] = TypeAdapter(PoolEvent).validator.validate_json


class RayPool:
    def __init__(self, target: RayTarget, emit: Emit) -> None:
        self._target = target
        self._emit = emit
        self._closing = False
        self._connected = self._surveyed = False
        self._home = StandInHome() if target.address is None else None
        environment = self._home.environment(os.environ) if self._home else os.environ
        self._driver = LineProcess("farm.pool.ray.driver", environment, own_session=True)
        self._driver.send(target.model_dump_json())
        self._relay = start_thread(self._relay_events, self._on_lost)

    def send(self, *commands: Command) -> None:
        """Send one line for each command.

        A `RunTasks` line starts with its slot and a tab, so that the driver can forward it without parsing it.
        """
        lines = [
            f"{command.slot}\t{command.model_dump_json(exclude_unset=True)}"
            if isinstance(command, RunTasks)
            else command.model_dump_json()  # in the settings, None is not the default: it turns timing off
            for command in commands
        ]
        if lines:
            self._driver.send("\n".join(lines))

    def close(self) -> None:
        self._closing = True
        # The driver cleans up when its input ends. The later steps deal with a driver that is stuck or already dead.
        self._driver.hang_up(_SHUTDOWN_TIMEOUT_S if self._connected or self._home else 0)
        kill_session(self._driver.pid)
        self._relay.join(_SHUTDOWN_TIMEOUT_S)
        self._driver.close()
        if self._home:
            self._home.remove()

    def _relay_events(self) -> None:
        # The driver's first line is empty, and says that it has reached the cluster.
        self._driver.receive(_SIMULATED_START_TIMEOUT_S if self._home else CONNECT_TIMEOUT_S)
        self._connected = True
        while True:
            event = _parse_event(self._driver.receive(math.inf))
            self._surveyed |= event.event == "surveyed"
            self._emit(event)

    def _on_lost(self, error: Exception) -> None:
        if self._closing:
            return
        where = self._target.where
        reason = one_line(f"{'lost' if self._connected else 'cannot reach'} {where}: {self._cause(error)}", limit=500)
        if not self._surveyed:
            self._emit(Surveyed(fleet=Fleet(where=where, problems=(reason,))))
        self._emit(Stopped(reason=reason))

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer; a host:port address works only from one of the cluster's own nodes"
        if isinstance(error, ProcessExited):
            cause = self._driver.last_words or f"the driver {error}"
            return f"its driver {error}, as it does when the head dies ({cause})" if self._connected else cause
        if isinstance(error, ValidationError):
            detail = error.errors()[0]
            field = ".".join(map(str, detail["loc"]))
            cause = one_line(f"{field}: {detail['msg']}", 120)  # it may list every event, and crowd out the advice
            return f"a node sent an event that this farm cannot read ({cause}); install the same farm on every node"
        return error_text(error)


def kill_session(leader_pid: int) -> None:
    """Kill every other process in the session that `leader_pid` leads.

    Killing a process group would miss Ray's workers, which make their own groups but stay in the session.
    """
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_S
    while (members := _live_members(leader_pid)) and time.monotonic() < deadline:
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.kill()
        time.sleep(0.05)


def _live_members(session_id: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == session_id:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
    return members
