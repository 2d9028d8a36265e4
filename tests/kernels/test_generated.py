"""Seeded random programs, against gfortran. SPORKLE_TEST_SEEDS=FIRST:LAST runs others.

Every variable is kept small, and every real a multiple of 1/4, so that nothing overflows or rounds.
"""

import os
import random

import numpy as np
import pytest

KINDS = {"i": "integer", "l": "integer(8)", "r": "real", "d": "real(8)"}
VARIABLES = [f"{kind}{number}" for kind in KINDS for number in (1, 2)]
SEEDS = range(*map(int, os.environ.get("SPORKLE_TEST_SEEDS", "0:6").split(":")))


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = {}  # The names of those that are open, by their variables.

    def pick(self, *choices):
        return self.random.choice(choices)

    def as_kind(self, kind, text):
        return f"{'int' if kind in 'il' else 'real'}({text}, {4 if kind in 'ir' else 8})"

    def small(self, kind, text):
        """Within 30 of zero."""
        if kind in "rd":
            return f"mod(aint(4 * {self.as_kind(kind, text)}) / 4, {self.as_kind(kind, 30)})"
        return f"{self.pick('mod', 'modulo')}({self.as_kind(kind, text)}, {self.as_kind(kind, self.pick(-29, 23))})"

    def number(self, kinds, depth):
        """Of one of these kinds, and within 30 of zero."""
        kind = self.pick(*kinds)
        if depth == 0:
            literal = f"({self.random.randint(-9, 9)}{dict(i='', l='_8', r='.25', d='.5d0')[kind]})"
            return self.pick(
                f"{kind}1", f"{kind}2", literal, self.as_kind(kind, self.pick("i1", *self.loops))
            )
        a, b = (self.number(self.pick("il", "ilrd"), depth - 1) for _ in range(2))
        m, n = (self.as_kind(kind, self.number(kind, depth - 1)) for _ in range(2))
        whole = self.number("il", depth - 1)
        divisor = f"(2 * {whole} + 1)"
        return self.small(kind, self.pick(
            f"{a} + {b} * {m}", f"{a} - {b} - {n}", f"-{a}**2", f"{a} * (-{b})", f"{self.number('il', depth - 1)} / {divisor}",
            f"(-2)**mod({whole}, 4) * {a}", f"{self.pick('mod', 'modulo')}({m}, {self.as_kind(kind, divisor)})",
            f"{self.pick('min', 'max', 'dim')}({m}, {n})", f"sign({m}, {self.as_kind(kind, divisor)})", f"abs({a}) - {whole} / 2",
            f"{self.pick('nint', 'floor', 'ceiling')}({a} + 0.25)", f"merge({m}, {n}, {self.condition(depth - 1)})",
        ))  # fmt: skip

    def condition(self, depth):
        a, b = (self.number("ilrd", depth) for _ in range(2))
        test = f"{a} {self.pick('<', '<=', '==', '/=', '.gt.', '>=')} {b}"
        if self.random.random() < 0.7:
            return test
        return f"{self.pick('', '.not. ')}{test} {self.pick('.and.', '.or.', '.neqv.')} {self.condition(0)}"

    def loop(self, depth):
        index, name = f"j{len(self.loops)}", f"loop{self.random.getrandbits(40)}"
        first, last = (f"mod(int({self.number('il', 0)}), 4)" for _ in range(2))
        step = self.pick("1", "-1", "2", "-3", f"2 * mod(int({self.number('il', 0)}), 2) + 1")
        self.loops[index] = name
        body = self.block(depth - 1)
        del self.loops[index]
        return f"{name}: do {index} = {first}, {last}, {step}\n{body}\nend do {name}\ni2 = i2 / 2 + {index}"

    def statement(self, depth):
        choice = self.random.random() if depth > 0 else 1
        if choice < 0.2:
            return f"if ({self.condition(1)}) then\n{self.block(depth - 1)}\nelse\n{self.block(depth - 1)}\nend if"
        if choice < 0.3:
            cases = "\n".join(
                f"case {values}\n{self.block(depth - 1)}"
                for values in ["(:-3, 0)", "(2:9)", "default"]
            )
            return f"select case (int({self.number('il', 1)}))\n{cases}\nend select"
        if choice < 0.55:
            return self.loop(depth)
        if self.loops and self.random.random() < 0.25:
            return f"if ({self.condition(0)}) {self.pick('exit', 'cycle')} {self.pick(*self.loops.values())}"
        target = self.pick(*VARIABLES)
        return f"{target} = {self.number('ilrd', 2)}"

    def block(self, depth, most=2):
        return "\n".join(self.statement(depth) for _ in range(self.random.randint(1, most)))


def kernel_of(seed):
    """An odd seed's is elemental. An even one's also computes on the host, before its loop."""
    writer = Writer(seed)
    declarations = (
        "".join(f"{KINDS[name[0]]} :: {name}\n" for name in VARIABLES) + "integer :: j0, j1, j2\n"
    )
    body = "\n".join(writer.block(3) for _ in range(3))
    digest = " + ".join(f"{name} * 512d0**{n % 4}" for n, name in enumerate(VARIABLES))

    def start(x):
        return "".join(
            f"{name} = mod({x} * {2 * n + 1}, 29.0)\n" for n, name in enumerate(VARIABLES)
        )

    if seed % 2:
        dummies = "real, intent(in) :: a, x\nreal(8), intent(out) :: y"
        return f"elemental subroutine k(a, x, y)\n{dummies}\n{declarations}{start('(x + a)')}{body}\ny = {digest}\nend"
    dummies = "real, intent(in) :: a, x(:)\nreal(8), intent(out) :: y(:)\ninteger :: n"
    loop = f"do concurrent (n = 1:size(x)) local_init({', '.join(VARIABLES)}) local(j0, j1, j2)"
    before = start("a") + writer.block(3, most=5)
    iteration = f"i1 = x(n); r2 = x(n)\n{body}\ny(n) = {digest}"
    return f"subroutine k(a, x, y)\n{dummies}\n{declarations}{before}\n{loop}\n{iteration}\nend do\nend"


@pytest.mark.parametrize("seed", SEEDS)
def test_matches_gfortran(write, agrees, seed):
    x = np.arange(-25, 25, 0.25, "f4")
    agrees(write(kernel_of(seed)), a=-2.75, x=x, y=np.zeros(x.shape))
