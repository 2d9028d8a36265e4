"""Attention as exporters spell it: it becomes one step, which gives what its parts do."""

import numpy as np
import pytest

import sporkle
from graphs import Graph, assert_close, operations, reference

BATCH, HEADS, LENGTH, SIZE = 2, 4, 11, 8
WIDTH = HEADS * SIZE
LEAST = float(np.finfo("f4").min)


class Spelling(Graph):
    """Its input has the queries, the keys and the values side by side, as from one product."""

    def __init__(self, dtype="f4", batch="batch"):
        super().__init__(dtype=dtype)
        self.x = self.input("x", [batch, "length", 3 * WIDTH])
        self.mask = self.input("mask", [batch, 1, 1, "length"], "?")
        self.rng = np.random.default_rng(0)

    def heads(self, part, order=(0, 2, 1, 3), count=HEADS):
        own = self.Slice(self.x, [part * WIDTH], [part * WIDTH + count * SIZE], [2])
        return self.Transpose(self.Reshape(own, [0, 0, count, SIZE]), perm=order)

    def products(self):
        return self.MatMul(self.heads(0), self.heads(1, (0, 2, 3, 1)))

    def folded(self, x):
        return self.Reshape(x, self.Concat([-1], self.Shape(x, start=-2), axis=0))

    def unfolded(self, x, *batch):
        return self.Reshape(x, self.Concat([-1, *batch], self.Shape(x, start=-2), axis=0))

    def joined(self, mixed):
        return self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def mixed(self, weights):
        return self.joined(self.MatMul(weights, self.heads(2)))

    def guarded(self, weights):
        return self.Where(self.IsNaN(weights), 0.0, weights)


def sdpa_by_the_old_exporter(g):
    scores = g.MatMul(g.Mul(g.heads(0), 0.6), g.Mul(g.heads(1, (0, 2, 3, 1)), 0.6))
    return g.mixed(g.guarded(g.Softmax(g.Add(scores, g.Where(g.mask, [0.0], [-np.inf])))))


def sdpa_by_the_new_exporter(g):
    keys = g.unfolded(g.Transpose(g.folded(g.heads(1)), perm=[0, 2, 1]), HEADS)
    scores = g.MatMul(g.Mul(g.heads(0), 0.6), g.Mul(keys, 0.6))
    return g.mixed(g.guarded(g.Softmax(g.Add(scores, g.Where(g.mask, 0.0, LEAST)))))


def eager_bert(g):
    penalties = g.Mul(g.Sub(1.0, g.Cast(g.mask, to=1)), LEAST)
    return g.mixed(g.Softmax(g.Add(penalties, g.Div(g.products(), 2.8))))


def filled_before_it_is_scaled(g):
    filled = g.Where(g.Not(g.mask), -30.0, g.products())
    shifted = g.Sub(filled, g.rng.normal(size=(HEADS, 1, 1)))
    return g.mixed(g.Softmax(g.Mul(shifted, 0.3)))


def five_biases(g):
    scores = g.Mul(g.products(), g.rng.uniform(0.2, 0.5, (HEADS, 1, 1)))
    for shape in (LENGTH,), (HEADS, LENGTH, LENGTH), (LENGTH, 1), (BATCH, 1, 1, LENGTH):
        scores = g.Add(scores, g.rng.normal(size=shape))
    return g.mixed(g.Softmax(g.Add(scores, g.Where(g.mask, 0.0, -5.0))))


def heads_folded_into_the_batch(g):
    queries, keys, values = (g.folded(g.heads(part)) for part in range(3))
    scores = g.unfolded(g.MatMul(g.Mul(queries, 0.3), g.Transpose(keys, perm=[0, 2, 1])), HEADS)
    weights = g.Softmax(g.folded(g.Where(g.mask, scores, LEAST)))
    return g.joined(g.unfolded(g.MatMul(weights, values), HEADS))


def repeated_keys(g):
    def repeated(part):
        return g.unfolded(
            g.Expand(g.Unsqueeze(g.heads(part, count=2), [2]), [1, 1, 2, 1, 1]), HEADS
        )

    scores = g.Mul(g.MatMul(g.heads(0), g.Transpose(repeated(1), perm=[0, 1, 3, 2])), 0.3)
    return g.joined(g.MatMul(g.Softmax(g.Add(scores, g.Where(g.mask, 0.0, LEAST))), repeated(2)))


def shifted_windows(g):
    scores = g.Add(g.products(), g.rng.normal(size=(1, HEADS, LENGTH, LENGTH)))
    penalties = -100.0 * g.rng.integers(2, size=(1, BATCH, 1, LENGTH, LENGTH))
    scores = g.unfolded(g.Add(g.unfolded(scores, BATCH, HEADS), penalties), HEADS)
    return g.mixed(g.Softmax(scores))


def transposed_throughout(g):
    weights = g.Transpose(g.Softmax(g.Mul(g.products(), 0.3)), perm=[0, 1, 3, 2])
    mixed = g.MatMul(g.heads(2, (0, 2, 3, 1)), weights)
    return g.Reshape(g.Transpose(mixed, perm=[0, 3, 1, 2]), [0, 0, WIDTH])


def four_batch_axes(g):
    def split(x):
        return g.unfolded(x, 2, 2, 2)

    keys = g.Slice(split(g.heads(1, (0, 2, 3, 1))), [0], [1], [2])
    scores = g.Add(g.MatMul(split(g.heads(0)), keys), g.rng.normal(size=(2, 2, 1, 1, LENGTH)))
    return g.MatMul(g.Softmax(scores), split(g.heads(2)))


def sentences(rng, batch=BATCH, length=LENGTH, dtype="f4"):
    """The last has no token at all."""
    mask = np.arange(length) < np.linspace(length - 2, 0, batch).reshape(-1, 1, 1, 1)
    return {"x": rng.normal(size=(batch, length, 3 * WIDTH)).astype(dtype), "mask": mask}


