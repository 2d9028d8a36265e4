"""Iterations and threads that meet at an element get the serial result, or an error.

SPORKLE_TEST_SEEDS=FIRST:LAST runs other random kernels.
"""

import os
import random
from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sporkle

SEEDS = range(*map(int, os.environ.get("SPORKLE_TEST_SEEDS", "0:8").split(":")))
HALF = 3000
LOOP = """
    subroutine k(at, y)
      integer, intent(in) :: at(:)
      integer, intent(inout) :: y(:)
      integer :: i, j, total
      do concurrent (i = 1:size(at))
        {}
      end do
    end subroutine
"""


# Each adds to an element of the first half the one that `at` points to.
@pytest.mark.parametrize(
    "statement",
    [
        "y(i) = y(i) + y(at(i))",
        "total = y(i); do j = at(i), at(i); total = total + y(j); end do; y(i) = total",
        "if (y(at(i)) > 0) y(i) = i + at(i)",
        "y(i) = y(i) + y(y(at(i)))",
        "call atomic_add(y(i), y(at(i)))",
    ],
)
def test_a_read_through_an_index(write, device, statement):
    kernel = sporkle.Kernel(write(LOOP.format(statement), "use sporkle_kernel"), "k", device)
    y = np.arange(1, 2 * HALF + 1, dtype="i4")
    at = HALF + y[:HALF] // 2 + 1
    for stray in 1, HALF:
        assert_array_equal(kernel(at, y.copy())["y"], np.r_[y[:HALF] + at, y[HALF:]])
        with pytest.raises(ValueError, match=r":7:\d+: one iteration writes .* 'y' .* from a copy"):
            kernel(np.where(y[:HALF] == 1500, stray, at), y.copy())


@pytest.mark.parametrize(
    "statement",
    [
        "y(at(i)) = 0; if (y(i) < 0) cycle",
        "y(at(i)) = 0; call atomic_add(y(i), 0)",
        "if (y(at(i)) /= 0) then; y(at(i)) = 0; call atomic_add(y(i), 0); end if",
    ],
)
def test_a_store_through_an_index(write, device, statement):
    kernel = sporkle.Kernel(write(LOOP.format(statement), "use sporkle_kernel"), "k", device)
    assert kernel([4, 5, 3], [1, 2, 3, 4, 5])["y"].tolist() == [1, 2, 0, 0, 0]
    with pytest.raises(ValueError, match="one iteration writes an element of 'y'"):
        kernel([4, 5, 1], [1, 2, 3, 4, 5])


GROUPS = """
    !@kernel(local_size=32, groups=3)
    subroutine k(at, y)
      integer, intent(in) :: at(32, 3)
      integer, intent(inout) :: y(96)
      integer :: t, g, s, v, own(32), spare({})
      !@shared own, spare
      t = thread_index(); g = group_index(); own(t) = t; call barrier()
      {}
    end subroutine
"""
TURNED = np.tile(np.arange(32, 0, -1), (3, 1)).T


def with_one(at, value):
    at = at.copy()
    at[5, 2] = value
    return at


@pytest.mark.parametrize(
    ("body", "spare", "stray", "message"),
    [
        ("own(at(t, g)) = own(at(t, g)) + 1; call barrier(); y(global_index()) = own(t)",
         1, 1, "threads update the same element of 'own'; use atomic_add"),
        ("s = 32*g - 32; y(s + t) = t; call barrier(); y(s + at(t, g)) = y(s + at(t, g)) + 1",
         1, 1, "threads update the same element of 'y'"),
        # No barrier orders two workgroups.
        ("s = 32*g - 32; y(s + t) = t; call barrier(); y(s + at(t, g)) = y(s + at(t, g)) + 1",
         1, -7, "threads update the same element of 'y'"),
        # These owners are too many for shared memory.
        ("s = 250*at(t, g); spare(s) = 34 - t; call barrier(); y(global_index()) = spare(250*t)",
         8000, 1, "one thread writes an element of 'spare' .* barrier"),
    ],
    ids=range(4),
)  # fmt: skip
def test_an_update_between_barriers(write, device, body, spare, stray, message):
    kernel = sporkle.Kernel(write(GROUPS.format(spare, body), "use sporkle_kernel"), "k", device)
    for _ in range(2):
        assert_array_equal(kernel(TURNED, [0] * 96)["y"], np.tile(np.arange(2, 34), 3))
        with pytest.raises(ValueError, match=r":9:\d+: .*" + message):
            kernel(with_one(TURNED, stray), [0] * 96)


