"""Tuning and caches, from one process to the next."""

import json
import signal
import time

import numpy as np
import pytest

GPUS = ["vulkan", "opengl"]
CONV = ["conv", "x.npy", "w.npy", "-o", "y.npy", "--check", "--explain"]
LAYER = {"input": [1, 8, 8, 8], "weights": [8, 8, 3, 3]}
TUNE = ["tune", "suite.json", "--device", "cpu"]


@pytest.fixture(autouse=True)
def empty_cache(sporkle, rng):
    sporkle.cache = sporkle.folder / "cache"
    sporkle.save(x=rng.standard_normal(LAYER["input"], "f4"), w=rng.normal(size=LAYER["weights"]))
    (sporkle.folder / "suite.json").write_text(json.dumps([LAYER]))


def is_tuned(sporkle, *options):
    return sporkle.json(*CONV, "--device", "cpu", *options)["tuned"]


@pytest.mark.parametrize("device", GPUS)
def test_a_second_process_compiles_no_shader(sporkle, device):
    counts = [sporkle.json(*CONV, "--device", device)["shaders_compiled"] for _ in range(2)]
    assert counts[0] > 0
    assert counts[1] == 0


@pytest.mark.parametrize("device", GPUS)
def test_damaged_entries_are_rebuilt(sporkle, device):
    first = sporkle.json(*CONV, "--device", device)["shaders_compiled"]
    entries = sorted(sporkle.cache.glob("*/*"))
    contents = [path.read_bytes() for path in entries]
    for index, path in enumerate(entries):
        own, neighbours = contents[index], contents[index - 1]
        path.write_bytes([b"", own[: len(own) // 2], neighbours][index % 3])
    assert sporkle.json(*CONV, "--device", device)["shaders_compiled"] == first
    assert sporkle.json(*CONV, "--device", device)["shaders_compiled"] == 0


def test_eight_processes_fill_one_cache(sporkle):
    arguments = [*CONV, "--device", "vulkan", "--algorithm", "naive"]
    for process in [sporkle.start(*arguments) for _ in range(8)]:
        stdout, stderr = process.communicate(timeout=300)
        assert (process.returncode, stderr) == (0, "")
        assert "check passed" in stdout
    assert sporkle.json(*arguments)["shaders_compiled"] == 0


@pytest.mark.parametrize("device", GPUS)
def test_keys_cover_every_option(sporkle, device):
    outputs = [
        sporkle.conv("x.npy", "--check", "--pad", 1, *options.split(), device=device)
        for options in ["--activation relu", "--activation leaky:0.1", "--layout nhwc"] * 2
    ]
    assert len({output.tobytes() for output in outputs}) == 3
    np.testing.assert_array_equal(outputs[:3], outputs[3:])


def test_a_cache_that_cannot_be_written_gives_one_warning(sporkle):
    sporkle.cache = "/dev/null/cache"
    assert sporkle(*CONV, "--device", "vulkan").stderr.count("warning") == 1


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_what_tune_finds_is_what_later_runs(sporkle, device):
    [found] = sporkle.json("tune", "suite.json", "--device", device, "--seconds", 200)["results"]
    assert found["complete"]
    assert found["measured"] > 1
    report = sporkle.json(*CONV, "--device", device)
    assert (report["tuned"], report["configuration"]) == (True, found["configuration"])
    [again] = sporkle.json("tune", "suite.json", "--device", device)["results"]
    assert again == {**found, "measured": 0}


def test_conv_and_bench_tune_on_request(sporkle):
    assert is_tuned(sporkle, "--stride", 2, "--tune")
    assert not is_tuned(sporkle)
    sporkle("bench", "suite.json", "--device", "cpu", "--tune")
    assert is_tuned(sporkle)
    assert not is_tuned(sporkle, "--activation", "relu")


def test_no_budget_measures_nothing(sporkle):
    assert "the time ran out" in sporkle(*TUNE, "--seconds", 0).stderr
    assert not is_tuned(sporkle)
    assert "zero or more seconds" in sporkle.refusal(*TUNE, "--seconds=-1")


def test_ctrl_c_keeps_what_was_found(sporkle):
    layers = [{**LAYER, "input": [batch, 8, 8, 8]} for batch in range(1, 500)]
    (sporkle.folder / "suite.json").write_text(json.dumps(layers))
    process = sporkle.start(*TUNE)
    while process.poll() is None and not list(sporkle.cache.glob("tuning/[0-9a-f]*")):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=300)
    assert "is kept" in errors
    assert "\nlayer 1 " in output
    assert process.returncode == 130
    assert is_tuned(sporkle)


def test_results_travel_in_a_file(sporkle):
    sporkle(*TUNE)
    assert sporkle.json("cache", "export", "tuned.json") == {"results": 1}
    assert all(each["entries"] == 0 for each in sporkle.json("cache", "clear")["sections"])
    assert not is_tuned(sporkle)
    assert sporkle.json("cache", "import", "tuned.json") == {"results": 1}
    assert is_tuned(sporkle)


def test_clearing_loses_no_tuning_result(sporkle):
    sporkle(*TUNE)
    copy = sporkle("cache", "clear").stderr.split("sporkle cache import ")[1].strip()
    assert is_tuned(sporkle, "--stride", 2, "--tune")
    sporkle("cache", "clear")
    sporkle("cache", "import", copy)
    assert is_tuned(sporkle)


def test_an_export_does_not_replace_a_result(sporkle):
    sporkle(*TUNE)
    [entry] = sporkle.cache.glob("tuning/*")
    assert "would replace this input" in sporkle.refusal("cache", "export", entry)
    assert is_tuned(sporkle)


VERSION_1 = {
    "format": "sporkle-tuning",
    "version": 1,
    "results": [
        {
            "device": "Some GPU; Vulkan 1.3, Some driver 1.0",
            "job": "conv n=1 g=1 c=8 k=8 y=8>6,k3,s1,d1,p0 x=8>6,k3,s1,d1,p0 nchw>nchw float32 "
            "weights=float32 bias=none residual=false none strict",
            "algorithm": "naive",
            "configuration": "",
            "seconds": 1e-5,
            "tried": ["naive"],
            "wrong": [],
            "release": "0.1.0",
        }
    ],
}


def test_a_version_1_file_opens_whole(sporkle):
    (sporkle.folder / "in.json").write_text(json.dumps(VERSION_1))
    sporkle("cache", "import", "in.json")
    sporkle("cache", "export", "out.json")
    assert json.loads((sporkle.folder / "out.json").read_text()) == VERSION_1


@pytest.mark.parametrize(
    ("algorithm", "configuration"),
    [
        ("naive", ""),
        (
            "implicit-gemm",
            "pixels=32 filters=32 depth=16 thread_pixels=2 thread_filters=4 splits=1",
        ),
        ("implicit-gemm", "filters=8 pixels=128"),
    ],
)
def test_a_version_1_result_is_used(sporkle, algorithm, configuration):
    bench = sporkle.json("bench", "suite.json", "--device", "vulkan")
    result = {**VERSION_1["results"][0], "algorithm": algorithm, "configuration": configuration}
    result["device"] = f"{bench['device_name']}; {bench['driver']}"
    (sporkle.folder / "in.json").write_text(json.dumps({**VERSION_1, "results": [result]}))
    sporkle("cache", "import", "in.json")
    report = sporkle.json(*CONV, "--device", "vulkan")
    assert (report["tuned"], report["algorithm"]) == (True, algorithm)
    assert set(configuration.split()) <= set(report["configuration"].split())


def test_an_import_does_not_bring_back_what_was_wrong(sporkle):
    own = {**VERSION_1["results"][0], "wrong": ["winograd"]}
    theirs = {**own, "algorithm": "winograd", "tried": ["naive", "winograd"], "wrong": ["direct"]}
    for result in own, theirs:
        (sporkle.folder / "in.json").write_text(json.dumps({**VERSION_1, "results": [result]}))
        sporkle("cache", "import", "in.json")
    sporkle("cache", "export", "out.json")
    [kept] = json.loads((sporkle.folder / "out.json").read_text())["results"]
    assert (kept["algorithm"], kept["wrong"]) == ("naive", ["direct", "winograd"])


def test_an_imported_configuration_that_is_not_offered_is_ignored(sporkle):
    sporkle(*TUNE)
    assert is_tuned(sporkle)
    sporkle("cache", "export", "tuned.json")
    path = sporkle.folder / "tuned.json"
    stored = json.loads(path.read_text())
    stored["results"][0].update(
        algorithm="implicit-gemm", configuration="height=6 width=6 vectors=91 panels=1 channels=8"
    )
    path.write_text(json.dumps(stored))
    sporkle("cache", "import", "tuned.json")
    assert not is_tuned(sporkle)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([LAYER], "not a file from `sporkle cache export`"),
        ({**VERSION_1, "version": 2}, "of version 1; got 2"),
        ({**VERSION_1, "results": [*VERSION_1["results"], {}]}, "damaged at result 2"),
    ],
)
def test_a_bad_import_changes_nothing(sporkle, contents, message):
    (sporkle.folder / "in.json").write_text(json.dumps(contents))
    assert message in sporkle.refusal("cache", "import", "in.json")
    assert not sporkle.cache.exists()


def test_an_unusable_cache_is_not_exported_over_a_good_file(sporkle):
    sporkle(*TUNE)
    sporkle("cache", "export", "results.json")
    (sporkle.cache / "tuning").chmod(0o777)
    assert "cannot read the cache" in sporkle.refusal("cache", "export", "results.json", status=3)
    assert "other users can write" in sporkle("cache", "info").stderr
    assert "could not be saved" in sporkle(*TUNE).stderr
