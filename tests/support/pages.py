"""Runs made by hand for the tests and the benchmark of report.html, and ways to read the page in a browser."""

import random
from collections import Counter

from farm.base.errors import ExitCode
from farm.gemm.case import Case
from farm.kernels.spec import KernelSpec
from farm.record.attempt import Timing, Trace, Verdict
from farm.record.events import Attempted, Finished
from farm.record.libraries import Library
from farm.record.validation import ValidationReport
from farm.results.compare.totals import totals_of
from farm.results.compare.types import CaseChange, Change, Comparison, EnvironmentChange, GroupChange
from farm.results.summary.replay import summarise
from farm.results.summary.types import Cliff
from farm.results.summary.workload import workloads
from tests.support.findings import mixed_run
from tests.support.records import attempted, plan_of, planned, ready, summary_of

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
MARKUP = "</script><!--<script>\"'><img src=x onerror=alert(1)>&amp;{{7*7}}"
WRONG_TT = "kernels:wrong_tt"
LONG_NAME = "Cijk_Alik_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs_MT256x256x64_MI16x16x1_SN_LDSB1_AFC1_AFEM1_ASEM1_CLR1"
_MODELS = {
    "gfx942": ("AMD Instinct MI300X", 304),
    "gfx1201": ("AMD Radeon RX 9070 XT", 64),
    "sm90": ("NVIDIA H200", 132),
}


def names(page):
    return [title.partition(": ")[0] for title in titles(page)]


def titles(page):
    return page.locator("#table .title").all_text_contents()


def follow(page, link):
    """Click a link within the page, and wait until the page has answered the new address."""
    page.evaluate("void (window.moved = new Promise(done => addEventListener('hashchange', done, {once: true})))")
    link() if callable(link) else page.locator(link).first.click()
    page.evaluate("window.moved.then(() => null)")


def with_results(summary, *changes):
    results = [result.model_copy(update=change) for result, change in zip(summary.results, changes, strict=True)]
    return summary.model_copy(update={"results": tuple(results)})


def comparison_of(summary, *changes, **fields):
    """Each change is a `Change`, a ratio or None, and perhaps more fields."""
    results = [
        CaseChange(
            **result.model_dump(include={"case_id", "name", "label", "suites", "arch", "kernel", "calls"}),
            dtype="f32",
            change=change,
            ratio=ratio,
            is_regression=change in (Change.SLOWER, Change.BROKEN),
            base_verdict=Verdict.PASSED,
            new_verdict=result.verdict,
            base_time_s=ratio and 1e-3,
            new_time_s=ratio and 1e-3 * ratio,
            **{"interval": ratio and (ratio / 1.02, ratio * 1.02)} | (more[0] if more else {}),
        )
        for result, (change, ratio, *more) in zip(summary.results, changes, strict=True)
    ]
    return Comparison(
        base_run_id="before",
        new_run_id=summary.run_id,
        exit_code=ExitCode(any(result.is_regression for result in results)),
        threshold_percent=5,
        counts=Counter(result.change for result in results),
        totals=tuple(totals_of(results)),
        results=results,
        **fields,
    )


def _case(name, suite, **fields):
    return planned(1, name, (suite,)).model_copy(update={"case": Case(**fields)})


CASES = [
    _case("wrong_tt", "layouts", m=32, n=32, k=32, trans="TT"),
    _case("wrong_tt", "layouts", m=32, n=32, k=32, trans="TT", bias=True),
    _case("wrong_tt", "layouts", m=132, n=32, k=320, trans="TT"),
    _case("plain", "layouts", m=64, n=64, k=64),
    _case("half", "types", m=4096, n=4096, k=4096, dtype="f16", trans="TN"),
    _case("brain", "types", m=8192, n=16, k=4096, dtype="bf16", trans="TN"),
]


def fleet_run(archs=("gfx942",), kernels=("torch",), unrun=0):
    """Run CASES. WRONG_TT is the fastest kernel, and gets the first columns of every TT case wrong."""
    plan = plan_of(**dict.fromkeys(archs, CASES))
    plan = plan.model_copy(
        update={"kernels": [KernelSpec(name=one) for one in kernels], "suites": ("layouts", "types")}
    )
    events = []
    for slot, arch in enumerate(archs):
        event = ready(slot, arch, versions={"torch": "2.13.0"}, switches={"HSA_DISABLE_COREDUMP_ON_EXCEPTION": "1"})
        device = event.device.model_copy(update=dict(zip(("model", "compute_units"), _MODELS[arch], strict=True)))
        events.append(event.model_copy(update={"device": device}))
        for case in CASES[: len(CASES) - unrun]:
            events.append(Attempted(slot=slot, attempts=[_attempt(case, slot, arch, one) for one in kernels]))
    return summarise(plan, [*events, Finished()])


