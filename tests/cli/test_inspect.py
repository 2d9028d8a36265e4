import numpy as np
import onnx
import pytest

from graphs import Graph


@pytest.fixture
def model():
    g = Graph()
    y = g.Relu(g.Relu(g.MatMul(g.input("x", ["batch", None, 3]), np.ones((3, 5)))), to_name="y")
    proto = g.proto(y)
    onnx.helper.set_model_props(proto, {"author": "Zoë\x1b[2J", "words": "a\n" * 500})
    return proto


def test_all_that_a_file_holds(sporkle, model):
    onnx.save(model, sporkle.folder / "m.onnx")
    plain = {"dtype": "float32", "sequence": False, "optional": False}
    assert sporkle.json("inspect", "m.onnx") == {
        "inputs": [{"name": "x", "shape": ["batch", None, 3], **plain}],
        "outputs": [{"name": "y", "shape": None, **plain}],
        "metadata": {"author": "Zoë\x1b[2J", "words": "a\n" * 500},
        "opset": 21,
        "operators": {"MatMul": 1, "Relu": 2},
        "parameters": 15,
        "parameter_bytes": 60,
        "lacks": [],
    }
    lines = [" ".join(line.split()) for line in sporkle("inspect", "m.onnx").stdout.splitlines()]
    assert {"x float32 [batch, any, 3]", "author Zoë [2J", "Relu 2"} <= set(lines)
    assert any(line.endswith("... (1000 bytes)") for line in lines)


def test_what_sporkle_lacks_is_no_failure(sporkle, model):
    model.graph.node[1].op_type, model.graph.node[2].op_type = "Stir", "Shake"
    onnx.save(model, sporkle.folder / "m.onnx")
    lacks = " ".join(sporkle.json("inspect", "m.onnx")["lacks"])
    text = sporkle("inspect", "m.onnx").stdout.split("Sporkle lacks:")[1]
    assert all(name in lacks and name in text for name in ("Stir", "Shake"))


def test_a_type_that_sporkle_lacks_has_its_own_name(sporkle, model):
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.STRING
    onnx.save(model, sporkle.folder / "m.onnx")
    assert sporkle.json("inspect", "m.onnx")["inputs"][0]["dtype"] == "string"


def test_another_file_is_refused(sporkle):
    sporkle.save(x=np.ones(3))
    assert "this is not an ONNX model" in sporkle.refusal("inspect", "x.npy")
