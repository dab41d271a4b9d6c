"""The driver's supervisor actors: keeps one on every device that the run should have, as nodes come and go.

Ray's own restarts and retries are off. When an actor dies, this reports the loss and asks for another;
what becomes of its case is the scheduler's decision.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import ray
from pydantic import TypeAdapter

from farm.model.archs import is_arch, selects
from farm.model.events import ArchUnavailable, DeviceLost, DeviceReady, Event, Notice
from farm.model.fleet import Fleet
from farm.model.version import VERSION
from farm.pool.placement import Placement, autoscaler_demand, placements
from farm.pool.protocol import Emit, Open, Run, Survey
from farm.pool.ray_actor import SupervisorActor
from farm.pool.ray_nodes import cause_of

_MAX_FAILED_STARTS_PER_DEVICE = 3
_PATIENCE_S = 60.0
_CLOSE_TIMEOUT_S = 0.5
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def spawn(placement: Placement) -> Any:
    options = {"num_gpus": placement.gpus, "num_cpus": placement.cpus, "max_restarts": 0}
    return ray.remote(SupervisorActor).options(**options, label_selector=dict(placement.label_selector)).remote()


class Demand:
    """Pending actors, which are how an autoscaler learns that nodes are wanted."""

    def __init__(self, survey: Survey) -> None:
        self._workers = survey.workers or 1
        self._deadline = time.monotonic() + survey.wait_for_nodes_s
        self._actors: dict[str, list[Any]] = {}

    def awaits(self, selector: str, fleet: Fleet) -> bool:
        """Whether `selector` has no node yet and still may get one."""
        if time.monotonic() >= self._deadline or any(selects(selector, arch) for arch in fleet.archs):
            for actor in self._actors.pop(selector, []):
                ray.kill(actor)
            return False
        if selector not in self._actors and (placement := autoscaler_demand(selector)):
            self._actors[selector] = [spawn(placement) for _ in range(self._workers)]
        return True


@dataclass
class _Slot:
    placement: Placement
    actor: Any
    where: str = ""  # the device's id, once it is ready
    # A refused device's actor stays, or Ray would hand out the same GPU again.
    refused: bool = False


class Actors:
    def __init__(
        self,
        survey: Survey,
        command: Open,
        demand: Demand,
        emit: Emit,
        later: Callable[[Callable[[], None]], None],
    ) -> None:
        """`later` queues a call for the driver's own thread, since Ray reports on another."""
        self._survey, self._demand, self._emit, self._later = survey, demand, emit, later
        self._open_json = command.model_dump_json()
        self._cases_by_arch = dict(command.cases_by_arch)
        self._slots: dict[int, _Slot] = {}
        self._numbers = count()
        self._failed_starts: Counter[Placement] = Counter()
        self._last_loss: dict[str, str] = {}
        self._impatient_at = dict.fromkeys(self._cases_by_arch, time.monotonic() + _PATIENCE_S)

    def reconcile(self, fleet: Fleet, *, is_probing: bool) -> None:
        for arch in list(self._cases_by_arch):
            self._match(arch, fleet)
            may_come = (is_arch(arch) and self._demand.awaits(arch, fleet)) or is_probing
            if not may_come and all(slot.refused for slot in self._of(arch).values()):
                loss = self._last_loss.get(arch)
                reason = f"no {arch} device is usable: {loss}" if loss else fleet.why_absent(arch)
                self._emit(ArchUnavailable(arch=arch, reason=reason))
                self.release(arch)
            elif time.monotonic() > self._impatient_at.get(arch, float("inf")):
                del self._impatient_at[arch]
                self._emit(Notice(message=f"{arch}: waited over a minute for a device; others may be using them"))

    def run(self, command: Run) -> None:
        if slot := self._slots.get(command.slot):
            self._watch(command.slot, slot.actor.run.remote(command.model_dump_json()))

    def release(self, arch: str) -> None:
        self._cases_by_arch.pop(arch, None)
        slots = [self._slots.pop(number) for number in self._of(arch)]
        if closing := [slot.actor.close.remote() for slot in slots if slot.where]:
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_TIMEOUT_S)
        for slot in slots:
            ray.kill(slot.actor)

    def release_all(self) -> None:
        for arch in list(self._cases_by_arch):
            self.release(arch)

    def _of(self, arch: str) -> dict[int, _Slot]:
        return {number: slot for number, slot in self._slots.items() if slot.placement.request.arch == arch}

    def _match(self, arch: str, fleet: Fleet) -> None:
        slots = self._of(arch)
        room = Counter(placements(arch, fleet.nodes, self._survey.workers))
        for placement, devices in list(room.items()):
            if self._failed_starts[placement] >= _MAX_FAILED_STARTS_PER_DEVICE * devices:
                del room[placement]
        # An actor whose node has left would wait for ever. Those still waiting are the last in line.
        for number, slot in sorted(slots.items(), key=lambda item: not (item[1].where or item[1].refused)):
            room[slot.placement] -= 1
            if room[slot.placement] < 0 and not slot.where and not slot.refused:
                ray.kill(self._slots.pop(number).actor)
        in_use = sum(not slot.refused for slot in self._of(arch).values())
        wanted = min(self._cases_by_arch[arch], self._survey.workers or self._cases_by_arch[arch])
        for placement in list(room.elements())[: max(0, wanted - in_use)]:
            number, actor = next(self._numbers), spawn(placement)
            self._slots[number] = _Slot(placement, actor)
            request_json = placement.request.model_dump_json()
            self._watch(number, actor.start.remote(number, request_json, self._open_json, VERSION))

    def _watch(self, number: int, reference: Any) -> None:
        reference.future().add_done_callback(lambda reply: self._later(partial(self._on_reply, number, reply)))

    def _on_reply(self, number: int, reply: "Future[str]") -> None:
        if (slot := self._slots.get(number)) is None:
            return
        arch = slot.placement.request.arch
        event: Event
        if error := reply.exception():
            event = DeviceLost(slot=number, arch=arch, where=slot.where or "a node", reason=cause_of(error))
            self._failed_starts[slot.placement] += not slot.where
            with contextlib.suppress(ray.exceptions.RayError):
                ray.kill(self._slots.pop(number).actor)
        else:
            event = _EVENT.validate_json(reply.result())
        if isinstance(event, DeviceReady):
            slot.where = event.device.id
            self._impatient_at.pop(arch, None)
        elif isinstance(event, DeviceLost):
            slot.refused = True
            self._last_loss[arch] = f"{event.where}: {event.reason}"
        self._emit(event)
