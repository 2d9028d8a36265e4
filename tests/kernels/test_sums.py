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


@pytest.mark.parametrize(
    ("count", "body"),
    [
        (16, "do j = 1, 16; s = s + x(j, i); end do"),
        (64, "do j = 1, 64; s = s + x(j, i); end do"),
        (65, "do j = 1, 65; s = s + x(j, i); end do"),
        (640, "do j = 1, 64; s = s + x(j, i); end do\n" * 10),
        (32, "s = s" + " + x(1, i) &\n" * 31 + " + x(1, i)"),
    ],
    ids=range(5),
)
def test_several_terms_in_each_iteration(write, device, count, body):
    path = write(f"""subroutine k(x, s); real, intent(in) :: x(:, :); real, intent(out) :: s
        integer :: i, j; s = 0; do concurrent (i = 1:size(x, 2)) reduce(+:s)\n{body}\nend do\nend""")
    x = np.full((65, 50_000), 0.1, "f4", order="F")
    assert sporkle.Kernel(path, "k", device)(x)["s"] == pytest.approx(count * 5000, rel=5e-6)


ATOMIC = """subroutine k(n, times, x, h, g)
integer, intent(in) :: n, times; real, intent(in) :: x; real, intent(inout) :: h(:), g(:); integer :: i, j
do j = 1, times; do concurrent (i = 0:n - 1)
call atomic_add(h(1 + mod(i, size(h))), x); call atomic_add(g(1 + mod(i, size(g))), -x)
end do; end do
end"""


def test_atomic_additions_keep_what_they_round_away(write, device):
    kernel = sporkle.Kernel(write(ATOMIC, head="use sporkle_kernel"), "k", device)
    for _ in range(2):
        results = kernel(3000, 2, 1, [2**24, 0, 2**23], [-(2**24)])
        assert results["h"].tolist() == [2**24 + 2000, 2000, 2**23 + 2000]
        assert results["g"] == -(2**24 + 6000)
    results = kernel(200_000, 1, 0.1, [0] * 10, [0] * 20)
    assert results["h"] == pytest.approx([2000] * 10, rel=5e-7)
    assert results["g"] == pytest.approx([-1000] * 20, rel=5e-7)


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
