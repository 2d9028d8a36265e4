"""Times Sporkle's strict float32 and cuDNN side by side on a suite; prints a Markdown table.

Needs PyTorch with CUDA. docs/performance.md gives the method.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch

Layer = dict[str, Any]

ROOT = Path(__file__).parents[1]
WARM_UP_MS = 100
SAMPLES = 15
ERROR_LIMITS = {"float32": 5e-5, "tf32": 1e-3}  # Only to catch a wrong or unwritten output.


def convolve(layer: Layer, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    options = [layer.get("stride", 1), layer.get("pad", 0), layer.get("dilation", 1)]
    return torch.nn.functional.conv2d(x, w, None, *options, layer.get("groups", 1))


def replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # Keeps the device busy while the timed replay is launched.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def time_cudnn(layer: Layer, x: torch.Tensor, w: torch.Tensor, mode: str) -> tuple[float, float]:
    """Microseconds and error, in the layout that the tensors have."""
    runs = 20
    torch.backends.cudnn.allow_tf32 = mode == "tf32"
    convolve(layer, x, w)  # Autotunes.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(runs - 1):
            convolve(layer, x, w)
        output = convolve(layer, x, w)
    output.fill_(torch.nan)

    warmed = 0.0
    while warmed < WARM_UP_MS:
        warmed += 2 * replay_ms(graph)
    microseconds = statistics.median(replay_ms(graph) for _ in range(SAMPLES)) * 1000 / runs

    expected = convolve(layer, x.double(), w.double())
    error = float((output - expected).norm() / expected.norm())
    if not error <= ERROR_LIMITS[mode]:
        raise SystemExit(f"{layer['name']}: cuDNN's {mode} output is wrong, by {error}")
    return microseconds, error


def best_cudnn(layer: Layer, mode: str) -> tuple[float, float]:
    x, w = (torch.randn(layer[operand], device="cuda") for operand in ["input", "weights"])
    return min(
        time_cudnn(layer, x.to(memory_format=layout), w.to(memory_format=layout), mode)
        for layout in [torch.contiguous_format, torch.channels_last]
    )


def time_sporkle(layer: Layer, command: str, device: str) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as suite:
        json.dump([layer], suite)
        suite.flush()
        arguments = [command, "bench", suite.name, "--device", device, "--tune", "--json"]
        [result] = json.loads(subprocess.check_output(arguments))["results"]
    return result["median_us"], result["error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--batch", type=int, help="replaces each layer's batch size")
    parser.add_argument("--device", default="vulkan", help="Sporkle's name for CUDA's device")
    parser.add_argument("--sporkle", default=str(ROOT / "build/bin/sporkle"))
    arguments = parser.parse_args()
    layers: list[Layer] = json.loads(arguments.suite.read_text(encoding="utf-8-sig"))
    if any(layer.get("bias") or layer.get("activation") for layer in layers):
        parser.error("this compares plain convolutions, with no bias or activation")

    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}; cuDNN {torch.backends.cudnn.version()}\n")
    print("| Layer | Sporkle, µs | Error | cuDNN, µs | Error | Speed | TF32, µs | Speed |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    speeds = []
    for layer in layers:
        layer["input"][0] = arguments.batch or layer["input"][0]
        ours, our_error = time_sporkle(layer, arguments.sporkle, arguments.device)
        theirs, their_error = best_cudnn(layer, "float32")
        tf32, _ = best_cudnn(layer, "tf32")
        speeds.append((theirs / ours, tf32 / ours))
        print(
            f"| {layer['name']} | {ours:.1f} | {our_error:.0e} | {theirs:.1f} | {their_error:.0e} "
            f"| {theirs / ours:.2f} | {tf32:.1f} | {tf32 / ours:.2f} |",
            flush=True,
        )
    means = [statistics.geometric_mean(column) for column in zip(*speeds, strict=True)]
    print(f"| **Geometric mean** | | | | | **{means[0]:.2f}** | | **{means[1]:.2f}** |")


if __name__ == "__main__":
    main()
