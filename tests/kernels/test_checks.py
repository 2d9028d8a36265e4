"""Subscripts and updates are checked, on the host where it can tell and else on the device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sporkle

SCATTER = """
    subroutine k(x, at, y)
      real, intent(in) :: x(:)
      integer, intent(in) :: at(:)
      real, intent(out) :: y(size(x))
      integer :: i
      do concurrent (i = 1:size(at))
        y(at(i)) = x(i)
      end do
    end subroutine
"""
STRAY = "8:5: subscript 1 of 'y' is out of bounds: it is {}, and the bounds are 1:3"


@pytest.fixture(scope="module")
def scatter(write):
    return write(SCATTER)


@pytest.mark.parametrize("stray", [0, 4, -7, 2_000_000_000, -(2**31)])
def test_a_stray_store_touches_nothing(scatter, device, stray):
    kernel, rows = sporkle.Kernel(scatter, "k", device), np.full((3, 3), 9, "f4")
    with pytest.raises(ValueError, match=STRAY.format(f"{stray}( or beyond)?")):
        kernel([1, 2, 3], [2, stray, 3], rows[1])
    assert rows[1, 0] == 9
    assert_array_equal(rows[::2], 9)
    assert kernel([1, 2, 3], [2, 1, 3], rows[1])["y"].tolist() == [2, 1, 3]


@pytest.mark.parametrize("wait", ["numpy", "wait", "synchronize"])
def test_a_fault_on_tensors_is_reported_once_at_the_next_wait(scatter, device, wait):
    on = sporkle.Device(device)
    kernel, x = sporkle.Kernel(scatter, "k", on), on.tensor(np.float32([1, 2, 3]))
    bad, good = (kernel(x, on.tensor(np.int32(at)))["y"] for at in ([2, 4, 3], [3, 2, 1]))
    del kernel
    with pytest.raises(ValueError, match="k: .*" + STRAY.format(4)):
        getattr(on if wait == "synchronize" else bad, wait)()
    assert good.numpy().tolist() == [3, 2, 1]


@pytest.mark.parametrize("between", [0, 1500])
def test_each_tensor_of_a_failed_call_reports_its_own_fault(scatter, device, between):
    on = sporkle.Device(device)
    kernel, x = sporkle.Kernel(scatter, "k", on), on.tensor(np.float32([1, 2, 3]))
    four, fine, five = (on.tensor(np.int32([at, 2, 1])) for at in (4, 3, 5))
    first = kernel(x, four)["y"]
    good = [kernel(x, fine)["y"] for _ in range(between + 1)]
    second, third = (kernel(x, five)["y"] for _ in range(2))
    with pytest.raises(ValueError, match=STRAY.format(4)):
        first.numpy()
    assert good[0].numpy().tolist() == good[-1].numpy().tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match=STRAY.format(5)):
        second.numpy()
    with pytest.raises(ValueError, match=STRAY.format(5)):
        kernel(third, fine, np.zeros(3, "f4"))


def test_a_tensor_may_be_written_anew_after_its_fault(scatter, device):
    on = sporkle.Device(device)
    kernel, x = sporkle.Kernel(scatter, "k", on), on.tensor(np.float32([1, 2, 3]))
    y = kernel(x, on.tensor(np.int32([4, 2, 1])))["y"]
    with pytest.raises(ValueError, match=STRAY.format(4)):
        on.synchronize()
    kernel(x, on.tensor(np.int32([3, 2, 1])), y)
    assert y.numpy().tolist() == [3, 2, 1]


def test_a_fault_outlasts_many_later_calls(scatter, device):
    on = sporkle.Device(device)
    kernel, at = sporkle.Kernel(scatter, "k", on), on.tensor(np.int32([4]))
    for size in range(3, 100):
        kernel(on.tensor(np.ones(size, "f4")), at)
    with pytest.raises(ValueError, match=STRAY.format(4)):
        on.synchronize()


def test_a_stream_reports_a_fault_with_its_batch(scatter, device):
    batches = [[1, 2, 3], [3, 2, 1], [1, 0, 2], [1, 2, 3]]
    results = sporkle.Kernel(scatter, "k", device).stream(np.int32(batches), {"x": [4, 5, 6]})
    assert [next(results).tolist() for _ in range(2)] == [[4, 5, 6], [6, 5, 4]]
    with pytest.raises(ValueError, match="batch 2: .*" + STRAY.format(0)):
        next(results)


BODY = """
    subroutine k(n, at, x, y)
      integer, intent(in) :: n, at(:)
      real, intent(in) :: x(:, :)
      real, intent(inout) :: y(:)
      integer, parameter :: table(3) = [1, 2, 9]
      integer :: i, j
      real :: own(4)
      do concurrent (i = 1:size(y)) local(own)
        {}
      end do
    end subroutine
    pure real function nth(a, j)
      real, intent(in) :: a(0:)
      integer, intent(in) :: j
      nth = a(j)
    end function
    pure real function last_of(a, n)
      integer, intent(in) :: n
      real, intent(in) :: a(n)
      last_of = a(n)
    end function
