"""Tests `timed: false`, from the suite file to the comparison."""

from itertools import permutations

import pytest

from farm.gemm.hints import Hints
from farm.record.events import Finished
from farm.results.summary.replay import summarise
from farm.suite.convert import render_suite
from tests.support.commands import invoke, read_summary, run_farm
from tests.support.records import attempted, plan_of, planned, ready
from tests.support.suites import hints, load
from tests.support.world import World

UNTIMED = Hints(timed=False)


@pytest.mark.parametrize(
    ("mentions", "merged"),
    [
        (["timed: false", "timed: no"], {"timed": False}),
        (["timed: false", "name: plain"], {}),
        (["timed: false, calls: 2", "timed: true", "timed: false, calls: 3"], {"calls": 5}),
    ],
)
def test_a_case_is_timed_if_any_mention_times_it(write, mentions, merged):
    for order in permutations(mentions):
        text = "defaults: {size: [1, 1, 1]}\ncases:\n" + "".join(f"  - {{{keys}}}\n" for keys in order)
        suite = load(write("s.yaml", text))
        assert hints(suite) == hints(load(write("out.yaml", render_suite(suite)))) == [merged]


def test_a_tables_columns_are_not_taken_for_the_keys_that_only_suites_have(write):
    assert hints(load(write("t.csv", "m,n,k,time,timed,covered,batch_from\n1,2,3,4.5,no,yes,7\n"))) == [{}]


def test_untimed_cases_are_checked_and_count_against_no_comparison(write):
    write("s.yaml", "cases: [{name: checked, size: [1..9, 8, 8], timed: false}, {name: timed, size: [64, 64, 64]}]")
    flags = ("--suite", "s.yaml", "--arch", "cpu", "--workers", 1, "--rotating", 1, "--time-budget", "50ms")
    done = run_farm("submit", *flags, "--kernel", "torch", "--kernel", "native", "--out", "run")
    assert done.exit_code == 0, done.output
    found = {(one["name"], one["verdict"], bool(one["time_s"])) for one in read_summary("run")["results"]}
    assert found == {("checked", "passed", False), ("timed", "passed", True)}
    compared = invoke("compare", "run", "run", "--json")
    assert (compared.exit_code, compared.stdout.count("right in both, and timed in neither")) == (0, 18)


def test_the_floor_of_an_untimed_case_is_not_dropped_in_silence():
    case = planned(1).model_copy(update={"hints": Hints(timed=False, floor_tflops=1)})
    summary = summarise(plan_of(flags={"enforce_floors": True}, gfx942=[case]), [ready(), attempted(case), Finished()])
    assert "speed floors apply only to cases that are timed on a real GPU" in summary.notices


def test_cheap_untimed_cases_do_not_use_up_a_budget_before_the_timed_ones():
    world = World(60, ["a/0"], budget=20)
    (arch,) = world.plan.archs
    cases = [one.model_copy(update={"hints": UNTIMED}) if one.case.m <= 55 else one for one in arch.cases]
    world.replan(archs=(arch.model_copy(update={"cases": tuple(cases)}),)).run()
    ran = {attempt.case_id for attempt in world.attempts}
    assert len(ran) < 20
    assert any(one.case.case_id in ran for one in cases if one.hints.timed)
