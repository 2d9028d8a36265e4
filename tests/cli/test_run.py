import json
import os

import numpy as np
import onnx
import pytest
from PIL import Image

from graphs import Graph, assert_close, classifier, reference

NAMES = [f"class {n}" for n in range(10)]


@pytest.fixture
def net(sporkle, rng):
    model = classifier(rng)
    onnx.save(model, sporkle.folder / "net.onnx")
    x = rng.normal(size=(2, 3, 8, 8)).astype("f4")
    sporkle.save(x=x)
    return reference(model, {"image": x})


def photo(path, rng, height=30, width=40):
    pixels = rng.integers(256, size=(height, width, 3), dtype="u1")
    Image.fromarray(pixels).save(path)
    return pixels


def identity(sporkle, shape, dtype="f4"):
    g = Graph()
    (sporkle.folder / "same.onnx").write_bytes(
        g.bytes(g.Cast(g.input("x", shape, dtype), to=1, to_name="y"))
    )


def seen(sporkle, *options):
    sporkle("run", "same.onnx", "in.png", "-o", "out", *options)
    return np.load(sporkle.folder / "out/y.npy")


def test_a_file_for_each_output(sporkle, net, device):
    sporkle("run", "net.onnx", "image=x.npy", "-o", "out", "--device", device)
    files = {"scores": "scores", "features/0": "features_0"}
    assert_close(
        {name: np.load(sporkle.folder / f"out/{file}.npy") for name, file in files.items()}, net
    )


def test_names_become_safe_and_distinct(sporkle):
    g = Graph()
    x = g.input("a=b", [1])
    names = ["../é", "a/b", "a:b", "a_b_2"]
    (sporkle.folder / "m.onnx").write_bytes(
        g.bytes(*(g.Add(x, n + 0.0, to_name=name) for n, name in enumerate(names)))
    )
    sporkle.save(x=[0])
    sporkle("run", "m.onnx", "a=b=x.npy", "-o", "out")
    found = {path.stem: np.load(path).item() for path in (sporkle.folder / "out").iterdir()}
    assert found == {"..__": 0, "a_b": 1, "a_b_3": 2, "a_b_2": 3}


@pytest.mark.parametrize("text", ["\n".join(NAMES), "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n"])
def test_the_best_classes(sporkle, net, text):
    (sporkle.folder / "labels.txt").write_bytes(text.encode())
    top = sporkle.json("run", "net.onnx", "x.npy", "--labels", "labels.txt", "--top", 10)["top"]
    order = np.argsort(-net["scores"])
    assert [[entry["label"] for entry in best] for best in top] == np.take(NAMES, order).tolist()
    lines = sporkle("run", "net.onnx", "x.npy").stdout.splitlines()
    assert [int(line.split()[1]) for line in lines[-5:]] == order[1, :5].tolist()


@pytest.mark.usefixtures("net")
def test_labels_are_utf8(sporkle):
    command = ["run", "net.onnx", "x.npy", "--labels", "labels.txt"]
    (sporkle.folder / "labels.txt").write_text("café\n" * len(NAMES), "utf-8")
    assert sporkle.json(*command)["top"][0][0]["label"] == "café"
    (sporkle.folder / "labels.txt").write_text("\n".join([*NAMES[1:], "café"]), "cp1252")
    assert "label 10 is not in UTF-8" in sporkle.refusal(*command)


