"""Tests what a summary says of builds that did not load the files that they were meant to."""

from farm.gemm.case import Case
from farm.record.attempt import Verdict
from farm.record.events import KernelLoaded
from farm.record.libraries import Library
from tests.support.timed_world import TimedWorld

OLD, NEW = "old:LD_LIBRARY_PATH=/old:/usr/lib", "new:LD_LIBRARY_PATH=/new:/usr/lib"


def file_in(folder, version=""):
    return Library(path=f"{folder}/libblas.so", id=f"sha256:{folder}{version}", found_in=folder)


def summary_of(builds, *loaded, **options):
    world = TimedWorld([Case(m=8, n=8, k=8)], lambda case, kernel: 1e-3, builds=builds, **options)
    for kernel, libraries in zip(world.plan.kernels, loaded, strict=True):
        world.tell(KernelLoaded(arch="cpu", kernel=kernel.name, device="host/cpu-0", libraries=tuple(libraries)))
    return world.run()


def test_builds_that_load_their_own_files_pass_without_a_word():
    summary = summary_of((OLD, NEW), [file_in("/old")], [file_in("/new")])
    assert (summary.exit_code, summary.caveats, summary.notices) == (0, (), ())


def test_a_build_that_got_the_machines_library_while_another_got_its_own_is_incomplete():
    summary = summary_of((OLD, NEW), [file_in("/old")], [file_in("/usr/lib")])
    assert summary.exit_code == 3
    assert summary.gaps["cpu"].startswith("build new cannot start: it loaded no library from /new, and")


def test_a_build_that_names_no_folder_may_use_the_machines_library():
    summary = summary_of(("old", NEW), [Library(path="/lib/libblas.so", id="sha256:0")], [file_in("/new")])
    assert (summary.exit_code, summary.caveats) == (0, ())


def test_a_build_that_died_may_have_died_in_its_own_library():
    def outcome(case, kernel):
        return {"verdict": Verdict.CRASHED} if kernel == "torch@new" else {}

    summary = summary_of((OLD, NEW), [file_in("/old")], [file_in("/usr/lib")], outcome=outcome)
    assert (summary.exit_code, summary.gaps) == (1, {})


def test_a_single_build_that_loaded_nothing_of_its_own_is_a_caveat():
    arguments = ("new:LD_LIBRARY_PATH=/new",), [Library(path="/torch/libblas.so", id="sha256:0")]
    summary = summary_of(*arguments)
    assert (summary.exit_code, len(summary.caveats)) == (0, 1)
    assert "build new loaded no library from /new" in summary.caveats[0]
    assert summary_of(*arguments, strict=True).exit_code == 3


def test_a_file_that_was_rebuilt_during_the_run_gets_a_notice():
    summary = summary_of((OLD, NEW), [file_in("/old")], [file_in("/new"), file_in("/new", "2")])
    assert summary.notices == (
        "torch@new loaded 2 different files as /new/libblas.so on cpu, so its results are a mixture",
    )
