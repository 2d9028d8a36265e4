"""One model at many sizes, each against ONNX Runtime. tests/model_test.cpp counts what they cost."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph, assert_close, classifier, encoder, reference, sentences
from random_networks import RandomNetwork


def check_sizes(source, device, calls):
    model = sporkle.load(source, device)
    for inputs in calls:
        assert_close(model.run(inputs), reference(source, inputs))


def normal(rng, **shapes):
    return {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}


def test_the_stored_encoder_is_this_one():
    assert onnx.load(Path(__file__).with_name("encoder.onnx")) == encoder()


# The first length is also the number of heads, their width, or the batch.
@pytest.mark.parametrize("first", [(1, 2), (4, 4), (1, 1)])
def test_sentences_of_every_length(device, rng, first):
    lengths = rng.permutation(200)[: 200 if device == "cpu" else 12] + 1
    shapes = [first, *((1 + length % 3, length) for length in lengths)]
    check_sizes(encoder().SerializeToString(), device, (sentences(rng, each) for each in shapes))


def test_images_of_every_size(device, rng):
    sizes = rng.integers([1, 2, 2], [4, 40, 40], (200 if device == "cpu" else 12, 3))
    calls = (normal(rng, image=(n, 3, h, w)) for n, h, w in [(1, 2, 2), *sizes])
    check_sizes(classifier(rng).SerializeToString(), device, calls)


def test_random_graphs_with_free_sizes(device, rng):
    compared = 0
    for seed in range(100, 160 if device == "cpu" else 106):
        network = RandomNetwork(seed, has_free_sizes=True)
        model = sporkle.load(network.source, device)
        channels = network.inputs["x"].shape[1]
        for n, h, w in rng.permutation([(1, 1, 1), *rng.integers(1, [4, 14, 14], (5, 3))]):
            inputs = normal(rng, x=(n, channels, h, w))
            if wanted := network.reference_if_any(inputs):
                assert_close(model.run(inputs), wanted, 1e-4)
                compared += 1
        assert_close(model.run(network.inputs), reference(network.source, network.inputs))
    assert compared >= (180 if device == "cpu" else 12)


def test_broadcasting_is_decided_by_each_call(device, rng):
    g = Graph()
    y = g.Relu(g.Add(g.input("a", ["n", "m"]), g.input("b", ["n", None])))
    pairs = [(1, 1, 1, 1), (3, 4, 3, 4), (3, 4, 1, 4), (1, 5, 2, 1), (2, 1, 2, 7), (0, 4, 1, 4)]
    calls = [normal(rng, a=each[:2], b=each[2:]) for each in pairs]
    check_sizes(g.bytes(y), device, calls + calls[::-1])


def test_a_batch_of_one_is_spared_the_copies_that_others_need(device, rng):
    g = Graph()
    rows = g.Reshape(g.Transpose(g.input("x", ["batch", "n", 4]), perm=[1, 0, 2]), [-1, 4])
    source = g.bytes(g.Neg(rows))
    model = sporkle.load(source, device)
    for shape, steps in ((1, 5, 4), 1), ((3, 5, 4), 2), ((1, 6, 4), 1):
        inputs = normal(rng, x=shape)
        assert_close(model.run(inputs), reference(source, inputs))
        assert len(model.explain(inputs).steps) == steps


def test_a_size_that_does_not_suit_is_refused_and_harms_nothing(device, rng):
    source = encoder().SerializeToString()
    model, inputs = sporkle.load(source, device), sentences(rng, (1, 9))
    model.run(inputs)
    with pytest.raises(ValueError, match=r"Add node .*\[1, 257, 8\] and \[1, 256, 8\] cannot be"):
        model.run(sentences(rng, (1, 257)))
    assert_close(model.run(inputs), reference(source, inputs))


def extent(g, x, axis):
    return g.Gather(g.Shape(x), [axis])


def causal(g, x):
    places = g.Range(0, g.Squeeze(extent(g, x, 1)), 1)
    is_seen = g.LessOrEqual(g.Unsqueeze(places, [0]), g.Unsqueeze(places, [1]))
    return g.Softmax(g.Where(is_seen, g.MatMul(g.Transpose(x), x), -np.inf))


def stretched(g, x):
    sizes = g.Cast(g.Floor(g.Mul(g.Cast(g.Shape(x), to=1), [1.0, 1.7])), to=7)
    return g.Resize(x, "", "", sizes, mode="linear")


def padded_to_a_multiple(g, x):
    missing = g.Mod(g.Neg(extent(g, x, 1)), [4])
    padded = g.Pad(x, g.Concat([0, 0, 0], missing, axis=0), mode="edge")
    return g.ReduceMax(g.Reshape(padded, [0, -1, 4]), [2])


def halves(g, x):
    both = g.Concat(x, g.Neg(x), x, axis=1)
    return g.Mul(
        *(g.ReduceMean(half, [1]) for half in g.Split(both, axis=1, num_outputs=2, count=2))
    )


def counted_on_the_host(g, x):
    """No device sums integers."""
    total = g.ReduceSum(g.Range(0, g.Squeeze(extent(g, x, 1)), 1))
    return g.Add(x, g.Cast(total, to=1))


@pytest.mark.parametrize(
    "build",
    [
        causal,
        stretched,
        padded_to_a_multiple,
        halves,
        counted_on_the_host,
        lambda g, x: g.Slice(x, [-7], [2**63 - 1], [1], [3]),
        lambda g, x: g.Slice(x, [5], [-(2**63)], [1], [-2]),
        lambda g, x: g.Slice(x, [2], [-2], [1]),
        lambda g, x: g.Gather(x, [-1, 0], axis=1),
        lambda g, x: g.Gather(x, g.Sub(extent(g, x, 1), [1]), axis=1),
        lambda g, x: g.Tile(x, g.Shape(x)),
        lambda g, x: g.Squeeze(x),
        lambda g, x: g.Add(g.ConstantOfShape(g.Shape(x)), g.Sqrt(g.Cast(g.Size(x), to=1))),
        lambda g, x: g.Div(x, g.Exp(g.Cast(extent(g, x, 0), to=1))),
        lambda g, x: g.MaxPool(
            g.Unsqueeze(x, [0]), kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1
        ),
        lambda g, x: g.Conv(
            g.Unsqueeze(x, [1]), np.ones((2, 1, 4)), strides=[3], auto_pad="SAME_UPPER"
        ),
    ],
)
def test_arithmetic_on_sizes(device, rng, build):
    g = Graph()
    source = g.bytes(build(g, g.input("x", ["rows", "columns"])))
    shapes = [(2, 8), (1, 1), (3, 3), (2, 5), (1, 70), (4, 2), (2, 8), (3, 9)]
    check_sizes(source, device, (normal(rng, x=shape) for shape in shapes))


def test_a_mean_by_a_free_count_leaves_a_flat_row_flat(device):
    g = Graph()
    x = g.input("x", [1, "n"])
    y = g.Sub(x, g.Div(g.ReduceSum(x, [1]), g.Cast(extent(g, x, 1), to=1)))
    model = sporkle.load(g.bytes(y), device)
    for length in 7, 1001, 333:
        assert not model.run({"x": np.full((1, length), 1234.567)})[y].any()


def test_more_ports_than_a_launch_has_bindings(device, rng):
    g = Graph()
    inputs = normal(rng, **{g.input(f"x{n}", ["n"]): 3 for n in range(100)})
    check_sizes(g.bytes(*map(g.Neg, inputs)), device, [inputs])