def _attempt(planned_case, slot, arch, kernel):
    case, fields = planned_case.case, {}
    if kernel == WRONG_TT and case.trans == "TT":
        pattern = f"first {case.m // 4} columns zero"
        report = ValidationReport(passed=False, reason=pattern, pattern=pattern, error_map=("#...", "#..."))
        fields = {"verdict": Verdict.MISMATCH, "reason": f"{pattern}: 256 of 1,024 elements wrong"}
    else:
        report = ValidationReport(passed=True)
    trace = Trace(device_kernels=(LONG_NAME,))
    (attempt,) = attempted(planned_case, slot=slot, arch=arch, validation=report, trace=trace, **fields).attempts
    time_s = (case.flops / 2e14 + case.m * case.k / 1e12 + 5e-6) * (1 + slot) / (2 if kernel == WRONG_TT else 1)
    timing = None if fields else Timing(samples_s=(time_s,), launches_per_sample=1, rotating_bytes=0, spread=0.01)
    return attempt.model_copy(
        update={"kernel": kernel, "outcome": attempt.outcome.model_copy(update={"timing": timing})}
    )


def red_run():
    return fleet_run(kernels=("torch", WRONG_TT, "kernels:right"))


def workload_run():
    summary = with_results(fleet_run(), *({"calls": 100 * number} for number in range(1, 7)))
    return summary.model_copy(update={"workload": tuple(workloads(summary.results))})


def builds_run():
    """Return a run whose comparison has all that one of two builds can have."""
    summary = workload_run()
    clues = {"bits_changed": True, "base_device_kernels": (LONG_NAME,), "new_device_kernels": ("other_tile",)}
    library = Library(path=f"/opt/{LONG_NAME}/libblas.so.3", id="build-id:" + "5e" * 20)
    comparison = comparison_of(
        summary,
        (Change.SLOWER, 1.74, {"interval": (1.5, 2.6), "counters": {"cache misses": (1200, 98_000)}, **clues}),
        (Change.SLOWER, 1.64, {"interval": (1.3, 2.1)}),
        (Change.BROKEN, None, {"reason": "mismatch: last column zero"}),
        (Change.SAME, 1.01, {"bits_changed": False}),
        (Change.FASTER, 0.8),
        (Change.UNCLEAR, 1.3, {"interval": (0.7, 2.4), "reason": "a quieter device would settle it"}),
        base_build="old",
        means=[GroupChange(by="suite", name="layouts", arch="gfx942", kernel="torch", cases=3, ratio=1.42)],
        environment=[EnvironmentChange(arch="gfx942", kernel="torch", key="libblas", base=None, new=str(library))],
    )
    slow, fast = summary.results[2:4]
    cliff = Cliff(
        **slow.model_dump(include={"arch", "kernel", "case_id"}),
        title=slow.title,
        time_s=3e-3,
        differs_in="m",
        neighbour_value="256",
        ratio=3,
        neighbour_case_id=fast.case_id,
        neighbour_time_s=1e-3,
    )
    return summary.model_copy(
        update={
            "comparison": comparison,
            "exit_code": ExitCode.FAILED,
            "paths": (summary.paths[0].model_copy(update={"libraries": (library,)}),),
            "cliffs": (cliff,),
            "caveats": ("torch@old and torch@new loaded the same library files on gfx942",),
        }
    )


SAMPLES = {
    "green": workload_run,
    "red": red_run,
    "findings": lambda: summarise(*mixed_run()),
    "incomplete": lambda: fleet_run(unrun=2),
    "archs": lambda: fleet_run(tuple(_MODELS), ("torch", WRONG_TT)),
    "builds": builds_run,
}


def large_run(size):
    """Return a run of `size` timed cases, which all have their own names, labels and speeds."""
    summary, draw = summary_of(Verdict.PASSED), random.Random(0)
    results = [
        summary.results[0].model_copy(
            update={
                "name": f"case-{n}",
                "label": f"f32 NN {n + 1}x10x50",
                "case_id": f"{draw.getrandbits(64):016x}",
                "time_s": 10 ** draw.uniform(-6, -1),
                "tflops": (tflops := 10 ** draw.uniform(-2, 2)),
                "gbps": tflops * 10 ** draw.uniform(0, 3),
            }
        )
        for n in range(size)
    ]
    return summary.model_copy(update={"results": tuple(results), "counts": summary.counts | {Verdict.PASSED: size}})
