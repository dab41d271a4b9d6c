import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue
from types import SimpleNamespace

import psutil
import pytest

from farm.child.protocol import Task
from farm.gemm.case import Case
from farm.kernels.kinds import find_kernels, likely_build
from farm.kernels.spec import Build
from farm.pool.child_factory import ChildFactory
from farm.pool.head_start import children_waiting, head_start, unmasked_factory
from farm.pool.protocol import RunTasks
from farm.pool.supervisor import DeviceUnusable, Supervisor
from farm.record.events import Attempted
from farm.record.fleet import DeviceRequest
from farm.record.settings import Settings
from tests.support.commands import fake_gpus


def test_a_worker_refuses_a_gpu_that_is_not_its_label():
    torch_path = find_kernels([], runs_here=True)
    supervisor = Supervisor(DeviceRequest(arch="gfx942"), torch_path, Settings(), ChildFactory(fake_gpus("gfx90a")))
    with closing(supervisor), pytest.raises(DeviceUnusable, match="the GPU is gfx90a, not gfx942"):
        supervisor.start()


def test_a_child_killed_as_it_starts_gets_another_try(write):
    write(
        "site/sitecustomize.py",
        "import os\nif not os.path.exists('once'):\n    os.mkdir('once')\n    os.kill(os.getpid(), 9)",
    )
    supervisor = Supervisor(
        DeviceRequest(arch="cpu"),
        find_kernels([], runs_here=True),
        Settings(),
        ChildFactory({"PYTHONPATH": os.pathsep.join(["site", *sys.path])}),
    )
    with closing(supervisor):
        assert supervisor.start().arch == "cpu"
    assert Path("once").exists()


def answers_to(supervisor, command):
    """Serve one command, and return its answers. The inbox ends once no task is left."""
    commands = [command]

    def get(block, timeout):
        if not commands and supervisor.tasks_left:
            raise Empty
        return commands.pop() if commands else None

    return [event for event in supervisor.serve(SimpleNamespace(get=get)) if isinstance(event, Attempted)]


def run_of(*sizes, failures_seen=0, kernels=("k:run",), **fields):
    tasks = [Task(case=Case(m=m, n=1, k=1), kernels=kernels, **fields) for m in sizes]
    return RunTasks(slot=0, tasks=tasks, failures_seen=failures_seen)


def test_a_kernel_that_cannot_be_imported_fails_each_case_with_the_cause(write):
    kernels = find_kernels([write("k.py", "import no_such_package\ndef run(gemm): ...") + ":run"], runs_here=True)
    with closing(Supervisor(DeviceRequest(arch="cpu"), kernels, Settings(), ChildFactory())) as supervisor:
        supervisor.start()
        outcomes = [answers_to(supervisor, run_of(m, failures_seen=m - 1))[0].attempts[0].outcome for m in (1, 2)]
        write("no_such_package.py", "")
        (retried,) = answers_to(supervisor, run_of(1, failures_seen=2, in_new_process=True))[0].attempts
    assert retried.outcome.verdict == "mismatch"  # it ran, and did nothing
    assert [outcome.verdict for outcome in outcomes] == ["error", "error"]
    assert "could not be loaded: ModuleNotFoundError: No module named 'no_such_package'" in outcomes[1].reason


LEAKY = """
import os, sys, torch

sys.modules["__main__"]._MAX_GROWTH_BYTES = 2**27
KEPT = []

def run(gemm):
    if gemm.case.m == 3:
        KEPT.append(b"x" * 2**26)
    with open(f"pid-{gemm.case.m}", "w") as file:
        file.write(str(os.getpid()))
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
"""


def test_a_gpus_child_that_has_swollen_is_replaced_and_no_case_is_charged(write):
    kernels = find_kernels([write("k.py", LEAKY) + ":run"], runs_here=True)
    supervisor = Supervisor(
        DeviceRequest(arch="gfx942"), kernels, Settings(timing=None), ChildFactory(fake_gpus("gfx942"))
    )
    with closing(supervisor):
        supervisor.start()
        verdicts = {answer.attempts[0].outcome.verdict for answer in answers_to(supervisor, run_of(1, 2, 3, 4))}
    first, *others = (Path(f"pid-{m}").read_text() for m in (1, 2, 3, 4))
    assert (verdicts, [pid == first for pid in others]) == ({"passed"}, [True, True, False])


@pytest.mark.parametrize(("early", "kernel", "is_used"), [("k.py:run", "k:run", True), ("torch", "tunableop", False)])
def test_a_child_with_a_head_start_serves_only_a_kernel_that_needs_its_environment(early, kernel, is_used):
    with children_waiting(1, likely_build(early)):
        started = psutil.Process().children()
        with closing(unmasked_factory()) as factory, closing(factory.start(likely_build(kernel))) as child:
            assert (child.pid in {process.pid for process in started}) == is_used


