import json

import pytest

LAYER = {
    "name": "small",
    "input": [1, 4, 9, 9],
    "weights": [6, 2, 3, 3],
    "groups": 2,
    "pad": [1, 1],
}
FLOPS = 2 * 6 * 81 * 18


def write(sporkle, *layers):
    (sporkle.folder / "suite.json").write_text(json.dumps(layers, indent=1))


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opengl"])
def test_reports_checked_times(sporkle, device):
    write(sporkle, {**LAYER, "count": 3})
    report = sporkle.json("bench", "suite.json", "--device", device, "--batch", 2)
    assert report["device"].startswith(device)
    [result] = report["results"]
    assert result["name"] == "small"
    assert 0 < result["error"] <= 5e-6
    assert result["gflops"] == pytest.approx(2 * FLOPS / result["median_us"] / 1e3)
    assert report["total_us"] == pytest.approx(3 * result["median_us"])
    assert result["upload_us"] > 0
    assert result["download_us"] > 0


def test_float16_is_held_to_its_own_tolerance(sporkle):
    write(sporkle, LAYER)
    [result] = sporkle.json("bench", "suite.json", "--dtype", "float16", "--layout", "nhwc")[
        "results"
    ]
    assert 5e-6 < result["error"] <= result["tolerance"] == 1e-3


@pytest.mark.parametrize("options", [[], ["--tune"]])
def test_a_layer_that_is_too_large_does_not_cost_the_others(sporkle, options):
    write(sporkle, {**LAYER, "name": "huge", "input": [1, 4, 10**6, 10**6]}, LAYER)
    huge, small = sporkle.json("bench", "suite.json", *options, status=3)["results"]
    assert "holds at most" in huge["failure"]
    assert (huge["passed"], huge["median_us"], huge["error"]) == (False, None, None)
    assert small["passed"]


def test_reads_a_suite_as_windows_saves_it(sporkle):
    text = json.dumps([{**LAYER, "groups": 2.0}], indent="\t").replace("\n", "\r\n")
    (sporkle.folder / "suite.json").write_bytes(text.encode("utf-8-sig"))
    assert sporkle.json("bench", "suite.json")["results"][0]["flop_count"] == FLOPS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_suite_in_utf16_is_refused_as_such(sporkle, encoding):
    (sporkle.folder / "suite.json").write_text(json.dumps([LAYER]), encoding)
    assert "got UTF-16" in sporkle.refusal("bench", "suite.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"strides": 2}, 'got "strides"'),
        ({"stride": 1.5}, '"stride" must be a whole number, or [height, width]; got 1.5'),
        ({"input": [4, 9, 9]}, '"input" must be [N, C, H, W]'),
        ({"count": 0}, '"count" must be 1 or more'),
        ({"groups": 3}, "need an input of 6 channels; got 4"),
    ],
)
def test_names_the_layer_and_its_fault(sporkle, change, message):
    write(sporkle, LAYER, {**LAYER, **change})
    refusal = sporkle.refusal("bench", "suite.json")
    assert refusal.startswith('sporkle: suite.json: layer 2 ("small"): ')
    assert message in refusal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"input": }]', "line 2"),
        ("{}", "a JSON list of one or more layers"),
        ('[{"pad": 1, "pad": 2}]', 'got "pad" twice'),
        ("[" * 1000, "nested"),
    ],
)
def test_refuses_what_is_not_a_suite(sporkle, text, message):
    (sporkle.folder / "suite.json").write_text(text)
    assert message in sporkle.refusal("bench", "suite.json")


def test_the_demo_checks_every_backend(sporkle):
    results = sporkle.json("demo")["results"]
    assert {result["device"].split(":")[0] for result in results} == {"cpu", "vulkan", "opengl"}
    assert all(result["passed"] for result in results)
