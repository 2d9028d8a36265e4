"""Rotary embeddings as PyTorch exports them."""

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, operations, reference


def rotary(second_half, angles):
    g = Graph()
    x = g.input("x", [2, 3, "length", 8])
    cosines, sines = (g.input(name, angles) for name in ("cosines", "sines"))
    turned = g.Concat(g.Neg(g.Slice(x, *second_half, [3])), g.Slice(x, [0], [4], [3]), axis=-1)
    return g.bytes(g.Add(g.Mul(x, cosines), g.Mul(turned, sines)))


@pytest.mark.parametrize(
    ("second_half", "angles", "is_one_chain"),
    [
        (([4], [2**62]), [2, 1, "length", 8], True),
        (([4], [8]), ["length", 1], True),
        (([4], [8]), [], True),
        (([3], [7]), ["length", 8], False),
    ],
)
def test_a_turn_by_halves_is_one_chain(rng, device, second_half, angles, is_one_chain):
    source = rotary(second_half, angles)
    model = sporkle.load(source, device)
    for length in (5, 1):
        shape = tuple(length if size == "length" else size for size in angles)
        shapes = {"x": (2, 3, length, 8), "cosines": shape, "sines": shape}
        inputs = {name: np.array(rng.normal(size=each), "f4") for name, each in shapes.items()}
        assert_close(model.run(inputs), reference(source, inputs))
        assert (len(operations(model, **shapes)) == 1) == is_one_chain
