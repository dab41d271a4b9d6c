from pathlib import Path

import pytest
import yaml

from farm.suite.convert import render_suite
from tests.support.commands import invoke
from tests.support.suites import load

ARCHS = (None, "gfx942", "gfx950", "gfx90a", "gfx908", "gfx1101", "gfx1201", "gfx1400", "sm90", "sm80", "cpu")


def meaning(suite, arch):
    return {case_id: entry.hints for case_id, entry in suite.entries_for(arch).items()}


def test_a_sweep_comes_back_as_a_sweep(write):
    rows = "".join(f"{m},{n},64,{trans},bf16\n" for m in range(8, 41, 8) for n in (1, 7) for trans in ("NN", "TN"))
    done = invoke("convert", write("t.csv", f"m,n,k,trans,dtype\n{rows}1,2,3,TT,bf16"))
    assert done.stdout == (
        "format: 1\ndescription: A table of shapes\ndefaults: {dtype: bf16}\ncases:\n"
        "  - {size: [8..40..8, [1, 7], 64], trans: [NN, TN]}\n"
        "  - {size: [1, 2, 3], trans: TT}\n"
    )


def test_unsupported_cases_hints_and_conditions_survive(write):
    tests = """Tests:
- {name: a, function: {matmul: [*real_precisions_2b, *complex_float_precision]}, transA: N, transB: T, M: [1, 2],
   N: [3, 4], K: [5, 6], alpha: [.NaN, 1e-7], use_e: [0, 1], gpu_arch: '9(0a|4[0-2])', gpu_arch_exclude: 90a,
   iters: 7, category: quick}
"""
    done = invoke("convert", write("p.yaml", tests), "-o", "out.yaml")
    assert (done.exit_code, done.stdout) == (0, "")
    before, after = load("p.yaml"), load("out.yaml")
    assert len(after.entries) == 96
    assert set(map(_without_source, after.entries)) == set(map(_without_source, before.entries))
    assert invoke("convert", "p.yaml", "-o", "p.yaml").exit_code == 2
    assert Path("p.yaml").read_text() == tests


def _without_source(entry):
    return entry.name, entry.case.case_id, entry.archs, entry.hints, entry.category


@pytest.mark.slow
def test_conditions_on_includes_are_kept_when_they_are_flattened(write):
    write("leaf.yaml", "cases: [{size: [1, 1, 1], calls: 2}, {size: [2, 2, 2], arch: [cdna, 'gfx11*', cpu, sm90]}]")
    write("middle.yaml", "include: [{suite: leaf, arch: [gfx94x, navi], except_arch: gfx1201}]")
    write("other.yaml", "include: [{suite: leaf, arch: [cpu, gfx942], except_arch: gfx1201}]")
    for name in (write("top.yaml", "include: [{suite: middle, arch: amd}, other]"), "all"):
        before = load(name)
        after = load(write("out.yaml", render_suite(before)))
        assert [meaning(after, arch) for arch in ARCHS] == [meaning(before, arch) for arch in ARCHS]


@pytest.mark.parametrize(
    "name", ["1..3", "no", "*a", "a: b, c", "x " * 99, "two\nlines\x85", "\x1b'\"\u00e9 #\U0001f600"]
)
def test_a_name_stays_text(write, name):
    text = yaml.safe_dump({"cases": [{"name": name, "size": [1, 1, 1]}, {"size": [2, 2, 2]}]})
    converted = render_suite(load(write("s.yaml", text)))
    assert load(write("out.yaml", converted)).entries[0].name == name


def test_a_foreign_field_cannot_take_the_id_of_a_case_that_runs(write):
    with pytest.raises(ValueError, match=r"s.yaml:1: beta is a field of the case itself"):
        load(write("s.yaml", "cases: [{size: [1, 1, 1], foreign: {beta: '1.0'}}]"))


LISTED_BUGS = """Known bugs:
- {M: 1, known_bug_platforms: gfx90a}
- {M: 2}
Tests:
- {function: matmul, precision: *hpa_half_precision, transA: N, transB: N, M: 1..3, N: 1..2}
"""


def without_sources(suite):
    return [bug.model_copy(update={"source": ""}) for part in suite.parts(None) for bug in part.known_bugs]


def test_a_files_known_bugs_are_kept(write):
    done = invoke("convert", write("p.yaml", LISTED_BUGS), "-o", "c.yaml")
    assert (done.exit_code, "bug" in done.stderr) == (0, False)
    assert without_sources(load("c.yaml")) == without_sources(load("p.yaml"))
    assert [len(bug.case_ids) for bug in load("c.yaml").known_bugs] == [2, 2]


def test_a_bug_whose_cases_are_filtered_out_is_dropped_and_not_widened(write):
    suite = load(write("c.yaml", invoke("convert", write("p.yaml", LISTED_BUGS), "--filter", "m=2,3").stdout))
    (bug,) = suite.known_bugs
    assert bug.case_ids == {entry.case.case_id for entry in suite.entries if entry.case.m == 2}


def test_a_suites_own_known_bugs_survive_converting_it(write):
    text = """cases: [{size: [1, 2, 3]}]
known_bugs:
  - link: https://tracker.example/1
    summary: "The tail: wrong"
    owner: me
    expires: 2099-01-31
    case: [{m: [1, 5.., 8..16..4], n: ..8, k % 32: 1..31, dtype: BF16, bias: true}, {name: 'q*', alpha: 2}]
    arch: navi
    kernel: [torch, 'mine:*']
    versions: {rocm: "7.1*"}
    symptom: [mismatch, crashed]
    says: past the output
  - {link: all, symptom: timeout}
"""
    suite = load(write("s.yaml", text))
    assert len(suite.known_bugs) == 2
    assert without_sources(load(write("c.yaml", render_suite(suite)))) == without_sources(suite)
