"""Softmax and the normalisations: their one-launch kernels, their parts, and their spellings."""

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, operations, reference, run, spelled_out_norm

LIMIT = 5e-6


def standardised(x, axes, is_centred=True):
    centred = x - x.mean(axes, keepdims=True) * is_centred
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + 1e-5)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def along_rows(dtype="f4"):
    g = Graph(23, dtype)
    x, scale, bias = g.input("x", ["rows", "length"]), *(g.input(n, ["length"]) for n in "sb")
    results = [g.Softmax(x), g.LogSoftmax(x)]
    results += [g.LayerNormalization(x, scale, bias), g.RMSNormalization(x, scale)]
    return g.bytes(*results)


def rows_of(rng, rows, length, dtype="f4"):
    shapes = {"x": (rows, length), "s": length, "b": length}
    return {name: rng.normal(3, 2, shape).astype(dtype) for name, shape in shapes.items()}


def expected(inputs):
    x, scale, bias = (each.astype("f8") for each in inputs.values())
    logs = log_softmax(x)
    return np.exp(logs), logs, standardised(x, 1) * scale + bias, standardised(x, 1, False) * scale


def assert_near(outputs, wanted, limit=LIMIT):
    for (name, got), right in zip(outputs.items(), wanted, strict=True):
        assert np.linalg.norm(got - right) <= limit * np.linalg.norm(right), name


def test_rows_of_any_length(device, rng):
    model = sporkle.load(along_rows(), device)
    first = rows_of(rng, 5, 197)
    specialised = model.run(first)
    for rows, length in (300, 2), (1, 1), (70, 13), (3, 768), (2, 3073), (2, 16384):
        inputs = rows_of(rng, rows, length)
        assert_near(model.run(inputs), expected(inputs))
    assert operations(model, x=(2, 9), s=(9,), b=(9,)) == [
        f"{function} of 9" for function in ("softmax", "log softmax", "norm", "rms norm")
    ]
    size_free = model.run({**first, "x": first["x"][:4]})
    for name, got in size_free.items():
        np.testing.assert_array_equal(got, specialised[name][:4])


def test_the_parts_give_what_the_kernels_do(rng):
    fused, parts = (sporkle.load(along_rows(), "cpu", skip_passes=p) for p in ([], "fuse-rows"))
    assert "max of 50" in operations(parts, x=(2, 50), s=(50,), b=(50,))
    for length in 50, 16385:
        inputs = rows_of(rng, 2, length)
        assert_near(fused.run(inputs), expected(inputs))
        assert_close(fused.run(inputs), parts.run(inputs), LIMIT)


def test_float16_is_rounded_once(device, rng):
    inputs = rows_of(rng, 3, 101, "f2")
    outputs = sporkle.load(along_rows("f2"), device).run(inputs)
    for got, right in zip(outputs.values(), expected(inputs), strict=True):
        assert got.dtype == "f2"
        np.testing.assert_allclose(got, right, rtol=5e-4, atol=2e-6)


def test_a_row_keeps_its_infinities_and_nan_to_itself(device):
    x = np.array([[0, -np.inf, 0], [1, np.nan, 1], [-np.inf] * 3, [1, np.inf, 1], [-3e38] * 3])
    g = Graph()
    y = run(g, g.Softmax(g.input("x", x.shape)), device, x=x)
    np.testing.assert_allclose(y, [[0.5, 0, 0.5], *[[np.nan] * 3] * 3, [1 / 3] * 3], rtol=2e-7)


