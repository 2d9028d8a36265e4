"""Integers, truths and bfloat16 as data."""

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph, encoder, run, sentences


def test_a_round_trip_through_integers_truncates(device):
    g = Graph()
    y = g.Cast(g.Cast(g.input("x", [3]), to=6), to=1)
    assert run(g, y, device, x=[-2.7, 0.6, 2049.5]).tolist() == [-2, 0, 2049]


def test_int64_is_exact(device):
    g = Graph(dtype="i8")
    x = np.array([2**62 + 1, -(2**53) - 1, 7])
    y = g.Add(g.Div(g.Clip(g.input("x", ["n"]), -(2**60)), [3]), g.Mod("x", [10]))
    got = run(g, y, device, x=x)
    assert got.dtype == "i8"
    assert got.tolist() == [(2**62 + 1) // 3 + 5, -((2**53 + 1) // 3) + 7, 9]


def test_bfloat16_rounds_in_a_cast_and_at_the_ports(device):
    g = Graph(dtype=onnx.helper.tensor_dtype_to_np_dtype(16))
    x = g.input("x", ["n", 2])
    product = g.MatMul(g.Add(x, [1.0, 0.0]), [[1.0], [256.0]])
    rounded = g.Cast(g.Add(g.Cast(x, to=1), np.float32(256.5)), to=16)
    model = sporkle.load(g.bytes(product, g.Sub(rounded, 256.0)), device)
    outputs = model.run({"x": [[1.001, 1], [0, 1]]})
    assert [each.tolist() for each in outputs.values()] == [[[258], [256]], [[2, 2], [0, 2]]]


def test_outputs_keep_their_dtypes(device):
    g = Graph()
    x = g.input("x", ["n"])
    for y, dtype, wanted in [
        (g.Slice(g.Less(x, 2.0), [1], [9]), "?", [True, False]),
        (g.Concat(g.Cast(x, to=2), np.array([9], "u1"), axis=0), "u1", [0, 1, 200, 9]),
        (g.Shape(x), "i8", [3]),
    ]:
        got = sporkle.load(g.bytes(y, dtype=dtype), device).run({"x": [0, 1, 200]})[y]
        assert (got.dtype, got.tolist()) == (dtype, wanted)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_indices_are_data(device, rng, dtype):
    g, table = Graph(), rng.normal(size=(3, 5, 2)).astype("f4")
    at = g.input("at", ["n", 2], dtype)
    model = sporkle.load(g.bytes(g.Gather(table, at, axis=1), g.GatherND(table, at)), device)
    assert "gather" in [step.operation for step in model.explain({"at": (4, 2)}).steps]
    for count in 4, 4, 1:
        indices = rng.integers([-3, -5], [3, 5], (count, 2), dtype)
        rows, points = model.run({"at": indices}).values()
        np.testing.assert_array_equal(rows, table[:, indices])
        np.testing.assert_array_equal(points, table[tuple(indices.T)])


@pytest.mark.parametrize("token", [50, -51, 2**32, -(2**63)])
def test_an_index_out_of_range_names_its_node(device, rng, token):
    model, inputs = sporkle.load(encoder().SerializeToString(), device), sentences(rng, (2, 5))
    wanted = model.run(inputs)["states"]
    wrong = inputs["ids"].copy()
    wrong[1, 3] = token
    with pytest.raises(ValueError, match=f"'words'.*{token}"):
        model.run(inputs | {"ids": wrong})
    np.testing.assert_array_equal(model.run(inputs)["states"], wanted)


def test_an_index_out_of_range_fails_only_its_own_batch(device):
    g = Graph()
    y = g.Gather(np.arange(5.0), g.input("at", ["n"], "i8"), to_name="y")
    model = sporkle.load(g.bytes(y), device)
    results = model.stream([[1, 2], [1, 9]])
    assert next(results)["y"].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"batch 1.*'y'.*index 9"):
        next(results)
    assert [result["y"].tolist() for result in model.stream([[3, 4]])] == [[3, 4]]
    assert model.run({"at": [0, 4]})["y"].tolist() == [0, 4]


def test_each_coordinate_of_a_point_is_checked(device):
    g = Graph()
    y = g.GatherND(np.ones((3, 5)), g.input("at", [1, 2], "i8"), to_name="point")
    with pytest.raises(ValueError, match="'point'"):
        run(g, y, device, at=[[0, 5]])


def test_indices_may_be_sums_of_integers(device):
    g = Graph()
    last = g.Sub(g.ReduceSum(g.input("mask", ["n"], "i8")), [1])
    model = sporkle.load(g.bytes(g.Gather(g.input("x", ["n"]), last, to_name="y")), device)
    for mask in [1, 1, 0], [1, 0, 0], [1, 1, 1]:
        assert model.run({"x": [5, 6, 7], "mask": mask})["y"].tolist() == [4 + sum(mask)]


def test_an_integer_input_takes_any_dtype_that_holds_its_values(device):
    g = Graph()
    model = sporkle.load(g.bytes(g.Cast(g.input("x", [2], "u1"), to=1, to_name="y")), device)
    batches = [[1, 255], [3.0, 4.0], np.array([5, 6], "u1")]
    assert [model.run({"x": x})["y"].tolist() for x in batches] == [[1, 255], [3, 4], [5, 6]]
    assert [each["y"].tolist() for each in model.stream(batches)] == [[1, 255], [3, 4], [5, 6]]
    for x in [1, 256], [0.5, 1]:
        with pytest.raises(ValueError, match=r"uint8.* cannot hold"):
            model.run({"x": x})


def test_the_result_of_a_failed_call_on_tensors_is_never_read(device):
    g = Graph()
    y = g.Gather(g.input("table", [9]), g.input("ids", [2], "i8"), to_name="y")
    model = sporkle.load(g.bytes(y), device)
    table = model.device.tensor(np.arange(9, dtype="f4"))
    failed = model.run({"table": table, "ids": [1, 50]})["y"]
    with pytest.raises(ValueError, match=r"an earlier call of a model.*the index 50"):
        table.numpy()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"gave this tensor failed.*the index 50"):
            failed.numpy()
    assert model.run({"table": table, "ids": [1, 5]})["y"].numpy().tolist() == [1, 5]
