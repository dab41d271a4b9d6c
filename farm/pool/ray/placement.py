"""This module decides where on a Ray cluster an arch's supervisors can go.

Its functions are pure: they turn nodes into placements, for which `Actors` and `Demand` ask Ray for actors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from farm.gemm.archs import CPU, known_members
from farm.record.fleet import DeviceRequest, Node

ARCH_LABEL = "farm/arch"
STAND_IN_LABEL = "farm/stand-in"  # if "true", the node's CPU stands in for its arch, and results are simulated
HOST_LABEL = "farm/host"  # the name to give the node in results
NODE_ID_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Placement:
    """A placement is room for one supervisor. Equal placements are interchangeable."""

    request: DeviceRequest
    label_selector: tuple[tuple[str, str], ...]
    gpus: int = 1
    cpus: float = 0  # a GPU must not sit idle because its node's CPUs are booked


def stand_in_name(node_id: str) -> str:
    """Return the name of a stand-in node that has no host label. Several of them may share one machine."""
    return f"sim-{node_id[:8]}"


def placements(arch: str, nodes: Sequence[Node], workers: int | None, *, pinned: bool = False) -> list[Placement]:
    """Return a placement for every GPU of the arch, of which the caller uses up to `workers`.

    For the CPU, cut the nodes' cores into `workers` shares instead, or by default into one share for each node.
    """
    matching = [node for node in nodes if node.arch == arch]
    # A run never mixes real devices and stand-ins for one arch, and prefers the real ones.
    matching = [node for node in matching if not node.simulated] or matching
    if arch == CPU and not any(node.simulated for node in matching):
        return _cpu_shares(matching, workers)
    # Labelled nodes are asked for by label, so that Ray picks whichever GPU is free.
    return [
        Placement(DeviceRequest(arch=arch, stand_in=node.simulated), _selector(node, pinned))
        for node in matching
        for _ in range(node.devices)
    ]


def autoscaler_demand(selector: str) -> Placement | None:
    """Return the placement to leave pending so that an autoscaler adds a node for an arch or a family."""
    if not (members := known_members(selector)):
        return None
    on_cpu = selector == CPU
    labels = ((ARCH_LABEL, f"in({','.join(members)})"),)
    return Placement(DeviceRequest(arch=members[0]), labels, gpus=int(not on_cpu), cpus=int(on_cpu))


def _selector(node: Node, pinned: bool) -> tuple[tuple[str, str], ...]:
    if pinned or node.found_by == "probe":
        return ((NODE_ID_LABEL, node.node_id),)
    return ((ARCH_LABEL, node.label), (STAND_IN_LABEL, "true" if node.simulated else "!true"))


def _cpu_shares(nodes: Sequence[Node], workers: int | None) -> list[Placement]:
    nodes = [node for node in nodes if node.found_by == "label"] or nodes
    result: list[Placement] = []
    for position, node in enumerate(nodes):
        shares = len(range(position, workers or len(nodes), len(nodes)))
        for _ in range(shares):
            request = DeviceRequest(arch=CPU, share=len(result), threads=max(1, node.devices // shares))
            # Ray accepts a request for a whole number of CPUs, or for a fraction of a single one.
            cpus = node.devices // shares or max(1, 100 // math.ceil(shares / node.devices)) / 100
            result.append(Placement(request, ((NODE_ID_LABEL, node.node_id),), gpus=0, cpus=cpus))
    return result
