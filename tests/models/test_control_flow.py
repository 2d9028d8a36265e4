"""If, Loop, Scan, functions and sequences, and sizes that a model computes from its data."""

import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.parser import parse_model

import sporkle
from graphs import assert_close, reference


def parsed(text, opset=21):
    return parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')


def load(model, device="cpu"):
    return sporkle.load(model.SerializeToString(), device)


def agrees(model, device, *calls):
    loaded = load(model, device)
    for inputs in calls:
        assert_close(loaded.run(inputs), reference(model, inputs))
    return loaded


BRANCH_ON_DATA = """g (float[n, 4] x) => (float[n, m] y) {
    scaled = Tanh(x)
    total = ReduceSum <keepdims = 0> (x)
    zero = Constant <value = float {0}> ()
    positive = Greater(total, zero)
    chosen = If (positive) <
        then_branch = a () => (float[n, m] z) { z = Concat <axis = 1> (scaled, x) },
        else_branch = b () => (float[n, m] z) { z = Neg(scaled) }>
    y = Relu(chosen)
}"""

# It doubles x until its sum passes the limit, and keeps each sum.
DOUBLING = """g (float[n] x, float limit, int64 most) => (float[n] y, float[k] sums) {
    yes = Constant <value = bool {1}> ()
    y, sums = Loop (most, yes, x) <body = b (int64 i, bool go, float[n] v) =>
                                           (bool again, float[n] w, float total) {
        w = Add(v, v)
        total = ReduceSum <keepdims = 0> (w)
        again = Less(total, limit)
    }>
}"""


def test_a_branch_on_the_data(device, rng):
    calls = [{"x": sign * rng.random((n, 4), "f4")} for n in (1, 3, 9) for sign in (1, -1)]
    model = agrees(parsed(BRANCH_ON_DATA), device, *calls)
    on_device = {"x": sporkle.Device(device).tensor(calls[2]["x"])}
    np.testing.assert_array_equal(model.run(on_device)["y"].numpy(), model.run(calls[2])["y"])


def test_branches_of_different_rank_on_a_shape_need_no_read_back(device, rng):
    squeeze = parsed("""g (float[n, m, 3] x) => (y) {
        one = Constant <value = int64[1] {1}> ()
        extent = Shape <start = 1, end = 2> (x)
        is_one = Equal(extent, one)
        y = If (is_one) <then_branch = a () => (z) { z = Squeeze(x, one) },
                         else_branch = b () => (z) { z = Identity(x) }>
    }""")
    squeeze.graph.output[0].type.tensor_type.elem_type = 1
    model = load(squeeze, device)
    for shape, wanted in ((2, 1, 3), (2, 3)), ((2, 5, 3), (2, 5, 3)), ((4, 1, 3), (4, 3)):
        x = rng.random(shape, "f4")
        (streamed,) = model.stream([x])
        for y in model.run({"x": x})["y"], streamed["y"]:
            np.testing.assert_array_equal(y, x.reshape(wanted), strict=True)


def test_a_loop_ends_by_its_condition_or_its_count(device, rng):
    def call(n, limit, most):
        return {"x": rng.random(n, "f4"), "limit": np.array(limit, "f4"), "most": np.array(most)}

    agrees(
        parsed(DOUBLING), device, call(5, 1e6, 99), call(7, 1e6, 3), call(2, 0, 9), call(3, 9, 0)
    )


def test_nested_loops_carry_values_that_grow_and_swap(device, rng):
    model = parsed("""g (float[1, 3] x, float[3, 3] w, int64 n) => (float[k, 3] a, float[j, 3] b) {
        yes = Constant <value = bool {1}> ()
        a, b = Loop (n, yes, x, x) <body = outer (int64 i, bool go, float[k, 3] p, float[j, 3] q) =>
                                                 (bool on, float[j, 3] same, float[m, 3] longer) {
            on = Identity(go)
            same = Identity(q)
            turned = Loop (i, go, p) <body = inner (int64 t, bool c, float[k, 3] v) =>
                                                   (bool d, float[k, 3] u) {
                d = Identity(c)
                product = MatMul(v, w)
                step = Cast <to = 1> (t)
                u = Add(product, step)
            }>
            longer = Concat <axis = 0> (turned, x)
        }>
    }""")
    x, w = rng.random((1, 3), "f4"), rng.random((3, 3), "f4")
    agrees(model, device, *({"x": x, "w": w, "n": np.array(n)} for n in (4, 0, 1, 6)))


