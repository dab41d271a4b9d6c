"""Kernel or card: what the attempts of one failed case say, and where one more would say the most.

Pure, and shared: the scheduler asks it what to replay, and the summary what to conclude.

Blaming a card takes it out of the run, so that needs evidence that a flaky kernel would seldom produce: the
failure must come back three times there, and not once in eight tries elsewhere. A kernel that fails at random,
at rates from 15% to 50%, does that in under 2% of failures in the scheduler's tests.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from farm.model.fleet import Device
from farm.model.text import count_of

Blame = Literal["software", "device", "host", "unknown"]

_FAILURES_TO_CONVICT = 4  # the first, and three replays
_PASSES_TO_ACQUIT = 2
_PASSES_ELSEWHERE = 8


class Finding(NamedTuple):
    blame: Blame
    reason: str
    culprits: tuple[str, ...] = ()  # device ids


class Evidence:
    """Attempts as (device, whether it failed), in order. At least one failed."""

    def __init__(self, attempts: Iterable[tuple[Device, bool]]) -> None:
        self.failed: Counter[str] = Counter()
        self.passed: Counter[str] = Counter()
        self.devices: dict[str, Device] = {}
        for device, failed in attempts:
            self.devices[device.id] = device
            (self.failed if failed else self.passed)[device.id] += 1
        self._first = self.devices[next(iter(self.failed))]

    def next_replay(self, available: Sequence[Device]) -> Device | None:
        """None when the devices at hand can add nothing."""
        first = self._first
        if len(self.failed_hosts()) > 1:
            return None
        siblings = [device for device in available if device.host == first.host and self._is_witness(device)]
        strangers = [device for device in available if device.host != first.host and self._is_witness(device)]
        suspects = [device for device in available if device.id in self.failed]
        # Once each: the same device, a sibling, another node.
        if self._tries(first) < 2 and any(device.id == first.id for device in suspects):
            return first
        tried = [device for device in self.devices.values() if device.id != first.id]
        for group, is_sibling in ((siblings, True), (strangers, False)):
            if group and not any((device.host == first.host) == is_sibling for device in tried):
                return min(group, key=self._tries)

        witnesses = strangers if len(self.failed) > 1 else siblings + strangers
        if not witnesses:
            return None
        if self.failed.total() < _FAILURES_TO_CONVICT:
            is_acquitted = sum(self.passed[device_id] for device_id in self.failed) >= _PASSES_TO_ACQUIT
            return None if is_acquitted else min(suspects, key=self._tries, default=None)
        if self._passes_elsewhere() >= _PASSES_ELSEWHERE:
            return None
        # Those already in use, so that an inquiry does not queue behind eight devices' cases.
        return min([device for device in witnesses if self._tries(device)] or witnesses, key=self._tries)

    def is_on_trial(self, device: Device) -> bool:
        """Then its replay needs a new process: a kernel's stale state would look just like a bad card."""
        return device.id in self.failed and self._passes_elsewhere() > 0

    def finding(self) -> Finding:
        first, elsewhere = self._first, self._passes_elsewhere()
        if len(self.failed_hosts()) > 1:
            return Finding("software", f"fails on {count_of(len(self.failed_hosts()), 'node')}")
        if len(self.failed) > 1 and not elsewhere:
            return Finding("software", f"fails on {len(self.failed)} devices, and no other node was there to try")
        failures = self.failed.total()
        if failures >= _FAILURES_TO_CONVICT and elsewhere >= _PASSES_ELSEWHERE:
            culprit = first.host if len(self.failed) > 1 else first.id
            reason = f"failed {failures} times on {culprit}, and passed {elsewhere} times elsewhere"
            return Finding("host" if len(self.failed) > 1 else "device", reason, tuple(self.failed))
        if any(self.passed[device_id] for device_id in self.failed):
            return Finding("unknown", "it comes and goes, too seldom to tell a card from the kernel")
        if elsewhere:
            return Finding("unknown", "it passed elsewhere, but was not replayed often enough to be sure")
        if failures == 1:
            return Finding("unknown", "it was not replayed: the run's budget for that was spent, or the run ended")
        return Finding("unknown", "only one device of its model was there to try it on")

    def failed_hosts(self) -> set[str]:
        return {self.devices[device_id].host for device_id in self.failed}

    def _is_witness(self, device: Device) -> bool:
        # Another model runs other kernels, so its passing proves nothing.
        return device.id not in self.failed and device.model == self._first.model

    def _tries(self, device: Device) -> int:
        return self.failed[device.id] + self.passed[device.id]

    def _passes_elsewhere(self) -> int:
        """Outside the suspect: one device, or its whole host once a sibling has failed too."""
        witnesses = (device for device in self.devices.values() if self._is_witness(device))
        return sum(
            self.passed[device.id] for device in witnesses if len(self.failed) == 1 or device.host != self._first.host
        )
