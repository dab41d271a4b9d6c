"""This module chooses a run's pool: this machine, a Ray cluster, or a simulated cluster.

`farm.run.submission` builds a `PoolTarget` from the flags and the environment, and the run opens its pool from that.
"""

import os
from collections.abc import Sequence

from farm.base.defaults import LOCAL
from farm.base.errors import InputError
from farm.gemm.archs import flagship
from farm.pool.jobs_address import address_in_force, is_url, parse_url
from farm.pool.local import LocalPool
from farm.pool.protocol import Emit, Pool
from farm.pool.ray.pool import RayPool
from farm.pool.ray.target import RayTarget, parse_address

_DEFAULT_STAND_IN = "gfx942"
_MAX_STAND_INS = 64  # each stand-in is a process that loads torch, and all of them run on this machine
# Inside a job of the Jobs API, this variable holds the address for joining the cluster that the run's URL names.
OWN_CLUSTER = "FARM_OWN_CLUSTER"


class PoolTarget:
    def __init__(
        self,
        address: str | None = None,
        simulate: bool = False,
        selectors: Sequence[str] = (),
        workers: int | None = None,
    ) -> None:
        self._target: RayTarget | None = None
        self.address: str | None = None  # from the flag, or else from the environment
        self.stand_ins: dict[str, int] = {}
        if simulate:
            if address:
                raise InputError("--simulate starts a cluster of its own, so it cannot go with --address")
            archs = dict.fromkeys(map(flagship, selectors or [_DEFAULT_STAND_IN]))
            # A node has two devices, so these defaults give the cluster at least two nodes.
            self.stand_ins = dict.fromkeys(archs, workers or (2 if len(archs) > 1 else 4))
            if sum(self.stand_ins.values()) > _MAX_STAND_INS:
                raise InputError(f"--simulate stands in for at most {_MAX_STAND_INS} devices in all")
            self._target = RayTarget(stand_ins=self.stand_ins)
        elif is_url(address := address_in_force(address)):
            self.address = parse_url(address).url
            self._target = RayTarget(address=os.environ.get(OWN_CLUSTER, self.address), url=self.address)
        else:
            self.address = address
            self._target = None if address == LOCAL else parse_address(address)

    @property
    def is_remote(self) -> bool:
        return self._target is not None and self._target.address is not None

    def open(self, emit: Emit) -> Pool:
        if self._target and is_url(self._target.address or ""):
            raise InputError("a URL is reached through the Jobs API, which this command does not use")
        return RayPool(self._target, emit) if self._target else LocalPool(emit)
