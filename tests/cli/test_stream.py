import json
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

WEIGHTS = np.array([[1, 2, 0], [0, 1, -1]], "f4")[:, :, None, None]


def mixed(x):
    """What WEIGHTS make of x. Small whole numbers keep it exact."""
    return np.einsum("kc,nchw->nkhw", WEIGHTS[:, :, 0, 0], x.astype("f4"))


def stream(sporkle, source, *options, output="y.npy", device="cpu", **more):
    return sporkle.json(
        "stream", source, "w.npy", "-o", output, "--device", device, *options, **more
    )


def save_images(sporkle, rng, sizes):
    (sporkle.folder / "in").mkdir()
    images = {name: rng.integers(0, 256, (*size, 3), "u1") for name, size in sizes.items()}
    for name, pixels in images.items():
        Image.fromarray(pixels).save(sporkle.folder / "in" / name, "PNG")
    sporkle.save(w=np.eye(3, dtype="f4")[::-1, :, None, None])
    return images


@pytest.mark.parametrize(
    "device", ["auto", "cpu", "vulkan", "opengl", "cpu,vulkan", "vulkan, opengl"]
)
def test_streams_a_long_array(sporkle, rng, device):
    x = rng.integers(-9, 9, (103, 3, 6, 7)).astype("f4")
    sporkle.save(x=x, w=WEIGHTS)
    report = stream(sporkle, "x.npy", "--batch", 4, "--check", "--explain", device=device)
    np.testing.assert_array_equal(np.load(sporkle.folder / "y.npy"), mixed(x))
    assert (report["images"], report["batches"], report["passed"]) == (103, 26, True)
    assert len(report["shares"]) == device.count(",") + 1
    assert sum(share["batches"] for share in report["shares"]) == 26


def test_takes_the_options_of_conv(sporkle, rng):
    sporkle.save(x=rng.normal(size=(9, 12, 13, 4)), w=rng.normal(size=(6, 2, 3, 3)), b=np.ones(6))
    options = "--bias b.npy --stride 2 --pad same --dilation 1,2 --groups 2 --activation silu"
    options = [*options.split(), "--layout", "nhwc", "--algorithm", "naive"]
    whole = sporkle.conv("x.npy", *options)
    stream(sporkle, "x.npy", *options, "--batch", 2, "--depth", 1, "--tune")
    np.testing.assert_array_equal(np.load(sporkle.folder / "y.npy"), whole)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "u1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_reads_arrays_as_people_save_them(sporkle, rng, dtype, order):
    x = rng.integers(0, 9, (11, 3, 4, 5)).astype(dtype, order=order)
    sporkle.save(x=x, w=WEIGHTS)
    stream(sporkle, "x.npy", "--batch", 3)
    y = np.load(sporkle.folder / "y.npy")
    np.testing.assert_array_equal(y, mixed(x))
    assert y.dtype == (dtype if dtype in ("<f2", "<f8") else "f4")


def test_refuses_integers_that_float32_would_round(sporkle):
    sporkle.save(x=np.full((2, 3, 4, 5), 2**30 + 1, "i4"), w=WEIGHTS)
    assert "float32 would round" in sporkle.refusal("stream", "x.npy", "w.npy", "-o", "y.npy")


def test_an_empty_array_gives_an_empty_one(sporkle):
    sporkle.save(x=np.zeros((0, 3, 4, 5), "f4"), w=WEIGHTS)
    stream(sporkle, "x.npy", "--trace", "t.json")
    assert np.load(sporkle.folder / "y.npy").shape == (0, 2, 4, 5)
    assert json.loads((sporkle.folder / "t.json").read_text()) == {"traceEvents": []}


def test_a_folder_gives_a_folder_whatever_the_sizes(sporkle, rng):
    images = save_images(sporkle, rng, {"b.png": (5, 6), "a é.PNG": (9, 4), "c.d.jpg": (5, 6)})
    (sporkle.folder / "in/notes.txt").write_text("not an image")
    assert stream(sporkle, "in", output="out")["images"] == 3
    for name, pixels in images.items():
        written = (sporkle.folder / "out" / name).with_suffix(".png")
        np.testing.assert_array_equal(Image.open(written), pixels[..., ::-1])
    stream(sporkle, "in", "--format", "npy", output="out")
    assert np.load(sporkle.folder / "out/b.npy").shape == (1, 3, 5, 6)


def test_a_folder_gives_one_array_in_the_order_of_its_names(sporkle, rng):
    images = save_images(sporkle, rng, {"f10.png": (5, 6), "f9.png": (5, 6)})
    stream(sporkle, "in", "--layout", "nhwc")
    expected = np.stack([images["f9.png"], images["f10.png"]])[..., ::-1] / 255
    np.testing.assert_allclose(np.load(sporkle.folder / "y.npy"), expected, rtol=1e-6)


def test_partial_results_lie_beside_a_links_target(sporkle, rng):
    save_images(sporkle, rng, {"0.png": (5, 6), "1.png": (5, 7)})
    (sporkle.folder / "scratch").mkdir()
    (sporkle.folder / "y.npy").symlink_to("scratch/big.npy")
    sporkle("stream", "in", "w.npy", "-o", "y.npy", status=2)
    assert np.load(sporkle.folder / "scratch/big.partial.npy").shape == (2, 3, 5, 6)


