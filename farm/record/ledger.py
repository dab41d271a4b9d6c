"""Keeps a run's cases and every attempt so far, and says which attempt gives each verdict.

The scheduler and the summary each keep a ledger and feed it the same events. They therefore cannot disagree on what
is still to do, whether live or after a resume.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter

from farm.record.attempt import Attempt, Outcome, Verdict
from farm.record.blame import Evidence
from farm.record.bug_index import BugIndex
from farm.record.events import DeviceBlamed, Event, Tried
from farm.record.explanation import Explanation, HuntState
from farm.record.fleet import Device
from farm.record.known_bugs import KnownBug
from farm.record.libraries import Library
from farm.record.plan import Plan, PlannedCase

_LOST_FAILURE = Outcome(verdict=Verdict.ERROR, reason="it failed, but the line of the journal that says how is damaged")


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.planned = {arch.arch: arch.cases for arch in plan.archs}
        # These three are by arch too. They have no part in any planned case's verdict.
        self.tried: dict[str, list[Tried]] = defaultdict(list)
        self.explanations: dict[str, dict[int, Explanation]] = defaultdict(dict)  # by number
        self.hunts: dict[str, HuntState] = {}
        self.libraries: dict[tuple[str, str], dict[Library, None]] = defaultdict(dict)  # by arch and kernel
        # When builds are compared, this holds the attempts that ran side by side, by arch and case id.
        self.side_by_side: dict[tuple[str, str], list[tuple[Attempt, ...]]] = defaultdict(list)
        self.timed_again: set[tuple[str, str]] = set()  # arch and case id
        self._attempts: dict[tuple[str, str, str], list[Attempt]] = defaultdict(list)
        self.devices: dict[str, Device] = {}  # by id, each as it was last announced
        # By an attempt's `id()`, its device as it was then, if it has since been announced with another environment.
        self._former_devices: dict[int, Device] = {}
        self._has_lost_lines = False
        # By the key of `_attempts`, how many attempts follow this session's last lost line, if it has one.
        self._since_loss: Counter[tuple[str, str, str]] | None = None
        self._bug_indexes: dict[tuple[str, str], tuple[Device, BugIndex]] = {}  # by kernel and device id
        self._blames: list[DeviceBlamed] = []
        self._left_out: dict[str, set[str]] = defaultdict(set)

    def take(self, event: Event) -> None:
        if event.event == "attempted":
            for attempt in event.attempts:
                self._add(attempt)
            if attempt.is_retiming or attempt.is_for_a_cliff:
                self.timed_again.add((attempt.arch, attempt.case_id))
            if self._plan.settings.compares_builds and not attempt.is_for_a_cliff:
                self.side_by_side[attempt.arch, attempt.case_id].append(event.attempts)
        elif event.event == "kernel_loaded":
            self.libraries[event.arch, event.kernel] |= dict.fromkeys(event.libraries)
        elif event.event == "device_ready":
            self._announce(event.device)
        elif event.event == "device_blamed":
            self._blames.append(event)
        elif event.event == "tried":
            self.tried[event.attempt.arch].append(event)
        elif event.event == "explained":
            self.explanations[event.explanation.attempt.arch][event.explanation.number] = event.explanation
        elif event.event == "hunted":
            self.hunts[event.arch] = event.state
        elif event.event == "cases_left_out":
            self._left_out[event.arch].update(event.case_ids)
        elif event.event == "crashed_between_cases":
            self._add(event.attempt)
        elif event.event == "line_lost":
            self._has_lost_lines, self._since_loss = True, Counter()
        elif event.event == "resumed":
            self.forget_doubtful_passes()

    def forget_doubtful_passes(self) -> None:
        """Forget the passes that precede a lost line, so that a resume runs them again.

        The line may have overturned any of them, with a crash after its case or a failure in a second timing.
        """
        if self._since_loss is None:
            return
        for key, attempts in self._attempts.items():
            if not any(attempt.outcome.verdict.is_failure for attempt in attempts):
                doubtful = slice(len(attempts) - self._since_loss[key])
                for attempt in attempts[doubtful]:
                    self._former_devices.pop(id(attempt), None)  # a later attempt may get the same `id()`
                del attempts[doubtful]
        self._since_loss = None

    def _announce(self, device: Device) -> None:
        if (former := self.devices.get(device.id, device)) != device:
            for attempts in self._attempts.values():
                for attempt in attempts:
                    if attempt.device == device.id:
                        self._former_devices.setdefault(id(attempt), former)
        self.devices[device.id] = device

    def _add(self, attempt: Attempt) -> None:
        if attempt.device not in self.devices:
            self._announced(attempt)
        key = attempt.arch, attempt.case_id, attempt.kernel
        attempts = self._attempts[key]
        # Only a failure is replayed, so a replay that passes must not stand in for one whose line is lost.
        is_orphan = self._has_lost_lines and attempt.is_replay and not attempt.outcome.verdict.is_failure
        if is_orphan and not any(earlier.outcome.verdict.is_failure for earlier in attempts):
            attempts.append(attempt.model_copy(update={"is_replay": False, "outcome": _LOST_FAILURE}))
        attempts.append(attempt)
        if self._since_loss is not None:
            self._since_loss[key] += 1

    def _announced(self, attempt: Attempt) -> Device:
        if attempt.device not in self.devices:  # the line that announced it is lost
            host = attempt.device.rpartition("/")[0]
            self.devices[attempt.device] = Device(
                id=attempt.device, host=host, arch=attempt.arch, model="unknown", compute_units=0, memory_bytes=0
            )
        return self.devices[attempt.device]

    def device_of(self, attempt: Attempt) -> Device:
        """Return the device with the versions and switches that this attempt ran under, whatever came later."""
        device = self._former_devices.get(id(attempt)) or self._announced(attempt)
        return device.shifted(attempt.environment) if attempt.environment else device

    def versions_under(self, arch: str, kernel: str) -> dict[str, list[str]]:
        """Return, for each library, every version that the kernel ran under on the arch."""
        own = (attempts for (on, _, by), attempts in self._attempts.items() if on == arch and by == kernel)
        seen: set[tuple[str, str]] = set()
        for attempt in chain.from_iterable(own):
            seen.update(self.device_of(attempt).versions.items())
        return {name: [version for _, version in pairs] for name, pairs in groupby(sorted(seen), key=itemgetter(0))}

    def is_left_out(self, arch: str, planned: PlannedCase) -> bool:
        """Return whether `--budget` dropped this case. A case with a verdict stays, so no failure is ever hidden."""
        return planned.case.case_id in self._left_out[arch] and not any(
            self.deciding(arch, planned, kernel.name) for kernel in self._plan.kernels
        )

    def kept(self, arch: str) -> Sequence[PlannedCase]:
        """Return the planned cases that `--budget` has not dropped."""
        if not self._left_out[arch]:
            return self.planned[arch]
        return [planned for planned in self.planned[arch] if not self.is_left_out(arch, planned)]

    def blame_on(self, device: Device) -> DeviceBlamed | None:
        return next((blamed for blamed in self._blames if blamed.covers(device)), None)

    def attempts(self, arch: str, planned: PlannedCase, kernel: str) -> list[Attempt]:
        return self._attempts.get((arch, planned.case.case_id, kernel), [])

    def deciding(self, arch: str, planned: PlannedCase, kernel: str) -> Attempt | None:
        """Return the attempt that gives the verdict. A failure always wins, and a blamed device's pass is ignored."""
        attempts = self.attempts(arch, planned, kernel)
        if len(attempts) < 2 and not self._blames:  # a fast path for nearly every case
            return attempts[0] if attempts else None
        failures = [attempt for attempt in attempts if attempt.outcome.verdict.is_failure]
        if failures:
            return next((attempt for attempt in failures if not self.excuse(planned, attempt)), failures[0])
        trusted = [attempt for attempt in attempts if not self.blame_on(self.devices[attempt.device])]
        return next((attempt for attempt in trusted if attempt.outcome.verdict.has_run), next(iter(trusted), None))

    def undecided(self, arch: str, planned: PlannedCase, kernels: Sequence[str]) -> tuple[str, ...]:
        """Return those of the kernels that have no verdict on this case."""
        return tuple(kernel for kernel in kernels if not self.deciding(arch, planned, kernel))

    def verdict(self, planned: PlannedCase, attempt: Attempt) -> Verdict:
        """Return the attempt's verdict, or `known` if a known bug excuses its failure."""
        own = attempt.outcome.verdict
        return Verdict.KNOWN if own.is_failure and self.excuse(planned, attempt) else own

    def is_red(self, arch: str, planned: PlannedCase, kernel: str) -> bool:
        """Return whether the case has a failure that no known bug excuses."""
        attempt = self.deciding(arch, planned, kernel)
        return attempt is not None and self.verdict(planned, attempt).is_failure

    def bugs_covering(self, planned: PlannedCase, attempt: Attempt) -> list[KnownBug]:
        device = self.device_of(attempt)
        known_for, index = self._bug_indexes.get(key := (attempt.kernel, device.id), (None, None))
        if index is None or (known_for is not device and known_for != device):
            index = BugIndex(self._plan.known_bugs, attempt.kernel, device)
            self._bug_indexes[key] = device, index
        return index.covering(planned.name, planned.case)

    def excuse(self, planned: PlannedCase, attempt: Attempt) -> KnownBug | None:
        today = self._plan.started_at.date()
        bugs = self.bugs_covering(planned, attempt)
        return next((bug for bug in bugs if bug.explains(attempt) and not bug.has_expired(today)), None)

    def evidence(self, arch: str, planned: PlannedCase, kernel: str) -> Evidence:
        """Return the evidence on a failed case. A blamed device counts only where there is no better witness."""
        attempts = [
            (self.devices[attempt.device], attempt.outcome.verdict.is_failure)
            for attempt in self.attempts(arch, planned, kernel)
            if attempt.outcome.verdict != Verdict.UNSUPPORTED
        ]
        trusted = [(device, failed) for device, failed in attempts if not self.blame_on(device)]
        fails_everywhere = all(failed for _, failed in attempts) and len({device.id for device, _ in trusted}) == 1
        has_own_story = any(failed for _, failed in trusted) and not fails_everywhere
        return Evidence(trusted if has_own_story else sorted(attempts, key=lambda one: bool(self.blame_on(one[0]))))
