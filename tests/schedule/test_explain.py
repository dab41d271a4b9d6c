"""Tests the search for findings, against simulated bugs whose triggers are known exactly."""

import random

import pytest

from farm.gemm.case import Case
from farm.gemm.recipe import case_of, recipe_of
from farm.record.attempt import Verdict
from farm.record.events import DeviceLost
from farm.results.summary.replay import summarise
from farm.schedule.hunt.candidates import candidate
from farm.suite.known_bugs import load_known_bugs
from tests.support.buggy_world import ARCH, Bug, BuggyWorld
from tests.support.records import ready

SUITE = [
    Case.padded(pad, m=m, n=n, k=k, dtype=dtype, trans=trans, batch=batch, beta=beta, bias=bool(beta))
    for m, n, k in ((48, 21, 100), (130, 64, 100), (200, 37, 64), (96, 200, 257))
    for dtype, trans in (("f32", "NN"), ("bf16", "NN"), ("bf16", "NT"), ("f16", "TN"))
    for pad, batch, beta in ((0, 1, 0), (3, 1, 1), (0, 3, 0.5))
]
OTHERS = [case for number in range(1500) if (case := candidate(5, number)) and case.flops]
TAIL = Bug(lambda c: c.m > 64 and c.k > 32 and c.k % 32 and c.dtype in ("bf16", "f16"), kind="k dropped")
BATCH = Bug(lambda c: c.batch > 1 and c.trans == "NT" and c.n % 16 == 5, kind="another batch")


def smallest_of(finding):
    return finding.smallest_case.label


def entry_of(finding, write):
    (bug,) = load_known_bugs([write("bugs.yaml", "bugs:\n" + finding.known_bug)])
    return lambda case: bug.covers("", case, "torch", ready(arch=ARCH).device)


def test_a_failure_gets_its_smallest_case_its_trigger_and_its_cause():
    summary = BuggyWorld(SUITE, TAIL).run()
    (finding,) = summary.findings
    assert smallest_of(finding) == "bf16 NN 65x1x33"
    assert finding.trigger.startswith(
        "needs m > 64, k > 32 and k not a multiple of 32; any layout; bf16 and f16, not f32, f64, "
    )
    assert (finding.cause, finding.is_complete, finding.archs) == ("it is k dropped", True, (ARCH,))
    assert set(finding.case_ids) == {result.case_id for result in summary.failures} != set()
    assert {result.finding for result in summary.failures} == {1}
    assert not summary.unexplained_groups


@pytest.mark.parametrize(
    ("trigger", "smallest", "says"),
    [
        (lambda c: 129 <= c.m <= 160 and c.beta, "f32 NN 129x1x1 beta=1.0", "needs m from 129 to 160 and beta not 0"),
        (lambda c: c.m * c.n > 4096 and c.bias, None, "needs m*n > 4,096 and a bias"),
        (lambda c: c.m > c.n and c.trans == "TN", "f32 TN 2x1x1", "needs m > n; only TN"),
        (lambda c: c.lda % 8 and c.dtype == "bf16", "bf16 NN 1x1x1", "needs lda not a multiple of 8; any layout"),
        (lambda c: c.ldd > c.m and c.n > 32, "f32 NN 1x33x1 ldd=2", "needs n > 32 and a padded D"),
        (lambda c: c.dtype == "f32" and c.batch == 1, "f32 NN 1x1x1", "needs batch = 1; any layout; f32, not bf16"),
        (lambda c: c.k > 64 and c.k % 3 == 1, "f32 NN 1x1x67", "needs k > 66 and k % 3 = 1"),
        (lambda c: c.dtype == c.out_dtype == "f16", "f16 NN 1x1x1", "needs out_dtype f16; any layout; f16, not f32"),
        (lambda c: True, "f32 NN 1x1x1", "every case that was tried fails; any layout"),
    ],
)
@pytest.mark.slow
def test_the_known_bug_entry_matches_the_trigger_and_nothing_else(write, trigger, smallest, says):
    (finding,) = BuggyWorld(SUITE, Bug(trigger)).run().findings
    assert finding.trigger.startswith(says)
    assert smallest in (None, smallest_of(finding))
    covers = entry_of(finding, write)
    assert [case.label for case in OTHERS if covers(case) != bool(trigger(case))] == []


