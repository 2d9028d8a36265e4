"""The shader library's quotients and roots, on drivers that are acted out.

A software driver divides exactly, so kernels skip this code there. Here it gets estimates that are
rougher than any GPU's, and an `fma` that is fused, unfused or the driver's own.
"""

import itertools
import re
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import sporkle

LIBRARY = Path(__file__).parents[2] / "src/compiler/emit/glsl_library.glsl"
TYPES = {"f4": ("float", "32", "rf"), "f8": ("double", "64", "rd")}

FMA = {
    "own": "precise $T result = fma(a, b, c); return result;",
    "unfused": "precise $T result = a * b + c; return result;",
    "f4": "precise double wide = double(a) * double(b) + double(c); return float(wide);",
    # Dekker's product and Knuth's sum, at half the size so that neither overflows.
    "f8": """
        a *= 0.5; c *= 0.5;
        double a1 = packDouble2x32(unpackDouble2x32(a) & uvec2(0xf8000000u, ~0u));
        double b1 = packDouble2x32(unpackDouble2x32(b) & uvec2(0xf8000000u, ~0u));
        precise double a2 = a - a1, b2 = b - b1, p = a * b, s = p + c, t = s - p;
        precise double lost = a1 * b1 - p + a1 * b2 + a2 * b1 + a2 * b2;
        precise double result = 2 * (s + ((p - (s - t)) + (c - t) + lost));
        return result;""",
}

SHADER = """#version 450
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Rows { $T rows[][5]; };
const bool DIVIDES_EXACTLY = false;
const bool IS_ROUGH = false;
int unknown_zero;
$T error;
$T spoilt($T x) { precise $T result = x * error; return result; }
$T acted_fma($T a, $T b, $T c) { FMA }
FUNCTIONS
void main() {
  uint i = gl_GlobalInvocationID.x;
  if (i >= rows.length()) return;
  unknown_zero = int(rows[i][3]);
  error = rows[i][2];
  $T a = rows[i][0], b = rows[i][1];
  rows[i][2] = divide_$S(a, b);
  rows[i][3] = sqrt_$S(a);
  rows[i][4] = $T(fuses_$S());
}
"""


def library_for(code, kinds):
    """The library's functions that `code` needs, with their estimates spoilt."""
    functions = ""
    for section in reversed(LIBRARY.read_text().split("\n// @ ")[1:]):
        heading, text = section.split("\n", 1)
        name, kind = heading.split()
        if kind in kinds and re.search(rf"\b{name}_(\$S|f\d\d)\(", code + functions):
            functions = re.sub("//.*", "", text) + functions
    functions = re.sub(r"= (\S+ / \S+|(?:inverse)?sqrt\(\w+\));", r"= spoilt(\1);", functions)
    assert not re.search(r"/|sqrt\(", re.sub(r"spoilt\(.*", "", functions))
    return functions.replace("fma(", "acted_fma(")


@pytest.fixture(scope="module", params=TYPES)
def dtype(request):
    return request.param


