"""A bad file, a layer that fails or Ctrl-C costs no finished result."""

import json
import resource
import signal
import time

import numpy as np
import pytest
from PIL import Image

from graphs import Graph

BAD = [0, 3, 4, 6, 8]
GOOD = [1, 2, 5, 7]
LAYER = {"name": "good", "input": [1, 4, 9, 9], "weights": [6, 4, 3, 3]}


def save_photo(sporkle, number, side=4, **options):
    """Its red is its number, and its strongest colour is that modulo 3."""
    colour = [number, 0, 0]
    colour[number % 3] += 100
    Image.new("RGB", (side, side), tuple(colour)).save(
        sporkle.folder / f"in/{number}.png", **options
    )


def colour_of(number):
    return (np.eye(3)[0] * number + np.eye(3)[number % 3] * 100) / 255


@pytest.fixture(autouse=True)
def folder(sporkle):
    """Both the model and the weights give the mean colour of 4 by 4 pixels."""
    folder = sporkle.folder / "in"
    folder.mkdir()
    for number in GOOD:
        save_photo(sporkle, number)
    save_photo(sporkle, 0, format="BMP")
    (folder / "3.png").write_bytes((folder / "1.png").read_bytes()[:45])
    save_photo(sporkle, 4, side=2)
    with (folder / "6.png").open("wb") as file:
        np.save(file, np.ones(3))
    (folder / "8.png").symlink_to("absent")

    w = np.eye(3, dtype="f4")[:, :, None, None] * np.full((4, 4), 1 / 16, "f4")
    sporkle.save(w=w)
    g = Graph()
    (sporkle.folder / "m.onnx").write_bytes(
        g.bytes(g.Conv(g.input("x", [1, 3, "h", "w"]), w, to_name="y"))
    )


def assert_names_the_bad_files(errors, report=None):
    names = [f"in/{number}.png" for number in BAD]
    assert [name for name in names if f"sporkle: {name}: " in errors] == names
    if report:
        assert [each["input"] for each in report["failures"]] == names


def assert_saved(sporkle):
    found = {int(path.stem): np.load(path).ravel() for path in (sporkle.folder / "out").iterdir()}
    assert sorted(found) == GOOD
    for number, colour in found.items():
        np.testing.assert_allclose(colour, colour_of(number), rtol=1e-6)


def test_run_gives_every_other_result_as_json(sporkle, device):
    result = sporkle("run", "m.onnx", "in", "--json", "--device", device, status=2)
    report = json.loads(result.stdout)
    assert_names_the_bad_files(result.stderr, report)
    best = [(each["input"], each["top"][0][0]["class"]) for each in report["results"]]
    assert best == [(f"in/{number}.png", number % 3) for number in GOOD]


def test_run_gives_every_other_result_as_text_and_files(sporkle):
    result = sporkle("run", "m.onnx", "in", "-o", "out", status=2)
    assert_names_the_bad_files(result.stderr)
    assert result.stdout.splitlines()[::2] == [f"in/{number}.png:" for number in GOOD]
    assert_saved(sporkle)


def test_stream_gives_every_other_file(sporkle, device):
    options = ["-o", "out", "--format", "npy", "--json", "--device", device]
    result = sporkle("stream", "in", "w.npy", *options, status=2)
    assert_names_the_bad_files(result.stderr, json.loads(result.stdout))
    assert_saved(sporkle)


@pytest.mark.parametrize("side", [2, 5])
def test_an_array_keeps_a_row_for_each_image(sporkle, side):
    save_photo(sporkle, 4, side)
    sporkle.save(y=np.ones(1))
    result = sporkle("stream", "in", "w.npy", "-o", "y.npy", "--json", status=2)
    report = json.loads(result.stdout)
    assert_names_the_bad_files(result.stderr, report)
    assert (report["output"], report["images"]) == ("y.partial.npy", len(GOOD))
    rows = np.load(sporkle.folder / "y.partial.npy")[:, :, 0, 0]
    expected = [colour_of(number) if number in GOOD else [np.nan] * 3 for number in range(9)]
    np.testing.assert_allclose(rows, expected, rtol=1e-6)
    assert np.load(sporkle.folder / "y.npy").shape == (1,)
    assert "y.partial-2.npy" in sporkle("stream", "in", "w.npy", "-o", "y.npy", status=2).stderr


