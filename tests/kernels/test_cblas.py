"""Tests `--kernel cblas:LIBRARY` on Debian's OpenBLAS and BLIS, and on small libraries for what those lack."""

import ctypes
import ctypes.util
import os
from pathlib import Path

import numpy as np
import pytest

import farm
from farm.gemm.case import Case
from farm.kernels.builds import parse_builds
from farm.kernels.capability import why_unsupported
from farm.kernels.kinds import find_kernels
from farm.repro.script import render_script
from tests.support.c_libraries import build
from tests.support.commands import invoke, read_summary, run_farm
from tests.support.scripts import attempt, run_here, subject_of

SINGLE = Case(m=33, n=17, k=40, trans="TN", lda=41, ldd=35, alpha=-1.5, beta=0.5, offset_a=1)
BATCH = Case(m=9, n=7, k=5, trans="NT", batch=3, dtype="f64", beta=1)
SHARED = Case(m=9, n=7, k=5, batch=3, stride_a=0, ldd=27, stride_d=9)
# This has the calls for one type of input, under the names and with the integers that the compiler's flags give.
TINY_BLAS = """
#include <stdint.h>
#include <string.h>
static float widened(INPUT x) { float wide = 0; memcpy((char *)&wide + 4 - sizeof x, &x, sizeof x); return wide; }
float library_gain(void) { return 1; }
void GEMM(int order, int ta, int tb, INT m, INT n, INT k, float alpha, const INPUT *a, INT lda, const INPUT *b, INT ldb,
          float beta, float *c, INT ldc) {
    for (INT j = 0; j < n; j++) for (INT i = 0; i < m; i++) {
        double sum = 0;
        for (INT p = 0; p < k; p++)
            sum += (double)widened(a[ta == 111 ? i + p * lda : p + i * lda])
                * widened(b[tb == 111 ? p + j * ldb : j + p * ldb]);
        c[i + j * ldc] = library_gain() * alpha * sum + (beta ? beta * c[i + j * ldc] : 0);
    }
}
void STRIDED(int order, int ta, int tb, INT m, INT n, INT k, float alpha, const INPUT *a, INT lda, INT sa,
             const INPUT *b, INT ldb, INT sb, float beta, float *c, INT ldc, INT sc, INT batch) {
    for (INT i = 0; i < batch; i++)
        GEMM(order, ta, tb, m, n, k, alpha, a + i * sa, lda, b + i * sb, ldb, beta, c + i * sc, ldc);
}
void cblas_dgemm(void) {}
"""


def tiny_blas(name="cblas_sgemm", suffix="", element="float", integer="int", source=TINY_BLAS, file="libtiny.so"):
    names = {"GEMM": name + suffix, "STRIDED": f"{name}_batch_strided{suffix}", "INPUT": element, "INT": integer}
    return spec_of(build(source, file, *(f"-D{key}={value}" for key, value in names.items())))


def spec_of(library):
    return find_kernels([f"cblas:{library}"], runs_here=True)[0]


def installed(stem):
    if not ctypes.util.find_library(stem):
        pytest.skip(f"install lib{stem} to run this (.ci/run names the packages)")
    return f"lib{stem}.so"


def call_that_passes(case, spec):
    """Return the routine that ran, and whether farm had to call it for each matrix."""
    outcome = attempt(case, spec).outcome
    assert outcome.verdict == "passed", outcome.reason
    ran = run_here(render_script(subject_of(case, spec)).text)
    assert ran.exit_code == 0, ran.output
    return outcome.trace.device_kernels[0].split()[0], outcome.composed


@pytest.mark.parametrize("stem", ["openblas", "openblas64", "blis", "blis64"])
def test_packaged_libraries_pass_with_either_size_of_integer(stem):
    spec = spec_of(installed(stem))
    assert call_that_passes(SINGLE, spec) == ("cblas_sgemm", False)
    for case, name in ((BATCH, "cblas_dgemm"), (SHARED, "cblas_sgemm")):
        assert call_that_passes(case, spec) == ((f"{name}_batch", False) if "blis" in stem else (name, True))


def test_numpys_own_openblas_has_a_prefix_and_a_suffix():
    (path,) = Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*.so")
    assert call_that_passes(SINGLE, spec_of(path)) == ("scipy_cblas_sgemm64_", False)


