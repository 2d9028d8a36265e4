"""A reduction's error does not grow with its length, and an ordinary loop keeps its order."""

import numpy as np
import pytest

import sporkle

HEAD = """subroutine k(n, x, s)
integer, intent(in) :: n; real, intent(in) :: x(:); real, intent(out) :: s; integer :: i, j; real :: t(1)
"""


@pytest.fixture(scope="module")
def terms():
    uniform = np.random.default_rng(0).random(24_000_000, "f4")
    return uniform, np.ones(20_000_000, "f4"), np.full(20_000_000, 0.1, "f4")


@pytest.mark.parametrize(
    "body",
    [
        "s = sum(x)",
        "s = 0; do concurrent (i = 1:4, j = 0:n/4 - 1) reduce(+:s); s = s + x(min(i + 4*j, n)); end do",
        "do concurrent (i = 1:1); t(i) = sum(x); end do; s = t(1)",
        "s = 0; do concurrent (i = 1:2) reduce(+:s); do j = i, n, 2; s = s + x(j); end do; end do",
    ],
    ids=["launch", "rows", "in a thread", "in an inner loop"],
)  # fmt: skip
def test_a_long_sum(write, device, terms, body):
    kernel = sporkle.Kernel(write(f"{HEAD}{body}\nend"), "k", device)
    is_cut = "concurrent (i = 1:4" not in body and "concurrent" in body
    for whole in terms:
        # A software GPU ends a thread's loops early, and says so.
        x = whole[:60_000] if is_cut and sporkle.Device(device).info.kind == "software" else whole
        assert kernel(len(x), x)["s"] == pytest.approx(x.sum(dtype="f8"), rel=5e-6)


def test_a_dot_product_of_ones_is_exact(write, device, terms):
    kernel = sporkle.Kernel(write(HEAD + "s = dot_product(x, x)\nend"), "k", device)
    assert kernel(0, terms[1])["s"] == 20_000_000


@pytest.mark.parametrize(
    "body", ["s = sum(x)", "do concurrent (i = 1:1); t(i) = sum(x); end do; s = t(1)"]
)
def test_an_infinite_term_stays_infinite(write, device, body):
    kernel = sporkle.Kernel(write(f"{HEAD}{body}\nend"), "k", device)
    assert kernel(0, [np.inf] + [1] * 5000)["s"] == np.inf


def test_an_ordinary_loop_adds_in_its_own_order(write, device):
    kernel = sporkle.Kernel(
        write(HEAD + "s = 0; do i = 1, n; s = s + x(i); end do\nend"), "k", device
    )
    assert kernel(1001, [2**24] + [1] * 1000)["s"] == 2**24