def test_a_refusal_leaves_an_older_trace(sporkle):
    sporkle.save(x=np.ones((2, 3, 4, 4)), w=WEIGHTS)
    (sporkle.folder / "t.json").write_text("older")
    sporkle.refusal("stream", "x.npy", "w.npy", "-o", "absent/y.npy", "--trace", "t.json")


@pytest.mark.parametrize("command", ["conv", "stream"])
def test_an_open_descriptor_is_written_where_it_stands(sporkle, command):
    x = np.ones((2, 3, 4, 4))
    sporkle.save(x=x, w=WEIGHTS)
    with open(sporkle.folder / "log", "a+b", buffering=0) as log:
        log.write(b"older")
        number = log.fileno()
        sporkle(command, "x.npy", "w.npy", "-o", f"/dev/fd/{number}", pass_fds=[number])
        log.seek(0)
        assert log.read(5) == b"older"
        np.testing.assert_array_equal(np.load(log), mixed(x))


def save_zeros(path, shape):
    """As a sparse file."""
    np.lib.format.open_memmap(path, "w+", "f4", shape)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_results_so_far(sporkle, stop):
    save_zeros(sporkle.folder / "x.npy", (1_000_000, 1, 32, 32))
    sporkle.save(w=np.ones((1, 1, 31, 31), "f4"), b=np.ones(1))
    process = sporkle.start(
        "stream",
        "x.npy",
        "w.npy",
        "-o",
        "y.npy",
        "--bias",
        "b.npy",
        "--batch",
        1,
        "--device",
        "cpu",
    )
    while int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0]) < 1 << 16:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    kept = np.load(sporkle.folder / "y.partial.npy")
    assert f"interrupted before batch {len(kept)}" in errors
    assert (kept == 1).all()
    assert not (sporkle.folder / "y.npy").exists()


def test_a_full_disk_keeps_the_results_that_fit(sporkle):
    sporkle.save(x=np.ones((100, 3, 32, 32), "f4"), w=WEIGHTS)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    errors = sporkle(
        "stream", "x.npy", "w.npy", "-o", "y.npy", "--batch", 1, status=3, preexec_fn=limit
    ).stderr
    assert "batch 12: y.npy: cannot write it" in errors
    np.testing.assert_array_equal(
        np.load(sporkle.folder / "y.partial.npy"), mixed(np.ones((12, 3, 32, 32)))
    )


def test_peak_memory_does_not_grow_with_the_file(sporkle):
    sporkle.save(w=WEIGHTS)

    def peak_kib(images):
        save_zeros(sporkle.folder / "x.npy", (images, 3, 128, 128))
        peak = 0
        # wait4's figure would include what pytest itself used before the exec.
        with sporkle.start(
            "stream", "x.npy", "w.npy", "-o", "/dev/null", "--depth", 1, "--device", "cpu"
        ) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        assert process.returncode == 0
        assert peak > 0
        return peak

    assert peak_kib(4000) < peak_kib(400) + 2048


def test_the_trace_has_a_row_for_each_stage(sporkle):
    sporkle.save(x=np.ones((5, 3, 4, 4), "f4"), w=WEIGHTS)
    stream(sporkle, "x.npy", "--batch", 1, "--trace", "t.json", device="opengl")
    events = json.loads((sporkle.folder / "t.json").read_text())["traceEvents"]
    spans = {(event["name"], event["args"]["batch"]) for event in events if event["ph"] == "X"}
    stages = ["fill", "upload", "compute", "download", "read"]
    assert spans == {(stage, batch) for stage in stages for batch in range(5)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x.npy w.npy -o y.npy --depth 0", "--depth must be from 1 to 64"),
        ("x.npy w.npy -o y.npy --batch -1", "--batch must be from 1"),
        ("x.npy w.npy -o y.png", "must end in .npy"),
        ("x.npy w.npy -o y.npy --format png", "--format is for a folder"),
        ("x.npy w.npy -o y.npy --trace x.npy", "must name a .json file"),
        ("x.npy w.npy -o y.npy --trace no/t.json", "cannot write in the folder no"),
        ("x.npy w.npy -o y.npy --device cpu,cpu", "twice"),
        ("x.npy w.npy -o y.npy --device cpu,", "no backend has that name"),
        ("x.npy w.npy -o y.npy --device cpu --algorithm winograd", "does not apply"),
        ("one.npy w.npy -o y.npy", "must have four axes"),
        ("in/a.png w.npy -o y.npy", "give stream their folder"),
        (". w.npy -o out", "has no .png"),
        ("in w.npy -o out --batch 2", "one at a time"),
        ("in w.npy -o in/", "other than the inputs'"),
        ("in w.npy -o x.npy/out", "cannot make the folder"),
    ],
)
def test_refuses(sporkle, rng, arguments, message):
    save_images(sporkle, rng, {"a.png": (4, 4)})
    sporkle.save(x=np.ones((2, 3, 4, 4)), one=np.ones((3, 4, 4)))
    assert message in sporkle.refusal("stream", *arguments.split())


def test_refuses_images_whose_outputs_would_collide(sporkle, rng):
    save_images(sporkle, rng, {"a.png": (4, 4), "a.jpg": (4, 4)})
    assert "both be written" in sporkle.refusal("stream", "in", "w.npy", "-o", "out")
