"""The pool for one machine: a thread per device, each with a supervisor. No Ray, and no socket."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from queue import SimpleQueue

from farm.model.archs import CPU
from farm.model.events import ArchUnavailable, Attempted, DeviceLost, DeviceReady
from farm.model.fleet import THIS_MACHINE, DeviceRequest, Fleet, GpuSurvey, Node, host_name
from farm.pool.protocol import Command, Emit, Open, Run, Survey, Surveyed
from farm.pool.supervisor import DeviceUnusable, Supervisor
from farm.pool.survey import device_mask, survey_gpus

_CLOSE_TIMEOUT_S = 5.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class _Slot:
    arch: str
    supervisor: Supervisor
    inbox: SimpleQueue[Run | None] = field(default_factory=SimpleQueue)
    lost: bool = False


class LocalPool:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._survey = Survey()
        self._gpus = GpuSurvey()
        self._fleet = Fleet(where=THIS_MACHINE)
        self._slots: list[_Slot] = []
        self._threads: list[threading.Thread] = []
        self._losing = threading.Lock()

    def send(self, command: Command) -> None:
        if isinstance(command, Survey):
            self._survey = command
            threading.Thread(target=self._look_around, daemon=True).start()
        elif isinstance(command, Open):
            self._open(command)
        elif isinstance(command, Run):
            self._slots[command.slot].inbox.put(command)
        else:
            self._release([slot for slot in self._slots if slot.arch == command.arch])

    def close(self) -> None:
        self._release(self._slots)
        for thread in self._threads:
            thread.join(_CLOSE_TIMEOUT_S)

    def _look_around(self) -> None:
        if self._survey.selectors != (CPU,):
            self._gpus = survey_gpus()
        counts = {**Counter(self._gpus.archs), CPU: usable_cores()}
        nodes = (Node(host=host_name(), arch=arch, devices=n, found_by="probe") for arch, n in counts.items())
        problems = (self._gpus.problem,) if self._gpus.problem else ()
        self._fleet = Fleet(where=self._fleet.where, nodes=tuple(nodes), problems=problems)
        self._emit(Surveyed(fleet=self._fleet))

    def _open(self, command: Open) -> None:
        for arch, cases in command.cases_by_arch.items():
            devices = list(self._devices(arch))[:cases]
            if not devices:
                self._emit(ArchUnavailable(arch=arch, reason=self._fleet.why_absent(arch)))
            for request, mask in devices:
                self._slots.append(_Slot(arch, Supervisor(request, command.kernels, command.settings, mask)))
        for number in range(len(self._slots)):
            self._threads.append(threading.Thread(target=self._serve, args=(number,), daemon=True))
            self._threads[-1].start()

    def _devices(self, arch: str) -> Iterator[tuple[DeviceRequest, dict[str, str]]]:
        workers = self._survey.workers
        if arch == CPU:
            shares = workers or 1
            for share in range(shares):
                yield DeviceRequest(arch=CPU, share=share, threads=max(1, usable_cores() // shares)), {}
        else:
            for index in [index for index, found in enumerate(self._gpus.archs) if found == arch][:workers]:
                yield DeviceRequest(arch=arch), device_mask(index, arch, os.environ)

    def _serve(self, number: int) -> None:
        slot = self._slots[number]
        try:
            self._emit(DeviceReady(slot=number, device=slot.supervisor.start()))
            while run := slot.inbox.get():
                self._emit(Attempted(slot=number, attempts=slot.supervisor.run(run.case, run.kernels)))
        except DeviceUnusable as error:
            self._lose(number, str(error))
        except Exception as error:  # a thread that died in silence would hang the run
            self._lose(number, f"{type(error).__name__}: {error}")
        finally:
            slot.supervisor.close()

    def _lose(self, number: int, reason: str) -> None:
        slot = self._slots[number]
        with self._losing:
            if slot.lost:
                return
            slot.lost = True
            self._emit(DeviceLost(slot=number, arch=slot.arch, where=host_name(), reason=reason))
            if all(other.lost for other in self._slots if other.arch == slot.arch):
                self._emit(ArchUnavailable(arch=slot.arch, reason=f"no {slot.arch} device is usable: {reason}"))

    def _release(self, slots: list[_Slot]) -> None:
        for slot in slots:
            slot.lost = True  # its death is no news
            slot.inbox.put(None)
            slot.supervisor.abort()
