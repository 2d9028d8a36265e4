"""Tiles against the whole image."""

import sys
import warnings

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph, assert_close, classifier, reference

IMAGE = ["n", 3, "h", "w"]


class Layers:
    """Adds layers to a graph. Their weights keep the size of a signal."""

    def __init__(self, shape=IMAGE):
        self.g, self.rng = Graph(), np.random.default_rng(1)
        self.x = self.g.input("x", shape)

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, inputs=3, outputs=3, size=3, **options):
        if "auto_pad" not in options:
            options = {"pads": [size // 2] * 4} | options
        bias = self.rng.normal(size=outputs) / 4
        return self.g.Conv(x, self.weights(outputs, inputs, size, size), bias, **options)

    def resize(self, x, scale, **options):
        return self.g.Resize(x, "", [1.0, 1, scale, scale], **options)

    def pool(self, x, size=2):
        return self.g.MaxPool(x, kernel_shape=[size] * 2, strides=[size] * 2)


def esrgan(n):
    g, first = n.g, n.conv(n.x, 3, 8)
    features = [first]
    for count in range(3):
        features.append(g.LeakyRelu(n.conv(g.Concat(*features, axis=1), 8 + 4 * count, 4)))
    y = g.Add(first, g.Mul(n.conv(g.Concat(*features, axis=1), 20, 8), 0.2))
    for _ in range(2):
        y = g.LeakyRelu(n.conv(n.resize(y, 2), 8, 8))
    return n.conv(y, 8, 3)


def unet(n):
    g, skips = n.g, [n.g.Relu(n.conv(n.x, 3, 4))]
    for _ in range(2):
        skips.append(g.Relu(n.conv(n.pool(skips[-1]), 4, 4)))
    y = g.ConvTranspose(skips.pop(), n.weights(4, 4, 2, 2), strides=[2, 2])
    y = n.resize(n.conv(g.Concat(skips.pop(), y, axis=1), 8, 4), 2, mode="linear")
    return n.conv(g.Concat(skips.pop(), y, axis=1), 8, 2)


def shuffles(n):
    y = n.conv(n.g.SpaceToDepth(n.x, blocksize=2), 12, 27)
    return n.conv(n.g.DepthToSpace(y, blocksize=3, mode="CRD"))


def channels_last_block(n):
    """As in ConvNeXt: a norm and a product over the channels."""
    g = n.g
    y = g.Transpose(n.conv(n.x, 3, 6, 7), perm=[0, 2, 3, 1])
    y = g.MatMul(g.LayerNormalization(y, n.weights(6)), n.weights(6, 3))
    return g.Add(n.x, g.Transpose(g.Softmax(y), perm=[0, 3, 1, 2]))


def as_tokens(n):
    g = n.g
    tokens = g.Transpose(g.Reshape(n.conv(n.x), [0, 3, -1]), perm=[0, 2, 1])
    mixed = g.Transpose(g.MatMul(tokens, n.weights(3, 3)), perm=[0, 2, 1])
    return n.conv(g.Reshape(mixed, g.Shape(n.x)))


def noise_level_map(n):
    level = n.g.Expand(np.full((1, 1, 1, 1), 0.3), n.g.Shape(n.x))
    return n.conv(n.g.Concat(n.x, level, axis=1), 6)


def padded(n, mode):
    return n.conv(n.g.Pad(n.x, [0, 0, 2, 2] * 2, mode=mode), size=5, pads=[0] * 4)


FINITE = {
    "esrgan": esrgan,
    "unet": unet,
    "shuffles": shuffles,
    "channels last": channels_last_block,
    "tokens": as_tokens,
    "noise level map": noise_level_map,
    "reflection": lambda n: padded(n, "reflect"),
    "no padding": lambda n: n.conv(n.conv(n.x, pads=[0] * 4), pads=[0] * 4, strides=[3, 3]),
    "same padding": lambda n: n.conv(n.x, size=4, strides=[3, 2], auto_pad="SAME_UPPER"),
    "one-sided dilation": lambda n: n.conv(n.x, dilations=[5, 2], pads=[10, 0, 0, 4]),
    "transposed": lambda n: n.g.ConvTranspose(
        n.x, n.weights(3, 2, 5, 4), strides=[3, 2], pads=[1] * 4
    ),
    "cubic by three": lambda n: n.resize(n.conv(n.x), 3, mode="cubic"),
    "rows for columns": lambda n: n.g.Transpose(n.conv(n.x), perm=[0, 3, 2, 1]),
    "average": lambda n: n.g.AveragePool(n.x, kernel_shape=[4, 4], strides=[3, 3], ceil_mode=1),
    "a mask": lambda n: n.g.Cast(n.g.ArgMax(n.conv(n.x), axis=1), to=1),
}


def coordinates(n):
    columns = n.g.Range(0, n.g.Gather(n.g.Shape(n.x), 3), 1)
    return n.g.Add(n.x, n.g.Cast(columns, to=1))


def by_size(n):
    return n.g.Div(n.x, n.g.Cast(n.g.ReduceMin(n.g.Shape(n.x, start=2)), to=1))


NOT_FINITE = {
    "squeeze and excite": lambda n: n.g.Mul(n.x, n.g.GlobalAveragePool(n.x)),
    "instance norm": lambda n: n.g.InstanceNormalization(n.x, np.ones(3), np.ones(3)),
    "softmax of a row": lambda n: n.g.Softmax(n.x),
    "wrapping": lambda n: padded(n, "wrap"),
    "mirror": lambda n: n.g.Slice(n.x, [-1], [-(10**9)], [2], [-1]),
    "coordinates": coordinates,
    "by size": by_size,
    "aligned corners": lambda n: n.resize(
        n.x, 2, mode="linear", coordinate_transformation_mode="align_corners"
    ),
    "too wide": lambda n: n.conv(n.x, dilations=[40, 40], pads=[40] * 4),
}


def load(network, device="cpu", shape=IMAGE):
    n = Layers(shape)
    return sporkle.load(n.g.bytes(n.g.Identity(network(n), to_name="y")), device)


def image(rng, height, width, batch=1):
    return {"x": rng.uniform(size=(batch, 3, height, width)).astype("f4")}


def assert_tiles_are_exact(model, inputs, side):
    tiling = model.tiling(inputs, tile=side)
    assert tiling.is_exact
    assert max(tiling.tile) <= side
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tiled, whole = model.run(inputs, tile=side), model.run(inputs)
    assert list(tiled) == list(whole)
    for name, wanted in whole.items():
        assert tiled[name].shape == wanted.shape == tiling.output_shapes[name]
        np.testing.assert_allclose(tiled[name], wanted, rtol=0, atol=1e-5 * abs(wanted).max())


@pytest.mark.parametrize("network", [esrgan, unet])
def test_tiles_give_the_untiled_result(network, device, rng):
    assert_tiles_are_exact(load(network, device), image(rng, 68, 100), 56)


@pytest.mark.parametrize("name", FINITE)
def test_any_finite_reach_is_found(name, rng):
    model = load(FINITE[name])
    for height, width, side in (100, 76, 48), (20, 164, 63), (52, 44, 50):
        assert_tiles_are_exact(model, image(rng, height, width, 2), side)


def test_a_long_side_keeps_the_phase_of_a_resize(rng):
    assert load(FINITE["cubic by three"]).tiling({"x": (1, 3, 9000, 40)}, tile=256).is_exact


@pytest.mark.parametrize("name", NOT_FINITE)
def test_any_other_is_said_to_be_approximate(name, rng):
    model, inputs = load(NOT_FINITE[name]), image(rng, 66, 90)
    assert not model.tiling(inputs, tile=64).is_exact
    with pytest.warns(RuntimeWarning, match="the result is approximate"):
        assert model.run(inputs, tile=64)["y"].shape == model.run(inputs)["y"].shape


@pytest.mark.parametrize("measure", ["ReduceMin", "ReduceMax"])
@pytest.mark.parametrize(("limit", "is_exact"), [(100, False), (10, True), (300, True)])
def test_a_branch_on_the_size_must_be_that_of_the_whole(measure, limit, is_exact):
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
    g (float[1, 1, h, w] x) => (float[1, 1, h, w] y) <int64 limit = {{{limit}}}> {{
        sizes = Shape <start = 2> (x)
        side = {measure} <keepdims = 0> (sizes)
        is_large = Greater(side, limit)
        y = If(is_large) <
            then_branch = a () => (float[1, 1, h, w] o) {{ o = Softmax <axis = 1> (x) }},
            else_branch = b () => (float[1, 1, h, w] o) {{ o = LogSoftmax <axis = 1> (x) }}>
    }}"""
    model = sporkle.load(onnx.parser.parse_model(text).SerializeToString(), "cpu")
    assert model.tiling({"x": (1, 1, 200, 200)}, tile=64).is_exact == is_exact


def test_tiles_take_the_inputs_that_the_whole_takes(rng):
    g = Graph()
    y = g.Mul(g.input("x", IMAGE), g.Cast(g.input("gain", [1], "i8"), to=1), to_name="y")
    model = sporkle.load(g.bytes(y, g.Neg(g.input("other", IMAGE))), "cpu")
    inputs = image(rng, 40, 50) | {"gain": [2.0]}
    for spare in {}, {"other": image(rng, 60, 60)["x"]}:
        assert model.tiling(inputs | spare | {"gain": (1,)}, ["y"], tile=32).counts == (2, 2)
        np.testing.assert_array_equal(
            model.run(inputs | spare, ["y"], tile=32)["y"], 2 * inputs["x"]
        )
    with pytest.raises(ValueError, match="'gain' must be given"):
        model.run(image(rng, 40, 50), ["y"], tile=32)


def nearly_local(n):
    """The mean makes its reach infinite, and changes nothing."""
    y = n.resize(n.conv(n.x), 2)
    return n.g.Add(y, n.g.Mul(n.g.GlobalAveragePool(n.x), 0.0))


@pytest.mark.filterwarnings("ignore:.*approximate")
@pytest.mark.parametrize("size", [(70, 131), (33, 32), (200, 7)])
def test_blending_weights_sum_to_one_and_skip_the_edges(size, rng):
    model, inputs = load(nearly_local), image(rng, *size)
    assert_close(model.run(inputs, tile=32), model.run(inputs), 1e-6)


@pytest.mark.filterwarnings("ignore:.*approximate")
def test_tiles_fade_into_each_other():
    ramp = {"x": np.broadcast_to(np.arange(112, dtype="f4"), (1, 3, 8, 112))}
    means = load(lambda n: n.g.Add(n.g.Mul(n.x, 0.0), n.g.GlobalAveragePool(n.x)))
    row = means.run(ramp, tile=64)["y"][0, 0, 0]
    np.testing.assert_allclose(row, np.interp(np.arange(112), [51.5, 59.5], [31.5, 79.5]))


@pytest.mark.filterwarnings("ignore:.*approximate")
def test_a_model_of_one_size_takes_any_larger_image(rng):
    inputs, fixed = image(rng, 50, 81), load(nearly_local, shape=[1, 3, 32, 40])
    assert_close(fixed.run(inputs, tile="auto"), load(nearly_local).run(inputs), 1e-6)
    with pytest.raises(ValueError, match=r"must have the shape \[1, 3, 32, 40\]"):
        fixed.run(image(rng, 20, 81), tile="auto")


def test_several_images_and_outputs(rng):
    g = Graph()
    x, mask = g.input("x", ["h", "w", 3], "u1"), g.input("mask", [1, 1, "h", "w"])
    planes = g.Unsqueeze(g.Transpose(g.Cast(x, to=1), perm=[2, 0, 1]), [0])
    y = g.Conv(g.Mul(g.Mul(planes, mask), g.input("gain", [])), rng.normal(size=(2, 3, 3, 3)))
    model = sporkle.load(g.bytes(y, g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2])), "cpu")
    inputs = {"x": rng.integers(256, size=(41, 50, 3)), "mask": rng.uniform(size=(1, 1, 41, 50))}
    assert_tiles_are_exact(model, inputs | {"gain": np.float32(2)}, 24)


def vast(n):
    """Its 2^14 channels pass the limit on a tensor's elements at 2^17 pixels, but take no memory."""
    wide = n.g.Expand(n.g.Unsqueeze(n.conv(n.x), [1]), [1, 2**14, 1, 1, 1])
    return n.g.Gather(wide, 5, axis=1)


def test_an_image_past_the_limits_is_tiled_unasked(device, rng):
    inputs, plain = image(rng, 420, 430), Layers()
    wanted = reference(plain.g.bytes(plain.g.Identity(plain.conv(plain.x), to_name="y")), inputs)
    model = load(vast, device)
    assert model.tiling(inputs).is_exact
    assert_close(model.run(inputs), wanted)
    assert model.tiling(image(rng, 40, 40)) is None


def test_an_image_that_runs_out_of_memory_is_tiled_unasked(run, tmp_path):
    """The whole needs 300 MiB between its two layers, and the process has 100 to spare."""
    g = Graph()
    wide = g.Relu(g.Conv(g.input("x", [1, 1, "h", "w"]), np.ones((128, 1, 1, 1))))
    (tmp_path / "m.onnx").write_bytes(g.bytes(g.Conv(wide, np.ones((1, 128, 1, 2)), to_name="y")))
    script = """
import resource, numpy as np, sporkle
model = sporkle.load("m.onnx", "cpu")
x = np.random.default_rng(1).integers(9, size=(1, 1, 700, 900)).astype("f4")
model.run({"x": x[..., :64, :64]})
used = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmData" in line)
resource.setrlimit(resource.RLIMIT_DATA, (used * 2**10 + 100 * 2**20, resource.RLIM_INFINITY))
y = model.run({"x": x})["y"]
del model
assert np.array_equal(y, 128 * (x[..., 1:] + x[..., :-1]))
"""
    run(sys.executable, "-c", script, cwd=tmp_path)


def test_an_approximate_result_is_never_given_unasked(rng):
    model = load(lambda n: n.g.Mul(vast(n), n.g.GlobalAveragePool(n.x)))
    with pytest.raises(ValueError, match='ask with tile="auto"'):
        model.run(image(rng, 420, 430))


def test_automatic_tiles_need_under_two_gibibytes():
    model = load(lambda n: n.conv(n.conv(n.resize(n.conv(n.x, 3, 64), 4), 64, 64), 64, 3))
    tiling = model.tiling({"x": (1, 3, 3000, 4000)}, tile="auto")
    assert (tiling.is_exact, tiling.output_shapes) == (True, {"y": (1, 3, 12000, 16000)})
    assert 2**29 < model.explain(tiling.input_shapes).activation_bytes < 2**31


@pytest.mark.parametrize(
    ("tile", "error", "message"),
    [
        (0, ValueError, "a side in pixels"),
        (True, ValueError, "a side in pixels"),
        (3, ValueError, "8 or more"),
        ("large", ValueError, "'auto' or"),
        (2.5, TypeError, "integers"),
        (16, ValueError, "'scores' is no image"),
    ],
)
def test_refusals(rng, tile, error, message):
    model = sporkle.load(classifier(rng).SerializeToString(), "cpu")
    with pytest.raises(error, match=message):
        model.run({"image": image(rng, 40, 40)["x"]}, tile=tile)
