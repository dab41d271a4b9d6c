"""Tests that a user's kernel gets a newer kind of case only once it asks for it."""

import json

import pytest

import farm
from farm.gemm.features import why_not_taken
from farm.suite.load import load_suites
from tests.support.commands import FIXTURES, invoke, read_summary, run_farm

SUITE = """
defaults: {size: [8, 8, 8]}
cases:
  - {name: plain, batch: 2, beta: 1}
  - {name: offsets, offset_b: 1}
  - {name: strides, batch: 2, stride_a: 0}
  - {name: separate_c, separate_c: true}
  - {name: both, offset: 1, init: special}
"""
KERNELS = """
import farm

def old(gemm):
    gemm.out.copy_(gemm.lhs @ gemm.rhs + (gemm.out if gemm.beta else 0))

@farm.declare(takes=["offsets", "separate_c"])
def newer(gemm):
    old(gemm)
"""


def passed(write, *flags):
    suite, kernels = write("s.yaml", SUITE), write("k.py", KERNELS)
    named = [word for name in ("torch", f"{kernels}:old", f"{kernels}:newer") for word in ("--kernel", name)]
    done = run_farm("submit", "--suite", suite, "--arch", "cpu", *named, "--no-timing", "--out", "run", *flags)
    assert done.exit_code == 0, done.output
    names = {}
    for result in read_summary("run")["results"]:
        names.setdefault(result["kernel"], set()).update([result["name"]] * (result["verdict"] == "passed"))
    return " ".join(done.output.split()), names


@pytest.mark.slow
def test_cases_are_held_back_and_the_summary_says_what_to_declare(write):
    output, names = passed(write)
    assert (len(names["torch"]), names["k:old"], names["k:newer"]) == (5, {"plain"}, {"plain", "offsets", "separate_c"})
    assert '2 cases held back from k:newer: to run them, add ["extremes", "strides"] to its @farm.declare' in output
    assert "or pass --takes extremes,offsets,separate_c,strides" in output


@pytest.mark.slow
def test_the_flag_adds_to_what_each_kernel_declares(write):
    _, names = passed(write, "--takes", "Extremes, strides")
    assert (names["k:old"], len(names["k:newer"])) == ({"plain", "strides"}, 5)


def test_a_misspelt_kind_is_refused():
    with pytest.raises(ValueError, match="unknown kind of case 'offset'; did you mean 'offsets'"):
        farm.declare(takes=["offset"])
    done = invoke("submit", "--suite", "smoke", "--takes", "stride", "--dry-run")
    assert (done.exit_code, "did you mean 'strides'" in done.output) == (2, True)


def test_a_kernel_that_declares_nothing_sees_only_the_fields_and_values_of_format_1():
    old = json.loads(next((FIXTURES / "format-1").rglob("summary.json")).read_text())["results"][0]["case"].keys()
    new_values = {"mxfp8", "mxfp4", "nvfp4", "int4", "block", "silu", "outlier", "wide", "special"}
    (suite,) = load_suites(["all"])
    for entry in (*suite.entries_for("cpu").values(), *suite.entries_for("gfx950").values()):
        listing = entry.case.listing("")
        is_old = listing.keys() <= old and new_values.isdisjoint(listing.values())
        assert (why_not_taken(entry.case, ()) is None) == is_old, entry.case.label
