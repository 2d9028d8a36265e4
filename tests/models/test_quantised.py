"""The operators of quantised files."""

import numpy as np
import pytest
from onnx import helper

import sporkle
from graphs import Graph, assert_close, reference
from nodes import Node, by_specification, codes, normal

F4, U1, I1 = np.float32, np.uint8, np.int8


def scales(rng, *shape):
    return rng.uniform(0.01, 0.03, shape).astype("f4")


def test_ties_round_to_even_before_the_zero_point_and_the_rest_saturates(device):
    node = Node("QuantizeLinear", "x", F4(0.25), I1(3))
    x = F4([0.125, 0.375, 0.625, 70, -70, np.inf, -1e30])
    assert node.run(device, "i1", x=x).tolist() == [3, 5, 5, 127, -128, 127, -128]


GRANULES = [
    ((), {}),
    ((5,), {"axis": 0}),
    ((70,), {"axis": 1}),
    ((3,), {"axis": -1}),
    ((3, 70, 3), {"axis": 0, "block_size": 2}),
    ((5, 3, 3), {"axis": 1, "block_size": 32}),
    ((5, 70, 2), {"axis": 2, "block_size": 2}),
]


@pytest.mark.parametrize(("granules", "attributes"), GRANULES)
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2"])
def test_each_granularity_of_activations_and_of_weights(rng, device, dtype, granules, attributes):
    parameters = scales(rng, *granules), codes(rng, dtype, *granules)
    x = codes(rng, dtype, 5, 70, 3)
    Node("QuantizeLinear", "x", *parameters, **attributes).check(
        "cpu", {"x": normal(rng, 5, 70, 3)}
    )
    Node("DequantizeLinear", "x", *parameters, **attributes).check("cpu", {"x": x}, tolerance=0)
    Node("DequantizeLinear", x, *parameters, **attributes).check(device, {}, tolerance=0)


def test_dynamic_quantisation(rng, device):
    values = [normal(rng, 4, 9), abs(normal(rng, 3, 700)), -abs(normal(rng, 1, 2))]
    calls = [{"x": x} for x in [*values, np.zeros((2, 2), "f4")]]
    Node("DynamicQuantizeLinear", "x", outputs=3, opset=11).check(device, *calls)


@pytest.mark.parametrize("options", [{}, {"precision": "fast"}, {"dtype": "float16"}])
def test_integer_sums_beyond_float32_are_exact(rng, device, options):
    def large(*shape):
        return rng.integers(250, 256, shape, "u1")

    def check(node, *shapes):
        calls = [{"x": large(*shape)} for shape in shapes]
        node.check(device, *calls, oracle=by_specification, **options)

    check(Node("MatMulInteger", "x", large(1543, 9)), (2, 3, 1543), (1, 1, 1543))
    check(Node("ConvInteger", "x", large(16, 28, 3, 3), pads=[1] * 4), (1, 28, 8, 8))
    check(Node("ConvInteger", "x", large(6, 61, 3, 3), group=2), (2, 122, 5, 4), (1, 122, 3, 6))
    check(Node("ConvInteger", "x", large(3, 2, 20, 19), strides=[2, 1]), (1, 2, 23, 20))


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 3, 4, 0), (3, 0, 5)), ((0,), (2, 0, 3)), ((2, 3, 0), (0,)), ((0,), (0,))],
)
def test_integer_products_of_any_rank_and_depth(rng, left, right):
    def operand(dtype, shape, depth):
        return codes(rng, dtype, *[extent or depth for extent in shape])

    calls = [
        {"a": operand("u1", left, depth), "b": operand("i1", right, depth)}
        for depth in (600, 1031, 7, 0)
    ]
    node = Node("MatMulInteger", "a", "b", U1(131), I1(-3))
    node.check("cpu", *calls, oracle=by_specification)


def test_zero_points_go_by_rows_and_by_columns(rng):
    a, b = codes(rng, "u1", 4, 6), codes(rng, "u1", 6, 4)
    rows, columns = codes(rng, "u1", 2, 4)
    got = Node("MatMulInteger", "a", b, rows, columns).run("cpu", "i4", a=a)
    assert (got == (a.astype("i4") - rows[:, None]) @ (b.astype("i4") - columns)).all()


