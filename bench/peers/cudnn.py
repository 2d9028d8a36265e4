"""cuDNN through PyTorch: autotuned, in both layouts, and replayed from a graph."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from . import Runs, Window

Outputs = tuple[torch.Tensor, ...]

WARM_UP_MS = 100
SAMPLES = 15
# As in Sporkle's own batches, so that the gap between two replays weighs the same on both sides.
GRAPH_MICROSECONDS = 2000
MOST_RUNS = 256
LAYOUTS = [torch.contiguous_format, torch.channels_last]


def replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # Keeps the device busy while the timed replay is launched.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def capture(call: Callable[[], Outputs], runs: int) -> tuple[torch.cuda.CUDAGraph, Outputs]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(runs - 1):
            call()
        outputs = call()
    return graph, outputs


def time_graph(call: Callable[[], Outputs]) -> tuple[float, Outputs]:
    """Microseconds per call, replayed from a graph, and what the replays wrote."""
    call()  # Autotunes.
    torch.cuda.synchronize()
    single, _ = capture(call, 1)
    runs = min(MOST_RUNS, max(1, int(GRAPH_MICROSECONDS / 1000 / replay_ms(single))))
    graph, outputs = capture(call, runs)
    for output in outputs:
        output.fill_(torch.nan)

    warmed = 0.0
    while warmed < WARM_UP_MS:
        warmed += 2 * replay_ms(graph)
    return statistics.median(replay_ms(graph) for _ in range(SAMPLES)) * 1000 / runs, outputs


def convolved(window: Window, x: torch.Tensor, w: torch.Tensor) -> Outputs:
    return (window.convolve(x, w),)


@dataclass
class Cudnn:
    dtype: torch.dtype
    error_limit: float
    allows_tf32: bool = False

    def describe(self) -> str:
        if not torch.cuda.is_available():
            raise SystemExit("PyTorch has no CUDA device; choose other --peers")
        return f"cuDNN {torch.backends.cudnn.version()} on {torch.cuda.get_device_name()}"

    def runs(self, window: Window, x: torch.Tensor, w: torch.Tensor) -> Runs:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = self.allows_tf32
        for layout in LAYOUTS:
            operands = (operand.to(memory_format=layout) for operand in (x, w))
            microseconds, [output] = time_graph(partial(convolved, window, *operands))
            yield microseconds, output
