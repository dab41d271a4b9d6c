"""Holds what the checks of a case can work out on the host alone, before any memory is allocated.

Each part is made when the `Checker` first asks for it, unless the executor has had it made ahead.
"""

from farm.base.cached import cached_property
from farm.child.check.planting import Planting, probes_for
from farm.child.check.sample import Sample, choose_sample
from farm.gemm.problem import Problem
from farm.record.settings import CheckSettings


class Preparation:
    def __init__(self, problem: Problem, settings: CheckSettings, seed: int) -> None:
        self.problem, self.settings, self.seed = problem, settings, seed

    @cached_property
    def plantings(self) -> list[Planting]:
        return [Planting(self.problem, self.seed, kind) for kind in probes_for(self.problem)]

    @cached_property
    def sample(self) -> Sample:
        return choose_sample(self.problem.case, self.settings.max_elements_to_check, self.seed)
