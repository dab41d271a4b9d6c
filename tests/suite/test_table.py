import pytest

from farm.base.errors import InputError
from farm.suite.importers.tables.columns import LATER_COLUMNS
from tests.support.suites import hints, labels, load, notes

CLEAN = "name,m,n,k,trans,dtype,alpha,bias\nqkv,10240,32,1000,TN,bf16,1.5,true\nout,8,4,2,,,,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n,,,,,,,\r\n\r\n"),
        "Shapes of our model, 2026\n\n" + CLEAN.replace(",", "\t").upper().replace("QKV", "qkv").replace("OUT", "out"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("10240", "10.240").replace("1000", "1.000"),
        CLEAN.replace("10240", '"10,240"').replace("1000", '"1,000.00"').replace("32", " 32.0 ")
        + "Total,10248,36,1002",
        CLEAN.replace("10240", "1.0240E+04").replace("32", "3.20E+01").replace("8,4", "8E+00,4"),
        "| " + CLEAN.replace(",", " | ").replace("\n", " |\n|---|---|\n| "),
        "Name M N K transA transB Type Alpha Bias\nqkv  10240 32 1000 t n bfloat16 1.5 yes\n# next\nout 8 4 2",
        ",notes,K,N,M (rows),Name,Layout,Data type,alpha,bias\n,big,1000,32,10240,qkv,tn,bf16_r,1.5,1\n,,2,4,8,out",
    ],
    ids=["clean", "windows", "title", "semicolons", "formatted", "powers", "markdown", "spaces", "other-names"],
)
def test_a_table_as_people_save_it(write, text):
    suite = load(write("t.csv", text))
    assert labels(suite) == ["bf16 TN 10240x32x1000 alpha=1.5 bias", "f32 NN 8x4x2"]
    assert [entry.name for entry in suite.entries] == ["qkv", "out"]


def test_rows_may_hold_ranges_archs_and_calls_and_know_their_line(write):
    suite = load(write("t.tsv", "m\tn\tk\tarch\tcalls\tgflops\n1..2\t1\t1\t\t5\t9\n\nBig ones\n2\t1\t1\tnavi\t1,200\n"))
    assert hints(suite, "gfx1100") == [{"calls": 5}, {"calls": 1205}]
    assert hints(suite, "gfx942") == [{"calls": 5}] * 2
    assert [entry.source for entry in suite.entries] == ["t.tsv:2", "t.tsv:2", "t.tsv:5"]
    assert notes(suite) == ["t.tsv: ignored keys: gflops", "t.tsv: line 4 is skipped, as it is not a case: Big ones"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k,dtpye\n1,1,1,f16", "t.csv:1: unknown column 'dtpye'; did you mean 'dtype'"),
        ("m,n,k,M\n1,1,1,1", "t.csv:1: the columns 'm' and 'm' both give m"),
        ("m,n,depth\n1,1,1", "t.csv:1: a table needs a header with the columns m, n and k"),
        ("m,n,k\n1,1,1\n1,,1", "t.csv:3: .* lacks n"),
        ("m,n,k\n4,096,1,1", "t.csv:2: 4 cells, but the header has 3"),
        ("m,n,k\n1.000,1,1", "t.csv:2: m: '1.000' may have a decimal mark or a thousands separator"),
        ("m;n;k\n1,000;1;1", "t.csv:2: m: '1,000' may have"),
        ("m,n,k\n1.31E+05,1,1", "t.csv:2: m: expected a valid integer"),
        ('m,n,k,name\n1,1,1,"a\n2,2,2,b\n', "t.csv:2: a quote that is not closed"),
        ("m,n,k,lda\n1,1,1,1\nm,n,k,ldb\n1,1,1,1", "t.csv:3: m: expected a valid integer"),
        ("Notes on how the m n k sizes were chosen\n1 2 3", "t.csv:1: a table needs a header"),
        ("m,n,k\n", "t.csv: it has no GEMM"),
        (b"m,n,k,name\n1,1,1,caf\xe9", "t.csv:2: not UTF-8"),
    ],
)
def test_an_unclear_table_gets_file_line_and_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("t.csv", text))


@pytest.mark.parametrize(
    "title",
    ["stride", "strides", "stride_h", "offset_x", "offsets", "time", "times", "coverage", "covers", "separate", "lde"],
)
def test_a_title_that_is_nearly_a_later_key_is_ignored(write, title):
    suite = load(write("t.csv", f"m,n,k,batch,{title}\n8,4,2,3,2\n"))
    assert labels(suite) == ["f32 NN 8x4x2 batch=3"]
    assert notes(suite) == [f"t.csv: ignored keys: {title}"]


@pytest.mark.parametrize("cell", ["12.5 ms", "#N/A", '"1.000"', "-3", "9..1"])
def test_no_later_key_makes_a_table_an_error(write, cell):
    for title in sorted(LATER_COLUMNS):
        suite = load(write("t.csv", f"m,n,k,batch,beta,ldd,{title}\n8,4,2,3,1,8,{cell}\n8,4,3,3,1,8,{cell}\n"))
        assert labels(suite) == [f"f32 NN 8x4x{k} batch=3 beta=1.0" for k in (2, 3)]
        (notice,) = notes(suite)
        assert notice.startswith(f"t.csv: line 2, and any like it, is read without {title}: ")


@pytest.mark.parametrize(
    ("titles", "cells", "end"),
    [
        ("stride_a,stride_b,offset_d", "0,,1", "offset_d=1 stride_a=0"),
        ("beta,ldc", "1,9", "ldd=9 beta=1.0"),
        ("beta,ldc,stride_c", "1,9,36", "ldd=9 beta=1.0"),
        ("beta,ldc,stride_c", "1,9,40", "ldd=9 beta=1.0 stride_d=40"),
        ("beta,ldc,ldd", "0,9,8", ""),
        ("beta,ldc,ldd", "1,9,8", "beta=1.0 separate_c ldc=9"),
        ("beta,ldc,separate_c", "1,9,yes", "beta=1.0 separate_c ldc=9"),
        ("offset (A),offset (B)", "1,2", ""),
    ],
)
def test_columns_that_place_the_operands(write, titles, cells, end):
    suite = load(write("t.csv", f"m,n,k,batch,{titles}\n8,4,2,3,{cells}\n"))
    assert labels(suite) == [f"f32 NN 8x4x2 batch=3 {end}".strip()]


def test_a_later_column_does_not_hide_an_error_in_another(write):
    with pytest.raises(InputError, match=r"t\.csv:2: lda is 1"):
        load(write("t.csv", "m,n,k,lda,offset\n8,4,2,1,x\n"))
