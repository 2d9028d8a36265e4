"""What a call may choose: its outputs, and which of its inputs stay on the device."""

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph, assert_close, classifier, reference


def test_metadata(rng):
    model, facts = classifier(rng), {"labels": "chat\nchien", "é": ""}
    onnx.helper.set_model_props(model, facts)
    assert sporkle.load(model.SerializeToString(), "cpu").metadata == facts


def test_only_the_chosen_outputs_are_computed(device):
    g = Graph()
    x = g.input("x", [2])
    outputs = g.Neg(x, to_name="a"), g.Abs(x, to_name="b"), g.Gather(x, g.input("i", [], "i8"))
    model, inputs = sporkle.load(g.bytes(*outputs), device), {"x": [1, -2], "i": 7}
    with pytest.raises(ValueError, match="7"):
        model.run(inputs)
    found = model.run(inputs, outputs=["b", "a"])
    assert [(name, each.tolist()) for name, each in found.items()] == [
        ("b", [1, 2]),
        ("a", [-1, 2]),
    ]
    assert model.run({"x": model.device.tensor([1, -2], "f4")}, "a")["a"].numpy().tolist() == [
        -1,
        2,
    ]
    with pytest.raises(ValueError, match="there is no output 'c'"):
        model.run(inputs, outputs=["c"])


def decoder(rng):
    g = Graph()
    x = g.Gather(rng.normal(size=(10, 4)), g.input("ids", [1, "new"], "i4"))
    keys = g.Concat(g.input("past", [1, "old", 4]), x, axis=1, to_name="present")
    weights = g.Softmax(g.MatMul(x, g.Transpose(keys, perm=[0, 2, 1])))
    return g.bytes(g.MatMul(weights, keys, to_name="states"), keys)


def test_a_cache_stays_on_the_device_beside_arrays(device, rng):
    source = decoder(rng)
    model, past = sporkle.load(source, device), np.zeros((1, 0, 4), "f4")
    cache = model.device.tensor(past)
    for ids in [[3, 1, 4]], [[1]], [[5]]:
        outputs = model.run({"ids": ids, "past": cache})
        wanted = reference(source, {"ids": np.int32(ids), "past": past})
        assert all(isinstance(each, sporkle.Tensor) for each in outputs.values())
        assert_close({name: each.numpy() for name, each in outputs.items()}, wanted)
        cache, past = outputs["present"], wanted["present"]
    with pytest.raises(ValueError, match="'ids'"):
        model.run({"ids": [[0.5]], "past": cache})


def test_a_sequence_is_a_list_and_an_absent_optional_is_none():
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (seq(float[n]) s, optional(float[1]) o) => (seq(float[n]) t, optional(float[1]) p)
    { t = SequenceErase(s) p = Identity(o) }"""
    model = sporkle.load(onnx.parser.parse_model(text).SerializeToString(), "cpu")
    assert [(port.is_sequence, port.is_optional) for port in model.inputs] == [(1, 0), (0, 1)]
    found = model.run({"s": [[1, 2], [3], [4]], "o": None})
    assert ([each.tolist() for each in found["t"]], found["p"]) == ([[1, 2], [3]], None)
    found = model.run({"s": [model.device.empty(2)], "o": [7]})
    assert (found["t"], found["p"].numpy().tolist()) == ([], [7])


def test_weights_may_pass_the_smallest_limit_on_a_buffer(device):
    """One table of 129 MiB is both the embedding and the head, as in GPT-2."""
    table = np.add.outer(np.arange(33025, dtype="f4") % 7, np.arange(1024, dtype="f4") % 5)
    g, ids = Graph(), np.array([33024, -2, 5])
    shared = g.constant(table)
    rows = g.Gather(shared, g.input("ids", [3], "i8"), to_name="rows")
    found = sporkle.load(
        g.bytes(rows, g.Gemm(rows, shared, table[:, 0], transB=1, to_name="y")), device
    ).run({"ids": ids})
    np.testing.assert_array_equal(found["rows"], table[ids])
    np.testing.assert_array_equal(found["y"], table[ids] @ table.T + table[:, 0])


def test_slips_in_a_call_are_named(rng):
    model = sporkle.load(decoder(rng), "cpu")
    with pytest.raises(TypeError, match=r"inputs come first: run\(inputs, outputs\)"):
        model.run(None, {"ids": [[1]]})
    with pytest.raises(ValueError, match="the input 'ids' must have rows of one length"):
        model.run({"ids": [[1, 2], [3]]})