def test_a_scan_along_any_axis_and_direction(device, rng):
    model = parsed("""g (float[2] s, float[2, n] x, float[n, 2] z) => (float[2] last, float[2, n] y) {
        last, y = Scan (s, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[2] state, float[2] p, float[2] q) => (float[2] next, float[2] out) {
            product = Mul(state, p)
            next = Add(product, q)
            out = Sin(next)
        }>
    }""")

    def call(n, m):
        return {
            "s": rng.random(2, "f4"),
            "x": rng.random((2, n), "f4"),
            "z": rng.random((m, 2), "f4"),
        }

    loaded = agrees(model, device, call(1, 1), call(5, 5), call(40, 40))
    with pytest.raises(ValueError, match="must have one length; got 3 and 4"):
        loaded.run(call(3, 4))


def test_a_list_that_a_loop_appends_to(device, rng):
    model = parsed("""g (float[n, 2] x) => (float[n, 2] y, float[2] last) {
        count = Shape <end = 1> (x)
        iterations = Squeeze(count)
        yes = Constant <value = bool {1}> ()
        empty = SequenceEmpty()
        rows = SplitToSequence <keepdims = 0> (x)
        all = Loop (iterations, yes, empty) <body = b (int64 i, bool c, seq(float[2]) s) =>
                                                 (bool d, seq(float[2]) t) {
            d = Identity(c)
            row = SequenceAt(rows, i)
            square = Mul(row, row)
            t = SequenceInsert(s, square)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
        fewer = SequenceErase(all)
        back = Constant <value = int64 {-1}> ()
        last = SequenceAt(fewer, back)
    }""")
    loaded = agrees(model, device, *({"x": rng.random((n, 2), "f4")} for n in (2, 20, 3)))
    with pytest.raises(ValueError, match="a sequence of 0 tensors has no position -1"):
        loaded.run({"x": np.ones((1, 2))})


COUNTED = """g (float[n] x) => (float[k] y) {
    half = Constant <value = float {0.5}> ()
    is_large = Greater(x, half)
    ones = Cast <to = 1> (is_large)
    total = ReduceSum(ones)
    count = Cast <to = 7> (total)
    start = Constant <value = int64[1] {0}> ()
    doubled = Add(x, x)
    y = Slice(doubled, start, count)
}"""


def test_a_size_that_is_computed_from_the_data(device, rng):
    calls = [{"x": rng.random(n, "f4")} for n in (100, 3, 31, 500)]
    agrees(parsed(COUNTED), device, *calls, {"x": np.zeros(40, "f4")})


def test_what_a_model_that_reads_back_cannot_do(rng):
    model, x = load(parsed(COUNTED)), rng.random(50, "f4")
    assert {step.name for step in model.explain({"x": x}).steps} >= {"doubled", "y"}
    with pytest.raises(ValueError, match="the values of the input 'x' decide shapes"):
        model.explain({"x": (50,)})
    with pytest.raises(ValueError, match="a stream cannot take a model with a loop, random"):
        list(model.stream([x]))


FUNCTIONS = """g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) {
    y = own.Twice <slope = 0.25> (x)
    z = own.Twice(x)
}
<domain: "own", opset_import: ["": 21, "own": 1]>
Twice <slope: float = 0.5> (x) => (y) {
    once = own.Leak <rate: float = @slope> (x)
    y = own.Leak(once)
}
<domain: "own", opset_import: ["": 21]>
Leak <rate> (x) => (y) { y = LeakyRelu <alpha: float = @rate> (x) }"""


