"""Exact reductions, scans, places of extremes, patterns and Einstein's sums."""

import numpy as np
import pytest

import sporkle
from free_sizes import evaluate, load_free
from graphs import Graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(got, wanted):
    for pair in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "i4", "u4", "i8", "u8"])
def test_integers_are_reduced_exactly(device, rng, dtype):
    functions = {"Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}
    cases = [(name, axes) for name in functions for axes in ([1], [0, 2])]

    def build(g, x):
        return [getattr(g, f"Reduce{name}")(x, axes, keepdims=0) for name, axes in cases]

    run, limits = load_free(device, build, [(3, dtype)], dtype), np.iinfo(dtype)
    for shape in (2, 5, 3), (3, 4097, 2), (70, 1, 65), (2, 0, 3):
        x = rng.integers(limits.min, limits.max, shape, dtype) | 1
        starts = {"Sum": 0, "Prod": 1, "Max": limits.min, "Min": limits.max}
        assert_same(
            run(x), [functions[n].reduce(x, (*a,), dtype, initial=starts[n]) for n, a in cases]
        )


def test_a_mean_of_integers_does_not_overflow_and_truths_are_reduced(device):
    def build(g, x):
        is_large = g.Greater(x, np.int32(0))
        return [g.ReduceMean(x, [1]), g.ReduceMax(is_large, [1]), g.ReduceMin(is_large, [0])]

    x = np.array([[2**31 - 1, 2**31 - 3], [-4, 1], [-2, -2]], "i4")
    mean, some, every = evaluate(device, build, x, dtypes=["i4", "?", "?"])
    assert mean.tolist() == [[2**31 - 2], [-1], [-2]]
    assert (some.tolist(), every.tolist()) == ([[True], [True], [False]], [[False, False]])


def test_float64_is_reduced_scanned_and_multiplied_in_float64(device, rng):
    def build(g, x):
        reduced = [g.ReduceSum(x, [1]), g.ReduceMean(x, [0]), g.ReduceMax(x, [1]), g.ReduceMin(x)]
        return [*reduced, g.CumProd(x, 1), g.MatMul(x, g.Transpose(x)), g.Gemm(x, weights, [0.1])]

    weights = rng.uniform(size=(130, 2))
    x = rng.uniform(0.5, 1.5, (3, 130))
    g = Graph(29, "f8")
    model = sporkle.load(g.bytes(*build(g, g.input("x", ["n", 130]))), device)
    wanted = [x.sum(1)[:, None], x.mean(0)[None], x.max(1)[:, None], x.min(keepdims=True)]
    wanted += [x.cumprod(1), x @ x.T, x @ weights + 0.1]
    for pair in zip(model.run({"x": x}).values(), wanted, strict=True):
        np.testing.assert_allclose(*pair, 1e-14, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8", "f8"])
def test_ties_between_extremes_go_to_the_end_that_is_asked_for(device, rng, dtype):
    def build(g, x):
        return [
            g.ArgMax(x, axis=1, keepdims=0),
            g.ArgMin(x, axis=-1, keepdims=0, select_last_index=1),
        ]

    run = load_free(device, build, [(3, dtype)], "i8")
    for shape in (2, 7, 5), (1, 1500, 70), (0, 2, 2):
        x = (rng.integers(4, size=shape) + (2**40 if dtype[1] == "8" else 0)).astype(dtype)
        if dtype[0] == "f":
            x[..., 1:, 1] = np.nan
        assert_same(run(x), [x.argmax(1), shape[2] - 1 - x[..., ::-1].argmin(2)])


def test_an_old_hardmax_flattens(device, rng):
    x = rng.normal(size=(2, 3, 4)).astype("f4")
    (y,) = evaluate(device, lambda g, x: [g.Hardmax(x)], x, opset=11)
    assert_same([y], [(x == x.max((1, 2), keepdims=True)).astype("f4")])


@pytest.mark.parametrize("dtype", ["f4", "i4", "i8"])
def test_running_sums_of_any_length(device, rng, dtype):
    def build(g, x):
        return [
            g.CumSum(x, 1),
            g.CumSum(x, -2, exclusive=1, reverse=1),
            g.CumSum(x, 0, exclusive=1),
        ]

    run = load_free(device, build, [(3, dtype)], dtype)
    for length in 5, 64, 65, 4096, 4097, 9000, 1, 0:
        x = rng.integers(1000 if dtype == "f4" else np.iinfo(dtype).max, size=(2, length, 3))
        x = x.astype(dtype)
        backwards = x[:, ::-1].cumsum(1, dtype)[:, ::-1]
        assert_same(run(x), [x.cumsum(1, dtype), backwards - x, x.cumsum(0, dtype) - x])


def test_the_error_of_a_scan_does_not_grow_with_its_length(device, rng):
    x = rng.uniform(size=1_000_000).astype("f4")
    sums, logs = evaluate(device, lambda g, x: [g.CumSum(x, 0), g.LogCumSumExp(x)], x)
    np.testing.assert_allclose(sums, x.cumsum(dtype="f8"), 1e-6)
    np.testing.assert_allclose(logs, np.logaddexp.accumulate(x, dtype="f8"), 2e-6)


def test_a_scan_of_sizes_stays_a_size(device):
    def build(g, x):
        return [g.ConstantOfShape(g.CumSum(g.Shape(x), 0))]

    run = load_free(device, build, [(2, "f4")], "f4")
    assert [run(np.ones(shape))[0].shape for shape in [(2, 3), (4, 1)]] == [(2, 5), (4, 5)]


def test_ranges_of_any_length(device):
    def build(g, x):
        length = g.Squeeze(g.Shape(x))
        return [g.Range(g.Add(length, 2**40), 2**40 - 2, -3)]

    run = load_free(device, build, [(1, "f4")], "i8")
    for length in 60_000, 5, 70_001:
        assert_same(run(np.ones(length)), [np.arange(length + 2**40, 2**40 - 2, -3)])


@pytest.mark.parametrize("dtype", ["f4", "?", "i8"])
def test_patterns_follow_the_sizes(device, rng, dtype):
    def build(g, x, k, at):
        hot = g.OneHot(at, g.Gather(g.Shape(x), 0), np.array([0, 1], dtype), axis=0)
        return [g.Trilu(x), g.Trilu(x, k, upper=0), g.EyeLike(x, k=1), hot]

    run = load_free(device, build, [(2, dtype), (0, "i8"), (1, "i4")], dtype)
    for shape, k in ((3, 4), 1), ((5, 2), -2), ((2, 2), 2**40), ((2, 0), 0):
        x, at = rng.integers(1, 9, shape).astype(dtype), np.array([-9, -1, 0, 1, 9], "i4")
        hot = np.arange(shape[0])[:, None] == np.where(at < 0, at + shape[0], at)
        lower = x if k > 9 else np.tril(x, k)
        assert_same(
            run(x, np.array(k), at),
            [np.triu(x), lower, np.eye(*shape, 1, dtype), hot.astype(dtype)],
        )


EQUATIONS = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "...ij, ...jK": [(2, 1, 3, 4), (5, 4, 2)],
    "iji->ji": [(3, 2, 3)],
    "iii,j": [(3, 3, 3), (2,)],
    "ab,bc,cd,e->da": [(2, 3), (3, 4), (4, 5), (2,)],
    "abcd,abcd->cab": [(2, 3, 4, 5), (2, 1, 4, 5)],
    ",i->": [(), (3,)],
    "ij,jk->ik": [(2, 0), (0, 3)],
}


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_einstein_sums(device, rng, equation, dtype):
    shapes = EQUATIONS[equation]
    inputs = [(len(shape), dtype) for shape in shapes]
    run = load_free(device, lambda g, *x: [g.Einsum(*x, equation=equation)], inputs, dtype)
    limit = 5 if dtype == "f4" else 2**40
    for more in 0, 1:
        sizes = [[n + more * (n > 1) for n in shape] for shape in shapes]
        arrays = [np.asarray(rng.integers(-limit, limit, shape), dtype) for shape in sizes]
        assert_same(run(*arrays), [np.einsum(equation, *arrays)])


@pytest.mark.parametrize("dtype", ["i4", "u8"])
def test_products_of_integers_are_exact(device, rng, dtype):
    x, y = (rng.integers(np.iinfo(dtype).max, size=n, dtype=dtype) for n in [(2, 3, 70), (70, 4)])

    def build(g, x, matrix):
        return [g.MatMul(x, y), g.MatMul(x, y[:, 0]), g.Gemm(matrix, y, y[0], alpha=3.0, beta=2.0)]

    got = evaluate(device, build, x, x[0], dtypes=dtype)
    assert_same(got, [x @ y, x @ y[:, 0], 3 * (x[0] @ y) + 2 * y[0]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Einsum(x, equation="ijk"), "does not suit"),
        (lambda g, x: g.Einsum(x, equation="ii"), "cannot be broadcast"),
        (lambda g, x: g.Einsum(x, equation="i.j"), "only letters"),
        (lambda g, x: g.Einsum(x, equation="ij->k"), "must be an input's"),
        (lambda g, x: g.Einsum(x, equation="ij,jk"), "2 terms, for 1"),
        (lambda g, x: g.CumSum(x, 2), "no axis 2"),
        (lambda g, x: g.CumSum(x, [0, 1]), "must be one integer"),
        (lambda g, x: g.ArgMax(g.Slice(x, [0], [0])), "empty axis"),
        (lambda g, x: g.OneHot(x, 0, [0.0, 1.0]), "depth must be"),
        (lambda g, x: g.Trilu(g.Reshape(x, [6])), "needs a matrix"),
        (lambda g, x: g.MatMul(x, np.ones((3, 1), "i4")), "float32 cannot be multiplied by int32"),
    ],
)
def test_a_bad_node_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        evaluate("cpu", lambda g, x: [build(g, x)], np.ones((2, 3), "f4"))


def test_roots_and_logarithms_of_reductions_keep_their_range(device):
    def build(g, whole, real):
        return [g.ReduceL2(whole, [1]), g.ReduceLogSumExp(real, [1])]

    whole, real = np.array([[3, 4], [5, 12]]) * (2**22 + 1), np.array([[1e300, 0], [-1e300] * 2])
    norms, logarithms = evaluate(device, build, whole, real, dtypes=["i8", "f8"])
    assert norms.tolist() == [[5 * (2**22 + 1)], [13 * (2**22 + 1)]]
    assert logarithms.tolist() == [[1e300], [-1e300]]


def test_a_float64_product_of_constants_is_folded(rng):
    a, b = rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 4, 5))
    g = Graph(dtype="f8")
    model = sporkle.load(g.bytes(g.Exp(g.MatMul(a, b)), g.Exp(g.MatMul(a, b[0]))), "cpu")
    for pair in zip(model.run({}).values(), [np.exp(a @ b), np.exp(a @ b[0])], strict=True):
        np.testing.assert_allclose(*pair, 1e-14, strict=True)
