"""Times models on a new size and new values in every call, beside ONNX Runtime's CPU.

It prints a line of JSON for each model and device, of which sizes_table.py makes tables.
size_models.py makes the folder of models. docs/performance.md gives the method.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = dict[str, Array]
Shape: TypeAlias = tuple[int, ...]
Figures: TypeAlias = dict[str, Any]

PEER = "onnxruntime"
ERROR_LIMIT = 1e-3  # It only catches a wrong or stale output.
WARM_UP_SIZES = 3
SPECIALISED_SIZES = 3


def numbers(shape: Shape, rng: np.random.Generator) -> Inputs:
    return {"x": rng.standard_normal(shape, np.float32)}


def page(shape: Shape, rng: np.random.Generator) -> Inputs:
    """Lines of dark marks on white. In noise the detector finds nothing, and gives only zeros."""
    marks = rng.random((shape[2] // 2, shape[3] // 2)).repeat(2, 0).repeat(2, 1) < 0.4
    lines = np.arange(shape[2])[:, None] % 32 < 14
    return {"x": np.broadcast_to(np.where(marks & lines, -1, 1), shape).astype(np.float32, "C")}


def sentence(shape: Shape, rng: np.random.Generator) -> Inputs:
    return {
        "input_ids": rng.integers(1000, 30000, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


@dataclass(frozen=True)
class Workload:
    shapes: list[Shape]
    values: Callable[[Shape, np.random.Generator], Inputs] = numbers

    def draw(self, count: int) -> list[Shape]:
        order = np.random.default_rng(0).permutation(len(self.shapes))
        return [self.shapes[index] for index in order[:count]]


def images(sides: range) -> list[Shape]:
    return [(1, 3, height, width) for height in sides for width in sides]


# Those of one shape are for the start-up and the peak of memory.
WORKLOADS = {
    "minilm": Workload([(1, tokens) for tokens in range(6, 129)], sentence),
    "ocr-detector": Workload(images(range(320, 961, 32)), page),
    "ocr-recogniser": Workload([(1, 3, 48, width) for width in range(96, 801)]),
    "wav2vec2": Workload([(1, samples) for samples in range(16000, 80000, 101)]),
    "resnet50": Workload(images(range(160, 321))),
    "vit-b": Workload([(1, 3, 224, 224)]),
    "gigabyte": Workload([(1, 4096)]),
}


@dataclass(frozen=True)
class Run:
    """One model in one runtime. It is measured in a process of its own, with empty caches."""

    model: Path
    device: str
    sizes: int
    outputs: Path  # The peer's, which it saves and the others are compared with.

    def loader(self) -> Callable[[], Callable[[Inputs], list[Array]]]:
        """Imports the runtime, so that loading can be timed without that."""
        if self.device == PEER:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = int(os.environ["SPORKLE_THREADS"])

            def load_peer() -> Callable[[Inputs], list[Array]]:
                session = onnxruntime.InferenceSession(
                    self.model, options, ["CPUExecutionProvider"]
                )
                return lambda inputs: list(session.run(None, inputs))

            return load_peer

        import sporkle

        def load() -> Callable[[Inputs], list[Array]]:
            model = sporkle.load(self.model, self.device)
            return lambda inputs: list(model.run(inputs).values())

        return load

    def conditions(self) -> Figures:
        threads = int(os.environ["SPORKLE_THREADS"])
        if self.device == PEER:
            import onnxruntime

            return {"version": onnxruntime.__version__, "threads": threads}

        import sporkle

        info = sporkle.Device(self.device).info
        return {
            "version": sporkle.__version__,
            "threads": threads,
            "hardware": info.name,
            "driver": info.driver,
        }

    def time(self, call: Callable[[Inputs], list[Array]], shape: Shape, turn: int) -> float:
        """Each turn has its own values, so an output that was left unwritten fails the check."""
        inputs = WORKLOADS[self.model.stem].values(shape, np.random.default_rng([turn, *shape]))
        start = time.perf_counter()
        outputs = call(inputs)
        seconds = time.perf_counter() - start
        for number, output in enumerate(outputs):
            path = self.outputs / f"{shape}-{turn}-{number}.npy"
            if self.device == PEER:
                np.save(path, output)
            expected = np.load(path)
            limit = ERROR_LIMIT * np.linalg.norm(expected)
            if output.shape != expected.shape or not np.linalg.norm(expected - output) <= limit:
                raise RuntimeError(f"{self.model.stem} is wrong on {self.device}, at {shape}")
        return seconds

    def measure(self) -> Figures:
        shapes = WORKLOADS[self.model.stem].draw(WARM_UP_SIZES + self.sizes)
        load = self.loader()
        start = time.perf_counter()
        call = load()
        loading = time.perf_counter() - start
        new, again = zip(
            *([self.time(call, shape, turn) for turn in (0, 1)] for shape in shapes), strict=True
        )
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        figures = {"first_result_ms": (loading + new[0]) * 1e3, "peak_mb": int(peak) * 1024 / 1e6}
        if len(shapes) <= WARM_UP_SIZES:
            return figures

        shapes, new, again = shapes[WARM_UP_SIZES:], new[WARM_UP_SIZES:], again[WARM_UP_SIZES:]
        figures["sizes"] = len(shapes)
        figures["new_ms"] = statistics.fmean(new) * 1e3
        figures["repeated_ms"] = statistics.fmean(again) * 1e3
        figures["median_extra_ms"] = float(np.median(np.subtract(new, again))) * 1e3
        if self.device not in (PEER, "cpu"):
            figures["over_specialised"] = statistics.geometric_mean(
                self.best(call, shape) / self.best(load(), shape)
                for shape in shapes[:SPECIALISED_SIZES]
            )
        return figures

    def best(self, call: Callable[[Inputs], list[Array]], shape: Shape) -> float:
        """A model is specialised to its first shape at once, and to no other in so few calls."""
        return min(self.time(call, shape, turn % 2) for turn in range(6))


def measure_apart(run: Run) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SPORKLE_CACHE_DIR"] = os.environ["MESA_SHADER_CACHE_DIR"] = cache
        os.environ["__GL_SHADER_DISK_CACHE_PATH"] = cache
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = {key: round(value, 3) for key, value in pool.apply(run.measure).items()}
            return figures | pool.apply(run.conditions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=[*WORKLOADS], choices=WORKLOADS)
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    parser.add_argument("--sizes", type=int, default=40, help="timed, after the first three")
    arguments = parser.parse_args()
    os.environ.setdefault("SPORKLE_THREADS", str(len(os.sched_getaffinity(0))))
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

    for name in arguments.models:
        with tempfile.TemporaryDirectory() as outputs:
            for device in [PEER, *arguments.devices]:
                run = Run(arguments.folder / f"{name}.onnx", device, arguments.sizes, Path(outputs))
                row = {"model": name, "device": device} | measure_apart(run)
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
