"""Small ONNX models, written in a few lines, and the oracle for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import sporkle

PASSES = [
    "fold-constants",
    "name-activations",
    "fuse-rows",
    "fuse-attention",
    "fold-batch-norm",
    "fuse-convolutions",
    "fuse-chains",
    "channels-last",
    "reuse-memory",
]


class Graph:
    """`g.Conv(x, weights, pads=[1] * 4)` adds a node. An input that is not a name is a constant."""

    def __init__(self, opset=21, dtype="f4"):
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, name, shape, dtype=None):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        if isinstance(values, str):
            return values
        array = np.asarray(values)
        if array.dtype == np.float64:
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, operator):
        def add(*inputs, to_name=None, count=1, **attributes):
            first = to_name or f"{operator.lower()}{len(self.nodes)}"
            names = [first + "_" * n for n in range(count)]
            given = [*map(self.constant, inputs)]
            self.nodes.append(helper.make_node(operator, given, names, **attributes))
            return names[0] if count == 1 else names

        return add

    def proto(self, *outputs, dtype=None):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        results = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def bytes(self, *outputs, **options):
        return self.proto(*outputs, **options).SerializeToString()


def run(g, output, device, **inputs):
    return sporkle.load(g.bytes(output), device).run(inputs)[output]


def operations(model, **shapes):
    return [step.operation for step in model.explain(shapes).steps]


def spelled_out_norm(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 1e-5)))


def classifier(rng, dtype="f4", shape=("batch", 3, "height", "width")):
    """A residual block and a head. Its outputs are ten scores, and the features before them."""
    g = Graph(dtype=dtype)

    def layer(x, channels):
        y = g.Conv(x, rng.normal(size=(8, channels, 3, 3)) / channels, pads=[1] * 4)
        return g.BatchNormalization(y, *rng.uniform(0.5, 1.5, (4, 8)))

    x = g.MaxPool(g.Relu(layer(g.input("image", shape), 3)), kernel_shape=[2, 2], strides=[2, 2])
    features = g.Relu(g.Add(layer(x, 8), x), to_name="features/0")
    pooled = g.GlobalAveragePool(features)
    batch = g.Unsqueeze(g.Gather(g.Shape(pooled), 0), [0])
    flat = g.Reshape(pooled, g.Concat(batch, [-1], axis=0))
    scores = g.Gemm(flat, rng.normal(size=(10, 8)), rng.normal(size=10), transB=1, to_name="scores")
    return g.proto(scores, features)


def encoder():
    """One layer of BERT, as exporters write it: 50 words, 256 positions and two heads of four."""
    g = Graph()

    def weights(*shape):
        return np.sin(np.arange(np.prod(shape)) + len(g.initializers)).reshape(shape).round(3)

    def dense(x):
        return g.Add(weights(8), g.MatMul(x, weights(8, 8)))

    def heads(x, order):
        return g.Transpose(g.Reshape(dense(x), g.Concat(sizes, [2, 4], axis=0)), perm=order)

    ids, mask = (g.input(name, ["batch", "length"], "i8") for name in ("ids", "mask"))
    sizes = g.Shape(ids)
    positions = g.Slice(np.arange(256)[None], [0], g.Slice(sizes, [1], [2]), [1])
    x = g.Add(g.Gather(weights(50, 8), ids, to_name="words"), g.Gather(weights(256, 8), positions))
    x = spelled_out_norm(g, x)
    hidden = g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze(mask, [1, 2]), to=1)), -1e9)
    scores = g.Div(g.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 8.0)
    mixed = g.MatMul(g.Softmax(g.Add(scores, hidden)), heads(x, [0, 2, 1, 3]))
    joined = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), g.Concat(sizes, [-1], axis=0))
    return g.proto(g.Add(dense(joined), x, to_name="states"))


def sentences(rng, shape):
    mask = np.arange(shape[1]) <= rng.integers(shape[1], size=(shape[0], 1))
    return {"ids": rng.integers(50, size=shape), "mask": mask.astype("i8")}


def reference(model, inputs):
    """By ONNX Runtime, with its own rewriting off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_close(got, wanted, tolerance=1e-5):
    assert list(got) == list(wanted)
    for name, right in wanted.items():
        assert (got[name].shape, got[name].dtype) == (right.shape, right.dtype), name
        size = np.linalg.norm(right.astype("f8"))
        error = np.linalg.norm(got[name].astype("f8") - right)
        assert error <= tolerance * size, f"{name}: {error / size:.1e}"