def shapes_of(inputs):
    return {name: values.shape for name, values in inputs.items()}


def source_of(spelling, batch="batch"):
    g = Spelling(batch=batch)
    return g.bytes(spelling(g))


@pytest.mark.parametrize(
    ("spelling", "other_steps"),
    [
        (sdpa_by_the_old_exporter, 0),
        (sdpa_by_the_new_exporter, 0),
        (eager_bert, 1),
        (filled_before_it_is_scaled, 1),
        (five_biases, 1),
        (heads_folded_into_the_batch, 0),
        (repeated_keys, 0),
        (shifted_windows, 0),
        (transposed_throughout, 0),
        (four_batch_axes, 4),
    ],
)
def test_each_spelling_is_one_step_with_no_copy(rng, spelling, other_steps):
    source = source_of(spelling, BATCH if spelling is shifted_windows else "batch")
    inputs = sentences(rng)
    fused, parts = (sporkle.load(source, "cpu", skip_passes=p) for p in ([], "fuse-attention"))
    assert operations(fused, **shapes_of(inputs))[other_steps:] == [f"attention over {LENGTH}"]
    assert operations(parts, **shapes_of(inputs)).count("matmul") == 2
    assert_close(fused.run(inputs), reference(source, inputs), 2e-6)
    assert_close(fused.run(inputs), parts.run(inputs), 2e-6)


@pytest.mark.parametrize("spelling", [sdpa_by_the_old_exporter, repeated_keys])
def test_any_length_gives_what_the_parts_do(device, rng, spelling):
    fused = sporkle.load(source_of(spelling), device)
    parts = sporkle.load(source_of(spelling), "cpu", skip_passes="fuse-attention")
    for batch, length in (2, 11), (3, 70), (2, 5):
        inputs = sentences(rng, batch, length)
        inputs["x"][0, 1, 0] = np.nan
        (got,), (wanted,) = fused.run(inputs).values(), parts.run(inputs).values()
        np.testing.assert_allclose(got, wanted, atol=3e-6)


def test_scores_past_float16_stay_float32(device, rng):
    g = Spelling("f2")
    weights = g.Cast(g.Softmax(g.Cast(g.Mul(g.products(), 2e-5), to=1)), to=10)
    source, inputs = g.bytes(g.mixed(weights)), sentences(rng, dtype="f2")
    inputs["x"] *= 200
    model = sporkle.load(source, device)
    assert operations(model, **shapes_of(inputs)) == [f"attention over {LENGTH}"]
    q, k, v = (
        inputs["x"].astype("f8").reshape(BATCH, LENGTH, 3, HEADS, SIZE).transpose(2, 0, 3, 1, 4)
    )
    terms = np.exp(q @ k.swapaxes(2, 3) * float(np.float16(2e-5)))
    wanted = (terms / terms.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(BATCH, LENGTH, WIDTH)
    (got,) = model.run(inputs).values()
    assert np.linalg.norm(got - wanted) <= 1e-3 * np.linalg.norm(wanted)


def test_the_guard_does_not_hide_an_overflow_of_float16(rng):
    source, inputs = source_of(sdpa_by_the_old_exporter), sentences(rng)
    inputs["x"][..., :WIDTH] *= 1e5
    inputs["x"][..., WIDTH : 2 * WIDTH] *= 1e-5
    narrow = sporkle.load(source, "cpu", dtype="float16")
    assert_close(narrow.run(inputs), reference(source, inputs))


def test_a_step_reads_a_float32_cache_as_it_is(device, rng):
    g = Graph(23)
    q, k, v = (g.input(name, [1, heads, 1, SIZE]) for name, heads in (("q", 6), ("k", 2), ("v", 2)))
    pasts = [g.input(name, [1, 2, "past", SIZE]) for name in ("past_k", "past_v")]
    source = g.bytes(*g.Attention(q, k, v, "", *pasts, count=3))
    model = sporkle.load(source, device, dtype="float16")
    for past in (40, 700) if device == "cpu" else (700,):
        shapes = {"q": (1, 6, 1, SIZE), "k": (1, 2, 1, SIZE), "past_k": (1, 2, past, SIZE)}
        shapes |= {"v": shapes["k"], "past_v": shapes["past_k"]}
        inputs = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
        got, wanted = model.run(inputs), reference(source, inputs)
        assert_close(got, wanted, 1e-3)
        for name in list(wanted)[1:]:
            np.testing.assert_array_equal(got[name], wanted[name])


def test_weights_that_are_read_elsewhere_are_kept(rng):
    g = Spelling()
    weights = g.Softmax(g.products())
    source, inputs = g.bytes(g.mixed(weights), weights), sentences(rng)
    assert_close(sporkle.load(source, "cpu").run(inputs), reference(source, inputs))


@pytest.mark.parametrize("is_spelled_out", [False, True])
def test_memory_grows_with_the_length(is_spelled_out):
    g = Graph(23)
    q, k, v = (g.input(name, [1, 12, "length", 64]) for name in "qkv")
    if is_spelled_out:
        y = g.MatMul(g.Softmax(g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 8.0)), v)
    else:
        y = g.Attention(q, k, v, is_causal=1)
    shapes = dict.fromkeys("qkv", (1, 12, 20000, 64))
    explanation = sporkle.load(g.bytes(y), "cpu").explain(shapes)
    assert [step.operation for step in explanation.steps] == ["attention over 20000"]
    assert explanation.activation_bytes == 0
    with pytest.raises(ValueError, match="2\\^31 - 1 elements"):
        sporkle.load(g.bytes(y), "cpu", skip_passes="fuse-attention").explain(shapes)
