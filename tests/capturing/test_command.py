"""Runs real programs under `farm capture`. Those that import torch are slow."""

import os
import signal
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.support.captures import calls_by_label
from tests.support.clusters import require_no_network
from tests.support.commands import BIN, invoke, read_summary, run_farm, start_farm, wait_until
from tests.support.suites import load

slow = pytest.mark.slow
PREAMBLE = "import os, sys, time, torch\ndef mm(m): return torch.ones(2, 3) @ torch.ones(3, m)\n"


def capture(program, *command, **options):
    Path("train.py").write_text(program)
    return run_farm("capture", "-o", "model.yaml", "--", *(command or (sys.executable, "train.py")), **options)


def calls_by_m():
    return {entry.case.m: entry.hints.calls for entry in load("model.yaml").entries}


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("farm-capture-*"))


def test_a_program_without_torch_runs_as_ever_with_its_own_sitecustomize_and_leaves_no_suite(write):
    write("own/sitecustomize.py", "mark = 'mine'")
    program = "import sys, sitecustomize; print(sitecustomize.mark, 'torch' in sys.modules, sys.argv[1:], sys.path)"
    env = {"PYTHONPATH": os.pathsep.join([str(Path("own").absolute()), os.environ.get("PYTHONPATH", "/none")])}
    command = (sys.executable, "train.py", "-o", "--help")
    done = capture(program, *command, env=env)
    assert done.stdout.startswith("mine False ['-o', '--help']")
    assert done.stdout == subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout
    assert done.stderr == "farm: model.yaml is not written, because no process that farm watched imported torch\n"
    assert (done.exit_code, Path("model.yaml").exists()) == (3, False)


def test_a_failure_keeps_its_exit_code_even_if_there_is_no_suite():
    done = capture("", "sh", "-c", "exit 7")
    assert done.exit_code == 7
    assert "the hook started in no Python process" in done.stderr


@pytest.mark.parametrize(
    ("out", "program", "words"),
    [
        ("mine.yaml", "touch", "mine.yaml exists already"),
        ("no/model.yaml", "touch", "cannot write no/model.yaml: No such file"),
        ("model.yaml", "./absent", "cannot run ./absent: No such file"),
        ("model.yaml", "train.py", "as in `-- python train.py`"),
    ],
)
def test_bad_usage_starts_nothing(write, out, program, words):
    write("mine.yaml", "mine")
    done = invoke("capture", "-o", out, program, "ran")
    assert (done.exit_code, words in done.stderr) == (2, True)
    assert sorted(path.name for path in Path().iterdir()) == ["mine.yaml", "tmp"]
    assert Path("mine.yaml").read_text() == "mine"


COUNTS_SIGNALS = """
import pathlib, signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
pathlib.Path("ready").touch()
while not seen: time.sleep(0.01)
time.sleep(0.6)
sys.exit(40 + len(seen))
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_program_gets_a_signal_once_whether_it_went_to_farm_or_to_the_group(send):
    command = ["setsid", BIN / "farm", "capture", "-o", "model.yaml", sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as farm:
        wait_until(Path("ready").exists)
        send(farm.pid, signal.SIGINT)
    assert farm.returncode == 41


@slow
def test_from_a_model_to_a_verdict_in_two_commands():
    program = "import torch\nprint(torch.nn.Linear(64, 32)(torch.ones(16, 64)).square().sum().backward())"
    done = capture(program)
    assert (done.exit_code, done.stdout, done.stderr) == (
        0,
        "None\n",
        "farm: wrote 2 cases for 2 calls to model.yaml\n",
    )
    done = run_farm("submit", "--suite", "model.yaml", "--arch", "cpu", "--out", "run")
    assert (done.exit_code, "Workload on cpu with torch" in done.stdout) == (0, True)
    (workload,) = read_summary("run")["workload"]
    assert {one["title"].partition(":")[0] for one in workload["costliest"]} == {"Linear", "Linear backward"}


@slow
@pytest.mark.parametrize(
    ("ending", "exit_code"), [("raise ValueError", 1), ("os._exit(9)", 9), ("os.kill(os.getpid(), 9)", 137)]
)
def test_no_ending_loses_a_call(ending, exit_code):
    done = capture(f"{PREAMBLE}os.chdir('/')\nfor m in [*range(1, 300), 5]: mm(m)\n{ending}")
    assert done.exit_code == exit_code
    assert calls_by_m() == dict.fromkeys(range(1, 300), 1) | {5: 2}


@slow
def test_a_program_that_is_told_to_stop_leaves_its_suite():
    program = f"{PREAMBLE}mm(5)\nopen('ready', 'w')\ntime.sleep(100)"
    farm = start_farm("capture", "-o", "model.yaml", sys.executable, "-c", program)
    wait_until(Path("ready").exists)
    farm.process.terminate()
    assert (farm.finish().exit_code, calls_by_m(), farm.survivors()) == (143, {5: 1}, [])


CHILDREN = """
import farm, multiprocessing, subprocess
class Data(torch.utils.data.Dataset):
    def __len__(self): return 6
    def __getitem__(self, index): return mm(2), mm(1)
