"""Times whole networks in Sporkle and its peers, side by side; prints a line of JSON for each batch.

Each network has a process. They export and compile together, and are then timed one at a time.
Needs what requirements.txt lists. docs/performance.md gives the method, and networks_table.py the tables.
"""

import argparse
import collections
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import nn

import sporkle
from peers import pytorch, runtimes
from peers.runtimes import Array, HostCall
from workloads import WORKLOADS

Figures: TypeAlias = dict[str, Any]
Timer: TypeAlias = Callable[[], Figures]
Result = TypeVar("Result")

ROOT = Path(__file__).parents[1]
MODES: dict[str, Figures] = {
    "strict": {},
    "fast": {"precision": "fast"},
    "float16": {"dtype": "float16"},
}
# These only catch a peer's wrong or unwritten output.
ERROR_LIMITS = {"float32": 1e-4, "tf32": 2e-2, "float16": 5e-2}
HOST_SECONDS = 0.4


def kind_of(step: sporkle.ModelStep) -> str:
    """Its first words, with no sizes. An elementwise step is a list of functions."""
    if step.algorithm == "depthwise":
        return "depthwise"
    kinds = r"conv|matmul|attention|softmax|norm|pool|resample|gather|copy"
    found = re.search(rf"\b({kinds})\b", step.operation)
    return found[1] if found else "reduction" if " of " in step.operation else "elementwise"


