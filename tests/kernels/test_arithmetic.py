"""Operators and intrinsics: against gfortran where results are exact, else against float64."""

import itertools
import math

import numpy as np
import pytest

import sporkle

INTEGERS = [-2147483647, -65537, -17, -7, -3, -2, -1, 0, 1, 2, 3, 7, 31, 1000, 2147483647]


def pairs(first, second, dtype):
    return np.array([*itertools.product(first, second)], dtype).T.copy()


def table(write, kind, expressions, result=None):
    """A kernel that sets row n of r to the nth expression of x and y."""
    rows = "\n".join(f"r({n}, i) = {text}" for n, text in enumerate(expressions, 1))
    return write(f"""
        subroutine k(a, b, r)
          {kind}, intent(in) :: a(:), b(:)
          {result or kind}, intent(out) :: r({len(expressions)}, size(a))
          {kind} :: x, y
          integer :: i
          do concurrent (i = 1:size(a))
            x = a(i); y = b(i)
            {rows}
          end do
        end subroutine
    """)


@pytest.mark.parametrize(("kind", "dtype"), [("integer", "i4"), ("integer(8)", "i8")])
def test_integer_arithmetic(write, agrees, kind, dtype):
    a, b = pairs(INTEGERS[1:-1], [-7, -3, -2, -1, 1, 2, 3, 7], dtype)
    expressions = """x / y; mod(x, y); modulo(x, y); x / 4; mod(x, 4_KIND); modulo(x, -4_KIND); -y**2; (-y)**3; y**(-1); y**y
        (-1)**y; 2**3**2; sign(x, y); abs(x); dim(x, y); min(x, y, 2_KIND); max(x, y); x - y - 1; x - (y - 1)
        -x / y * y; x * (-y); merge(x, y, x >= y .neqv. y /= 2); int(real(x) / real(y)); x / 2.0; y / 2 * 2.5d0"""
    expressions = expressions.replace("KIND", dtype[1]).replace("\n", ";").split(";")
    agrees(table(write, kind, expressions), a=a, b=b, r=np.zeros((len(expressions), len(a)), dtype))


@pytest.mark.parametrize(("kind", "dtype"), [("integer", "i4"), ("integer(8)", "i8")])
def test_bits(write, agrees, kind, dtype):
    bits = 8 * int(dtype[1])
    values = INTEGERS + ([-(2**62) - 5, 2**40 + 9] if bits == 64 else [])
    a, b = pairs(values, [0, 1, 5, 31, bits - 1, bits], dtype)
    expressions = """iand(x, y); ior(x, y); ieor(x, y); not(x); ishft(x, y); ishft(x, -y); shiftl(x, y); shiftr(x, y)
        shifta(x, y); shifta(x, 3); ishftc(x, y); ishftc(x, -mod(int(y), 8), 8); ibits(x, y / 2, y / 2); ibset(x, y / 2)
        ibclr(x, y / 2); merge(1, 0, btest(x, y / 2)); popcnt(x); poppar(x); leadz(x); trailz(x); dshiftl(x, y, y); dshiftr(x, y, y)
        maskl(y, kind(x)); maskr(y, kind(x)); merge_bits(x, y, x / 3); iand(x, z'ff0'); int(b'101'); bit_size(x)
        count([bge(x, y), bgt(x, y)]) + 4 * count([ble(x, y), blt(x, y)])""".replace(
        "\n", ";"
    ).split(";")
    agrees(table(write, kind, expressions), a=a, b=b, r=np.zeros((len(expressions), len(a)), dtype))


@pytest.mark.parametrize(("kind", "dtype"), [("real", "f4"), ("double precision", "f8")])
def test_real_arithmetic(write, agrees, kind, dtype):
    a, b = pairs(
        [-1e6, -7.5, -6, -2.5, -0.5, 0, 0.25, 0.5, 1.5, 2.5, 9, 12345.75],
        [-4, -0.5, 0.125, 2],
        dtype,
    )
    expressions = """x / y; mod(x, y); modulo(x, y); mod(x * 2.0**40, 3 * y); -y**2; y**3; y**(-2); (-2)**int(y)
        sign(x, y); abs(x); dim(x, y)
        min(x, y); max(x, y, y + 1); nint(x); floor(x); ceiling(x); int(x); aint(x); anint(x); sqrt(y * y); 3 * x / 3; 7 / 2 * y
        x + 1_8; real(nint(x, 8), 8) / 4; dble(x) + 0.1d0 - 0.1; (y + 2.0**60) - 2.0**60; huge(x); tiny(x); epsilon(x); digits(x)
        precision(x) + 100 * range(x); kind(x * 1.0); selected_real_kind(10) + selected_int_kind(r=9); 1.e1 + .5 + 2d-1""".replace(
        "\n", ";"
    ).split(";")
    agrees(table(write, kind, expressions), a=a, b=b, r=np.zeros((len(expressions), len(a)), dtype))