def test_functions_pass_on_their_attributes_and_defaults(device, rng):
    x = rng.normal(size=(5, 3)).astype("f4")
    wanted = {"y": np.where(x > 0, x, x * 0.25 * 0.01), "z": np.where(x > 0, x, x * 0.5 * 0.01)}
    assert_close(load(parsed(FUNCTIONS), device).run({"x": x}), wanted)


def test_the_refusal_lists_what_subgraphs_and_functions_have():
    model = parsed("""g (float[2] x, bool c) => (float[2] y) {
        y = If (c) <then_branch = a () => (float[2] p) { p = own.Odd(x) },
                    else_branch = b () => (float[2] q) { q = own.Wrapped(x) }>
    }
    <domain: "own", opset_import: ["": 21]>
    Wrapped (x) => (y) { y = Relu <slope = 2> (x) }""")
    with pytest.raises(ValueError, match="does not support") as error:
        load(model)
    assert str(error.value).splitlines()[1:] == [
        "  Relu with the attribute slope: 'q/y'",
        "  own.Odd: 'p'",
    ]


def nested_ifs(depth):
    """Python's protobuf limits nesting too, so this writes the fields itself."""

    def field(number, payload):
        length, prefix = len(payload), bytes([number << 3 | 2])
        while length >= 128:
            length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
        return prefix + bytes([length]) + payload

    model = parsed("g (float[2] x, bool c) => (float[2] y) { y = Relu(x) }")
    ports = onnx.GraphProto(input=model.graph.input).SerializeToString()
    del model.graph.input[:]
    plain = graph = model.graph.SerializeToString()
    head = helper.make_node("If", ["c"], ["y"]).SerializeToString()
    for _ in range(depth):
        branches = field(5, field(1, b"then_branch") + field(6, graph))
        branches += field(5, field(1, b"else_branch") + field(6, plain))
        graph = field(1, head + branches)
        graph += onnx.GraphProto(output=model.graph.output).SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph + ports)


def test_nesting_has_a_limit():
    got = sporkle.load(nested_ifs(32), "cpu").run({"x": np.array([-1, 2]), "c": np.array(True)})
    assert got["y"].tolist() == [0, 2]
    for depth in 33, 3000:
        with pytest.raises(ValueError, match="nested more than 32 deep"):
            sporkle.load(nested_ifs(depth), "cpu")


@pytest.mark.parametrize(
    ("call", "message"), [("F{own}", "nested more than 32 deep"), ("F{next}", "too many nodes")]
)
def test_functions_that_recur_or_multiply_are_refused(call, message):
    header = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    text = "g (float[2] x) => (float[2] y) { y = own.F0(x) }"
    for n in range(30):
        callee = "own." + call.format(own=n, next=n + 1)
        text += f"{header} F{n} (x) => (y) {{ t = {callee}(x) y = {callee}(t) }}"
    with pytest.raises(ValueError, match=message):
        load(parsed(f"{text} {header} F30 (x) => (y) {{ y = Relu(x) }}"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = If (x) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>", "one bool"),
        ("y = If (c) <then_branch = a () => (x) {}>", "its else_branch is missing"),
        ("y = If (c) <then_branch = a () => (x) {}, else_branch = b () => (x, c) {}>", "1 and 2"),
        ('y = Loop ("", c, x) <body = b (i, d) => (d, x) {}>', "body must have 3 inputs; got 2"),
        ('y = Loop ("", c, x) <body = b (i, d, v) => (d) {}>', "its body has too few outputs"),
        ("y = Scan (x) <num_scan_inputs = 2, body = b (v) => (v) {}>", "from 1 to 1; got 2"),
        ("s = SequenceConstruct(x) y = Relu(s)", "must be a tensor, and is a sequence"),
        ("y = SequenceConstruct(x)", "declared as a tensor, and is none"),
        ("n = Optional() y = OptionalGetElement(n)", "its optional is empty"),
    ],
)
def test_a_malformed_node(body, message):
    with pytest.raises(ValueError, match=message):
        load(parsed(f"g (float[2] x, bool c) => (float[2] y) {{ {body} }}")).run(
            {"x": np.ones(2), "c": np.array(True)}
        )


