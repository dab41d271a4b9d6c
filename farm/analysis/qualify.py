"""`farm qualify`'s answer: for each device, whether it is right, and as fast as the others of its model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from farm.model.attempt import Attempt
from farm.model.ledger import Ledger
from farm.model.plan import ArchPlan, Plan, PlannedCase
from farm.model.summary import DeviceVerdict, Qualification

# A slow card is slow at nearly everything; noise is not.
_SHARE_OF_CASES_SLOWER = 0.8


def qualify(plan: Plan, arch: ArchPlan, ledger: Ledger) -> Iterator[Qualification]:
    jobs = [(planned, kernel) for planned in arch.cases for kernel in plan.kernels_to_run(planned)]
    first_round: Counter[str] = Counter()
    launches: Counter[str] = Counter()
    own_failures: Counter[str] = Counter()
    unclear: set[str] = set()
    speeds: dict[str, list[float]] = defaultdict(list)
    for planned, kernel in jobs:
        attempts = ledger.attempts(arch.arch, planned, kernel)
        first_round.update({one.device for one in attempts if not one.round and not one.is_replay})
        for one in attempts:
            launches[one.device] += one.outcome.validation.launches if one.outcome.validation is not None else 0
        wrong, alone = _sort_failures(planned, attempts, ledger)
        own_failures.update(wrong)
        unclear |= alone
        for device_id, ratio in _speeds_against_peers(attempts, ledger):
            speeds[device_id].append(ratio)

    for device in sorted(ledger.devices.values(), key=lambda device: device.id):
        if device.arch != arch.arch or plan.request.excludes(device):
            continue
        own = speeds[device.id]
        speed = median(own) if own else None
        is_slow = (
            speed is not None
            and 1 / speed > 1 + plan.request.slower_than / 100
            and sum(one < 1 for one in own) >= _SHARE_OF_CASES_SLOWER * len(own)
        )
        findings: dict[DeviceVerdict, bool] = {
            "wrong": bool(own_failures[device.id] or ledger.blame_on(device)),
            "slow": is_slow,
            "incomplete": first_round[device.id] < len(jobs),
            "unclear": device.id in unclear,
            "good": True,
        }
        yield Qualification(
            device=device.id,
            arch=device.arch,
            model=device.model,
            verdict=next(verdict for verdict, holds in findings.items() if holds),
            cases_run=first_round[device.id],
            cases_failed=own_failures[device.id],
            launches_checked=launches[device.id],
            relative_speed=speed,
        )


def _sort_failures(planned: PlannedCase, attempts: list[Attempt], ledger: Ledger) -> tuple[set[str], set[str]]:
    """The devices that failed where another did not, and one that failed with no other to compare.

    What fails on several devices and passes on none is the software's fault, and says nothing against any.
    """
    failed = {one.device for one in attempts if one.outcome.verdict.is_failure and not ledger.excuse(planned, one)}
    if any(one.outcome.verdict.has_run and one.device not in failed for one in attempts):
        return failed, set()
    return set(), failed if len(failed) == 1 else set()


def _speeds_against_peers(attempts: list[Attempt], ledger: Ledger) -> Iterator[tuple[str, float]]:
    times_s: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for one in attempts:
        if one.outcome.timing and one.outcome.timing.median_s and not one.is_replay:
            device = ledger.devices[one.device]
            times_s[device.model, device.compute_units][device.id] = one.outcome.timing.median_s
    for peers in times_s.values():
        for device_id, time_s in peers.items():
            if others := [other_s for other_id, other_s in peers.items() if other_id != device_id]:
                yield device_id, median(others) / time_s
