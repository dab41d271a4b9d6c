"""Says how much memory a device of each arch can have at most, so that a dry run can tell which cases cannot fit.

A real run never asks here. Its child goes by the memory of its own device, which may be a newer and larger one.
"""

from pathlib import Path
from typing import NamedTuple

import psutil

from farm.base.text import size_text
from farm.gemm.archs import CPU
from farm.gemm.case import Case
from farm.gemm.problem import footprint_bytes_of

# Each row is an arch's largest product, and its memory in GiB. An arch that shares its host's memory has no row.
_LARGEST = {
    "gfx906": ("MI60", 32),
    "gfx908": ("MI100", 32),
    "gfx90a": ("MI210", 64),  # an MI250X is two such devices
    "gfx942": ("MI325X", 256),
    "gfx950": ("MI355X", 288),
    "gfx1030": ("Radeon PRO W6800", 32),
    "gfx1100": ("Radeon PRO W7900", 48),
    "gfx1101": ("Radeon PRO V710", 28),
    "gfx1102": ("Radeon RX 7600 XT", 16),
    "gfx1200": ("Radeon RX 9060 XT", 16),
    "gfx1201": ("Radeon AI PRO R9700", 32),
    "sm80": ("A100", 80),
    "sm86": ("RTX A6000", 48),
    "sm89": ("L40S", 48),
    "sm90": ("GH200", 144),
    "sm100": ("B200", 192),
    "sm103": ("B300", 288),
    "sm120": ("RTX PRO 6000", 96),
}
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Capacity(NamedTuple):
    device: str  # for messages
    memory_bytes: int

    def why_too_small(self, case: Case) -> str | None:
        if footprint_bytes_of(case) <= self.memory_bytes:
            return None
        return f"needs more memory than the {size_text(self.memory_bytes)} of {self.device}"


def capacity_of(arch: str, *, runs_here: bool) -> Capacity | None:
    """Return the most memory that a device of the arch can have, or None if only the device itself can tell."""
    if arch == CPU and runs_here:
        return Capacity("this machine", host_memory_bytes())
    if arch not in _LARGEST:
        return None
    product, memory_gib = _LARGEST[arch]
    return Capacity(f"the {product}, the largest {arch} that farm knows", memory_gib * 2**30)


def host_memory_bytes() -> int:
    """Return this machine's memory, or its container's limit if that is less."""
    total_bytes: int = psutil.virtual_memory().total
    try:
        return min(total_bytes, int(_CGROUP_LIMIT.read_text()))
    except (OSError, ValueError):  # there is no such file, or it says "max"
        return total_bytes
