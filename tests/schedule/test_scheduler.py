from collections import Counter
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from farm.model.attempt import Verdict
from farm.model.events import ArchUnavailable, CaseAbandoned, DeviceLost
from farm.schedule.scheduler import ArchDone, Assign, Scheduler
from tests.support.records import attempted, plan_of, planned, ready


def lost(slot, arch="gfx942"):
    return DeviceLost(slot=slot, arch=arch, where="host", reason="its node died")


def test_each_arch_has_its_own_queue_longest_first():
    small, large = planned(1), planned(9)
    scheduler = Scheduler(plan_of(gfx942=[small, large, planned(99, unsupported="no")], gfx950=[small]))
    assert scheduler.handle(ready(0)) == [Assign(0, large)]
    assert scheduler.handle(ready(1, "gfx950")) == [Assign(1, small)]
    assert scheduler.handle(attempted(small, slot=1, arch="gfx950")) == [ArchDone("gfx950")]
    assert scheduler.handle(attempted(large, Verdict.CRASHED)) == [Assign(0, small)]
    assert not scheduler.is_done
    assert scheduler.handle(ArchUnavailable(arch="gfx942", reason="gone")) == [ArchDone("gfx942")]
    assert scheduler.is_done


def test_a_lost_devices_case_goes_to_an_idle_one_but_not_for_ever():
    case = planned(1)
    scheduler = Scheduler(plan_of(gfx942=[case]))
    assert [scheduler.handle(ready(slot)) for slot in range(2)] == [[Assign(0, case)], []]
    assert scheduler.handle(lost(0)) == [Assign(1, case)]
    assert scheduler.handle(lost(1)) == []
    assert scheduler.handle(ready(2)) == [Assign(2, case)]
    assert [type(decision) for decision in scheduler.handle(lost(2))] == [CaseAbandoned, ArchDone]


@given(st.integers(1, 25), st.randoms(use_true_random=False))
def test_whatever_devices_do_every_case_ends_exactly_once(case_count, random):
    cases = [planned(m) for m in range(case_count)]
    scheduler = Scheduler(plan_of(gfx942=cases))
    slots, live, running, ended = count(), [], {}, Counter()
    while not scheduler.is_done:
        action = random.choice(["finish", "finish", "lose", "join"])
        if action == "lose" and live:
            slot = live.pop(random.randrange(len(live)))
            running.pop(slot, None)
            event = lost(slot)
        elif running and (action == "finish" or len(live) > 3):
            slot = random.choice(sorted(running))
            ended[running[slot].case.case_id] += 1
            event = attempted(running.pop(slot), slot=slot)
        else:
            live.append(next(slots))
            event = ready(live[-1])
        for decision in scheduler.handle(event):
            if isinstance(decision, Assign):
                assert decision.slot in live
                assert decision.slot not in running
                running[decision.slot] = decision.planned
            elif isinstance(decision, CaseAbandoned):
                ended[decision.case_id] += 1
    assert not running
    assert ended == Counter(case.case.case_id for case in cases)
