from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sporkle

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/kernels"


@pytest.fixture
def example(device):
    return lambda name, **options: sporkle.Kernel(EXAMPLES / f"{name}.f90", name, device, **options)


@pytest.fixture
def whole(rng):
    """Small whole numbers, which every order of summing adds exactly."""
    return lambda *shape: rng.integers(-4, 5, shape).astype("f4")


def poison(*shape, order="C"):
    return np.full(shape, np.nan, "f4", order)


def test_gfortran_takes_them(run, need_locality, tmp_path):
    need_locality()
    module = ROOT / "src/bindings/fortran/sporkle_kernel.f90"
    run(
        "gfortran",
        "-c",
        "-std=f2023",
        "-Wall",
        "-Werror",
        module,
        *EXAMPLES.iterdir(),
        cwd=tmp_path,
    )


@pytest.mark.parametrize("checked", [True, False])
def test_spmv(example, whole, checked):
    a, x = whole(70, 50) * (whole(70, 50) > 2), whole(50)
    rows, columns = a.nonzero()
    starts = np.searchsorted(rows, range(71))
    y = example("spmv", checked=checked)(starts, columns, a[rows, columns], x, poison(70))["y"]
    assert_array_equal(y, a @ x)


@pytest.mark.parametrize("n", [0, 1, 1023, 2_200_003])
def test_saxpy_and_dot(example, whole, n):
    x, y = whole(n), whole(n)
    assert example("dot")(x=x, y=y)["total"] == x.astype("f8") @ y
    expected = 2 * x + y
    example("saxpy")(a=2.0, x=x, y=y)
    assert_array_equal(y, expected)


@pytest.mark.parametrize(("steps", "order"), [(0, "C"), (4, "F"), (5, "C")])
def test_heat(example, whole, steps, order):
    plate = whole(45, 70).copy(order)
    expected = plate.astype("f8")
    for _ in range(steps):
        around = expected[2:, 1:-1] + expected[:-2, 1:-1] + expected[1:-1, 2:] + expected[1:-1, :-2]
        expected[1:-1, 1:-1] += 0.125 * (around - 4 * expected[1:-1, 1:-1])
    example("heat")(plate, 0.125, steps)
    assert_array_equal(plate, expected)


def test_histogram(example, rng):
    values = rng.integers(-3, 260, 50_001)
    counts = example("histogram")(values, np.ones(256, "i4"))["counts"]
    assert_array_equal(counts, 1 + np.bincount(values + 3)[3:259])


def windows(image):
    """[i, j, channel, along i, along j]."""
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))


def test_im2col(example, whole):
    image = whole(9, 11, 2)
    columns = example("im2col")(image, 3, poison(18, 9, 11))["columns"]
    assert_array_equal(columns, windows(image).transpose(2, 4, 3, 0, 1).reshape(18, 9, 11))


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (130, 257, 19), (3, 2, 0)])
def test_gemm(example, whole, m, n, k):
    a, b = whole(k, m).T, whole(n, k).T
    assert_array_equal(example("gemm")(a=a, b=b, c=poison(m, n, order="F"))["c"], a @ b)


@pytest.mark.parametrize("checked", [False, True])
def test_conv2d(example, whole, checked):
    x, w = whole(21, 35, 3), whole(3, 3, 3, 10)
    y = example("conv2d", checked=checked)(x=x, w=w, y=poison(21, 35, 10))["y"]
    assert_array_equal(y, np.einsum("ijcuv,uvcf->ijf", windows(x), w))