def test_products_that_requantise(rng):
    x, y = (F4(0.02), U1(120)), (F4(0.3), U1(125))
    w = codes(rng, "u1", 6, 4, 3, 3), scales(rng, 6), np.full(6, 128, "u1")
    bias = rng.integers(-999, 999, 6, "i4")
    images = [codes(rng, "u1", 1, 8, 7, 6), codes(rng, "u1", 2, 8, 3, 9)]
    node = Node("QLinearConv", "x", *x, *w, *y, bias, group=2, pads=[1, 0, 1, 2], opset=10)
    node.check("cpu", *[{"x": image} for image in images])
    node = Node("ms.QLinearConv", "x", *x, *w, *y, bias, group=2, channels_last=1)
    node.check("cpu", {"x": images[0].transpose(0, 2, 3, 1).copy()})

    matrix = codes(rng, "u1", 40, 6), scales(rng, 6), codes(rng, "u1", 6)
    rows = [{"x": codes(rng, "u1", count, 40)} for count in (5, 1)]
    Node("QLinearMatMul", "x", *x, *matrix, *y, opset=10).check("cpu", *rows)
    turned = matrix[0].T, *matrix[1:]
    Node("ms.QGemm", "x", *x, *turned, bias, *y, transB=1, alpha=0.5).check("cpu", *rows)
    Node("ms.QGemm", "x", *x, *matrix, transA=1).check("cpu", {"x": codes(rng, "u1", 40, 3)})


def test_integer_products_that_give_reals(rng):
    b, scale, zero = codes(rng, "u1", 300, 6), scales(rng, 6), codes(rng, "u1", 6)
    bias = normal(rng, 6)
    node = Node("ms.MatMulIntegerToFloat", "x", b, F4(0.1), scale, U1(99), zero, bias)
    node.check("cpu", {"x": codes(rng, "u1", 2, 3, 300)})
    node = Node("ms.DynamicQuantizeMatMul", "x", b, scale, zero, bias)
    node.check("cpu", {"x": normal(rng, 2, 3, 300)}, {"x": normal(rng, 1, 9, 300)})


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_real_operators_on_codes(rng, dtype):
    """ONNX Runtime has tables and other orders of arithmetic, so a near tie may go either way."""
    a, b, y = ((scales(rng), codes(rng, dtype) // 4) for _ in range(3))
    other = codes(rng, dtype, 3, 1, 5)
    unit = F4(1 / 256), np.array(np.iinfo(dtype).min, dtype)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]}
    for node in [
        Node("ms.QLinearAdd", "x", *a, other, *b, *y),
        Node("ms.QLinearMul", "x", *a, other, *b, *y),
        Node("ms.QLinearLeakyRelu", "x", *a, *y, alpha=0.2),
        Node("ms.QLinearSigmoid", "x", *a, *unit),
        Node("ms.QLinearAveragePool", "x", *a, *y, **window),
        Node("ms.QLinearAveragePool", "x", *a, *y, channels_last=1, count_include_pad=1, **window),
        Node("ms.QLinearGlobalAveragePool", "x", *a, *y, channels_last=1),
        Node("ms.QLinearConcat", *y, "x", *a, "x", *b, axis=2),
        Node("ms.QLinearWhere", rng.random(5) < 0.5, "x", *a, other, *b, *y),
        Node("ms.NhwcMaxPool", "x", **window),
        *[softmax(a, unit, opset) for opset in (11, 13)],
    ]:
        ((got, wanted),) = node.runs("cpu", [{"x": codes(rng, dtype, 2, 3, 6, 5)}])
        errors = abs(got["y0"].astype("i4") - wanted["y0"])
        assert errors.max() <= 1, node.node.op_type
        assert errors.mean() < 0.05, node.node.op_type


