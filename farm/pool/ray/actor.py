"""This module holds the code that runs on a cluster's nodes: the supervisor's actor, and the probe for GPUs.

The driver calls both through Ray. Commands and results cross as JSON text, so the driver does not need torch.
"""

import gc
import threading
from contextlib import suppress
from queue import SimpleQueue

import ray

from farm.base.threads import Thread, start_thread
from farm.base.version import VERSION
from farm.pool.child_factory import ChildFactory
from farm.pool.protocol import Open, RunTasks
from farm.pool.ray.placement import HOST_LABEL, stand_in_name
from farm.pool.supervisor import DeviceUnusable, Supervisor, why_unusable
from farm.pool.survey import attached_gpu_vendor, survey_gpus
from farm.record.events import DeviceLost, DeviceReady, Event
from farm.record.fleet import DeviceRequest, GpuSurvey, host_name

RAY_GPU_FIX = "start Ray with --num-gpus or, for AMD, with the amdsmi package installed"
_LINGER_S = 0.1  # how long results wait for more to join them: half the work that the scheduler queues ahead


class SupervisorActor:
    """This actor runs a supervisor and holds one device for as long as it lives. Ray has masked the other GPUs.

    A call through Ray costs a millisecond, and a case may take less. Cases therefore arrive in bundles and wait in an
    inbox, a separate thread works through them, and their results leave in bundles.
    """

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._inbox: SimpleQueue[RunTasks | None] = SimpleQueue()
        self._results: list[Event] = []
        self._worker: Thread | None = None
        self._loss: str | None = None
        self._news = threading.Condition()
        gc.freeze()  # or each full collection would walk all of Ray, and thousands of results bring on many
        gc.set_threshold(50_000)

    def start(self, slot: int, request_json: str, open_json: str, driver_version: str) -> str:
        context = ray.get_runtime_context()
        request = DeviceRequest.model_validate_json(request_json)
        label = context.get_node_labels().get(HOST_LABEL)
        host = label or (stand_in_name(context.get_node_id()) if request.stand_in else None)
        self._slot, self._arch, self._host = slot, request.arch, host
        if driver_version != VERSION:
            return self._lost(f"the node has farm {VERSION}, and the submitter {driver_version}")
        request = request.model_copy(update={"host": host})
        if request.stand_in:
            share = int(context.get_accelerator_ids()["GPU"][0])
            request = request.model_copy(update={"share": share})
        self._request, self._command = request, Open.model_validate_json(open_json)
        return self._start_supervisor(request)

    def start_as_partition(self, *, by_slot: bool) -> str:
        """Start again under an id that has the GPU's index, because another GPU has the same PCI address.

        Each pod numbers its GPUs from 0, so the index may be shared too. The slot then tells them apart.
        """
        (index,) = ray.get_runtime_context().get_accelerator_ids()["GPU"]
        partition = f"{index}.{self._slot}" if by_slot else str(index)
        return self._start_supervisor(self._request.model_copy(update={"partition": partition}))

    def _start_supervisor(self, request: DeviceRequest) -> str:
        if self._supervisor:
            self._supervisor.close()
        self._supervisor = Supervisor(
            request, self._command.kernels, self._command.settings, ChildFactory(under_ray=True)
        )
        try:
            return DeviceReady(slot=self._slot, device=self._supervisor.start()).model_dump_json()
        except DeviceUnusable as error:
            return self._lost(str(error))

    def give(self, runs: list[bytes]) -> None:
        for run in list(map(RunTasks.model_validate_json, runs)):  # parse all first, or the inbox would seem low
            self._inbox.put(run)

    def collect(self, patience_s: float) -> tuple[list[bytes], str | None]:
        """Return the results so far, and a `DeviceLost` event if the device was lost after them.

        Wait up to `patience_s` for either. An answer with neither still shows the driver that the actor is alive.
        """
        self._worker = self._worker or start_thread(self._work, self._on_broken)
        with self._news:
            if self._news.wait_for(lambda: self._results or self._loss, patience_s):
                self._news.wait_for(lambda: self._loss or self._runs_low, _LINGER_S)  # let more results join the bundle
            results, self._results, loss = self._results, [], self._loss
        return [event.json_without_nulls() for event in results], loss

    @property
    def _runs_low(self) -> bool:
        """Return whether half of the device's tasks are done, so that new ones come while it does the rest."""
        tasks_left = self._supervisor.tasks_left if self._supervisor else 0
        return tasks_left <= max(2, len(self._results)) and self._inbox.empty()

    def _work(self) -> None:
        assert self._supervisor
        for event in self._supervisor.serve(self._inbox):
            with self._news:
                self._results.append(event)
                if len(self._results) == 1 or self._runs_low:
                    self._news.notify()

    def _on_broken(self, error: Exception) -> None:
        loss = self._lost(why_unusable(error))
        with self._news:
            self._loss = loss
            self._news.notify()

    def abort(self) -> None:
        if self._supervisor:
            self._supervisor.abort()

    def _lost(self, reason: str) -> str:
        if self._supervisor:
            with suppress(Exception):  # the loss must be reported even if the children cannot be closed
                self._supervisor.close()
        return DeviceLost(
            slot=self._slot, arch=self._arch, where=self._host or host_name(), reason=reason
        ).model_dump_json()


def probe_node(ray_sees_gpus: bool) -> str:
    if ray_sees_gpus:
        return survey_gpus().model_dump_json()
    vendor = attached_gpu_vendor()
    problem = f"Ray does not see its {vendor} GPUs; {RAY_GPU_FIX}" if vendor else None
    return GpuSurvey(problem=problem).model_dump_json()
