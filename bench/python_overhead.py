"""Times a repeated tiny Conv2d call from Python and from C++, in turns, and prints a table."""

import argparse
import statistics
import subprocess
import timeit

import numpy as np

import sporkle

CALLS = 200
TURNS = 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peer", default="build/bin/time_calls")
    arguments = parser.parse_args()

    rng = np.random.default_rng()
    x, w = rng.standard_normal((1, 1, 8, 8), "f4"), rng.standard_normal((1, 1, 3, 3), "f4")
    conv = sporkle.Conv2d(w, device=arguments.device)
    inputs = {"NumPy array": x, "Tensor": conv.device.tensor(x)}
    windows = np.lib.stride_tricks.sliding_window_view(x[0, 0].astype("f8"), (3, 3))
    expected = (windows * w[0, 0]).sum((2, 3))

    python, cpp = [], []
    for _ in range(TURNS):
        cpp.append(
            [*map(float, subprocess.check_output([arguments.peer, arguments.device]).split())]
        )
        timers = (timeit.Timer("conv(x)", globals={"conv": conv, "x": x}) for x in inputs.values())
        python.append(
            [statistics.median(timer.repeat(51, CALLS)) / CALLS * 1e6 for timer in timers]
        )
    for y in conv(x), conv(conv.device.tensor(x)).numpy():
        if not np.linalg.norm(y - expected) <= 5e-6 * np.linalg.norm(expected):
            raise SystemExit("a wrong result")

    print("| Input | C++, µs | Python, µs | Added |\n|---|--:|--:|--:|")
    for name, base, whole in zip(inputs, np.median(cpp, 0), np.median(python, 0), strict=True):
        print(f"| {name} | {base:.1f} | {whole:.1f} | {whole - base:.1f} |")


if __name__ == "__main__":
    main()
