"""Long sums, and statistics of data that is far from zero, against float64."""

import numpy as np
import pytest

import sporkle
from graphs import Graph, run, spelled_out_norm

LIMIT = 5e-6


def terms(kind, count):
    if kind == "equal":
        return np.full((1, 1, count), 0.7, "f4")
    return np.random.default_rng(1).random((1, 1, count), "f4") + 1


@pytest.mark.parametrize("kind", ["equal", "uniform"])
def test_reductions_of_millions_of_terms(device, kind):
    g, values = Graph(), terms(kind, 3_000_001)
    x, wide = g.input("x", values.shape), values.astype("f8").ravel()
    exponentials = np.exp(wide).sum()
    wanted = {
        g.ReduceSum(x): wide.sum(),
        g.ReduceMean(x): wide.mean(),
        g.GlobalAveragePool(x): wide.mean(),
        g.ReduceL1(x): wide.sum(),
        g.ReduceL2(x): np.linalg.norm(wide),
        g.ReduceLogSumExp(x): np.log(exponentials),
        g.Softmax(x): np.exp(wide) / exponentials,
        g.LogSoftmax(x): wide - np.log(exponentials),
        g.ReduceSum(values): wide.sum(),
    }
    for name, got in sporkle.load(g.bytes(*wanted), device).run({"x": values}).items():
        np.testing.assert_allclose(got.ravel(), wanted[name], LIMIT, err_msg=name)


@pytest.mark.parametrize("kind", ["equal", "uniform"])
def test_long_windows(device, kind):
    taps = 2_000_000 if device == "cpu" else 8000  # A software driver refuses longer loops.
    g, values = Graph(), terms(kind, taps + 1)
    x, wide = g.input("x", values.shape), values.astype("f8").ravel()
    weights = 1 - np.abs(np.arange(taps // 2) + 0.5 - taps / 4) / (taps / 2)
    half = g.Slice(x, [0], [taps // 2], [2])
    wanted = {
        g.AveragePool(x, kernel_shape=[taps]): [wide[:-1].mean(), wide[1:].mean()],
        g.Resize(
            half, "", "", [1, 1, 1], mode="linear", antialias=1, exclude_outside=1
        ): np.average(wide[: taps // 2], weights=weights),
    }
    for name, got in sporkle.load(g.bytes(*wanted), device).run({"x": values}).items():
        np.testing.assert_allclose(got.ravel(), wanted[name], LIMIT, err_msg=name)


def test_a_long_window_keeps_an_infinity(device):
    g, x = Graph(), np.ones((1, 1, 200), "f4")
    x[..., 3] = np.inf
    y = g.AveragePool(g.input("x", None), kernel_shape=[100], strides=[100])
    assert run(g, y, device, x=x).tolist() == [[[np.inf, 1]]]


def norm_through_views(g, x):
    mean = g.Unsqueeze(g.ReduceMean(x, [-1], keepdims=0), [-1])
    negated = g.Sub(g.Expand(mean, g.Shape(x)), x)
    variance = g.GlobalAveragePool(g.Mul(negated, negated))
    return g.Div(g.Sub(x, g.GlobalAveragePool(x)), g.Sqrt(g.Add(variance, 1e-5)))


def norm_by_sums(g, x, length):
    total = g.ReduceSum(x, [-1], keepdims=0)
    centred = g.Sub(x, g.Unsqueeze(g.Div(total, float(length)), [-1]))
    deviation = g.Sqrt(g.Add(g.Div(g.ReduceSumSquare(centred, [-1]), float(length)), 1e-5))
    return g.Div(g.Sub(x, g.Mul(g.Unsqueeze(total, [-1]), 1 / length)), deviation)


def norms_of(values, device):
    """Each way to standardise the rows of a [1, C, length]."""
    g, (_, channels, length) = Graph(), values.shape
    x, affine = g.input("x", values.shape), (np.ones(channels), np.zeros(channels))
    results = [
        g.LayerNormalization(x, np.ones(length)),
        g.InstanceNormalization(x, *affine),
        g.GroupNormalization(x, *affine, num_groups=channels),
        spelled_out_norm(g, x),
        norm_through_views(g, x),
        norm_by_sums(g, x, length),
    ]
    return sporkle.load(g.bytes(*results), device).run({"x": values})


@pytest.mark.parametrize("length", [7, 96, 100_003])
def test_a_flat_row_is_normalised_to_zero(device, length):
    values = np.repeat(np.array([4321.7, -0.1, 1.2345e9, 3.3e15], "f4"), length)
    for name, got in norms_of(values.reshape(1, 4, length), device).items():
        assert not got.any(), name


@pytest.mark.parametrize("length", [96, 100_003])
def test_a_large_mean_does_not_hide_a_small_spread(device, rng, length):
    values = rng.normal([[4321.7], [-1e6], [1e9]], [[0.01], [0.1], [30]], (1, 3, length)).astype(
        "f4"
    )
    wide = values.astype("f8")
    wanted = (wide - wide.mean(2, keepdims=True)) / np.sqrt(wide.var(2, keepdims=True) + 1e-5)
    for name, got in norms_of(values, device).items():
        assert np.linalg.norm(got - wanted) <= LIMIT * np.linalg.norm(wanted), name


def test_a_batch_norm_subtracts_before_it_scales(device):
    g, mean = Graph(), np.float32(4321.7)
    y = g.BatchNormalization(g.input("x", [1, 1]), [1.0], [0.01], [mean], [0.0])
    assert run(g, y, device, x=[[mean]]).item() == np.float32(0.01)


def test_a_difference_from_an_infinite_mean_is_infinite(device):
    g = Graph()
    x = g.input("x", [3])
    y = run(g, g.Sub(x, g.ReduceMean(x)), device, x=[1, 2, np.inf])
    np.testing.assert_array_equal(y, [-np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize(("length", "columns"), [(2, 16), (49, 132), (1024, 20), (70_001, 16)])
def test_dense_columns_are_summed(rng, device, length, columns, is_free):
    g = Graph()
    x = g.input("x", [2, "length" if is_free else length, columns])
    values = rng.normal(1, 1, (2, length, columns)).astype("f4")
    values[0, -1, 0] = np.inf
    values[1, :, 1] = 3
    model = sporkle.load(g.bytes(g.ReduceMean(x, [1]), g.ReduceSum(x, [1])), device)
    means, sums = model.run({"x": values}).values()
    wanted = values.astype("f8").sum(1, keepdims=True)
    np.testing.assert_allclose(sums, wanted, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(means, wanted / length, rtol=1e-6, atol=1e-6)
    assert means[1, 0, 1] == 3
