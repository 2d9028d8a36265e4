"""Quantised models whose tensors stay codes. Scales are powers of two, so every result is exact."""

import sys

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, operations, reference
from nodes import Node, by_specification, codes, normal

F4 = np.float32


class Quantiser:
    """Writes layers as ONNX Runtime's static quantiser does."""

    def __init__(self, rng, dtype):
        self.g, self.rng, self.dtype = Graph(), rng, np.dtype(dtype)

    def rounded(self, x, scale, zero=-20):
        how = F4(scale), np.array(zero + (128 if self.dtype == "u1" else 0), self.dtype)
        return self.g.DequantizeLinear(self.g.QuantizeLinear(x, *how), *how)

    def weights(self, shape, input_scale, axis=0):
        scales = (2.0 ** self.rng.integers(-10, -8, shape[axis])).astype("f4")
        bias = self.rng.integers(-999, 999, shape[axis], "i4")
        return (
            self.g.DequantizeLinear(codes(self.rng, "i1", *shape), scales, axis=axis),
            self.g.DequantizeLinear(bias, scales * F4(input_scale), axis=0),
        )

    def conv(self, x, input_scale, shape, **attributes):
        pads = [shape[-1] // 2] * (2 * len(shape) - 4)
        return self.g.Conv(x, *self.weights(shape, input_scale), pads=pads, **attributes)


def residual_network(q):
    g = q.g
    x = q.rounded(g.input("x", ["batch", 3, "height", "width"]), 1 / 32)
    x = q.rounded(g.Relu(q.conv(x, 1 / 32, (16, 3, 5, 5), strides=[2, 2])), 1 / 64, -128)
    x = q.rounded(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 1 / 64, -128)
    long = q.rounded(g.Clip(q.conv(x, 1 / 64, (8, 16, 3, 3)), -1.0, 2.0), 1 / 32, 3)
    long = q.rounded(q.conv(long, 1 / 32, (24, 8, 1, 1)), 1 / 64, 7)
    short = q.rounded(q.conv(x, 1 / 64, (24, 16, 1, 1)), 1 / 128, -9)
    return q.rounded(g.Relu(g.Add(long, short)), 1 / 128, -101)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_residual_network_keeps_its_codes(rng, device, dtype):
    q = Quantiser(rng, dtype)
    source = q.g.bytes(residual_network(q))
    model = sporkle.load(source, device)
    for shape in [(2, 3, 21, 30), (1, 3, 40, 9)][: 2 if device == "cpu" else 1]:
        inputs = {"x": normal(rng, *shape)}
        wanted = reference(source, inputs)
        assert len(np.unique(*wanted.values())) > 50
        assert_close(model.run(inputs), wanted, 0)
    unfused = sporkle.load(source, "cpu", skip_passes=["fuse-convolutions"])
    assert_close(unfused.run(inputs), wanted, 0)
    steps = operations(model, x=(1, 3, 32, 32))
    first = steps.index("conv 5x5 stride 2 of codes")
    assert steps[first + 1 : -1] == [
        "pool_codes",
        "conv 3x3 of codes",
        "conv 1x1 of codes",
        "conv 1x1 of codes, add",
    ]


def test_a_residual_network_on_amds_rings(rng, run, on_stand_in, tmp_path):
    q, x = Quantiser(rng, "u1"), normal(rng, 1, 3, 13, 10)
    source = q.g.bytes(residual_network(q))
    (tmp_path / "model.onnx").write_bytes(source)
    np.save(tmp_path / "x.npy", x)
    script = """if True:
        import numpy as np, sporkle
        np.savez("got.npz", **sporkle.load("model.onnx", "amd").run({"x": np.load("x.npy")}))
        """
    run(sys.executable, "-c", script, env=on_stand_in, cwd=tmp_path)
    assert_close(dict(np.load(tmp_path / "got.npz")), reference(source, {"x": x}), 0)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_layers_of_any_width_rank_and_kind(rng, dtype):
    q = Quantiser(rng, dtype)
    g = q.g
    x = q.rounded(g.input("x", ["batch", 5, "length"]), 1 / 32)
    x = q.rounded(q.conv(x, 1 / 32, (6, 5, 3)), 1 / 32)
    x = q.rounded(g.LeakyRelu(q.conv(x, 1 / 32, (6, 1, 3), group=6), alpha=0.25), 1 / 64)
    x = q.rounded(g.Transpose(x, perm=[0, 2, 1]), 1 / 64)
    weights, bias = q.weights((6, 12), 1 / 64, axis=1)
    hidden = g.Add(g.MatMul(x, weights), bias)
    x = q.rounded(g.Reshape(q.rounded(hidden, 1 / 64), [-1, 12]), 1 / 64)
    source = g.bytes(g.Gemm(x, *q.weights((7, 12), 1 / 64), transB=1), hidden)
    model, inputs = sporkle.load(source, "cpu"), {"x": normal(rng, 2, 5, 33)}
    assert_close(model.run(inputs), reference(source, inputs), 0)
    assert sum("of codes" in step for step in operations(model, x=(2, 5, 33))) == 3


def test_a_layer_leaves_what_others_read_too(rng):
    q = Quantiser(rng, "i1")
    g = q.g
    x = q.rounded(g.input("x", [1, 8, 6, 5]), 1 / 32)
    unrounded = q.conv(x, 1 / 32, (8, 8, 1, 1))
    shared = q.rounded(q.conv(x, 1 / 32, (8, 8, 3, 3)), 1 / 16)
    twice = q.rounded(q.conv(shared, 1 / 16, (8, 8, 1, 1)), 1 / 16)
    doubled = q.rounded(g.Add(twice, twice), 1 / 8)
    scaled = g.Mul(g.Relu(q.conv(doubled, 1 / 8, (8, 8, 1, 1))), -2.0)
    source = g.bytes(g.Add(g.Relu(unrounded), shared), unrounded, scaled)
    inputs = {"x": normal(rng, 1, 8, 6, 5)}
    assert_close(sporkle.load(source, "cpu").run(inputs), reference(source, inputs), 0)


@pytest.mark.parametrize("factor", [2.0**20, 2.0**-27])
def test_a_layer_hides_no_factor_that_float16_could_not_bear(rng, factor):
    q = Quantiser(rng, "i1")
    x = q.rounded(q.g.input("x", [1, 8, 6, 5]), 1 / 32)
    scaled = q.g.Mul(q.conv(x, 1 / 32, (8, 8, 1, 1)), factor)
    source = q.g.bytes(q.g.Conv(scaled, normal(rng, 8, 8, 1, 1)))
    inputs = {"x": normal(rng, 1, 8, 6, 5)}
    model = sporkle.load(source, "cpu", dtype="float16")
    assert_close(model.run(inputs), reference(source, inputs))


def test_a_real_addend_does_not_wrap_an_integer_sum(rng):
    g = Graph()
    sums = g.MatMulInteger(g.input("x", [2, 4], "i1"), np.ones((4, 4), "i1"))
    source = g.bytes(g.Add(g.Cast(g.Add(sums, np.int32(2**31 - 999)), to=1), 4000.0))
    inputs = {"x": codes(rng, "i1", 2, 4)}
    assert_close(sporkle.load(source, "cpu").run(inputs), reference(source, inputs))


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_computed_zero_point_meets_weights_that_have_their_own(rng, device, dtype):
    node = Node("MatMulInteger", "a", codes(rng, dtype, 70, 9), "zero", codes(rng, dtype, 9))
    call = {"a": codes(rng, dtype, 2, 5, 70), "zero": codes(rng, dtype)}
    node.check(device, call, oracle=by_specification)


@pytest.mark.parametrize(("dtype", "shape"), [("i1", (12, 16)), ("u1", (8, 12))])
def test_codes_are_converted_in_vectors(rng, device, dtype, shape):
    g = Graph()
    given, column = g.input("x", shape, dtype), g.input("column", [shape[1], 1], dtype)
    how = F4(0.5), np.array(9, dtype)
    turned = g.Transpose(g.input("turned", shape[::-1], dtype))
    terms = [g.DequantizeLinear(each, *how) for each in (given, turned, g.Reshape(column, [-1]))]
    total = g.Add(g.Add(*terms[:2]), g.Mul(terms[2], g.Abs(terms[0])))
    source = g.bytes(g.QuantizeLinear(total, F4(32), how[1]), dtype=dtype)
    shapes = {"x": shape, "turned": shape[::-1], "column": (shape[1], 1)}
    inputs = {name: codes(rng, dtype, *own) for name, own in shapes.items()}
    assert_close(sporkle.load(source, device).run(inputs), reference(source, inputs), 0)


def test_a_quantised_image_model_is_tiled_exactly(rng):
    q = Quantiser(rng, "u1")
    x = q.rounded(q.g.input("x", [1, 3, "height", "width"]), 1 / 32)
    x = q.rounded(q.conv(x, 1 / 32, (8, 3, 3, 3)), 1 / 32)
    source = q.g.bytes(q.rounded(q.conv(x, 1 / 32, (3, 8, 3, 3)), 1 / 32))
    inputs = {"x": normal(rng, 1, 3, 70, 90)}
    assert_close(sporkle.load(source, "cpu").run(inputs, tile=32), reference(source, inputs), 0)