def softmax(given, result, opset):
    node = Node("ms.QLinearSoftmax", "x", *given, *result, axis=2)
    node.node.attribute.append(helper.make_attribute("opset", opset))
    return node


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "real"), (8, "packed"), (2, None)]
)
@pytest.mark.parametrize(("depth", "block", "n"), [(512, 256, 7), (75, 16, 133), (300, 32, 64)])
def test_weights_of_a_few_bits(rng, device, bits, zeros, depth, block, n):
    blocks = -(-depth // block)
    points = {
        "packed": codes(rng, "u1", n, -(-blocks * bits // 8)),
        "real": normal(rng, n, blocks) + 8,
    }
    weights = codes(rng, "u1", n, blocks, block * bits // 8), scales(rng, n, blocks)
    inputs = *weights, points.get(zeros), None, normal(rng, n)
    node = Node("ms.MatMulNBits", "x", *inputs, K=depth, N=n, bits=bits, block_size=block)
    node.check(device, *[{"x": normal(rng, *rows, depth)} for rows in [(2, 9), (1, 1), (2, 3)]])


def test_a_few_rows_read_weights_of_a_few_bits_where_they_lie(rng, device):
    weights = codes(rng, "u1", 256, 16, 16), scales(rng, 256, 16), codes(rng, "u1", 256, 8)
    node = Node("ms.MatMulNBits", "x", *weights, K=512, N=256, bits=4, block_size=32)
    inputs = {"x": normal(rng, 2, 512)}
    model = sporkle.load(node.model(inputs, {"y0": inputs["x"]}).SerializeToString(), device)
    assert model.explain(inputs).activation_bytes < weights[0].nbytes / 4


@pytest.mark.parametrize("rows", [1, 20])
def test_weights_of_a_few_bits_may_all_be_inputs(rng, device, rows):
    node = Node("ms.MatMulNBits", "x", "b", "s", "z", K=64, N=70, bits=4, block_size=16)
    weights = {
        "b": codes(rng, "u1", 70, 4, 8),
        "s": scales(rng, 70, 4),
        "z": codes(rng, "u1", 70, 2),
    }
    node.check(device, {"x": normal(rng, rows, 64), **weights})


def test_weights_of_a_few_bits_may_be_an_input_and_name_their_blocks(rng, device):
    inputs = scales(rng, 5, 4), None, rng.permutation(64).astype("i4") // 16
    node = Node("ms.MatMulNBits", "x", "b", *inputs, K=64, N=5, bits=4, block_size=16)
    node.check(device, {"x": normal(rng, 3, 64), "b": codes(rng, "u1", 5, 4, 8)})


def test_large_weights_of_a_few_bits_are_dequantised_in_bands(rng):
    rows, depth = 2 * 4096 + 3, 4096
    weights = codes(rng, "u1", rows, 32, 64), scales(rng, rows, 32), codes(rng, "u1", rows, 16)
    node = Node("ms.MatMulNBits", "x", *weights, K=depth, N=rows, bits=4, block_size=128)
    inputs = {"x": normal(rng, 16, depth)}
    wanted = reference(node.model(inputs), inputs)
    model = sporkle.load(node.model(inputs, wanted).SerializeToString(), "cpu")
    assert_close(model.run(inputs), wanted)
    assert model.explain(inputs).activation_bytes < 0.6 * 4 * rows * depth


@pytest.mark.parametrize("kind", [0, 1])
def test_weights_of_bitsandbytes(rng, device, kind):
    weights = codes(rng, "u1", (5 * 27 + 1) // 2), scales(rng, 9)
    node = Node("ms.MatMulBnb4", "x", *weights, K=27, N=5, block_size=16, quant_type=kind)
    node.check(device, {"x": normal(rng, 3, 27)})


def test_weights_are_dequantised_one_layer_at_a_time(rng, device):
    """A quantiser lists every layer's DequantizeLinear before the first product."""
    g, width = Graph(), 128
    x = g.input("x", [2, width])
    weights = [codes(rng, "i1", width, width) for _ in range(8)]
    for matrix in [g.DequantizeLinear(each, scales(rng, width) / 20) for each in weights]:
        x = g.MatMul(x, matrix)
    model, inputs = sporkle.load(g.bytes(x), device), {"x": normal(rng, 2, width)}
    assert_close(model.run(inputs), reference(g.bytes(x), inputs))
    assert 1 <= model.explain().activation_bytes / (4 * width * width) < 2.5


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("DequantizeLinear", "x", F4([1, 2])), r"scale must be \[3\]"),
        (Node("DequantizeLinear", "x", F4(1), I1(0)), "must both be uint8"),
        (Node("DequantizeLinear", "x", F4([[1], [2]]), block_size=2), r"must be \[2, 2\]"),
        (Node("DequantizeLinear", "x", F4([1, 2]), axis=2), "no axis 2"),
        (Node("ms.QLinearAdd", U1([[1, 2]]), U1(1), None, "x", F4(1), None, F4(1)), "must be real"),
        (Node("MatMulInteger", "x", np.ones((3, 2), "f4")), "int8 or both uint8"),
        (Node("MatMulInteger", "x", np.ones((4, 2), "u1")), "cannot be multiplied"),
        (Node("ConvInteger", "x", np.ones((4, 3), "u1")), "do not suit"),
    ],
)
def test_a_bad_node_is_named(node, message):
    with pytest.raises(ValueError, match=message):
        node.run(x=np.ones((2, 3), "u1"))
