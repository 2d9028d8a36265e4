"""Inputs that float32 would change: float64, wide integers, and booleans of any byte."""

import math
import pickle
import sys

import numpy as np
import pytest
from PIL import Image

import sporkle
from reference import assert_close, convolve

TIMES = np.reshape([1.7e9 + 1, 1.7e9 + 2], (1, 1, 1, 2))
DIFFERENCE = np.float32([-1, 1]).reshape(1, 1, 1, 2)


def assert_is(result, value, dtype):
    assert (result.item(), result.dtype) == (value, dtype)


def test_float64_stays_float64_in_every_kind_of_call(device):
    on = sporkle.Device(device)
    conv = sporkle.Conv2d(DIFFERENCE, device=on)
    assert_is(sporkle.conv2d(TIMES, DIFFERENCE, device=on), 1, "f8")
    assert_is(conv(TIMES), 1, "f8")
    assert_is(conv(TIMES, out=np.empty((1, 1, 1, 1))), 1, "f8")
    assert_is(conv(on.tensor(TIMES)).numpy(), 1, "f8")
    assert_is(next(conv.stream([TIMES])), 1, "f8")
    row, column = TIMES[0, 0], DIFFERENCE[0, 0].T
    assert_is(sporkle.gemm(row, column, device=on), 1, "f8")
    assert_is(sporkle.gemm(column.T, row.T, device=on), 1, "f8")
    assert_is(sporkle.gemm(on.tensor(row), on.tensor(column, "f8")).numpy(), 1, "f8")


def test_weights_keep_their_digits_for_a_float64_input(device):
    conv = sporkle.Conv2d(TIMES, [2.0**-30 + 2], device=device)
    for each in (conv, pickle.loads(pickle.dumps(conv))):
        assert each(DIFFERENCE).dtype == "f4"
        assert_is(each(DIFFERENCE.astype("f8"), [[[[2.0**-40]]]]), 3 + 2**-30 + 2**-40, "f8")


def test_a_float32_out_asks_for_float32(device):
    out = np.empty((1, 1, 1, 1), "f4")
    assert_is(sporkle.Conv2d(DIFFERENCE, device=device)([[[[1.0, 4.0]]]], out=out), 3, "f4")


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu6", lambda x: x.clip(0, 6)),
        ("leaky:0.1", lambda x: np.where(x < 0, 0.1 * x, x)),
        ("sigmoid", sigmoid),
        ("silu", lambda x: x * sigmoid(x)),
        ("tanh", np.tanh),
        ("gelu", np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2)),
        ("hardswish", lambda x: x * (x + 3).clip(0, 6) / 6),
    ],
)
@np.errstate(invalid="ignore")
def test_activations_have_the_precision_of_float64(device, name, function):
    x = np.concatenate([np.linspace(-7, 7, 1401), [1e-30, -1e-9, -600, 1e9, -1e9, np.nan]])[:, None]
    y = sporkle.gemm(x, [[1.0]], activation=name, device=device)
    np.testing.assert_allclose(y, function(x), rtol=5e-14, atol=0)


def test_long_float64_sums_keep_their_digits(device, rng):
    x = np.full((1, 1_000_003), 0.1)
    assert_close(sporkle.gemm(x, x.T, device=device), x[:, :1] ** 2 * x.size)
    x, w = rng.random((1, 700, 5, 5)), rng.random((3, 700, 3, 3))
    assert_close(sporkle.conv2d(x, w, device=device), convolve(x, w))


def test_a_device_without_float64_gives_the_remedy(run):
    script = """if True:
        import numpy as np, sporkle
        x = np.ones((1, 1, 1, 1))
        conv = sporkle.Conv2d(x, device="vulkan")
        print(conv(x, out=np.empty(x.shape, "f4")).item())
        conv(x)"""
    result = run(sys.executable, "-c", script, env={"SPORKLE_DISABLE": "float64"}, status=1)
    assert result.stdout == "1.0\n"
    assert "ValueError: conv2d: this device has no float64; convert the input" in result.stderr


def test_amd_computes_in_float64(run, on_stand_in):
    script = """if True:
        import numpy as np, sporkle
        row = np.tile([1.7e9 + 1, 1.7e9 + 2], (1, 4000))
        print(sporkle.gemm(row, np.tile([[-1], [1]], (4000, 1)), [0.5], device="amd").item())"""
    assert run(sys.executable, "-c", script, env=on_stand_in).stdout == "4000.5\n"


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_integers_are_not_rounded_before_they_are_summed(device, dtype):
    times = TIMES.astype(dtype)
    conv = sporkle.Conv2d(DIFFERENCE, device=device)
    assert_is(sporkle.conv2d(times, DIFFERENCE, device=device), 1, "f4")
    assert_is(conv(times), 1, "f4")
    assert_is(conv(times, out=np.empty((1, 1, 1, 1), "f4")), 1, "f4")
    assert_is(sporkle.gemm(DIFFERENCE[0, 0], times[0, 0].T, device=device), 1, "f4")
    signs = DIFFERENCE.astype("i1")
    assert_is(sporkle.conv2d(signs, times, device=device), 1, "f4")
    assert_is(sporkle.Conv2d(times, device=device)(signs), 1, "f4")
    assert_is(sporkle.gemm([[2**30]], [[-1]], [2**30 + 1], device=device), 1, "f4")
    with pytest.raises(ValueError, match="integers that float32 would round"):
        next(conv.stream([times]))


def test_any_byte_but_zero_is_true(device):
    mask = np.asarray(Image.new("1", (3, 3), 1))
    assert mask.view("u1").max() == 255
    image, ones = mask[None, None], np.ones((1, 1, 3, 3), "f4")
    assert_is(sporkle.conv2d(image, ones, device=device), 9, "f4")
    assert_is(sporkle.conv2d(ones, image[..., ::-1], mask[0, :1], device=device), 10, "f4")
    assert_is(next(sporkle.Conv2d(ones, device=device).stream([image])), 9, "f4")
    assert_is(sporkle.gemm(mask[:1], mask[:, :1], device=device), 3, "f4")
    assert sporkle.Device(device).tensor(mask, "f2").numpy().sum() == 9


def test_a_gram_matrix_over_a_photo_is_within_the_contract(rng):
    x = rng.random((24_000_000, 3), "f4")
    expected = sum(part.T @ part for part in (part.astype("f8") for part in np.split(x, 100)))
    np.testing.assert_allclose(sporkle.gemm(x, x, transpose_a=True, device="cpu"), expected, 5e-6)