class Job:
    """A network, its inputs, and its outputs in float64. Each method prepares a Timer.

    All the jobs share one device, so only what is slow to make stays there until it is timed.
    """

    def __init__(self, name: str, network: nn.Module, path: Path, batch: int) -> None:
        self.name, self.network, self.path, self.batch = name, network, path, batch
        inputs = WORKLOADS[name].inputs(batch)
        self.tensors = [*inputs.values()]
        self.arrays = {name: x.numpy() for name, x in inputs.items()}
        place = "cuda" if torch.cuda.is_available() else "cpu"
        wide, given = pytorch.moved(network, self.tensors, place, torch.float64)
        self.expected = [y.cpu().numpy() for y in wide(*given)]
        del wide, given
        torch.cuda.empty_cache()

    def checked(self, microseconds: float, outputs: Sequence[Array], limit: str) -> Figures:
        pairs = zip(outputs, self.expected, strict=True)
        errors = [np.linalg.norm(y.reshape(e.shape) - e) / np.linalg.norm(e) for y, e in pairs]
        error = float(np.max(errors))
        if not error <= ERROR_LIMITS[limit]:
            raise RuntimeError(f"an output is wrong, by {error}")
        return {"us": microseconds, "error": error}

    def on_host(self, call: HostCall, limit: str = "float32") -> Timer:
        """The first half of the calls lets clocks rise."""

        def timer() -> Figures:
            times: list[float] = []
            while sum(times) < HOST_SECONDS or len(times) < 4:
                start = time.perf_counter()
                outputs = call()
                times.append(time.perf_counter() - start)
            return self.checked(statistics.median(times[len(times) // 2 :]) * 1e6, outputs, limit)

        call()
        return timer

    def in_pytorch(self, dtype: str, *, compiles: bool = False) -> Timer:
        stored = torch.float16 if dtype == "float16" else torch.float32
        make = partial(
            pytorch.PyTorch,
            self.network,
            self.tensors,
            stored,
            compiles=compiles,
            allows_tf32=dtype == "tf32",
        )
        compiled = make() if compiles else None

        def timer() -> Figures:
            microseconds, outputs = (compiled or make()).time()
            return self.checked(microseconds, [y.float().cpu().numpy() for y in outputs], dtype)

        return timer

    def sporkle_on_host(self, device: str, mode: str) -> Timer:
        model = sporkle.load(self.path, device, **MODES[mode])
        limit = "float16" if mode == "float16" else "float32"
        return self.on_host(lambda: [*model.run(self.arrays).values()], limit)

    def sporkle_on_device(self, device: str, mode: str) -> Timer:
        return self.on_device(
            partial(sporkle.load, self.path, device, **MODES[mode]), self.expected
        )

    def sporkle_in_int8(self, device: str) -> Timer:
        """The network as ONNX Runtime quantises it, against that runtime's plain reading of it."""
        path = runtimes.quantised(self.path, {name: x[:2] for name, x in self.arrays.items()})
        expected = runtimes.onnxruntime_cpu(path, self.arrays, threads=2, rewrites=False)()
        return self.on_device(partial(sporkle.load, path, device), expected)

    def on_device(self, load: Callable[[], sporkle.Model], outputs: list[Array]) -> Timer:
        expected = dict(zip(load().run(self.arrays), outputs, strict=True))

        def timer() -> Figures:
            result = load().benchmark(self.arrays, expected=expected, seconds=0.1)
            if not result.passed:
                raise RuntimeError(f"an output is wrong, by {result.error}")
            kinds: dict[str, float] = collections.defaultdict(float)
            for step in result.parts.steps:
                kinds[kind_of(step)] += step.seconds * 1e6
            return {
                "us": result.seconds * 1e6,
                "error": result.error,
                "steps": len(result.parts.steps),
                "flop_count": result.flop_count,
                "byte_count": result.byte_count,
                "us_by_kind": kinds,
            }

        return timer


def contestants(job: Job, arguments: argparse.Namespace) -> dict[str, Callable[[], Timer]]:
    """Those that go from host to host take only a batch of 1."""
    device, peers = arguments.device, arguments.peers
    found: dict[str, Callable[[], Timer]] = {
        mode: partial(job.sporkle_on_device, device, mode) for mode in arguments.modes
    }
    if job.name in arguments.int8:
        found["int8"] = partial(job.sporkle_in_int8, device)
    if "compile" in peers:
        found["torch.compile float16"] = partial(job.in_pytorch, "float16", compiles=True)
    for dtype in ("float32", "tf32"):
        if dtype in peers:
            found[f"pytorch {dtype}"] = partial(job.in_pytorch, dtype)
    if job.batch > 1:
        return found

    def add(name: str, make: Callable[..., HostCall], on: str, mode: str = "strict") -> None:
        limit = "float16" if mode == "float16" else "float32"
        found[name] = lambda: job.on_host(make(job.path, job.arrays), limit)
        place = "cpu" if on == "cpu" else "host"
        found[f"{mode}, {place}"] = partial(job.sporkle_on_host, on, mode)

    if "webgpu" in peers:
        add("webgpu", runtimes.webgpu, device)
    if "ncnn" in peers:
        add("ncnn float32", partial(runtimes.ncnn_vulkan, stores_halves=False), device)
        add("ncnn float16", partial(runtimes.ncnn_vulkan, stores_halves=True), device, "float16")
    if "onnxruntime" in peers:
        threads = int(os.environ["SPORKLE_THREADS"])
        add("onnxruntime", partial(runtimes.onnxruntime_cpu, threads=threads), "cpu")
    return found


def attempted(action: Callable[[], Result]) -> Result | Figures:
    """Its result, or the reason for its failure, which does not cost the others theirs."""
    try:
        return action()
    except Exception as error:
        traceback.print_exc(limit=-2)
        return runtimes.failure(error)


def compare(
    name: str, batch: int, arguments: argparse.Namespace, folder: Path, ready: Barrier, turn: Lock
) -> None:
    torch.set_num_threads(2)
    timers = {}
    try:
        workload = WORKLOADS[name]
        network, path = workload.build(), folder / f"{name}_{batch}.onnx"
        workload.export(network, path)
        job = Job(name, network, path, batch)
        timers = {key: attempted(make) for key, make in contestants(job, arguments).items()}
        torch.cuda.empty_cache()
    finally:
        ready.wait()
    with turn:
        results = {}
        for key in [*timers]:
            timer = timers.pop(key)
            results[key] = attempted(timer) if callable(timer) else timer
        torch.cuda.empty_cache()
        print(json.dumps({"network": name, "batch": batch, "results": results}), flush=True)
    ready.wait()  # Ending a process is work for the device too.


def describe_machine(arguments: argparse.Namespace) -> Figures:
    """The probe's peaks are what the roofline is made of."""
    command = [arguments.sporkle, "probe", "--device", arguments.device, "--json"]
    with tempfile.TemporaryDirectory() as cache:  # A probe would change the untuned choices.
        probe = json.loads(
            subprocess.check_output(command, env=os.environ | {"SPORKLE_CACHE_DIR": cache})
        )
    kept = ["device_name", "driver", "peak_gflops", "matrix_gflops", "bandwidth_gbs"]
    return {"sporkle": sporkle.__version__, "peers": f"PyTorch {torch.__version__}"} | {
        k: probe[k] for k in kept
    }


def main() -> None:
    peers = ["compile", "float32", "tf32", "webgpu", "ncnn", "onnxruntime"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=[*WORKLOADS], choices=WORKLOADS)
    parser.add_argument("--peers", nargs="*", default=peers[:4], choices=peers)
    parser.add_argument("--modes", nargs="*", default=[*MODES], choices=MODES)
    parser.add_argument(
        "--int8", nargs="*", default=["resnet50"], choices=WORKLOADS, help="to be quantised too"
    )
    parser.add_argument("--unbatched", action="store_true", help="only a batch of 1")
    parser.add_argument("--device", default="vulkan", help="Sporkle's name for the peers' GPU")
    parser.add_argument("--sporkle", default=str(ROOT / "build/bin/sporkle"))
    arguments = parser.parse_args()
    os.environ.setdefault("SPORKLE_THREADS", str(len(os.sched_getaffinity(0))))
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

    print(json.dumps(describe_machine(arguments)), flush=True)
    rows = [
        (name, batch)
        for name in arguments.networks
        for batch in sorted({1} if arguments.unbatched else {1, WORKLOADS[name].batch})
    ]
    # No driver has been loaded yet, so it is safe to fork, which spares each process its imports.
    context = multiprocessing.get_context("fork")
    ready, turn = context.Barrier(len(rows)), context.Lock()
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            context.Process(target=compare, args=(*row, arguments, Path(folder), ready, turn))
            for row in rows
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    sys.exit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
