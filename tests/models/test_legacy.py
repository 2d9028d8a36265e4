"""Operators that only old files have."""

import numpy as np
import pytest

from nodes import Node, normal

GRID = np.linspace(-1.2, 1.2, 24, dtype="f4").reshape(2, 3, 2, 2)


@pytest.mark.parametrize(
    "node",
    [
        Node("Affine", "x", alpha=2.0, beta=0.5, opset=7),
        Node("Crop", "x", border=[1, 2, 3, 1], opset=7),
        Node("Crop", "x", border=[1, 2, 0, 0], scale=[2, 4], opset=7),
        Node("DynamicSlice", "x", [1], [-1], [3], opset=9),
        Node("ImageScaler", "x", bias=[1.0, 2.0, 3.0], scale=0.5, opset=7),
        Node("ParametricSoftplus", "x", alpha=2.0, beta=0.5, opset=7),
        Node("Scale", "x", scale=3.0, opset=7),
        Node("ScaledTanh", "x", alpha=2.0, beta=0.5, opset=7),
        Node("ms.ExpandDims", "x", np.int32(-2)),
        Node("ms.GatherND", "x", [[1, 2], [0, 1]]),
        Node("ms.GridSample", "x", GRID, mode="bicubic", padding_mode="border", opset=11),
        Node("ms.Range", 2, 7),
        Node("ms.Trilu", "x", 1, upper=0, opset=11),
    ],
    ids=lambda node: node.node.op_type,
)
def test_as_onnx_runtime(rng, node):
    node.check("cpu", {"x": normal(rng, 2, 3, 5, 6)}, {"x": normal(rng, 2, 3, 7, 8)})


def test_a_crop_beyond_the_image_is_an_error(rng):
    with pytest.raises(ValueError, match="crops more"):
        Node("Crop", "x", border=[4, 0, 3, 0], opset=7).run(x=normal(rng, 1, 1, 5, 6))
