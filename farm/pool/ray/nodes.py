"""This module describes a Ray cluster's nodes as a `Fleet`, for the driver.

It reads a node's arch and its name from its labels, and sends a task to the node to ask for what they do not say.
"""

import time
from collections import Counter
from typing import Any

import ray

from farm.base.text import one_line
from farm.gemm.archs import CPU, is_arch, normal_spelling
from farm.pool.ray.actor import RAY_GPU_FIX, probe_node
from farm.pool.ray.placement import ARCH_LABEL, HOST_LABEL, NODE_ID_LABEL, STAND_IN_LABEL, stand_in_name
from farm.record.fleet import Fleet, GpuSurvey, Node, host_name

# A node that has not said its name by then goes by the one that Ray has, so that it cannot hold up a run.
_NAME_WAIT_S = 30.0


def cause_of(error: BaseException) -> str:
    """Return one line that gives the cause of a Ray error, whose full text may hold a remote traceback."""
    text = str(error)
    if "No module named 'farm" in text:
        return "farm is not installed in the node's Python"
    if isinstance(error, ray.exceptions.RayTaskError):
        return one_line(text.strip().rpartition("\n")[2])
    if "node has died" in text or "node is dead" in text or "node was terminated" in text:
        return "its node died"
    if isinstance(error, ray.exceptions.RayActorError):
        return "its Ray worker died or cannot be reached"
    return one_line(text)


class NodeWatcher:
    def __init__(self, where: str) -> None:
        self._where = where
        self._probes: dict[str, Any] = {}
        self._names: dict[str, tuple[Any, float]] = {}  # by node id, the future answer and when it is due
        self.is_probing = False

    def look(self) -> Fleet:
        """Return the fleet as far as it is known now, without waiting for probes."""
        nodes: list[Node] = []
        problems: list[str] = []
        self.is_probing = False
        for raw in ray.nodes():
            if raw["Alive"]:
                found, problem = self._read(raw)
                nodes += found
                problems += [f"node {self._host(raw)}: {problem}"] if problem else []
        return Fleet(where=self._where, nodes=tuple(nodes), problems=tuple(problems))

    def _read(self, raw: dict[str, Any]) -> tuple[list[Node], str | None]:
        labels = raw.get("Labels", {})
        gpus, cpus = (int(raw["Resources"].get(name, 0)) for name in ("GPU", "CPU"))
        label = labels.get(ARCH_LABEL, "")

        def node(arch: str, devices: int) -> Node:
            return Node(
                host=self._host(raw),
                arch=arch,
                devices=devices,
                found_by="label" if label else "probe",
                simulated=bool(label) and labels.get(STAND_IN_LABEL) == "true",
                node_id=raw["NodeID"],
                label=label,
            )

        if label:
            arch = normal_spelling(label)
            if not is_arch(arch):
                return [], f"its {ARCH_LABEL} label is '{label}', which is not one arch such as gfx942"
            if arch == CPU and labels.get(STAND_IN_LABEL) != "true":
                return ([node(CPU, cpus)], None) if cpus else ([], "it is labelled cpu but offers Ray no CPU")
            if not gpus:
                return [], f"it is labelled {arch} but Ray sees no GPU there; {RAY_GPU_FIX}"
            return [node(arch, gpus)], None

        found = [node(CPU, cpus)] if cpus else []
        survey = self._probe(raw["NodeID"], bool(gpus)) if gpus or cpus else None
        if survey is None:
            return found, None
        archs = Counter(survey.archs)
        if len(archs) > 1:
            # Such a node's GPUs are unusable, because Ray cannot be asked for one GPU rather than another.
            return (
                found,
                f"it mixes {' and '.join(archs)}; start one labelled Ray node per arch, with a device mask",
            )
        if gpus and not archs and not survey.problem:
            return found, f"Ray counts GPUs there, but {survey.torch_build} sees none"
        return found + [node(arch, min(gpus, count)) for arch, count in archs.items()], survey.problem

    def _probe(self, node_id: str, ray_sees_gpus: bool) -> GpuSurvey | None:
        if node_id not in self._probes:
            options = _on_node(node_id)
            if ray_sees_gpus:  # older versions of Ray hide the GPUs from a task that reserves none
                options["runtime_env"] = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}
            self._probes[node_id] = ray.remote(probe_node).options(**options).remote(ray_sees_gpus).future()
        probe = self._probes[node_id]
        if not probe.done():
            self.is_probing = True
            return None
        if error := probe.exception():
            return GpuSurvey(problem=f"it could not be probed: {cause_of(error)}")
        return GpuSurvey.model_validate_json(probe.result())

    def _host(self, raw: dict[str, Any]) -> str:
        """Return the name that the node's results will have. Ray knows only its host name, not its FARM_HOST."""
        labels, node_id = raw.get("Labels", {}), raw["NodeID"]
        if name := labels.get(HOST_LABEL):
            return str(name)
        if labels.get(ARCH_LABEL) and labels.get(STAND_IN_LABEL) == "true":
            return stand_in_name(node_id)
        if node_id not in self._names:
            asked = ray.remote(host_name).options(**_on_node(node_id)).remote()
            self._names[node_id] = asked.future(), time.monotonic() + _NAME_WAIT_S
        answer, due_at = self._names[node_id]
        if not answer.done():
            self.is_probing |= time.monotonic() < due_at
        elif not answer.exception():
            return str(answer.result())
        return str(raw["NodeManagerHostname"])


def _on_node(node_id: str) -> dict[str, Any]:
    """Return the options of a task that runs on this node. It reserves no resources, so the node may be full."""
    return {"num_cpus": 0, "label_selector": {NODE_ID_LABEL: node_id}, "max_retries": 0}
