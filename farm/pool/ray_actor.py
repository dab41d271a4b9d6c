"""What runs on a cluster's nodes. Everything crosses as JSON text, so the driver needs no torch."""

import threading
from queue import SimpleQueue

import ray

from farm.model.events import Attempted, DeviceLost, DeviceReady
from farm.model.fleet import DeviceRequest, GpuSurvey, host_name
from farm.model.version import VERSION
from farm.pool.nursery import Nursery
from farm.pool.placement import HOST_LABEL
from farm.pool.protocol import Open, Run
from farm.pool.supervisor import DeviceUnusable, Supervisor, why_unusable
from farm.pool.survey import attached_gpu_vendor, survey_gpus

RAY_GPU_FIX = "start Ray with --num-gpus or, for AMD, with the amdsmi package installed"
_LINGER_S = 0.1  # half of the work that the scheduler queues ahead


class SupervisorActor:
    """Holds one GPU for as long as it lives; Ray has already masked the others.

    A call costs a millisecond, and a case may take less. So cases arrive in bundles and wait in an inbox, a thread of
    its own works through them, and their results leave in bundles.
    """

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._inbox: SimpleQueue[Run] = SimpleQueue()
        self._results: list[Attempted] = []
        self._loss: str | None = None
        self._news = threading.Condition()

    def start(self, slot: int, request_json: str, open_json: str, driver_version: str) -> str:
        context = ray.get_runtime_context()
        request = DeviceRequest.model_validate_json(request_json)
        host = context.get_node_labels().get(HOST_LABEL)
        self._slot, self._arch, self._host = slot, request.arch, host
        if driver_version != VERSION:
            return self._lost(f"the node has farm {VERSION}, and the submitter {driver_version}")
        request = request.model_copy(update={"host": host})
        if request.stand_in:
            share = int(context.get_accelerator_ids()["GPU"][0])
            request = request.model_copy(update={"host": host or f"sim-{context.get_node_id()[:8]}", "share": share})
        command = Open.model_validate_json(open_json)
        self._supervisor = Supervisor(request, command.kernels, command.settings, Nursery(under_ray=True))
        try:
            device = self._supervisor.start()
        except DeviceUnusable as error:
            return self._lost(str(error))
        threading.Thread(target=self._work, args=(self._supervisor,), daemon=True).start()
        return DeviceReady(slot=slot, device=device).model_dump_json()

    def give(self, runs: list[bytes]) -> None:
        for run in list(map(Run.model_validate_json, runs)):  # all first, or the inbox would seem to run low
            self._inbox.put(run)

    def collect(self, patience_s: float) -> tuple[list[bytes], str | None]:
        """Results, and the device's loss if they end in that. An answer with neither still shows a pulse."""
        with self._news:
            if self._news.wait_for(lambda: self._results or self._loss, patience_s):
                self._news.wait_for(lambda: self._loss or self._runs_low, _LINGER_S)  # for more to join the bundle
            results, self._results, loss = self._results, [], self._loss
        return [attempted.model_dump_json(exclude_none=True).encode() for attempted in results], loss

    @property
    def _runs_low(self) -> bool:
        return self._inbox.qsize() <= 1

    def _work(self, supervisor: Supervisor) -> None:
        try:
            while True:
                attempted = supervisor.answer(self._inbox.get())
                with self._news:
                    if attempted:
                        self._results.append(attempted)
                    if len(self._results) == 1 or self._runs_low:
                        self._news.notify()
        except Exception as error:  # of any kind: a thread that died in silence would hang the run
            loss = self._lost(why_unusable(error))
            with self._news:
                self._loss = loss
                self._news.notify()

    def abort(self) -> None:
        if self._supervisor:
            self._supervisor.abort()

    def _lost(self, reason: str) -> str:
        if self._supervisor:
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
