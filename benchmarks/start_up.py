"""Measures how long farm takes to get going, compared with importing torch.

    python -m benchmarks.start_up

The commands take turns, and each figure is the median of seven rounds. `python -c "import torch"` and `farm --help` are
timed as whole processes. A run of `smoke` is timed from its start until its journal has a result, which is that of the
suite's largest case, checked and timed. Every run has a new folder, and is then interrupted.
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.pairs import FARM, timed, verdict

ROUNDS = 7
TARGET = 1.3


def first_result_s():
    with tempfile.TemporaryDirectory() as folder:
        journal, started = Path(folder, "run", "journal.jsonl"), time.perf_counter()
        command = [FARM, "submit", "--suite", "smoke", "--out", "run"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
            while not (journal.exists() and b'"event":"attempted"' in journal.read_bytes()):
                assert run.poll() is None, run.stdout.read()
                time.sleep(0.01)
            elapsed_s = time.perf_counter() - started
            run.send_signal(signal.SIGTERM)
            run.communicate()
    return elapsed_s


def first_result():
    rounds = [(first_result_s(), timed(sys.executable, "-c", "import torch", cwd=None)) for _ in range(ROUNDS)]
    ours_s, torch_s = map(median, zip(*rounds, strict=True))
    figures = f"{ours_s:.2f} s, against {torch_s:.2f} s to import torch: {ours_s / torch_s:.2f} times as long"
    verdict("farm submit --suite smoke, to its first result", figures, f"{TARGET} times", ours_s <= TARGET * torch_s)


def main():
    first_result()
    help_s = median(timed(FARM, "--help", cwd=None) for _ in range(ROUNDS))
    verdict("farm --help", f"{help_s:.2f} s", "0.3 s", help_s <= 0.3)


if __name__ == "__main__":
    main()