# Each is right with a barrier in place of the braces, and a race without.
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = own(33 - t); {} own(t) = v", np.arange(32, 0, -1)),
        ("do s = 1, 32; if (t == s) spare(1) = own(t) + merge(spare(1), 0, s > 1); {} end do; "
         "call barrier(); own(t) = spare(1)", 528),
        ("s = 16; do while (s > 0); if (t <= s) own(t) = own(t) + own(t + s); {} s = s/2; end do; "
         "call barrier(); v = own(1); call barrier(); own(t) = v", 528),
        ("do s = 1, 3; v = own(mod(t, 32) + 1); call barrier(); own(t) = v; {} end do",
         np.roll(np.arange(1, 33), -3)),
        ("do s = 1, 5; v = own(ieor(t - 1, 2**(s - 1)) + 1); {} own(t) = max(v, own(t)); "
         "call barrier(); end do", 32),
        ("spare(1) = 7*g; {} own(t) = spare(1)/g", 7),
    ],
    ids=range(6),
)  # fmt: skip
def test_a_missing_barrier(write, device, body, expected):
    def run(barrier):
        text = body.format(barrier) + "; y(global_index()) = own(t)"
        path = write(GROUPS.format(1, text), "use sporkle_kernel")
        return sporkle.Kernel(path, "k", device)(TURNED, [0] * 96)["y"]

    assert_array_equal(run("call barrier();").reshape(3, 32), np.broadcast_to(expected, (3, 32)))
    with pytest.raises(ValueError, match=r":9:\d+: .*thread.* element of '(own|spare)'"):
        run("")


def test_all_threads_may_store_one_value(write, device):
    body = "own = 0; spare(1) = at(g, 1); call barrier(); y(global_index()) = own(t) + spare(1)"
    kernel = sporkle.Kernel(write(GROUPS.format(1, body), "use sporkle_kernel"), "k", device)
    assert_array_equal(kernel(TURNED, [0] * 96)["y"], np.repeat([32, 31, 30], 32))


SUBSCRIPTS = ["t", "t", "t + n", "t + n", "t + s", "2*t + iand(s, 1)", "t + 8*iand(s, 1)", "n", "s"]
SUBSCRIPTS += ["7 - t", "2*t + 1", "mod(t + s, 8)", "t + 8*n", "ieor(t, n)", "t/n", "t*n + s"]
CONDITIONS = ["t < n", "t < s", "t == s", "mod(t + s, 2) == 0", "t >= 0", "t == 0", "t == n"]
FUNCTIONS = {"iand": int.__and__, "ieor": int.__xor__, "mod": int.__mod__}


def random_block(choose, depth):
    """Statements as tuples. A barrier is reached by all the threads or by none."""
    kinds = ["load", "store", "barrier", "barrier", *["do", "while", "sometimes"][: 3 * depth]]
    return [
        (kind, choose(CONDITIONS), choose(SUBSCRIPTS), depth and random_block(choose, depth - 1))
        for kind in (choose(kinds) for _ in range(choose([2, 3, 4])))
    ]


def as_fortran(block, level=0):
    lap, lines = f"lap{level}", []
    for kind, condition, at, inner in block:
        body = inner and as_fortran(inner, level + 1)
        lines += {
            "load": [f"if ({condition}) v = v + a({at})"],
            "store": [f"if ({condition}) a({at}) = t"],
            "barrier": ["call barrier()"],
            "do": [f"do {lap} = 1, n; s = {lap}", body, "end do"],
            "while": [f"{lap} = n; do while ({lap} > 0); s = {lap}", body, f"{lap} = {lap}/2; end do"],
            "sometimes": ["if (s == 2) then", body, "end if"],
        }[kind]  # fmt: skip
    return "\n".join(lines)


def follow(block, state, uses):
    """Notes which threads load and store each element, between each two barriers."""
    for kind, condition, at, inner in block:
        n = state["n"]
        if kind in ("do", "while"):
            for state["s"] in range(1, n + 1) if kind == "do" else [n, n // 2][: n.bit_length()]:
                follow(inner, state, uses)
        elif kind == "sometimes":
            follow(inner * (state["s"] == 2), state, uses)
        elif kind == "barrier":
            state["phase"] += 1
        else:
            for t in range(8):
                names = {**FUNCTIONS, **state, "t": t}
                if eval(condition, names):
                    uses[state["phase"], int(eval(at, names))].add((t, kind))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_is_refused_exactly_if_it_races(write, seed):
    block = random_block(random.Random(seed).choice, 2)
    path = write(
        f"""!@kernel(local_size=8, groups=2)\nsubroutine k(n, y)
        integer, intent(in) :: n; integer, intent(out) :: y(16)
        integer :: a(0:40), t, s, v, lap0, lap1\n!@shared a
        t = thread_index() - 1; s = 0; v = a(t); call barrier()
        {as_fortran(block)}\ny(global_index()) = v\nend""",
        "use sporkle_kernel",
    )
    kernel = sporkle.Kernel(path, "k", "cpu")
    for n in 1, 2, 3:
        uses = defaultdict(set)
        follow(block, {"n": n, "s": 0, "phase": 0}, uses)
        if any(len(dict(each)) > 1 and any(kind == "store" for _, kind in each)
               for each in uses.values()):  # fmt: skip
            with pytest.raises(ValueError, match=r"thread.* element of 'a'"):
                kernel(n)
        else:
            y = kernel(n)["y"]
            assert_array_equal(y[:8], y[8:])
