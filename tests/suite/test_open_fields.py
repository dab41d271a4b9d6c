"""What a table leaves open is said, refused or supplied, and one cell or column never hides the rest."""

import gzip

import pytest

from farm.base.errors import InputError
from farm.kernels.capability import why_unsupported
from farm.suite.load import MAX_READINGS
from tests.support.commands import invoke
from tests.support.suites import cases_of, labels, load

SIZES = "m,n,k\n8,4,2\n"


@pytest.mark.parametrize(
    ("text", "sets", "assumed"),
    [
        (SIZES, [], "dtype=f32, trans=NN, order=column;"),
        (SIZES, ["dtype=bf16", "order=row"], "trans=NN;"),
        ("m,n,k,dtype,trans,order\n8,4,2,f16,TN,col\n8,4,2,,TN,col\n", [], "dtype=f32;"),
        ("m,n,k,dtype,transA\n8,4,2,f16,T\n", ["order=column"], None),
    ],
)
def test_what_was_assumed_is_said(write, text, sets, assumed):
    notices = [notice for notice in load(write("t.csv", text), sets=sets).notices if "farm assumed" in notice]
    assert [notice.partition("farm assumed ")[2].partition(" if ")[0] for notice in notices] == [assumed] * bool(
        assumed
    )


@pytest.mark.parametrize("command", [["cases"], ["convert"], ["submit", "--dry-run", "--arch", "gfx942", "--suite"]])
def test_every_command_says_it_and_takes_set(write, command):
    assert "farm assumed dtype=f32" in invoke(*command, write("t.csv", SIZES)).output
    done = invoke(*command, "t.csv", "--set", "dtype=bf16", "--set", "trans=TN", "--set", "order=row")
    assert (done.exit_code, "assumed" in done.output, "m is its N" in done.output) == (0, False, True)


@pytest.mark.slow
def test_other_notes_do_not_crowd_an_assumption_out_of_a_runs_summary(write):
    path = write("a8w8_tuned_gemm.csv", "M,N,K,us\n32,32,32,1\n")
    done = invoke("submit", "--suite", path, "--arch", "cpu", "--workers", "1", "--no-timing", "--out", "run")
    assert f"Assumed\n  {path}: where it does not say, farm assumed dtype=int8" in done.output


@pytest.mark.parametrize(
    ("name", "text", "setting", "sign"),
    [
        ("llama_BF16.csv", SIZES, "dtype=f32", "the file's name has 'bf16'"),
        ("t.csv", "# all in fp8\n" + SIZES, "dtype=fp8", "the text above its header has 'fp8'"),
        ("t.csv", "m,n,k,kernel\n8,4,2,my_int8_gemm\n", "dtype=int8", "its column 'kernel' has 'my_int8_gemm'"),
        ("t.csv", "m,n,k,element_type\n8,4,2,half\n", "dtype=f16", "its column 'element_type' has 'half'"),
        ("t.csv", "m,n,k,fp16_tflops\n8,4,2,9\n", "dtype=f16", "its titles have 'fp16'"),
        ("t.csv", "m,n,k,form\n8,4,2,NT\n", "trans=NT", "its column 'form' has 'NT'"),
        ("t.csv", "m,n,k,opA\n8,4,2,T\n", "trans=TN", "its column 'opa' has 'T'"),
        ("t.csv", "m,n,k,a_t,b_t\n8,4,2,True,False\n", "trans=TN", "its column 'a_t' has 'True'"),
        ("t.csv", "m,n,k,A Transpose,B Transpose\n8,4,2,0,1\n", "trans=NT", "its column 'b_transpose' has '1'"),
        ("t.csv", "m,n,k,c_layout\n8,4,2,R\n", "order=row", "its column 'c_layout' has 'R'"),
        ("t.csv", "Row-major shapes\n" + SIZES, "order=row", "the text above its header has 'row-major'"),
        ("t.csv", "m,n,k,c_layout\n8,4,2,row\n", "order=row", "its column 'c_layout' has 'row'"),
    ],
)
def test_a_sign_against_a_default_is_refused_until_the_field_is_set(write, name, text, setting, sign):
    with pytest.raises(InputError, match=f"since {sign}; give the right value with --set {setting.split('=')[0]}="):
        load(write(name, text))
    assert len(load(name, sets=[setting]).entries) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fp16_vs_fp32.csv", SIZES),
        ("attn_16.csv", SIZES),
        ("t.csv", "m,n,k,a_t,run_order,transactions\n8,4,2,0,1,1\n"),
        ("bf16.csv", "m,n,k,dtype\n8,4,2,\n"),
        ("t.csv", "name,m,n,k,notes,row,order,scaling\nfp16_bug,8,4,2,slower than fp16,1,3,row\n"),
    ],
)
def test_other_words_are_no_sign(write, name, text):
    assert labels(load(write(name, text))) == ["f32 NN 8x4x2"]