def test_every_conversion_is_made(write, agrees):
    path = write("""
        elemental subroutine k(d, i, l, lost, rounded, negated)
          real(8), intent(in) :: d
          integer, intent(in) :: i
          integer(8), intent(in) :: l
          real(8), intent(out) :: lost, negated
          integer, intent(out) :: rounded
          lost = d - real(d)
          rounded = int(real(i))
          negated = mod(l, 23_8) * (-mod(i, 7)) + dble(-l) + int(-l) + dble(-real(i)) + int(-d, 8) + popcnt(-l)
        end subroutine
    """)
    i = np.arange(2**24 - 4, 2**24 + 9, dtype="i4")
    agrees(path, d=i / 3, i=i, l=5 - i.astype("i8") % 11, lost=i * 1.0, rounded=i, negated=i * 1.0)


EVERYWHERE = np.geomspace(1e-30, 1e30, 1500)
NEAR = np.linspace(0.001, 12, 1500)
DOMAINS = {
    "exp": (np.exp, np.linspace(-87, 88.7, 3000)),
    "log": (np.log, [*EVERYWHERE, *NEAR]),
    "log10": (np.log10, [*EVERYWHERE, *NEAR]),
    "sqrt": (np.sqrt, [*EVERYWHERE, *NEAR]),
    "sin": (np.sin, [*EVERYWHERE, *-NEAR]),
    "cos": (np.cos, [*EVERYWHERE, *-NEAR]),
    "tan": (np.tan, [*EVERYWHERE, *-NEAR]),
    "asin": (np.arcsin, np.linspace(-1, 1, 3000)),
    "acos": (np.arccos, np.linspace(-1, 1, 3000)),
    "atan": (np.arctan, [*EVERYWHERE, *-NEAR]),
    "sinh": (np.sinh, [*NEAR * 7.4, *-NEAR / 9]),
    "cosh": (np.cosh, [*NEAR * 7.4, *-NEAR / 9]),
    "tanh": (np.tanh, [*EVERYWHERE, *-NEAR]),
    "asinh": (np.arcsinh, [*EVERYWHERE, *-NEAR]),
    "acosh": (np.arccosh, [*EVERYWHERE + 1, *NEAR + 1]),
    "atanh": (np.arctanh, np.linspace(-0.9999, 0.9999, 3000)),
    "erf": (np.vectorize(math.erf), [*EVERYWHERE, *-NEAR / 3]),
    "erfc": (np.vectorize(math.erfc), [*NEAR * 0.75, *-NEAR / 3]),
    "atan2(x, 1 - x)": (lambda x: np.arctan2(x, (1 - x).astype("f4")), [*NEAR, *-NEAR]),
    "hypot(x, 3 * x)": (lambda x: np.hypot(x, (3 * x).astype("f4")), [*EVERYWHERE, *-NEAR]),
    "x**1.25": (lambda x: x**1.25, [*EVERYWHERE, *NEAR]),
    "7.5**x": (lambda x: 7.5**x, [*NEAR * 3, *-NEAR * 3]),
}


def test_mathematical_functions_keep_the_documented_accuracy(write, device):
    calls = [name if "x" in name.replace("exp", "") else f"{name}(x)" for name in DOMAINS]
    rows = "\n".join(f"x = a({n}, i); r({n}, i) = {call}" for n, call in enumerate(calls, 1))
    path = write(f"""
        subroutine k(a, r)
          real, intent(in) :: a(:, :)
          real, intent(out) :: r(size(a, 1), size(a, 2))
          real :: x
          integer :: i
          do concurrent (i = 1:size(a, 2))
            {rows}
          end do
        end subroutine
    """)
    special = [np.nan, np.inf, -np.inf, 0]
    a = np.array([[*domain, *special] for _, domain in DOMAINS.values()], "f4")
    results = sporkle.Kernel(path, "k", device)(a)["r"]
    for (name, (function, _)), x, result in zip(DOMAINS.items(), a, results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype("f8"))
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-37, err_msg=name)


def test_dividing_an_integer_by_zero_does_not_trap(write, device):
    path = write("""
        elemental subroutine k(a, b, q, r)
          integer, intent(in) :: a, b
          integer, intent(out) :: q, r
          q = a / b; r = mod(a, b)
        end subroutine
    """)
    results = sporkle.Kernel(path, "k", device)([5, -(2**31)], [0, -1])
    assert (results["q"].tolist(), results["r"].tolist()) == ([0, -(2**31)], [0, 0])


@pytest.mark.parametrize(("kind", "dtype"), [("real(8)", "f8"), ("integer(8)", "i8")])
def test_a_threads_own_arrays_and_tables_keep_64_bits(write, device, kind, dtype):
    path = write(f"""
        subroutine k(x, at, y)
          {kind}, intent(in) :: x(:)
          integer, intent(in) :: at(size(x))
          {kind}, intent(out) :: y(size(x))
          {kind}, parameter :: table(3) = [1099511627777_8, -1099511627779_8, 5_8]
          {kind} :: own(20)
          integer :: i, j
          do concurrent (i = 1:size(x)) local(own)
            do j = 1, at(i)
              own(j) = x(i) + j
            end do
            y(i) = own(at(i)) + table(at(i))
          end do
        end subroutine
    """)
    y = sporkle.Kernel(path, "k", device)(np.full(3, 2**41 + 1, dtype), np.int32([1, 2, 3]))["y"]
    assert y.tolist() == [2**41 + 2**40 + 3, 2**40, 2**41 + 9]
