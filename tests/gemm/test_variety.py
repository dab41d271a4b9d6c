"""A case that shares its fields with others of its variety is in every way the case that has them all to itself."""

import pickle
import random
from itertools import product

import pytest
from pydantic import TypeAdapter

import farm
from farm.base.errors import InputError
from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.kernels.blas_paths import PATHS
from farm.kernels.capability import Capability, why_unsupported
from farm.kernels.spec import KernelSpec
from farm.record.naming import UNNAMED
from farm.run.planning import plan_arch
from farm.suite.load import load_suites
from farm.suite.tree import Entry

VALUES = {
    "batch": [1, 3],
    "trans": ["NN", "NT", "TN", "TT"],
    "dtype": ["f64", "tf32", "f16", "bf16", "int8", "uint8", "fp8", "e5m2"],
    "b_dtype": ["f32", "int8", "bf8"],
    "out_dtype": ["f16", "tf32", "int8", "e4m3"],
    "alpha": [1, -0.5, 1e9],
    "beta": [0, 2],
    "bias": [False, True],
    "activation": ["relu", "silu"],
    "scale": ["none", "row"],
    "init": ["positive", "wide"],
}
SIZES = [(5, 7, 3), (0, 2, 4), (2, 0, 0), (32, 48, 16), (16, 1, 2**40)]
SIZES_WITH_ONE_K = [(32, 8, 16), (33, 48, 16), (2**31, 48, 16), (32, 2**31, 16), (64, 64, 16)]


def twins(sizes=SIZES):
    """Yield each case as a sweep makes it, as a journal's reader does, and without a variety."""
    rng = random.Random(0)
    for _ in range(150):
        fields = {name: rng.choice(values) for name, values in VALUES.items() if rng.random() < 0.4}
        sample = Case(m=1, n=1, k=1, **fields)
        for m, n, k in sizes:
            yield sample.resized(m, n, k), Case(m=m, n=n, k=k, **fields), Case(m=m, n=n, k=k, offset_a=0, **fields)


def all_about(case):
    forms = case.model_dump_json(), list(case.listing("a").items()), list(case), repr(case), case.label
    return case, hash(case), case.case_id, *forms, Problem(case, "gfx942").footprint_bytes


def test_a_case_is_the_same_with_and_without_a_variety():
    for resized, parsed, alone in twins():
        assert (resized.variety is parsed.variety is not None, alone.variety) == (True, None)
        assert all_about(resized) == all_about(parsed) == all_about(alone)
        assert all_about(pickle.loads(pickle.dumps(resized))) == all_about(alone)


@pytest.mark.parametrize("arch", ["cpu", "gfx942", "gfx1100", "sm90"])
def test_what_is_remembered_of_a_variety_gives_each_of_its_cases_its_own_reason(arch):
    cases, reasons = list(twins(SIZES + SIZES_WITH_ONE_K)), set()
    for kernel in (KernelSpec(name=name) for name, path in PATHS.items() if path.exists_on(arch)):
        capability = Capability(arch, kernel)
        for one, _, alone in cases:
            reasons.add(fresh := why_unsupported(alone, arch, kernel))
            assert capability.why_unsupported(one) == fresh, (kernel.name, one.label)
    assert len(reasons) > 3


@pytest.mark.parametrize(
    "fields",
    [{"lda": 64}, {"dtype": "mxfp8"}, {"dtype": "int4"}, {"groups": 2}, {"dtype": "fp8", "scale": "block"}],
    ids=str,
)
def test_a_case_whose_fields_depend_on_its_sizes_has_no_variety(fields):
    assert Case(m=64, n=64, k=128, **fields).variety is None


@pytest.mark.parametrize("extra", [{}, {"pad": 3}, {"lda": 12}, {"batch_form": "padded", "batch": 2}], ids=str)
def test_a_sweep_gives_the_cases_that_its_fields_would_build_in_their_order(tmp_path, extra):
    sweep = {"m": [12, "+4"], "n": "0..1", "k": [3, 8], "trans": ["NN", "TT"], "beta": [0, 1], **extra}
    (path := tmp_path / "sweep.yaml").write_text(f"cases: [{sweep}]")
    expected = [
        Case.padded(m=m, n=n, k=k, trans=trans, beta=beta, **extra)
        for m, n, k, trans, beta in product([12, 4], [0, 1], [3, 8], ["NN", "TT"], [0, 1])
    ]
    assert [entry.case for entry in load_suites([str(path)])[0].entries] == expected


@pytest.mark.parametrize("size", ["-1", "-2..-1", "281474976710657", "2.5", "true"])
def test_a_bad_size_is_refused_also_after_a_good_one(tmp_path, size):
    (path := tmp_path / "sweep.yaml").write_text(f"cases: [{{m: 1, n: [1, {size}], k: 1}}]")
    with pytest.raises(InputError, match=r"sweep\.yaml:1: n: "):
        load_suites([str(path)])


def test_a_kernel_finds_every_field_in_vars():
    seen = []

    def kernel(gemm):
        seen.append(dict(vars(gemm.case)))
        gemm.out.copy_(gemm.lhs @ gemm.rhs)

    assert farm.check(kernel, m=2, n=3, k=4)
    assert seen[0] == dict(Case(m=2, n=3, k=4, lda=2))


def test_a_case_without_a_name_goes_by_its_label_in_a_suite_a_plan_and_their_json(tmp_path):
    (path := tmp_path / "sweep.yaml").write_text(f"cases: [{{size: [1, 2, 3]}}, {{size: [1, 2, 4], name: {UNNAMED}}}]")
    suites, names = load_suites([str(path)]), ["f32 NN 1x2x3", UNNAMED]
    plan, entries = plan_arch(suites, "cpu", [KernelSpec(name="torch")]), TypeAdapter(list[Entry])
    assert [one.name for one in plan.cases] == [one.name for one in suites[0].entries] == names
    assert [one["name"] for one in plan.model_dump()["cases"]] == names
    assert plan.model_validate_json(plan.model_dump_json()) == plan
    assert entries.validate_json(entries.dump_json(suites[0].entries)) == suites[0].entries