@pytest.mark.parametrize("opset", [18, 21])
def test_scales_that_do_not_follow_the_row(device, rng, opset):
    g, values = Graph(opset), rng.normal(size=(2, 6, 3, 5)).astype("f4")
    x = g.input("x", values.shape)
    channel, whole = rng.normal(size=(2, 6)), rng.normal(size=(2, 2, 1, 1, 5))
    given = channel if opset == 21 else channel[:, :2]
    results = [
        g.InstanceNormalization(x, *channel),
        g.GroupNormalization(x, *given, num_groups=2),
        g.LayerNormalization(x, *whole),
        g.LayerNormalization(x, channel[0, :5], channel[1, :3, None], axis=1),
    ]
    by_group = np.repeat(given, 6 // given.shape[1], axis=1)[..., None, None]
    wanted = [
        standardised(values, (2, 3)) * channel[0, :, None, None] + channel[1, :, None, None],
        standardised(values.reshape(2, 2, -1), 2).reshape(values.shape) * by_group[0] + by_group[1],
        standardised(values, 3) * whole[0] + whole[1],
        standardised(values, (1, 2, 3)) * channel[0, :5] + channel[1, :3, None],
    ]
    model = sporkle.load(g.bytes(*results), device)
    assert_near(model.run({"x": values}), wanted)
    assert operations(model)[:2] == ["norm of 15", "norm of 45"]


def test_an_image_is_not_transposed_for_a_row_kernel(rng):
    g = Graph()
    x = g.Conv(g.input("x", [1, 4, 5, 6]), rng.normal(size=(4, 4, 1, 1)))
    x = g.InstanceNormalization(g.Softmax(x, axis=1), *rng.normal(size=(2, 4)))
    source = g.bytes(g.Conv(x, rng.normal(size=(4, 4, 1, 1))))
    model, inputs = sporkle.load(source, "cpu"), {"x": rng.random((1, 4, 5, 6), "f4")}
    assert {"softmax of 4", "moments of 30"} <= set(operations(model))
    assert "copy" not in operations(model)
    assert_close(model.run(inputs), reference(source, inputs))


def exported_group_norm(g, x, shape, groups, scale, bias):
    """As PyTorch writes it."""
    flat = g.Reshape(x, [0, groups, -1])
    normal = g.InstanceNormalization(flat, np.ones(groups), np.zeros(groups))
    return g.Add(g.Mul(g.Reshape(normal, shape), scale[:, None, None]), bias[:, None, None])


@pytest.mark.parametrize("is_exported", [True, False])
def test_a_group_norm_reads_an_image_where_it_lies(rng, device, is_exported):
    g = Graph()
    x = g.Conv(g.input("x", ["n", 12, "h", "w"]), rng.normal(size=(12, 12, 1, 1)))
    scale, bias = rng.normal(size=(2, 12))
    x = (
        exported_group_norm(g, x, g.Shape(x), 3, scale, bias)
        if is_exported
        else g.GroupNormalization(x, scale, bias, num_groups=3)
    )
    source = g.bytes(g.Conv(g.Mul(x, g.Sigmoid(x)), rng.normal(size=(4, 12, 1, 1))))
    model = sporkle.load(source, device)
    for shape in [(2, 12, 7, 9), (1, 12, 70, 67), (3, 12, 1, 2)]:
        inputs = {"x": rng.standard_normal(shape, "f4")}
        assert_close(model.run(inputs), reference(source, inputs))
    _, moments, _, applied, _ = operations(model, x=(2, 12, 7, 9))
    assert (moments, applied) == (
        "moments of 252",
        "subtract, subtract, multiply, multiply, add, silu",
    )


@pytest.mark.parametrize("length", [1, 7, 64, 65, 4100, 300_001])
def test_moments_keep_a_small_spread_and_a_spike(rng, device, length):
    g = Graph()
    model = sporkle.load(
        g.bytes(g.InstanceNormalization(g.input("x", [1, 4, length]), np.ones(4), np.zeros(4))),
        device,
        skip_passes="fuse-rows",
    )
    x = rng.standard_normal((1, 4, length), "f4")
    x[0, 1] += 1e6
    x[0, 2, 0] = 1e5
    x[0, 3] = 0.1
    [got] = model.run({"x": x}).values()
    for row, right in zip(got[0], standardised(x[0].astype("f8"), 1), strict=True):
        assert np.linalg.norm(row - right) <= LIMIT * np.linalg.norm(right) + 1e-9


@pytest.mark.parametrize("length", [4, 12, 96, 180, 768, 1028, 4096])
@pytest.mark.parametrize(("dtype", "limit"), [("f4", LIMIT), ("f2", 1e-3)])
def test_norms_of_a_fixed_length(rng, device, length, dtype, limit):
    g = Graph(23, dtype)
    x, scale, bias = g.input("x", ["rows", length]), *(g.input(n, [length]) for n in "sb")
    model = sporkle.load(
        g.bytes(g.LayerNormalization(x, scale, bias), g.RMSNormalization(x, scale)), device
    )
    inputs = rows_of(rng, 37, length, dtype)
    inputs["x"][1] += 1e6 if dtype == "f4" else 1e3
    inputs["x"][2] = 1234.567
    assert_near(model.run(inputs), expected(inputs)[2:], limit)


ROW = np.arange(8) / 4


def mean_square(g, x, axis=-1):
    return g.Add(g.ReduceMean(g.Mul(x, x), [axis]), 0.1)


def centred(g, x, axis=-1):
    return g.Sub(x, g.ReduceMean(x, [axis]))


def shares(g, terms, axis=-1):
    return g.Div(terms, g.ReduceSum(terms, [axis]))


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (lambda g, x: g.Add(g.Mul(spelled_out_norm(g, x), ROW), ROW), ["norm of 8"]),
        (lambda g, x: g.Div(centred(g, x), g.Sqrt(mean_square(g, centred(g, x)))), ["norm of 8"]),
        (lambda g, x: g.Mul(ROW, g.Mul(x, g.Reciprocal(g.Sqrt(mean_square(g, x))))), ["rms norm of 8"]),
        (lambda g, x: g.Mul(g.Pow(mean_square(g, x), -0.5), x), ["rms norm of 8"]),
        (lambda g, x: shares(g, g.Exp(g.Sub(x, g.ReduceMax(x, [-1])))), ["softmax of 8"]),
        (lambda g, x: g.Add(spelled_out_norm(g, x), ROW), ["norm of 8", "add"]),
        # These only look alike.
        (lambda g, x: g.Div(x, g.Sqrt(mean_square(g, centred(g, x)))), None),
        (lambda g, x: g.Div(centred(g, x, 0), g.Sqrt(mean_square(g, centred(g, x, 0)))), None),
        (lambda g, x: g.Mul(g.Pow(mean_square(g, x), 0.5), x), None),
        (lambda g, x: shares(g, g.Exp(g.Sub(x, g.ReduceMax(x, [0])))), None),
        (lambda g, x: g.Div(g.Exp(x), g.ReduceSum(g.Exp(g.Neg(x)), [-1])), None),
        (lambda g, x: g.Div(x, g.Sqrt(g.ReduceMean(g.Mul(x, x), [-1], keepdims=0))), None),
    ],
)  # fmt: skip
def test_what_exporters_spell_out(rng, build, steps):
    g, inputs = Graph(), {"x": rng.normal(size=(8, 8)).astype("f4")}
    source = g.bytes(build(g, g.input("x", [8, 8])))
    model = sporkle.load(source, "cpu")
    assert_close(model.run(inputs), reference(source, inputs))
    assert steps in (None, operations(model))


