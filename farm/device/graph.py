"""Graph replay: a GPU's time for a launch with the host taken out. It is a measure of its own, kept apart."""

from statistics import median

import torch

from farm.device.clock import Clock
from farm.device.rotation import Rotation
from farm.model.gemm import Kernel

_REPLAYS = 5


def replay_s(launch: Kernel, rotation: Rotation, launches: int, clock: Clock) -> float:
    """Raises where the kernel cannot be captured, as when it waits for the device."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    rotation.evict()
    gemms = rotation.take(launches)
    clock.wait()
    # A BLAS makes a handle for each stream at its first call there, and cannot do that during a capture.
    with torch.cuda.stream(stream):
        launch(gemms[0])
    clock.wait()
    with torch.cuda.graph(graph, stream=stream):
        for gemm in gemms:
            launch(gemm)
    marks = []
    for _ in range(1 + _REPLAYS):
        rotation.evict()
        start = clock.mark()
        graph.replay()
        marks.append((start, clock.mark()))
    clock.wait()
    return median(clock.seconds_between(*pair) for pair in marks[1:]) / len(gemms)  # the first uploads the graph
