"""A real model gives the same cases in a capture and in a trace, with the flops that PyTorch counts."""

import pytest

from benchmarks.real_model import flops_by_operator, three_ways


@pytest.mark.slow
def test_distilgpt2_is_captured_as_it_is_traced_and_counted(tmp_path):
    captured, traced, counted = three_ways("random", tmp_path)
    assert (len(captured), sum(captured.values())) == (19, 111)
    assert captured == traced
    assert flops_by_operator(captured) == counted
