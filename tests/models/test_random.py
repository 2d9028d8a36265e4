"""The random operators, and the losses."""

import math

import numpy as np
import pytest

import sporkle
from free_sizes import evaluate, load_free
from graphs import Graph, assert_close, reference

COUNT = 100_000
# Five standard errors of a mean, for a deviation of 1.
SLACK = 5 / math.sqrt(COUNT)


def assert_distributed(values, cdf):
    """By Kolmogorov's test, which a true sample fails once in a million."""
    assert abs(cdf(np.sort(values)) - np.arange(COUNT) / COUNT).max() < 2.7 / math.sqrt(COUNT)


def seeded(g, x):
    return [
        g.RandomUniformLike(x, low=-1.0, high=3.0, seed=1.0),
        g.RandomNormal(shape=[COUNT], mean=2.0, scale=3.0, seed=2.0),
    ]


def test_a_seed_gives_one_sound_sample_on_every_device(device):
    uniform, normal = evaluate(device, seeded, np.zeros(COUNT, "f4"))
    assert_distributed(uniform, lambda x: (x + 1) / 4)
    assert_distributed(normal, np.vectorize(lambda x: math.erfc((2 - x) / 18**0.5) / 2))
    pairs = np.corrcoef([uniform, normal, np.roll(uniform, 1), np.roll(normal, 1)])
    assert abs(pairs - np.eye(4)).max() < SLACK
    on_cpu = evaluate("cpu", seeded, np.zeros(COUNT, "f4"))
    np.testing.assert_array_equal(uniform, on_cpu[0])
    np.testing.assert_allclose(normal, on_cpu[1], atol=2e-5)


def threefry(a, b):
    """With a key of zero."""
    key = [0, 0, 0x1BD11BDA]
    for done, places in enumerate(([13, 15, 26, 6, 17, 29, 16, 24] * 3)[:20], 1):
        a = (a + b) % 2**32
        b = (b << places | b >> (32 - places)) % 2**32 ^ a
        if done % 4 == 0:
            a = (a + key[done // 4 % 3]) % 2**32
            b = (b + key[(done // 4 + 1) % 3] + done // 4) % 2**32
    return b << 32 | a


def test_the_generator_is_threefry(device):
    assert threefry(0, 0) == 0x99BA4EFE_6B200159  # As its authors give it.
    (y,) = evaluate(device, lambda g: [g.RandomUniform(shape=[3], dtype=11, seed=0.0)], dtypes="f8")
    calls = [[(threefry(place, call) >> 11) / 2**53 for place in range(3)] for call in range(4)]
    assert y.tolist() in calls


def test_each_call_and_each_unseeded_node_draws_anew(device):
    def build(g, x):
        return [g.RandomNormalLike(x, seed=5.0), g.RandomNormalLike(x), g.RandomNormalLike(x)]

    run = load_free(device, build, [(1, "f4")], "f4")
    draws = [y[:3].tobytes() for count in (3, 3, 4, 3) for y in run(np.zeros(count))]
    assert len(set(draws)) == 12


def test_a_short_real_never_rounds_up_to_the_limit(device):
    (y,) = evaluate(device, lambda g: [g.RandomUniform(shape=[COUNT], dtype=10)], dtypes="f2")
    assert (y.dtype, y.min(), y.max()) == ("f2", 0, 1 - 2**-11)


def test_draws_have_their_chances(device):
    def build(g, chances):
        logits = g.Add(g.Log(g.Slice(chances, [0], [2])), 100.0)
        return [
            g.Bernoulli(chances, dtype=9, seed=3.0),
            g.Multinomial(logits, sample_size=COUNT, seed=4.0),
        ]

    row = np.array([0.3, 0, 1, 0.02], "f4")
    coins, classes = evaluate(device, build, np.tile(row, (COUNT, 1)), dtypes=["?", "i4"])
    assert (coins[:, 1].any(), coins[:, 2].all(), (classes == 1).any()) == (False, True, False)
    np.testing.assert_allclose(coins.mean(0), row, atol=SLACK / 2)
    for drawn in classes:
        np.testing.assert_allclose(np.bincount(drawn) / COUNT, row / row.sum(), atol=SLACK / 2)


def test_dropout_scales_what_its_mask_keeps(device, rng):
    def build(g, x):
        return [*g.Dropout(x, 0.75, True, seed=7, count=2), *g.Dropout(x, 0.75, False, count=2)]

    x = rng.normal(size=COUNT).astype("f4")
    y, mask, same, whole = evaluate(device, build, x, dtypes=["f4", "?"] * 2)
    assert abs(mask.mean() - 0.25) < SLACK / 2
    np.testing.assert_array_equal([y, same], [4 * x * mask, x])
    assert whole.all()


def test_losses_ignore_a_label_and_check_the_others(device, rng):
    g = Graph()
    scores, labels = g.input("scores", ["n", 5, "m"]), g.input("labels", ["n", "m"], "i8")
    weights = rng.uniform(size=5)
    losses = g.SoftmaxCrossEntropyLoss(scores, labels, weights, ignore_index=-100, count=2)
    each = g.NegativeLogLikelihoodLoss(scores, labels, ignore_index=-100, reduction="none")
    proto = g.proto(*losses, each)
    model = sporkle.load(proto.SerializeToString(), device)
    for n, m in (3, 4), (70, 2):
        inputs = {"scores": rng.normal(size=(n, 5, m)).astype("f4")}
        inputs["labels"] = rng.choice([-100, 0, 1, 4], (n, m))
        assert_close(model.run(inputs), reference(proto, inputs))
    inputs["labels"][0, 0] = 5
    with pytest.raises(ValueError, match="out of range"):
        model.run(inputs)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.RandomNormal(), "shape is missing"),
        (lambda g, x: g.RandomUniform(shape=[-1]), "-1"),
        (lambda g, x: g.RandomUniformLike(x, dtype=6), "must be real"),
        (lambda g, x: g.Multinomial(x, sample_size=0), "at least one"),
        (lambda g, x: g.Dropout(x, 1.0, True), "ratio must be"),
        (lambda g, x: g.NegativeLogLikelihoodLoss(x, [0]), "labels must be"),
    ],
)
def test_a_bad_node_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        evaluate("cpu", lambda g, x: [build(g, x)], np.ones((2, 3), "f4"))
