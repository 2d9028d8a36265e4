"""Convolution in float64, by NumPy alone."""

import numpy as np


def convolve(x, w, bias=None, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    top, left, bottom, right = padding
    padded = np.pad(np.asarray(x, "f8"), [(0, 0), (0, 0), (top, bottom), (left, right)])
    reach = [(taps - 1) * gap + 1 for taps, gap in zip(w.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(w.astype("f8"), groups), strict=True)
    y = np.concatenate([np.einsum("nchwrs,kcrs->nkhw", *pair) for pair in pairs], 1)
    return y if bias is None else y + bias.astype("f8")[:, None, None]


def assert_close(y, expected, floor=0):
    """By the contract of docs/accuracy.md."""
    assert y.shape == expected.shape
    tolerance = {2: 1e-3, 4: 5e-6, 8: 5e-14}[y.itemsize]
    assert np.linalg.norm(y - expected) <= tolerance * max(np.linalg.norm(expected), floor)
