"""Times real models on the CPU in Sporkle, ONNX Runtime and OpenVINO; prints a line of JSON for each.

The models are those of `make test-models`, so tests/models must be on the path.
docs/performance.md gives the method, and networks_table.py the tables.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import real_models as real
import sporkle
from peers import runtimes
from peers.runtimes import Array, HostCall

# Each at a size that its users have, with a batch of 1.
INPUTS: dict[str, Callable[[], dict[str, Array]]] = {
    "resnet18-new": lambda: {"x": real.photos(1, 224, 224)},
    "deeplabv3-new": lambda: {"x": real.photos(1, 512, 512)},
    "esrgan-new": lambda: {"x": real.photos(1, 32, 32)},
    "ssdlite-old": lambda: {"x": real.photos(1, 320, 320)},
    "ocr_detector": lambda: {"x": real.page(480, 640)},
    "ocr_recogniser": lambda: {"x": real.page(48, 320)},
    "vit-new": lambda: {"x": real.photos(1, 224, 224)},
    "dinov2-new": lambda: {"x": real.photos(1, 224, 224)},
    "swin-new": lambda: {"x": real.photos(1, 224, 224)},
    "raft-new": lambda: real.frames(1, 128, 160),
    "r3d-new": lambda: {"x": real.noise(1, 3, 8, 56, 56)},
    "minilm": lambda: real.typed_sentences(1, 32),
    "minilm_optimised": lambda: real.typed_sentences(1, 32),
    "distilbert-new": lambda: real.sentences(1, 128),
    "wav2vec2-new": lambda: {"x": real.voice(1, 32000)},
    "whisper_encoder-new": lambda: {"x": real.noise(1, 80, 3000)},
    "silero": lambda: real.speech_frame(1, 576, 16000),
    "piper": lambda: real.phonemes(40),
    "whisper_decoder-new": lambda: real.whisper_step(1, 1, 32),
    "distilgpt2-new": lambda: real.gpt2_step(1, 1, 128),
    "resnet18_int8": lambda: {"x": real.photos(1, 224, 224)},
    "minilm_int8": lambda: real.typed_sentences(1, 32),
}
# These only catch a wrong output. A quantised model's ties move it by some percent.
ERROR_LIMITS = {"float32": 2e-3, "int8": 0.2}
TURNS = 3
TURN_SECONDS = 0.15
SETTLING_SECONDS = 0.05  # Until the threads of the runtime before have stopped spinning.


def in_sporkle(path: Path, inputs: dict[str, Array], precision: str) -> HostCall:
    model = sporkle.load(path, "cpu", precision=precision)
    return lambda: [*model.run(inputs).values()]


def contestants(name: str, threads: int) -> dict[str, Callable[..., HostCall]]:
    onnxruntime = partial(runtimes.onnxruntime_cpu, threads=threads)
    if name.endswith("int8"):
        return {"int8, cpu": partial(in_sporkle, precision="strict"), "onnxruntime": onnxruntime}
    return {
        "strict, cpu": partial(in_sporkle, precision="strict"),
        "fast, cpu": partial(in_sporkle, precision="fast"),
        "onnxruntime": onnxruntime,
        "openvino float32": partial(runtimes.openvino_cpu, threads=threads),
    }


def take_turn(call: HostCall) -> tuple[float, list[Array]]:
    time.sleep(SETTLING_SECONDS)
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 2:
        start = time.perf_counter()
        outputs = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), outputs


def error_of(outputs: list[Array], expected: list[Array]) -> float:
    errors = [
        np.linalg.norm(y - e) / (np.linalg.norm(e) or 1) if y.shape == e.shape else np.inf
        for y, e in zip(outputs, expected, strict=True)
    ]
    return float(np.max(errors))


def compare(name: str, threads: int) -> dict[str, dict[str, Any]]:
    path, inputs = real.file_of(name), INPUTS[name]()
    expected = runtimes.onnxruntime_cpu(path, inputs, threads, rewrites=False)()
    limit = ERROR_LIMITS["int8" if name.endswith("int8") else "float32"]
    calls, results = {}, {}
    for key, make in contestants(name, threads).items():
        try:
            calls[key] = make(path, inputs)
        except Exception as error:
            results[key] = runtimes.failure(error)
    rounds = [{key: take_turn(call) for key, call in calls.items()} for _ in range(TURNS)]
    for key in calls:
        worst = max(error_of(turns[key][1], expected) for turns in rounds)
        microseconds = 1e6 * statistics.median(turns[key][0] for turns in rounds)
        results[key] = (
            {"us": microseconds, "error": worst}
            if worst <= limit
            else {"failure": f"an output is wrong, by {worst}"}
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*INPUTS], choices=INPUTS)
    arguments = parser.parse_args()
    threads = int(os.environ.setdefault("SPORKLE_THREADS", str(len(os.sched_getaffinity(0)))))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    machine = {"device_name": sporkle.Device("cpu").info.name, "driver": f"{threads} threads"}
    print(json.dumps({"sporkle": sporkle.__version__, "peers": runtimes.versions(), **machine}))
    for name in arguments.models:
        row = {"network": name.split("-")[0], "batch": 1, "results": compare(name, threads)}
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