def test_a_long_loop_is_lowered_once_and_stacks_every_iteration():
    inputs = {"x": np.zeros(3, "f4"), "limit": np.array(1, "f4"), "most": np.array(3000)}
    model = load(parsed(DOUBLING))
    np.testing.assert_array_equal(model.run(inputs)["sums"], np.zeros(3000, "f4"), strict=True)
    bodies = [step for step in model.explain(inputs).steps if step.name == "w"]
    assert len(bodies) == 2  # The first iteration, and all the others.


def test_a_loop_over_a_sequence_is_lowered_once(device, rng):
    model = load(
        parsed("""g (seq(float[k]) xs) => (seq(float[k]) ys) {
        ys = SequenceMap (xs) <body = b (float[k] x) => (float[k] y) { y = Neg(x) }>
    }"""),
        device,
    )
    xs = [rng.random(2 + n % 5, "f4") for n in range(40)]
    for x, y in zip(xs, model.run({"xs": xs})["ys"], strict=True):
        np.testing.assert_array_equal(y, -x, strict=True)
    steps = model.explain({f"xs[{n}]": x for n, x in enumerate(xs)}).steps
    assert sum(step.name == "y" for step in steps) == 2


def test_a_body_gets_its_number_in_the_rank_that_it_declares(device):
    model = parsed("""g (int64 n) => (int64[k, 1] y) {
        y = Loop (n, "") <body = b (int64[1] i, bool[1] c) => (bool[1] d, int64[1] o) {
            d = Identity(c)
            o = Mul(i, i)
        }>
    }""")
    agrees(model, device, {"n": np.array(3)})
    model.graph.node[0].attribute[0].g.output[1].ClearField("type")
    assert load(model, device).run({"n": np.array(0)})["y"].dtype == "i8"


def test_a_read_back_does_not_round_a_float16_square(device):
    model = parsed("""g (float16[n] x) => (float16[1] y, int64[1, k] places) {
        squares = Mul(x, x)
        places = NonZero(x)
        mean = ReduceMean(squares)
        y = Sqrt(mean)
    }""")
    assert load(model, device).run({"x": np.full(100, 300, "f2")})["y"].tolist() == [300]


def test_random_numbers_are_new_in_each_iteration_and_run_but_not_for_a_question():
    looped = parsed("""g (int64 n) => (float[k, 2] y) {
        y = Loop (n, "") <body = b (int64 i, bool c) => (bool d, float[2] o) {
            d = Identity(c)
            o = RandomUniform <shape = [2], seed = 1.0> ()
        }>
    }""")
    asked, plain, inputs = load(looped), load(looped), {"n": np.array(5)}
    asked.explain(inputs)
    first, second = (plain.run(inputs)["y"] for _ in range(2))
    np.testing.assert_array_equal(asked.run(inputs)["y"], first)
    assert np.unique([first, second]).size == 20
    noise = load(parsed("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }"))
    with pytest.raises(ValueError, match="a stream cannot take a model with a loop, random"):
        list(noise.stream([np.ones(2)]))


def test_weights_in_a_subgraph(device, rng):
    model = parsed(BRANCH_ON_DATA.replace("Neg(scaled)", "MatMul(scaled, w)"))
    branch = model.graph.node[4].attribute[1].g
    branch.initializer.append(numpy_helper.from_array(rng.random((4, 600), "f4"), "w"))
    agrees(model, device, {"x": -rng.random((3, 4), "f4")})


def test_ctrl_c_ends_an_endless_loop(device, tmp_path, run):
    endless = parsed("""g (float[2] x) => (float[2] y) {
        y = Loop ("", "", x) <body = b (i, c, v) => (c, w) { w = Neg(v) }>
    }""")
    onnx.save(endless, tmp_path / "endless.onnx")
    program = f"""import os, signal, sporkle, threading
model = sporkle.load({str(tmp_path / "endless.onnx")!r}, {device!r})
try:
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    model.run({{"x": [1, 2]}})
except KeyboardInterrupt:
    print("stopped")"""
    assert run(sys.executable, "-c", program, timeout=60).stdout == "stopped\n"