def test_a_photo_is_prepared_as_pillow_does_it(sporkle, rng):
    pixels = photo(sporkle.folder / "in.png", rng) / np.float32(255)

    def resized(height, width):
        planes = (Image.fromarray(pixels[..., c]) for c in range(3))
        return np.array([[np.asarray(p.resize((width, height), Image.BILINEAR)) for p in planes]])

    identity(sporkle, [1, 3, 14, 50])
    np.testing.assert_allclose(seen(sporkle), resized(14, 50), atol=1e-6)
    identity(sporkle, ["n", 3, "h", "w"])
    options = ["--resize", 15, "--crop", "9,10", "--mean", "0.1,0.2,0.3", "--std", 0.5]
    wanted = (resized(15, 20)[..., 3:12, 5:15] - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    np.testing.assert_allclose(seen(sporkle, *options), wanted, atol=1e-6)
    identity(sporkle, [1, 3, 21, 21])
    options = ["--resize", 24, "--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]
    np.testing.assert_array_equal(seen(sporkle, "--imagenet"), seen(sporkle, *options))


def test_the_input_decides_layout_channels_and_range(sporkle, rng):
    pixels = photo(sporkle.folder / "in.png", rng)
    identity(sporkle, ["h", "w", 3], "u1")
    np.testing.assert_array_equal(seen(sporkle), pixels)
    np.testing.assert_array_equal(seen(sporkle, "--imagenet", "--resize", 30), pixels)
    identity(sporkle, [1, 1, "h", "w"])
    np.testing.assert_allclose(seen(sporkle)[0, 0], pixels @ [0.299, 0.587, 0.114] / 255, atol=1e-6)


def test_a_folder_of_images_in_and_out(sporkle, rng):
    identity(sporkle, None)
    (sporkle.folder / "in").mkdir()
    photos = {
        name: photo(sporkle.folder / f"in/{name}.png", rng, 5 + len(name)) for name in ["a", "b c"]
    }
    options = ["--format", "png", "--trace", "t.json", "--device", "cpu,vulkan"]
    sporkle("run", "same.onnx", "in", "-o", "out", *options)
    for name, pixels in photos.items():
        np.testing.assert_array_equal(Image.open(sporkle.folder / f"out/{name}.png"), pixels)
    assert "compute" in json.dumps(json.loads((sporkle.folder / "t.json").read_text()))


def test_explain_times_each_fused_step(sporkle, net, device):
    report = sporkle.json("run", "net.onnx", "x.npy", "--explain", "--device", device)[
        "explanation"
    ]
    assert report["passed"]
    assert report["steps"][2]["operation"] == "conv 3x3, add, relu"
    assert all(step["algorithm"] and step["median_us"] > 0 for step in report["steps"])


def test_bench_and_tune_take_a_model(sporkle, net):
    options = [
        "net.onnx",
        "--shape",
        "1,3,6,6",
        "--batch",
        3,
        "--device",
        "cpu",
        "--dtype",
        "float16",
    ]
    assert [layer["complete"] for layer in sporkle.json("tune", *options)["results"]] == [True] * 3
    assert [layer["measured"] for layer in sporkle.json("tune", *options)["results"]] == [0] * 3
    (result,) = sporkle.json("bench", *options)["results"]
    assert result["flop_count"] == 2 * 3 * (36 * 8 * 27 + 9 * 8 * 72 + 80)
    assert 1e-5 < result["error"] < result["tolerance"]
    assert "give --shape image=batch,3,height,width" in sporkle.refusal("bench", "net.onnx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["net.onnx"], "a file for each of its inputs (image); got 0"),
        (["net.onnx", "photo=x.npy"], "names none of the inputs (image)"),
        (["x.npy", "x.npy"], "x.npy: this is not an ONNX model"),
        (["net.onnx", "x.npy", "--imagenet"], "are for .png and .jpg"),
        (["net.onnx", "in.png", "--mean", "1,2"], "one for each of 3 channels"),
        (["net.onnx", "in.png", "--std", "0"], "--std cannot be zero"),
        (["net.onnx", "in.png", "--crop", "99"], "does not fit"),
        (["net.onnx", "x.npy", "--labels", "few.txt"], "has 2 labels, and the model has 10"),
        (["net.onnx", "x.npy", "--labels", "wide.txt"], "not UTF-16"),
        (["net.onnx", "scores.npy", "-o", "."], "an output would replace this input"),
        (["net.onnx", "x.npy", "-o", "y.png"], "-o takes a folder"),
        (["net.onnx", "x.npy", "-o", "y.tiff"], "or a .npy, .npz, .png or .jpg file"),
        (["net.onnx", "x.npy", "--top", "0"], "--top must be 1 or more"),
    ],
)
def test_refusals(sporkle, net, rng, arguments, message):
    photo(sporkle.folder / "in.png", rng)
    sporkle.save(scores=np.ones((1, 3, 4, 4)))
    (sporkle.folder / "few.txt").write_text("cat\ndog\n")
    (sporkle.folder / "wide.txt").write_text("\n".join(NAMES), "utf-16")
    assert message in sporkle.refusal("run", *arguments)


def test_an_image_is_known_by_its_contents(sporkle, rng):
    identity(sporkle, [1, 30, 40, 3], "u1")
    pixels = photo(sporkle.folder / "in.png", rng)
    (sporkle.folder / "in.png").rename(sporkle.folder / "in.jfif")
    sporkle("run", "same.onnx", "in.jfif", "-o", "out")
    np.testing.assert_array_equal(np.load(sporkle.folder / "out/y.npy"), pixels[None])


@pytest.mark.usefixtures("net")
def test_bad_labels_are_refused_before_anything_is_saved(sporkle):
    os.mkfifo(sporkle.folder / "pipe")
    (sporkle.folder / "short.txt").write_text("one\ntwo\n")
    causes = {"pipe": "a regular file", "absent": "No such file", "short.txt": "has 2 labels"}
    for labels, cause in causes.items():
        assert cause in sporkle.refusal("run", "net.onnx", "x.npy", "-o", ".", "--labels", labels)


def test_a_model_that_cannot_be_traced_says_why(sporkle):
    g = Graph()
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(g.ConstantOfShape(g.input("x", [2], "i8"))))
    sporkle.save(x=np.ones(2, "i8"))
    assert "--trace runs the model as a stream of 'x'" in sporkle.refusal(
        "run", "m.onnx", "x.npy", "--trace", "t.json"
    )


