"""No command writes over a file that it reads, or writes one file twice."""

import json
import os

import numpy as np
import onnx
import pytest
from PIL import Image

from graphs import Graph


@pytest.fixture(autouse=True)
def inputs(sporkle):
    folder = sporkle.folder
    x = np.ones((1, 3, 4, 4), "f4")
    sporkle.save(x=x, r=x, w=np.ones((3, 3, 1, 1), "f4"), b=np.ones(3, "f4"))
    for name in ["in", "out"]:
        (folder / name).mkdir()
    for name in ["p.png", "in/a.png", "in/b.png"]:
        Image.new("RGB", (4, 4), "red").save(folder / name)
    g = Graph()
    model = g.proto(g.Add(g.input("x", x.shape), x, to_name="y"))
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    (folder / "labels.txt").write_text("one\n")
    (folder / "s.json").write_text(json.dumps([{"input": x.shape, "weights": [3, 3, 1, 1]}]))


def refusal(sporkle, command):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in sporkle.folder.rglob("*")}

    before = contents()
    message = sporkle.refusal(*command.split(), "--device", "cpu")
    assert contents() == before
    return message


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "outputs", "read"),
    [
        (
            "conv x.npy w.npy --bias b.npy --residual r.npy -o y.npy",
            "y.npy",
            "x.npy w.npy b.npy r.npy",
        ),
        ("conv p.png w.npy -o y.png", "y.png", "p.png"),
        (
            "stream x.npy w.npy --bias b.npy -o y.npy --trace t.json",
            "y.npy t.json",
            "x.npy w.npy b.npy",
        ),
        ("stream in w.npy -o y.npy --trace t.json", "y.npy t.json", "in/b.png"),
        ("stream in w.npy -o out --trace t.json", "out/b.png t.json", "in/a.png in/b.png w.npy"),
        (
            "run m.onnx x=x.npy --labels labels.txt -o out --trace t.json",
            "out/y.npy t.json",
            "m.onnx m.data x.npy labels.txt",
        ),
        ("run m.onnx in -o out", "out/b.npy", "in/a.png m.data"),
        ("run m.onnx in --trace t.json", "t.json", "in/b.png"),
        ("bench s.json --plot r.svg", "r.svg", "s.json"),
        ("bench m.onnx --plot r.svg", "r.svg", "m.onnx m.data"),
    ],
)
def test_an_output_that_links_to_an_input(sporkle, link, command, outputs, read):
    for output in outputs.split():
        for name in read.split():
            link(sporkle.folder / name, sporkle.folder / output)
            assert f"{name}: an output would replace this input" in refusal(sporkle, command)
            (sporkle.folder / output).unlink()


@pytest.mark.parametrize(
    "command",
    [
        "conv p.png w.npy -o w.npy",
        "conv p.png w.npy -o ./p.png",
        "stream x.npy w.npy -o in/../x.npy",
        "stream x.npy w.npy -o here//x.npy",
        "run m.onnx y.npy -o new/..",
        "run m.onnx y.npy -o new/../here",
    ],
)
def test_an_input_in_another_spelling(sporkle, command):
    sporkle.save(y=np.ones((1, 3, 4, 4)))
    (sporkle.folder / "here").symlink_to(".")
    assert "would replace this input" in refusal(sporkle, command)


def test_the_folder_of_the_images_in_another_spelling(sporkle):
    assert "other than the inputs'" in refusal(sporkle, "run m.onnx in -o new/../in")


@pytest.mark.parametrize(
    ("command", "link", "target"),
    [
        ("stream x.npy w.npy -o y.npy --trace t.json", "t.json", "y.npy"),
        ("stream in w.npy -o out", "out/a.png", "b.png"),
        ("run m.onnx x.npy -o new --trace t.json", "t.json", "new/y.npy"),
        ("run m.onnx in -o out", "out/a.npy", "../out/b.npy"),
    ],
)
def test_two_outputs_that_are_one_file(sporkle, command, link, target):
    (sporkle.folder / link).symlink_to(target)
    assert "both be written" in refusal(sporkle, command)


def test_names_of_images_and_outputs_that_add_up_to_the_same(sporkle):
    g = Graph()
    x = g.input("x", None)
    (sporkle.folder / "two.onnx").write_bytes(
        g.bytes(g.Neg(x, to_name="b.c"), g.Abs(x, to_name="c"))
    )
    (sporkle.folder / "in/b.png").rename(sporkle.folder / "in/a.b.png")
    assert "both be written" in refusal(sporkle, "run two.onnx in -o out")


def test_a_device_may_take_several_outputs(sporkle):
    (sporkle.folder / "t.json").symlink_to("/dev/null")
    report = sporkle.json("stream", "x.npy", "w.npy", "-o", "/dev/null", "--trace", "t.json")
    assert report["images"] == 1


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_a_report_stays_out_of_an_array_on_the_standard_output(sporkle, name):
    process = sporkle.start("conv", "x.npy", "w.npy", "-o", name, encoding="latin-1")
    array, report = process.communicate(timeout=60)
    assert array.encode("latin-1").endswith(np.full(48, 3, "f4").tobytes())
    assert "float32 [1, 3, 4, 4]" in report
