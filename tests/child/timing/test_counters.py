"""Tests `--counters` with the software events, which every machine has, and the profilers' commands for a GPU."""

import mmap
import shlex
import threading
from collections import Counter

import pytest

from farm.child.timing.counters import Counters
from farm.record.attempt import Trace
from farm.record.counters import COUNTERS
from farm.record.events import Finished
from farm.report.profiling import counter_notes, profiler_command
from farm.results.summary.replay import summarise
from tests.support.records import attempted, plan_of, planned, ready

PAGES = 400


def touch_new_pages():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as memory:
        memory[:: mmap.PAGESIZE] = bytes(PAGES)


def in_a_thread():
    (thread := threading.Thread(target=touch_new_pages)).start()
    thread.join()


@pytest.mark.parametrize("work", [touch_new_pages, in_a_thread])
def test_only_what_happens_while_counting_counts_on_any_thread(work):
    counters, totals = Counters(), Counter()
    for _ in range(4):
        work()
        with counters.counting(totals):
            work()
    counts = counters.per_launch(totals, 4)
    assert PAGES <= counts["page_faults"] < 1.2 * PAGES
    assert counts["cpu_time_ns"] > 0


def summary_on(arch, counters=None, device_kernels=()):
    event = attempted(case := planned(8), arch=arch, trace=Trace(device_kernels=device_kernels))
    (attempt,) = event.attempts
    timing = attempt.outcome.timing.model_copy(update={"counters": counters})
    attempt = attempt.model_copy(update={"outcome": attempt.outcome.model_copy(update={"timing": timing})})
    events = [ready(arch=arch), event.model_copy(update={"attempts": (attempt,)}), Finished()]
    return summarise(plan_of(flags={"counters": True}, **{arch: [case]}), events)


def test_the_counters_that_a_machine_hides_are_named():
    assert not list(counter_notes(summary_on("cpu", dict.fromkeys(COUNTERS, 1.0))))
    (note,) = counter_notes(summary_on("cpu", dict.fromkeys(COUNTERS.keys() - {"cycles", "dtlb_misses"}, 1.0)))
    assert "could not read cycles, dtlb_misses;" in note


@pytest.mark.parametrize(
    ("arch", "device_kernel", "program", "only"),
    [
        ("gfx942", "Cijk_Ailk_Bljk_MT64x64", "rocprofv3", "Cijk_Ailk_Bljk_MT64x64"),
        ("sm90", "void cutlass::Kernel2<a::b<1>; rm x>(Params)", "ncu", "regex:Kernel2"),
    ],
)
def test_a_case_on_a_gpu_gets_its_profilers_command(arch, device_kernel, program, only):
    summary = summary_on(arch, device_kernels=(device_kernel, "Memset (Device)"))
    (result,), (note,) = summary.results, counter_notes(summary)
    command = profiler_command(summary.run_id, result)
    writing, profiling = map(shlex.split, command.split(" && "))
    assert command in note
    assert writing[:4] == ["farm", "repro", summary.run_id, result.case_id]
    assert (profiling[0], only in profiling, profiling[-1]) == (program, True, writing[-1])
