import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.webhook import Webhook

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Two test workers share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["FARM_EXPLAIN_BUDGET"] = "0"  # a test of findings asks for them, and the others need not wait
for name in (
    "FARM_ADDRESS",
    "RAY_ADDRESS",
    "FARM_PUSHGATEWAY",
    "FARM_RUNS_DIR",
    "FARM_HOST",
    "FARM_NOTIFY",
    "FARM_REPORT_URL",
):
    os.environ.pop(name, None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI must skip nothing: {report.longrepr}"
    return report


def _folder_from(variable):
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"set {variable} to run this (docs/development.md)")
    return Path(folder)


@pytest.fixture
def corpus():
    return _folder_from("FARM_TEST_CORPUS")


@pytest.fixture
def kuberay_crds():
    return _folder_from("FARM_TEST_KUBERAY_CRDS")


@pytest.fixture
def webhook():
    """A server on loopback that collects the messages of `--notify webhook.url`."""
    with Webhook() as server:
        yield server


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the test's own working folder."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_file
