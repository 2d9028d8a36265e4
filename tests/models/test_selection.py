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


@pytest.mark.parametrize("dtype", ["f4", "f2", "f8", "i1", "i4", "u4", "i8", "u8"])
def test_top_k_of_every_dtype(device, rng, dtype):
    x = rng.choice(numbers(rng, 200, dtype), (2, 333, 3))
    for k in 0, 5, 333:
        values, indices = run_node(device, "TopK", x, np.array([k]), count=2, axis=1, largest=0)
        np.testing.assert_array_equal(indices, np.argsort(x, 1, stable=True)[:, :k], strict=True)
        np.testing.assert_array_equal(values, np.sort(x, 1)[:, :k], strict=True)


@pytest.mark.parametrize("k", [1, 50, 3000])
def test_top_k_of_rows_that_vary(device, rng, k):
    shapes = [(3, k), (2, k + 4097), (1, 250_000 if k == 50 else 9000)]
    calls = [(numbers(rng, shape), Fixed([k])) for shape in shapes]
    assert_like_reference(device, "TopK", calls, count=2)


@pytest.mark.parametrize("k", [3, 400, 70_000])
def test_top_k_of_rows_that_are_nearly_in_order(device, rng, k):
    rising = np.arange(70_000, dtype="f4")
    x = np.stack([rising, -rising, rising % 1000, rng.random(70_000, "f4") > 0.99])
    _, indices = run_node(device, "TopK", x, np.array([k]), count=2)
    np.testing.assert_array_equal(indices, np.argsort(-x, stable=True)[:, :k])


def test_nan_sorts_last_and_the_zeros_are_equal(device):
    x = np.array([0, -np.nan, -0.0, np.inf, -np.inf, np.nan, 0], "f4")
    assert run_node(device, "TopK", x, count=2, k=7, opset=9)[1].tolist() == [1, 5, 3, 0, 2, 6, 4]


def test_a_k_beyond_the_axis_is_refused():
    with pytest.raises(ValueError, match="from 0 to 3"):
        run_node("cpu", "TopK", np.ones(3, "f4"), Fixed([4]), count=2)


@pytest.mark.parametrize("dtype", ["f4", "i8", "?"])
def test_non_zero_and_compress(device, rng, dtype):
    shapes = {(2, 3, 4): 0.5, (5, 90, 11): 0.1, (2, 2, 2): 0, (1, 1, 3): 1, (2, 0, 3): 1}
    data = [numbers(rng, shape, dtype) * (rng.random(shape) < p) for shape, p in shapes.items()]
    assert_like_reference(device, "NonZero", [(x,) for x in data])
    assert_like_reference(device, "Compress", [(x, rng.random(40) < 0.5) for x in data[:4]], axis=1)
    assert_like_reference(device, "Compress", [(x, x.ravel() != 0) for x in data[:4]])
    (got,) = run_node(device, "NonZero", Fixed(data[0]))
    np.testing.assert_array_equal(got, np.nonzero(data[0]))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_unique(device, rng, dtype, is_sorted, axis):
    shapes = [(2, 9, 1), (3, 400, 2), (1, 1, 1)]
    calls = [(rng.choice(numbers(rng, 3, dtype), shape),) for shape in shapes]
    assert_like_reference(device, "Unique", calls, count=4, sorted=is_sorted, **axis)


def test_unique_of_nothing_and_of_nans(device):
    assert [y.size for y in run_node(device, "Unique", np.ones(0, "f4"), count=4)] == [0] * 4
    values, _, _, counts = run_node(device, "Unique", np.float32([np.nan, 1, np.nan]), count=4)
    np.testing.assert_array_equal([values, counts], [[1, np.nan], [1, 2]])


def test_a_threshold_that_is_met_exactly_suppresses_nothing(device):
    boxes = np.float32([[[0, 0, 2, 3], [0, 1, 2, 4], [9, 9, 5, 5], [5, 5, 9, 8.5]]])
    scores = np.float32([[[0.9, 0.8, 0.7, 0.6]]])
    limits = Fixed([2**63 - 1]), Fixed([0.5])
    (got,) = run_node(device, "NonMaxSuppression", boxes, scores, *limits)
    assert got.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 2]]


@pytest.mark.parametrize("is_centred", [0, 1])
def test_suppression_of_many_boxes(device, rng, is_centred):
    def call(batches, classes, count, most, overlap, least):
        centres, sides = (rng.uniform(1, end, (batches, count, 2)) for end in (100, 25))
        boxes = np.dstack([centres, sides if is_centred else centres + sides]).astype("f4")
        scores = rng.random((batches, classes, count), "f4").round(2)
        return boxes, scores, np.array([most]), np.float32([overlap]), np.float32([least])

    calls = [
        call(2, 3, 100, 20, 0.3, 0.5),
        call(1, 1, 2500, 2**63 - 1, 0.4, -1),
        call(1, 2, 33, 40, 0, 0.1),
        call(1, 2, 9, 5, 0.5, 2),
        call(1, 2, 9, 0, 0.5, 0),
        call(1, 2, 0, 5, 0.5, 0),
    ]
    assert_like_reference(device, "NonMaxSuppression", calls, center_point_box=is_centred)


def test_boxes_must_suit_their_scores():
    with pytest.raises(ValueError, match="it needs boxes of"):
        run_node("cpu", "NonMaxSuppression", np.ones((1, 3, 4), "f4"), np.ones((1, 1, 4), "f4"))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams_are_counted(device, rng, mode):
    tokens = np.array([-1, 0, 2**32, 7])
    pool = [*tokens[:3], *tokens[[0, 1, 1, 1, 3, 2]], *tokens[[0, 1, 2, 3, 3, 3]]]
    options = {
        "pool_int64s": [int(token) for token in pool],
        "ngram_counts": [0, 3, 9],
        "ngram_indexes": rng.permutation(8).tolist(),
        "weights": [0.5 * n for n in range(8)],
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 2,
    }
    calls = [(rng.choice(tokens, shape),) for shape in [(3, 50), (1, 2), (2, 700)]]
    assert_like_reference(device, "TfIdfVectorizer", calls, mode=mode, **options)
