"""Convolutions and pools beyond two dimensions, and the rarer pools."""

import numpy as np
import pytest

from single_nodes import Fixed, assert_like_reference, numbers, run_node

VOLUMES = [(2, 4, 7, 5, 6), (1, 4, 12, 8, 5)]


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((3, 3, 3), {"pads": [1] * 6}),
        ((2, 2, 2), {"strides": [2, 2, 2], "group": 2}),
        ((5, 1, 2), {"pads": [3, 0, 1, 0, 0, 0], "group": 4}),
        ((3, 2, 1), {"strides": [2, 1, 2], "dilations": [2, 2, 1], "pads": [1, 0, 0, 2, 1, 0]}),
        ((4, 3, 3), {"strides": [3, 2, 1], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_a_convolution_in_three_dimensions(device, rng, operator, kernel, options):
    weights = Fixed(numbers(rng, (4, 4 // options.get("group", 1), *kernel)))
    bias = Fixed(numbers(rng, 4))
    calls = [(numbers(rng, shape), weights, bias) for shape in VOLUMES]
    assert_like_reference(device, operator, calls, tolerance=2e-6, **options)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_a_convolution_in_four_dimensions_by_computed_weights(device, rng, operator):
    calls = [(numbers(rng, (2, 3, 4, 5, 3, 4)), numbers(rng, (3, 3, 2, 3, 2, 2)))]
    assert_like_reference(device, operator, calls, tolerance=2e-6, strides=[2, 1, 1, 2])


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("MaxPool", {"count": 2}),
        ("MaxPool", {"count": 2, "storage_order": 1, "dilations": [2, 1, 1]}),
        ("AveragePool", {"ceil_mode": 1}),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1}),
        ("LpPool", {"ceil_mode": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_a_pool_in_three_dimensions(device, rng, operator, options):
    window = {"kernel_shape": [3, 2, 3], "strides": [2, 2, 1], "pads": [1, 0, 1, 1, 1, 0]}
    calls = [(numbers(rng, shape).round(),) for shape in VOLUMES]
    assert_like_reference(device, operator, calls, tolerance=2e-6, **window, **options)


@pytest.mark.parametrize("opset", [11, 19])
def test_the_mean_of_a_window_that_overhangs(device, rng, opset):
    calls = [(numbers(rng, (1, 2, *extents)),) for extents in [(2, 1, 4), (5, 4, 1)]]
    options = {"kernel_shape": [3, 2, 3], "strides": [2, 3, 3], "count_include_pad": 1}
    assert_like_reference(device, "AveragePool", calls, tolerance=1e-6, opset=opset, **options)


def test_the_mean_of_a_window_that_misses_the_input_is_zero(device):
    window = {"kernel_shape": [2], "dilations": [2], "pads": [1, 1]}
    assert_like_reference(device, "AveragePool", [(np.ones((1, 1, 1), "f4"),)], **window)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_max_pool_of_integers(device, rng, dtype):
    calls = [(numbers(rng, shape[1:], dtype),) for shape in VOLUMES]
    assert_like_reference(device, "MaxPool", calls, count=2, kernel_shape=[3, 3], pads=[1] * 4)


def test_unpooling_puts_the_largest_back(device, rng):
    x, window = numbers(rng, (2, 3, 7, 6)), {"kernel_shape": [3, 3], "strides": [2, 2]}
    values, places = run_node(device, "MaxPool", x, count=2, **window)
    (got,) = run_node(device, "MaxUnpool", values, places, Fixed(x.shape), **window)
    np.testing.assert_array_equal(got, np.where(np.isin(x, values), x, 0))
    with pytest.raises(ValueError, match=r"'node'.*out of range"):
        run_node(device, "MaxUnpool", values, places, **window)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("i4", {"mode": "nearest"}),
        ("u1", {"mode": "nearest"}),
        ("u1", {"mode": "linear"}),
        ("i1", {"mode": "linear"}),
    ],
)
def test_resizing_integers(device, rng, dtype, options):
    scales = Fixed([1.0, 1.0, 2.0, 0.5])
    calls = [(numbers(rng, shape[1:], dtype), None, scales) for shape in VOLUMES]
    assert_like_reference(device, "Resize", calls, **options)


def test_resizing_keeps_a_flat_image_and_saturates(device):
    flat, sizes = np.full((3, 5), 255, "u1"), Fixed([7, 11])
    assert (run_node(device, "Resize", flat, None, None, sizes, mode="linear")[0] == 255).all()
    edge = np.uint8([0, 0, 255, 255])
    (got,) = run_node(device, "Resize", edge, None, Fixed([2.0]), mode="cubic")
    assert got.tolist() == [0, 0, 0, 58, 197, 255, 255, 255]


@pytest.mark.parametrize(
    ("operator", "shapes", "options", "message"),
    [
        ("Conv", [(1, 4, 3, 3, 3), (2, 3, 1, 1, 1)], {}, "do not suit"),
        ("Conv", [(1, 4, 3, 3, 3), (2, 4, 4, 1, 1)], {}, "window of 4"),
        ("Conv", [(1, 4), (2, 4)], {}, "at least one more axis"),
        ("ConvTranspose", [(1, 1, 1, 1, 1), (1, 1, 2000, 1, 1)], {}, "at most 1024"),
        ("LpPool", [(1, 1, 3)], {"kernel_shape": [2], "p": 0}, "at least 1"),
        ("MaxPool", [(1, 1, 3, 3, 3)], {"kernel_shape": [2, 2]}, "kernel must be 3"),
    ],
)
def test_a_bad_window_is_refused(operator, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        run_node("cpu", operator, *(np.ones(shape, "f4") for shape in shapes), **options)


@pytest.mark.parametrize(
    ("operator", "options"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_a_pool_keeps_float64(device, rng, operator, options):
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    x = rng.integers(99, size=(1, 2, 6, 7)).astype("f8")
    (narrow,) = run_node("cpu", operator, x.astype("f4"), **window, **options)
    (offset,) = run_node(device, operator, np.full_like(x, 2.0**30), **window, **options)
    (got,) = run_node(device, operator, x + 2.0**30, **window, **options)
    np.testing.assert_allclose(got - offset, narrow, 0, 1e-4)