def test_a_letterbox_keeps_the_proportions(sporkle, rng):
    pixels = photo(sporkle.folder / "in.png", rng)
    identity(sporkle, [1, 3, 25, 20])
    wanted = np.full((1, 3, 25, 20), 114 / 255)
    for c in range(3):
        plane = Image.fromarray(pixels[..., c] / np.float32(255))
        wanted[0, c, 5:20] = plane.resize((20, 15), Image.BILINEAR)
    np.testing.assert_allclose(seen(sporkle, "--letterbox"), wanted, atol=1e-6)
    report = sporkle.json("run", "same.onnx", "in.png", "--letterbox", "-o", "y.png")
    assert report["placement"] == {"top": 5, "left": 0, "height": 15, "width": 20}
    written = np.asarray(Image.open(sporkle.folder / "y.png")).transpose(2, 0, 1)
    np.testing.assert_allclose(written, wanted[0, :, 5:20] * 255, atol=0.51)

    identity(sporkle, [1, "h", "w", 3], "u1")
    assert "needs --resize" in sporkle.refusal("run", "same.onnx", "in.png", "--letterbox")
    framed = np.pad(pixels, [(0, 0), (4, 4), (0, 0)], constant_values=114)
    np.testing.assert_array_equal(seen(sporkle, "--letterbox", "--resize", "30,48")[0], framed)


@pytest.mark.parametrize("shape", [[1, 3, "h", "w"], ["h", "w", 3]])
def test_padding_and_bgr_are_undone_in_an_image(sporkle, rng, shape):
    pixels = photo(sporkle.folder / "in.png", rng)
    identity(sporkle, shape)
    wanted = (np.pad(pixels / 255, [(0, 2), (0, 8), (0, 0)], "edge") - [0.1, 0.2, 0.3])[..., ::-1]
    got = seen(sporkle, "--pad-to", 16, "--bgr", "--mean", "0.1,0.2,0.3")
    np.testing.assert_allclose(
        got if got.ndim == 3 else got[0].transpose(1, 2, 0), wanted, atol=1e-6
    )
    sporkle("run", "same.onnx", "in.png", "--pad-to", 16, "--bgr", "-o", "y.png")
    np.testing.assert_array_equal(Image.open(sporkle.folder / "y.png"), pixels)


def halving_and_doubling(g, x):
    small = g.MaxPool(x, kernel_shape=[8, 8], strides=[8, 8])
    return g.Add(x, g.Resize(small, "", [1.0, 1, 8, 8]))


@pytest.mark.parametrize(
    ("network", "advice"),
    [
        (halving_and_doubling, "32,48 would suit the model: give --pad-to 8"),
        (
            lambda g, x: g.Add(x, np.ones((96, 96))),
            "96,96 would suit the model: give --resize 96,96",
        ),
    ],
)
@pytest.mark.parametrize("source", ["in", "in/a.webp"])
def test_a_size_that_would_suit_is_suggested(sporkle, rng, network, advice, source):
    g = Graph()
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(network(g, g.input("x", [1, 3, "h", "w"]))))
    (sporkle.folder / "in").mkdir()
    photo(sporkle.folder / "in/a.webp", rng, 30, 41)
    assert f"the image is 30,41, and {advice}" in sporkle.refusal("run", "m.onnx", source)
    sporkle("run", "m.onnx", source, *advice.split()[-2:])


