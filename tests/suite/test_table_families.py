"""Each tool's tables give the GEMMs that the tool itself would run."""

import csv
import io

import pytest

from farm.base.errors import InputError
from farm.kernels.capability import why_unsupported
from tests.support.suites import hints, labels, load

AITER = "gfx,cu_num,M,N,K,kernelId,splitK,us,kernelName\ngfx942,304,4,1536,512,7,0,2.5,{}\n"
CUTLASS = (
    "Problem,Provider,OperationKind,Operation,gemm_kind,m,n,k,A,B,C,D,alpha,beta,batch_count,op_class,accum,cta_m\n"
)
LENS = "name,param: M,param: N,param: K,param: bias,param: stride_A,param: stride_B,param: dtype_A_B,param: B,"
LENS += "param: transpose,Input Dims_first,Concrete Inputs_first,name_count\n"
HALVES = "\"('c10::Half', 'c10::Half')\""
BENCH = "transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,rocblas-Gflops,us\n"


def cutlass(a, b, d, kind="gemm", operation="x", c=None, beta=0, accum="f32", gemm_kind="universal"):
    return (
        CUTLASS
        + f"1,CUTLASS,{kind},{operation},{gemm_kind},24,8,64,{a},{b},{c or d},{d},1,{beta},1,tensorop,{accum},64\n"
    )


def lens(name="aten::mm", bias=False, a="None", b="None", types=HALVES, batch=1, transpose="", dims="", scalars=""):
    return LENS + f'{name},8,24,32,{bias},"{a}","{b}",{types},{batch},"{transpose}","{dims}","{scalars}",3\n'


