"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from graphs import assert_close
from nodes import Node, by_specification, codes, normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(rng, kind, hidden, *given, **attributes):
    """With 5 inputs, biases and, in an LSTM, peepholes. `given` are the lengths and the states."""
    count, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[kind] * hidden
    inputs = [
        normal(rng, count, rows, 5, spread=0.4),
        normal(rng, count, rows, hidden, spread=0.5 / hidden**0.5),
        normal(rng, count, 2 * rows, spread=0.3),
        *[*given, None, None, None][: 3 if kind == "LSTM" else 2],
    ]
    if kind == "LSTM":
        inputs.append(normal(rng, count, 3 * hidden, spread=0.3))
    outputs = 3 if kind == "LSTM" else 2
    return Node(kind, "x", *inputs, outputs=outputs, hidden_size=hidden, **attributes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "hidden", "attributes"),
    [
        ("RNN", 7, {"opset": 7}),
        ("GRU", 70, {"clip": 0.8}),
        ("GRU", 3, {"linear_before_reset": 1, "opset": 7}),
        ("LSTM", 133, {"opset": 14}),
        ("LSTM", 64, {"input_forget": 1, "clip": 0.7}),
    ],
)
def test_sequences_of_their_own_lengths(rng, device, kind, hidden, attributes, direction):
    states = ["h", "c"] if kind == "LSTM" else ["h"]
    node = layer(rng, kind, hidden, "lengths", *states, direction=direction, **attributes)
    count = 2 if direction == "bidirectional" else 1
    calls = [
        {"x": normal(rng, steps, len(lengths), 5), "lengths": np.array(lengths, "i4")}
        | {name: normal(rng, count, len(lengths), hidden) for name in states}
        for steps, lengths in [(4, [4, 1, 3]), (7, [0, 7, 2, 6]), (1, [1])]
    ]
    node.check(device, *calls)


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "LeakyRelu", "ScaledTanh"], [0.3, 0.1, 0.9], [0.4, 1.2]),
        (["Softsign", "Affine", "Elu"], [0.5, 0.7], [0.1]),
        (["Sigmoid", "ThresholdedRelu", "Softplus"], [0.2], [0.0]),
        (["Sigmoid", "Relu", "Relu"], [0.0], [0.0]),
    ],
)
def test_each_direction_has_its_activations(rng, device, names, alphas, betas):
    node = layer(
        rng,
        "LSTM",
        6,
        direction="bidirectional",
        activations=["Sigmoid", "Tanh", "Tanh", *names],
        activation_alpha=alphas,
        activation_beta=betas,
    )
    node.check(device, {"x": normal(rng, 5, 2, 5)})


@pytest.mark.parametrize("kind", GATES)
def test_the_batch_may_come_first(rng, kind):
    node = layer(rng, kind, 4, None, "h", layout=1, direction="bidirectional")
    calls = [{"x": normal(rng, n, n + 2, 5), "h": normal(rng, n, 2, 4)} for n in (3, 1)]
    node.check("cpu", *calls, oracle=by_specification)


def test_float16_keeps_its_state_unrounded(rng):
    w, r, x = (normal(rng, *shape).astype("f2") for shape in [(1, 8, 3), (1, 8, 2), (40, 1, 3)])
    wide = Node("LSTM", "x", w.astype("f4"), r.astype("f4"), hidden_size=2).run(x=x.astype("f4"))
    got = Node("LSTM", "x", w, r, hidden_size=2).run("cpu", "f2", x=x)
    assert_close({"y": got}, {"y": wide.astype("f2")}, 5e-4)


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_empty_sequences_and_batches(rng, device, steps, batch):
    y = layer(rng, "GRU", 4).run(device, x=normal(rng, steps, batch, 5))
    assert y.shape == (steps, 1, batch, 4)


@pytest.mark.parametrize("scales", [(2,), (2, 24)])
def test_an_lstm_with_quantised_weights(rng, device, scales):
    # Without VNNI, ONNX Runtime's sums of pairs saturate on weights of more than seven bits.
    weights = [codes(rng, "i1", 2, depth, 24) // 2 for depth in (5, 6)]
    parameters = [rng.uniform(0.002, 0.004, scales).astype("f4"), np.zeros(scales, "i1")] * 2
    inputs = ["x", *weights, normal(rng, 2, 48), None, None, None, None, *parameters]
    node = Node(
        "ms.DynamicQuantizeLSTM", *inputs, outputs=3, hidden_size=6, direction="bidirectional"
    )
    node.check(device, {"x": normal(rng, 6, 1, 5)}, {"x": normal(rng, 3, 1, 5)})


@pytest.mark.parametrize("length", [4, -1])
def test_a_length_outside_the_sequence_is_an_error(rng, device, length):
    node = layer(rng, "LSTM", 4, "lengths")
    with pytest.raises(ValueError, match=r"'node'.*out of range"):
        node.run(device, x=normal(rng, 3, 2, 5), lengths=np.array([1, length], "i4"))


@pytest.mark.parametrize(
    ("attributes", "shape", "message"),
    [
        ({}, (3, 2, 6), r"W must be \[1, 12, 6\]"),
        ({}, (3, 5), "X must have 3 axes"),
        ({"activations": ["Tanh"]}, (3, 2, 5), "needs 2 activations"),
        ({"activations": ["Tanh", "Gelu"]}, (3, 2, 5), "no activation 'Gelu'"),
        ({"clip": -1.0}, (3, 2, 5), "clip must be positive"),
    ],
)
def test_a_bad_node_is_named(rng, attributes, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(rng, "GRU", 4, **attributes).run(x=normal(rng, *shape))