@pytest.fixture
def difference(sporkle):
    g = Graph()
    a, b = g.input("a", ["n"]), g.input("b/é", ["n"])
    outputs = g.Sub(a, b, to_name="a - b"), g.Neg(b, to_name="x/é")
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(*outputs))
    return np.float32([5, 7]), np.array([1, 2], ">i2")


@pytest.mark.parametrize(
    "files", [["both.npz"], ["unnamed.npz"], ["b/é=both.npz", "a=one.npz"], ["b.npz", "a.npy"]]
)
def test_npz_in_and_out(sporkle, difference, files):
    a, b = difference
    np.savez_compressed(sporkle.folder / "both.npz", **{"b/é": b, "spare": 0, "a": a})
    np.savez(sporkle.folder / "unnamed.npz", a, b)
    np.savez(sporkle.folder / "one.npz", other=a)
    np.savez(sporkle.folder / "b.npz", **{"b/é": b})
    sporkle.save(a=a)
    sporkle("run", "m.onnx", *files, "-o", "y.npz")
    with np.load(sporkle.folder / "y.npz") as found:
        assert {name: found[name].tolist() for name in found} == {"a - b": [4, 5], "x/é": [-1, -2]}


def test_a_bad_npz_is_refused(sporkle, difference):
    a, b = difference
    path, command = sporkle.folder / "x.npz", ["run", "m.onnx", "x.npz"]
    np.savez(path, a=a, c=b)
    assert "got 1; 'c' in x.npz is no input; 'b/é' is missing" in sporkle.refusal(*command)
    np.savez(path, a, b)
    assert "would replace this input" in sporkle.refusal(*command, "-o", "x.npz")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(a.tobytes(), (a + 1).tobytes()))
    assert "'arr_0': CRC error" in sporkle.refusal(*command)
    path.write_bytes(whole[:-30])
    assert "cannot read this .npz file" in sporkle.refusal(*command)
    np.savez(path, a, b.astype(object))
    assert "'arr_1': the array must hold" in sporkle.refusal(*command)


@pytest.mark.usefixtures("net")
def test_a_folder_gives_an_archive_for_each_image(sporkle, rng):
    (sporkle.folder / "in").mkdir()
    for name in "a.webp", "b.jpg":
        photo(sporkle.folder / "in" / name, rng)
    sporkle("run", "net.onnx", "in", "-o", "out", "--format", "npz")
    for name in "a", "b":
        with np.load(sporkle.folder / f"out/{name}.npz") as found:
            assert [values.shape for values in found.values()] == [(1, 10), (1, 8, 15, 20)]


def test_outputs_are_chosen(sporkle, net):
    sporkle("run", "net.onnx", "x.npy", "--outputs", "features/0", "-o", "y.npy")
    assert_close({"y": np.load(sporkle.folder / "y.npy")}, {"y": net["features/0"]})
    report = sporkle.json("run", "net.onnx", "x.npy", "--outputs", "features/0,scores")
    assert [output["name"] for output in report["outputs"]] == ["features/0", "scores"]
    assert "no output 'z'" in sporkle.refusal("run", "net.onnx", "x.npy", "--outputs", "z")


def test_a_folder_goes_through_a_model_whose_sizes_depend_on_data(sporkle):
    g = Graph()
    x = g.input("x", [1, 1, "h", "w"])
    count = g.Cast(g.Mul(g.ReduceMax(x, keepdims=0), 255.001), to=7)
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(g.Range(0, count, 1), dtype="i8"))
    (sporkle.folder / "in").mkdir()
    for level in 2, 5:
        Image.new("L", (4, 3), level).save(sporkle.folder / f"in/{level}.png")
    sporkle("run", "m.onnx", "in", "-o", "out")
    for level in 2, 5:
        assert np.load(sporkle.folder / f"out/{level}.npy").tolist() == [*range(level)]


def doubler(sporkle, shape):
    g = Graph()
    y = g.Resize(
        g.MaxPool(g.input("x", shape), kernel_shape=[3, 3], pads=[1] * 4), "", [1.0, 1, 2, 2]
    )
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(y))


