"""Seeded random subscripts, against a plain run in Python: the host must prove nothing that is false.

SPORKLE_TEST_SEEDS=FIRST:LAST runs others.
"""

import os
import random

import numpy as np
import pytest

import sporkle

SEEDS = range(*map(int, os.environ.get("SPORKLE_TEST_SEEDS", "0:12").split(":")))
SIZE = 12


def quotient(a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATIONS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / max(1, {}))": lambda a, b: quotient(a, max(1, b)),
    "mod({}, {})": lambda a, b: b and a - quotient(a, b) * b,
    "modulo({}, max(1, {}))": lambda a, b: a % max(1, b),
    "min({}, {})": min,
    "max({}, {})": max,
    "iand({}, {})": lambda a, b: a & b,
    "ior({}, {})": lambda a, b: a | b,
    "shiftr({}, iand({}, 3))": lambda a, b: a % 2**32 >> (b & 3),
}
COMPARISONS = {"<": int.__lt__, ">=": int.__ge__, "==": int.__eq__, "/=": int.__ne__}


class StrayError(Exception):
    pass


class Writer:
    """Each method gives Fortran, and a function that does the same to a dict of the variables."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def number(self, depth):
        if depth == 0 or self.random.random() < 0.35:
            leaf = self.random.choice([*"iiijjtn", 1, 1, 2, 3, 4, -1, SIZE])
            return f"({leaf})", lambda v: v.get(leaf, leaf)
        (a, f), (b, g) = self.number(depth - 1), self.number(depth - 1)
        text = self.random.choice([*OPERATIONS, "({} + {})", "({} - {})"])
        return text.format(a, b), lambda v: (OPERATIONS[text](f(v), g(v)) + 2**31) % 2**32 - 2**31

    def condition(self, depth=1):
        if depth and self.random.random() < 0.4:
            (a, f), (b, g) = self.condition(0), self.condition(0)
            word, combine = self.random.choice([(".and.", all), (".or.", any)])
            return f"{a} {word} {b}", lambda v: combine([f(v), g(v)])
        (a, f), (b, g) = self.number(1), self.number(1)
        symbol = self.random.choice([*COMPARISONS])
        return f"{a} {symbol} {b} + zero", lambda v: COMPARISONS[symbol](f(v), g(v))

    def store(self):
        text, f = self.number(2)

        def run(v):
            if not -SIZE <= f(v) <= SIZE:
                raise StrayError
            v["y"][f(v) + SIZE] = 1

        return f"y({text} + zero) = 1", run

    def statement(self, depth, may_loop):
        kind = self.random.choice(["store", "assign", "if", "do"][: 3 + may_loop if depth else 2])
        if kind == "store":
            return self.store()
        if kind == "assign":
            text, f = self.number(2)
            return f"t = {text}", lambda v: v.update(t=f(v))
        body, inner = self.block(depth - 1, may_loop and kind != "do")
        if kind == "if":
            (test, f), (rest, other) = self.condition(), self.block(depth - 1, may_loop)
            return f"if ({test}) then\n{body}\nelse\n{rest}\nend if", lambda v: (
                inner if f(v) else other
            )(v)
        (first, f), (last, g) = (self.number(0) for _ in range(2))
        step, (test, leaves) = self.random.choice([1, 1, 2, -1]), self.condition()
        has_exit = self.random.random() < 0.3

        def run(v):
            v["j"], end = (max(-20, min(bound(v), 20)) for bound in (f, g))
            while (end - v["j"]) * step >= 0 and not (has_exit and leaves(v)):
                inner(v)
                v["j"] += step

        bounds = ", ".join(f"max(-20, min({each}, 20))" for each in (first, last))
        return f"do j = {bounds}, {step}\n{f'if ({test}) exit' * has_exit}\n{body}\nend do", run

    def block(self, depth, may_loop):
        parts = [self.statement(depth, may_loop) for _ in range(self.random.randint(1, 2))]
        return "\n".join(text for text, _ in parts), lambda v: [run(v) for _, run in parts]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_is_refused_exactly_if_it_strays(write, seed):
    writer = Writer(seed)
    (body, run), (last, store) = writer.block(2, True), writer.store()
    path = write(f"""subroutine k(n, zero, low, high, y)
        integer, intent(in) :: n, zero, low, high; integer, intent(out) :: y(-{SIZE}:{SIZE}); integer :: i, j, t
        do concurrent (i = low:high)\nj = 0; t = i\n{body}\n{last}\nend do\nend""")
    kernel = sporkle.Kernel(path, "k", "cpu")
    for n in -3, 0, 1, 5, SIZE, 2**29:
        for low, high in (1, 1), (0, 3), (1, SIZE), (-SIZE, SIZE), (-2, SIZE + 1):
            expected = np.zeros(2 * SIZE + 1, "i4")
            try:
                for i in range(low, high + 1):
                    variables = {"n": n, "i": i, "j": 0, "t": i, "y": expected}
                    run(variables), store(variables)
            except StrayError:
                with pytest.raises(ValueError, match="out of bounds"):
                    kernel(n, 0, low, high)
            else:
                results = kernel(n, 0, low, high, (expected * 0 + 7).tolist())
                assert results["y"].tolist() == np.where(expected, 1, 7).tolist()
                assert kernel(n, 0, low, high)["y"].tolist() == expected.tolist()
