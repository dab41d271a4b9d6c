"""Nothing is dropped or changed without a note or an error that gives the line."""

import re

import pytest

from farm.base.errors import InputError
from farm.suite.load import builtin_suites
from tests.support.commands import invoke
from tests.support.suites import labels, load

CALL = "hipblaslt-bench -m 9 -n 8 -k 8"
TESTS = "Tests:\n- {function: matmul, precision: *hpa_half_precision, M: 8, transA: N, transB: N}\n"
TUNED = "GemmTunableOp_Half_TN,tn_8_8_88_ld_88_88_8\n"
LOGGED = "rocblas-bench -f gemm -r s --transposeA N --transposeB N -m 8 -n 8 -k 88 --alpha 1 --lda 8 --beta 0"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *(("t.csv", f"m,n,k\n8,8,8\n{cell},8,8", f"t.csv:3: {cell} is a") for cell in ("#DIV/0!", "#N/A", "#NAME?")),
        ("t.csv", "m,n,k\n#REF!,#REF!,#REF!\n8,8,8", "t.csv:2: #REF! is a spreadsheet's error"),
        ("t.csv", "name,m,n,k\n#VALUE!,8,8,8", "t.csv:2: #VALUE! is a"),
        ("t.csv", TUNED + "#REF!,#REF!", "t.csv:2: #REF! is a"),
        ("t.csv", "m,n,k,in_dtype\n8,8,8,f16", "t.csv:1: unknown column 'in_dtype'; did you mean 'dtype'?"),
        ("t.csv", "m,n,k,c_dtype\n8,8,8,f16", "did you mean 'out_dtype'?"),
        ("s.yaml", "cases: [{size: [1, 1, 1], a_dtype: f16}]", "did you mean 'dtype'?"),
        ("t.csv", "m,n,k\n1,1,1\n1..1000000000,1,1", "t.csv:3: this brings the cases to"),
    ],
)
def test_errors(write, name, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(write(name, text))


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        ("t.csv", "m,n,k\n8,8,8\n#WERT!,8,8", "line 3 is skipped as a comment"),
        ("b.sh", f"{CALL}\n$EXE -m 8\n", "line 2 is skipped: it looks like a bench call"),
        ("b.sh", f"BENCH=$1\n$BENCH -m 8 -n 8\n{CALL}\n", "line 2 is skipped: it looks like"),
        ("b.sh", f"{CALL}\nrun -m 8 -n 8\n", "line 2 is skipped: it looks like"),
        ("b.sh", f'{CALL}\n"$BENCH" "${{ARGS[@]}}"\n', "line 2 is skipped"),
        ("p.yaml", TESTS * 2, "'Tests' at p.yaml:3 replaces the one at p.yaml:1"),
        ("p.yaml", TESTS + TESTS.replace("Tests", "tests"), "'tests' at p.yaml:3 replaces the one at p.yaml:1"),
        ("p.yaml", TESTS.replace("M: 8", "M: 8,\n  M: 9"), "'M' at p.yaml:3 replaces the one at p.yaml:2"),
        ("r.conf", "actions: [{module: gst}]\n" * 2, "'actions' at r.conf:2 replaces the one at r.conf:1"),
        (
            "s.yaml",
            "cases:\n- {size: [1, 1, 1], arch: [gfx924]}",
            "s.yaml:2: arch 'gfx924' matches no arch that farm knows; did you mean 'gfx942'?",
        ),
        ("s.yaml", "include:\n- {suite: smoke, except_arch: gfx92*}", "s.yaml:2: except_arch 'gfx92*' matches no"),
        ("t.csv", "m,n,k,arch\n1,1,1,sm09", "t.csv:2: arch 'sm09' matches no"),
        ("p.yaml", TESTS.replace("M: 8", "gpu_arch: '924'"), "p.yaml:2: gpu_arch '924' matches no"),
        ("b.log", f"hipblaslt-bench --api_method c -m 4096 -n 40\n{CALL}\n", "line 1 looks cut short"),
        ("b.log", "hipblaslt-bench --api_method c -m 8 -n 8 -k 40", "line 1 looks cut short"),
        ("b.log", "noise\nhipblaslt-bench --api_method c -m 4096 -n 40", "line 2 looks cut short"),
        ("b.log", f"{LOGGED}\n{LOGGED.partition('8 --alpha')[0]}", "line 2 looks cut short"),
        ("t.csv", TUNED + TUNED.partition("8_ld")[0], "line 2 looks cut short"),
        ("b.sh", f"{CALL}\nrocblas-bench -f gem -m 8\n", "not a GEMM (first at b.sh:2); did you mean 'gemm'?"),
    ],
)
def test_notes(write, name, text, note):
    assert note in "\n".join(load(write(name, text)).notices)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "m,n,k,dtype,trans,order\n# sizes, in elements, of 2 layers\n#TODO!\n8,8,8,f32,NN,column"),
        ("b.sh", f"{CALL} --transA T\nhipblaslt-bench -m 1 -n 2 -k 3"),
        ("b.sh", "hipblaslt-bench -m 4096"),
        ("b.sh", f'SIZES="-m 8 -n 4"  # small\n$PYTHON -m pip list\n$MPIRUN -n 8 ./other\n{CALL}'),
        ("p.yaml", "Definitions: [&a 1]\nDefinitions: [&b 2]\n" + TESTS),
        ("s.yaml", "cases: [{size: [1, 1, 1], arch: [gfx906, sm86, navi, gfx11*]}]"),
    ],
)
def test_a_sound_file_gets_no_note(write, name, text):
    assert load(write(name, text)).notices == []