def test_tiles(sporkle, rng, device):
    photo(sporkle.folder / "in.png", rng)
    doubler(sporkle, [1, 3, "h", "w"])
    sporkle("run", "m.onnx", "in.png", "-o", "whole.png", "--device", "cpu")
    whole = Image.open(sporkle.folder / "whole.png")
    devices = ",".join(dict.fromkeys([device, "cpu"]))
    options = ["--tile", 16, "--device", devices, "--trace", "t.json", "--explain"]
    report = sporkle.json("run", "m.onnx", "in.png", "-o", "tiled.png", *options)
    assert report["tiling"] == {"tile": [16, 15], "counts": [2, 3], "exact": True}
    assert report["explanation"]["steps"][-1]["shape"] == [1, 3, 32, 30]
    np.testing.assert_array_equal(Image.open(sporkle.folder / "tiled.png"), whole)
    assert "compute" in (sporkle.folder / "t.json").read_text()


def test_a_model_of_one_size_is_tiled_over_a_folder_and_says_that_it_blends(sporkle, rng):
    (sporkle.folder / "in").mkdir()
    for name, height in ("a", 30), ("b", 9), ("c", 50):
        photo(sporkle.folder / f"in/{name}.png", rng, height)
    doubler(sporkle, [1, 3, 24, 24])
    result = sporkle(
        "run", "m.onnx", "in", "--tile", "auto", "-o", "out", "--format", "png", status=2
    )
    assert "the result is approximate" in result.stderr
    assert "b.png" in result.stderr
    assert [Image.open(sporkle.folder / f"out/{n}.png").size for n in "ac"] == [(80, 60), (80, 100)]
    assert "--tile must be auto" in sporkle.refusal("run", "m.onnx", "in", "--tile", "0")


def test_a_folder_has_its_large_images_tiled_in_their_turn(sporkle, rng):
    g = Graph()
    wide = g.Expand(g.Unsqueeze(g.input("x", [1, 3, "h", "w"]), [1]), [1, 2**14, 1, 1, 1])
    (sporkle.folder / "m.onnx").write_bytes(g.bytes(g.Neg(g.Neg(g.Gather(wide, 5, axis=1)))))
    (sporkle.folder / "in").mkdir()
    photos = [
        photo(sporkle.folder / f"in/{n}.png", rng, *size)
        for n, size in enumerate([(9, 9), (300, 200), (8, 8)])
    ]
    results = sporkle.json("run", "m.onnx", "in", "-o", "out", "--format", "png")["results"]
    assert ["tiling" in result for result in results] == [False, True, False]
    for number, pixels in enumerate(photos):
        np.testing.assert_array_equal(Image.open(sporkle.folder / f"out/{number}.png"), pixels)


@pytest.mark.parametrize("count", [1, 3])
def test_a_detector_is_not_ranked_and_is_explained_without_measuring(sporkle, count):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (float[1, 3, 400] x) => (float[found, 400] boxes) <int64[1] first = {0}, int64[2] axes = {0, 2}, float zero = {0}> {
        all = Squeeze(x, first) best = ReduceMax <keepdims = 0> (x, axes) kept = Greater(best, zero)
        boxes = Compress <axis = 0> (all, kept)
    }"""
    onnx.save(onnx.parser.parse_model(text), sporkle.folder / "m.onnx")
    sporkle.save(x=np.ones((1, 3, 400)) * (np.arange(3) < count)[:, None])
    assert sporkle("run", "m.onnx", "x.npy").stdout == f"boxes: float32 [{count}, 400]\n"
    assert "the times are predicted" in sporkle("run", "m.onnx", "x.npy", "--explain").stdout
    steps = sporkle.json("run", "m.onnx", "x.npy", "--explain")["explanation"]["steps"]
    assert steps[-1]["predicted_us"] >= 0


def test_tiles_have_a_progress_bar_on_a_terminal(sporkle, rng):
    photo(sporkle.folder / "in.png", rng)
    doubler(sporkle, [1, 3, "h", "w"])
    screen, terminal = os.openpty()
    command = ["run", "m.onnx", "in.png", "--tile", 16, "--device", "cpu"]
    sporkle(*command, preexec_fn=lambda: os.dup2(terminal, 2))
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert f"6 tiles of 16,15 [{'#' * 15:30}] 50%" in shown
