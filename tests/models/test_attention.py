"""Attention and rotary embeddings, in ONNX's form and in ONNX Runtime's."""

import numpy as np
import pytest

from graphs import assert_close
from nodes import Node, by_specification, codes, normal

# Batches, lengths of the past, and new tokens.
SIZES = [(2, 0, 5), (2, 5, 1), (1, 6, 3), (3, 9, 2)]


def tables(rng, pairs):
    angles = normal(rng, 20, pairs)
    return np.cos(angles), np.sin(angles)


def test_a_cache_that_grows(rng):
    inputs = "q", "k", "v", "mask", "past_k", "past_v"
    attributes = {"q_num_heads": 6, "kv_num_heads": 2, "is_causal": 1, "softcap": 3.0}
    node = Node("Attention", *inputs, outputs=4, qk_matmul_output_mode=3, **attributes)
    calls = [
        {
            "q": normal(rng, batch, new, 24),
            "k": normal(rng, batch, new, 8),
            "v": normal(rng, batch, new, 6),
            "mask": rng.random((batch, 1, new, past + new)) < 0.6,
            "past_k": normal(rng, batch, 2, past, 4),
            "past_v": normal(rng, batch, 2, past, 3),
        }
        for batch, past, new in SIZES
    ]
    node.check("cpu", *calls, oracle=by_specification)


def test_a_cache_with_room_to_spare_and_a_window(rng):
    inputs = "q", "k", "k", None, None, None, "lengths"
    node = Node("Attention", *inputs, left_window_size=2, right_window_size=1, opset=25)
    calls = [
        {"q": normal(rng, 2, 4, new, 8), "k": normal(rng, 2, 1, room, 8), "lengths": lengths}
        for new, room, lengths in [(3, 9, [7, 1]), (1, 12, [12, 0])]
    ]
    node.check("cpu", *calls, oracle=by_specification)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (1, 2, 0, 4)])
def test_no_queries(rng, shape):
    k = normal(rng, shape[0], 2, 5, 4)
    y = Node("Attention", "q", "k", "k", is_causal=1).run("cpu", q=normal(rng, *shape), k=k)
    assert y.shape == shape


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings(rng, interleaved):
    def calls(shape_of, positions_of):
        return [{"x": normal(rng, *shape_of(n)), "at": positions_of(n)} for n in (5, 1, 3)]

    def each(length):
        return rng.integers(20, size=(2, length))

    caches, part = tables(rng, 4), {"num_heads": 2, "rotary_embedding_dim": 8}
    node = Node("RotaryEmbedding", "x", *caches, "at", interleaved=interleaved, **part)
    node.check("cpu", *calls(lambda n: (2, n, 24), each))
    node = Node("ms.RotaryEmbedding", "x", "at", *caches, interleaved=interleaved)
    node.check("cpu", *calls(lambda n: (2, n, 24), lambda n: [n + 2]))
    node = Node("ms.RotaryEmbedding", "x", "at", *caches, interleaved=interleaved, **part)
    node.check("cpu", *calls(lambda n: (2, 2, n, 10), each))


