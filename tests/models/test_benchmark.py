"""Model.benchmark times only what it has checked."""

import numpy as np
import pytest

import sporkle
from graphs import Graph

X = np.random.default_rng(0).standard_normal((5, 8), np.float32)
W = np.random.default_rng(1).standard_normal((8, 3), np.float32)


@pytest.fixture
def model(device):
    g = Graph()
    return sporkle.load(g.bytes(g.MatMul(g.input("x", ["rows", 8]), W)), device)


def named(model, values):
    return {model.outputs[0].name: values}


def test_a_shape_is_checked_against_the_cpu(model):
    result = model.benchmark({"x": (5, 8)}, seconds=0.001)
    assert result.passed
    assert result.flop_count == 2 * 5 * 8 * 3 == sum(s.flop_count for s in result.parts.steps)


def test_expected_outputs_decide_the_check(model):
    assert model.benchmark({"x": X}, expected=named(model, X @ W), seconds=0.001).passed
    result = model.benchmark({"x": X}, expected=named(model, 2 * X @ W), seconds=0.001)
    assert not result.passed
    assert result.error == pytest.approx(0.5)


def test_expected_outputs_must_fit(model):
    with pytest.raises(ValueError, match="the expected outputs lack"):
        model.benchmark({"x": X}, expected={"other": X @ W})
    with pytest.raises(ValueError, match="the expected one has"):
        model.benchmark({"x": X}, expected=named(model, X))
