"""What runs on a cluster's nodes. Everything crosses as JSON text, so the driver needs no torch."""

import ray

from farm.model.events import Attempted, DeviceLost, DeviceReady
from farm.model.fleet import DeviceRequest, GpuSurvey, host_name
from farm.model.version import VERSION
from farm.pool.placement import HOST_LABEL
from farm.pool.protocol import Open, Run
from farm.pool.supervisor import DeviceUnusable, Supervisor
from farm.pool.survey import attached_gpu_vendor, survey_gpus

RAY_GPU_FIX = "start Ray with --num-gpus or, for AMD, with the amdsmi package installed"


class SupervisorActor:
    """Holds one GPU for as long as it lives; Ray has already masked the others."""

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None

    def start(self, slot: int, request_json: str, open_json: str, driver_version: str) -> str:
        context = ray.get_runtime_context()
        request = DeviceRequest.model_validate_json(request_json)
        self._slot, self._arch, self._node_id = slot, request.arch, context.get_node_id()
        if driver_version != VERSION:
            return self._lost(f"the node has farm {VERSION}, and the submitter {driver_version}")
        host = context.get_node_labels().get(HOST_LABEL)
        request = request.model_copy(update={"host": host})
        if request.stand_in:
            share = int(context.get_accelerator_ids()["GPU"][0])
            request = request.model_copy(update={"host": host or f"sim-{self._node_id[:8]}", "share": share})
        command = Open.model_validate_json(open_json)
        self._supervisor = Supervisor(request, command.kernels, command.settings, under_ray=True)
        try:
            return DeviceReady(slot=slot, device=self._supervisor.start()).model_dump_json()
        except DeviceUnusable as error:
            return self._lost(str(error))

    def run(self, run_json: str) -> str:
        assert self._supervisor
        run = Run.model_validate_json(run_json)
        try:
            return Attempted(slot=run.slot, attempts=self._supervisor.run(run.task, run.kernels)).model_dump_json()
        except DeviceUnusable as error:
            return self._lost(str(error))

    def ping(self) -> str:
        """Answered from a second thread, while the first waits for a case."""
        return ""

    def abort(self) -> None:
        if self._supervisor:
            self._supervisor.abort()

    def _lost(self, reason: str) -> str:
        if self._supervisor:
            self._supervisor.close()
        where = ray.get_runtime_context().get_node_labels().get(HOST_LABEL) or host_name()
        return DeviceLost(slot=self._slot, arch=self._arch, where=where, reason=reason).model_dump_json()


def probe_node(ray_sees_gpus: bool) -> str:
    if ray_sees_gpus:
        return survey_gpus().model_dump_json()
    vendor = attached_gpu_vendor()
    problem = f"Ray does not see its {vendor} GPUs; {RAY_GPU_FIX}" if vendor else None
    return GpuSurvey(problem=problem).model_dump_json()