TALKS = """
import ctypes, os, sys, torch
def run(gemm):
    print("running", gemm.case.m, flush=True)
    with open("ran", "a") as file:
        file.write(f"{gemm.case.m} ")
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    gemm.out.add_(gemm.case.m == 3 or os.environ.get("BROKEN") == "1")
    if gemm.case.m == 7:
        ctypes.string_at(0)
"""


def test_a_batch_ends_at_a_failure_and_a_crash_in_it_belongs_to_one_case(write):
    kernels = find_kernels([write("k.py", TALKS) + ":run"], runs_here=True)
    with closing(Supervisor(DeviceRequest(arch="cpu"), kernels, Settings(timing=None), ChildFactory())) as supervisor:
        supervisor.start()
        first, stale, second = (
            [answer.attempts[0] for answer in answers_to(supervisor, command)]
            for command in (run_of(1, 2, 3, 4), run_of(9), run_of(5, 6, 7, 8, failures_seen=1))
        )
    assert [one.outcome.verdict for one in first] == ["passed", "passed", "mismatch"]
    assert [one.outcome.verdict for one in (*stale, *second)] == ["passed", "passed", "crashed"]
    assert [one.case_id for one in second] == [Case(m=m, n=1, k=1).case_id for m in (5, 6, 7)]
    assert set(Path("ran").read_text().split()) == set("123567")
    assert second[-1].outcome.log.startswith("running 7\n")


QUIET_UNTIL_60 = """
import ctypes, torch
def run(gemm):
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    if gemm.case.m == 60:
        print("last words", flush=True)
        ctypes.string_at(0)
"""


@pytest.mark.slow
def test_answers_that_are_read_together_keep_their_cases_and_durations_before_a_crash(write):
    kernels = find_kernels([write("k.py", QUIET_UNTIL_60) + ":run"], runs_here=True)
    with closing(Supervisor(DeviceRequest(arch="cpu"), kernels, Settings(timing=None), ChildFactory())) as supervisor:
        supervisor.start()
        inbox, attempts = SimpleQueue(), []
        inbox.put(run_of(*range(1, 100)))
        for event in supervisor.serve(inbox):
            if isinstance(event, Attempted):
                attempts += event.attempts
                time.sleep(1.0 * (len(attempts) == 1))  # the child works ahead meanwhile
                if event.has_a_failure:
                    inbox.put(None)
    *passes, crash = attempts
    assert [one.case_id for one in attempts] == [Case(m=m, n=1, k=1).case_id for m in range(1, 61)]
    assert [one.outcome.validation.case for one in passes] == [f"f32 NN {m}x1x1" for m in range(1, 60)]
    assert min(one.duration_s for one in passes) > 100e-6  # reading an answer takes less
    assert (crash.outcome.verdict, crash.outcome.log[:11]) == ("crashed", "last words\n")


@pytest.mark.parametrize("kernels", [[], ["torch"]])
def test_the_default_kernel_takes_over_the_child_that_was_started_early(kernels):
    with head_start("local", ["cpu"], kernels, None):
        started = psutil.Process().children()
        with closing(unmasked_factory()) as factory, closing(factory.start(likely_build("torch"))) as child:
            assert child.pid in {process.pid for process in started}


def test_a_head_start_does_not_wait_for_pydantic():
    program = "import sys, farm.cli.main, farm.pool.head_start; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_each_build_of_a_kernel_has_its_own_python_and_environment(write):
    python = Path(write("python", f'#!/bin/sh\nMKL_BUILD=new exec {sys.executable} "$@"\n')).absolute()
    python.chmod(0o755)
    (plain,) = find_kernels([write("k.py", TALKS) + ":run"], runs_here=True)
    kernels = [plain.under(Build(name="new", python=str(python), environment={"BROKEN": "1"})), plain]
    with closing(Supervisor(DeviceRequest(arch="cpu"), kernels, Settings(timing=None), ChildFactory())) as supervisor:
        supervisor.start()
        (answer,) = answers_to(supervisor, run_of(1, kernels=["k:run@new", "k:run"]))
    assert [(one.kernel, one.outcome.verdict) for one in answer.attempts] == [
        ("k:run@new", "mismatch"),
        ("k:run", "passed"),
    ]
    assert [one.environment and one.environment.switches for one in answer.attempts] == [{"MKL_BUILD": "new"}, None]


def test_a_build_whose_python_has_another_farm_is_refused(write):
    write("site/sitecustomize.py", "import farm.base.version\nfarm.base.version.VERSION = '0.0.1'")
    build = Build(name="old", environment={"PYTHONPATH": os.pathsep.join(["site", *sys.path])})
    (torch_path,) = find_kernels([], runs_here=True)
    supervisor = Supervisor(DeviceRequest(arch="cpu"), [torch_path.under(build)], Settings(), ChildFactory())
    with closing(supervisor), pytest.raises(DeviceUnusable, match=r"has farm 0\.0\.1, and its supervisor has"):
        supervisor.start()