@pytest.mark.parametrize("kinds", [("k dropped", "another batch"), (None, None)])
@pytest.mark.slow
def test_two_bugs_are_two_findings_even_if_they_look_alike(kinds):
    findings = BuggyWorld(SUITE, TAIL._replace(kind=kinds[0]), BATCH._replace(kind=kinds[1])).run().findings
    assert list(map(smallest_of, findings)) == ["bf16 NN 65x1x33", "f32 NT 1x5x1 batch=2"]


def test_a_bug_that_hides_behind_another_is_found():
    crash = Bug(lambda c: c.k % 32, Verdict.CRASHED, "the kernel's process was killed by SIGSEGV")
    hidden = Bug(lambda c: c.m > 100 and c.bias, kind="bias missing")
    findings = BuggyWorld([case for case in SUITE if case.k % 32], crash, hidden).run().findings
    assert [(one.result.verdict, one.smallest["m"]) for one in findings] == [("crashed", 1), ("mismatch", 101)]


def test_a_hidden_bug_does_not_take_the_only_failure_from_the_bug_in_front():
    crash = Bug(lambda c: c.k % 32, Verdict.CRASHED, "the kernel's process was killed by SIGSEGV")
    findings = BuggyWorld([Case(m=130, n=64, k=100)], crash, Bug(lambda c: c.m > 100, kind="rows")).run().findings
    assert sorted(one.result.verdict for one in findings) == ["crashed", "mismatch"]


def test_a_bug_whose_cause_changes_with_the_epilogue_is_one_finding_without_a_cause():
    def is_in(case):
        return case.dtype == "bf16" and case.batch > 1 and case.trans == "NT" and case.m > 40 and case.k > 50

    bugs = Bug(lambda c: is_in(c) and c.bias, kind="beta"), Bug(lambda c: is_in(c) and not c.bias, kind="unwritten")
    cases = [Case(m=48, n=9, k=64, batch=2, trans="NT", dtype="bf16", bias=bias) for bias in (False, True)]
    (finding,) = BuggyWorld(cases, *bugs).run().findings
    assert (finding.cause, len(finding.case_ids)) == (None, 2)


def test_an_error_whose_numbers_differ_is_one_finding(write):
    error = Bug(lambda c: c.dtype == "bf16", Verdict.ERROR, "OSError: libgemm.so has no kernel for {case.m}x{case.n}")
    summary = BuggyWorld(SUITE, error).run()
    (finding,) = summary.findings
    assert len(summary.failure_groups) > 1
    assert 'says: "OSError: libgemm.so has no kernel for"' in finding.known_bug


def test_a_hang_is_shrunk_within_the_budget():
    world = BuggyWorld([SUITE[12]], Bug(lambda c: c.m > 64 and c.k % 2 == 0, Verdict.TIMEOUT), blame_budget=0)
    summary = world.run()
    assert smallest_of(summary.findings[0]) == "f32 NN 65x1x2"
    assert summary.findings[0].trigger.startswith("needs m > 64 and k even")
    assert summary.duration_s <= 120 + 60.1


def test_costly_failures_are_tried_with_several_changes_at_once_and_the_trigger_is_still_exact(write):
    def trigger(case):
        return case.m > 64 and case.alpha != 0 and case.activation != "silu"

    world = BuggyWorld([SUITE[12]], Bug(trigger, Verdict.TIMEOUT), blame_budget=0)
    (finding,) = world.run().findings
    covers = entry_of(finding, write)
    assert [case.label for case in OTHERS if covers(case) != trigger(case)] == []
    assert sum(map(trigger, world.cases_of("experiment"))) < 100


def test_a_failure_that_comes_only_sometimes_is_shrunk_all_the_same():
    (finding,) = BuggyWorld(SUITE, Bug(lambda c: TAIL.trigger(c) and c.alpha != 0, rate=0.6)).run().findings
    assert "alpha not 0" in finding.trigger
    assert smallest_of(finding) == "bf16 NN 65x1x33"
    assert "only sometimes" in finding.trigger
    assert finding.failed < finding.tries


def test_failures_that_never_come_back_share_a_finding_that_says_so():
    seen = set()
    once = Bug(lambda c: c in SUITE[:3] and not (c in seen or seen.add(c)))
    (finding,) = BuggyWorld(SUITE, once).run().findings
    assert finding.trigger.startswith("not found, since it did not fail in the same way")
    assert len(finding.case_ids) == 3
    assert "case_id: [" in finding.known_bug


