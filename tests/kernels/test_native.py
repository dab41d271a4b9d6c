"""Tests kernels that are C functions of farm.h, from real sources and a real compiler."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import farm
from benchmarks.random_cases import KINDS
from farm.child.execute import Executor
from farm.child.protocol import Task
from farm.gemm.case import Case
from farm.kernels.c import calling, library
from farm.kernels.capability import why_unsupported
from farm.kernels.kinds import find_kernels, kind_of
from farm.record.settings import Settings, TimingSettings
from farm.repro.script import render_script
from tests.support.c_libraries import EVERY_CASE, EXAMPLES, build
from tests.support.commands import fake_gpus, invoke, read_summary, run_farm, verdicts_by_name
from tests.support.scripts import CPU, UNTIMED, attempt, run_here, subject_of

EXAMPLE = EXAMPLES / "c_kernel.c"
SMALL = Case(m=9, n=7, k=37)
TIMED = Settings(timing=TimingSettings(samples=5, rotating_mib=1), trace=False)


def function(body, before=""):
    return (
        f"#include <farm.h>\n#include <stdio.h>\n#include <stdlib.h>\n{before}\nint f(const farm_gemm *g) {{ {body} }}"
    )


def around_the_example(body, before=""):
    return EXAMPLE.read_text() + function(body, before)


def spec_of(argument, runs_here=True):
    return find_kernels([argument], runs_here=runs_here)[0]


@pytest.fixture(scope="module")
def every_case(tmp_path_factory):
    return spec_of(build(EVERY_CASE, tmp_path_factory.mktemp("c") / "libevery.so") + ":every_case")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_the_header_describes_every_kind_of_case_and_so_does_a_script(every_case, kind):
    rng = random.Random(3)
    drawn = (KINDS[kind](rng) for _ in range(3000))
    cases = (one for one in drawn if one.flops < 2**18 and not (one.has_extreme_inputs or why_unsupported(one, "cpu")))
    for case, _ in zip(cases, range(40), strict=False):
        outcome = attempt(case, every_case).outcome
        assert outcome.verdict == "passed", (case.label, outcome.reason)
        ran = run_here(render_script(subject_of(case, every_case)).text)
        assert ran.exit_code == 0, (case.label, ran.output)


@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c99"), ("c++", "c++11")])
def test_the_header_is_strict_c_and_cpp_and_may_be_in_two_files_of_a_library(write, compiler, standard):
    strict = (f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fvisibility=hidden")
    path = build(EXAMPLE, "libmine.so", *strict, write("other.c", "#include <farm.h>\n"), compiler=compiler)
    farm.testing.assert_gemm(f"{path}:my_gemm", m=9, n=7, k=37, batch=2, beta=0.5, offset=1, separate_c=True)


@pytest.mark.slow
def test_a_planted_tail_bug_goes_from_source_to_a_finding_in_two_commands(write):
    include = invoke("include").output.strip()
    compiling = ["cc", "-O2", "-shared", "-fPIC", f"-I{include}", EXAMPLE, "-o", "libmine.so"]
    subprocess.run([*compiling, "-DLOSE_THE_TAIL"], check=True)
    flags = ("--arch", "cpu", "--explain-budget", "60", "--out", "run")
    assert run_farm("submit", "--suite", "smoke", "--kernel", "./libmine.so:my_gemm", *flags).exit_code == 1
    (finding,) = read_summary("run")["findings"]
    assert [finding["smallest"][size] for size in "mnk"] == [1, 1, 33]
    assert finding["trigger"].startswith("needs k > 32")
    assert "k not a multiple of 8" in finding["trigger"]
    script = [sys.executable, f"run/{finding['repro']}"]
    assert subprocess.run(script).returncode == 1
    assert subprocess.run([*script, "./libgone.so"]).returncode == 2
    subprocess.run(compiling, check=True)
    assert subprocess.run([*script, "libmine.so"]).returncode == 0


@pytest.mark.slow
def test_a_run_tells_declining_from_an_error_and_a_crash_and_holds_cases_back(write):
    body = """if (g->m == 2) return snprintf(g->message, 256, "too thin"), FARM_DECLINED;
              if (g->m == 3) return snprintf(g->message, 256, "no workspace \\xff"), -1;
              if (g->m == 4) abort();
              return my_gemm(g);"""
    build(around_the_example(body, "FARM_DECLARE(f, FARM_TAKES_OFFSETS, 0);"), "libmine.so")
    cases = {
        "declined": {"m": 2},
        "error": {"m": 3},
        "crash": {"m": 4},
        "moved": {"offset": 1},
        "own": {"separate_c": True},
    }
    suite = {"defaults": {"m": 8, "n": 8, "k": 8}, "cases": [{"name": name, **one} for name, one in cases.items()]}
    done = run_farm("submit", "--suite", write("s.yaml", json.dumps(suite)), "--kernel", "libmine.so:f", "--out", "run")
    results = {one["name"]: (one["verdict"], one.get("reason")) for one in read_summary("run")["results"]}
    assert results["declined"] == ("unsupported", "the kernel declined it: too thin")
    assert results["error"][1].startswith("RuntimeError: f returned -1: no workspace")
    assert [results[name][0] for name in ("crash", "moved", "own")] == ["crashed", "passed", "unsupported"]
    assert "add FARM_TAKES_SEPARATE_C to its FARM_DECLARE" in " ".join(done.output.split())


def test_declared_numerics_count_in_a_check_and_in_a_script(write):
    source = EVERY_CASE.read_text().replace("tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))", "erf(x / sqrt(2))")
    case = Case(m=33, n=32, k=4, activation="gelu")
    for flags, exit_code in (("0", 1), ("FARM_ERF_GELU", 0)):
        spec = spec_of(build(source.replace("WEIGHTS, 0)", f"WEIGHTS, {flags})"), f"lib{exit_code}.so") + ":every_case")
        assert (attempt(case, spec).outcome.verdict == "mismatch") == exit_code
        assert run_here(render_script(subject_of(case, spec)).text).exit_code == exit_code


@pytest.mark.parametrize(
    ("source", "flags", "says"),
    [
        (None, (), "libmine.so: No such file"),
        (b"INPUT(-lc)\n" * 20, (), "invalid ELF header"),
        (function("return 0;").replace(" f(", " other("), (), "does not export f"),
        ("int f(void) { return 0; }", (), "was not built with farm.h"),
        ("int f(void) { return 0; } int farm_header_version(void) { return 2; }", (), "version 2 of farm.h"),
        (function("return lacking();", "int lacking(void);"), (), "undefined symbol: lacking"),
        (function("return helper();", "int helper(void);"), ("-Lelsewhere", "-lhelper"), "libhelper.so: cannot open"),
        (function("return 0;", "__attribute__((constructor)) void die(void) { abort(); }"), (), "ended the process"),
    ],
)
@pytest.mark.slow
def test_what_is_missing_is_one_message_before_anything_runs(write, source, flags, says):
    build("int helper(void) { return 0; }", write("elsewhere/libhelper.so", ""))
    if source:
        write("libmine.so", source) if isinstance(source, bytes) else build(source, "libmine.so", *flags)
    done = invoke("submit", "--suite", "smoke", "--kernel", "./libmine.so:f", "--out", "run")
    assert (done.exit_code, len(done.output.splitlines()), Path("run").exists()) == (2, 1, False)
    assert says in done.output


def test_a_library_and_its_neighbours_travel_to_a_machine_that_lacks_them(write):
    build(EXAMPLE, write("built/libinner.so", ""), "-Wl,-soname,libinner.so")
    linking = ("-Lbuilt", "-linner", f"-Wl,-rpath,{Path('built').absolute()}")
    path = build(function("return my_gemm(g);", "int my_gemm(const farm_gemm *);"), "built/libouter.so", *linking)
    with pytest.raises(farm.InputError, match="has no symbol misspelt"):
        spec_of(f"{path}:misspelt", runs_here=False)
    spec = spec_of(f"{path}:f", runs_here=False)
    shutil.rmtree("built")
    assert list(spec.files) == ["libinner.so", "libouter.so"]
    assert attempt(SMALL, spec).outcome.verdict == "passed"


def test_a_large_library_is_refused_for_a_cluster_and_must_not_change_during_a_local_run(write, monkeypatch):
    monkeypatch.setattr(library, "_MAX_KEPT_BYTES", 100)
    monkeypatch.setattr(library, "MAX_CARRIED_BYTES", 100)
    argument = build(around_the_example("return 5;"), "libmine.so") + ":f"
    with pytest.raises(farm.InputError, match="install it on the nodes"):
        spec_of(argument, runs_here=False)
    spec = spec_of(argument)
    build(around_the_example("return 6;"), "libmine.so")
    with pytest.raises(OSError, match="has changed since the run began"):
        attempt(SMALL, spec)
    assert "returned 6" in attempt(SMALL, kind_of(spec).refreshed(spec, runs_here=True)).outcome.reason


def test_a_check_runs_the_library_as_it_is_now_although_it_was_loaded_before(write):
    for flags, passes in (((), True), (("-DLOSE_THE_TAIL",), False), ((), True)):
        assert farm.check(build(EXAMPLE, "libmine.so", *flags) + ":my_gemm", m=9, n=7, k=37).passed == passes


def wrapper_in(folder, *flags, inner="lib/libcore.so"):
    """Build a library that finds the example in another folder, and return its kernel."""
    inner = Path(folder, inner)
    for each in (inner.parent, Path(folder, "bin")):
        each.mkdir(parents=True, exist_ok=True)
    build(EXAMPLE, inner, *flags)
    source = function("return my_gemm(g);", f'int my_gemm(const farm_gemm *); char from[] = "{folder}";')
    return (
        build(source, f"{folder}/bin/libw.so", f"-L{inner.parent}", f"-l:{inner.name}", "-Wl,-rpath,$ORIGIN/../lib")
        + ":f"
    )


def test_a_rebuild_leaves_a_run_its_own_build_of_a_dependency_also_through_a_link(write):
    wrapper_in("p", "-DLOSE_THE_TAIL", inner="lib/libkept.so")
    Path("liblink.so").symlink_to("p/bin/libw.so")
    spec = spec_of("liblink.so:f")
    wrapper_in("p", inner="lib/libkept.so")
    assert attempt(SMALL, spec).outcome.verdict == "mismatch"


def test_a_check_refuses_to_run_a_library_with_another_ones_dependency(write):
    assert farm.check(wrapper_in("good"), m=9, n=7, k=37)
    with pytest.raises(OSError, match=r"would run with .*good/.*libcore\.so"):
        farm.check(wrapper_in("bad", "-DLOSE_THE_TAIL"), m=9, n=7, k=37)


@pytest.mark.parametrize("as_it_loads", [False, True])
def test_a_library_that_turns_flushing_on_does_not_blind_the_checks(write, as_it_loads):
    flush = "#include <xmmintrin.h>\n" + "__attribute__((constructor)) " * as_it_loads
    flush += "void flush(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }"
    spec = spec_of(build(around_the_example("flush(); return my_gemm(g);", flush), "libmine.so") + ":f")
    case, tiny = Case(m=33, n=17, k=5, init="wide"), 1e-310
    subject = attempt(case, spec.model_copy(update={"takes": ("extremes",)}))
    assert subject.outcome.verdict == "mismatch"
    assert run_here(render_script(subject).text).exit_code == 1
    assert tiny * 0.5 > 0


def test_a_note_from_a_call_that_went_well_is_no_later_calls_reason(write):
    body = 'if (g->m != 5) return FARM_DECLINED; snprintf(g->message, 256, "a note"); return my_gemm(g);'
    noisy = '__attribute__((constructor)) void say(void) { fputs("refused: no matter", stderr); }'
    kernel = build(around_the_example(body, noisy), "libmine.so") + ":f"
    spec = spec_of(kernel)
    bind = kind_of(spec).load(spec, on_gpu=False)
    outcomes = [Executor(CPU, UNTIMED, spec).attempt(Task(case=SMALL.replace(m=m, lda=9, ldd=9)), bind) for m in (5, 6)]
    assert [one.reason for one in outcomes] == [None, "the kernel declined it"]


def test_a_module_named_so_is_still_a_python_kernel(write):
    write("package/so.py", "def f(gemm): ...")
    assert spec_of("package.so:f").kind == "function"


def test_timed_launches_are_made_from_c_and_are_checked_like_any_other(write):
    right = attempt(SMALL, spec_of(build(EXAMPLE, "libright.so") + ":my_gemm"), TIMED).outcome
    assert (right.verdict, len(right.timing.samples_s), right.trace.warnings) == ("passed", 5, ())
    for status, verdict in ((0, "mismatch"), (3, "error")):
        source = around_the_example(f"static int calls; return ++calls > 30 ? {status} : my_gemm(g);")
        assert attempt(SMALL, spec_of(build(source, f"lib{status}.so") + ":f"), TIMED).outcome.verdict == verdict


def test_without_a_compiler_a_case_is_still_timed_and_says_what_that_costs(write, monkeypatch, request):
    spec = spec_of(build(EXAMPLE, "libmine.so") + ":my_gemm")
    monkeypatch.setenv("CC", "no-such-cc")
    calling._compiled_loop.cache_clear()
    request.addfinalizer(calling._compiled_loop.cache_clear)
    outcome = attempt(SMALL, spec, TIMED).outcome
    assert outcome.timing.median_s > 0
    assert "could not build its loop with no-such-cc" in outcome.trace.warnings[0]


def test_on_a_gpu_it_is_told_so_and_gets_the_stream(write):
    body = "farm_gemm host = *g; host.on_gpu = 0; return g->on_gpu && g->stream == (void *)0x57 ? my_gemm(&host) : 9;"
    build(around_the_example(body), "libmine.so")
    suite = write("s.yaml", "cases: [{name: one, size: [8, 8, 8]}]")
    done = run_farm("submit", "--suite", suite, "--kernel", "./libmine.so:f", "--out", "run", env=fake_gpus("gfx942"))
    assert verdicts_by_name(read_summary("run")) == {"one": "passed"}, done.output


@pytest.mark.slow
def test_the_hip_example_compiles_and_declines_a_cpu(write, monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    if not shutil.which("hipcc"):
        pytest.skip("install hipcc to run this")
    flags = ["-O2", "-shared", "-fPIC", "--offload-arch=gfx90a", f"-I{farm.get_include()}"]
    subprocess.run(["hipcc", *flags, EXAMPLES / "hip_kernel.hip", "-o", "libmine.so"], check=True)
    with pytest.raises(farm.Declined, match="only plain f32 on a GPU"):
        farm.check("./libmine.so:my_gemm", m=8, n=8, k=8, device="cpu")
