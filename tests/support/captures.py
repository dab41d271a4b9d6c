"""Captures and traces PyTorch calls in the test's own process."""

import torch

import farm
from tests.support.suites import load


def calls_by_label(suite):
    return {entry.case.label: entry.hints.calls for entry in suite.entries_for(None).values()}


def captured(work, folder):
    """Return the suite that a capture of `work()` writes, with the comments of its file as its notices."""
    path = folder / "captured.yaml"
    path.unlink(missing_ok=True)
    with farm.capture(path):
        work()
    suite = load(path)
    suite.notices += [line[2:] for line in path.read_text().splitlines() if line.startswith("# ")]
    return suite


def trace_of(work, path, record_shapes=True):
    with torch.profiler.profile(record_shapes=record_shapes) as profiler:
        work()
    profiler.export_chrome_trace(str(path))
    return path


def traced(work, folder):
    return load(trace_of(work, folder / "trace.json"))
