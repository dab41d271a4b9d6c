"""The limits, and a seeded fuzz of every reader. benchmarks/suites.py times the refusals."""

import os
import random
import re

import pytest

from farm.base.errors import InputError
from farm.gemm.case import Case
from farm.kernels.capability import why_unsupported
from farm.suite.convert import render_suite
from tests.support.suites import load

MILLION = "cases: [{m: 1..1000, n: 1..1000, k: 1}]\n"
LAUGHS = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]\n" for n in range(10))
LISTS = "".join(
    f"  {key}: [{', '.join(f'{{{size}: {n}}}' for n in range(200))}]\n"
    for key, size in (("arguments", "M"), ("matrix_size", "N"), ("precision", "K"))
)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"s.yaml": MILLION + "include: t.yaml", "t.yaml": "include: s.yaml"}, "t.yaml:1: include cycle"),
        ({"s.yaml": MILLION + "include: t.csv", "t.csv": "m,n,k\n1..1000001,1,1"}, "t.csv:2: this brings the cases to"),
        ({"s.csv": "m,n,k\n" + "1,1,1\n" * 2_001_000}, "more rows than the limit of 2,000,000"),
        ({"s.yaml": LAUGHS + "Tests: [{function: matmul, M: *a9}]"}, "aliases up to here expand past the limit"),
        ({"s.yaml": "Tests:\n- function: matmul\n" + LISTS}, "s.yaml:2: this brings the cases to 8,000,000"),
        (
            {f"{n or 's'}.yaml": f"include: {n + 1}.yaml\nTests:\n" for n in range(20)},
            "16.yaml:1: includes nest deeper than the limit",
        ),
    ],
    ids=["cycle", "cases", "rows", "aliases", "dictionary-lists", "depth"],
)
def test_past_a_limit_no_case_is_made(write, monkeypatch, files, message):
    monkeypatch.setattr(Case, "model_validate", lambda fields: pytest.fail("a case was made"))
    paths = [write(name, text) for name, text in files.items()]
    with pytest.raises(InputError, match=message):
        load(paths[0])


@pytest.mark.parametrize(("name", "size", "limit"), [("s.yaml", 2**26, "64.0 MiB"), ("s.log", 2**32, "4.0 GiB")])
def test_a_file_may_be_only_so_large(tmp_path, name, size, limit):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size + 1)
    with pytest.raises(InputError, match=f"larger than the limit of {limit}"):
        load(tmp_path / name)


