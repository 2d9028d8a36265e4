"""Times the example kernels, and prints a Markdown table. docs/performance.md gives the method.

On a GPU their peers are the probe's bandwidth and Sporkle's own GLSL product; on the CPU, gfortran.
The sparse product's peer is itself, unchecked.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sporkle

EXAMPLES = Path(__file__).parents[1] / "examples/kernels"
WRAPPERS = """
subroutine c_saxpy(n, a, x, y) bind(c)
  use vectors
  integer, value :: n
  real, value :: a
  real :: x(n), y(n)
  call saxpy(a, x, y)
end
subroutine c_heat(n, plate, rate, steps) bind(c)
  use diffusion
  integer, value :: n, steps
  real, value :: rate
  real :: plate(n, n)
  call heat(plate, rate, steps)
end
"""
rng = np.random.default_rng()


def seconds_each(
    *calls: Callable[[], object], wait: Callable[[], None] = lambda: None
) -> list[float]:
    """They take turns of about 50 ms. The first third of the turns warm up."""

    def turn(call: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    repeats = [int(0.05 / min(turn(call, 1), turn(call, 3))) + 1 for call in calls]
    rounds = [[*map(turn, calls, repeats)] for _ in range(21)]
    return [statistics.median(times[7:]) for times in zip(*rounds, strict=True)]


def require_right(result: NDArray[Any], expected: NDArray[Any], floor: float = 0) -> None:
    if not np.linalg.norm(result - expected) <= 5e-6 * max(np.linalg.norm(expected), floor):
        raise SystemExit("a wrong result")


def compare_bandwidth(device: sporkle.Device, probed: float) -> None:
    n = 2**27
    x, y = rng.standard_normal((2, n), "f4")
    tensors = {"x": device.tensor(x), "y": device.tensor(y)}
    total = device.tensor(np.float32("nan"))
    saxpy, dot = (
        sporkle.Kernel(EXAMPLES / f"{name}.f90", name, device) for name in ("saxpy", "dot")
    )
    times = seconds_each(lambda: saxpy(a=0.5, **tensors), wait=device.synchronize)
    tensors["y"].write(y)
    require_right(saxpy(a=0.5, **tensors)["y"].numpy(), 0.5 * x.astype("f8") + y)
    tensors["y"].write(y)
    times += seconds_each(lambda: dot(total=total, **tensors), wait=device.synchronize)
    require_right(total.numpy(), x.astype("f8") @ y, n**0.5)
    for name, arrays, seconds in zip(("saxpy", "dot"), (3, 2), times, strict=True):
        rate = arrays * 4 * n / seconds / 1e9
        print(
            f"| {device.info.id} | {name}, 2²⁷ | {rate:.0f} GB/s | {probed:.0f} | {rate / probed:.0%} |"
        )


def compare_gemm(device: sporkle.Device, source: Path) -> None:
    n = 4096
    a, b = rng.standard_normal((2, n, n), "f4")
    left, right, product = (device.tensor(each) for each in (a, b, np.full_like(a, np.nan)))
    kernel = sporkle.Kernel(source, "gemm", device)
    times = seconds_each(
        lambda: kernel(a=right.T, b=left.T, c=product.T),
        lambda: sporkle.gemm(left, right),
        wait=device.synchronize,
    )
    for result in product, sporkle.gemm(left, right):
        require_right(result.numpy(), a.astype("f8") @ b)
    own, peer = (2 * n**3 / seconds / 1e12 for seconds in times)
    print(f"| {device.info.id} | gemm, {n}³ | {own:.1f} TFLOP/s | {peer:.1f} | {own / peer:.0%} |")


def compare_checks(device: sporkle.Device, rows: int) -> None:
    """Each row has 27 entries, within a band."""
    columns = (np.arange(rows)[:, None] + np.sort(rng.integers(0, 4096, (rows, 27)))) % rows
    values, x = rng.standard_normal((rows, 27), "f4"), rng.standard_normal(rows, "f4")
    starts = np.arange(0, columns.size + 1, 27, dtype="i4")
    inputs = [*map(device.tensor, (starts, columns.astype("i4").ravel(), values.ravel(), x))]
    outputs = [device.tensor(np.full(rows, np.nan, "f4")) for _ in range(2)]
    calls = [
        partial(sporkle.Kernel(EXAMPLES / "spmv.f90", "spmv", device, checked=checked), *inputs, y)
        for checked, y in zip((True, False), outputs, strict=True)
    ]
    own, peer = (seconds * 1e6 for seconds in seconds_each(*calls, wait=device.synchronize))
    for y in outputs:
        require_right(y.numpy(), (values.astype("f8") * x[columns]).sum(1))
    print(
        f"| {device.info.id} | spmv, {rows:,} rows, checked | {own:.0f} µs | {peer:.0f} | {peer / own:.0%} |"
    )


def build_with_gfortran(folder: Path) -> ctypes.CDLL:
    (folder / "wrappers.f90").write_text(WRAPPERS)
    sources = [str(EXAMPLES / "saxpy.f90"), str(EXAMPLES / "heat.f90"), "wrappers.f90"]
    subprocess.check_call(
        ["gfortran", "-O3", "-march=native", "-shared", "-fPIC", *sources], cwd=folder
    )
    return ctypes.CDLL(str(folder / "a.out"))


def compare_with_gfortran(peer: ctypes.CDLL) -> None:
    cpu = sporkle.Device("cpu")
    saxpy, heat = (
        sporkle.Kernel(EXAMPLES / f"{name}.f90", name, cpu) for name in ("saxpy", "heat")
    )

    def compare(name: str, start: NDArray[Any], *calls: Callable[[NDArray[Any]], object]) -> None:
        own, theirs = start.copy("F"), start.copy("F")
        times = seconds_each(lambda: calls[0](own), lambda: calls[1](theirs))
        own[...] = theirs[...] = start
        calls[0](own)
        calls[1](theirs)
        require_right(own, theirs)
        print(
            f"| {cpu.info.driver} | {name} | {times[0] * 1e6:.0f} µs | {times[1] * 1e6:.0f} | {times[1] / times[0]:.0%} |"
        )

    def address(array: NDArray[Any]) -> ctypes.c_void_p:
        return ctypes.c_void_p(array.ctypes.data)

    x, y = rng.standard_normal((2, 2**23), "f4")
    compare(
        "saxpy, 2²³",
        y,
        lambda y: saxpy(0.5, x, y),
        lambda y: peer.c_saxpy(len(x), ctypes.c_float(0.5), address(x), address(y)),
    )
    plate = rng.standard_normal((1024, 1024), "f4")
    compare(
        "heat, 1024², 20 steps",
        plate,
        lambda u: heat(u, 0.2, 20),
        lambda u: peer.c_heat(len(u), address(u), ctypes.c_float(0.2), 20),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--sporkle", default="build/bin/sporkle")
    arguments = parser.parse_args()
    print("| Device | Kernel | Sporkle | Peer | Speed |\n|---|---|--:|--:|--:|")
    for name in arguments.devices:
        compare_checks(sporkle.Device(name), 2**17 if name == "cpu" else 2**21)
        if name == "cpu":
            with tempfile.TemporaryDirectory() as folder:
                compare_with_gfortran(build_with_gfortran(Path(folder)))
            continue
        probe = subprocess.check_output([arguments.sporkle, "probe", "--device", name, "--json"])
        compare_bandwidth(sporkle.Device(name), json.loads(probe)["bandwidth_gbs"])
        compare_gemm(sporkle.Device(name), EXAMPLES / "gemm.f90")


if __name__ == "__main__":
    main()
