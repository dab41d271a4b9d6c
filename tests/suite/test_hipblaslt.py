import json

import pytest

from farm.model.capability import why_unsupported
from farm.model.dtypes import SPELLINGS
from farm.model.errors import InputError
from farm.suite.load import load_suites

HEAD = "---\ninclude: ../moved/hipblaslt_common.yaml\nTests:\n"
HALF = "function: {matmul: *hpa_half_precision}, transA: N, transB: T"


def load(write, tests):
    return load_suites([write("p.yaml", HEAD + tests)])[0]


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("standalone/matmul_probset3_bench.yaml", "standalone_probset3"),
        ("standalone/matmul_probset1_bench.yaml", "standalone_probset1"),
        ("clients/scripts/performance/problems/matmul_probset1_bench.yaml", "probset1"),
        ("profile/workload.yaml", "profile_workload"),
        ("profile/mask64-default.yaml", "profile_mask64"),
    ],
)
def test_real_files_give_the_gemms_in_their_key(corpus, file, key):
    gemms = json.loads((corpus / f"expected/hipblaslt_{key}.json").read_text())["gemms"]
    cases = [entry.case for entry in load_suites([str(corpus / "hipblaslt" / file)])[0].entries_for(None).values()]
    assert sorted((*c.trans, c.m, c.n, c.k, c.batch, c.dtype, c.b_dtype, c.out_dtype) for c in cases) == sorted(
        (*gemm[:6], SPELLINGS[gemm[6]], SPELLINGS[gemm[7]], SPELLINGS[gemm[9]]) for gemm in gemms
    )
    assert [why_unsupported(case, "cpu") for case in cases] == [None] * len(cases)


def test_dictionary_lists_and_ranges_multiply_out(write):
    suite = load(
        write,
        """- name: sweep
  function: {matmul: *real_precisions_2b}
  matrix_size: [{M: 8, N: 4..6..2, K: 2, lda: 1}, {M: 16, N: 1, K: 3, lda: 20}]
  transA_transB: [{transA: N, transB: N}]
  alpha_beta: {alpha: 2, beta: 1}
  bias_vector: true
  activation_type: relu
  initialization: trig_float
  iters: 5
""",
    )
    assert sorted(entry.case.label for entry in suite.entries) == [
        f"{dtype} NN {size} alpha=2.0 beta=1.0 bias activation=relu init=trig"
        for dtype in ("bf16", "f16")
        for size in ("16x1x3 lda=20", "8x4x2", "8x6x2")
    ]
    assert suite.notices == ["p.yaml: leading dimensions and strides below their minimum are raised to it"]
    assert {entry.hints.iters for entry in suite.entries} == {5}
    assert {entry.source for entry in suite.entries} == {"p.yaml:6"}


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ("use_e: true", "use_e=true"),
        ("activation_type: swish", "activation_type=swish"),
        ("scaleA: 1", "scaleA=1"),
        ("beta: 1, ldc: 200", "ldc=200"),
        ("alpha: .NaN", "alpha=.nan"),
        ("batch_count: 2, stride_a: 99999", "stride_a=99999"),
    ],
)
def test_what_pytorch_cannot_express_is_unsupported_not_dropped(write, fields, blamed):
    plain, odd = load(write, f"- {{{HALF}}}\n- {{{HALF}, {fields}}}\n").entries
    assert blamed in why_unsupported(odd.case, None)
    assert odd.case.case_id != plain.case.case_id


def test_gpu_arch_is_a_regular_expression(write):
    suite = load(write, f"- {{{HALF}, gpu_arch: '9(0a|4[0-2])'}}\n")
    assert [arch for arch in ("gfx90a", "gfx942", "gfx950", "sm90") if suite.entries_for(arch)] == ["gfx90a", "gfx942"]


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("- {function: {matmul: *no_such}}\n", r"p.yaml:4: \*no_such is not defined"),
        ("- {function: matmul, transA: N, transB: N}\n", "p.yaml:4: the test has no a_type"),
        ("- {function: {matmul: *single_precision}}\n", "p.yaml:4: transA must be N or T"),
        (f"- {{{HALF}, M: x}}\n", "p.yaml:4: m: expected a valid integer"),
        (f"- {{{HALF}, M: 1..999999999}}\n", "past the limit"),
        ("include: mine.yaml\n", "p.yaml:4: mine.yaml: no such file"),
        ("include: p.yaml\n", "p.yaml:4: include cycle"),
    ],
)
def test_bad_files_get_file_line_and_cause(write, tests, message):
    with pytest.raises(InputError, match=message):
        load(write, tests)