@pytest.mark.parametrize("misjudged", [0, 15])
def test_a_failure_whose_first_symptom_was_chance_joins_its_bugs_finding(misjudged):
    odd_one, seen = sorted(filter(TAIL.trigger, SUITE), key=lambda case: case.flops)[misjudged], []
    chance = Bug(lambda c: c == odd_one and not (seen or seen.append(c)), Verdict.CRASHED, "killed by SIGKILL")
    summary = BuggyWorld(SUITE, TAIL, chance).run()
    (finding,) = summary.findings
    assert (smallest_of(finding), len(finding.case_ids)) == ("bf16 NN 65x1x33", len(summary.failures))


def test_a_bug_that_needs_earlier_cases_gets_no_trigger_and_no_script():
    world = BuggyWorld(SUITE, Bug(lambda c: world.cases_in_this_child > 40))
    (finding,) = world.run().findings
    assert finding.trigger.startswith("it fails only after other cases")
    assert (finding.repro, len(finding.case_ids)) == (None, len(SUITE) - 40)
    assert "case_id: [" in finding.known_bug


@pytest.mark.slow
def test_no_trigger_is_claimed_for_a_bug_that_no_conditions_describe():
    (finding,) = BuggyWorld(SUITE[:1], Bug(lambda c: c.case_id >= "8"), explain_budget=6).run().findings
    assert finding.trigger.startswith("not found")
    assert "case_id: " in finding.known_bug


def test_a_kernel_that_declines_most_cases_gets_an_exact_trigger_when_failures_are_costly():
    declines = Bug(lambda c: c.normal_form().keys() - {"m", "n", "k", "trans", "dtype"}, Verdict.UNSUPPORTED)
    (finding,) = (
        BuggyWorld([SUITE[15]], declines, TAIL._replace(verdict=Verdict.TIMEOUT), blame_budget=0).run().findings
    )
    assert finding.trigger.startswith("needs m > 64, k > 32 and k not a multiple of 32; any layout; bf16 and f16")


def test_experiments_change_no_result_and_come_after_all_planned_work():
    world = BuggyWorld(SUITE, TAIL, devices=4)
    explained, plain = world.run(), BuggyWorld(SUITE, TAIL, devices=4, explain_budget=0).run()
    purposes = [one.purpose for one in world.assignments]
    assert set(purposes[purposes.index("experiment") :]) == {"experiment"}
    assert (explained.counts, explained.exit_code, explained.gaps) == (plain.counts, plain.exit_code, {})
    assert [one.model_copy(update={"finding": None}) for one in explained.results] == list(plain.results)
    assert (plain.findings, plain.unexplained_groups) == ((), plain.failure_groups)
    events = [event.event for event in world.journal]
    assert events.index("verdict_reached") < events.index("tried")


def test_a_green_run_and_a_bad_card_get_no_experiment():
    for bugs in ([], [Bug(lambda c: True, only_on=0)]):
        world = BuggyWorld(SUITE, *bugs, devices=4)
        assert not world.run().findings
        assert not world.cases_of("experiment")


def test_when_the_time_runs_out_the_finding_says_so_and_its_entry_is_no_wider_than_its_cases(write):
    summary = BuggyWorld(SUITE, TAIL, explain_budget=0.5).run()
    (finding,) = summary.findings
    assert not finding.is_complete
    assert "the search was cut short" in finding.trigger
    assert not any(map(entry_of(finding, write), OTHERS))


@pytest.mark.parametrize("experiments", [60, 200])
@pytest.mark.slow
def test_a_killed_run_has_its_verdict_and_its_resume_repeats_no_experiment(experiments):
    whole, world = BuggyWorld(SUITE, TAIL), BuggyWorld(SUITE, TAIL)
    world.run_until(lambda: len(world.cases_of("experiment")) == experiments)
    killed = summarise(world.plan, world.journal)
    assert (killed.exit_code, killed.gaps) == (1, {})
    world.restart()
    assert [one.trigger for one in world.run().findings] == [one.trigger for one in whole.run().findings]
    assert len(world.cases_of("experiment")) == len(whole.cases_of("experiment"))


def test_a_lost_device_ends_the_experiments_and_keeps_what_they_showed():
    world = BuggyWorld(SUITE, TAIL)
    world.run_until(lambda: len(world.cases_of("experiment")) == 60)
    world.tell(DeviceLost(slot=0, arch=ARCH, where="host", reason="its node died"))
    assert world.scheduler.is_done
    assert world.run().findings[0].smallest["n"] == 1