"""


# Each is right for the first n, and strays for the second.
@pytest.mark.parametrize(
    ("statement", "good", "bad", "message"),
    [
        ("if (i > 1) y(i) = x(i - n, 1)", 1, 2, "1 of 'x' .* it is 0"),
        ("y(i) = x(mod(i * 3, n) + 1, 1)", 8, 10, "1 of 'x' .* it is (9|10)"),
        ("j = min(i + 1, n); y(i) = x(1, j)", 8, 9, "2 of 'x' .* it is 9"),
        ("do j = i, n; y(i) = x(j, i); end do", 8, 9, "1 of 'x' .* it is 9"),
        ("do j = at(i), at(8) + n; y(i) = x(j, i); end do", 0, 1, "1 of 'x' .* it is 9"),
        ("do j = at(i) - n, at(i); y(i) = x(j, i); end do", 0, 1, "1 of 'x' .* it is 0"),
        ("do j = 8, n, -3; y(i) = x(j, i); end do", 0, -1, "1 of 'x' .* it is -1"),
        ("j = i; do while (j < n); j = j + 1; end do; y(i) = x(j, 1)", 8, 9, "it is 9"),
        ("j = 1; do while (x(j, 1) /= n); j = j + 1; end do", 1, 7, "it is 9"),
        ("j = i * n; if (j <= 8) y(i) = x(j, 1)", 2, 2**30, "1 of 'x'"),
        ("y(i) = x(at(i) + n * 2_8**32, 1)", 0, 1, "it is 2147483647 or beyond"),
        ("y(i) = x(table(min(at(i), n)), 1)", 2, 3, "it is 9"),
        ("own = 1; y(i) = own(min(at(i), n))", 4, 5, "1 of 'own' .* it is 5"),
        ("y(i) = sum(x(2:n, i))", 8, 9, "1 of 'x' .* it is 9"),
        ("y(i) = nth(x(2:4, i), n)", 2, 3, "1 of 'a' .* it is 3, and the bounds are 0:2"),
        ("y(i) = last_of(x(2:4, i), n)", 3, 4, "passed as 'a' .* it is 4, and the bounds are 1:3"),
        ("y(i) = sum(x(:n, i) * x(:3, 1))", 3, 4, "differ in extent 1: it is 3, and must be 4"),
    ],
)
def test_whatever_strays_is_reported(write, device, statement, good, bad, message):
    kernel = sporkle.Kernel(write(BODY.format(statement)), "k", device)
    arguments = np.arange(1, 9), np.ones((8, 8)), np.zeros(8, "f4")
    kernel(good, *arguments)
    with pytest.raises(ValueError, match=message):
        kernel(bad, *arguments)


WRAPS = """
    subroutine k(n, a, y)
      integer, intent(in) :: n, a
      real, intent(inout) :: y(n)
      integer :: i
      do concurrent (i = 1:n)
        if ({0} >= 1 .and. {0} <= n) y({0}) = 1
      end do
    end subroutine
