"""This module is the pool for one machine. It runs a supervisor in a thread for each device.

`PoolTarget` opens it for a run that names no cluster. It does not use Ray, and opens no socket.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue

from farm.base.text import error_text
from farm.base.threads import Thread, start_thread
from farm.gemm.archs import CPU
from farm.pool.child_factory import ChildFactory
from farm.pool.head_start import unmasked_factory, usable_cores
from farm.pool.process import LineProcess
from farm.pool.protocol import Command, Emit, Open, Retire, RunTasks, Survey, Surveyed
from farm.pool.supervisor import Supervisor, why_unusable
from farm.pool.survey import ask_for_gpus, device_mask
from farm.record.events import ArchUnavailable, DeviceLost, DeviceReady, DevicesSettled, Stopped
from farm.record.fleet import THIS_MACHINE, DeviceRequest, Fleet, GpuSurvey, Node, host_name

_CLOSE_TIMEOUT_S = 5.0

_Spare = tuple[DeviceRequest, dict[str, str]]  # a device not yet in use, and the variables that hide the other GPUs


@dataclass
class _Slot:
    arch: str
    supervisor: Supervisor
    inbox: SimpleQueue[RunTasks | None] = field(default_factory=SimpleQueue)
    is_ready: bool = False
    is_over: bool = False


class LocalPool:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._survey = Survey()
        self._gpus = GpuSurvey()
        # The scout is the child that lists the GPUs. It may then serve the first device, which saves a torch import.
        self._scouts_factory: ChildFactory | None = None
        self._fleet = Fleet(where=THIS_MACHINE)
        self._spares: dict[str, list[_Spare]] = {}
        self._slots: list[_Slot] = []
        self._threads: list[Thread] = []
        self._lock = threading.RLock()

    def send(self, *commands: Command) -> None:
        with self._lock:
            for command in commands:
                self._obey(command)

    def _obey(self, command: Command) -> None:
        if isinstance(command, Survey):
            self._survey, scout = command, None
            if command.selectors != (CPU,):
                self._scouts_factory = unmasked_factory()
                scout = self._scouts_factory.start_early(command.first_build)
            self._threads.append(start_thread(partial(self._look_around, scout), self._on_failed_survey))
        elif isinstance(command, Open):
            self._open(command)
        elif isinstance(command, RunTasks):
            self._slots[command.slot].inbox.put(command)
        elif isinstance(command, Retire):
            self._give_up(self._slots[command.slot], command.reason)
        else:
            self._end([slot for slot in self._slots if slot.arch == command.arch])

    def close(self) -> None:
        with self._lock:
            self._end(self._slots)
            if self._scouts_factory:
                self._scouts_factory.abort()
        for thread in self._threads:
            thread.join(_CLOSE_TIMEOUT_S)
        self._dismiss_scout()

    def _dismiss_scout(self) -> None:
        if self._scouts_factory:
            self._scouts_factory.close()
            self._scouts_factory = None

    def _look_around(self, scout: LineProcess | None) -> None:
        if scout:
            self._gpus = ask_for_gpus(scout)
        counts = {**Counter(self._gpus.archs), CPU: usable_cores()}
        nodes = (Node(host=host_name(), arch=arch, devices=count, found_by="probe") for arch, count in counts.items())
        problems = (self._gpus.problem,) if self._gpus.problem else ()
        self._fleet = Fleet(where=THIS_MACHINE, nodes=tuple(nodes), problems=problems).only(self._survey.hosts)
        self._emit(Surveyed(fleet=self._fleet))

    def _on_failed_survey(self, error: Exception) -> None:
        self._fleet = Fleet(where=THIS_MACHINE, problems=(f"its devices could not be listed: {error_text(error)}",))
        self._emit(Surveyed(fleet=self._fleet))

    def _stop_the_run(self, error: Exception) -> None:
        self._emit(Stopped(reason=f"a device's thread failed: {error_text(error)}"))

    def _open(self, command: Open) -> None:
        self._command = command
        if len(self._gpus.archs) > 1 or self._gpus.problem:  # a child must see only its own GPU
            self._dismiss_scout()
        for arch, wanted in command.devices_by_arch.items():
            self._spares[arch] = list(self._devices(arch)) if arch in self._fleet.archs else []
            if not self._spares[arch]:
                self._emit(ArchUnavailable(arch=arch, reason=self._fleet.why_absent(arch)))
            for _ in range(min(wanted, self._survey.workers or wanted, len(self._spares[arch]))):
                self._start_spare(arch)

    def _devices(self, arch: str) -> Iterator[_Spare]:
        if arch == CPU:
            shares = self._survey.workers or 1
            for share in range(shares):
                yield DeviceRequest(arch=CPU, share=share, threads=max(1, usable_cores() // shares)), {}
        for index, found in enumerate(self._gpus.archs):
            if found == arch:
                is_shared = self._gpus.addresses.count(self._gpus.addresses[index]) > 1
                request = DeviceRequest(arch=arch, partition=str(index) if is_shared else None)
                yield request, device_mask(index, arch, os.environ)

    def _start_spare(self, arch: str) -> None:
        request, mask = self._spares[arch].pop(0)
        factory = self._scouts_factory or (ChildFactory(mask) if mask else unmasked_factory())
        self._scouts_factory = None
        self._slots.append(_Slot(arch, Supervisor(request, self._command.kernels, self._command.settings, factory)))
        self._threads.append(start_thread(partial(self._serve, len(self._slots) - 1), self._stop_the_run))

    def _serve(self, number: int) -> None:
        slot, where = self._slots[number], host_name()
        try:
            device = slot.supervisor.start()
            with self._lock:
                slot.is_ready, where = True, device.id
                self._emit(DeviceReady(slot=number, device=device))
                self._tell_if_settled(slot.arch)
            for event in slot.supervisor.serve(slot.inbox):
                with self._lock:
                    if not slot.is_over:  # once the slot is over, a failure only shows that the pool killed the child
                        self._emit(event)
        except Exception as error:  # any error counts as a lost device, so that the other devices take its cases
            reason = why_unusable(error)
            with self._lock:
                if not slot.is_over:
                    self._emit(DeviceLost(slot=number, arch=slot.arch, where=where, reason=reason))
                    self._give_up(slot, reason)
        finally:
            slot.supervisor.close()

    def _give_up(self, slot: _Slot, reason: str) -> None:
        if slot.is_over:
            return
        self._end([slot])
        if self._spares[slot.arch]:
            self._start_spare(slot.arch)
        elif all(other.is_over for other in self._slots if other.arch == slot.arch):
            self._emit(ArchUnavailable(arch=slot.arch, reason=f"no {slot.arch} device is usable: {reason}"))
        self._tell_if_settled(slot.arch)

    def _tell_if_settled(self, arch: str) -> None:
        if all(slot.is_ready or slot.is_over for slot in self._slots if slot.arch == arch):
            self._emit(DevicesSettled(arch=arch))

    def _end(self, slots: list[_Slot]) -> None:
        for slot in slots:
            slot.is_over = True
            slot.inbox.put(None)
            slot.supervisor.abort()
