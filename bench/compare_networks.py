"""Times whole networks in Sporkle and a peer, side by side; prints a Markdown table.

Needs what requirements.txt lists. docs/performance.md gives the method.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch.fx.experimental.optimization import fuse

import networks
import sporkle
from peers.cudnn import LAYOUTS, time_graph
from report import Timing, print_row

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Iterator[tuple[str, Timing, Timing]]

ROOT = Path(__file__).parents[1]
# These only catch a wrong or unwritten output.
ERROR_LIMITS = {"float32": 1e-4, "float16": 5e-2}
TURNS = 9
TURN_SECONDS = 0.3


class Job:
    """A network, an input, and its output in float64."""

    def __init__(self, name: str, batch: int, folder: Path) -> None:
        side = networks.NETWORKS[name][1]
        self.network = networks.build(name)
        self.path = folder / f"{name}.onnx"
        if not self.path.exists():
            networks.export(self.network, side, self.path, dynamo=False)
        self.x = torch.randn(batch, 3, side, side)
        place = "cuda" if torch.cuda.is_available() else "cpu"
        with torch.no_grad():
            wide = copy.deepcopy(self.network).to(place, torch.float64)
            self.expected = wide(self.x.to(place, torch.float64)).cpu().numpy()

    def error(self, output: Array, dtype: str) -> float:
        difference = output.reshape(self.expected.shape) - self.expected
        error = float(np.linalg.norm(difference) / np.linalg.norm(self.expected))
        if not error <= ERROR_LIMITS[dtype]:
            raise SystemExit(f"{self.path.stem}: a {dtype} output is wrong, by {error}")
        return error

    def call(self, device: str, dtype: str, tunes: bool) -> Callable[[], Array]:
        """Sporkle, from host to host."""
        model = sporkle.load(self.path, device, dtype=dtype)
        inputs = {"x": self.x.numpy()}
        if tunes:
            model.tune(inputs, seconds=float("inf"))
        return lambda: next(iter(model.run(inputs).values()))

    def in_turns(self, dtype: str, *calls: Callable[[], Array]) -> list[Timing]:
        """The first half of a turn lets clocks rise, and the other's threads go to sleep."""
        samples: list[list[float]] = [[] for _ in calls]
        errors = [0.0] * len(calls)
        for _ in range(TURNS):
            for index, call in enumerate(calls):
                times: list[float] = []
                while sum(times) < TURN_SECONDS or len(times) < 2:
                    start = time.perf_counter()
                    output = call()
                    times.append(time.perf_counter() - start)
                samples[index] += times[len(times) // 2 :]
                errors[index] = self.error(output, dtype)
        return [Timing(statistics.median(s) * 1e6, e) for s, e in zip(samples, errors, strict=True)]


def time_pytorch(job: Job, dtype: str, layout: torch.memory_format) -> Timing:
    network = fuse(copy.deepcopy(job.network)).to(
        "cuda", getattr(torch, dtype), memory_format=layout
    )
    x = job.x.to("cuda", getattr(torch, dtype), memory_format=layout)
    with torch.no_grad():
        microseconds, output = time_graph(lambda: network(x))
    return Timing(microseconds, job.error(output.double().cpu().numpy(), dtype))


def against_pytorch(job: Job, arguments: argparse.Namespace) -> Rows:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    command = [
        arguments.sporkle,
        "bench",
        job.path,
        "--device",
        arguments.device,
        "--json",
    ]
    for dtype in arguments.dtypes:
        peer = min(time_pytorch(job, dtype, layout) for layout in LAYOUTS)
        options = ["--dtype", dtype, "--shape", ",".join(map(str, job.x.shape))]
        options += ["--tune"] if arguments.tune else []
        [result] = json.loads(subprocess.check_output([*command, *options]))["results"]
        yield dtype, peer, Timing(result["median_us"], result["error"])


def ncnn_call(job: Job, dtype: str) -> Callable[[], Array]:
    import ncnn
    import pnnx

    stem = job.path.with_suffix("")
    if not stem.with_suffix(".ncnn.bin").exists():
        converter = [pnnx.EXEC_PATH, job.path.name, f"inputshape={list(job.x.shape)}", "fp16=0"]
        subprocess.run(converter, cwd=stem.parent, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    halves = dtype == "float16"
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = halves
    net.opt.use_fp16_arithmetic = False
    net.load_param(f"{stem}.ncnn.param")
    net.load_model(f"{stem}.ncnn.bin")
    if not net.opt.use_vulkan_compute:
        raise SystemExit("ncnn has no Vulkan device")
    image = job.x[0].numpy()

    def call() -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return np.array(extractor.extract("out0")[1])

    return call


def against_ncnn(job: Job, arguments: argparse.Namespace) -> Rows:
    if len(job.x) > 1:
        raise SystemExit("ncnn takes one image at a time")
    for dtype in arguments.dtypes:
        peer, own = job.in_turns(
            dtype, ncnn_call(job, dtype), job.call(arguments.device, dtype, arguments.tune)
        )
        yield dtype, peer, own


def against_onnxruntime(job: Job, arguments: argparse.Namespace) -> Rows:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["SPORKLE_THREADS"])
    session = onnxruntime.InferenceSession(job.path, options, ["CPUExecutionProvider"])
    inputs = {"x": job.x.numpy()}
    calls = lambda: session.run(None, inputs)[0], job.call("cpu", "float32", arguments.tune)
    peer, own = job.in_turns("float32", *calls)
    yield "float32", peer, own


PEERS = {"pytorch": against_pytorch, "ncnn": against_ncnn, "onnxruntime": against_onnxruntime}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--networks", nargs="+", default=["resnet50", "mobilenet_v2", "unet"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1])
    parser.add_argument("--dtypes", nargs="+", default=[*ERROR_LIMITS], choices=ERROR_LIMITS)
    parser.add_argument("--device", default="vulkan", help="Sporkle's name for the peer's GPU")
    parser.add_argument("--tune", action="store_true", help="tune Sporkle first")
    parser.add_argument("--sporkle", default=str(ROOT / "build/bin/sporkle"))
    arguments = parser.parse_args()
    os.environ.setdefault("SPORKLE_THREADS", str(len(os.sched_getaffinity(0))))

    print_row(["Network", "Batch", "Dtype", f"{arguments.peer}, µs", "Sporkle, µs", "Speed"])
    print("|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.networks:
            for batch in arguments.batches:
                job = Job(name, batch, Path(folder))
                for dtype, peer, own in PEERS[arguments.peer](job, arguments):
                    speed = peer.microseconds / own.microseconds
                    print_row([name, str(batch), dtype, str(peer), str(own), f"{speed:.2f}"])


if __name__ == "__main__":
    main()
