"""Times Sporkle and its peers in turns on a suite; prints Markdown tables of times and speeds.

Needs what requirements.txt lists. docs/performance.md gives the method.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch

from peers import Layer, Peer, Window
from peers.cudnn import Cudnn
from peers.ggml import Ggml
from peers.onnxruntime import OnnxRuntime
from report import Speeds, Timing, print_headings, print_row, print_speeds, save_chart

ROOT = Path(__file__).parents[1]
# Sporkle's modes, and their options.
MODES = {
    "strict": [],
    "fast": ["--precision", "fast"],
    "float16": ["--dtype", "float16"],
    "opengl": [],
}
# Each is reported if both sides are in the run.
COMPARISONS = [
    ("strict", "cuDNN float32"),
    ("fast", "cuDNN float32"),
    ("float16", "cuDNN float16"),
    ("strict", "cuDNN tf32"),
    ("fast", "cuDNN tf32"),
    ("strict", "ggml float32"),
    ("float16", "ggml float16"),
    ("strict", "ONNX Runtime"),
    ("opengl", "strict"),
]


def chosen_peers(arguments: argparse.Namespace) -> dict[str, Peer]:
    peers: dict[str, Peer] = {}
    if "cudnn" in arguments.peers:
        peers["cuDNN float32"] = Cudnn(torch.float32, 5e-5)
        peers["cuDNN tf32"] = Cudnn(torch.float32, 1e-3, allows_tf32=True)
        peers["cuDNN float16"] = Cudnn(torch.float16, 3e-3)
    if "ggml" in arguments.peers:
        peers["ggml float32"] = Ggml(arguments.ggml, torch.float32, 5e-5)
        peers["ggml float16"] = Ggml(arguments.ggml, torch.float16, 5e-2)
    if "onnxruntime" in arguments.peers:
        threads = os.environ.setdefault("SPORKLE_THREADS", str(len(os.sched_getaffinity(0))))
        peers["ONNX Runtime"] = OnnxRuntime(int(threads))
    return peers


def time_peer(layer: Layer, name: str, peer: Peer, faults: list[str]) -> Timing | None:
    """The fastest of its ways to run the layer, if any gives the right output."""
    place = "cuda" if torch.cuda.is_available() else "cpu"
    x, w = (torch.randn(layer[key], device=place, dtype=peer.dtype) for key in ["input", "weights"])
    window = Window.of(layer)
    runs = list(peer.runs(window, x, w))
    expected = window.convolve(x.double(), w.double())
    timings = []
    for microseconds, output in runs:
        difference = output.to(place).reshape(expected.shape) - expected
        error = float(difference.norm() / expected.norm())
        if error <= peer.error_limit:
            timings.append(Timing(microseconds, error))
        else:
            faults.append(f"{layer['name']}: an output of {name} is wrong, by {error:.0e}")
    return min(timings, default=None)


def time_sporkle(layer: Layer, mode: str, arguments: argparse.Namespace) -> Timing:
    device = "opengl" if mode == "opengl" else arguments.device
    with tempfile.NamedTemporaryFile("w", suffix=".json") as suite:
        json.dump([layer], suite)
        suite.flush()
        command = [arguments.sporkle, "bench", suite.name, "--device", device, "--tune", "--json"]
        output = subprocess.check_output([*command, "--layout", arguments.layout, *MODES[mode]])
    [result] = json.loads(output)["results"]
    return Timing(result["median_us"], result["error"], result["algorithm"] == "winograd")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--batch", type=int, help="replaces each layer's batch size")
    parser.add_argument("--layout", default="nchw", choices=["nchw", "nhwc"], help="Sporkle's")
    parser.add_argument("--modes", nargs="+", default=["strict"], choices=MODES)
    parser.add_argument(
        "--peers", nargs="*", default=["cudnn"], choices=["cudnn", "ggml", "onnxruntime"]
    )
    parser.add_argument("--device", default="vulkan", help="Sporkle's name for the peers' device")
    parser.add_argument("--chart", type=Path, help="where to draw the speeds, as SVG or PNG")
    parser.add_argument("--sporkle", default=str(ROOT / "build/bin/sporkle"))
    parser.add_argument("--ggml", type=Path, default=ROOT / ".env/ggml/lib", help="its libraries")
    arguments = parser.parse_args()
    if "opengl" in arguments.modes and "strict" not in arguments.modes:
        parser.error("opengl is compared with strict, so it needs that mode too")
    if "onnxruntime" in arguments.peers and arguments.device != "cpu":
        parser.error("ONNX Runtime runs on the CPU, so it needs --device cpu")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    layers: list[Layer] = json.loads(arguments.suite.read_text(encoding="utf-8-sig"))
    if any(layer.get("bias") or layer.get("activation") for layer in layers):
        raise SystemExit("this compares plain convolutions, with no bias or activation")
    peers = chosen_peers(arguments)
    batch = f", batch {arguments.batch}" if arguments.batch else ""
    title = f"{arguments.suite.stem}{batch}, Sporkle on {arguments.layout.upper()}"
    print(
        "; ".join([title, *dict.fromkeys(peer.describe() for peer in peers.values())]), end="\n\n"
    )

    print_headings([*peers, *arguments.modes])
    speeds: Speeds = {f"{own} / {other}": {} for own, other in COMPARISONS}
    faults: list[str] = []
    for layer in layers:
        layer["input"][0] = arguments.batch or layer["input"][0]
        times = {name: time_peer(layer, name, peer, faults) for name, peer in peers.items()}
        times |= {mode: time_sporkle(layer, mode, arguments) for mode in arguments.modes}
        print_row([layer["name"], *(str(timing or "") for timing in times.values())])
        for own, other in COMPARISONS:
            if (ours := times.get(own)) and (theirs := times.get(other)):
                speeds[f"{own} / {other}"][layer["name"]] = theirs.microseconds / ours.microseconds

    speeds = {comparison: column for comparison, column in speeds.items() if column}
    print()
    print_speeds([layer["name"] for layer in layers], speeds)
    if arguments.chart:
        save_chart(arguments.chart, title, speeds)
    if faults:
        raise SystemExit("\n".join(["These runs of the peers were left out:", *faults]))


if __name__ == "__main__":
    main()
