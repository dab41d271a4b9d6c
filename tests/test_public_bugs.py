"""Each model of a public bug must show its bug, and the measure must tell a catch from each kind of miss."""

from dataclasses import replace

import pytest

from benchmarks.public_bugs.measure import Verdict, measure, passes
from benchmarks.public_bugs.model import ModelledBug
from benchmarks.public_bugs.reports import REPORTS
from farm.gemm.case import Case
from farm.kernels.capability import why_beyond_a_stand_in
from farm.suite.tree import ArchFilter, Entry, Suite

BY_NAME = {report.name: report for report in REPORTS}
MODELLED = [name for name, report in BY_NAME.items() if isinstance(report, ModelledBug)]


@pytest.mark.parametrize("name", MODELLED)
def test_a_model_fails_on_the_reporters_case_and_passes_on_its_neighbour(name):
    bug = BY_NAME[name]
    assert bug.trigger(bug.reported)
    assert not bug.trigger(bug.neighbour)
    assert passes(bug.neighbour, bug.arch, bug)
    if not why_beyond_a_stand_in(bug.reported):
        assert passes(bug.reported, bug.arch)
        assert not passes(bug.reported, bug.arch, bug)


def suite_of(case, *archs):
    return Suite("mine", entries=[Entry("mine", case, "a test", ArchFilter(only=archs))])


IGNORES_ALPHA = BY_NAME["hipBLASLt#1626"]
SCALED = Case(m=8, n=8, k=8, dtype="f64", alpha=2)


@pytest.mark.parametrize(
    ("suite", "verdict"),
    [
        (suite_of(SCALED), Verdict.CAUGHT),
        (suite_of(SCALED.vary(m=2**14, n=2**14)), Verdict.TOO_LARGE),
        (suite_of(SCALED.vary(k=0)), Verdict.PASSED),
        (suite_of(SCALED.vary(alpha=1)), Verdict.NO_TRIGGER),
        (suite_of(SCALED, "nvidia"), Verdict.NO_TRIGGER),
        (suite_of(SCALED.vary(k=2**31)), Verdict.NO_TRIGGER),  # PyTorch cannot run it on a GPU
    ],
)
def test_the_verdict_follows_what_the_suite_holds_for_the_arch(suite, verdict):
    assert measure(IGNORES_ALPHA, suite).verdict is verdict


def test_a_harmless_effect_is_not_caught():
    harmless = replace(IGNORES_ALPHA, effect=lambda gemm, real: real(gemm))
    assert measure(harmless, suite_of(SCALED)).verdict is Verdict.PASSED


def test_a_report_without_a_model_is_a_miss():
    assert measure(BY_NAME["OpenBLAS#380"], suite_of(SCALED)).verdict is Verdict.NOT_A_CASE