def test_a_fault_in_the_search_costs_only_the_findings(monkeypatch):
    monkeypatch.setattr("farm.schedule.explain.trigger.Fit", None)
    summary = BuggyWorld(SUITE, TAIL).run()
    assert (summary.exit_code, summary.gaps, summary.findings[0].smallest["m"]) == (1, {}, 65)
    assert any("the search for findings failed" in notice for notice in summary.notices)


def test_two_ways_into_one_bug_are_one_finding(write):
    def trigger(case):
        return case.dtype == "bf16" and case.bias and (case.m > 128 or case.n > 128)

    (finding,) = BuggyWorld(SUITE, Bug(trigger, kind="one")).run().findings
    assert finding.trigger.startswith("needs a bias and either m > 128, or n > 128; any layout; bf16, not")
    covers = entry_of(finding, write)
    assert [case.label for case in OTHERS if covers(case) != trigger(case)] == []


def test_the_bound_on_a_product_is_tight_although_the_bug_needs_a_batch():
    (finding,) = BuggyWorld(SUITE, Bug(lambda c: c.batch > 1 and c.batch * c.m * c.n * c.k > 4097)).run().findings
    assert finding.trigger.startswith("needs batch > 1 and batch*m*n*k > 4,097;")


@pytest.mark.slow
def test_a_bug_with_many_ways_in_has_a_short_sentence_and_an_entry_for_all_its_failures(write):
    def trigger(case):
        return case.dtype == "int8" and (case.m > 99 or case.n > 99 or case.k > 99 or case.batch > 1 or case.ldd > 50)

    fields = ({"m": 200}, {"n": 200}, {"k": 200}, {"batch": 3}, {"ldd": 64}, {"ldd": 72})
    cases = [Case(**{"m": 8, "n": 8, "k": 8, "dtype": "int8"} | one) for one in fields]
    (finding,) = BuggyWorld(cases, Bug(trigger, kind="one")).run().findings
    assert finding.trigger.count(", or ") <= 2
    assert all(map(entry_of(finding, write), cases))


def thin_a(case):
    return case.dtype == "int8" and case.k == 1 and case.m > 1 and case.trans in ("TN", "TT")


def thin_b(case):
    return case.dtype == "int8" and case.n == 1 and case.k > 1 and case.trans in ("NT", "TT")


@pytest.mark.parametrize(("kinds", "count"), [(("one", "one"), 1), (("one", "two"), 2), ((None, None), 2)])
@pytest.mark.slow
def test_triggers_in_one_uncommon_type_are_one_finding_only_if_they_have_one_cause(kinds, count):
    cases = [Case(m=9, n=7, k=1, dtype="int8", trans="TN"), Case(m=9, n=1, k=40, dtype="int8", trans="NT")]
    findings = BuggyWorld(cases, Bug(thin_a, kind=kinds[0]), Bug(thin_b, kind=kinds[1])).run().findings
    assert len(findings) == count
    assert not any("tried only as" in one.trigger for one in findings)


def by_its_values(case):
    """Return True for about half of all cases, in a way that no condition describes."""
    return int(case.case_id[:4], 16) % 2 == 0


@pytest.mark.slow
def test_bugs_that_the_values_decide_get_loose_triggers_and_stay_apart(write):
    def in_gelu(case):
        return case.has_extreme_inputs and case.activation == "gelu" and by_its_values(case)

    def in_float8(case):
        return case.has_extreme_inputs and case.dtype == "e4m3" and case.activation == "none" and by_its_values(case)

    sizes = [{"m": m, "n": 17, "k": 32, "init": init} for m in range(16, 24) for init in ("wide", "special")]
    cases = [Case(**one, **own) for one in sizes for own in ({"activation": "gelu"}, {"dtype": "e4m3"})]
    findings = BuggyWorld(cases, Bug(in_gelu), Bug(in_float8)).run().findings
    assert sorted("activation gelu" in one.trigger for one in findings) == [False, True]
    for finding in findings:
        trigger, covers = in_gelu if "activation gelu" in finding.trigger else in_float8, entry_of(finding, write)
        assert set(finding.case_ids) == {case.case_id for case in cases if trigger(case)}
        assert finding.trigger.startswith("seen only with ")
        assert "passed all the same" in finding.trigger
        assert not any(covers(case) for case in OTHERS if not case.has_extreme_inputs)


def test_a_recipe_gives_its_case_back():
    from benchmarks.random_cases import KINDS

    rng = random.Random(0)
    cases = [*OTHERS, *(draw(rng) for draw in KINDS.values() for _ in range(400))]
    assert [case.label for case in cases if case_of(recipe_of(case)) != case] == []