@pytest.mark.parametrize(
    ("name", "suffix", "integer"), [("cblas_sbgemm", "64_", "int64_t"), ("cblas_gemm_bf16bf16f32", "", "int")]
)
def test_bf16_and_strided_batches_run_where_the_library_has_them(write, name, suffix, integer):
    spec, bf16 = tiny_blas(name, suffix, "uint16_t", integer), {"dtype": "bf16", "b_dtype": "bf16", "out_dtype": "f32"}
    assert call_that_passes(BATCH.replace(**bf16), spec) == (f"{name}_batch_strided{suffix}", False)
    assert call_that_passes(SHARED.replace(**bf16), spec) == (name + suffix, True)
    assert attempt(SINGLE, spec).outcome.reason == "the kernel declined it: the library has no CBLAS call for f32"


def test_the_named_library_runs_although_another_with_its_symbols_is_loaded_for_all(write):
    ctypes.CDLL(build("float library_gain(void) { return 2; }", "libother.so"), os.RTLD_GLOBAL)
    assert call_that_passes(SINGLE, tiny_blas()) == ("cblas_sgemm", False)
    wrong = tiny_blas(source=TINY_BLAS.replace("p < k", "p < k - 1"), file="libwrong.so")
    assert attempt(SINGLE, wrong).outcome.verdict == "mismatch"
    assert run_here(render_script(subject_of(SINGLE, wrong)).text).exit_code == 1


def test_a_call_that_only_a_dependency_has_is_not_the_librarys(write):
    linking = ("-Wl,--no-as-needed", f"-l:{ctypes.util.find_library(installed('blis')[3:-3])}")
    empty = spec_of(build("void cblas_dgemm(void) {}", "libempty.so", *linking))
    assert attempt(BATCH, empty).outcome.verdict == "mismatch"
    assert attempt(SINGLE, empty).outcome.verdict == "unsupported"
    with pytest.raises(farm.InputError, match="itself defines neither"):
        spec_of(build("void other(void) {}", "libnone.so", *linking))


def test_a_size_past_31_bits_is_never_given_to_a_library_that_may_cut_it(write):
    case = Case(m=1, n=1, k=1, lda=2**31)
    assert "64-bit integers" in attempt(case, spec_of(installed("openblas"))).outcome.reason
    assert attempt(case, spec_of(installed("openblas64"))).outcome.verdict == "passed"


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_it_keeps_to_its_devices_share_of_the_cores(write, workers):
    share = max(1, len(os.sched_getaffinity(0)) // workers)
    asks = (
        "int openblas_get_num_threads(void); float library_gain(void) { return openblas_get_num_threads() == SHARE; }"
    )
    source = TINY_BLAS.replace("float library_gain(void) { return 1; }", asks)
    names = ("-DGEMM=cblas_sgemm", "-DSTRIDED=unused", "-DINPUT=float", "-DINT=int", f"-DSHARE={share}")
    installed("openblas")
    path = build(source, "libasks.so", *names, "-l:libopenblas.so.0")
    flags = ("--kernel", f"cblas:{path}", "--workers", workers, "--no-timing", "--out", "run")
    run_farm(
        "submit", "--suite", write("s.yaml", "cases: [{size: [8, 8, 8]}]"), *flags, env={"OPENBLAS_NUM_THREADS": "9"}
    )
    assert read_summary("run")["counts"]["passed"] == 1


@pytest.mark.parametrize(
    ("library", "says"),
    [
        ("libnothing.so", "cannot open shared object"),
        ("./libnothing.so", "No such file"),
        ("libm.so.6", "defines neither"),
    ],
)
def test_a_missing_library_or_symbol_is_one_message(write, library, says):
    done = invoke("submit", "--suite", "smoke", "--kernel", f"cblas:{library}")
    assert (done.exit_code, len(done.output.splitlines())) == (2, 1)
    assert says in done.output


@pytest.mark.parametrize(
    ("file", "opened"),
    [("libopenblas.so", "libopenblas.so"), ("libopenblas.so.0", "libopenblas.so.0"), ("README", "libopenblas.so")],
)
def test_a_script_asks_for_its_builds_library_by_the_name_that_it_has_there(write, file, opened):
    write(f"lib/{file}", "")
    spec = spec_of(installed("openblas")).under(*parse_builds(["new:LD_LIBRARY_PATH=lib"]))
    assert f"else {opened!r}\n" in render_script(subject_of(SINGLE, spec)).text


def test_what_cblas_lacks_is_unsupported_before_anything_runs():
    spec = spec_of(installed("blis"))
    assert "only on the cpu" in why_unsupported(SINGLE, "gfx942", spec)
    assert "no bias" in why_unsupported(SINGLE.replace(bias=True), "cpu", spec)
    with pytest.raises(farm.Declined, match="only f32, f64"):
        farm.check("cblas:libblis.so", m=8, n=8, k=8, dtype="f16")


def test_a_module_named_cblas_is_still_a_python_kernel(write):
    write("cblas.py", "def kernel(gemm): ...")
    assert spec_of("kernel").kind == "function"
