"""Ctrl-C ends a kernel that would never end on the CPU."""

import sys

import pytest

PROGRAM = """
import os, signal, threading, numpy as np, sporkle
kernel = sporkle.Kernel({path!r}, "k", "cpu")
kernel(0, np.zeros(2, "f4"))
x = np.zeros(100_000, "f4")
x[-1] = 1
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(kernel(0, x[:2])["y"].tolist())
"""
HEAD = """subroutine k(n, x, y)
integer, intent(in) :: n; real, intent(in) :: x(:); real, intent(out) :: y(size(x)); integer :: i, j, m
y = 0
"""
ENDLESS = "do while (x({0}) > y({0})); y({0}) = y({0}) / 2; end do"


@pytest.mark.parametrize(
    ("body", "call"),
    [
        ("do while (n > 0); end do", "kernel(1, x)"),
        (ENDLESS.format("size(x)"), "kernel(1, x)"),
        (f"do concurrent (i = 1:size(x)); {ENDLESS.format('i')}; end do", "kernel(1, x)"),
        (f"do concurrent (i = 1:size(x)); {ENDLESS.format('i')}; end do", "kernel(1, x + 1)"),
        ("do j = 1, n; do m = 1, n; y(1) = y(1) / 2 + x(2); end do; end do", "kernel(10**6, x)"),
        (ENDLESS.format("size(x)"), "next(kernel.stream([x], {'n': 1}))"),
    ],
    ids=["host", "one thread", "one iteration", "every iteration", "counted", "stream"],
)
def test_ctrl_c(run, write, body, call):
    program = PROGRAM.format(path=str(write(f"{HEAD}{body}\nend")), call=call)
    assert run(sys.executable, "-c", program, timeout=60).stdout == "[0.0, 0.0]\n"
