"""Models whose every size is free, from a function that adds their nodes to a Graph."""

import numpy as np
from onnx import helper

import sporkle
from graphs import Graph


def with_dtypes(g, outputs, dtypes):
    """The file, with one dtype for all the outputs or one for each."""
    proto = g.proto(*outputs)
    each = [dtypes] * len(outputs) if isinstance(dtypes, str) else dtypes
    for output, dtype in zip(proto.graph.output, each, strict=True):
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return proto.SerializeToString()


def load_free(device, build, inputs, dtypes, opset=29):
    """A function from arrays to a list of them. `inputs` has the rank and the dtype of each."""
    g = Graph(opset)
    names = [g.input(f"x{n}", [None] * rank, dtype) for n, (rank, dtype) in enumerate(inputs)]
    model = sporkle.load(with_dtypes(g, build(g, *names), dtypes), device)
    return lambda *arrays: list(model.run(dict(zip(names, arrays, strict=True))).values())


def evaluate(device, build, *arrays, dtypes="f4", opset=29):
    return load_free(device, build, [(x.ndim, x.dtype) for x in arrays], dtypes, opset)(*arrays)
