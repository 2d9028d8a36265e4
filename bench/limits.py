"""Measures the command on jobs of the usual size and of ten times that, and on input past a limit.

It exits with 1 if cost grows faster than the job, or if a refusal takes a second or 100 MB.
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

MOST_GROWTH = 15
MOST_REFUSAL_SECONDS = 1
MOST_REFUSAL_MEGABYTES = 100

# A child inherits its parent's peak memory, so a small process starts it.
METER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss * 1024e-6)
"""
RNG = np.random.default_rng(1)


def conv(source: str, channels: int = 3) -> str:
    np.save("w.npy", RNG.standard_normal((16, channels, 3, 3), "f4"))
    return f"conv {source} w.npy -o y.npy --check"


def images(batch: int, height: int, width: int) -> str:
    np.save("x.npy", RNG.standard_normal((batch, 3, height, width), "f4"))
    return conv("x.npy")


def model(nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> str:
    np.save("x.npy", RNG.standard_normal((1, 8, 16, 16), "f4"))
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8, 16, 16])]
        for name in ("0", nodes[-1].output[0])
    ]
    initializers = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "graph", ports[0], ports[1], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), "m.onnx")
    return "run m.onnx x.npy -o out"


def layers(count: int) -> str:
    nodes = []
    for n in range(count):
        nodes += [
            helper.make_node("Conv", [f"{n}", f"w{n}"], [f"c{n}"], pads=[1] * 4),
            helper.make_node("Add", [f"c{n}", f"{n}"], [f"a{n}"]),
            helper.make_node("Tanh", [f"a{n}"], [f"{n + 1}"]),
        ]
    return model(nodes, {f"w{n}": RNG.standard_normal((8, 8, 3, 3), "f4") for n in range(count)})


def kernel(body: str) -> str:
    np.save("x.npy", RNG.standard_normal(1000, "f4"))
    Path("k.f90").write_text(f"elemental subroutine k(x)\nreal, intent(inout) :: x\n{body}\nend")
    return "kernel run k.f90 k x=x.npy -o out"


def write(name: str, contents: bytes, size: int = 0) -> str:
    """Up to `size`, zeros follow, which take no room on the disk."""
    Path(name).write_bytes(contents)
    os.truncate(name, max(size, len(contents)))
    return name


def npy_header(shape: tuple[int, ...]) -> str:
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    return "x.npy"


def png_header(side: int) -> str:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    start = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b""))
    return write("x.png", start, 1 << 30)


def jpeg_header(side: int) -> str:
    frame = b"\xff\xc0" + struct.pack(">HBHH", 11, 8, side, side) + b"\x01\x01\x11\x00"
    scan = b"\xff\xda\x00\x08\x01\x01\x00\x00\x3f\x00"
    return write("x.jpg", b"\xff\xd8" + frame + scan, 1 << 30)


JOBS: dict[str, Callable[[int], str]] = {
    "An image of 1920x1080": lambda times: images(1, 1080 * times, 1920),
    "A batch of 32 images of 224x224": lambda times: images(32 * times, 224, 224),
    "A graph of 900 nodes": lambda times: layers(300 * times),
    "A kernel of 300 lines": lambda times: kernel(
        "\n".join(f"x = 0.5 * x + {n}" for n in range(300 * times))
    ),
}

REFUSALS: dict[str, Callable[[], str]] = {
    "An array that claims 12 GB": lambda: conv(npy_header((1, 3, 1 << 15, 1 << 15))),
    "An array of 1,000 axes": lambda: conv(npy_header((1,) * 1000)),
    "A PNG of 2³² pixels": lambda: conv(png_header(1 << 16)),
    "A JPEG of 60,000² pixels": lambda: conv(jpeg_header(60_000)),
    "An empty PNG that claims 2³⁰ pixels": lambda: conv(png_header(1 << 15)),
    "A suite of 1 GiB": lambda: "bench " + write("s.json", b"[", 1 << 30),
    "A suite nested a million deep": lambda: "bench " + write("s.json", b"[" * 10**6),
    "A suite of 300,000 empty layers": lambda: (
        "bench " + write("s.json", b"[" + b"{}," * 300_000 + b"{}]")
    ),
    "A layer of 2⁶⁰ elements": lambda: (
        "bench "
        + write(
            "s.json", json.dumps([{"input": [1 << 15] * 4, "weights": [1, 1 << 15, 1, 1]}]).encode()
        )
    ),
    "A kernel file of 20 MB": lambda: kernel("x = x\n" * 3_400_000),
    "Parentheses 400,000 deep": lambda: kernel("x = " + "(" * 400_000 + "x" + ")" * 400_000),
    "An expression of 400,000 terms": lambda: kernel("x = x" + "+x" * 400_000),
    "A model of 3 GiB": lambda: "run " + write("m.onnx", b"\x08\x0a", 3 << 30) + " x.npy -o out",
    "A resize to 2⁴⁰ elements": lambda: model(
        [helper.make_node("Resize", ["0", "", "", "sizes"], ["1"])],
        {"sizes": np.array([1, 1 << 22, 16, 1 << 14])},
    ),
    "A model that computes a constant of 4 GiB": lambda: model(
        [
            helper.make_node("ConstantOfShape", ["shape"], ["zeros"]),
            helper.make_node("ReduceMax", ["zeros"], ["most"]),
            helper.make_node("Add", ["0", "most"], ["1"]),
        ],
        {"shape": np.array([1 << 30])},
    ),
}


def measure(command: Path, device: str, job: str, status: int) -> tuple[float, float]:
    """Seconds and megabytes, from empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        result = subprocess.run(
            [sys.executable, "-Sc", METER, command, *job.split(), "--device", device],
            env={**os.environ, "SPORKLE_CACHE_DIR": cache, "MESA_SHADER_CACHE_DISABLE": "true"},
            capture_output=True,
            text=True,
            check=True,
        )
    ended, seconds, megabytes = map(float, result.stdout.split())
    if ended != status:
        sys.exit(f"sporkle {job} ended with {ended:.0f}: {result.stderr[:400]}")
    return seconds, megabytes


def measure_median(command: Path, device: str, job: str) -> tuple[float, float]:
    """One run's time varies by half, mostly in the file system."""
    return sorted(measure(command, device, job, 0) for _ in range(3))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--command", default="build/bin/sporkle", type=Path)
    arguments = parser.parse_args()
    command = arguments.command.resolve()
    faults = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| Job | Seconds | At ten times | MB | At ten times |\n|---|--:|--:|--:|--:|")
        for name, job in JOBS.items():
            usual, large = (measure_median(command, arguments.device, job(n)) for n in (1, 10))
            print(f"| {name} | {usual[0]:.2f} | {large[0]:.2f} | {usual[1]:.0f} | {large[1]:.0f} |")
            if (growth := max(large[0] / usual[0], large[1] / usual[1])) > MOST_GROWTH:
                faults.append(f"{name}: ten times the job costs {growth:.1f} times as much")
        print("\n| Refused | Seconds | MB |\n|---|--:|--:|")
        for name, refusal in REFUSALS.items():
            seconds, megabytes = measure(command, arguments.device, refusal(), 2)
            print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |")
            if seconds > MOST_REFUSAL_SECONDS or megabytes > MOST_REFUSAL_MEGABYTES:
                faults.append(f"{name}: refusing it takes {seconds:.2f} s and {megabytes:.0f} MB")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
