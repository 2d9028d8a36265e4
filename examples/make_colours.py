"""Writes colours.onnx, a network that is small enough to keep here.

It scores an image as red, green or blue, and also gives its edges from left to right.
"""

import sys

import onnx

TEXT = """
<ir_version: 10, opset_import: ["" : 21], metadata_props: ["classes" : "red green blue"]>
colours (float[batch, 3, height, width] image)
    => (float[batch, 3] scores, float[batch, 1, height, width] edges)
    <float[3, 3] contrast = {2, -1, -1, -1, 2, -1, -1, -1, 2},
     float[1, 3, 1, 3] slope = {-1, 0, 1, -1, 0, 1, -1, 0, 1}>
{
    means = GlobalAveragePool(image)
    flat = Flatten(means)
    scores = MatMul(flat, contrast)
    steps = Conv<pads = [0, 1, 0, 1]>(image, slope)
    edges = Abs(steps)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(TEXT), sys.argv[1])
