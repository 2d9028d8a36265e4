"""ONNX's own tests of its operators. A model is either refused at load, or right."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import sporkle

DOCS = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
SUPPORTED = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", DOCS.split("\n## ")[1]))))

# These expect log1p's accuracy of a graph that is written as log(1 + x), and so cannot be met.
SPELLED_OUT_INEXACTLY = r"test_logsoftmax_small_log_probability_(?!float16).*_expanded.*"
# Its expected values are 9e-4 from the true ones, which leaves no room in a tolerance of 1e-3.
ROUNDED_AT_EVERY_NODE = "test_attention_4d_causal_fp16_expanded"
# As in ONNX's own runner: two units in the last place.
BFLOAT16_TOLERANCE = 2**-6


def is_bfloat16(array):
    return str(getattr(array, "dtype", "")) == "bfloat16"


def as_array(value):
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    return array.astype("f4") if is_bfloat16(array) else array


def inputs_of(model, values):
    return {port.name: as_array(value) for port, value in zip(model.inputs, values, strict=True)}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if case.model is not None]


@pytest.fixture(scope="module")
def verdicts(cases):
    """Why each case is refused, or None."""

    def verdict(case):
        try:
            model = sporkle.load(case.model.SerializeToString(), "cpu")
            if case.name.startswith("test_training_dropout"):  # An input says that it is training.
                model.explain(inputs_of(model, case.data_sets[0][0]))
        except ValueError as error:
            return str(error)
        return None

    return {case.name: verdict(case) for case in cases}


def check(case, device, cases):
    model = sporkle.load(case.model.SerializeToString(), device)
    for inputs, outputs in case.data_sets:
        given = inputs_of(model, inputs)
        if re.fullmatch(SPELLED_OUT_INEXACTLY, case.name):
            outputs = ReferenceEvaluator(case.model).run(None, given)
        if case.name == ROUNDED_AT_EVERY_NODE:
            (whole,) = (each for each in cases if each.name + "_expanded" == case.name)
            wide = {name: values.astype("f8") for name, values in given.items()}
            outputs = [y.astype("f2") for y in ReferenceEvaluator(whole.model).run(None, wide)]
        for got, wanted in zip(model.run(given).values(), outputs, strict=True):
            rtol = BFLOAT16_TOLERANCE if is_bfloat16(wanted) else case.rtol
            np.testing.assert_allclose(got, as_array(wanted), rtol, case.atol, strict=True)


def test_every_accepted_case_passes(cases, verdicts, device):
    failures = {}
    for case in cases:
        try:
            if verdicts[case.name] is None:
                check(case, device, cases)
        except (AssertionError, ValueError, sporkle.DeviceError) as error:
            failures[case.name] = " ".join(str(error).split())[:300]
    assert not failures, "\n".join(map(": ".join, failures.items()))


def test_the_docs_have_the_operators_and_the_count(cases, verdicts):
    def operators(case):
        return {node.op_type for node in case.model.graph.node}

    accepted = [case for case in cases if verdicts[case.name] is None]
    assert set().union(*map(operators, accepted)) <= SUPPORTED
    eligible = [case for case in cases if operators(case) <= SUPPORTED]
    assert f"{len(accepted):,} pass" in DOCS
    assert f"{len(eligible) - len(accepted):,} are refused" in DOCS


def test_a_supported_operator_is_refused_only_for_a_documented_reason(cases, verdicts):
    reasons = re.compile(
        r"\w+ (on|giving) (u?int\d+|bool|float64)|an output of \w+"
        r"|(a value that is|Cast to|Constant\w* whose value is) .*"
        r"|\w+ on anything but constants and shapes|\w+ in 3 dimensions"
        r"|(MaxPool|Dropout|BatchNormalization)'s output \d"
        r"|BatchNormalization with training_mode = 1|GatherND with batch_dims = \d"
    )
    others = {}
    for case in cases:
        verdict = verdicts[case.name]
        if (
            verdict
            and "in training mode" not in verdict
            and {node.op_type for node in case.model.graph.node} <= SUPPORTED
        ):
            listed = re.findall(r"^  (.*?): '", verdict, re.M)
            if not listed or not all(map(reasons.fullmatch, listed)):
                others[case.name] = verdict
    assert not others, "\n".join(map(": ".join, others.items()))
