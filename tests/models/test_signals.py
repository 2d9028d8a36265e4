"""Fourier transforms of every length, their windows and filters, and determinants."""

import numpy as np
import pytest

import sporkle
from free_sizes import evaluate, load_free
from graphs import Graph, assert_close, reference

TOLERANCES = {"f4": 1e-6, "f8": 1e-14}


def parts_of(z):
    return np.stack([z.real, z.imag], -1)


def assert_near(got, wanted, dtype="f4"):
    for mine, right in zip(got, wanted, strict=True):
        assert_close({"y": mine}, {"y": right.astype(dtype)}, TOLERANCES[dtype])


def test_transforms_of_every_kind_of_length(device, rng):
    run = load_free(device, lambda g, x: [g.DFT(x), g.DFT(x, inverse=1)], [(3, "f4")], "f4")
    for signals, length in (3, 12), (70, 400), (2, 1), (2, 127), (2, 131), (3, 2 * 499), (0, 4):
        x = rng.normal(size=(signals, length, 2)).astype("f4")
        z = x.astype("f8").view("c16")[..., 0]
        assert_near(run(x), [parts_of(np.fft.fft(z)), parts_of(np.fft.ifft(z))])


def test_a_long_prime_length_is_accurate(device, rng):
    x = rng.normal(size=(1, 65_537, 1)).astype("f4")
    got = evaluate(device, lambda g, x: [g.DFT(x, onesided=1)], x, opset=17)
    assert_near(got, [parts_of(np.fft.rfft(x[..., 0].astype("f8")))])


@pytest.mark.parametrize(("dtype", "length"), [("f4", 2), ("f4", 7), ("f4", 30), ("f8", 12)])
def test_a_real_signal_is_cut_or_padded_along_any_axis(device, rng, dtype, length):
    def build(g, x):
        half = g.DFT(x, length, 0, onesided=1)
        return [half, g.DFT(half, length, -3, onesided=1, inverse=1)]

    x = rng.normal(size=(9, 3, 1)).astype(dtype)
    half = np.fft.rfft(x[..., 0].astype("f8"), length, 0)
    wanted = [parts_of(half), np.fft.irfft(half, length, 0)[..., None]]
    assert_near(evaluate(device, build, x, dtypes=dtype), wanted, dtype)


def test_a_front_end_for_speech(device, rng):
    g = Graph(17)
    spectra = g.STFT(g.input("x", ["batch", "samples", 1]), 160, g.HannWindow(400), 400)
    power = g.ReduceSumSquare(spectra, axes=[-1], keepdims=0)
    mels = g.MatMul(power, g.MelWeightMatrix(80, 400, 16_000, 0.0, 8000.0))
    proto = g.proto(mels, g.HammingWindow(9, periodic=0), g.BlackmanWindow(16))
    model = sporkle.load(proto.SerializeToString(), device)
    for shape in (2, 4000, 1), (1, 400, 1), (3, 1234, 1):
        inputs = {"x": rng.normal(size=shape).astype("f4")}
        assert_close(model.run(inputs), reference(proto, inputs), 1e-4)


def test_short_transforms_of_a_signal_without_its_last_axis(device, rng):
    x = rng.normal(size=(2, 50)).astype("f4")
    frames = np.lib.stride_tricks.sliding_window_view(x.astype("f8"), 6, 1)[:, ::7]
    got = evaluate(device, lambda g, x: [g.STFT(x, 7, "", 6, onesided=0)], x)
    assert_near(got, [parts_of(np.fft.fft(frames))])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_determinants_pivot(device, rng, dtype):
    run = load_free(device, lambda g, x: [g.Det(x)], [(3, dtype)], dtype)
    for count, order in (5, 3), (2, 1), (3, 40), (2, 0), (0, 2):
        x = rng.permutation(np.eye(order)) + rng.normal(size=(count, order, order)) / 100
        x = x.astype(dtype)
        wanted = np.linalg.det(x.astype("f8")).astype(dtype)
        np.testing.assert_allclose(run(x)[0], wanted, 10 * TOLERANCES[dtype], strict=True)
    assert run(np.array([[[0, 1], [0, 2]], [[0, 1], [1, 0]]], dtype))[0].tolist() == [0, -1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.DFT(g.Concat(x, x, x, axis=2)), "1 or 2 parts"),
        (lambda g, x: g.DFT(x, "", -1), "1 or 2 parts"),
        (lambda g, x: g.DFT(x, 0), "length must be"),
        (lambda g, x: g.STFT(x, 0, "", 4), "frame step and length"),
        (lambda g, x: g.STFT(x, 1, "", 9), "longer than the signal"),
        (lambda g, x: g.STFT(x, 1, [1.0, 1.0], 3), "window must have"),
        (lambda g, x: g.HannWindow(-1), "size must be"),
        (lambda g, x: g.MelWeightMatrix(4, 16, 100, 0.0, 90.0), "edges must"),
        (lambda g, x: g.Det(x), "square matrices"),
    ],
)
def test_a_bad_node_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        evaluate("cpu", lambda g, x: [build(g, x)], np.ones((2, 8, 1), "f4"))
