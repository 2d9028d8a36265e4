"""ONNX's own tests of its operators. Each passes, unless node_test_exceptions.txt says why not."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import sporkle
from graphs import assert_close, reference

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {case.name: case for case in collect_testcases(None)}

# These expect log1p's accuracy of a graph that is written as log(1 + x), and so cannot be met.
SPELLED_OUT_INEXACTLY = r"test_logsoftmax_small_log_probability_(?!float16).*_expanded.*"
# Its expected values are 9e-4 from the true ones, which leaves no room in a tolerance of 1e-3.
ROUNDED_AT_EVERY_NODE = "test_attention_4d_causal_fp16_expanded"
# As in ONNX's own runner: two units in the last place.
BFLOAT16_TOLERANCE = 2**-6
# The types that NumPy lacks, and those that they travel as.
CARRIERS = {
    "bfloat16": "f4",
    "float4_e2m1fn": "f4",
    "int4": "i1",
    "int2": "i1",
    "uint4": "u1",
    "uint2": "u1",
}


def read_exceptions():
    """Each listed case, with the heading that it stands under."""
    reasons = {}
    for block in Path(__file__).with_name("node_test_exceptions.txt").read_text().split("\n["):
        heading, *lines = block.splitlines()
        reasons |= {line: heading.rstrip("]") for line in lines if line.startswith("test_")}
    return reasons


EXCEPTIONS = read_exceptions()


def decoded(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def carried(value):
    if value is None or isinstance(value, list):
        return value and [carried(each) for each in value]
    array = np.asarray(decoded(value))
    return array.astype(CARRIERS.get(str(array.dtype), array.dtype))


def assert_matches(got, wanted, case):
    if wanted is None:
        assert got is None
    elif isinstance(wanted, list):
        for pair in zip(got, wanted, strict=True):
            assert_matches(*pair, case)
    elif carried(wanted).dtype.kind == "f":
        is_bfloat16 = str(decoded(wanted).dtype) == "bfloat16"
        rtol = BFLOAT16_TOLERANCE if is_bfloat16 else case.rtol
        np.testing.assert_allclose(got, carried(wanted), rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(got, carried(wanted), strict=True)


def check(case, device):
    model = sporkle.load(case.model.SerializeToString(), device)
    for inputs, outputs in case.data_sets:
        given = {port.name: carried(x) for port, x in zip(model.inputs, inputs, strict=True)}
        if re.fullmatch(SPELLED_OUT_INEXACTLY, case.name):
            outputs = ReferenceEvaluator(case.model).run(None, given)
        if case.name == ROUNDED_AT_EVERY_NODE:
            whole = CASES[case.name.removesuffix("_expanded")]
            wide = {name: values.astype("f8") for name, values in given.items()}
            outputs = [y.astype("f2") for y in ReferenceEvaluator(whole.model).run(None, wide)]
        assert_matches(list(model.run(given).values()), list(outputs), case)


@pytest.mark.parametrize("name", [name for name in CASES if name not in EXCEPTIONS])
def test_a_case_passes(name, device):
    check(CASES[name], device)


def exceptions(kind):
    return [name for name, reason in EXCEPTIONS.items() if reason.startswith(kind)]


def results_of(case, device):
    model = sporkle.load(case.model.SerializeToString(), device)
    inputs = dict(zip((port.name for port in model.inputs), case.data_sets[0][0], strict=True))
    return inputs, list(model.run(inputs).values())


@pytest.mark.parametrize("name", exceptions("refused"))
def test_an_excluded_case_is_refused_for_its_reason(name):
    with pytest.raises(ValueError, match=EXCEPTIONS[name].removeprefix("refused: ")):
        sporkle.load(CASES[name].model.SerializeToString(), "cpu")


@pytest.mark.parametrize("name", exceptions("random"))
def test_a_random_case_has_the_right_shapes_and_dtypes(name, device):
    _, results = results_of(CASES[name], device)
    wanted = CASES[name].data_sets[0][1]
    assert [(y.shape, y.dtype) for y in results] == [(y.shape, y.dtype) for y in wanted]


@pytest.mark.parametrize("name", exceptions("wrong"))
def test_a_wrong_case_gives_onnx_runtimes_result(name, device):
    case = CASES[name]
    inputs, (got,) = results_of(case, device)
    case.model.ir_version = 10
    (oracle,) = reference(case.model, inputs).values()
    assert not np.allclose(oracle, case.data_sets[0][1][0], case.rtol, case.atol)
    assert_close({"y": got}, {"y": oracle})


def test_the_docs_have_the_operators_and_the_count():
    docs = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    passing = [case for name, case in CASES.items() if name not in EXCEPTIONS]
    operators = {node.op_type for case in passing for node in case.model.graph.node}
    assert operators <= set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", docs))))
    assert f"{len(passing):,} of the {len(CASES):,}" in docs