FP8 = "\"('c10::Float8_e4m3fnuz', 'c10::Float8_e5m2fnuz')\""
TABLES = [
    ("a8w8_blockscale_tuned_gemm.csv", AITER.format(""), "fp8 TN 1536x4x512 scale=block"),
    ("renamed.csv", AITER.format("a8w8_blockscale_1x128"), "fp8 TN 1536x4x512 scale=block"),
    ("renamed.csv", AITER.format("_ZN5aiter41f4gemm_bf16_BpreShuffle"), "mxfp4 TN 1536x4x512"),
    ("a4w4_blockscale_untuned_gemm.csv", "M,N,K\n4, 64, 512\n", "mxfp4 TN 64x4x512"),
    ("a8w8_tuned_gemm.csv", AITER.format("a8w8_rowwise"), "int8 TN 1536x4x512 out_dtype=bf16 scale=row"),
    ("t.csv", "M,N,K,q_dtype_w\n4,64,512,torch.int8\n", "int8 TN 64x4x512 out_dtype=bf16 scale=row"),
    ("a8w8_untuned_gemm.csv", "M,N,K,q_dtype_w\n4,64,512,torch.float8_e4m3fn\n", "e4m3 TN 64x4x512 scale=row"),
    ("a8w8_gemm_model_config/llama.csv", "M,N,K\n4,64,512\n", "int8 TN 64x4x512 out_dtype=bf16 scale=row"),
    ("a8w8_gemm_model_config/mine.csv", "m,n,k,dtype\n4,64,512,f16\n", "f16 NN 4x64x512"),
    (
        "a8w8_blockscale_tuned_gemm.csv",
        "M,N,K,q_dtype_w\n4,64,512,torch.int8\n",
        "int8 TN 64x4x512 scaleA=block scaleB=block",
    ),
    ("bf16_untuned_batched_gemm.csv", "B,M,N,K\n16,4,64,512\n", "bf16 TN 64x4x512 batch=16"),
    (
        "t.csv",
        "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n4,64,512,True,torch.float8_e4m3fnuz,torch.float16,True,False\n",
        "e4m3fnuz TN 64x4x512 out_dtype=f16 bias scale=tensor",
    ),
    ("a8w8_bpreshuffle_tuned_gemm.csv", AITER.format(""), "fp8 TN 1536x4x512 scale=row swizzleA=true"),
    ("a6w6_blockscale_tuned_gemm.csv", AITER.format(""), "f32 TN 1536x4x512 a_type=mxfp6"),
    (
        "a8w8_mxscale_tuned_gemm.csv",
        "M,N,K\n4,8,32\n",
        "int8 TN 8x4x32 out_dtype=bf16 scale=row scaleA=mxscale scaleB=mxscale",
    ),
    ("bf16_tuned_gemm.csv", "m,n,k,trans,dtype\n4,64,512,NT,bf16\n", "bf16 NT 4x64x512"),  # a user's own, in BLAS terms
    ("t.csv", "m,n,k,A,B,C\n24,8,64,f16:row,f16:row,f16:column\n", "f16 TT 24x8x64"),
    ("t.csv", "M,K,N,Bias\n4,512,2048,2048\n", "f16 TN 2048x4x512 bias"),
    ("t.csv", cutlass("f16:row", "f16:column", "f32:column"), "f16 TN 24x8x64 out_dtype=f32"),
    ("t.csv", cutlass("f16:column", "f16:row", "f16:column", accum="f16"), "f16 NT 24x8x64 accumulate=reduced"),
    ("t.csv", cutlass("fe4m3:row", "fe5m2:column", "bf16:row"), "e5m2 TN 8x24x64 b_dtype=e4m3"),
    ("t.csv", cutlass("s8:row", "s8:row", "s32:row", accum="s32", beta=2), "int8 NN 8x24x64 beta=2.0"),
    ("t.csv", cutlass("f32:row", "f32:row", "f32:column", operation="s1688tf32gemm_64"), "tf32 TT 24x8x64"),
    ("t.csv", cutlass("f32:row", "f32:row", "f32:column", operation="s1688gemm_64"), "f32 TT 24x8x64"),
    ("t.csv", cutlass("f16:row", "f16:row", "f16:column", c="void:column", beta=1), "f16 TT 24x8x64"),
    (
        "t.csv",
        cutlass("f16:row", "f16:row", "f16:column", c="f32:column", beta=1),
        "f16 TT 24x8x64 beta=1.0 c_type=f32:column",
    ),
    ("t.csv", cutlass("f16:row", "f16:row", "f16:column", gemm_kind="sparse"), "f16 TT 24x8x64 gemm_kind=sparse"),
    ("t.csv", cutlass("s8:nk32", "s8:row", "s32:column"), "int8 NT 24x8x64 a_layout=nk32"),
    ("t.csv", cutlass("cf32:row", "cf32:row", "cf32:column"), "f32 TT 24x8x64 a_type=cf32 b_type=cf32 d_type=cf32"),
    (
        "t.csv",
        cutlass("fe2m1:row", "fe2m1:column", "bf16:row", "block_scaled_gemm", "bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1"),
        "nvfp4 TN 8x24x64",
    ),
    (
        "t.csv",
        cutlass("fe4m3:row", "fe4m3:column", "bf16:column", "blockwise_gemm"),
        "e4m3 TN 24x8x64 operation_kind=blockwise_gemm",
    ),
    ("t.csv", lens(transpose="(True, False)"), "f16 TN 24x8x32"),
    ("t.csv", lens(a="(40, 1)", b="(1, 32)"), "f16 TN 24x8x32 ldb=40"),
    ("t.csv", lens(a="(1, 8)", b="(24, 1)"), "f16 NT 24x8x32"),
    ("t.csv", lens(a="(0, 1)", b="(48, 2)"), "f16 NN 24x8x32"),  # PyTorch copies both
    ("t.csv", lens("aten::bmm", a="(256, 32, 1)", b="(0, 24, 1)", batch=5), "f16 NN 24x8x32 batch=5 stride_a=0"),
    ("t.csv", lens("aten::addmm", True, dims="[[24], [8, 32], [32, 24], [], []]"), "f16 NN 24x8x32 bias"),
    (
        "t.csv",
        lens("aten::addmm", True, dims="[[8, 24], [8, 32], [32, 24], [], []]", scalars="['', '', '', '2', '0.5']"),
        "f16 NN 24x8x32 alpha=0.5 beta=2.0",
    ),
    ("t.csv", lens("aten::baddbmm", True, batch=2), "f16 NN 24x8x32 batch=2 beta=1.0"),
    (
        "t.csv",
        lens(
            "aten::_scaled_mm", a="(32, 1)", b="(1, 32)", types=FP8, dims="[[8, 32], [32, 24], [8, 1], [1, 24], [24]]"
        ),
        "e5m2fnuz TN 24x8x32 b_dtype=e4m3fnuz bias scale=row",
    ),
    ("t.csv", lens(types="\"('long int', 'long int')\""), "f32 NN 24x8x32 a_type=int64 b_type=int64"),
    ("t.csv", lens("vllm::gemm_with_dynamic_quant"), "f16 NN 24x8x32 operator=vllm::gemm_with_dynamic_quant"),
    ("t.csv", BENCH + "N,T,24,8,32,1,24,0,8,30, 1.5, 4\n", "f32 NT 24x8x32 ldd=30"),
    ("t.csv", BENCH + "N,T,24,8,32,(1: 2),24,(0: 0),8,24, 1.5, 4\n", "f32 NT 24x8x32 a_type=complex alphai=2"),
    (
        "t.csv",
        "a_type,b_type,c_type,d_type,compute_type," + BENCH + "f16_r," * 5 + "N,T,24,8,32,1,24,0,8,30, 1.5, 4\n",
        "f16 NT 24x8x32 ldd=30 init=int accumulate=reduced",
    ),
    (
        "t.csv",
        "transA,transB,grouped_gemm,m,n,k,d_type,compute_type,hipblaslt-Gflops\nT,N,0,24,8,32,f16_r,f32_r,5\n",
        "f16 TN 24x8x32",
    ),
]