MASKS = {
    "ends": lambda rng, batch, new, total: rng.integers(1, total + 1, batch),
    "ends and starts": lambda rng, batch, new, total: np.repeat([total - 1, 1], batch),
    "keys": lambda rng, batch, new, total: rng.random((batch, total)) < np.linspace(1, 0, total),
    "pairs": lambda rng, batch, new, total: (
        rng.random((batch, new, total)) < np.linspace(1, 0, total)
    ),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_its_projection(rng, mask):
    weights = normal(rng, 6, 24, spread=0.5), normal(rng, 24)
    causal = int(mask in ("ends", "keys"))
    node = Node(
        "ms.Attention", "x", *weights, "mask", "past", outputs=2, num_heads=2, unidirectional=causal
    )
    calls = [
        {
            "x": normal(rng, batch, new, 6),
            "mask": MASKS[mask](rng, batch, new, past + new).astype("i4"),
            "past": normal(rng, 2, batch, 2, past, 4),
        }
        for batch, past, new in SIZES
    ]
    node.check("cpu", *calls)


def test_values_of_another_width_and_quantised_projections(rng):
    inputs = "x", normal(rng, 6, 20), normal(rng, 20), None, None, "bias"
    node = Node("ms.Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.1)
    node.check("cpu", {"x": normal(rng, 2, 5, 6), "bias": normal(rng, 1, 2, 5, 5)})
    scales = np.float32(0.01), rng.uniform(0.005, 0.01, 24).astype("f4")
    inputs = "x", codes(rng, "u1", 6, 24), normal(rng, 24), *scales, "mask", np.uint8(120)
    node = Node("ms.QAttention", *inputs, codes(rng, "u1", 24), num_heads=2)
    node.check("cpu", {"x": codes(rng, "u1", 2, 5, 6), "mask": np.int32([5, 2])})


def test_multi_head_attention(rng):
    inputs = "q", "k", "v", normal(rng, 24), "mask", "bias", "past_k", "past_v"
    node = Node("ms.MultiHeadAttention", *inputs, outputs=3, num_heads=2, unidirectional=1)
    calls = [
        {name: normal(rng, batch, new, 8) for name in "qkv"}
        | {name: normal(rng, batch, 2, past, 4) for name in ("past_k", "past_v")}
        | {"mask": MASKS["keys"](rng, batch, new, past + new).astype("i4")}
        | {"bias": normal(rng, batch, 1, new, past + new)}
        for batch, past, new in SIZES
    ]
    node.check("cpu", *calls)
    across = Node("ms.MultiHeadAttention", "q", "k", "v", normal(rng, 24), num_heads=2)
    heads = {name: normal(rng, 2, 2, 7, 4) for name in "kv"}
    across.check("cpu", {"q": normal(rng, 2, 3, 8)} | heads)


def grouped_call(rng, lengths, kept, new, is_packed=False):
    """What the past holds beyond a sequence's length is NaN."""
    batch, lengths = len(lengths), np.int32(lengths)
    widths = {"q": 128} if is_packed else {"q": 64, "k": 32, "v": 32}
    is_used = (np.arange(kept) < lengths[:, None] - new)[:, None, :, None]
    past = np.where(is_used, normal(rng, 2, batch, 2, kept, 16), np.nan)
    call = {name: normal(rng, batch, new, width) for name, width in widths.items()}
    return call | {"past_k": past[0], "past_v": past[1], "last": lengths - 1, "total": max(lengths)}


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "local_window_size": 3},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "smooth_softmax": 1},
    ],
)
def test_group_query_attention(rng, device, attributes):
    is_packed = "softcap" in attributes
    inputs = ["q", *([None, None] if is_packed else "kv"), "past_k", "past_v", "last", "total"]
    inputs += tables(rng, 8) if attributes else []
    node = Node(
        "ms.GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )
    sizes = [([5, 5], 0, 5), ([6, 4], 5, 1), ([9], 6, 3), ([3, 8], 12, 1), ([4], 12, 4)]
    node.check(device, *[grouped_call(rng, *each, is_packed) for each in sizes])


def test_group_query_attention_with_positions_a_bias_and_sinks(rng):
    inputs = [*"qkv", "past_k", "past_v", "last", "total", *tables(rng, 8), "at", "bias"]
    inputs.append(normal(rng, 4))
    node = Node(
        "ms.GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1
    )
    extras = {"at": [[7, 2, 11]], "bias": normal(rng, 1, 4, 3, 9)}
    node.check("cpu", grouped_call(rng, [9], 6, 3) | extras)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f2", 2e-3)])
def test_a_first_call_with_padded_prompts_and_no_past(rng, dtype, tolerance):
    """What the padding's own rows give is not specified."""
    inputs = [*"qkv", None, None, "last", "total", *np.array(tables(rng, 8), dtype)]
    node = Node(
        "ms.GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1
    )
    call = grouped_call(rng, [5, 3], 0, 5)
    call = {name: call[name] for name in ("last", "total")} | {
        n: call[n].astype(dtype) for n in "qkv"
    }
    ((got, wanted),) = node.runs("cpu", [call])
    for results in (got, wanted):
        for values in results.values():
            values[1, ..., 3:, :] = 0
    assert_close(got, wanted, tolerance)


def test_group_query_attention_both_ways_on_padded_chunks_and_on_a_shared_cache(rng):
    inputs = [*"qkv", "past_k", "past_v", "last", "total"]

    def node(*extras, **attributes):
        return Node(
            "ms.GroupQueryAttention",
            *inputs,
            *extras,
            num_heads=4,
            kv_num_heads=2,
            outputs=3,
            **attributes,
        )

    node(causal=0).check("cpu", grouped_call(rng, [9], 6, 3))

    shared = grouped_call(rng, [7], 7, 0) | {"q": normal(rng, 1, 2, 64)}
    node().check("cpu", shared)

    call = grouped_call(rng, [8, 8], 12, 3) | {"last": np.int32([7, 5])}
    ((got, wanted),) = node(*[None] * 9, np.int32([3, 1])).runs("cpu", [call])
    for results in (got, wanted):
        results["y0"][1, 1:] = results["y1"][1, :, 6:] = results["y2"][1, :, 6:] = 0
    assert_close(got, wanted)


def test_a_length_beyond_the_cache_is_an_error(rng, device):
    inputs = [*"qkv", "past_k", "past_v", "last", "total"]
    node = Node("ms.GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2)
    with pytest.raises(ValueError, match=r"'node'.*out of range"):
        node.run(device, **grouped_call(rng, [9], 4, 1))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("Attention", "x", "x", "x", q_num_heads=3, kv_num_heads=3), "cannot have 3 heads"),
        (Node("Attention", "x", "x", "x", q_num_heads=4, kv_num_heads=2), "keys must be"),
        (Node("Attention", "x", "x", "x", "x", q_num_heads=4, kv_num_heads=4), "mask must be"),
        (Node("Attention", "x", "x", "x", None, "x"), "both past_key and past_value"),
        (Node("RotaryEmbedding", "x", "x", "x", num_heads=2), "no 8 pairs"),
        (Node("ms.MultiHeadAttention", "x", "x", "x", np.ones(9, "f4"), num_heads=2), "too short"),
        (Node("ms.Attention", "x", np.ones((8, 7), "f4"), num_heads=1), "cannot be split"),
    ],
)
def test_a_bad_node_is_named(node, message):
    with pytest.raises(ValueError, match=message):
        node.run(x=np.ones((2, 3, 8), "f4"))
