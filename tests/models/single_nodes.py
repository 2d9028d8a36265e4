"""Models of one node, whose inputs have free sizes, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper

import sporkle
from graphs import Graph, reference


class Fixed:
    """An input that is a constant of the model."""

    def __init__(self, values):
        self.values = values


def model_of(operator, inputs, *, opset=22, count=1, **attributes):
    """The model, and the inputs by name. None leaves an input out."""
    g, names = Graph(opset=opset), []
    for number, given in enumerate(inputs):
        if given is None or isinstance(given, Fixed):
            names.append(given.values if given else "")
        else:
            names.append(g.input(f"x{number}", [None] * given.ndim, given.dtype))
    getattr(g, operator)(*names, to_name="node", count=count, **attributes)
    proto = g.proto()
    typed = onnx.shape_inference.infer_shapes(proto, strict_mode=False).graph.value_info
    kinds = {value.name: value.type.tensor_type.elem_type for value in typed}
    proto.graph.output.extend(
        helper.make_tensor_value_info(name, kinds.get(name) or 1, None)
        for name in g.nodes[0].output
    )
    return proto.SerializeToString()


def named(inputs):
    return {f"x{n}": x for n, x in enumerate(inputs) if isinstance(x, np.ndarray)}


def run_node(device, operator, *inputs, **options):
    model = sporkle.load(model_of(operator, inputs, **options), device)
    return list(model.run(named(inputs)).values())


def assert_like_reference(device, operator, calls, *, tolerance=0, **options):
    """One loaded model takes each of the calls. The tolerance is a part of the largest value."""
    source = model_of(operator, calls[0], **options)
    model = sporkle.load(source, device)
    for inputs in calls:
        got = model.run(named(inputs))
        for name, right in reference(source, named(inputs)).items():
            if tolerance and right.dtype.kind == "f":
                most = tolerance * np.abs(right).max(initial=0)
                np.testing.assert_allclose(got[name], right, 0, most, strict=True)
            else:
                np.testing.assert_array_equal(got[name], right, strict=True)


def numbers(rng, shape, dtype="f4"):
    """Integers have their dtype's whole range."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = np.asarray(rng.normal(size=shape))
    return np.asarray(values > 0) if dtype == "?" else values.astype(dtype)
