"""What stays float32 in a model that its file, or the option, makes float16."""

import numpy as np
import pytest

import sporkle
from graphs import PASSES, Graph, assert_close, reference, run, spelled_out_norm

LOWEST = float(np.finfo("f4").min)


@pytest.mark.parametrize(
    "average",
    [
        lambda g, x: g.GlobalAveragePool(x),
        lambda g, x: g.ReduceMean(x, [2, 3]),
        lambda g, x: g.AveragePool(x, kernel_shape=[256, 256]),
        lambda g, x: g.AveragePool(x, kernel_shape=[256, 256], pads=[1] * 4),
    ],
)
def test_float16_is_summed_in_float32(device, average):
    g = Graph(dtype="f2")
    y = run(g, average(g, g.input("x", None)), device, x=np.full((1, 2, 256, 256), 1.5, "f2"))
    assert y.dtype == "f2"
    assert set(y.flat) == {1.5}


def test_float16_statistics_do_not_overflow(device):
    g = Graph(dtype="f2")
    y = g.LayerNormalization(g.input("x", [1, 4]), np.ones(4))
    assert run(g, y, device, x=[[-3e4, 3e4, -3e4, 3e4]]).tolist() == [[-1, 1, -1, 1]]


def test_a_sum_past_the_range_reaches_a_product(device):
    g = Graph(dtype="f2")
    y = g.MatMul(g.ReduceSum(g.input("x", [1, 1024]), [1]), np.full((1, 1), 2.0**-7))
    assert run(g, y, device, x=np.full((1, 1024), 300, "f2")).tolist() == [[2400]]


def root_mean_square_norm(g, x):
    return g.Mul(x, g.Reciprocal(g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 2**-20))))


def deviation_by_moments(g, x):
    mean = g.ReduceMean(x, [-1], keepdims=0)
    return g.Sqrt(g.Sub(g.ReduceMean(g.Mul(x, x), [-1], keepdims=0), g.Mul(mean, mean)))


def unit_length(g, x):
    length = g.Sqrt(g.Clip(g.ReduceSum(g.Pow(x, 2.0), [-1]), 2**-20))
    return g.Div(x, g.Expand(length, g.Shape(x)))


def spelled_out_softmax(g, x):
    terms = g.Exp(g.Mul(x, 0.125))
    return g.Div(terms, g.ReduceSum(terms, [-1]))


def pooled_statistics(g, x):
    both = g.Concat(g.ReduceSumSquare(x, [-1]), g.ReduceL1(x, [-1]), axis=-1)
    return g.Sqrt(g.Pad(both, [1, 1], "", [-1]))


def local_norm(g, x):
    squares = g.AveragePool(g.Mul(x, x), kernel_shape=[3], pads=[1, 1])
    return g.Div(x, g.Sqrt(g.Add(squares, 1.0)))


def blurred_squares(g, x):
    blur = np.full((2, 1, 4), 0.25)
    return g.Sqrt(g.Conv(g.Conv(g.Mul(x, x), blur, group=2), blur, group=2))


@pytest.mark.parametrize(
    "build",
    [
        spelled_out_norm,
        root_mean_square_norm,
        deviation_by_moments,
        unit_length,
        spelled_out_softmax,
        pooled_statistics,
        local_norm,
        blurred_squares,
    ],
)
def test_statistics_are_those_of_float32_rounded(device, rng, build):
    x = rng.normal(size=(1, 2, 64)).astype("f2")
    x[..., 5] = 300, 600
    g = Graph()
    wide = g.bytes(build(g, g.input("x", x.shape)))
    (wanted,) = reference(wide, {"x": x.astype("f4")}).values()
    models = [sporkle.load(wide, device, dtype="f2")]
    for is_constant, skipped in [(False, []), (False, PASSES), (True, [])][
        : 3 if device == "cpu" else 1
    ]:
        g = Graph(dtype="f2")
        given = g.input("x", x.shape)
        source = g.bytes(build(g, g.constant(x) if is_constant else given))
        models.append(sporkle.load(source, device, skip_passes=skipped))
    for model in models:
        (got,) = model.run({"x": x}).values()
        np.testing.assert_allclose(got, wanted, rtol=5e-4, atol=1e-7)


