"""benchdnn's problems and hipBLASLt's trace lines give the GEMMs that those tools run."""

import pytest

from farm.base.errors import InputError
from tests.support.suites import hints, labels, load


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5x7:7x3", ["f32 NN 3x5x7"]),
        ("m5n3k7 mb2m5n3k7", ["f32 NN 3x5x7", "f32 NN 3x5x7 batch=2"]),
        ("2x4x5x7:2x4x7x3:2x4x5x3", ["f32 NN 3x5x7 batch=8"]),
        ("4x5x7:1x7x3 1x5x7:4x7x3", ["f32 NN 3x5x7 batch=4 stride_a=0", "f32 NN 3x5x7 batch=4 stride_b=0"]),
        ("2x1x5x7:2x4x7x3", ["f32 NN 3x5x7 batch=8 shapes=2x1x5x7:2x4x7x3"]),
        ("--dt=bf16,u8:s8:s32 5x7:7x3", ["bf16 NN 3x5x7", "int8 NN 3x5x7 b_dtype=uint8"]),
        ("--cfg=bf16bf16f32 5x7:7x3\n--reset 5x7:7x3", ["bf16 NN 3x5x7 out_dtype=f32", "f32 NN 3x5x7"]),
        ("--dt=f16:u4:f16 5x7:7x3", ["f32 NN 3x5x7 b_dtype=f16 out_dtype=f16 a_type=u4"]),
        ("--stag=ab,ba --wtag=ba 5x7:7x3", ["f32 TN 3x5x7", "f32 TT 3x5x7"]),
        ("--stag=ba --wtag=ba --dtag=ba 5x7:7x3", ["f32 NN 5x3x7"]),
        ("--stag=bax 4x5x7:4x7x3", ["f32 NN 3x5x7 batch=4 ldb=28 stride_b=7"]),
        ("--strides=9x1::4x1 5x7:7x3", ["f32 NN 3x5x7 ldb=9 ldd=4"]),
        ("--wtag=AB16b16a 5x7:7x3", ["f32 NN 3x5x7 --wtag=ab16b16a shapes=5x7:7x3"]),
        (
            "--attr-fpmath=tf32 --bia-dt=f32 --attr-post-ops=sum:2+gelu_tanh 5x7:7x3",
            ["tf32 NN 3x5x7 beta=2.0 bias activation=gelu"],
        ),
        (
            "--bia_dt=f32 --bia_mask=4,2 2x5x7:2x7x3",
            ["f32 NN 3x5x7 batch=2 bias", "f32 NN 3x5x7 batch=2 bias --bia_mask=2"],
        ),
        ("--attr-post-ops=,relu+sum 5x7:7x3", ["f32 NN 3x5x7", "f32 NN 3x5x7 --attr-post-ops=relu+sum"]),
        ("--dt=f8_e4m3:f8_e4m3:bf16 --attr-scales=src:common:2+wei:common:4 5x7:7x3", ["e4m3 NN 3x5x7 scale=tensor"]),
        ("# two\n./benchdnn --matmul --mode=P 5x7:7x3 # first\n--binary 2x2:2x2", ["f32 NN 3x5x7"]),
    ],
)
def test_benchdnn_problems(write, text, expected):
    assert labels(load(write("shapes", text))) == expected


def test_benchdnn_names_calls_and_batch_files(write):
    write("dnn/shapes", '5x7:7x3_n"net:fc 1*4"\r\n"5x7:7x3_n""net:fc 1*2"""\r\n')
    suite = load(write("dnn/test", "--dt=f16\n--batch=shapes\n"), sets=["trans=TN"])
    assert (labels(suite), hints(suite)) == (["f16 TN 3x5x7"], [{"calls": 6}])
    assert (suite.entries[0].name, suite.entries[0].source) == ("net:fc 1", "dnn/shapes:1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5x7:7x3\n5x7:8x3", "shapes:2: the two shapes of '5x7:8x3' do not fit"),
        ("5x7:7x3\n5x7", "shapes:2: '5x7' is not a matmul problem"),
        ("--dt=bf61 5x7:7x3", "shapes:1: dtype: unknown type 'bf61'"),
        ("--batch=absent", "shapes:1: absent: no such file"),
        ("--batch=shapes", "shapes:1: include cycle"),
        ("".join(f"--attr-{name}={','.join(map(str, range(50)))} " for name in "abcd") + "5x7:7x3", "past the limit"),
    ],
)
def test_an_unclear_benchdnn_file_gets_its_line_and_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("shapes", text))


