"""A short launch's time on a GPU is the device's. The GPU here is a queue, on a clock that only the test moves."""

from types import SimpleNamespace

import pytest
import torch

from farm.child.check.arena import Arena
from farm.child.check.operands import Operands
from farm.child.timing import clock as clocks
from farm.child.timing import timer as timing
from farm.child.timing.head_start import is_short
from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.record.settings import TimingSettings

HOST_S = 15e-6


class Queue:
    is_asynchronous, warm_up_s = True, 0.025

    def __init__(self, monkeypatch, device_s, *, kernel_waits=False, host_s_once_warm=HOST_S):
        self.now = self.idle_at = 0.0
        self.device_s, self.kernel_waits, self.host_s, self.later_host_s = (
            device_s,
            kernel_waits,
            HOST_S,
            host_s_once_warm,
        )
        self.holds_s, self.queued_during_other_work_s = [], []
        monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: self.now))

    def launch(self, gemm):
        self.now += self.host_s
        self.idle_at = self.mark() + self.device_s
        if self.kernel_waits:
            self.wait()

    def burst(self, gemms):
        def run():
            started = self.now
            for gemm in gemms:
                self.launch(gemm)
            return self.now - started

        return run

    def mark(self):
        return max(self.now, self.idle_at)

    def wait(self):
        self.now = self.mark()

    def seconds_between(self, start, end):
        return end - start

    def has_reached(self, mark):
        return self.now >= mark

    def hold(self, duration_s):
        self.holds_s.append(duration_s)
        self.idle_at = self.mark() + duration_s

    def time(self, *, in_bursts=False):
        operands = Operands.allocate(Problem(Case(m=8, n=8, k=8), "cpu"), torch.device("cpu"))
        timer = timing.Timer(self.launch, self, TimingSettings(rotating_mib=0), burst=self.burst if in_bursts else None)
        timer.queues_ahead = True
        timer.during_the_warm_up = lambda: self.queued_during_other_work_s.append(self.idle_at - self.now)
        rotation = timer.prepare(operands, Arena(), None)
        self.host_s, calls = self.later_host_s, len(self.queued_during_other_work_s)
        result = timer.run(rotation, lambda: None, lambda written: True)
        assert len(self.queued_during_other_work_s) == calls  # none comes during a timed launch
        return result


@pytest.mark.parametrize("in_bursts", [False, True])
@pytest.mark.parametrize("device_s", [2e-6, 7e-6, 14e-6, 16e-6, 29e-6, 200e-6])
def test_the_time_is_the_devices_however_slow_the_host_is(monkeypatch, device_s, in_bursts):
    result = Queue(monkeypatch, device_s).time(in_bursts=in_bursts)
    assert result.median_s == pytest.approx(device_s)
    assert (result.host_s, result.launch_bound, result.queued_ahead) == (pytest.approx(HOST_S), False, True)


def test_a_device_that_the_host_keeps_ahead_of_is_not_held_and_hides_the_hosts_other_work(monkeypatch):
    (queue := Queue(monkeypatch, 200e-6)).time()
    assert queue.holds_s == []
    assert min(queue.queued_during_other_work_s) > 0.0009


def test_a_host_that_slows_down_gets_a_longer_start(monkeypatch):
    result = Queue(monkeypatch, 4e-6, host_s_once_warm=3 * HOST_S).time()
    assert (result.median_s, result.launch_bound) == (pytest.approx(4e-6), False)


def test_a_kernel_that_waits_for_the_device_stays_launch_bound_and_is_not_charged_for_the_hold(monkeypatch):
    result = (queue := Queue(monkeypatch, 4e-6, kernel_waits=True)).time()
    assert (result.launch_bound, len(queue.holds_s)) == (True, 10)
    assert max(result.samples_s) == pytest.approx(HOST_S + 4e-6)


@pytest.mark.parametrize(
    ("size", "expected"), [((1024, 1024, 1024), True), ((4096,) * 3, False), ((2**14, 1, 2**14), False)]
)
def test_only_short_cases_are_timed_in_the_new_way(size, expected):
    assert is_short(Problem(Case(**dict(zip("mnk", size, strict=True)), dtype="bf16"), "sm90")) == expected


@pytest.mark.parametrize("elements_per_s", [2e10, 5e12])
def test_a_hold_lasts_as_long_as_was_asked_on_a_slow_gpu_and_a_fast_one(monkeypatch, elements_per_s):
    queue, clock = Queue(monkeypatch, 0), clocks.GpuClock()
    clock.mark, clock.wait, clock.seconds_between = queue.mark, queue.wait, queue.seconds_between
    clock._sum = lambda elements: queue.hold(5e-6 + elements / elements_per_s)
    clock.hold(0.001)
    assert queue.holds_s[-1] == pytest.approx(0.001, rel=0.02)
    assert sum(queue.holds_s) < 0.02
