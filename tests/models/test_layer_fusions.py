"""What goes into convolutions and products, against the graph without those passes."""

import sys

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, operations, reference
from nodes import normal

UNFUSED = ["fuse-convolutions", "fuse-chains", "fold-batch-norm", "channels-last"]
IMAGE = ["batch", 8, "height", "width"]
IMAGE_SIZES = [(2, 8, 6, 4), (1, 8, 2, 10)]
TOKENS = ["batch", "length", 16]
TOKEN_SIZES = [(2, 5, 16), (3, 1, 16)]


class Layers(Graph):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(7)

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, channels, filters, side=3, group=1):
        w = self.weights(filters, channels // group, side, side)
        return self.Conv(x, w, self.weights(filters), pads=[side // 2] * 4, group=group)

    def dense(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, self.weights(outputs, inputs).T), self.weights(outputs))

    def doubled(self, x, **attributes):
        return self.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest", **attributes)


def dense_blocks(g, x):
    x = deep = g.conv(x, 8, 16)
    for _ in range(2):
        parts = [deep]
        for n in range(2):
            parts.append(g.LeakyRelu(g.conv(g.Concat(*parts, axis=1), 16 + 8 * n, 8), alpha=0.2))
        deep = g.Add(deep, g.Mul(g.conv(g.Concat(*parts, axis=1), 32, 16), 0.2))
    return g.conv(g.Add(x, g.Mul(deep, 0.2)), 16, 3)


def split_and_joined(g, x):
    a, b = g.Split(g.Relu(g.conv(x, 8, 16, 1)), count=2, axis=1, num_outputs=2)
    c = g.Add(b, g.Tanh(g.conv(g.conv(b, 8, 8, group=8), 8, 8)))
    pooled = g.MaxPool(c, kernel_shape=[3, 3], pads=[1] * 4)
    mean = g.AveragePool(c, kernel_shape=[3, 3], pads=[1] * 4)
    return g.conv(g.Concat(a, b, c, pooled, g.Abs(mean), axis=1), 40, 4, 1)


def joined_twice_and_unaligned(g, x):
    a, b = g.conv(x, 8, 3), g.conv(x, 8, 8, 1)
    both = g.conv(g.Concat(a, b, a, axis=1), 14, 4, 1)
    return g.conv(g.Concat(both, a, axis=1), 7, 2, 1)


def skip_connections(g, x):
    skip = g.Relu(g.conv(x, 8, 8))
    low = g.conv(g.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2]), 8, 8)
    spread = g.ConvTranspose(low, g.weights(8, 8, 2, 2), g.weights(8), strides=[2, 2])
    smooth = g.Resize(low, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    return g.conv(g.Concat(skip, spread, g.doubled(low), smooth, axis=1), 32, 2)


def upsampled(g, x):
    x = g.Relu(g.conv(g.doubled(x), 8, 8))
    floored = g.doubled(x, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return g.Conv(floored, g.weights(8, 8, 5, 3), pads=[2, 0, 1, 3])


def upsampled_off_centre(g, x):
    return g.conv(
        g.doubled(x, coordinate_transformation_mode="asymmetric", nearest_mode="ceil"), 8, 8
    )


def shuffled(g, x):
    x = g.DepthToSpace(g.Relu(g.conv(x, 8, 32)), blocksize=2, mode="CRD")
    wide = g.ConvTranspose(x, g.weights(8, 8, 4, 4), strides=[2, 2], pads=[1] * 4)
    wide = g.BatchNormalization(wide, *g.rng.uniform(0.5, 1.5, (4, 8)))
    return g.conv(g.PRelu(wide, g.weights(8, 1, 1)), 8, 2, 1)


def layer_scale(g, x):
    x = g.conv(x, 8, 8)
    y = g.Gelu(g.dense(g.Transpose(x, perm=[0, 2, 3, 1]), 8, 16), approximate="tanh")
    y = g.Mul(g.Transpose(g.dense(y, 16, 8), perm=[0, 3, 1, 2]), g.weights(8, 1, 1))
    return g.conv(g.Add(y, x), 8, 2, 1)


def gated(g, x):
    gate = g.dense(x, 16, 24)
    return g.dense(g.Mul(g.Mul(gate, g.Sigmoid(gate)), g.dense(x, 16, 24)), 24, 16)


def siblings(g, x):
    q, k, v = (g.Reshape(g.dense(x, 16, 8), [0, 0, 2, 4]) for _ in range(3))
    return g.Add(g.Mul(q, k), v)


def siblings_of_one_weight(g, x):
    w = g.constant(g.weights(16, 8))
    q, k = (g.Reshape(g.MatMul(x, each), [0, 0, 2, 4]) for each in (w, g.weights(16, 8)))
    return g.Add(g.Mul(q, k), g.Reshape(g.MatMul(g.Abs(x), w), [0, 0, 2, 4]))


CASES = [
    (
        dense_blocks,
        [
            "conv 3x3",
            *["conv 3x3, leaky:0.2"] * 2,
            "conv 3x3, add",
            *["conv 3x3, leaky:0.2"] * 2,
            "conv 3x3, add, multiply, add",
            "conv 3x3",
        ],
    ),
    (
        split_and_joined,
        [
            "conv 1x1, relu",
            "conv 3x3 in 8 groups",
            "conv 3x3, tanh, add",
            "max pool 3x3",
            "average pool 3x3",
            "abs",
            "conv 1x1",
        ],
    ),
    (
        joined_twice_and_unaligned,
        ["conv 3x3", "conv 1x1", "copy", "copy", "conv 1x1", "copy", "copy", "conv 1x1"],
    ),
    (
        skip_connections,
        [
            "conv 3x3, relu",
            "max pool 2x2 stride 2",
            "conv 3x3",
            "conv 1x1, shuffle",
            "resample",
            "resample",
            "copy",
            "conv 3x3",
        ],
    ),
    (upsampled, ["conv 2x2, shuffle, relu", "conv 3x2, shuffle", "copy"]),
    (upsampled_off_centre, ["resample", "resample", "conv 3x3"]),
    (shuffled, ["conv 3x3, shuffle, relu", "conv 2x2, shuffle, leaky", "conv 1x1"]),
    (layer_scale, ["conv 3x3", "conv 1x1, gelu_by_tanh", "conv 1x1, add", "conv 1x1"]),
    (gated, ["conv 1x1, silu", "conv 1x1, multiply", "conv 1x1"]),
    (siblings, ["conv 1x1", "multiply, add"]),
    (siblings_of_one_weight, ["conv 1x1", "conv 1x1", "abs", "conv 1x1", "multiply, add"]),
]
each_case = pytest.mark.parametrize("build", [b for b, _ in CASES], ids=lambda b: b.__name__)


def model_of(build):
    """Its source, and inputs of two sizes with what the unfused graph gives for them."""
    shape, sizes = IMAGE, IMAGE_SIZES
    if build in (gated, siblings, siblings_of_one_weight):
        shape, sizes = TOKENS, TOKEN_SIZES
    g = Layers()
    source = g.bytes(build(g, g.input("x", shape)))
    plain = sporkle.load(source, "cpu", skip_passes=UNFUSED)
    inputs = [{"x": g.rng.normal(size=size).astype("f4")} for size in sizes]
    return source, [(each, plain.run(each)) for each in inputs]


@pytest.mark.parametrize(("build", "steps"), CASES, ids=[b.__name__ for b, _ in CASES])
def test_these_steps_are_left(build, steps):
    source, calls = model_of(build)
    assert operations(sporkle.load(source, "cpu"), x=calls[0][0]["x"].shape) == steps


@each_case
def test_the_result_is_the_unfused_graphs(build, device):
    source, calls = model_of(build)
    model = sporkle.load(source, device)
    # A second size takes other shaders, which a few of the cases cover.
    covers_sizes = device == "cpu" or build in (skip_connections, upsampled, siblings)
    for inputs, wanted in calls if covers_sizes else calls[:1]:
        assert_close(model.run(inputs), wanted)


@each_case
def test_float16_is_as_accurate_as_unfused(build):
    source, [(inputs, wanted), _] = model_of(build)
    unfused = sporkle.load(source, "cpu", dtype="float16", skip_passes=["fuse-convolutions"])
    [(name, right)] = wanted.items()
    error = np.linalg.norm(unfused.run(inputs)[name] - right) / np.linalg.norm(right)
    assert_close(sporkle.load(source, "cpu", dtype="float16").run(inputs), wanted, 1.25 * error)


def test_float16_slices_are_right(device):
    source, [(inputs, wanted), _] = model_of(skip_connections)
    assert_close(sporkle.load(source, device, dtype="float16").run(inputs), wanted, 1e-3)


def windows(g, x, shift):
    """A block of Swin, with one product in place of attention. The image is 4 x 6."""

    def rolled(y, by):
        for axis in (1, 2) if by else ():
            y = g.Concat(g.Slice(y, [by], [99], [axis]), g.Slice(y, [0], [by], [axis]), axis=axis)
        return y

    x = g.dense(x, 16, 16)
    y = rolled(g.LayerNormalization(x, np.ones(16)), shift)
    y = g.Transpose(g.Reshape(y, [-1, 2, 2, 2, 3, 16]), perm=[0, 1, 3, 2, 4, 5])
    y = g.dense(g.Add(g.Reshape(y, [-1, 6, 16]), g.weights(6, 16)), 16, 16)
    y = g.Transpose(g.Reshape(y, [-1, 2, 2, 2, 3, 16]), perm=[0, 1, 3, 2, 4, 5])
    x = g.Pad(g.Add(x, rolled(g.Reshape(y, [-1, 4, 6, 16]), -shift)), [0, 2, 0, 0, 0, 0, 0, 0])
    corners = [g.Slice(x, corner, [99, 99], [1, 2], [2, 2]) for corner in ([0, 0], [1, 0], [0, 1])]
    return g.Concat(*corners, axis=3)


@pytest.mark.parametrize("batch", ["batch", 2])
@pytest.mark.parametrize(("shift", "first"), [(0, "copy"), (1, "resample")])
def test_a_roll_and_a_partition_into_windows_are_one_pass(device, batch, shift, first):
    g = Layers()
    source = g.bytes(windows(g, g.input("x", [batch, 4, 6, 16]), shift))
    model, plain = sporkle.load(source, device), sporkle.load(source, "cpu", skip_passes=UNFUSED)
    steps = operations(model, x=(2, 4, 6, 16))
    assert steps[6:] == ["resample"]
    assert steps[:6] == ["conv 1x1", "norm of 16", first, "add", "resample", "conv 1x1, add"]
    for count in (2, 3) if batch == "batch" else (2,):
        inputs = {"x": g.rng.normal(size=(count, 4, 6, 16)).astype("f4")}
        assert_close(model.run(inputs), plain.run(inputs))


def test_what_is_joined_into_an_output_is_written_there(device):
    g = Layers()
    x = g.input("x", TOKENS)
    source = g.bytes(g.Concat(g.Concat(g.Abs(x), g.dense(x, 16, 8), axis=2), g.Neg(x), axis=2))
    model, plain = sporkle.load(source, device), sporkle.load(source, "cpu", skip_passes=UNFUSED)
    assert operations(model, x=TOKEN_SIZES[0]) == ["abs", "conv 1x1", "negate"]
    for size in TOKEN_SIZES:
        x = g.rng.normal(size=size).astype("f4")
        [got], [wanted] = (each.run({"x": x}).values() for each in (model, plain))
        np.testing.assert_array_equal(got[..., np.r_[:16, 24:40]], np.dstack([abs(x), -x]))
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_amd_gives_the_unfused_result(run, on_stand_in, tmp_path):
    def build(g, x):
        wide = g.ConvTranspose(x, g.weights(8, 8, 4, 4), strides=[2, 2], pads=[1] * 4)
        wide = g.PRelu(wide, g.weights(8, 1, 1))
        deep = g.Mul(g.Tanh(g.Add(g.conv(wide, 8, 8, 7), wide)), wide)
        return g.Neg(g.Concat(wide, deep, axis=1))

    source, [(inputs, wanted), _] = model_of(build)
    steps = ["conv 2x2, shuffle, leaky", "conv 7x7, add, tanh, multiply", "negate"]
    assert operations(sporkle.load(source, "cpu"), x=inputs["x"].shape) == steps
    (tmp_path / "model.onnx").write_bytes(source)
    np.save(tmp_path / "x.npy", inputs["x"])
    script = """if True:
        import numpy as np, sporkle
        np.savez("got.npz", **sporkle.load("model.onnx", "amd").run({"x": np.load("x.npy")}))
        """
    run(sys.executable, "-c", script, env=on_stand_in, cwd=tmp_path)
    assert_close(dict(np.load(tmp_path / "got.npz")), wanted)


def test_upsampling_in_a_convolution_spreads_a_nan_no_further(device):
    source, [(inputs, _), _] = model_of(upsampled)
    inputs["x"][0, 0, 2, 1] = np.nan
    [wanted] = sporkle.load(source, "cpu", skip_passes=UNFUSED).run(inputs).values()
    [got] = sporkle.load(source, device).run(inputs).values()
    assert 0 < np.isnan(wanted).mean() < 0.5
    assert not (np.isnan(got) & ~np.isnan(wanted)).any()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_chain_reads_vectors_repeats_and_transposes(device, rng, dtype):
    g = Graph(dtype=dtype)
    a, b, c = g.input("a", ["n", 3, 16]), g.input("b", ["n", 16, 3]), g.input("c", ["n", 3, 1])
    turned = g.Transpose(b, perm=[0, 2, 1])
    y = g.Add(g.Mul(g.Max(a, turned), 2.0), c)
    model = sporkle.load(g.bytes(y, turned), device)
    for count in (2, 101):
        a, b, c = (
            rng.integers(99, size=(count, *s)).astype(dtype) for s in [(3, 16), (16, 3), (3, 1)]
        )
        got = model.run({"a": a, "b": b, "c": c})
        np.testing.assert_array_equal(got[y], np.maximum(a, b.mT) * 2 + c)
    bits = np.frombuffer(rng.bytes(b.nbytes), dtype).reshape(b.shape)
    assert model.run({"a": a, "b": bits, "c": c})[turned].tobytes() == bits.mT.tobytes()


def test_a_rotated_key_is_made_in_its_cache(rng):
    g = Graph()
    key, past = g.input("key", [2, 3, "new", 8]), g.input("past", [2, 3, "old", 8])
    low, high = (g.Slice(key, [start], [start + 4], [3]) for start in (0, 4))
    turned = g.Concat(g.Neg(high), low, axis=3)
    rotated = g.Add(g.Mul(key, rng.normal(size=8)), g.Mul(turned, rng.normal(size=8)))
    source = g.bytes(g.Concat(past, rotated, axis=2))
    model = sporkle.load(source, "cpu")
    for new, old in (1, 5), (4, 2), (3, 0):
        inputs = {"key": normal(rng, 2, 3, new, 8), "past": normal(rng, 2, 3, old, 8)}
        assert_close(model.run(inputs), reference(source, inputs))
    assert operations(model, key=(2, 3, 1, 8), past=(2, 3, 5, 8)).count("copy") == 1
