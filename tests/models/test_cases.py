"""Small inputs that broke other libraries."""

import itertools

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, reference, run


def test_a_variance_does_not_cancel(device):
    g = Graph()
    y = g.InstanceNormalization(g.input("x", [1, 1, 2]), [1.0], [0.0], epsilon=0.0)
    np.testing.assert_allclose(run(g, y, device, x=[[[1e6 - 1, 1e6 + 1]]]), [[[-1, 1]]], 1e-6)


@pytest.mark.parametrize(("pool", "function"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_no_window_starts_in_the_trailing_pad(device, rng, pool, function):
    g, x = Graph(), rng.normal(size=(1, 1, 9, 9)).astype("f4")
    options = {"kernel_shape": [4, 4], "strides": [4, 4], "pads": [2] * 4, "ceil_mode": 1}
    y = run(g, getattr(g, pool)(g.input("x", x.shape), **options), device, x=x)
    parts = [slice(0, 2), slice(2, 6), slice(6, 9)]
    np.testing.assert_allclose(
        y[0, 0], [[function(x[0, 0, i, j]) for j in parts] for i in parts], 1e-5
    )


def test_weights_may_be_inputs_and_the_kernel_shape_left_out(device, rng):
    g = Graph()
    y = g.Conv(g.input("x", None), g.input("w", None), g.input("b", None), pads=[0, 0, 1, 0])
    model = sporkle.load(g.bytes(y), device)
    for _ in range(2):
        shapes = {"x": (2, 3, 10, 10), "w": (2, 3, 3, 3), "b": (2,)}
        inputs = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
        assert_close(model.run(inputs), reference(g.bytes(y), inputs))


def test_same_padding_with_dilation(device, rng):
    g = Graph()
    x, w = rng.normal(size=(1, 3, 22, 27)).astype("f4"), rng.normal(size=(4, 3, 3, 3))
    y = g.Conv(g.input("x", x.shape), w, dilations=[2, 2], auto_pad="SAME_LOWER")
    wanted = sporkle.conv2d(x, w, padding=2, dilation=2, device="cpu")
    assert_close({y: run(g, y, device, x=x)}, {y: wanted})


def test_one_dimension(device, rng):
    g, inputs = Graph(), {"x": rng.normal(size=(2, 4, 19)).astype("f4")}
    y = g.Conv(g.input("x", None), rng.normal(size=(6, 2, 3)), group=2, strides=[2], pads=[1, 0])
    y = g.ConvTranspose(g.MaxPool(y, kernel_shape=[2]), rng.normal(size=(6, 3, 4)), strides=[3])
    assert_close(sporkle.load(g.bytes(y), device).run(inputs), reference(g.bytes(y), inputs))


@pytest.mark.parametrize(
    "name", ["Relu", "Clip", "LeakyRelu", "HardSwish", "Elu", "Sign", "Softplus"]
)
def test_activations_pass_nan_on(device, name):
    g = Graph()
    y = run(g, getattr(g, name)(g.input("x", [3])), device, x=[np.nan, np.inf, -1])
    assert np.isnan(y).tolist() == [True, False, False]


def test_pooling_takes_nan_and_infinity_only_from_its_window(device):
    g = Graph()
    x, options = g.input("x", [1, 1, 5]), {"kernel_shape": [2], "pads": [1, 0], "strides": [2]}
    values = [[[-np.inf, np.nan, 1, 2, 3]]]
    np.testing.assert_array_equal(
        run(g, g.MaxPool(x, **options), device, x=values), [[[-np.inf, np.nan, 3]]]
    )
    np.testing.assert_array_equal(
        run(g, g.AveragePool(x, **options), device, x=values), [[[-np.inf, np.nan, 2.5]]]
    )


def test_an_empty_batch(device):
    g = Graph()
    y = g.Conv(g.input("x", ["n", 3, 3, 3]), np.ones((3, 3, 3, 3)))
    y = g.Softmax(g.Flatten(g.GlobalAveragePool(g.Relu(y))))
    assert run(g, y, device, x=np.ones((0, 3, 3, 3))).shape == (0, 3)


def test_an_image_of_bytes_is_cast(device):
    g = Graph()
    y = g.Div(g.Cast(g.Transpose(g.input("x", [3], "u1")), to=1), 255.0)
    assert run(g, y, device, x=np.array([0, 51, 255], "u1")).tolist() == pytest.approx([0, 0.2, 1])


def test_outputs_that_are_inputs_constants_or_each_other(device):
    g = Graph()
    y = g.Neg(g.input("x", [2]))
    names = ["x", y, g.Identity(y), g.constant([3.0, 4.0]), g.Slice(y, [0], [1])]
    outputs = sporkle.load(g.bytes(*names), device).run({"x": [1, 2]})
    assert [each.tolist() for each in outputs.values()] == [
        [1, 2],
        [-1, -2],
        [-1, -2],
        [3, 4],
        [-1],
    ]


def test_layers_with_equal_weights_keep_their_own_biases(device):
    g, w = Graph(), np.ones((1, 1, 1, 1))
    y = g.Conv(g.Conv(g.input("x", [1, 1, 1, 1]), w, [10.0]), w, [100.0])
    assert run(g, y, device, x=w).item() == 111


@pytest.mark.parametrize("scale", [0.3, 1 / 3, 0.6, 2 / 3, 0.8, 1.1, 1.2, 2.4])
def test_nearest_pixels_at_a_scale_that_float32_cannot_hold(scale):
    g, inputs = Graph(), {"x": np.arange(30, dtype="f4").reshape(1, 1, 1, 30)}
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    source = g.bytes(g.Resize(g.input("x", None), "", [1, 1, 1, scale], **options))
    assert_close(sporkle.load(source, "cpu").run(inputs), reference(source, inputs), 0)


def test_any_function_of_constants_may_give_a_shape():
    g = Graph()
    y = g.Reshape(g.input("x", [6]), g.Cast(g.Relu(g.Exp([0.7, 1.1])), to=7))
    assert run(g, y, "cpu", x=np.ones(6)).shape == (2, 3)


def test_truths_computed_from_the_data(device):
    g = Graph()
    x = g.input("x", [4])
    inside = g.And(g.Greater(x, 0.0), g.Not(g.Equal(x, 2.0)))
    y = g.Add(g.Where(g.Reshape(inside, [1, 4]), x, -5.0), g.Cast(g.Less(x, 0.0), to=1))
    assert run(g, y, device, x=[-1, 1, 2, np.nan]).tolist() == [[-4, 1, -5, -5]]


def test_a_cast_between_integers_wraps():
    g = Graph()
    assert run(g, g.Cast(g.Cast([-1, 300], to=2), to=1), "cpu").tolist() == [255, 44]


@pytest.mark.parametrize(
    ("mode", "pads", "wanted"),
    [
        ("reflect", [-3, 4], [3, 4, 5, 4, 3, 2, 1]),
        ("reflect", [4, -3], [4, 3, 2, 1, 0, 1, 2]),
        ("reflect", [-5, 2], [5, 4, 3]),
        ("reflect", [-7, 3], [3, 2]),
        ("edge", [-3, 2], [3, 4, 5, 5, 5]),
        ("edge", [-7, 3], [5, 5]),
        ("wrap", [-3, 4], [3, 4, 5, 3, 4, 5, 3]),
        ("wrap", [2, -3], [1, 2, 0, 1, 2]),
        ("constant", [-3, 1], [3, 4, 5, 9]),
        ("constant", [-7, 3], [9, 9]),
        ("constant", [3, -8], [9]),
        ("constant", [-8, 2], []),
    ],
)
def test_a_pad_that_crops(device, mode, pads, wanted):
    g, x = Graph(), np.arange(6, dtype="f4")
    assert run(g, g.Pad(g.input("x", [6]), pads, 9.0, mode=mode), device, x=x).tolist() == wanted
    assert run(g, g.Pad(x, pads, 9.0, mode=mode), device, x=x).tolist() == wanted


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_long_signals_are_padded_across_workgroups(device, rng, mode):
    g, x = Graph(), rng.normal(size=(3, 20011)).astype("f4")
    y = run(g, g.Pad(g.input("x", x.shape), [0, 200, 0, 7], mode=mode), device, x=x)
    np.testing.assert_array_equal(y, np.pad(x, [(0, 0), (200, 7)], mode))


@pytest.mark.parametrize(
    ("mode", "pads", "message"),
    [("constant", [-4, -4], "remove more than an axis of 6"), ("wrap", [-6, 3], "nothing to wrap")],
)
def test_a_pad_with_no_result_is_refused(mode, pads, message):
    g = Graph()
    with pytest.raises(ValueError, match=message):
        sporkle.load(g.bytes(g.Pad(g.input("x", [6]), pads, mode=mode)), "cpu")


@pytest.mark.parametrize("pads", [[-1, 2, 2, -1], [-5, 0, 3, 0]])
def test_a_pad_that_crops_before_a_convolution(rng, pads):
    g, inputs = Graph(), {"x": rng.normal(size=(1, 2, 4, 4)).astype("f4")}
    padded = g.Pad(g.input("x", None), pads, "", [2, 3])
    source = g.bytes(g.Conv(padded, rng.normal(size=(2, 2, 2, 2)), [1.0, 2.0]))
    assert_close(sporkle.load(source, "cpu").run(inputs), reference(source, inputs))


def scattered(x, w, bias, strides, dilations, pads, output_padding, group):
    """ConvTranspose by its definition, for one image."""
    extents = np.multiply(strides, np.subtract(x.shape[2:], 1)) + output_padding
    extents += np.multiply(dilations, np.subtract(w.shape[2:], 1)) + 1
    y = np.zeros((group, w.shape[1], *extents))
    for c, i, j, r, s in np.ndindex(*x.shape[1:], *w.shape[2:]):
        row, column = np.multiply([i, j], strides) + np.multiply([r, s], dilations)
        y[c * group // len(w), :, row, column] += x[0, c, i, j] * w[c, :, r, s]
    y = y.reshape(1, -1, *extents) + bias[:, None, None]
    return y[..., pads[0] : extents[0] - pads[2], pads[1] : extents[1] - pads[3]]


@pytest.mark.parametrize(("value", "is_value"), [(np.nan, np.isnan), (np.inf, np.isposinf)])
def test_a_transposed_convolution_spreads_a_value_to_its_window(device, value, is_value):
    g, x = Graph(), np.ones((1, 1, 5, 5), "f4")
    x[..., 2, 2] = value
    y = g.ConvTranspose(g.input("x", None), np.ones((1, 1, 3, 3)), strides=[2, 2])
    y = run(g, y, device, x=x)
    assert is_value(y[..., 4:7, 4:7]).all()
    assert np.count_nonzero(~np.isfinite(y)) == 9


def test_transposed_convolutions_of_every_geometry_keep_nan_in_its_window(device, rng):
    axes = list(itertools.product([1, 2, 3, 4, 5], [1, 2, 3, 4], [1, 2, 3]))
    pairs = list(zip(axes, rng.permutation(axes).tolist(), strict=True))
    for pair in pairs if device == "cpu" else pairs[5::13]:
        kernel, strides, dilations = zip(*pair, strict=True)
        group = int(rng.choice([1, 2, 4]))
        options = {
            "strides": strides,
            "dilations": dilations,
            "pads": rng.integers(0, np.tile(strides, 2) + 2).tolist(),
            "output_padding": rng.integers(0, strides).tolist(),
            "group": group,
        }
        g, x = Graph(), rng.normal(size=(1, 4, 6, 7)).astype("f4")
        x[0, rng.integers(4), rng.integers(6), rng.integers(7)] = np.nan
        w, bias = rng.normal(size=(4, 3, *kernel)), rng.normal(size=3 * group)
        y = run(g, g.ConvTranspose(g.input("x", None), w, bias, **options), device, x=x)
        wanted = scattered(x, w, bias, **options)
        np.testing.assert_allclose(y, wanted, atol=1e-5, err_msg=f"{kernel} {options}")


@pytest.mark.parametrize(
    ("build", "wanted"),
    [
        (lambda g, x: g.Pad(x, [0, 2, 0, 2]), [51]),
        (lambda g, x: g.Gather(x, [0, 49, 50], axis=1), [1]),
        (
            lambda g, x: g.Resize(
                x, "", "", [1, 293], mode="linear", coordinate_transformation_mode="align_corners"
            ),
            [97, 98, 99],
        ),
        (
            lambda g, x: g.Resize(
                x,
                "",
                "",
                [1, 3],
                mode="linear",
                antialias=1,
                coordinate_transformation_mode="asymmetric",
            ),
            [1],
        ),
    ],
)
def test_a_weight_of_zero_passes_no_nan_on(device, build, wanted):
    g, x = Graph(), np.ones((1, 147), "f4")
    x[0, 49] = np.nan
    assert (
        np.flatnonzero(np.isnan(run(g, build(g, g.input("x", None)), device, x=x))).tolist()
        == wanted
    )


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("after_convolution", [False, True])
def test_a_bound_that_clip_lacks_is_the_last_finite_value(device, dtype, after_convolution):
    g, most = Graph(dtype=dtype), np.finfo(dtype).max
    x = g.input("x", [1, 1, 3])
    results = [
        g.Clip(g.Conv(x, [[[1.0]]]) if after_convolution else x, *bounds)
        for bounds in [(), (0.0,), ("", 1.0), (0.0, np.inf)]
    ]
    outputs = sporkle.load(g.bytes(*results), device).run({"x": [[[-np.inf, 2, np.inf]]]})
    assert [each.ravel().tolist() for each in outputs.values()] == [
        [-most, 2, most],
        [0, 2, most],
        [-most, 1, 1],
        [0, 2, np.inf],
    ]


def test_a_batch_norm_of_a_list_has_one_channel(device):
    g = Graph()
    y = g.BatchNormalization(g.input("x", [3]), [6.0], [1.0], [2.0], [4.0], epsilon=0.0)
    assert run(g, y, device, x=[1, 2, 4]).tolist() == [-2, 1, 7]


@pytest.mark.parametrize("shape", [(3,), (3, 4)])
def test_a_batch_norm_that_is_not_spatial(device, rng, shape):
    g, x = Graph(opset=8), rng.normal(size=(2, 3, 4))
    statistics = rng.uniform(0.5, 1.5, (4, *shape))
    y = g.BatchNormalization(g.input("x", None), *statistics, spatial=0)
    scale, bias, mean, variance = statistics.reshape(4, 3, -1)
    wanted = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    np.testing.assert_allclose(run(g, y, device, x=x), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("pool", "options"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
@pytest.mark.parametrize(("size", "pad"), [(2, 0), (4, 1)])
def test_a_pool_wider_than_its_input(device, rng, pool, options, size, pad):
    g, inputs = Graph(opset=11), {"x": rng.normal(size=(1, 3, 1, 7)).astype("f4")}
    window = {"kernel_shape": [size] * 2, "strides": [2, 2], "pads": [pad] * 4}
    source = g.bytes(getattr(g, pool)(g.input("x", None), **window, **options))
    assert_close(sporkle.load(source, device).run(inputs), reference(source, inputs))


@pytest.mark.parametrize(
    "truths",
    [np.array([0, 1, 2, 255], "u1").view(bool), np.array([0, 1, 2, 255], "u1"), [0, 1, -1, 0.5]],
)
def test_any_input_but_zero_is_true(device, truths):
    g = Graph()
    x = g.input("x", [4], bool)
    results = [x, g.And(x, [False, True, False, True]), g.Equal(x, True)]
    model = sporkle.load(g.bytes(*(g.Cast(each, to=1) for each in results)), device)
    assert [each.tolist() for each in model.run({"x": truths}).values()] == [
        [0, 1, 1, 1],
        [0, 1, 0, 1],
        [0, 1, 1, 1],
    ]


@pytest.mark.parametrize("field", ["raw_data", "int32_data"])
def test_any_stored_value_but_zero_is_true(field):
    g = Graph()
    truths = g.constant(np.array([0, 1, 2, 255], "u1").view(bool))
    if field == "int32_data":
        g.initializers[0].ClearField("raw_data")
        g.initializers[0].int32_data.extend([0, 1, 256, -1])
    y = g.Sum(
        g.Cast(truths, to=1),
        g.Cast(g.Cast(truths, to=7), to=1),
        g.Cast(g.Equal(truths, True), to=1),
    )
    assert run(g, y, "cpu").tolist() == [0, 3, 3, 3]


def test_an_index_that_its_input_cannot_hold_is_refused():
    g = Graph()
    y = g.Gather([5.0, 6.0], g.input("at", [1], "i4"))
    assert run(g, y, "cpu", at=np.array([1], "i8")).tolist() == [6]
    with pytest.raises(ValueError, match="'at' is int32, which cannot hold 4294967297"):
        run(g, y, "cpu", at=np.array([2**32 + 1], "i8"))
