"""Files as exporters write them, and files that are wrong."""

import contextlib
import gzip
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import sporkle
from graphs import Graph, assert_close, classifier, reference


def refusal(source, **options):
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    with pytest.raises(ValueError, match=r"\w") as caught:
        sporkle.load(source, "cpu", **options)
    return str(caught.value)


def value_of(tensor):
    """An initializer, through a Cast."""
    g = Graph()
    model = g.proto(g.Cast("t", to=TensorProto.DOUBLE), dtype="f8")
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
    (values,) = sporkle.load(model.SerializeToString(), "cpu").run({}).values()
    return values.tolist()


@pytest.mark.parametrize("dtype", "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 ?".split())  # noqa: SIM905
@pytest.mark.parametrize("raw", [False, True])
def test_every_encoding(dtype, raw):
    values = np.array([[0, 1], [-3, 100]]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor(
        "t", kind, [2, 2], values.tobytes() if raw else values.flatten(), raw
    )
    assert value_of(tensor) == values.astype("f8").tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    parts = (
        numpy_helper.from_array(np.array([7, 8], "f4"), "t"),
        numpy_helper.from_array(np.array(indices)),
    )
    assert value_of(helper.make_sparse_tensor(*parts, [2, 3])) == [[0, 7, 0], [0, 0, 8]]


@pytest.fixture
def external(tmp_path, rng):
    path = tmp_path / "a modèl" / "net.onnx"
    path.parent.mkdir()
    onnx.save(
        classifier(rng), path, save_as_external_data=True, location="w.bin", size_threshold=99
    )
    return path


def relocate(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for each in model.graph.initializer for entry in each.external_data):
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_weights_in_another_file(external, rng, tmp_path):
    inputs = {"image": rng.random((1, 3, 8, 8), "f4")}
    wanted = reference(external, inputs)
    assert_close(sporkle.load(external, "cpu").run(inputs), wanted)
    for name in "net.onnx", "w.bin":  # As in Hugging Face's cache.
        (tmp_path / "links").mkdir(exist_ok=True)
        (tmp_path / "links" / name).symlink_to(external.parent / name)
    assert_close(sporkle.load(tmp_path / "links/net.onnx", "cpu").run(inputs), wanted)
    assert "'w.bin', which is not among the external files" in refusal(external.read_bytes())


@pytest.mark.parametrize("location", ["../w.bin", "{folder}/w.bin", "link", "up/w.bin"])
def test_no_weights_from_outside_the_folder(external, tmp_path, location):
    (external.parent / "w.bin").rename(tmp_path / "w.bin")
    (external.parent / "link").symlink_to(tmp_path / "w.bin")
    (external.parent / "up").symlink_to(tmp_path)
    relocate(external, location=location.format(folder=tmp_path))
    assert "must be in the model's folder" in refusal(external)


def test_external_weights_that_are_short_or_gone(external):
    os.truncate(external.parent / "w.bin", 1000)
    assert "of 'w.bin', which has only 1000" in refusal(external)
    relocate(external, offset="-1")
    assert "offset must be a whole number" in refusal(external)
    (external.parent / "w.bin").unlink()
    assert "w.bin" in refusal(external)


def test_nodes_in_any_order_and_unused_ones_of_any_kind(rng):
    model, inputs = classifier(rng), {"image": rng.random((1, 3, 8, 8), "f4")}
    wanted = reference(model, inputs)
    model.graph.node.reverse()
    model.graph.node.append(helper.make_node("LSTM", ["image"], ["unused"]))
    assert_close(sporkle.load(model.SerializeToString(), "cpu").run(inputs), wanted)


def test_one_list_has_all_that_is_unsupported():
    g = Graph()
    x = g.input("x", [1, 1, 4, 4, 4])
    results = [
        g.Relu(g.Adagrad(g.Adagrad(x, to_name="first"), to_name="second")),
        g.Fancy(x, domain="com.example", to_name="custom"),
        g.Pad(x, [0] * 10, mode="mirror", to_name="pad"),
        g.Relu(x, slope=2, to_name="relu"),
        g.Sin(x, count=2, to_name="sine")[1],
        g.Cast(g.Cast(x, to=8, to_name="cast"), to=1),
    ]
    assert refusal(g.bytes(*results)).splitlines()[1:] == [
        "  Adagrad: 'first', 'second'",
        "  Cast to string: 'cast'",
        "  Pad with mode = mirror: 'pad'",
        "  Relu with the attribute slope: 'relu'",
        "  Sin's output 2: 'sine'",
        "  com.example.Fancy: 'custom'",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Relu(g.Add(x, "y"), to_name="y"), "has a cycle"),
        (lambda g, x: g.Add(x, "ghost"), "nothing defines the value 'ghost'"),
        (lambda g, x: g.Relu(x, to_name="x"), "'x' is defined twice"),
        (lambda g, x: g.Conv(x), "Conv node 'conv0': its input 2 is missing"),
        (lambda g, x: g.Relu(x, x), "takes at most 1 inputs; got 2"),
        (lambda g, x: g.Add(x, [1]), "one dtype; got float32 and int64"),
        (lambda g, x: g.Cast(x, to=8, saturate=numpy_helper.from_array(np.ones(1))), "to string"),
        (lambda g, x: g.Upsample(x, np.ones(4)), "Upsample in opset 21"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2**20, 1], pads=[2**20, 0, 0, 0]), "at most 4096"),
        (lambda g, x: g.ReduceSum(g.ConstantOfShape([2**27 - 99])), "pass their limit"),
        (lambda g, x: g.Add(x, np.ones(3)), "[1, 2, 4, 4] and [3] cannot be broadcast"),
        (lambda g, x: g.Conv(x, np.ones((1, 3, 1, 1))), "need an input of 3 channels"),
        (lambda g, x: g.Conv(x, np.ones((1, 2, 3, 3)), dilations=[2, 2]), "window of 5"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[6, 1], strides=[2, 1]), "window of 6"),
        (lambda g, x: g.Conv(x, np.ones((1, 2, 1, 1)), kernel_shape=[3, 3]), "kernel_shape is"),
        (lambda g, x: g.Conv(x, np.ones((1, 2, 1, 1)), strides=[0, 1]), "its strides must"),
        (lambda g, x: g.Conv(x, np.ones((1, 2, 1, 1)), group=1.5), "group has the wrong type"),
        (lambda g, x: g.Reshape(x, [5, -1]), "cannot be reshaped to [5, -1]"),
        (lambda g, x: g.Transpose(x, perm=[0, 0, 1, 2]), "axis 0 is given twice"),
        (lambda g, x: g.Concat(x, np.ones((1, 2, 4)), axis=3), "cannot be joined"),
        (lambda g, x: g.Gather(x, [2], axis=1), "has no index 2"),
        (lambda g, x: g.Expand(x, [2**31, 1, 1, 1]), "at most 8 axes and 2^31 - 1 elements"),
        (lambda g, x: g.ConstantOfShape([2**30]), "pass their limit"),
        (lambda g, x: g.Shape(x), "declared as float32, and is int64"),
    ],
)
def test_an_inconsistent_model(build, message):
    g = Graph()
    assert message in refusal(g.bytes(build(g, g.input("x", [1, 2, 4, 4]))))