def traced(
    types="R_16F " * 3, compute="32F", epilogue="DEFAULT", scalars="alpha=1 beta=0", batch=("",) * 3, ldc=6, at=1
):
    (a, b, d), (of_a, of_b, of_d) = types.split(), batch
    return (
        f"[2026-03-04 05:06:0{at}][HIPBLASLT][77][Trace][rocblaslt_matmul] "
        f"A=0x{at}0 Adesc=[type={a} rows=16 cols=6 ld=20{of_a}] B=0x{at}1 Bdesc=[type={b} rows=16 cols=5 ld=16{of_b}] "
        f"C=0x{at}2 Cdesc=[type={d} rows=6 cols=5 ld={ldc}{of_d}] D=0x{at}2 Ddesc=[type={d} rows=6 cols=5 ld=6{of_d}] "
        f"computeDesc=[computeType=COMPUTE_{compute} scaleType=R_32F transA=OP_T transB=OP_N "
        f"epilogue=EPILOGUE_{epilogue} biasPointer=0x{at}] workSpace=0 workSpaceSizeInBytes={at} {scalars} stream=0 \n"
    )


@pytest.mark.parametrize(
    ("line", "label"),
    [
        (traced(), "f16 TN 6x5x16 lda=20"),
        (traced(epilogue="GELU_BIAS"), "f16 TN 6x5x16 lda=20 bias activation=gelu"),
        (traced(epilogue="SWISH_EXT"), "f16 TN 6x5x16 lda=20 activation=silu"),
        (traced(epilogue="DGELU_BGRAD"), "f16 TN 6x5x16 lda=20 epilogue=epilogue_dgelu_bgrad"),
        (traced(scalars="alpha=0.5 beta=1", ldc=8), "f16 TN 6x5x16 lda=20 alpha=0.5 beta=1.0 separate_c ldc=8"),
        (traced(scalars="alphaVector=0.3 beta=0"), "f16 TN 6x5x16 lda=20 scaleAlpha_vector=true"),
        (traced("R_32F " * 3, "32XF"), "tf32 TN 6x5x16 lda=20"),
        (traced("R_32F " * 3, "32F_16BF"), "f32 TN 6x5x16 lda=20 compute_type=compute_32f_16bf"),
        (traced("R_64F " * 3, "64F", scalars="alpha=0 beta=0"), "f64 TN 6x5x16 lda=20"),
        (traced("R_8I R_8I Invalid", "32I", scalars="alpha=2.8026e-45 beta=0"), "int8 TN 6x5x16 lda=20 alpha=2.0"),
        (traced("R_8F_E4M3 R_8F_E5M2_FNUZ R_16BF"), "fp8 TN 6x5x16 b_dtype=e5m2fnuz lda=20"),
        (
            traced(batch=[f" batch_count=3 batch_stride={stride}" for stride in (0, 80, 32)]),
            "f16 TN 6x5x16 batch=3 lda=20 stride_a=0 stride_d=32",
        ),
    ],
)
def test_a_trace_line(write, line, label):
    assert labels(load(write("lt.log", line))) == [label]


def test_traced_calls_add_up_whatever_their_pointers_and_a_broken_line_is_reported(write):
    api = "[2026-03-04 05:06:07][HIPBLASLT][77][Api][rocblaslt_matmul] A=0x1 Adesc=0x2\n"
    text = (
        api + traced() + traced(at=2).strip() + traced(at=3) + traced()[:200] + "\n" + traced().replace("ld=20", "ld=2")
    )
    suite = load(write("lt.log", text))
    assert hints(suite) == [{"calls": 3}]
    assert "lt.log: skipped 2 records whose trace line is no whole and valid call" in suite.notices


def test_a_call_that_is_both_traced_and_logged_counts_once(write):
    suite = load(write("lt.log", traced() + "hipblaslt-bench --api_method c -m 6 -n 5 -k 16 --transA T\n"))
    assert hints(suite) == [{"calls": 1}]
    assert "trace lines are skipped" in suite.notices[-1]


def test_only_8_bit_floats_leave_their_scales_open(write):
    path = write("lt.log", traced() + traced("R_8F_E4M3 R_8F_E4M3 R_16BF"))
    assert "farm assumed scale=none" in load(path).notices[0]
    assert [entry.case.scale for entry in load(path, sets=["scale=row"]).entries] == ["none", "row"]