@pytest.mark.parametrize("command", ["stream in w.npy -o out --format npy", "run m.onnx in -o out"])
def test_a_first_image_that_is_too_small(sporkle, command):
    save_photo(sporkle, 0, side=3)
    assert_names_the_bad_files(sporkle(*command.split(), status=2).stderr)
    assert_saved(sporkle)


@pytest.mark.parametrize("command", ["stream in w.npy -o y.npy", "run m.onnx in --json"])
def test_a_folder_with_no_good_image(sporkle, command):
    for number in [*GOOD, 4]:
        save_photo(sporkle, number, format="BMP")
    assert "none of its images" in sporkle.refusal(*command.split())


@pytest.mark.parametrize("command", ["stream in w.npy -o out --stride 0", "run m.onnx in --std 0"])
def test_a_bad_option_is_no_fault_of_an_image(sporkle, command):
    save_photo(sporkle, 0)
    [message] = sporkle.refusal(*command.split()).splitlines()
    assert ".png" not in message


def interrupted(process, has_begun):
    while not has_begun():
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 130
    return json.loads(output)["results"]


def test_ctrl_c_prints_what_run_has_finished(sporkle):
    save_photo(sporkle, 9, side=500)
    for number in range(10, 3000):
        (sporkle.folder / f"in/{number}.png").symlink_to("9.png")
    process = sporkle.start("run", "m.onnx", "in", "-o", "out", "--resize", "4", "--json")
    results = interrupted(process, (sporkle.folder / "out/9.npy").exists)
    saved = sorted(f"out/{path.name}" for path in (sporkle.folder / "out").iterdir())
    assert sorted(each["outputs"][0]["file"] for each in results) == saved


def test_an_output_that_cannot_be_written_does_not_cost_the_others(sporkle):
    g = Graph()
    x = g.input("x", [1, "n"])
    outputs = g.Neg(x, to_name="large"), g.ReduceMax(x, to_name="small")
    (sporkle.folder / "two.onnx").write_bytes(g.bytes(*outputs))
    sporkle.save(x=-np.arange(10**6, dtype="f4")[None] + 7)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    options = ["-o", "out", "--top", 1, "--device", "cpu"]
    report = sporkle.json("run", "two.onnx", "x.npy", *options, status=3, preexec_fn=limit)
    assert "cannot write it" in report["outputs"][0]["failure"]
    assert report["top"][0][0]["class"] == 10**6 - 1
    assert np.load(sporkle.folder / "out/small.npy") == 7


def test_an_output_that_is_a_folder_is_refused_before_the_work(sporkle):
    (sporkle.folder / "out/7.npy").mkdir(parents=True)
    assert "out/7.npy: this is a folder" in sporkle.refusal("run", "m.onnx", "in", "-o", "out")
    (sporkle.folder / "roof.svg").mkdir()
    assert "this is a folder" in sporkle.refusal("probe", "--plot", "roof.svg")


@pytest.mark.parametrize("command", ["bench", "tune"])
@pytest.mark.parametrize(
    ("change", "status"), [({"weights": [6, 4, 1, 1]}, 2), ({"input": [1, 4, 10**6, 10**6]}, 3)]
)
def test_a_layer_that_fails_does_not_cost_the_others(sporkle, command, change, status):
    layers = [LAYER, {**LAYER, "name": "bad", **change}, {**LAYER, "pad": 1}]
    (sporkle.folder / "s.json").write_text(json.dumps(layers))
    options = ["--device", "cpu", "--algorithm", "winograd", "--json"]
    result = sporkle(command, "s.json", *options, status=status)
    first, bad, last = json.loads(result.stdout)["results"]
    assert "sporkle: bad: " in result.stderr
    assert (bool(bad["failure"]), bad["median_us"]) == (True, None)
    assert min(first["median_us"], last["median_us"]) > 0


def test_ctrl_c_prints_what_bench_has_finished(sporkle):
    layers = [LAYER, {**LAYER, "input": [1, 4, 10**6, 10**6]}, *[LAYER] * 500]
    (sporkle.folder / "s.json").write_text(json.dumps(layers))
    process = sporkle.start("bench", "s.json", "--device", "cpu", "--json")
    results = interrupted(process, process.stderr.readline)
    assert results[0]["passed"]
    assert len(results) < len(layers)