SAMPLES = {
    "own.yaml": """description: x
defaults: {dtype: bf16, trans: TN, calls: 3}
cases:
  - {name: a, m: 1..3, n: [1, 2], k: 8, pad: 3, arch: navi, gpu_arch: '11', foreign: {use_e: 1}}
  - &b {size: [[1, 2, 3]], alpha: 0.5, floor_tflops: 1.5, category: quick}
  - {<<: *b, bias: true}
""",
    "hipblaslt.yaml": """---
include: hipblaslt_common.yaml
Definitions:
  - &sizes [{M: 1, N: 2..3, K: 3, lda: 9}]
Defaults: {iters: 5}
Known bugs:
- {function: matmul, M: 1, known_bug_platforms: "gfx90a"}
Tests:
- name: a
  function: {matmul: *real_precisions_2b}
  matrix_size: *sizes
  transA_transB: [{transA: N, transB: T}]
  batch_count: 2
  stride_a: 99
  beta: 1
  gpu_arch: '94[0-2]'
""",
    "rocblas.yaml": """include: rocblas_common.yaml
Tests:
- {function: gemm_ex, precision: *half_precision, scan: [1..2], M: *c_scan_value, transA: N, transB: C, flags: 2}
- { rocblas_function: "rocblas_cgemm_batched", transA: 'N', transB: 'C', M: 4, batch_count: 2, call_count: 2 }
""",
    "bench.sh": """M=4
bench=./rocblas-bench
${bench} -f gemm_strided_batched -r s -m $M -n 2 -k 3 --lda 4 --batch 2 \\
  --alpha -1 >> out
hipblaslt-bench --grouped_gemm -m 1 -m 2 --bias_vector --scaleA 1 --compute_type f32_r -i 3 --rotating 5
""",
    "profile.log": """noise
- { function: matmul, M: 3, transA: N, transB: N, : , a_type: f32_r, b_type: f32_r, d_type: f32_r, call_count: 7 }
""",
    "tunableop.csv": """Validator,GCN_ARCH_NAME,gfx942
GemmStridedBatchedTunableOp_float_NN,nn_8_4_2_B_3_ld_8_2_9,Default,0.1
ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,tn_16_4_32_ld_32_32_16_rw_1_bias_Half
""",
    "rvs.conf": """actions:
- {name: a, module: gst, target_stress: 9, tolerance: 0.1, data_type: fp8_r, blas_source: hipblaslt, scale_a: block}
- {module: gst, matrix_size_a: 4, ops_type: hgemm, gemm_mode: strided_batched, batch_size: 2, transa: 1, ldc: 9}
""",
    "table.csv": "Title\nname,m,n,k,transA,dtype,alpha,arch,calls\n"
    'a,"1,024",1..2,3,T,bf16,1.5,navi,4\nb,1,2,3,N,f16,1,,\n',
    "records.tsv": "transA\ttransB\tm\tn\tk\ta_type\tb_type\td_type\tcompute_type\n"
    "N\tT\t1\t2\t3\tf16_r\tf16_r\tf16_r\tf32_r\n",
    "a8w8_tuned_gemm.csv": "cu_num,B,M,N,K,q_dtype_w,bpreshuffle,kernelName\n80,2,3,32,64,torch.int8,False,a8w8_x\n",
    "cutlass.csv": "Problem,OperationKind,Operation,m,n,k,A,B,C,alpha,beta,accum\n"
    "1,block_scaled_gemm,x_gemm_ue8m0xe4m3,8,4,32,fe4m3:row,fe4m3:column,f16:row,1,2,f32\n",
    "lens.csv": "name,param: M,param: N,param: K,param: bias,param: stride_A,param: stride_B,param: dtype_A_B,"
    'Input Dims_first,name_count\naten::addmm,2,3,4,True,"(4, 1)","(1, 4)","(float, float)","[[3], [2, 4]]",5\n',
    "lengths.csv": "M,K,N,Bias\n2,3,4,4\n2,3,5,\n",
    "results.txt": "Device 0\ntransA,transB,M,N,K,alpha,lda,rocblas-Gflops\nN,T,2,3,4,(1: 2),2, 1.5\n",
    "benchdnn": "--reset --dt=u8:s8:f32,bf16 --stag=abx,acb --bia-dt=f32 --bia_mask=4 --attr-post-ops=sum:2+relu\n"
    '2x3x4:1x4x5_n"a*3"\n--strides=9x1::7x1 --stag=any m2n3k4\n',
    "trace.log": "[Trace][rocblaslt_matmul] Adesc=[type=R_8I rows=2 cols=3 ld=2] Bdesc=[type=R_8I rows=3 cols=4 ld=3] "
    "Ddesc=[type=Invalid rows=2 cols=4 ld=2 batch_count=2 batch_stride=8] "
    "computeDesc=[computeType=COMPUTE_32I transA=OP_N transB=OP_N epilogue=EPILOGUE_BIAS] alpha=1.4013e-45 beta=0\n",
    "bugs.yaml": "cases: [{size: [1, 2, 3]}]\nknown_bugs:\n- {link: x, symptom: error, case: {m: 1.., dtype: f32}}\n",
}
ROUNDS = int(os.environ.get("FARM_TEST_FUZZ_ROUNDS", 100))
JUNK = [
    *"\n\t ,;:-#&*!|>'\"\\{}[]$=.\0\ufeff\x85\u00b2",
    *(
        "",
        "0",
        "-1",
        "9" * 30,
        "9" * 5000,
        "1e999",
        ".nan",
        "1..1000000000",
        "3..1",
        "[]",
        "{}",
        "[[1]]",
        "{a: b}",
        "null",
    ),
    *(
        "*sizes",
        "*b",
        "<<",
        "---\n",
        "!!python/object/apply:os.system",
        "\ninclude: .\n",
        "\\0",
        '"\\0"',
        "a{99999999999}",
    ),
]


def mutated(text, rng):
    tokens = re.findall(r"[\w.]+|[^\w.]", text)
    for _ in range(rng.randint(1, 3)):
        words = [index for index, token in enumerate(tokens) if token[:1].isalnum()]
        at = rng.choice(words) if words and rng.random() < 0.6 else rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.choice((0, 1, 1, 1, 5))] = [rng.choice(rng.choice((JUNK, JUNK, tokens)))]
    return "".join(tokens)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_cases_or_an_error_that_names_it(write, name):
    assert load(write(name, SAMPLES[name])).entries
    rng, loaded = random.Random(name), 0
    for _ in range(ROUNDS):
        text = mutated(SAMPLES[name], rng)
        try:
            suite = load(write(name, text))
        except InputError as error:
            assert str(error).startswith(name), text  # noqa: PT017
            continue
        loaded += 1
        entries = suite.entries_for(None)
        assert entries, text
        for entry in entries.values():
            why_unsupported(entry.case, "gfx942")
        assert load(write("converted.yaml", render_suite(suite))).entries_for(None).keys() == entries.keys(), text
    assert 0 < loaded < ROUNDS
