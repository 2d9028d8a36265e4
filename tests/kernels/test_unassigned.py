"""What a kernel does not assign is the caller's, or zero, and never an earlier call's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sporkle

INTERIOR = """
    subroutine k(x, y, last)
      real, intent(in) :: x(:)
      real, intent(out) :: y(size(x)), last
      integer :: i
      do concurrent (i = 2:size(x) - 1)
        y(i) = x(i)
      end do
      if (x(1) > 0) then
        y(1) = x(1); y(size(x)) = x(1); last = x(1)
      end if
    end subroutine
"""


def test_an_output_is_zeros_or_the_callers(write, device):
    on = sporkle.Device(device)
    kernel, x = sporkle.Kernel(write(INTERIOR), "k", on), np.float32([7, 1, 2, 3])
    for place, read in (np.array, np.array), (on.tensor, sporkle.Tensor.numpy):
        assert read(kernel(place(x))["last"]) == 7
        results = kernel(place(-x))
        assert (read(results["y"]).tolist(), read(results["last"])) == ([0, -1, -2, 0], 0)
        assert read(kernel(place(-x), place(x))["y"]).tolist() == [7, -1, -2, 3]
    assert kernel(-x, x.tolist(), 5)["y"].tolist() == [7, -1, -2, 3]
    assert kernel(-x, x.repeat(2)[::2])["y"].tolist() == [7, -1, -2, 3]


def test_a_streams_result_holds_no_earlier_batch(write, device):
    batches = np.float32([[7, 1, 2, 3]] * 4 + [[0, 4, 5, 6]] * 4)
    results = sporkle.Kernel(write(INTERIOR), "k", device).stream(batches, depth=2)
    assert_array_equal(list(results), [[7, 1, 2, 7]] * 4 + [[0, 4, 5, 0]] * 4)


HEAD = (
    "subroutine k(x, y); real, intent(in) :: x(:); real, intent(out) :: y(size(x)); integer :: i\n"
)
GROUP = "!@kernel(local_size=100, groups=1)\n" + HEAD


# Each copies x where that is positive, through something that it assigns only there.
@pytest.mark.parametrize(
    "source",
    [
        HEAD + "do concurrent (i = 1:size(x), x(i) > 0); y(i) = x(i); end do",
        HEAD + "do concurrent (i = 1:size(x)); if (x(i) <= 0) cycle; y(i) = x(i); end do",
        HEAD + "do concurrent (i = 1:size(x)); y(i) = y(i) + max(x(i), 0.0); end do",
        HEAD + "real :: t(size(x)); do concurrent (i = 1:size(x), x(i) > 0); t(i) = x(i); end do; y = t",
        HEAD + "real :: t; if (x(1) > 0) t = x(1); y = t",
        HEAD + """real :: t(100); do concurrent (i = 1:size(x)) local(t)
            if (x(i) > 0) t = x(i); y(i) = t(int(abs(x(i)))); end do""",
        GROUP + """real :: t(100)\n!@shared t\ni = thread_index(); if (x(i) > 0) t(i) = x(i)
            call barrier(); y(i) = t(101 - i)""",
        GROUP + """real :: t(2), s; i = thread_index(); if (x(i) > 0) t = x(i); if (x(i) > 0) s = x(i)
            call barrier(); y(i) = max(s, t(2))""",
    ],
    ids=range(8),
)  # fmt: skip
def test_nothing_is_left_from_an_earlier_call(write, device, source):
    kernel = sporkle.Kernel(write(source + "\nend", head="use sporkle_kernel"), "k", device)
    batches = np.float32([[value] * 100 for value in (7, 7, -7, -7)])
    for x in batches:
        assert_array_equal(kernel(x)["y"], np.maximum(x, 0))
    assert_array_equal(list(kernel.stream(batches, depth=1)), np.maximum(batches, 0))


def test_an_output_that_no_launch_reaches(write, device):
    path = write(HEAD + "if (size(x) > 3) y = x\nend")
    kernel = sporkle.Kernel(path, "k", device)
    kernel([7] * 4)
    assert kernel([7] * 3)["y"].tolist() == [0] * 3


@pytest.mark.parametrize(
    "body",
    [
        "do concurrent (i = 1:size(x)); t(i) = x(at(i)); end do; y = t",
        "do concurrent (i = 1:size(x)); y(i) = x(at(i)); end do",
        "do concurrent (i = 1:size(x)); t(at(i)) = x(i); y(i) = t(at(i)); end do",
        "s = 0; do concurrent (i = 1:size(x)) reduce(+:s); s = s + x(at(i)); end do; y = s",
        "s = x(at(1)); y = s",
    ],
    ids=range(5),
)
def test_a_failed_call_shows_nothing_of_an_earlier_one(write, device, body):
    path = write(f"""subroutine k(x, at, y); real, intent(in) :: x(:); integer, intent(in) :: at(:)
        real, intent(out) :: y(size(x)); real :: t(size(x)), s; integer :: i\n{body}\nend""")
    on = sporkle.Device(device)
    kernel, at = sporkle.Kernel(path, "k", on), np.arange(100, dtype="i4")
    secret, zeros = (on.tensor(np.full(100, value, "f4")) for value in (7, 0))
    good, bad, given = on.tensor(at + 1), on.tensor(at), on.tensor(np.zeros(100, "f4"))
    for output in {}, {"y": given}:
        for _ in range(3):
            assert kernel(secret, good)["y"].numpy().all()
        y = kernel(zeros, bad, **output)["y"]
        with pytest.raises(ValueError, match="out of bounds"):
            y.numpy()
        assert_array_equal(y.numpy(), 0)
