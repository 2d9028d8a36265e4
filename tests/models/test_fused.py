"""The layers and the normalisations that ONNX Runtime's optimiser fuses."""

import numpy as np
import pytest

from nodes import Node, codes, normal


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("LeakyRelu", [0.2]), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_a_convolution_with_a_residual_and_an_activation(rng, activation, parameters):
    attributes = {"activation_params": parameters} if parameters else {}
    weights = normal(rng, 4, 2, 3, 3), normal(rng, 4)
    node = Node(
        "ms.FusedConv",
        "x",
        *weights,
        "x",
        activation=activation,
        group=2,
        pads=[1] * 4,
        **attributes,
    )
    node.check("cpu", {"x": normal(rng, 1, 4, 5, 6)}, {"x": normal(rng, 2, 4, 3, 9)})


def test_products(rng):
    attributes = {"activation": "LeakyRelu", "activation_alpha": 0.3, "alpha": 0.5, "transB": 1}
    node = Node("ms.FusedGemm", "x", normal(rng, 5, 4), normal(rng, 5), **attributes)
    node.check("cpu", {"x": normal(rng, 3, 4)})
    for a, b, attributes in [
        ((2, 3, 4), (2, 5, 4), {"transB": 1, "alpha": 0.25}),
        ((4, 2, 6, 3), (2, 6, 4, 5), {"transA": 1, "transBatchA": 1}),
        ((2, 3, 4), (4, 2, 5), {"transBatchB": 1}),
        ((4,), (4, 5), {"transA": 1}),
    ]:
        node = Node("ms.FusedMatMul", "a", "b", **attributes)
        node.check("cpu", {"a": normal(rng, *a), "b": normal(rng, *b)})


def test_activations(rng):
    bias = normal(rng, 7)
    for node in [
        Node("ms.Gelu", "x"),
        Node("ms.BiasGelu", "x", bias),
        Node("ms.FastGelu", "x", bias),
        Node("ms.QuickGelu", "x"),
        Node("ms.ScaledSiLU", "x", alpha=0.3),
        Node("ms.GatedAdd", "x", "x", normal(rng, 2, 3, 1)),
        Node("ms.LinearAttentionGate", "x", bias, -abs(bias), "x", outputs=2),
    ]:
        node.check("cpu", {"x": normal(rng, 2, 3, 7)})


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f2", 1e-3)])
def test_normalisations_with_a_residual(rng, dtype, tolerance):
    gamma, beta, bias = normal(rng, 3, 12).astype(dtype)
    calls = [
        {"x": normal(rng, 2, n, 12).astype(dtype), "skip": normal(rng, 1, n, 12).astype(dtype)}
        for n in (5, 1)
    ]
    outputs = ["y", "", "", "sum"]
    for node in [
        Node("ms.SkipLayerNormalization", "x", "skip", gamma, beta, bias, outputs=outputs),
        Node("ms.SkipLayerNormalization", "x", "skip", gamma, epsilon=0.1),
        Node("ms.SkipSimplifiedLayerNormalization", "x", "skip", gamma, bias, outputs=outputs),
        Node("ms.GatedRMSNorm", "x", gamma[:4], "x"),
        Node("SimplifiedLayerNormalization", "x", gamma, epsilon=0.1),
    ]:
        node.check("cpu", *calls, tolerance=tolerance)


@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_the_statistics_of_a_normalisation(rng, kind):
    node = Node(f"ms.Skip{kind}LayerNormalization", "x", "x", normal(rng, 6), outputs=4)
    node.check("cpu", {"x": normal(rng, 2, 3, 6)})


def test_embeddings(rng):
    calls = [
        {
            "ids": rng.integers(30, size=shape, dtype="i4"),
            "kinds": rng.integers(2, size=shape, dtype="i4"),
            "mask": (np.arange(shape[1]) <= rng.integers(shape[1], size=(shape[0], 1))).astype(
                "i4"
            ),
        }
        for shape in [(2, 5), (3, 9), (1, 1)]
    ]
    shapes = [(30, 8), (32, 8), (2, 8), (8,), (8,)]
    reals = [normal(rng, *shape) for shape in shapes]
    Node("ms.EmbedLayerNormalization", "ids", "kinds", *reals, "mask", outputs=3).check(
        "cpu", *calls
    )
    inputs = "ids", None, *reals[:2], None, *reals[3:], None, "ids"
    Node("ms.EmbedLayerNormalization", *inputs, outputs=2).check("cpu", *calls)
    parameters = *rng.uniform(0.01, 0.02, 5).astype("f4"), *codes(rng, "u1", 5)
    inputs = "ids", "kinds", *[codes(rng, "u1", *shape) for shape in shapes], "mask", *parameters
    Node("ms.QEmbedLayerNormalization", *inputs, outputs=2).check("cpu", *calls)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("ms.BiasGelu", "x", np.ones(5, "f4")), "bias must be broadcast"),
        (Node("ms.FusedConv", "x", np.ones((1, 3, 1), "f4"), activation="Clip"), "2 activation_p"),
        (Node("ms.FusedConv", "x", np.ones((1, 3, 1), "f4"), activation="If"), "activation = If"),
        (Node("ms.SkipLayerNormalization", "x", np.ones((4, 4), "f4"), "x"), "skip must be"),
    ],
)
def test_a_bad_node_is_named(node, message):
    with pytest.raises(ValueError, match=message):
        node.run(x=np.ones((2, 3, 4), "f4"))
