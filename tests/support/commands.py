"""Runs farm as its users do, and watches the processes that it starts."""

import contextlib
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil
from click.testing import CliRunner

from farm.cli.main import main

BIN = Path(sys.executable).parent
KERNELS = Path(__file__).with_name("kernels.py")
FIXTURES = Path(__file__).parent.parent / "fixtures"
_MARK = "FARM_TEST_MARK"


def invoke(*arguments):
    """In this process, for commands that start no child."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def fake_gpus(*archs):
    """An environment in which torch sees these GPUs."""
    folders = [str(Path(__file__).with_name("fake_gpu")), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(folders), "FAKE_GPUS": ",".join(archs)}


class Started:
    """A command, and through a mark in the environment, everything that descends from it."""

    def __init__(self, *command, env=None, cwd=None):
        self._mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [str(word) for word in command],
            # Ray's workers overwrite their environment with their title, unless told not to.
            env={**os.environ, **(env or {}), _MARK: self._mark, "SPT_NOENV": "1"},
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, timeout_s=240):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=timeout_s)
        except subprocess.TimeoutExpired:
            self.kill_all()
            raise
        self.exit_code = self.process.returncode
        self.output = self.stdout + self.stderr
        return self

    def survivors(self):
        marked = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == self._mark:
                    marked.append(process)
        return marked

    def kill_all(self):
        for process in self.survivors():
            with contextlib.suppress(psutil.Error):
                process.kill()


def start_farm(*arguments, **options):
    return Started(BIN / "farm", *arguments, **options)


def run_farm(*arguments, **options):
    return start_farm(*arguments, **options).finish()


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def read_summary(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads((Path(folder) / "summary.json").read_text(), parse_constant=refuse)


def verdicts_by_name(summary):
    return {result["name"]: result["verdict"] for result in summary["results"]}


def journal_has(folder, event, times=1):
    journal = Path(folder) / "journal.jsonl"
    return journal.exists() and journal.read_text().count(f'"event":"{event}"') >= times