"""


@pytest.mark.parametrize("subscript", ["i * i", "i + a * a", "i * a * a + 5", "i - a * a * 3"])
def test_a_subscript_wraps_as_any_integer_does(write, device, subscript):
    n, a = 1_000_000, 65536
    at = eval(subscript, {"i": np.arange(1, n + 1), "a": a}).astype("i4")
    expected = np.zeros(n, "f4")
    expected[at[(at >= 1) & (at <= n)] - 1] = 1
    kernel = sporkle.Kernel(write(WRAPS.format(subscript)), "k", device)
    assert_array_equal(kernel(n, a, np.zeros(n, "f4"))["y"], expected)


def test_an_empty_array_has_no_element_to_fall_back_on(write, device):
    kernel = sporkle.Kernel(write(BODY.format("y(i) = x(at(i), n)")), "k", device)
    with pytest.raises(ValueError, match="the bounds are 1:0"):
        kernel(2**30, [1], np.ones((0, 2**30), "f4"), [0])


def test_unchecked_a_dummys_bounds_are_not_tested(write, device):
    path = write(BODY.format("y(i) = nth(x(1:2, 1), n)"))
    kernel = sporkle.Kernel(path, "k", device, checked=False)
    assert kernel(2, [1], [[4], [5], [6]], [0])["y"] == 6


UPDATE = """
    subroutine k(n, at, h)
      integer, intent(in) :: n, at(:)
      {} :: h(0:)
      integer :: i, j, bin
      do concurrent (i = 1:size(at), j = 1:n)
        {}
      end do
    end subroutine
    pure subroutine bump(count)
      integer, intent(inout) :: count
      count = count + 1
    end subroutine
"""


# Each is right for distinct indices and n = 1, and a race otherwise.
@pytest.mark.parametrize(
    ("kind", "statement", "n"),
    [
        ("integer", "h(at(i)) = h(at(i)) + 1", 1),
        ("real(8)", "bin = at(i); h(bin) = max(h(bin), 1d0)", 1),
        ("integer", "bin = h(at(i)); h(at(i)) = bin + 1", 1),
        ("integer", "call bump(h(at(i)))", 1),
        ("integer", "h((i - 1) / n) = h((i - 1) / n) + 1", 2),
        ("integer", "bin = mod(i - 1, size(h) / n); h(bin) = h(bin) + 1", 2),
        ("integer", "h(i - 1) = h(i - 1) + j", 2),
        ("integer", "if (i + j < size(h) + 2) h(i + j - 2) = h(i + j - 2) + 1", 2),
    ],
)
def test_an_update_is_right_or_refused(write, device, kind, statement, n):
    kernel = sporkle.Kernel(write(UPDATE.format(kind, statement)), "k", device)
    at, h = np.arange(5000)[::-1], np.zeros(5000, "i4")
    assert_array_equal(kernel(1, at, h.tolist())["h"], 1)
    with pytest.raises(
        ValueError, match=r":7:\d+: two iterations .* 'h'; use atomic_add|:12:.*atomic_add"
    ):
        kernel(n, at // 2, h.tolist())
    assert_array_equal(kernel(1, at, h.tolist())["h"], 1)


def test_each_launch_may_update_an_element_once(write, device):
    path = write("""
        subroutine k(at, h, seen)
          integer, intent(in) :: at(:, :)
          integer, intent(inout) :: h(:), seen(:)
          integer :: i, j
          do j = 1, size(at, 2)
            do concurrent (i = 1:size(at, 1))
              h(at(i, j)) = 2 * h(at(i, j))
              h(at(i, j)) = h(at(i, j)) + i
              if (seen(1 + at(i, j) / 4) == 0) seen(1 + at(i, j) / 4) = j
            end do
          end do
        end subroutine
    """)
    results = sporkle.Kernel(path, "k", device)([[1, 2], [2, 4]], [0] * 4, [0, 0])
    assert (results["h"].tolist(), results["seen"].tolist()) == ([1, 5, 0, 2], [1, 2])


THREADS = """
    !@kernel(local_size=[{}], groups=[{}])
    subroutine k(at, h)
      integer, intent(in) :: at(:)
      integer, intent(inout) :: h(0:)
      integer :: i
      {}
    end subroutine
