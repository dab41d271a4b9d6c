"""Tests that the suite `interactions` closes the holes that hand-picked lists had, and keeps its ids."""

import hashlib
from itertools import pairwise, product

import pytest

from farm.kernels.capability import why_unsupported
from farm.report.coverage import coverage_of
from tests.support.suites import load

FLOATS, LAYOUTS = ("f32", "f16", "bf16"), ("NN", "NT", "TN", "TT")


@pytest.fixture(scope="module")
def suite():
    return load("interactions")


def runnable(suite, arch):
    cases = (entry.case for entry in suite.entries_for(arch).values())
    return [case for case in cases if case.flops and case.alpha and not why_unsupported(case, arch)]


def is_padded(case):
    return not case.has_strides and all(one.ld > one.rows for one in (case.a_layout, case.b_layout, case.d_layout))


@pytest.mark.parametrize("arch", ["cpu", "gfx942", "gfx1201", "sm90"])
def test_the_known_holes_are_closed(suite, arch):
    cases = runnable(suite, arch)
    assert {(case.dtype, case.trans) for case in cases if case.bias} >= set(product(FLOATS, LAYOUTS))
    assert {(c.dtype, c.trans) for c in cases if c.batch > 1 and c.k == 1} >= set(product(FLOATS, LAYOUTS))
    assert {(case.dtype, case.m) for case in cases if case.k >= 4096} >= set(product(FLOATS, (1, 2, 4)))
    padded = list(filter(is_padded, cases))
    assert {(case.dtype, case.n) for case in padded} >= set(product(FLOATS, (1, 2, 3, 4)))
    assert {case.trans for case in padded if case.dtype == "bf16" and case.batch > 1} == set(LAYOUTS)
    assert {case.scale for case in padded if case.dtype == case.b_dtype == "fp8"} >= {"tensor", "row"}
    assert any(case.dtype == case.out_dtype == "fp8" and case.init == "wide" for case in cases)
    assert any(case.out_dtype == "f16" and case.init == "wide" for case in cases)


@pytest.mark.parametrize("arch", ["cpu", "gfx942", "gfx950", "gfx1100", "sm90", "sm100"])
@pytest.mark.slow
def test_no_possible_pair_is_left_untried(suite, arch):
    assert coverage_of(runnable(suite, arch), arch).missing_pairs == []


@pytest.mark.parametrize("arch", ["cpu", "sm90"])
def test_it_has_partial_blocks_and_groups_that_are_empty_or_thin(suite, arch):
    cases = runnable(suite, arch)
    blocks = [case for case in cases if case.scale == "block"]
    assert any(case.k > 256 and case.k % 128 for case in blocks)
    assert any(case.m > 128 and case.m % 128 for case in blocks)
    for axis in "nk":
        ends = [case.group_ends for case in cases if case.groups > 1 and case.group_axis == axis]
        assert {end - start for own in ends for start, end in pairwise((0, *own))} >= {0, 1}
    partial = {case.dtype for case in cases if case.scale_block and case.k > case.k % case.scale_block > 0}
    assert partial == ({"int4", "int8"} if arch == "cpu" else set())


def test_it_is_untimed_and_its_first_cases_keep_their_ids(suite):
    """Users' histories hang on these ids. Add entries at the end of the file, and change none."""
    assert not any(entry.hints.timed for entry in suite.entries)
    bare = ("bare", "bare-long-k", "gpu-bare", "gpu-wide-output")  # these were put between earlier entries
    for entries, digest in (
        ([entry for entry in suite.entries if entry.name not in bare][:1904], "16182550010a9678"),
        (suite.entries[:2896], "50f668bae1c6588f"),
        (suite.entries[:4089], "96daaf4cbf6b0097"),
    ):
        every_id = " ".join(entry.case.case_id for entry in entries)
        assert hashlib.sha256(every_id.encode()).hexdigest()[:16] == digest
