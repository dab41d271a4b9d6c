"""Judges the output of one launch."""

import numpy as np

from farm.model.gemm import Numerics
from farm.model.validation import ValidationReport
from farm.validate.host_reference import host_blocks
from farm.validate.operands import Operands
from farm.validate.sample import choose_sample
from farm.validate.tally import Tally


def check_output(operands: Operands, numerics: Numerics, budget: int, seed: int) -> ValidationReport:
    sample = choose_sample(operands.problem.case, budget, np.random.default_rng(seed))
    tally = Tally()
    for block in host_blocks(operands, sample, numerics):
        tally.add(block)
    reason = f"{tally.wrong:,} of {tally.checked:,} checked elements are wrong; {tally.worst}"
    return ValidationReport(
        passed=not tally.wrong,
        reason=reason if tally.wrong else None,
        elements_checked=tally.checked,
        elements_wrong=tally.wrong,
        error_over_bound=tally.error_over_bound,
        worst=tally.worst,
    )
