from types import SimpleNamespace

import pytest
import torch

from farm.device import timing
from farm.device.clock import HostClock
from farm.device.inputs import fill_inputs
from farm.model.case import Case
from farm.model.problem import Problem
from farm.model.settings import TimingSettings
from farm.validate.arena import Arena
from farm.validate.operands import Operands


class Bench(HostClock):
    """A kernel that takes a set time, on a clock that only it moves."""

    def __init__(self, monkeypatch, launch_s):
        self.now, self.launch_s, self.gemms = 0.0, launch_s, []
        monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=self.mark))
        self.operands = Operands.allocate(Problem(Case(m=64, n=64, k=63), "cpu"), torch.device("cpu"))
        fill_inputs(self.operands, seed=1)

    def mark(self):
        return self.now

    def launch(self, gemm):
        self.now += self.launch_s(len(self.gemms))
        self.gemms.append(gemm)

    def time(self, **settings):
        return timing.time_kernel(self.launch, self.operands, TimingSettings(**settings), self, Arena())[0]


def test_the_median_ignores_warm_up_and_outliers(monkeypatch):
    bench = Bench(monkeypatch, lambda launch: 0.02 if launch == 0 or launch % 7 == 0 else 0.002)
    result = bench.time(samples=9, rotating_mib=0)
    assert (len(result.samples_s), result.median_s) == (9, pytest.approx(0.002))
    assert max(result.samples_s) == pytest.approx(0.02)


def test_short_launches_are_timed_in_blocks(monkeypatch):
    result = Bench(monkeypatch, lambda launch: 1.05e-4).time(rotating_mib=0)
    assert (result.launches_per_sample, result.median_s) == (10, pytest.approx(1.05e-4))


@pytest.mark.parametrize(("launch_s", "launches"), [(0.3, 3), (5.0, 1)])
def test_the_budget_cuts_the_samples_but_leaves_one(monkeypatch, launch_s, launches):
    bench = Bench(monkeypatch, lambda launch: launch_s)
    assert bench.time(samples=100, budget_s=1, rotating_mib=0).median_s == pytest.approx(launch_s)
    assert len(bench.gemms) == launches


def test_launches_rotate_through_aligned_copies_of_the_inputs(monkeypatch):
    bench = Bench(monkeypatch, lambda launch: 0.002)
    result = bench.time(samples=60, rotating_mib=1)
    timed = bench.gemms[-60:]
    assert 2**20 <= result.rotating_bytes < 1.1 * 2**20
    for side in ("lhs", "rhs", "out"):
        addresses = [getattr(gemm, side).data_ptr() for gemm in timed]
        assert len(set(addresses[:22])) == 22
        assert addresses[22] == addresses[0]
        assert len({address % 256 for address in addresses}) == 1
    assert all(torch.equal(g.lhs, bench.gemms[0].lhs) and torch.equal(g.rhs, bench.gemms[0].rhs) for g in timed)