if __name__ == "__main__":
    mm(1)
    list(torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context="fork"))
    with farm.capture("block.yaml"):
        mm(3)
        for method in ("spawn", "fork"):
            child = multiprocessing.get_context(method).Process(target=mm, args=(4,))
            child.start(), child.join()
    subprocess.run([sys.executable, "-I", "-c", "import torch, time; time.sleep(2)", "hidden.py"])
    mm(1)
"""


@slow
def test_forks_workers_and_a_block_inside_count_nothing_twice_and_a_child_without_the_hook_is_named():
    done = capture(PREAMBLE + CHILDREN)
    assert (done.exit_code, calls_by_m()) == (0, {1: 8, 2: 6, 3: 1, 4: 2})
    assert calls_by_label(load("block.yaml")) == {"f32 NN 3x2x3": 1, "f32 NN 4x2x3": 2}
    (note,) = (line for line in done.stderr.splitlines() if line.startswith("note:"))
    assert "hidden.py, which loaded torch without the hook" in note


RANKS = """
from torch.distributed import device_mesh, tensor
torch.distributed.init_process_group("gloo", init_method="file://" + os.path.abspath("store"),
                                     rank=int(os.environ["RANK"]), world_size=2)
mesh = device_mesh.init_device_mesh("cpu", (2,))
weights = tensor.distribute_tensor(torch.ones(3, 20), mesh, [tensor.Shard(1)])
tensor.distribute_tensor(torch.ones(2, 3), mesh, [tensor.Replicate()]) @ weights
mm(1 + int(os.environ["RANK"]))
torch.distributed.destroy_process_group()
"""


@slow
def test_the_ranks_of_torchrun_add_up_and_a_sharded_gemm_has_the_size_of_its_shard():
    require_no_network()  # its store listens on every interface
    torchrun = (BIN / "torchrun", "--nproc-per-node=2")
    done = capture(PREAMBLE + RANKS, *torchrun, "--master-addr=127.0.0.1", "train.py", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.exit_code == 0, done.output
    assert (calls_by_m(), "note:" in done.stderr) == ({1: 1, 2: 1, 10: 2}, False)


COMPILES = """
from torch._dynamo.utils import counters
@torch.library.custom_op("mine::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor: return 2 * x
double.register_fake(torch.empty_like)
def eager(x):
    return torch.ops.mine.double(x @ torch.ones(7, 7))
torch._dynamo.eval_frame.skip_code(eager.__code__)  # Dynamo still looks at the frames that it calls
layer = torch.nn.Linear(3, 7)
whole = torch.compile(lambda x: layer(x).square().sum(), fullgraph=True)
for _ in range(3):
    whole(torch.ones(2, 3)).backward()
torch.compile(eager, backend="eager")(torch.ones(2, 7))
import contextlib, triton
@triton.jit
def my_kernel(): pass
with contextlib.suppress(RuntimeError):  # there may be no GPU to launch it on
    my_kernel[1,]()
print({name: dict(counters[name]) for name in ("frames", "stats", "graph_break")})
"""


@slow
def test_a_program_compiles_as_without_a_capture_and_only_its_real_calls_count():
    done = capture(PREAMBLE + COMPILES)
    assert done.exit_code == 0, done.output
    assert done.stdout == subprocess.run([sys.executable, "train.py"], capture_output=True, text=True).stdout
    assert calls_by_label(load("model.yaml")) == {"f32 TN 7x2x3 bias": 3, "f32 NT 3x7x2": 3, "f32 NN 7x2x7": 1}
    assert "torch.compile generated itself (6 calls of a compiled graph)" in done.stderr
    assert "(1 call of mine::double)" in done.stderr
    assert "Triton kernels (1 call of my_kernel)" in done.stderr


@slow
def test_the_program_may_have_another_python_with_torch_and_nothing_of_farm():
    venv.create("other")
    (packages,) = Path("other").glob("lib/*/site-packages")
    for name in ("torch", "typing_extensions"):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (packages / top).symlink_to(installed.locate_file(top))
    program = f"{PREAMBLE}import importlib.util\nassert not importlib.util.find_spec('pydantic')\nmm(5)"
    done = capture(program + "\nassert 'farm' not in sys.modules", "other/bin/python", "train.py")
    assert done.exit_code == 0, done.output
    assert (calls_by_m(), "note:" in done.stderr) == ({5: 1}, False)