def as_a_spreadsheet_saves(text):
    saved = io.StringIO()
    rows = [
        [cell.strip().replace("True", "TRUE").replace("False", "FALSE") for cell in row]
        for row in csv.reader(io.StringIO(text))
    ]
    csv.writer(saved, delimiter=";").writerows([["Our shapes"], [], *([*row, ""] for row in rows), [""] * 5])
    return "\ufeff" + saved.getvalue()


@pytest.mark.parametrize("save", [str, as_a_spreadsheet_saves])
@pytest.mark.parametrize(("name", "text", "label"), TABLES, ids=[label for *_, label in TABLES])
def test_a_tools_table_gives_its_gemm(write, save, name, text, label):
    suite = load(write(name, save(text)))
    assert labels(suite) == [label]
    (entry,) = suite.entries
    assert bool(why_unsupported(entry.case, None)) == bool(entry.case.foreign)


def test_a_family_says_what_it_took_the_table_for_and_what_it_guessed(write):
    notices = "\n".join(load(write("a8w8_blockscale_tuned_gemm.csv", AITER.format(""))).notices)
    assert "it is read as aiter's tuning table" in notices
    assert "farm assumed dtype=fp8, scale=block, trans=TN, order=row" in notices
    assert "m is its N" in notices


@pytest.mark.parametrize("name", ["renamed.csv", "a16w8_mxfp8_tuned_gemm.csv"])
def test_aiters_table_of_an_unknown_kind_needs_a_type(write, name):
    with pytest.raises(InputError, match=r"csv:2: .* one of aiter's tables.* --set dtype=VALUE"):
        load(write(name, AITER.format("")))
    assert labels(load(name, sets=["dtype=f16"])) == ["f16 TN 1536x4x512"]


def test_a_renamed_table_of_aiters_is_not_sent_to_a_column_major_reading(write):
    path = write("t.csv", "M,N,K,outdtype,splitK\n4,64,512,torch.bfloat16,3\n")
    assert labels(load(path, sets=["dtype=int8"])) == ["int8 TN 64x4x512 out_dtype=bf16"]


@pytest.mark.parametrize(
    ("name", "dtype", "label"),
    [
        ("a8w8_blockscale_tuned_gemm.csv", "bf16", "bf16 TN 1536x4x512"),
        ("a8w8_tuned_gemm.csv", "f16", "f16 TN 1536x4x512"),
        ("a8w8_tuned_gemm.csv", "fp8", "fp8 TN 1536x4x512 scale=row"),
    ],
)
def test_a_type_that_is_set_keeps_only_the_guesses_that_suit_it(write, name, dtype, label):
    assert labels(load(write(name, AITER.format("")), sets=[f"dtype={dtype}"])) == [label]


