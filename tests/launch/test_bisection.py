"""Tests the policy of `farm bisect` on made-up histories of builds."""

import math

import pytest

from farm.launch.bisection import Bisector, Compared
from farm.record.attempt import Verdict
from farm.results.compare.types import CaseChange, Change

_VERDICTS = {"w": Verdict.MISMATCH, "c": Verdict.CRASHED, "k": Verdict.KNOWN}


class History:
    """Each case has a text, with a letter for each build.

    The letters are `.` for right, `w` for wrong, `c` for crashed, `k` for a known bug, `?` for too noisy, `x` for a
    build that cannot start, and a digit for a case that is so many times 4% slower.
    """

    def __init__(self, *cases, intermittent=()):
        self.cases, self.intermittent, self.runs = dict(enumerate(cases)), frozenset(intermittent), []

    def bisect(self):
        return Bisector("KEY", [f"v{number}" for number in range(len(self.cases[0]))], self.compare).run()

    def compare(self, base, new, tracked, explains):
        ids = list(self.cases) if tracked is None else [int(one.case_id) for one in tracked]
        self.runs.append((base, new, ids))
        if broken := [index for index in (base, new) if self.cases[0][index] == "x"]:
            return Compared(None, cannot_start=(broken[0], "it cannot start"))
        changes = [change_of(str(one), self.cases[one][base], self.cases[one][new]) for one in ids]
        return Compared(f"run{len(self.runs)}", changes, self.intermittent)


def change_of(case_id, before, after):
    verdicts = [_VERDICTS.get(letter, Verdict.PASSED) for letter in (before, after)]
    ratio = None
    if verdicts == [Verdict.PASSED] * 2:
        ratio = 1.04 ** (int(after if after.isdigit() else 0) - int(before if before.isdigit() else 0))
        change = Change.UNCLEAR if "?" in before + after else Change.SLOWER if ratio > 1.05 else Change.SAME
    else:
        change = Change.BROKEN if verdicts[0] == Verdict.PASSED else Change.SAME
    return CaseChange(
        case_id=case_id,
        name="case",
        label="f32",
        suites=(),
        dtype="f32",
        arch="cpu",
        kernel="torch@new",
        change=change,
        is_regression=change in (Change.BROKEN, Change.SLOWER) and after != "k",
        base_verdict=verdicts[0],
        new_verdict=verdicts[1],
        ratio=ratio,
    )


@pytest.mark.parametrize("bad", "w9")
@pytest.mark.parametrize("builds", [2, 3, 8, 33])
def test_any_first_bad_value_is_found_in_few_runs_of_only_the_cases_that_differ(builds, bad):
    for first_bad in range(1, builds):
        history = History("." * builds, "." * first_bad + bad * (builds - first_bad), "w" * builds)
        found = history.bisect()
        assert (found.exit_code, found.first_bad, found.last_good) == (0, f"v{first_bad}", f"v{first_bad - 1}")
        assert history.runs[0] == (0, builds - 1, [0, 1, 2])
        assert {tuple(ids) for *_, ids in history.runs[1:]} == {(1,)}
        assert len(history.runs) <= 2 + math.ceil(math.log2(builds - 1))


@pytest.mark.parametrize("text", ["...x.www", "...?.999", "x....wwx", "...c.www", ".....wxw"])
def test_a_value_that_shows_nothing_is_stepped_over(text):
    assert History(text).bisect().first_bad == "v5"


@pytest.mark.parametrize("text", ["...xxwww", "...??999", "...ccwww"])
def test_it_does_not_guess_among_values_that_show_nothing(text):
    found = History(text).bisect()
    assert (found.exit_code, found.first_bad, found.candidates) == (3, None, ("v3", "v4", "v5"))


def test_a_slowdown_that_is_spread_over_many_values_is_blamed_on_none():
    found = History("01234567").bisect()
    assert (found.exit_code, found.first_bad) == (3, None)
    assert "spread over several values" in found.reason


def test_a_failure_that_shows_only_in_the_whole_suite_is_not_called_a_spread_change():
    def compare(base, new, tracked, explains):
        return History("...." if tracked else "..ww").compare(base, new, tracked, explains)

    found = Bisector("KEY", "abcd", compare).run()
    assert (found.first_bad, found.candidates) == (None, ("b", "c", "d"))
    assert "d did not fail again beside c" in found.reason


def test_the_earlier_of_two_regressions_is_named_and_the_later_is_mentioned():
    found = History("......ww", "..999999").bisect()
    assert (found.first_bad, [one.case_id for one in found.regressions]) == ("v2", ["1"])
    assert "the last value has 1 more" in found.reason


@pytest.mark.parametrize(
    ("history", "says"),
    [
        (History("...."), "no case is clearly worse under v3 than under v0"),
        (History("wwww"), "1 case failed under v0 already"),
        (History("...?"), "the speed of 1 case was unclear"),
        (History("..kk"), "a known bug excuses 1 new failure, unless you give --known-bugs none"),
        (History("x.xx"), "fewer than two of the builds can start"),
        (History("..ww", intermittent=["0"]), "fail only now and then"),
    ],
)
def test_ends_that_show_no_lasting_difference_end_the_search(history, says):
    found = history.bisect()
    assert (found.exit_code, found.first_bad) == (3, None)
    assert says in found.reason
