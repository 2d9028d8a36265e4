"""Sorting, and the operators whose sizes depend on the data."""

import numpy as np
import pytest

from single_nodes import Fixed, assert_like_reference, numbers, run_node


@pytest.mark.parametrize("largest", [0, 1])
def test_ties_go_to_the_lower_indices(device, rng, largest):
    x = rng.integers(4, size=1500).astype("f4")
    values, indices = run_node(device, "TopK", x, Fixed([6]), count=2, largest=largest)
    assert values.tolist() == [3 * largest] * 6
    assert indices.tolist() == np.flatnonzero(x == 3 * largest)[:6].tolist()


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "i4", "u4", "i8", "u8"])
def test_top_k_of_every_dtype(device, rng, dtype):
    x = rng.choice(numbers(rng, 200, dtype), (2, 333, 3))
    for k in 5, 333:
        values, indices = run_node(device, "TopK", x, Fixed([k]), count=2, axis=1, largest=0)
        np.testing.assert_array_equal(indices, np.argsort(x, 1, stable=True)[:, :k], strict=True)
        np.testing.assert_array_equal(values, np.sort(x, 1)[:, :k], strict=True)


@pytest.mark.parametrize("k", [1, 50, 3000])
def test_top_k_of_rows_that_vary(device, rng, k):
    shapes = [(3, k), (2, k + 4097), (1, 250_000 if k == 50 else 9000)]
    calls = [(numbers(rng, shape), Fixed([k])) for shape in shapes]
    assert_like_reference(device, "TopK", calls, count=2)


def test_nan_sorts_last_and_the_zeros_are_equal(device):
    x = np.array([0, -np.nan, -0.0, np.inf, -np.inf, np.nan, 0], "f4")
    assert run_node(device, "TopK", x, count=2, k=7, opset=9)[1].tolist() == [1, 5, 3, 0, 2, 6, 4]


def test_a_k_beyond_the_axis_is_refused():
    with pytest.raises(ValueError, match="from 0 to 3"):
        run_node("cpu", "TopK", np.ones(3, "f4"), Fixed([4]), count=2)
