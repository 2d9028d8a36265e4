"""Functions, bits and casts, in every dtype, on the device and folded on the host."""

import numpy as np
import onnx
import pytest

import sporkle
from free_sizes import evaluate, with_dtypes
from graphs import Graph

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def number_of(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def both_ways(device, build, *arrays, dtypes):
    """The results for the arrays as inputs, and on the CPU as constants too."""
    yield evaluate(device, build, *arrays, dtypes=dtypes)
    if device == "cpu":
        g = Graph(29)
        outputs = build(g, *(g.Constant(value=onnx.numpy_helper.from_array(x)) for x in arrays))
        yield list(sporkle.load(with_dtypes(g, outputs, dtypes), device).run({}).values())


def assert_all_equal(results, wanted):
    for got in results:
        for pair in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-14)])
def test_the_circular_and_hyperbolic_functions_are_accurate(device, rng, dtype, tolerance):
    names = ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
    sizes = np.concatenate(
        [10 ** rng.uniform(-20, 20, 300), rng.uniform(0, 3, 300), [0, 1, np.inf]]
    )
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)

    def build(g, x):
        return [getattr(g, name)(x) for name in names]

    for got in both_ways(device, build, x, dtypes=dtype):
        for name, y in zip(names, got, strict=True):
            wanted = getattr(np, name.lower())(x.astype("f8")).astype(dtype)
            np.testing.assert_allclose(y, wanted, tolerance, err_msg=name, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nan_and_the_infinities_are_found(device, dtype):
    x = np.array([0, np.nan, np.inf, -np.inf, np.finfo(dtype).max, -1], dtype)

    def build(g, x):
        signed = [g.IsInf(x, detect_negative=n, detect_positive=p) for n in (0, 1) for p in (0, 1)]
        return [*signed, g.Xor(g.IsNaN(x), g.Less(x, g.Neg(x)))]

    wanted = [x > np.inf, x == np.inf, x == -np.inf, np.isinf(x), np.isnan(x) ^ (x < 0)]
    assert_all_equal(both_ways(device, build, x, dtypes="?"), wanted)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_bits_and_powers_of_integers_are_exact(device, rng, dtype):
    x, y = any_bits(rng, dtype, 200), any_bits(rng, dtype, 200)
    places = np.concatenate([np.arange(-3, 70).astype(dtype), y[73:]])

    def build(g, x, y, places):
        mixed = g.BitwiseOr(g.BitwiseAnd(x, y), g.BitwiseXor(g.BitwiseNot(x), places))
        shifts = [g.BitShift(x, places, direction=way) for way in ("LEFT", "RIGHT")]
        return [mixed, *shifts, g.Pow(x, g.BitwiseAnd(y, np.array(127, dtype)))]

    wanted = [(x & y) | (~x ^ places), x << places, x >> places, x ** (y & 127)]
    assert_all_equal(both_ways(device, build, x, y, places, dtypes=dtype), wanted)


def test_a_power_of_an_integer_is_truncated(device):
    x = np.array([1, -1, -1, 2, 0, 16, 3, 1001**2])

    def build(g, x, whole, real):
        return [g.Pow(x, whole), g.Mul(g.Pow(x, real), [2]), g.Pow(x, 3.0)]

    whole = np.array([-5, -3, -2, -1, 0, 15, 39, 3])
    real = np.array([0.3, 3, 2, 1.5, 2, 0.25, -1, 0.5], "f4")
    wanted = [[1, -1, 1, 0, 1, 2**60, 3**39, 1001**6], [2, -2, 2, 4, 0, 4, 0, 2002], x**3]
    assert_all_equal(both_ways(device, build, x, whole, real, dtypes="i8"), wanted)


@pytest.mark.parametrize("source", ["?", "i1", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_cast(device, rng, source):
    targets = ["?", *INTEGERS, "f2", "f4", "f8"]
    if np.dtype(source).kind == "f":
        x = np.array([0, 0.6, 2.7, 100.5, 127, 1 / 3], source)
    else:
        x = any_bits(rng, "u8", 50) >> rng.integers(64, size=50, dtype="u8")
        x = np.concatenate([x, -x, [0]], dtype="u8", casting="unsafe").astype(source)

    def build(g, x):
        return [g.Cast(x, to=number_of(to)) for to in targets]

    assert_all_equal(both_ways(device, build, x, dtypes=targets), [x.astype(to) for to in targets])


def test_a_fused_chain_keeps_each_dtype(device):
    def build(g, x):
        whole = g.Cast(x, to=number_of("i4"))
        is_odd = g.Cast(g.BitwiseAnd(whole, np.int32(1)), to=number_of("?"))
        shrunk = g.Shrink(g.Cast(x, to=number_of("i1")), bias=0.5, lambd=1.0)
        parts = [g.Div(whole, np.int32(2)), g.Xor(is_odd, g.Less(x, 0.0)), g.Add(shrunk, shrunk)]
        return [g.Sum(*(g.Cast(part, to=1) for part in parts))]

    x = np.array([-2.7, 0.6, 7.5, 100], "f4")
    assert_all_equal(both_ways(device, build, x, dtypes="f4"), [np.array([-2, 0, 16, -8], "f4")])


@pytest.mark.parametrize(("real", "whole"), [("f2", "u2"), ("f4", "i4"), ("f8", "u8")])
def test_a_bit_cast_keeps_subnormals_and_signs(device, rng, real, whole):
    bits = any_bits(rng, whole, 500)
    x = np.concatenate([bits.view(real), np.array([0, 1, 77], whole).view(real), [-0.0, np.inf]])
    x = x[~np.isnan(x)].astype(real)

    def build(g, x, bits):
        return [g.BitCast(x, to=number_of(whole)), g.BitCast(bits, to=number_of(real))]

    for bits, reals in both_ways(device, build, x, x.view(whole), dtypes=[whole, real]):
        assert bits.tobytes() == reals.tobytes() == x.tobytes()


def test_float64_has_the_bits_of_ieee_754(device, rng):
    special = [0, 1, 0.5, 1.5, 2.5, 2.0**52 - 0.5, 5e-324, 2.0**-1022, 1.7e308, np.inf, np.nan]
    a, b = np.meshgrid(*[np.concatenate([special, np.negative(special)])] * 2)
    wild, near = (
        any_bits(rng, "f8", 3000),
        rng.normal(size=1000) * 2.0 ** rng.integers(60, size=1000),
    )
    x = np.concatenate([a.flat, wild, near, near, near * 1e-170, wild[:500]])
    close = near * -(1 + 2.0 ** rng.integers(-53, 0, size=1000))
    y = np.concatenate([b.flat, wild[::-1], near[::-1], close, near[::-1] * 1e-160, wild[:500] * 3])
    pairs = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    singles = {
        "Floor": np.floor,
        "Ceil": np.ceil,
        "Round": np.round,
        "Abs": np.abs,
        "Sign": np.sign,
    }

    def build(g, x, y):
        chosen = g.Where(g.LessOrEqual(x, y), g.Max(x, y), g.Min(x, y))
        results = [getattr(g, name)(x, y) for name in pairs]
        return [*results, *(getattr(g, name)(x) for name in singles), chosen]

    wanted = [each(x, y) for each in pairs.values()] + [each(x) for each in singles.values()]
    wanted.append(np.where(x <= y, np.maximum(x, y), np.minimum(x, y)))
    got = evaluate(device, build, x, y, dtypes="f8")
    assert_all_equal([got], wanted)
    for mine, right in zip(got[:7], wanted, strict=False):
        assert (np.signbit(mine) == np.signbit(right))[~np.isnan(right)].all()


def test_float64_is_converted_with_one_rounding(device, rng):
    narrow = any_bits(rng, "f4", 2000)
    if device != "cpu":  # A GPU may flush float32's subnormals.
        narrow = narrow[~(abs(narrow) < 2.0**-125)]
    ties = (narrow.astype("f8") + np.nextafter(narrow, 0)) / 2
    wide = np.concatenate([ties, np.nextafter(ties, 0), [1e300, -1e-300, np.nan, -np.inf, 0]])
    large = rng.normal(size=300) * 2.0 ** rng.integers(61, size=300)

    def build(g, narrow, wide, large):
        return [g.Cast(narrow, to=11), g.Cast(wide, to=1), g.Cast(large, to=7)]

    got = evaluate(device, build, narrow, wide, large, dtypes=["f8", "f4", "i8"])
    assert_all_equal([got], [narrow.astype("f8"), wide.astype("f4"), large.astype("i8")])


def test_float64_within_a_float32_model_is_not_narrowed(device):
    def build(g, x):
        offset = g.Constant(value=onnx.numpy_helper.from_array(np.array(1.7e9 + 0.25)))
        return [g.Cast(g.Sub(g.Add(g.Cast(x, to=11), offset), offset), to=1)]

    x = np.array([1, -2.5], "f4")
    assert_all_equal([evaluate(device, build, x)], [x])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.BitwiseAnd(x, x), "must be integers; got float32"),
        (lambda g, x: g.IsNaN(g.Cast(x, to=6)), "must be real; got int32"),
        (lambda g, x: g.BitShift(*[g.Cast(x, to=6)] * 2), "direction is missing"),
        (lambda g, x: g.BitCast(x, to=7), "width differs"),
        (lambda g, x: g.SwiGLU(x, [1.0]), "one shape"),
    ],
)
def test_a_bad_node_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        evaluate("cpu", lambda g, x: [build(g, x)], np.ones(3, "f4"))
