"""Gathers, scatters and padding, on every dtype."""

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, reference
from single_nodes import Fixed, assert_like_reference, numbers, run_node

DTYPES = ["f4", "f2", "f8", "i8", "u1", "?"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_gathers(device, rng, dtype):
    def indices(length, shape):
        return rng.integers(-length, length, shape)

    sizes = [(2, 5, 3), (4, 70, 9), (1, 1, 1), (3, 2, 0)]
    data = [numbers(rng, shape, dtype) for shape in sizes]
    calls = [(x, indices(x.shape[1], (len(x), 7, x.shape[2] // 2))) for x in data]
    assert_like_reference(device, "GatherElements", calls, axis=-2)
    calls = [(x, indices(x.shape[1], (len(x), 4, 1))) for x in data[:3]]
    assert_like_reference(device, "GatherND", calls, batch_dims=1)
    calls = [(x, rng.integers(len(x) + 1, size=x.shape[1])) for x in data[:3]]
    assert_like_reference(device, "ReverseSequence", calls)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_last_update_of_a_target_wins(device, rng, dtype):
    calls = [
        (numbers(rng, (2, n, 3), dtype), rng.integers(-n, n, shape), numbers(rng, shape, dtype))
        for n, shape in [(5, (2, 9, 2)), (40, (1, 300, 3)), (3, (2, 0, 3))]
    ]
    assert_like_reference(device, "ScatterElements", calls, axis=1)
    x, updates = numbers(rng, (3, 4, 70), dtype), numbers(rng, (2, 10, 70), dtype)
    points = rng.integers([-3, -4], [3, 4], (2, 10, 2))
    wanted = x.copy()
    for point, update in zip(points.reshape(-1, 2), updates.reshape(-1, 70), strict=True):
        wanted[tuple(point)] = update
    for given in points, Fixed(points):
        (got,) = run_node(device, "ScatterND", x, given, updates)
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u8", "?"])
def test_updates_of_one_target_combine(device, rng, dtype):
    functions = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    x, updates = numbers(rng, (9, 2), dtype), numbers(rng, (5000, 2), dtype)
    rows = np.minimum(rng.geometric(0.85, 5000), 7)
    for name, function in functions.items():
        if name == "mul" and x.dtype.kind != "b":
            updates = 1 + updates / 1000 if x.dtype.kind == "f" else updates | 1
        wanted = x.astype("f8" if x.dtype.kind == "f" else dtype)
        function.at(wanted, rows, updates)
        (got,) = run_node(device, "ScatterND", x, rows[:, None], updates, reduction=name)
        assert got.dtype == dtype
        if x.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, 2e-5 if dtype == "f4" else 1e-12)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("kept", [(2, 7, 1, 1), (1, 7, 4, 1), (2, 1, 1, 3)])
def test_indices_that_are_broadcast(device, rng, kept):
    g, shape = Graph(), (2, 7, 4, 3)
    x, updates = g.input("x", [2, "n", 4, 3]), g.input("updates", shape)
    at = g.Expand(g.input("at", kept, "i8"), shape)
    added = g.ScatterElements(x, at, updates, axis=1, reduction="add")
    source = g.bytes(g.GatherElements(x, at, axis=1), added)
    inputs = {"x": numbers(rng, (2, 5, 4, 3)), "updates": numbers(rng, shape)}
    inputs["at"] = rng.integers(-5, 5, kept)
    assert_close(sporkle.load(source, device).run(inputs), reference(source, inputs), 1e-6)


def test_a_target_may_have_more_updates_than_a_thread_may_loop(device):
    count = 100_000
    inputs = np.ones(2, "f4"), np.ones(count, "i8"), np.full(count, 0.1, "f4")
    (got,) = run_node(device, "ScatterElements", *inputs, reduction="add")
    np.testing.assert_allclose(got, [1, 1 + count / 10], 2e-6)


def test_a_scatter_of_constants_costs_nothing():
    g = Graph()
    mask = g.ScatterND(np.zeros((4, 3)), [[1], [3]], np.ones((2, 3)))
    model = sporkle.load(g.bytes(g.Add(g.input("x", [4, 3]), mask, to_name="y")), "cpu")
    assert len(model.explain({"x": (4, 3)}).steps) == 1
    assert model.run({"x": np.ones((4, 3))})["y"][:, 0].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_cache_is_written_from_each_batch_s_index(device, rng, mode):
    cache, update = numbers(rng, (2, 3, 6, 4), "f2"), numbers(rng, (2, 3, 2, 4), "f2")
    starts = np.array([4, 1] if mode == "linear" else [5, 13])
    wanted = cache.copy()
    for batch, start in enumerate(starts):
        wanted[batch][:, (start + np.arange(2)) % 6] = update[batch]
    (got,) = run_node(device, "TensorScatter", cache, update, starts, mode=mode, opset=24)
    np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1", "?"])
def test_padding_and_tiling(device, rng, dtype):
    data = [numbers(rng, shape, dtype) for shape in [(3, 4), (5, 9)]]
    pads = Fixed([2, -1, 1, 2])
    calls = [(x, pads, numbers(rng, (), dtype)) for x in data]
    assert_like_reference(device, "Pad", calls)
    for mode in "constant", "edge", "reflect", "wrap":
        (got,) = run_node(device, "Pad", data[0], Fixed([2, 0, 1, 3]), mode=mode)
        np.testing.assert_array_equal(got, np.pad(data[0], [(2, 1), (0, 3)], mode), strict=True)
    assert_like_reference(device, "Tile", [(x, Fixed([2, 3])) for x in data])
    assert_like_reference(device, "CenterCropPad", [(x, Fixed([4, 4])) for x in data])


ONES = np.ones((2, 3), "f4")


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        ("GatherElements", (ONES, np.array([[0, 2]]))),
        ("GatherND", (ONES, np.array([[1, -4]]))),
        ("ScatterElements", (ONES, np.array([[2**32, 0, 0]]), ONES[:1])),
        ("ScatterND", (ONES, np.array([[-3]]), ONES[:1])),
        ("TensorScatter", (ONES[..., None], ONES[:, :2, None], np.array([0, 2]))),
        ("TensorScatter", (ONES[..., None], ONES[:, :2, None], np.array([-1, 0]))),
        ("ReverseSequence", (ONES, np.array([1, 2, 3]))),
        ("ReverseSequence", (ONES, np.array([1, 2, -1]))),
    ],
)
def test_an_index_out_of_range_names_its_node(device, operator, inputs):
    with pytest.raises(ValueError, match=r"'node'.*out of range"):
        run_node(device, operator, *inputs, opset=24)


@pytest.mark.parametrize(
    ("operator", "inputs", "message"),
    [
        ("GatherElements", (ONES, np.zeros((1, 4), "i8")), "do not suit"),
        ("GatherElements", (ONES, np.zeros(2, "i8")), "do not suit"),
        ("GatherElements", (ONES, ONES), "must be integers"),
        ("GatherElements", (ONES[:0], np.zeros((1, 3), "i8")), "empty axis"),
        ("ScatterElements", (ONES, np.zeros((1, 3), "i8"), ONES), "its updates must be"),
        ("ScatterND", (ONES, np.zeros((1, 3), "i8"), ONES), "do not suit"),
        ("ScatterND", (ONES, Fixed([[2]]), ONES[:1]), "has no index 2"),
        ("ScatterND", (ONES, Fixed([[1]]), np.ones((1, 3), "i4")), "one dtype"),
        ("TensorScatter", (ONES, ONES), "cannot be the batch"),
        ("ReverseSequence", (ONES, np.ones(2, "i8")), "do not suit"),
    ],
)
def test_a_bad_node_is_refused(operator, inputs, message):
    with pytest.raises(ValueError, match=message):
        run_node("cpu", operator, *inputs, opset=24)