MASKINGS = {
    "added": lambda g, x, kept: g.Add(x, g.Mul(g.Sub(1.0, kept), -1e9)),
    "lowest": lambda g, x, kept: g.Add(x, g.Mul(g.Sub(1.0, kept), LOWEST)),
    "moderate": lambda g, x, kept: g.Add(x, g.Mul(g.Sub(1.0, kept), -1e4)),
    "chosen": lambda g, x, kept: g.Where(g.Equal(kept, 0.0), LOWEST, x),
    "padded": lambda g, x, _: g.Add(x, g.Pad(g.Slice(x, [0], [1]), [0, 0, 2, 0], -1e9)),
    "joined": lambda g, x, kept: g.Add(
        x, g.Concat(*g.Split(g.Where(g.Equal(kept, 0.0), -1e9, 0.0), [1, 2], count=2), axis=0)
    ),
    "given": lambda g, x, _: g.Add(x, g.input("mask", [3, 4])),
    "as a bias": lambda g, x, _: g.Add(x, np.full(4, -1e9)),
}


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("is_folded", [False, True])
def test_a_mask_past_the_range_of_float16(device, masking, is_folded):
    kept = np.array([[1, 1, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]], "f4")
    given = {
        "x": np.arange(12, dtype="f4").reshape(3, 4) / 4,
        "kept": kept,
        "mask": (kept - 1) * 1e9,
    }
    g = Graph()
    scores = g.MatMul(g.input("x", [3, 4]), np.eye(4))
    masked = MASKINGS[masking](g, scores, kept if is_folded else g.input("kept", [3, 4]))
    source = g.bytes(g.MatMul(g.Softmax(masked), np.eye(4)))
    inputs = {port.name: given[port.name] for port in g.inputs}
    model = sporkle.load(source, device, dtype="f2")
    assert_close(model.run(inputs), reference(source, inputs), 1e-3)


@pytest.mark.parametrize("softmax", [lambda g, x: g.Softmax(x), spelled_out_softmax])
@pytest.mark.parametrize(("dtype", "option"), [("f2", None), ("f4", "f2")])
def test_the_weights_of_a_long_softmax_do_not_underflow(device, softmax, dtype, option):
    g = Graph(dtype=dtype)
    y = g.MatMul(softmax(g, g.input("x", [1, "keys"])), g.input("v", ["keys", 1]))
    model = sporkle.load(g.bytes(y), device, dtype=option)
    for keys in 4, 1_500_000 if device == "cpu" else 200_000:
        assert model.run({"x": np.zeros((1, keys)), "v": np.full((keys, 1), 3)})[y] == (
            pytest.approx(3, rel=5e-4)
        )


def test_a_row_that_is_all_masked_is_uniform(device):
    g = Graph()
    y = g.Softmax(MASKINGS["added"](g, g.input("x", [4]), g.input("kept", [4])))
    model = sporkle.load(g.bytes(y), device, dtype="f2")
    assert model.run({"x": np.zeros(4), "kept": np.zeros(4)})[y].tolist() == [0.25] * 4


def test_a_float16_files_mask_does_not_overflow(device):
    g = Graph(dtype="f2")
    y = g.Softmax(g.Add(g.input("x", [2]), g.Mul(g.Sub(1.0, g.input("kept", [2])), -65504.0)))
    assert run(g, y, device, x=[-32, -32], kept=[0, 0]).tolist() == [0.5, 0.5]


def test_a_tiny_epsilon_is_not_zero(device):
    g = Graph()
    x = g.input("x", [1, 2, 2])
    y = g.Conv(x, np.ones((2, 2, 1)))
    floor = g.Add(g.Abs(y), 1e-12)
    results = (
        g.Div(y, g.Expand(g.Clip(g.ReduceL2(y, [1]), 1e-12), [1, 2, 2])),
        g.Div(y, g.Mul(floor, g.Sign(floor))),
    )
    outputs = sporkle.load(g.bytes(*results), device, dtype="f2").run({"x": np.zeros((1, 2, 2))})
    assert [each.ravel().tolist() for each in outputs.values()] == [[0] * 4] * 2


def times(g, x, weight, *bias):
    return g.Conv(x, np.eye(2).reshape(2, 2, 1, 1) * weight, *(np.full(2, b) for b in bias))


def normalised(g, x, scale=1.0, bias=0.0):
    return g.BatchNormalization(x, *np.repeat([[scale], [bias], [0], [1]], 2, axis=1))


def view_of_a_sum_with_a_computed_constant(g, x):
    table = g.Resize(np.ones((1, 2, 2, 2)), "", "", [1, 2, 4, 4], mode="linear")
    y = g.Add(table, g.Conv(x, np.ones((2, 2, 1, 1))))
    return g.Conv(g.Slice(y, [0], [1], [1]), np.ones((1, 1, 1, 1)))


