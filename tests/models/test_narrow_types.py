"""The types of under 8 bits."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import sporkle
from graphs import Graph, assert_close
from nodes import Node, by_specification, codes, normal

TYPES = ["UINT4", "INT4", "UINT2", "INT2", "FLOAT4E2M1"]


def narrow(rng, name, *shape):
    """All codes are equally likely."""
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    return rng.integers(4 if name.endswith("2") else 16, size=shape, dtype="u1").view(dtype)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(("axis", "granules"), [(0, (2, 71)), (1, (5, 18))])
def test_weights_in_blocks(rng, device, name, axis, granules):
    zeros = None if name == "FLOAT4E2M1" else narrow(rng, name, *granules)
    inputs = narrow(rng, name, 5, 71), normal(rng, *granules), zeros
    node = Node("DequantizeLinear", *inputs, axis=axis, block_size=4, opset=25)
    node.check(device, {}, oracle=by_specification, tolerance=0)


def test_the_type_follows_a_zero_point_through_nodes_and_functions(rng):
    g = Graph()
    zero = g.Constant(value=numpy_helper.from_array(narrow(rng, "INT4", 1, 1)))
    y = g.Requantise(g.input("x", [None]), g.Reshape(zero, [1]), domain="own")
    body = [
        helper.make_node("Constant", [], ["scale"], value_floats=[0.5]),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["y"]),
    ]
    model = g.proto(y)
    function = helper.make_function(
        "own", "Requantise", ["x", "zero"], ["y"], body, model.opset_import
    )
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("own", 1))
    inputs = {"x": np.linspace(-20, 20, 200, dtype="f4")}
    got = sporkle.load(model.SerializeToString(), "cpu").run(inputs)
    assert_close(got, by_specification(model, inputs), 0)
    assert len(np.unique(got[y])) == 16


def test_a_cast_wraps_integers(device):
    g = Graph()
    y = g.Cast(g.input("x", [4], "i8"), to=TensorProto.INT4)
    model = sporkle.load(g.bytes(y, dtype="i1"), device)
    assert model.run({"x": np.array([-9, -8, 8, 2**40 + 3])})[y].tolist() == [7, -8, -8, 3]


def test_a_type_that_cannot_be_followed_is_refused(rng):
    g = Graph()
    y = g.Cast(g.Add(narrow(rng, "INT4", 2), narrow(rng, "INT4", 2)), to=1)
    with pytest.raises(ValueError, match="Add of int4"):
        sporkle.load(g.bytes(y), "cpu")


def test_packed_data_of_the_wrong_length_is_refused(rng):
    g = Graph()
    y = g.Cast(narrow(rng, "UINT4", 5), to=1)
    g.initializers[0].dims[0] = 7
    with pytest.raises(ValueError, match="needs 4 bytes; got 3"):
        sporkle.load(g.bytes(y), "cpu")


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("INT4", {}),
        ("UINT4", {"gather_axis": 1, "quantize_axis": 1}),
        ("UINT4", {"gather_axis": 0, "quantize_axis": 0}),
        ("u1", {"bits": 4}),
        ("u1", {"bits": 8}),
        ("u1", {"bits": 2}),
    ],
)
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_a_table_of_embeddings(rng, device, kind, attributes, has_zero_points):
    blocks = (2, 48) if attributes.get("quantize_axis") == 0 else (20, 3)
    if kind == "u1":
        bits = attributes["bits"]
        data, zeros = codes(rng, kind, 20, 6 * bits), codes(rng, kind, 20, -(-3 * bits // 8))
    else:
        data, zeros = narrow(rng, kind, 20, 48), narrow(rng, kind, *blocks)
    inputs = data, "ids", normal(rng, *blocks), zeros if has_zero_points else None
    node = Node("ms.GatherBlockQuantized", *inputs, block_size=16, **attributes)
    node.check(device, {"ids": rng.integers(-20, 20, (2, 5))}, {"ids": [[19, 48, -49]]})


@pytest.mark.parametrize(("name", "least", "most"), [("INT4", -8, 7), ("UINT2", 0, 3)])
def test_an_input_refuses_what_its_type_cannot_hold(name, least, most):
    g = Graph(opset=25)
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    model = sporkle.load(g.bytes(g.Cast(g.input("x", [2], dtype), to=1, to_name="y")), "cpu")
    assert model.run({"x": [least, most]})["y"].tolist() == [least, most]
    with pytest.raises(ValueError, match=f"'x' is {name.lower()}, which cannot hold {most + 1}"):
        model.run({"x": [least, most + 1]})
    with pytest.raises(ValueError, match=f"'x'.*{least - 1}"):
        model.run({"x": [least - 1, most]})
