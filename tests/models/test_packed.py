"""Digits and weights that are packed into bytes."""

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from nodes import Node, by_specification, codes

WITH_CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


@pytest.mark.parametrize(
    ("attributes", "radix"),
    [
        ({"bits": 3, "axis": 0}, 8),
        ({"radix": 3, "group_size": 39}, 3),
        ({"radix": 200, "group_size": 5, "axis": 1}, 200),
    ],
)
@pytest.mark.parametrize(("unit", "dtype"), [(2, "u1"), (12, "u4")])
def test_digits_are_packed_and_unpacked(rng, device, attributes, radix, unit, dtype):
    pack = Node("Pack", "x", opset=29, output_type=unit, **attributes)
    x = rng.integers(radix, size=(3, 11, 83), dtype="u1")
    pack.check(device, {"x": x}, {"x": x[:2, :5, :39].copy()}, oracle=by_specification)
    unpack = Node("Unpack", "x", x.shape[attributes.get("axis", -1)], opset=29, **attributes)
    np.testing.assert_array_equal(unpack.run(device, "u1", x=pack.run(device, dtype, x=x)), x)


def test_what_is_no_digit_is_an_error(device):
    with pytest.raises(ValueError, match="out of range"):
        Node("Pack", "x", opset=29, bits=2).run(device, "u1", x=np.uint8([1, 4]))
    with pytest.raises(ValueError, match="out of range"):
        Node("Unpack", "x", 5, opset=29, radix=3, group_size=5).run(device, "u1", x=np.uint8([243]))


@pytest.mark.parametrize("name", [n for n in GGUF_FORMATS if not n.startswith(WITH_CODEBOOKS)])
def test_the_formats_of_gguf(rng, name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = codes(rng, "u1", 3, size)
    # Scales stay finite, and far from the subnormal numbers.
    places = {"q2_k": [81, 83], "q3_k": [109], "q6_k": [209], "tq1_0": [53], "tq2_0": [65]}
    place = places.get(name.removeprefix("gguf:"), [0] if name == "gguf:mxfp4" else [1, 3])
    blocks[:, place] = blocks[:, place] & 0x87 | 0x38
    node = Node("DequantizePacked", blocks.ravel(), opset=29, format=name, shape=[3, elements])
    node.check("cpu", {}, oracle=by_specification, tolerance=1e-7)