def test_a_row_of_zeros_has_no_length_to_divide_by(device):
    g = Graph()
    y = g.LpNormalization(g.input("x", [2, 2]), p=1)
    assert run(g, y, device, x=[[0, 0], [-1, 3]]).tolist() == [[0, 0], [-0.25, 0.75]]


@pytest.mark.parametrize(
    ("opset", "count", "attributes"), [(15, 3, {"training_mode": 1}), (8, 5, {"spatial": 0})]
)
def test_a_batch_norm_in_training(device, rng, opset, count, attributes):
    g, x = Graph(opset), rng.normal(2, 3, (4, 3, 5)).astype("f4")
    axes, shape = ((0, 2), (3,)) if count == 3 else (0, (3, 5))
    scale, bias, mean, variance = rng.uniform(1, 2, (4, *shape))
    results = g.BatchNormalization(
        g.input("x", x.shape), scale, bias, mean, variance, count=count, momentum=0.75, **attributes
    )
    own = x.mean(axes, "f8"), x.var(axes, "f8")
    y = standardised(x, axes) * scale.reshape(3, -1) + bias.reshape(3, -1)
    wanted = y, 0.75 * mean + own[0] / 4, 0.75 * variance + own[1] / 4, *own
    assert_near(sporkle.load(g.bytes(*results), device).run({"x": x}), wanted[:count])
