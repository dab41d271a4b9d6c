"""Describes machines and devices: what a pool finds, what it asks of a device, and what the device turns out to be."""

import os
import platform
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pydantic import Field

from farm.base.frozen import Frozen
from farm.gemm.archs import CPU, is_arch
from farm.gemm.peaks import Peaks, peaks_of

# A plan has this in place of an arch when the run wanted any GPU and none can be used.
ANY_GPU = "gpu"
THIS_MACHINE = "this machine"


def host_name() -> str:
    # In a pod the host name is the pod's, which does not say which machine is sick.
    return os.environ.get("FARM_HOST") or platform.node()


class Node(Frozen):
    """A node holds the devices of one arch in one machine."""

    host: str
    arch: str
    devices: int  # GPUs, or CPU cores
    found_by: str  # "label" or "probe"
    simulated: bool = False
    node_id: str = ""  # Ray's id for the node
    label: str = ""  # its farm/arch label, as written


class Fleet(Frozen):
    where: str  # for messages: "this machine", "the Ray cluster at ..."
    nodes: tuple[Node, ...] = ()
    # These describe GPUs that are present but unusable, or a cluster that cannot be reached. Each includes its fix.
    problems: tuple[str, ...] = ()

    @property
    def archs(self) -> list[str]:
        return sorted({node.arch for node in self.nodes})

    def only(self, hosts: Sequence[str]) -> "Fleet":
        """Return the named hosts' nodes, or every node if none is named. An unknown name gives no nodes."""
        if not hosts:
            return self
        nodes = tuple(node for node in self.nodes if node.host in hosts)
        there = sorted({node.host for node in self.nodes})
        unknown = [
            f"there is no node '{host}', only {', '.join(there[:10]) or 'none'}" for host in hosts if host not in there
        ]
        own = tuple(
            problem
            for problem in self.problems
            if self.where == THIS_MACHINE or any(f"node {host}:" in problem for host in hosts)
        )
        # A misspelt name must not quietly shrink what is asked for.
        return Fleet(where=self.where, nodes=() if unknown else nodes, problems=(*own, *unknown))

    def devices_of(self, arch: str, workers: int | None) -> int:
        """Return how many devices of an arch a run can expect to use."""
        nodes = [node for node in self.nodes if node.arch == arch]
        if arch == CPU and nodes:
            return workers or len([node for node in nodes if node.found_by == "label"] or nodes)
        gpus = sum(node.devices for node in nodes)
        return min(gpus, workers or gpus)

    def why_absent(self, selector: str) -> str:
        """Return a message that says why no device matches `selector`, and what the user can do about it."""
        wanted = "usable GPU" if selector == ANY_GPU else f"{selector} device"
        absence = f"{self.where} has no {wanted} (it has: {', '.join(self.archs) or 'nothing'})"
        if causes := "; ".join(self.problems[:3]):
            return f"{absence}; {causes}" if self.nodes else f"{causes}; so the run has no {wanted}"
        if self.where == THIS_MACHINE:
            remedy = "name a cluster with --address or FARM_ADDRESS, or try it without GPUs with --simulate"
        else:
            label = selector if is_arch(selector) else "ARCH"
            remedy = f"start a node with --labels=farm/arch={label}, or wait for an autoscaler with --wait-for-nodes"
        return f"{absence}; {remedy}"


class DeviceRequest(Frozen):
    """This describes the device that a child is expected to find. The child refuses to work on any other."""

    arch: str
    stand_in: bool = False  # whether a share of the CPU stands in for `arch`
    host: str | None = None  # set if the host is to have another name than the machine's own
    share: int = 0
    threads: int = 1
    partition: str | None = None  # added to the id of a GPU that shares its PCI address with others

    @property
    def on_cpu(self) -> bool:
        return self.stand_in or self.arch == CPU


class EnvironmentShift(Frozen):
    """This records how a process's environment differs from its device's record. None marks an entry that it lacks."""

    versions: dict[str, str | None] = Field(default_factory=dict)
    switches: dict[str, str | None] = Field(default_factory=dict)


class Device(Frozen):
    id: str
    host: str
    arch: str
    model: str
    compute_units: int  # CUs, SMs or threads
    memory_bytes: int
    simulated: bool = False
    arch_features: str = ""  # "sramecc+:xnack-"
    uuid: str = ""
    versions: dict[str, str] = Field(default_factory=dict)
    switches: dict[str, str] = Field(default_factory=dict)

    @property
    def on_cpu(self) -> bool:
        return self.simulated or self.arch == CPU

    @property
    def peaks(self) -> Peaks | None:
        return None if self.simulated else peaks_of(self.arch, self.model, self.compute_units)

    def shift_to(self, other: "Device") -> EnvironmentShift | None:
        if other is self:
            return None
        versions, switches = (
            {key: new.get(key) for key in sorted(old | new) if old.get(key) != new.get(key)} if old != new else {}
            for old, new in ((self.versions, other.versions), (self.switches, other.switches))
        )
        return EnvironmentShift(versions=versions, switches=switches) if versions or switches else None

    def shifted(self, shift: EnvironmentShift) -> "Device":
        versions, switches = (
            {key: value for key, value in (old | changes).items() if value is not None}
            for old, changes in ((self.versions, shift.versions), (self.switches, shift.switches))
        )
        return self.model_copy(update={"versions": versions, "switches": switches})

    def is_named_by(self, pattern: str) -> bool:
        """Return whether the glob `pattern` matches the device's id, UUID or host."""
        return any(name and fnmatchcase(name, pattern) for name in (self.id, self.uuid, self.host))


class GpuSurvey(Frozen):
    """A survey lists one machine's GPUs as torch sees them, with an arch for each, in torch's order."""

    archs: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()  # each GPU's address on the PCI bus
    torch_build: str = ""
    problem: str | None = None
