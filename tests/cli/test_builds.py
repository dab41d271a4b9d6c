"""Tests `--build` as a library's developer uses it, with real builds in real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from farm.base.errors import InputError
from farm.kernels.builds import parse_builds
from tests.support.clusters import JobsCluster, require_no_network
from tests.support.commands import invoke, journal_has, read_summary, run_farm, start_farm, wait_until
from tests.support.library_builds import KERNEL, SUITE, flags_for, make_build

WIDE_THRESHOLD = ("--threshold", "50")  # these tests share their cores with others


def changes(summary):
    return {one["name"]: one["change"] for one in summary["comparison"]["results"]}


def build_id_of(library):
    notes = subprocess.run(["readelf", "-n", library], capture_output=True, text=True, check=True).stdout
    return "build-id:" + re.search(r"Build ID: (\w+)", notes)[1]


@pytest.fixture
def suite(write):
    return "--suite", write("cases.yaml", SUITE)


def test_a_repeated_name_adds_to_its_build_and_paths_become_absolute(write):
    old, new = parse_builds(["old", "new:A=b=c:d", "new:LD_LIBRARY_PATH=lib::/x", "new:python=env/python", "new:E="])
    assert (old.name, old.environment, old.python) == ("old", {}, None)
    assert new.environment == {"A": "b=c:d", "LD_LIBRARY_PATH": f"{Path.cwd()}/lib:/x", "E": ""}
    assert new.python == f"{Path.cwd()}/env/python"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["LD_LIBRARY_PATH=/a"], "a name has only"),
        ([""], "a name has only"),
        (["new:/a"], "write NAME, NAME:VARIABLE=VALUE"),
        (["new:A B=1"], "neither the name of a variable"),
        (["new:A=1", "new:A=2"], "sets A twice"),
        (["new:HIP_VISIBLE_DEVICES=1"], "all builds run on the same device"),
        (["new:OMP_NUM_THREADS=4"], "all builds the same threads"),
    ],
)
def test_a_build_that_makes_no_sense_is_refused(arguments, says):
    with pytest.raises(InputError, match=says):
        parse_builds(arguments)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--build", "new:LD_LIBRARY_PATH=/no/such"), "build new cannot start: /no/such, in its LD_LIBRARY_PATH"),
        (("--build", "new:LD_PRELOAD=/no/such.so"), "build new cannot start: /no/such.so"),
        (("--build", "new:python=/no/python"), "build new cannot start: its Python"),
        (("--build", "new", "--baseline", "latest"), "--baseline"),
        (("--build", "on:PYTORCH_TUNABLEOP_ENABLED=1"), "always runs with 0; to test that, add --kernel tunableop"),
        (("--build", "lt:ROCBLAS_USE_HIPBLASLT=1", "--kernel", "rocblas"), "rocblas always runs with 0"),
    ],
)
def test_a_mistyped_build_starts_nothing(suite, flags, says):
    refused = invoke("submit", *suite, "--build", "old", *flags)
    assert (refused.exit_code, says in refused.output, Path("farm-runs").exists()) == (2, True, False), refused.output


@pytest.mark.slow
def test_one_run_says_what_broke_what_slowed_and_which_file_changed(suite):
    builds = make_build("old"), make_build("new", wrong=True, slow=True)
    flags = (*suite, *KERNEL, *flags_for(*builds), *WIDE_THRESHOLD, "--explain-budget", "60")
    ran = run_farm("submit", *flags, "--counters", "--out", "run")
    summary = read_summary("run")
    assert (ran.exit_code, changes(summary)) == (1, {"short": "same", "tail": "broken", "wide": "slower"}), ran.output
    for path, folder in zip(summary["paths"], builds, strict=True):
        file = Path(folder, "libmine.so").absolute()
        assert path["kernel"] == f"libmine.so:gemm@{folder}"
        assert {"path": str(file), "id": build_id_of(file), "found_in": str(file.parent)} in path["libraries"]
    assert "libmine" in [one["key"] for one in summary["comparison"]["environment"]]
    assert "the builds gave the same bits in 2 cases" in ran.stdout
    markdown = Path("run/summary.md").read_text()
    assert ("## Builds side by side" in markdown, "## Speeds side by side" in markdown) == (True, False)
    (slower,) = (one for one in summary["comparison"]["results"] if one["name"] == "wide")
    before_ns, after_ns = slower["counters"]["cpu_time_ns"]
    assert after_ns > before_ns

    (finding,) = summary["findings"]
    assert (finding["kernel"], finding["smallest"]["k"]) == ("libmine.so:gemm@new", 33)
    assert subprocess.run([sys.executable, f"run/{finding['repro']}"], capture_output=True, check=False).returncode == 1
    shutil.copy("old/libmine.so", "new")
    assert subprocess.run([sys.executable, f"run/{finding['repro']}"], capture_output=True, check=False).returncode == 0


@pytest.mark.slow
def test_two_builds_that_load_the_same_files_are_a_caveat_and_with_strict_incomplete(suite):
    shutil.copytree(make_build("old"), "new")
    flags = ("submit", *suite, *KERNEL, *flags_for("old", "new"), "--no-timing")
    ran = run_farm(*flags)
    assert ran.exit_code == 0
    assert re.search("WITH CAVEATS.*loaded the same library files on cpu, so this may compare", ran.stdout)
    assert run_farm(*flags, "--strict").exit_code == 3


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, b"not a library"])
@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_build_whose_library_does_not_load_is_never_a_pass(suite, write, content, order):
    make_build("old")
    write("new/libmine.so" if content else "new/README", content or "")
    ran = run_farm("submit", *suite, *KERNEL, *flags_for(*order))
    assert (ran.exit_code in (2, 3), "build new cannot start: " in ran.output) == (True, True), ran.output


@pytest.mark.slow
def test_a_build_that_falls_back_on_the_machines_library_is_never_a_pass(suite, write):
    installed, old = (Path(make_build(name)).absolute() for name in ("installed", "compiled"))
    write("new/README", "the build failed")
    Path("old").mkdir()
    Path("old/libmine.so").symlink_to(old / "libmine.so")
    builds = (f"--build={name}:LD_LIBRARY_PATH={name}:{installed}" for name in ("old", "new"))
    ran = run_farm("submit", *suite, *KERNEL, *builds, "--no-timing")
    says = f"build new cannot start: it loaded no library from {Path('new').absolute()}, and"
    assert (ran.exit_code, says in ran.output) == (3, True), ran.output


@pytest.mark.slow
def test_a_known_bug_of_a_kernel_holds_under_its_builds_and_a_rerun_keeps_them(suite, write):
    builds = flags_for(make_build("old"), make_build("new", wrong=True))
    assert run_farm("submit", *suite, *KERNEL, *builds, "--no-timing", "--out", "red").exit_code == 1
    assert run_farm("submit", "--rerun-failed", "red", "--out", "again").exit_code == 1
    assert changes(read_summary("again")) == {"tail": "broken"}
    bug = "{link: 'https://bugs.example/1', case: {name: tail}, kernel: 'libmine.so:gemm', symptom: mismatch}"
    bugs = write("bugs.yaml", f"bugs: [{bug}]")
    ran = run_farm("submit", *suite, *KERNEL, *builds, "--no-timing", "--known-bugs", bugs, "--out", "known")
    assert (ran.exit_code, read_summary("known")["counts"]["known"]) == (0, 1), ran.output


@pytest.mark.slow
def test_a_build_may_be_another_python_that_has_no_farm_but_must_have_torch(suite):
    venv.create("other")
    flags = ("submit", *suite, "--arch", "cpu", "--workers", "2", "--no-timing", "--build", "old")
    ran = run_farm(*flags, "--build", "new:python=other/bin/python", env={"PYTHONPATH": ""})
    assert ran.exit_code == 3
    assert re.search("build new cannot start: .*No module named", ran.output), ran.output

    # A folder that a .pth file names has its own .pth files ignored, and so the one that installs farm.
    (site,) = Path("other").glob("lib/*/site-packages")
    (site / "packages.pth").write_text(sysconfig.get_path("purelib"))
    ran = run_farm(*flags, "--build", "new:python=other/bin/python", "--out", "run", env={"PYTHONPATH": ""})
    assert (ran.exit_code, set(changes(read_summary("run")).values())) == (0, {"same"}), ran.output


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_killed_run_of_two_builds_leaves_no_stopped_process_and_resumes(suite, workers):
    builds = flags_for(make_build("old"), make_build("new", slow=True))
    flags = (*suite, *KERNEL, "--workers", workers, *builds, *WIDE_THRESHOLD, "--out", "run")
    started = start_farm("submit", *flags, env={"OMP_NUM_THREADS": str(os.cpu_count())})
    wait_until(lambda: journal_has("run", "attempted"))
    started.process.send_signal(signal.SIGKILL)
    started.finish()
    wait_until(lambda: not started.survivors())
    ran = run_farm("resume", "run")
    # With a thread on every core, other tests may keep it from a judgement.
    assert changes(read_summary("run"))["wide"] in ("slower", *["unclear"] * (workers == "1")), ran.output


@pytest.mark.cluster
def test_builds_are_compared_on_a_simulated_cluster(suite):
    require_no_network()
    builds = flags_for(make_build("old"), make_build("new", wrong=True, slow=True))
    flags = ("--kernel", "libmine.so:gemm", "--arch", "gfx942", "--simulate", *builds, *WIDE_THRESHOLD)
    ran = run_farm("submit", *suite, *flags, "--out", "run")
    assert changes(read_summary("run")) == {"short": "same", "tail": "broken", "wide": "slower"}, ran.output


@pytest.mark.cluster
def test_a_head_runs_builds_from_its_own_folders_and_says_which_it_lacks(suite):
    cluster = JobsCluster()
    try:
        old, new = (make_build(cluster.home / name, wrong=name == "new") for name in ("old", "new"))
        flags = ("submit", *suite, "--kernel", "libmine.so:gemm", "--arch", "gfx942", "--address", cluster.url)
        ran = run_farm(*flags, *flags_for(old, new), "--no-timing", "--out", "run", env=cluster.client_env)
        assert (ran.exit_code, changes(read_summary("run"))["tail"]) == (1, "broken"), ran.output
        ran = run_farm(*flags, *flags_for(old, "/no/such"), env=cluster.client_env)
        assert (ran.exit_code, "build such cannot start: /no/such" in ran.output) == (3, True), ran.output
    finally:
        cluster.close()