"""


@pytest.mark.parametrize(
    ("threads", "groups", "body"),
    [
        ("64", "2", "i = global_index(); h(at(i)) = h(at(i)) + 1"),
        ("8, 4", "2, 2", "i = global_index() + 16 * global_index(2) - 16; h(at(i)) = h(at(i)) + 1"),
        ("8", "2", "do i = global_index(), 128, 16; h(at(i)) = h(at(i)) + 1; end do"),
    ],
)
def test_a_cooperative_update_is_right_or_refused(write, device, threads, groups, body):
    path = write(THREADS.format(threads, groups, body), head="use sporkle_kernel")
    kernel, at = sporkle.Kernel(path, "k", device), np.arange(128)
    for other in 0, 8, 126:
        assert_array_equal(kernel(at, [0] * 128)["h"], 1)
        with pytest.raises(ValueError, match="threads update the same element of 'h'"):
            kernel(np.where(at == 127, other, at), [0] * 128)


def test_threads_that_stride_keep_apart_only_by_the_whole_grid(write, device):
    def run(step):
        body = f"do i = global_index() - 1, 127, {step}; h(i) = h(i) + 1; end do"
        path = write(THREADS.format(8, 2, body), head="use sporkle_kernel")
        return sporkle.Kernel(path, "k", device)([0], [0] * 128)["h"]

    assert_array_equal(run(16), 1)
    with pytest.raises(ValueError, match="threads update the same element of 'h'"):
        run(8)


OVERLAP = """
    subroutine k(n, m, x, a)
      integer, intent(in) :: n, m
      real, intent(inout) :: x(n), a(n, n)
      integer :: i, j
      real :: t
      do concurrent ({})
        {}
      end do
    end subroutine
"""


X = np.arange(12, dtype="f4")
A = np.arange(144, dtype="f4").reshape(12, 12)
ROW, COLUMN = np.indices(A.shape)
IS_RED = (ROW > 0) & (COLUMN > 0) & ((ROW + COLUMN) % 2 == 0)
MIRRORED = [11, 10, 9, 8, 7, 6, 6, 7, 8, 9, 10, 11]


# Each is valid for the first m, and reads what another iteration writes for the second.
@pytest.mark.parametrize(
    ("indices", "statement", "good", "bad", "x", "a"),
    [
        ("i = 1:m", "x(i) = x(n + 1 - i)", 6, 7, MIRRORED, A),
        ("i = m + 1:n", "x(i) = x(i - m)", 6, 2, X % 6, A),
        ("i = 2:n:m", "t = x(i - 1); x(i) = t", 2, 1, X - X % 2, A),
        ("i = 1:n", "if (i > m) x(i) = x(i - m)", 6, 5, X % 6, A),
        ("i = m:n", "x(i) = x(i) * x(1)", 2, 1, X * 0, A),
        ("i = 1:6", "x(i) = 0; a(i, 1) = x(i + m)", 6, 5,
         X * (X >= 6), np.where((ROW < 6) & (COLUMN == 0), ROW + 6, A)),
        ("i = 1:m, j = 1:m", "a(i, j) = a(j, i)", 1, 12, X, A),
        ("i = 1:m, j = 7:n", "a(i, j) = a(j, i)", 6, 8,
         X, np.where((ROW < 6) & (COLUMN >= 6), A.T, A)),
        ("i = 2:n, j = 2:n, mod(i + j, m) == 0", "a(i, j) = a(i - 1, j) + a(i, j - 1)", 2, 1,
         X, np.where(IS_RED, np.roll(A, 1, 0) + np.roll(A, 1, 1), A)),
    ],
    ids=range(9),
)  # fmt: skip
def test_reading_what_another_iteration_writes(write, device, indices, statement, good, bad, x, a):
    kernel = sporkle.Kernel(write(OVERLAP.format(indices, statement)), "k", device)
    results = kernel(12, good, X.copy(), A.copy("F"))
    assert_array_equal(results["x"], x)
    assert_array_equal(results["a"], a)
    with pytest.raises(ValueError, match=r":8:\d+: another iteration .* line 7 writes this"):
        kernel(12, bad, X.copy(), A.copy())


@pytest.mark.parametrize(
    ("statement", "x"),
    [
        ("if (a(i, 1) > 0) x(i) = x(n + 1 - i)", MIRRORED),
        ("if (a(i, 1) <= 0) cycle; x(i) = x(n + 1 - i)", MIRRORED),
        ("do j = 1, int(a(i, 1)); x(i) = x(n + 1 - i); end do", MIRRORED),
        ("if (i < n + 1 - i) then; t = x(i); x(i) = x(n + 1 - i); x(n + 1 - i) = t; end if", X[::-1]),
    ],
    ids=range(4),
)  # fmt: skip
def test_a_condition_may_keep_iterations_apart(write, device, statement, x):
    kernel = sporkle.Kernel(write(OVERLAP.format("i = 1:n", statement)), "k", device)
    assert_array_equal(kernel(12, 0, X.copy(), np.float32(ROW < 6))["x"], x)
