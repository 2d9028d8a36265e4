"""Batches, vectors and tuning of gemm, against numpy.matmul."""

import sys

import numpy as np
import pytest

import sporkle

SHAPES = [
    ((7,), (7,)),
    ((7,), (2, 7, 3)),
    ((2, 5, 7), (7,)),
    ((2, 3, 5, 7), (7, 4)),
    ((5, 7), (2, 3, 7, 4)),
    ((2, 3, 5, 7), (2, 1, 7, 4)),
    ((2, 1, 5, 7), (3, 7, 4)),
    ((2, 1, 3, 1, 5, 7), (4, 1, 2, 7, 3)),
    ((2, 5, 0), (0, 4)),
    ((0,), (3, 0, 4)),
    ((0, 5, 7), (1, 7, 4)),
    ((1, 9000), (9000, 1)),
]


def whole_numbers(shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def stored(matrices, transposed):
    return matrices.swapaxes(-1, -2) if transposed and matrices.ndim > 1 else matrices


@pytest.mark.parametrize("transposed", [False, True])
def test_batches_and_vectors_are_as_in_numpy(device, transposed):
    on = sporkle.Device(device)
    options = {"transpose_a": transposed, "transpose_b": transposed}
    for shapes in SHAPES:
        a, b = map(whole_numbers, shapes)
        operands = stored(a, transposed), stored(b, transposed)
        on_host = sporkle.gemm(*operands, device=on, **options)
        np.testing.assert_array_equal(on_host, a @ b, strict=True)
        on_device = sporkle.gemm(*map(on.tensor, operands), **options)
        np.testing.assert_array_equal(on_device.numpy(), a @ b, strict=True)


def test_a_batch_in_float64_takes_its_bias(device):
    a, b, bias = (whole_numbers(shape, "f8") for shape in [(3, 5, 7), (3, 7, 4), (4,)])
    a *= 1 + 2**-30
    expected = np.maximum(a @ b + bias, 0)
    result = sporkle.gemm(a, b, bias, activation="relu", device=device)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("shapes", [((3, 40, 50), (3, 50, 60)), ((300, 256), (256, 256))])
def test_tuning_measures_once(shapes):
    a, b = map(whole_numbers, shapes)
    first = sporkle.tune_gemm(a, b, device="cpu")
    assert first.complete
    assert first.seconds > 0
    on = sporkle.Device("cpu")
    assert sporkle.tune_gemm(on.tensor(a), on.tensor(b)).seconds == first.seconds
    np.testing.assert_array_equal(sporkle.gemm(a, b, device="cpu"), a @ b)


def test_amd_multiplies_batches_and_convolves_groups_in_one_kernel(run, on_stand_in):
    script = """if True:
        import numpy as np, sporkle
        a, b = (np.arange(np.prod(s), dtype="f4").reshape(s) % 7 for s in [(2, 1, 5, 7), (3, 7, 4)])
        print(np.array_equal(sporkle.gemm(a, b, b[0, 0], device="amd"), a @ b + b[0, 0]))
        layer = a.reshape(1, 2, 5, 7), b.reshape(6, 1, 2, 7), a.ravel()[:6]
        print(np.array_equal(*(sporkle.conv2d(*layer, groups=2, device=d) for d in ["amd", "cpu"])))
        """
    assert run(sys.executable, "-c", script, env=on_stand_in).stdout == "True\nTrue\n"
