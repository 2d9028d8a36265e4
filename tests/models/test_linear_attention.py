"""The layers of language models that have a state, or experts."""

import numpy as np
import pytest

from nodes import Node, by_specification, normal


@pytest.mark.parametrize("operator", ["LinearAttention", "ms.LinearAttention"])
def test_linear_attention_at_several_lengths(rng, device, operator):
    inputs = *"qkv", "state", "decay", "beta"
    node = Node(operator, *inputs, outputs=2, opset=27, q_num_heads=4, kv_num_heads=2)
    calls = [
        {
            "q": normal(rng, batch, length, 20),
            "k": normal(rng, batch, length, 10, spread=0.4),
            "v": normal(rng, batch, length, 140),
            "state": normal(rng, batch, 2, 5, 70),
            "decay": -abs(normal(rng, batch, length, 2)),
            "beta": rng.random((batch, length, 2), "f4"),
        }
        for batch, length in [(2, 6), (1, 1), (3, 4)]
    ]
    node.check(device, *calls, **{} if "ms." in operator else {"oracle": by_specification})


def test_a_causal_convolution_at_several_lengths(rng, device):
    inputs = "x", normal(rng, 3, 1, 4), normal(rng, 3), "state"
    node = Node("ms.CausalConvWithState", *inputs, outputs=2, activation="silu")
    node.check(
        device, *[{"x": normal(rng, 2, 3, n), "state": normal(rng, 2, 3, 3)} for n in (7, 1)]
    )


def test_each_row_chooses_its_experts(rng, device):
    weights, bias = normal(rng, 3, 130, 70), normal(rng, 3, 70)
    x, chosen = normal(rng, 5, 130), rng.integers(3, size=(5, 2))
    node = Node("GroupedMatMul", "x", weights, "chosen", bias, opset=29)
    wanted = np.einsum("mk,mskn->msn", x.astype("f8"), weights[chosen]) + bias[chosen]
    np.testing.assert_allclose(node.run(device, x=x, chosen=chosen), wanted, atol=2e-5)
    with pytest.raises(ValueError, match="out of range"):
        node.run(device, x=x, chosen=chosen + 1)
