"""Models of one node, which run at several sizes against an oracle."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import sporkle
from graphs import assert_close, reference


def normal(rng, *shape, spread=1.0):
    return (spread * rng.normal(size=shape)).astype("f4")


def codes(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def by_specification(model, inputs):
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


class Node:
    """An input is the name of a model's input, a constant, or None. "ms." is com.microsoft."""

    def __init__(self, operator, *inputs, outputs=1, opset=23, **attributes):
        self.opset, self.constants, names = opset, [], []
        for given in inputs:
            if given is None or isinstance(given, str):
                names.append(given or "")
            else:
                names.append(f"c{len(names)}")
                self.constants.append(numpy_helper.from_array(np.asarray(given), names[-1]))
        if isinstance(outputs, int):
            outputs = [f"y{n}" for n in range(outputs)]
        domain = "com.microsoft" if operator.startswith("ms.") else ""
        kind = operator.removeprefix("ms.")
        self.node = helper.make_node(kind, names, outputs, "node", domain=domain, **attributes)

    def model(self, inputs, results=None):
        """Its ports have the dtypes of the examples, and free sizes."""

        def port(name, example):
            kind = helper.np_dtype_to_tensor_dtype(example.dtype)
            return helper.make_tensor_value_info(name, kind, [None] * example.ndim)

        outputs = [onnx.ValueInfoProto(name=name) for name in self.node.output if name]
        if results:
            outputs = [port(*pair) for pair in results.items()]
        given = [port(*pair) for pair in inputs.items()]
        graph = helper.make_graph([self.node], "test", given, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def runs(self, device, calls, oracle=reference, **options):
        """Yields Sporkle's results and the oracle's, from one model for all the calls."""
        model = None
        for given in calls:
            inputs = {name: np.asarray(values) for name, values in given.items()}
            wanted = oracle(self.model(inputs), inputs)
            source = self.model(inputs, wanted).SerializeToString()
            model = model or sporkle.load(source, device, **options)
            yield model.run(inputs), wanted

    def check(self, device, *calls, tolerance=1e-5, **options):
        """Integers must be equal."""
        for got, wanted in self.runs(device, calls, **options):
            assert_close(got, wanted, tolerance)
            for name, right in wanted.items():
                if right.dtype.kind != "f":
                    np.testing.assert_array_equal(got[name], right)

    def run(self, device="cpu", result="f4", **inputs):
        """Gives the first output, which has that dtype."""
        inputs = {name: np.asarray(values) for name, values in inputs.items()}
        model = self.model(inputs, {"y0": np.zeros((), result)})
        model.graph.output[0].type.tensor_type.ClearField("shape")
        return sporkle.load(model.SerializeToString(), device).run(inputs)["y0"]