def test_a_row_major_row_is_the_same_product_as_in_pytorch(write):
    text = "M,N,K,batch,transA,transB,a_type,b_type,lda,ldb,ldc,stride_b,bias\n8,4,2,3,N,T,e4m3,e5m2,5,7,6,0,true\n"
    suite = load(write("t.csv", text), sets=["order=row"])
    assert labels(suite) == ["e5m2 TN 4x8x2 batch=3 b_dtype=e4m3 lda=7 ldb=5 ldd=6 bias stride_a=0"]
    assert labels(load(write("t.csv", "m,n,k,order\n1..2,4,2,RowMajor\n"))) == ["f32 NN 4x1x2", "f32 NN 4x2x2"]
    assert labels(load(write("t.csv", "m,n,k,layout\n8,4,2,row\n8,4,2,col\n"))) == ["f32 NN 4x8x2", "f32 NN 8x4x2"]


def test_set_gives_farms_fields_and_never_replaces_a_cell(write):
    path = write("t.csv", "m,n,k,dtype,lda\n8,4,2,f16,9\n8,4,2,,\n")
    assert labels(load(path, sets=["DType=BF16", "pad=1"])) == ["f16 NN 8x4x2 lda=9", "bf16 NN 8x4x2 lda=9 ldb=3 ldd=9"]
    assert labels(load(write("t.csv", SIZES), sets=["order=row", "trans=TN", "dtype=int4"])) == ["int4 TN 4x8x2"]


def test_a_setting_that_changes_nothing_gets_a_note(write):
    (notice,) = load("smoke", sets=["dtype=bf16"]).notices
    assert notice == "--set dtype=bf16: setting dtype changes nothing, since no table leaves it open"
    write("t.csv", "m,n,k,dtype\n8,4,2,f16\n")
    includes = "- {suite: t.csv, set: {dtype: bf16, trans: TN}}\n" * 2
    notices = load(write("s.yaml", "include:\n" + includes)).notices
    assert [notice.partition(" changes")[0] for notice in notices] == [
        f"s.yaml:{line}: setting dtype" for line in (2, 3)
    ]


def test_an_include_sets_fields_for_each_reading_and_wins_over_the_flag(write):
    write("tables/t.csv", SIZES)
    text = """include:
  - {suite: tables/t.csv, set: {dtype: bf16, order: row}}
  - {suite: tables, set: [dtype=f16]}
  - tables/t.csv
"""
    assert labels(load(write("s.yaml", text), sets=["dtype=f64"])) == ["bf16 NN 4x8x2", "f16 NN 8x4x2", "f64 NN 8x4x2"]
    write("converted.yaml", invoke("convert", "s.yaml").stdout)
    assert {case["case_id"] for case in cases_of("converted.yaml")} == {case["case_id"] for case in cases_of("s.yaml")}


