"""The planted bugs' ground truth must be true, and the score must tell a good finding from each kind of bad one."""

import random
from itertools import islice

import pytest

import farm
from benchmarks.planted_bugs.cases import SIZES, SUITE_CASES, around, inside, suite_for
from benchmarks.planted_bugs.kernel import planted
from benchmarks.planted_bugs.score import score, wrong_causes
from benchmarks.planted_bugs.sets import BY_NAME, SETS, can_pair, seeded_pairs
from farm.gemm.case import Case

SURVIVABLE = [name for name, bug in BY_NAME.items() if bug.effect.symptom in ("mismatch", "error")]
K_TAIL, NO_BIAS, LARGE = (BY_NAME[name] for name in ("k_tail_dropped", "gemv_drops_bias", "large_output_garbage"))


def fails(case, *bugs):
    is_intermittent = any(bug.share_of_launches < 1 and bug.trigger(case) for bug in bugs)
    try:
        return not farm.check(planted(*bugs), device="cpu", repeat=50 if is_intermittent else 1, **case.normal_form())
    except RuntimeError:
        if all(bug.effect.symptom != "error" for bug in bugs):
            raise
        return True


@pytest.mark.parametrize("name", SURVIVABLE)
@pytest.mark.slow
def test_a_bug_fails_inside_its_trigger_and_passes_outside(name):
    bug, rng = BY_NAME[name], random.Random(name)
    for case in (bug.smallest_case, *islice(inside(bug, rng), 2)):
        assert fails(case, bug), case.label
    for case in islice((case for case in around(bug, rng) if not bug.trigger(case)), 2):
        assert not fails(case, bug), case.label


@pytest.mark.parametrize("name", BY_NAME)
def test_no_failing_case_is_below_the_smallest(name):
    bug = BY_NAME[name]
    minima = bug.minimal_sizes
    assert bug.trigger(bug.smallest_case)
    for case in filter(bug.trigger, islice(around(bug, random.Random(name)), 150)):
        assert any(all(getattr(case, size) >= least[size] for size in SIZES) for least in minima), case.label


def test_two_bugs_compose():
    both = Case(m=65, n=1, k=33, bias=True)
    assert all(fails(case, K_TAIL, NO_BIAS) for case in (both, both.vary(bias=False), both.vary(k=32)))
    assert not fails(both.vary(bias=False, k=32), K_TAIL, NO_BIAS)


@pytest.mark.parametrize("bugs", SETS.values(), ids=SETS)
def test_a_suite_meets_each_bug_of_a_pair_alone_and_far_from_its_smallest_case(bugs):
    pairs = seeded_pairs(bugs, 24, random.Random(0))
    assert all(can_pair(*pair) for pair in pairs)
    assert {bug.name for pair in pairs for bug in pair} == {bug.name for bug in bugs}
    cases = suite_for(pairs[0], random.Random(0))
    assert len(cases) == SUITE_CASES
    for bug, other in (pairs[0], pairs[0][::-1]):
        assert sum(bug.trigger(case) and not other.trigger(case) for case in cases) >= 3
        assert not any(bug.trigger(case) and bug.is_near_smallest(case) for case in cases)


TRUE_TRIGGER = "m: 65.., k: 33.., k % 32: 1..31, alpha_is: [one, positive, negative]"


def finding(conditions=TRUE_TRIGGER, cause=None, **fields):
    return {
        "kernel": "planted:kernel",
        "case_ids": [],
        "smallest": Case(**{"m": 65, "n": 1, "k": 33} | fields).listing("finding-1"),
        "cause": cause,
        "known_bug": f"- link: x\n  arch: cpu\n  case: {{{conditions}}}\n  symptom: mismatch\n",
    }


@pytest.mark.parametrize(
    ("findings", "parts"),
    [
        ([finding(m=130, n=2)], (True, True, True)),
        ([], (False, False, False)),
        ([finding(), finding(k=34)], (False, True, True)),
        ([finding(), finding(m=3)], (False, True, True)),
        ([finding(n=3)], (True, False, True)),
        ([finding(TRUE_TRIGGER.replace("65", "64"))], (True, True, False)),
        ([finding(TRUE_TRIGGER.replace("[one", "[zero, one"))], (True, True, False)),
        ([finding(TRUE_TRIGGER + ", trans: [NN, NT, TN]")], (True, True, False)),
        ([finding("nonsense: 1")], (True, True, False)),
    ],
    ids=["right", "none", "split", "nobody's", "too large", "too wide", "any alpha", "too narrow", "unreadable"],
)
def test_each_part_of_the_score_is_judged_apart(findings, parts):
    result = score(K_TAIL, [K_TAIL], findings)
    assert (result.is_one_finding, result.is_small, result.is_trigger_true) == parts
    assert result.is_success == all(parts) == (not result.faults)


def test_a_pairs_other_finding_does_not_count_against_a_bug():
    own = finding("n: 1, m: 32.., bias: true", m=32, k=1, bias=True)
    assert score(NO_BIAS, [K_TAIL, NO_BIAS], [finding(), own]).is_success


def test_any_minimal_case_of_a_product_counts():
    assert all(LARGE.is_near_smallest(Case(m=m, n=n, k=2)) for m, n in ((6001, 2), (1, 6001), (150, 150)))
    assert not LARGE.is_near_smallest(Case(m=160, n=160, k=1))


def test_a_cause_is_wrong_only_if_it_is_stated_and_untrue():
    findings = [finding(cause=cause) for cause in (None, "k 32 to 32 is dropped", "the bias is missing")]
    assert wrong_causes(findings, [K_TAIL, NO_BIAS]) == findings[2:]