def test_a_user_may_add_farms_columns_to_a_tools_table(write):
    suite = load(write("t.csv", "name,M,K,N,Bias,calls\nup,4,8,16,16,7\nplain,4,8,12,,1\nodd,4,8,16,4,1\n"))
    assert labels(suite) == ["f16 TN 16x4x8 bias", "f16 TN 12x4x8", "f16 TN 16x4x8 bias bias_length=4"]
    assert (suite.entries[0].name, hints(suite)[0]) == ("up", {"calls": 7})


def test_tritonbenchs_header_is_enough_if_no_row_has_a_bias(write):
    assert labels(load(write("t.csv", "M,K,N,Bias\n4,8,16,\n"))) == ["f16 TN 16x4x8"]
    assert labels(load("t.csv", sets=["dtype=f32", "trans=NN", "order=column"])) == ["f32 NN 4x16x8"]


def test_a_bias_of_true_or_false_keeps_a_table_column_major(write):
    assert labels(load(write("t.csv", "M,K,N,Bias\n4,8,1,1\n4,8,2,0\n"))) == ["f32 NN 4x1x8 bias", "f32 NN 4x2x8"]


def test_tracelens_counts_calls_and_may_have_huge_cells(write):
    suite = load(write("t.csv", lens(scalars="1, " * 100_000) + lens().partition("\n")[2]))
    assert (hints(suite), suite.entries[0].category) == ([{"calls": 6}], "aten::mm")


def test_what_rocblas_bench_prints_over_several_runs(write):
    devices = (
        "Query device success: there are 8 devices\n" + "Device ID 0 : a GPU, max. SCLK 2100 MHz, 9.4, warp 64\n" * 120
    )
    text = f"""{devices}M,N,lda,incx,incy,rocblas-Gflops,us
4,4,4,1,1, 1, 2
{devices}{BENCH}N,T,24,8,32,1,24,0,8,24, 1.5, 4
{devices}{BENCH}T,N,2,3,4,1,4,0,4,2, 1.5, 4
function,transA,transB,M,N,K,stride_a,batch_count,rocblas-Gflops,us
gemm_strided_batched,N,N,2,3,4,0,5, 1.5, 4
geam_ex,N,N,2,3,4,0,5, 1.5, 4
"""
    suite = load(write("bench.out", text), sets=["dtype=f16", "order=row"])
    assert labels(suite) == ["f16 NT 24x8x32", "f16 TN 2x3x4", "f16 NN 2x3x4 batch=5 stride_a=0"]
    assert suite.entries[1].source == "bench.out:369"
    assert "bench.out: skipped 1 record of geam_ex, which is not a GEMM" in suite.notices


def test_a_benchs_results_give_the_same_cases_after_their_titles_were_reworded(write):
    row = "\ngemm,f32_r,f32_r,N,T,24,16,8,1.5\n"
    printed = load(write("a.csv", "function,a_type,compute_type,transA,transB,M,N,K,rocblas-Gflops" + row))
    reworded = load(write("b.csv", "Function,A Type,Compute Type,Trans A,Trans B,M,N,K,Rocblas Gflops" + row))
    assert labels(reworded) == labels(printed) == ["f32 NT 24x16x8 init=int"]


def test_cutlass_results_at_the_end_of_its_output(write):
    text = "       Arguments: --m=24 --n=8\n" * 200 + "CSV Results:\n\n" + cutlass("f16:row", "f16:row", "f16:column")
    assert labels(load(write("profiler.log", text))) == ["f16 TT 24x8x64"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cutlass("f16", "f16:row", "f16:row"), "t.csv:2: A: expected a type and a layout"),
        (lens(types="half"), "t.csv:2: dtype_A_B: expected two types"),
        ("M,N,K,dtype,scaleAB\n1,2,3,f16,maybe\n", "t.csv:2: scaleab: expected true or false"),
        ("M,K,N,Bias\nx,8,16,16\n", "t.csv:2: n: .*'x' .*farm's m is its N"),
        ("M,N,K,q_dtype_w\n1,2,3,1..3000000\n", "t.csv:2: .* past the limit"),
        (BENCH + "N,T,24\n", "t.csv:2: .* lacks n, k"),
    ],
)
def test_a_damaged_row_gets_its_line_and_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("t.csv", text))
