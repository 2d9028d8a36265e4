"""What a model takes from the system, and gives back. Each case has a process of its own."""

import sys

import numpy as np
import pytest

from graphs import Graph

MIB = 2**20
PREAMBLE = """
import resource, sys
import numpy as np
import sporkle

def status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))
"""


def six_layers(path):
    g = Graph()
    x = g.input("x", [1, 3, "height", "width"])
    for before, after in [(3, 16), *[(16, 16)] * 4, (16, 3)]:
        x = g.Relu(g.Conv(x, np.full((after, before, 1, 1), 1 / before)))
    path.write_bytes(g.bytes(g.Neg(x, to_name="y")))
    return path


def test_sizes_that_vary_take_the_memory_of_one(run, tmp_path):
    """An image needs about 45 MiB, and twelve have room for two."""
    script = f"""{PREAMBLE}
model = sporkle.load(sys.argv[1], "cpu")
model.run({{"x": np.ones((1, 3, 64, 64), "f4")}})
resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + {90 * MIB}, resource.RLIM_INFINITY))
for height in range(500, 512):
    y = model.run({{"x": np.ones((1, 3, height, 600), "f4")}})["y"]
    assert abs(y.min() + 1) < 1e-5 and abs(y.max() + 1) < 1e-5
"""
    run(sys.executable, "-c", script, six_layers(tmp_path / "six.onnx"))


def test_models_that_do_not_fit_together_take_turns(run, tmp_path):
    script = f"""{PREAMBLE}
models = [sporkle.load(sys.argv[1], "cpu") for _ in range(4)]
for model in models:
    model.run({{"x": np.ones((1, 3, 64, 64), "f4")}})
resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + {90 * MIB}, resource.RLIM_INFINITY))
for model in models * 2:
    y = model.run({{"x": np.ones((1, 3, 500, 600), "f4")}})["y"]
    assert abs(y.min() + 1) < 1e-5 and abs(y.max() + 1) < 1e-5
"""
    run(sys.executable, "-c", script, six_layers(tmp_path / "six.onnx"))


@pytest.mark.parametrize(("kind", "copies"), [("model", 1), ("convolution", 2)])
def test_what_a_deleted_operator_held_goes_back(run, tmp_path, device, kind, copies):
    """A software GPU's buffers are the process's own memory, so they count too.

    A convolution has its weights both plain and packed.
    """
    g = Graph()
    weights = np.ones((3072, 3072, 1, 1), "f4")
    model = g.bytes(g.Conv(g.input("x", [1, 3072, 2, 2]), weights, to_name="y"))
    (tmp_path / "wide.onnx").write_bytes(model)
    script = f"""{PREAMBLE}
device = sporkle.Device("{device}")
x = np.ones((1, 3072, 2, 2), "f4")

def use():
    if "{kind}" == "model":
        operator = sporkle.load(sys.argv[1], device)
        operator.run({{"x": x}})
    else:
        operator = sporkle.Conv2d(np.ones((3072, 3072, 1, 1), "f4"), device=device)
        operator(x)
    return operator

other = sporkle.Conv2d(np.ones((8, 8, 1, 1), "f4"), device=device)
other(x[:, :8])
operator = use()
held = status("VmRSS")
del operator
other(x[:, :8])  # Mesa's OpenGL holds a launch's buffers until the next one.
print(held - status("VmRSS"))
"""
    freed = int(run(sys.executable, "-c", script, tmp_path / "wide.onnx").stdout)
    assert freed > 0.9 * copies * weights.nbytes