def test_no_false_advice(write):
    assert not any(load(name).notices for name in builtin_suites() if name in ("edges", "squares"))
    others = "".join(f"rocblas-bench -f {name} -m 8\n" for name in ("gemv", "geam", "hemm_batched", "axpy_batched"))
    assert "did you mean" not in "".join(load(write("b.sh", others + CALL)).notices)


@pytest.mark.parametrize("program", ["$B", '"${B}"', "${X:-./hipblaslt-bench}", "$(which hipblaslt-bench)"])
def test_a_program_with_a_default_is_read(write, program):
    suite = load(write("b.sh", f"B=${{B:-./hipblaslt-bench}}\n{program} -m 8 -n 4 -k 2\n"))
    assert labels(suite) == ["f16 NN 8x4x2 init=uniform"]


def test_an_arch_newer_than_farm_still_gets_its_cases(write):
    assert labels(load(write("s.yaml", "cases: [{size: [1, 1, 1], arch: gfx1310}]")), "gfx1310") == ["f32 NN 1x1x1"]


def test_each_value_of_a_filter_must_match(write):
    suite = write("s.yaml", "cases: [{size: [1, 1, 1], category: quick}, {size: [2, 1, 1], category: nightly}]")
    assert len(load(suite, filters=["category=quick,nightly"]).entries) == 2
    with pytest.raises(InputError, match="'nigthly' matches no case; did you mean 'nightly'"):
        load(suite, filters=["category=quick,nigthly"])
    with pytest.raises(InputError, match="--filter m=1,3: '3' matches no case"):
        load(suite, filters=["m=1,3"])


def test_a_dry_run_warns_of_each_arch_with_nothing_to_run(write):
    suite = write("s.yaml", "cases: [{size: [16, 16, 16], dtype: fp8, trans: TN, arch: [gfx942, gfx90a]}]")
    done = invoke("submit", "--suite", suite, "--arch", "gfx942,gfx90a,gfx950", "--dry-run")
    assert [line for line in done.stdout.splitlines() if line.startswith("warning")] == [
        "warning: gfx90a has nothing to run, as every case is unsupported; the real run would exit 3",
        "warning: gfx950 has nothing to run, as the suites have no case for it; the real run would exit 3",
    ]
