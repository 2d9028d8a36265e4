"""Each pass, on seeded random graphs, against the graph with none and against ONNX Runtime."""

import os

import numpy as np
import pytest

import sporkle
from graphs import PASSES, Graph, assert_close, classifier, encoder, operations, reference
from random_networks import RandomNetwork

FIRST, END = map(int, os.environ.get("SPORKLE_TEST_SEEDS", "0:60").split(":"))


@pytest.fixture(scope="module")
def networks():
    return [RandomNetwork(seed) for seed in range(FIRST, END)]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_alone_changes_the_steps_and_not_the_result(networks, name):
    changed = 0
    for network in networks:
        plain = sporkle.load(network.source, "cpu", skip_passes=PASSES)
        # Only constant weights can take a batch norm in.
        skipped = set(PASSES) - {name, "fold-constants" if name == "fold-batch-norm" else name}
        model = sporkle.load(network.source, "cpu", skip_passes=skipped)
        assert_close(model.run(network.inputs), plain.run(network.inputs))
        halves = sporkle.load(network.source, "cpu", dtype="float16", skip_passes=skipped)
        assert_close(halves.run(network.inputs), plain.run(network.inputs), 1e-2)
        without = sporkle.load(network.source, "cpu", skip_passes={*skipped, name})
        changed += model.explain() != without.explain()
    assert changed >= len(networks) // 10


def test_all_passes_match_onnx_runtime(networks, device):
    for network in networks if device == "cpu" else networks[: len(networks) // 6]:
        got = sporkle.load(network.source, device).run(network.inputs)
        assert_close(got, reference(network.source, network.inputs))


def test_float16_is_near(networks, device):
    for network in networks if device == "cpu" else networks[-len(networks) // 15 :]:
        got = sporkle.load(network.source, device, dtype="float16").run(network.inputs)
        assert_close(got, reference(network.source, network.inputs), 1e-2)


def test_a_residual_network_is_its_convolutions_and_pools(rng):
    model = sporkle.load(classifier(rng).SerializeToString(), "cpu")
    assert operations(model, image=(2, 3, 16, 16)) == [
        "conv 3x3, relu",
        "max pool 2x2 stride 2",
        "conv 3x3, add, relu",
        "sum of 64",
        "conv 1x1",
        "copy",
    ]


def test_a_clip_at_zero_is_an_activation_only_if_it_keeps_infinity():
    g, w = Graph(), np.ones((1, 1, 1, 1))
    y = g.Clip(g.Conv(g.Clip(g.Conv(g.input("x", w.shape), w), 0.0, np.inf), w), 0.0)
    assert operations(sporkle.load(g.bytes(y), "cpu")) == ["conv 1x1, relu", "conv 1x1, clip"]


def test_attention_copies_nothing_whatever_its_first_sizes():
    for shape in (1, 1), (2, 2), (3, 7):
        steps = operations(
            sporkle.load(encoder().SerializeToString(), "cpu"), ids=shape, mask=shape
        )
        assert (steps.count(f"attention over {shape[1]}"), steps.count("copy")) == (1, 0)


def test_a_chain_is_one_step_however_it_branches():
    g = Graph()
    x = g.Neg(g.input("x", [5, 3]))
    y = g.Div(g.Add(g.Exp(x), np.ones(3)), g.Abs(x))
    assert len(operations(sporkle.load(g.bytes(y), "cpu"))) == 1


def test_a_chain_longer_than_one_launch_holds(device, rng):
    g = Graph()
    inputs = {g.input(f"x{n}", [3, 700]): rng.normal(size=(3, 700)).astype("f4") for n in range(9)}
    y = g.Sum(*inputs)
    for _ in range(15):
        y = g.Sin(g.Add(y, rng.normal(size=(3, 1))))
    assert_close(sporkle.load(g.bytes(y), device).run(inputs), reference(g.bytes(y), inputs))


def test_a_cast_to_float16_still_rounds_inside_a_chain(device):
    g = Graph()
    y = g.Sub(g.Cast(g.Cast(g.input("x", [1]), to=10), to=1), 2048.0)
    assert sporkle.load(g.bytes(y), device).run({"x": [2048.5]})[y].tolist() == [0]


def test_a_dense_block_copies_each_new_part_beside_the_whole_before_it(rng):
    g = Graph()
    parts = [g.input("x", [2, 3, 4])]
    for _ in range(6):
        parts.append(g.ReduceMax(g.Concat(*parts, axis=1), [1]))
    source, inputs = g.bytes(g.Concat(*parts, axis=1)), {"x": rng.random((2, 3, 4), "f4")}
    model = sporkle.load(source, "cpu")
    assert operations(model).count("copy") == 2 * 6
    assert_close(model.run(inputs), reference(source, inputs))


def test_memory_is_that_of_the_live_tensors_however_deep(rng):
    g = Graph()
    x = g.input("x", [1, 8, 32, 32])
    for _ in range(30):
        inner = g.Relu(g.Conv(x, rng.normal(size=(2, 8, 1, 1))))
        x = g.Add(g.Conv(inner, rng.normal(size=(8, 2, 1, 1))), x)
    plan = sporkle.load(g.bytes(x), "cpu").explain()
    assert plan.live_bytes == (8 + 2 + 8) * 32 * 32 * 4
    assert plan.activation_bytes <= 1.5 * plan.live_bytes