def test_the_readings_of_one_file_are_limited(write):
    write("t.csv", SIZES)
    text = "include:\n" + "".join(f"- {{suite: t.csv, set: {{alpha: {one}}}}}\n" for one in range(MAX_READINGS + 1))
    with pytest.raises(InputError, match="limit of 100"):
        load(write("s.yaml", text))


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["bf16"], "--set bf16: write FIELD=VALUE"),
        (["dtpye=bf16"], "did you mean 'dtype'"),
        (["dtype=bf61"], "unknown type 'bf61'"),
        (["m=3"], "'m' is no field that can be set"),
        (["calls=3"], "'calls' is no field that can be set; give it in a column"),
        (["order=c"], "order must be row or column"),
        (["dtype=f16", "dtype=bf16"], "dtype is already set to f16"),
    ],
)
def test_a_bad_setting_is_refused(sets, message):
    with pytest.raises(InputError, match=message):
        load("smoke", sets=sets)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ("32,torch.complex64,,", "a_type=complex64"),
        ("32,MXFP6,,", "a_type=mxfp6"),
        ("40,mxfp4,,", "mxfp4 needs k in multiples of 32, not 40"),
        ("40,mxfp8,,", "mxfp8 needs k in multiples of 32, not 40"),
        ("32,f16,Sigmoid,", "activation_type=sigmoid"),
        ("32,f16,,NaN", "alpha=nan"),
    ],
)
def test_a_row_that_cannot_run_is_listed_as_unsupported(write, cells, reason):
    odd, plain = load(write("t.csv", f"m,n,k,dtype,activation,alpha\n8,4,{cells}\n8,4,32,f16,relu,2\n")).entries
    assert reason in why_unsupported(odd.case, None)
    assert why_unsupported(plain.case, None) is None


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ("mxfp4,bf16,,,", "a_type=mxfp4"),
        ("nvfp4,mxfp8,,,", "a_type=nvfp4, b_type=mxfp8"),
        ("nvfp4,,nvfp4,,", "d_type=nvfp4"),
        ("int4,int8,,,", "a_type=int4"),
        ("int4,fp8,,,32", "a_type=int4, scale_block=32"),
        ("int8,,bf16,block,", "scaleA=block"),
    ],
)
def test_a_quantization_that_farm_lacks_is_listed_as_unsupported(write, cells, reason):
    text = f"m,n,k,dtype,b_dtype,out_dtype,scale,scale_block\n8,4,128,{cells}\n8,4,128,int4,bf16,,,32\n"
    odd, plain = load(write("t.csv", text)).entries
    assert reason in why_unsupported(odd.case, None)
    assert plain.case.label == "int4 NN 8x4x128 scale_block=32"


def test_all_unknown_columns_are_named_at_once(write):
    done = invoke("cases", write("t.csv", "m,n,k,dtpye,us,alhpa\n8,4,2,f16,1,1\n"))
    assert done.exit_code == 2
    for words in ("'dtpye'; did you mean 'dtype'?", "'alhpa'; did you mean 'alpha'?", "would be ignored: us"):
        assert words in done.stderr


@pytest.mark.parametrize(("title", "advice"), [("q_dtype_w", "did you mean 'dtype'"), ("x_dtype", "b_dtype that of B")])
def test_the_type_of_something_else_is_not_taken_for_that_of_b(write, title, advice):
    with pytest.raises(InputError, match=advice):
        load(write("t.csv", f"m,n,k,trans,{title}\n8,4,2,TN,int8\n"))
    assert labels(load("t.csv", sets=["dtype=int8"])) == ["int8 TN 8x4x2"]


@pytest.mark.parametrize(
    ("name", "data", "advice"),
    [("t.csv.gz", gzip.compress(SIZES.encode()), "gzip"), ("t.xlsx", b"PK\x03\x04\0\0", "save the sheet as CSV")],
    ids=["gzip", "workbook"],
)
def test_a_packed_file_is_called_what_it_is(write, name, data, advice):
    done = invoke("cases", write(name, data))
    assert (done.exit_code, advice in done.stderr, "UTF-8" in done.stderr) == (2, True, False)


def test_hipblaslts_yaml_spells_a_swizzle_with_an_underscore(write):
    test = "- {function: matmul, transA: T, transB: N, a_type: f16_r, b_type: f16_r, d_type: f16_r, %s: true}"
    snake, camel = (load(write("p.yaml", test % key)) for key in ("swizzle_a", "swizzleA"))
    assert (snake.entries, snake.notices) == (camel.entries, [])
    assert dict(snake.entries[0].case.foreign) == {"swizzleA": "true"}