def test_tensors_and_declarations_that_disagree(rng):
    model = classifier(rng, shape=[1, 3, 8, 8])
    model.graph.output[0].type.tensor_type.shape.dim.add().dim_value = 7
    assert "'scores' is declared as [7], and is [1, 10]" in refusal(model)
    model.opset_import[0].version = 99
    assert "opset 99" in refusal(model)
    model.graph.initializer[0].dims[0] = 2**40
    assert "the tensor 'c0': as float32" in refusal(model)


def test_every_truncation_is_refused(rng):
    whole = classifier(rng).SerializeToString()
    for length in range(len(whole)):
        message = refusal(whole[:length])
        assert "cut short" in message or "no graph" in message
    assert "Git LFS" in refusal(b"version https://git-lfs.github.com/spec/v1\n")
    assert "gzip" in refusal(gzip.compress(whole))
    assert "a web page" in refusal(b"<!DOCTYPE html>\n<title>Not found</title>")
    assert "PyTorch" in refusal(b"PK\x03\x04" + bytes(40))
    assert ".ort format" in refusal(b"\x14\0\0\0ORTM" + bytes(40))


def test_damage_gives_an_error_or_a_result(rng):
    whole = classifier(rng, shape=[1, 3, 8, 8]).SerializeToString()
    ran = 0
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[rng.choice([rng.integers(900), -rng.integers(1, 400)])] = rng.integers(130)
        with contextlib.suppress(ValueError):
            sporkle.load(bytes(damaged), "cpu").run({"image": np.ones((1, 3, 8, 8))})
            ran += 1
    assert 0 < ran < 1500


def test_a_resize_is_refused_by_its_whole_shape_before_any_axis_is_done():
    g = Graph()
    x = g.input("x", [1, 2, 7, 8])
    sizes = g.constant([1, 16_580_607, 100, 1000])
    g.nodes.append(helper.make_node("Resize", [x, "", "", sizes], ["y"]))
    assert "2^31 - 1 elements; got [1, 16580607, 100, 1000]" in refusal(g.bytes("y"))
