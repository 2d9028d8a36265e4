import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import sporkle
from reference import assert_close, convolve

DTYPES = ["f4", "f2", "f8", ">f4", ">i2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
pairs = lambda low, high: st.tuples(*[st.integers(low, high)] * 2)  # noqa: E731


@st.composite
def arrays(draw, shape):
    """In any dtype, with axes permuted, reversed, skipping or repeating, aligned or not."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3, 0])) for _ in shape]
    stored = [max(shape[axis] * abs(steps[axis]), 1) for axis in order]
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    low = 0 if dtype.kind in "ub" else -3
    values = rng.normal(size=stored) if dtype.kind == "f" else rng.integers(low, 4, stored)
    offset = draw(st.sampled_from([0, 0, 1]))
    memory = np.frombuffer(bytes(offset) + values.astype(dtype).tobytes(), dtype, offset=offset)
    view = memory.reshape(stored).transpose(np.argsort(order))
    view = view[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(view[tuple(slice(extent) for extent in shape)], shape)


@st.composite
def convolutions(draw):
    groups, taps, dilation = draw(st.integers(1, 3)), draw(pairs(1, 4)), draw(pairs(1, 3))
    padding = draw(pairs(0, 3)) + draw(pairs(0, 3))
    least = [max((taps[i] - 1) * dilation[i] + 1 - padding[i] - padding[i + 2], 1) for i in (0, 1)]
    image = [extent + draw(st.integers(0, 12)) for extent in least]
    channels, filters = draw(pairs(1, 6))
    x = draw(arrays((draw(st.sampled_from([1, 2, 3, 0])), groups * channels, *image)))
    w = draw(arrays((groups * filters, channels, *taps)))
    bias = draw(st.none() | arrays((groups * filters,)))
    return (
        x,
        w,
        bias,
        {"stride": draw(pairs(1, 3)), "padding": padding, "dilation": dilation, "groups": groups},
    )


def test_conv2d_matches_numpy(device):
    @settings(
        max_examples=400 if device == "cpu" else 25, deadline=None, database=None, print_blob=True
    )
    @given(convolutions(), st.booleans())
    def check(convolution, channels_last):
        x, w, bias, options = convolution
        if channels_last:
            y = sporkle.conv2d(
                x.transpose(0, 2, 3, 1), w, bias, **options, layout="nhwc", device=device
            ).transpose(0, 3, 1, 2)
        else:
            y = sporkle.conv2d(x, w, bias, **options, device=device)
        assert y.dtype == (x.dtype if x.dtype in ("f2", "f8") else "f4")
        floor = np.sqrt(convolve(x.astype("f8") ** 2, w.astype("f8") ** 2, **options).sum())
        assert_close(y, convolve(x, w, bias, **options), floor)

    check()


@settings(max_examples=100, deadline=None, database=None, print_blob=True)
@given(st.data(), st.booleans(), st.booleans())
def test_gemm_matches_numpy(data, transpose_a, transpose_b):
    m, k, n = (data.draw(st.integers(1, 20)) for _ in range(3))
    a, b, bias = (data.draw(arrays(shape)) for shape in [(m, k), (k, n), (n,)])
    c = sporkle.gemm(
        a.T if transpose_a else a,
        b.T if transpose_b else b,
        bias,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        device="cpu",
    )
    a, b = a.astype("f8"), b.astype("f8")
    assert_close(c, a @ b + bias, np.sqrt((a**2 @ b**2).sum()))
