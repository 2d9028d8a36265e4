"""A model from Python."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph, assert_close, classifier, reference


@pytest.fixture(scope="module")
def source():
    return classifier(np.random.default_rng(2)).SerializeToString()


def image(rng, batch=2, size=8):
    return {"image": rng.normal(size=(batch, 3, size, size)).astype("f4")}


def test_ports(source):
    model = sporkle.load(source, "cpu")
    assert model.inputs == (
        sporkle.ModelPort("image", np.dtype("f4"), ("batch", 3, "height", "width")),
    )
    assert [(port.name, port.shape) for port in model.outputs] == [
        ("scores", None),
        ("features/0", None),
    ]


@pytest.mark.parametrize("name", ["cpu", "vulkan", "opengl", "auto"])
def test_sizes_vary_from_call_to_call(source, name, rng):
    model = sporkle.load(source, name)
    for inputs in image(rng), image(rng, 1, 11), image(rng):
        assert_close(model.run(inputs), reference(source, inputs))


def test_auto_with_more_shapes_than_are_kept(source, rng):
    model = sporkle.load(source)
    for size in [*range(2, 22)] * 2:
        inputs = image(rng, 1, size)
        assert_close(model.run(inputs), reference(source, inputs))


def test_host_inputs_are_converted(source, rng):
    model, x = sporkle.load(source, "cpu"), rng.integers(9, size=(8, 8, 3, 2)).T
    assert_close(model.run({"image": x}), model.run({"image": x.astype("f4", order="C")}), 0)


def test_tensors(source, device, rng):
    model, inputs = sporkle.load(source, device), image(rng)
    first, _ = (model.run({"image": model.device.tensor(x["image"])}) for x in (inputs, image(rng)))
    assert_close(
        {name: tensor.numpy() for name, tensor in first.items()}, reference(source, inputs)
    )
    with pytest.raises(ValueError, match="input 'image' must be float32"):
        model.run({"image": model.device.tensor(inputs["image"], "f2")})


def test_a_stream_has_every_output_in_order(source, device, rng):
    batches = [image(rng) for _ in range(7)] + [image(rng, 1, 11)]
    results = sporkle.load(source, device).stream(each["image"] for each in batches)
    for got, inputs in zip(results, batches, strict=True):
        assert_close(got, reference(source, inputs))


def test_a_stream_with_fixed_inputs_on_two_devices():
    g = Graph()
    model = sporkle.load(g.bytes(g.Sub(g.input("a", [2]), g.input("b", None), to_name="y")))
    results = model.stream(([n, n] for n in range(50)), {"a": [1, 2]}, devices=["cpu", "vulkan"])
    assert [each["y"].tolist() for each in results] == [[1 - n, 2 - n] for n in range(50)]
    with pytest.raises(ValueError, match="the others must be fixed"):
        model.stream([])


def test_an_input_that_decides_shapes():
    g = Graph()
    y = g.Reshape(g.input("x", [6]), g.input("shape", [2], "i8"))
    model = sporkle.load(g.bytes(y), "cpu")
    for shape in (2, 3), (3, 2):
        assert model.run({"x": range(6), "shape": shape})[y].shape == shape
    with pytest.raises(ValueError, match="decide shapes"):
        model.explain({"shape": (2,)})


def test_threads_share_a_model(source, device, rng):
    model, batches = sporkle.load(source, device), [image(rng) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for got, inputs in zip(pool.map(model.run, batches), batches, strict=True):
            assert_close(got, reference(source, inputs))


def test_a_pickle_carries_the_weights_and_the_options(source, rng, tmp_path):
    path, inputs = tmp_path / "net.onnx", image(rng)
    onnx.save(onnx.load_from_string(source), path, save_as_external_data=True, size_threshold=99)
    model = sporkle.load(path, "cpu", dtype="float16")
    for file in tmp_path.iterdir():
        file.unlink()
    assert_close(pickle.loads(pickle.dumps(model)).run(inputs), model.run(inputs), 0)


def test_tuning(source, rng):
    model, inputs = sporkle.load(source, "cpu"), image(rng, 3, 9)
    model.run(inputs)
    result = model.tune(inputs)
    assert result.complete
    assert result.seconds > 0
    assert_close(model.run(inputs), reference(source, inputs))


def test_no_c_compiler_is_needed(run, source, tmp_path):
    (tmp_path / "net.onnx").write_bytes(source)
    code = "import sporkle; sporkle.load('net.onnx', 'cpu').run({'image': [[[[1] * 2] * 2] * 3]})"
    env = {"SPORKLE_CC": "/no/compiler", "SPORKLE_CACHE_DIR": str(tmp_path), "PATH": ""}
    run(sys.executable, "-c", code, cwd=tmp_path, env=env)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, ValueError, r"'image', of the shape \[batch, 3, height, width\], must be given"),
        ({"x": 1}, ValueError, "no input 'x'; the inputs are: image"),
        (
            {"image": np.ones((1, 4, 8, 8))},
            ValueError,
            r"must have the shape .*; got \[1, 4, 8, 8\]",
        ),
        ({"image": np.ones((1, 3, 0, 1))}, ValueError, "the Conv node"),
        ({"image": "cat.jpg"}, TypeError, "the input 'image' must be an array"),
        (np.ones(3), TypeError, "a dict by name"),
    ],
)
def test_bad_inputs(source, inputs, error, message):
    with pytest.raises(error, match=message):
        sporkle.load(source, "cpu").run(inputs)


def test_the_example_is_what_its_script_writes(run, tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    run(sys.executable, examples / "make_colours.py", tmp_path / "made.onnx")
    assert onnx.load(tmp_path / "made.onnx") == onnx.load(examples / "colours.onnx")


def test_an_unknown_pass(source):
    with pytest.raises(ValueError, match=r"one of fold-constants, .*; got 'magic'"):
        sporkle.load(source, skip_passes=["magic"])