@pytest.fixture(scope="module", params=["fused", "unfused", "own"])
def compute(request, dtype, device, tmp_path_factory):
    """Gives a / b and sqrt(a), each with a row for every error of the estimates."""
    if not device.startswith(("vulkan", "opengl")):
        pytest.skip("shaders run on Vulkan and OpenGL")
    spelling, bits, kinds = TYPES[dtype]
    is_fused = request.param == "fused"
    text = SHADER.replace("FMA", FMA[dtype if is_fused else request.param])
    text = text.replace("FUNCTIONS", library_for(SHADER, kinds))
    path = tmp_path_factory.mktemp("shader") / "divide.comp"
    path.write_text(text.replace("$T", spelling).replace("$S", f"f{bits}").replace("$BITS", bits))
    opened = sporkle.Device(device)
    shader = sporkle.Shader(path, opened)
    errors = 1 + np.finfo(dtype).eps * np.arange(-2, 3)

    def compute(a, b=1):
        rows = np.zeros((len(errors), len(a), 5), dtype)
        rows[..., 0], rows[..., 1], rows[..., 2] = a, b, errors[:, None]
        tensor = opened.tensor(rows)
        shader(-(-rows[..., 0].size // 64), tensor)
        rows = tensor.numpy()
        assert request.param == "own" or (rows[..., 4] == is_fused).all()
        return rows[..., 2], rows[..., 3]

    return compute


def assert_each_equal(rows, expected):
    np.testing.assert_array_equal(rows, np.broadcast_to(expected, rows.shape))


def anywhere(rng, dtype, digits, count=20_000):
    """Numbers of so many binary digits, over all the exponents."""
    info = np.finfo(dtype)
    fractions = rng.integers(2 ** (digits - 1), 2**digits, count) * 2.0 ** (1 - digits)
    return np.ldexp(fractions, rng.integers(info.minexp, info.maxexp, count)).astype(dtype)


def is_normal(x):
    return np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny)


def test_whole_quotients_and_roots_are_exact(compute):
    quotients, b = np.mgrid[1:257, 1:257].reshape(2, -1)
    assert_each_equal(compute(quotients * b, b)[0], quotients)
    roots = np.arange(4097)
    assert_each_equal(compute(roots**2)[1], roots)


@np.errstate(all="ignore")
def test_exact_results_are_exact_over_the_whole_range(compute, dtype, rng):
    digits = np.finfo(dtype).nmant + 1
    for share in (1, 3, digits // 2, digits - 2):
        quotients, b = anywhere(rng, dtype, share), -anywhere(rng, dtype, digits - share)
        kept = is_normal(quotients * b)
        assert_each_equal(compute((quotients * b)[kept], b[kept])[0], quotients[kept])
    roots = anywhere(rng, dtype, digits // 2)
    roots = roots[is_normal(roots**2)]
    assert_each_equal(compute(roots**2)[1], roots)


@np.errstate(all="ignore")
def test_other_results_are_rounded_to_the_nearest(compute, dtype, rng):
    """But for those within a ten-thousandth of a unit of a tie."""
    a, b = (anywhere(rng, dtype, np.finfo(dtype).nmant + 1) for _ in range(2))
    quotients, roots = compute(a, b)
    for rows, nearest, miss in [
        (quotients, a / b, lambda tie, x, y: (tie * y - x) / y),
        (roots, np.sqrt(a), lambda tie, x, _: (tie * tie - x) / (2 * tie)),
    ]:
        for row, i in np.argwhere((rows != nearest) & ~(abs(nearest) < np.finfo(dtype).tiny)):
            got, wanted, x, y = (Fraction(float(each[i])) for each in (rows[row], nearest, a, b))
            assert abs(miss((got + wanted) / 2, x, y)) < abs(got - wanted) / 10_000


@np.errstate(all="ignore")
def test_the_ends_of_the_range(compute, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.tiny, 0.5, 1, 2, 2.0 ** (info.maxexp - 1), np.inf, np.nan]
    numerators = [*sizes, info.max, 9 * info.tiny]
    a, b = np.array([*itertools.product(numerators, sizes), (info.max, info.max)], dtype).T
    a, b = np.concatenate([a, -a]), np.concatenate([b, b])

    def flushed(x):
        return np.where(abs(x) <= info.tiny / 2, 0, x)

    quotients, roots = compute(a, b)
    kept = is_normal(a / b) | ~np.isfinite(a / b) | (abs(a / b) <= info.tiny / 4)
    assert_each_equal(flushed(quotients[:, kept]), flushed(a / b)[kept])
    is_largest = abs(a) == info.max  # Its root is all but a tie.
    assert_each_equal(roots[:, ~is_largest], np.sqrt(a[~is_largest]))
    np.testing.assert_allclose(
        roots[:, is_largest] / np.sqrt(info.max),
        np.sqrt(np.sign(a[is_largest])) * np.ones((5, 1)),
        info.eps,
    )


def test_amd_compiles_the_same_code(run, on_stand_in, write, dtype, rng, tmp_path):
    path = write(f"""
        elemental subroutine k(a, b, q, r)
          real({dtype[1]}), intent(in) :: a, b
          real({dtype[1]}), intent(out) :: q, r
          q = a * b / b; r = sqrt(a * a)
        end subroutine
    """)
    a, b = anywhere(rng, dtype, 12), anywhere(rng, dtype, 12)
    with np.errstate(all="ignore"):
        kept = is_normal(a * a) & is_normal(a * b)
    np.save(tmp_path / "a.npy", a[kept])
    np.save(tmp_path / "b.npy", b[kept])
    script = f"""if True:
        import numpy as np, sporkle
        a, b = np.load("a.npy"), np.load("b.npy")
        np.savez("results", **sporkle.Kernel("{path}", "k", "amd")(a, b))"""
    run(sys.executable, "-c", script, env=on_stand_in, cwd=tmp_path)
    with np.load(tmp_path / "results.npz") as results:
        assert_each_equal(np.stack([results["q"], results["r"]]), a[kept])