@pytest.mark.parametrize(
    ("build", "size"),
    [
        (spelled_out_norm, 300),
        (view_of_a_sum_with_a_computed_constant, 1),
        (lambda g, x: g.Div(g.Relu(x), g.Max(g.Relu(x), g.CastLike(1e-12, x))), 1),
        (lambda g, x: g.Mul(g.Conv(x, np.full((1, 2, 1, 1), 100.0)), 1000.0), 1e-3),
        (lambda g, x: g.Mul(g.Conv(x, np.full((1, 2, 1, 1), 0.01)), 1e-4), 1e3),
        (lambda g, x: times(g, times(g, x, 1e6), 1e-6), 1),
        (lambda g, x: times(g, times(g, x, 1e-9), 1e9), 1),
        (lambda g, x: times(g, x, 1e6), 1e-3),
        (lambda g, x: times(g, g.Relu(times(g, x, 1, 1e6)), 0.01), 1),
        (lambda g, x: times(g, g.Relu(normalised(g, times(g, x, 1), scale=1e6)), 1e-3), 1),
        (lambda g, x: times(g, normalised(g, times(g, x, 1), bias=1e6), 1e-3), 1),
        (lambda g, x: times(g, g.MaxPool(g.Div(x, 1e9), kernel_shape=[2, 2]), 1e3), 1),
    ],
)
def test_the_float16_option_narrows_only_what_fits(device, rng, build, size):
    g, inputs = Graph(), {"x": rng.normal(0, size, (1, 2, 4, 4)).astype("f4")}
    source = g.bytes(build(g, g.input("x", [1, 2, 4, 4])))
    assert_close(
        sporkle.load(source, device, dtype="f2").run(inputs), reference(source, inputs), 2e-3
    )


def test_what_lies_between_convolutions_is_float16(rng):
    g, shape = Graph(), [1, 8, 32, 32]

    def conv(x, channels=8):
        return g.Conv(x, rng.normal(size=(8, channels, 1, 1)))

    x = conv(g.input("x", shape))
    x = conv(g.InstanceNormalization(x, np.ones(8), np.ones(8)))
    x = conv(g.Mul(x, g.Sigmoid(conv(g.GlobalAveragePool(x)))))
    x = g.Concat(g.AveragePool(x, kernel_shape=[1, 2], strides=[1, 2]), g.Softmax(x), axis=3)
    source = g.bytes(g.GlobalAveragePool(conv(g.Mul(x, g.Gelu(conv(x))))))
    wide, narrow = (
        sporkle.load(source, "cpu", dtype=dtype, skip_passes="reuse-memory")
        .explain()
        .activation_bytes
        for dtype in ("f4", "f2")
    )
    assert narrow < 0.62 * wide


def through_a_large_value(g, x, product):
    """x, by way of 1,024 times x, with weights that each fit float16 well."""
    up, down = np.full((2, 2), 512.0), np.full((2, 2), 2.0**-11)
    if product == "Conv":
        return g.Conv(g.Relu(g.Conv(x, up[..., None])), down[..., None])
    ones = g.Add(g.Sub(x, x), 1.0)
    return g.Mul(g.MatMul(g.Mul(ones, 1024.0), g.Transpose(x, perm=[0, 2, 1])), 2.0**-10)


@pytest.mark.parametrize("product", ["Conv", "MatMul"])
@pytest.mark.parametrize(("dtype", "option"), [("f2", None), ("f4", "f2")])
def test_data_that_overflows_float16_is_run_again(device, product, dtype, option):
    g = Graph(dtype=dtype)
    y = through_a_large_value(g, g.input("x", [1, 2, 1]), product)
    model = sporkle.load(g.bytes(y), device, dtype=option)
    batches = np.array([3, 1000, 5, 2000], dtype).repeat(2).reshape(4, 1, 2, 1)
    for batch, streamed in zip(batches, model.stream(batches), strict=True):
        assert set(model.run({"x": batch})[y].flat) == set(streamed[y].flat) == {batch.max()}
        assert set(reference(g.bytes(y), {"x": batch})[y].flat) == {batch.max()}


def test_an_infinity_that_is_the_answer_stays():
    g = Graph(dtype="f2")
    y = g.Conv(g.input("x", [1, 1, 3]), [[[1024.0]]])
    got = run(g, y, "cpu", x=[[[1, 64, np.nan]]])
    np.testing.assert_array_equal(got, [[[1024, np.inf, np.nan]]])


def test_the_float32_option_widens_a_float16_model():
    g = Graph(dtype="f2")
    y = g.Conv(g.Conv(g.input("x", [1, 1, 1]), [[[1e3]]]), [[[2**-10]]])
    model = sporkle.load(g.bytes(y), "cpu", dtype="f4")
    assert model.run({"x": [[[1024]]]})[y].item() == 1000


@pytest.mark.parametrize("has_constant_rates", [False, True])
def test_angles_of_many_turns_keep_their_digits(device, has_constant_rates):
    rates = (1e4 ** -np.linspace(0, 0.75, 8)).astype("f4")
    g = Graph()
    positions = g.input("positions", [1, "length", 1])
    angles = g.MatMul(positions, rates[None] if has_constant_rates else rates[None, None])
    source = g.bytes(g.Cos(g.Concat(angles, angles, axis=2)))
    given = np.arange(3001, 3006, dtype="f4").reshape(1, -1, 1)
    [got] = sporkle.load(source, device, dtype="float16").run({"positions": given}).values()
    np.testing.assert_allclose(got, np.tile(np.cos(given * rates), 2), atol=1e-5)
