import json
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def sporkle(sporkle, tmp_path_factory):
    """With a cache of its own, since a stored probe steers later plans."""
    sporkle.cache = tmp_path_factory.mktemp("cache")
    return sporkle


def texts(path):
    return [text.text for text in ElementTree.parse(path).iter(f"{SVG}text")]


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opengl"])
def test_probe_measures_each_backend(sporkle, device):
    probe = sporkle.json("probe", "--device", device, "--plot", "roof.svg")
    [info] = [
        each
        for backend in sporkle.json("devices")["backends"]
        for each in backend["devices"]
        if each["id"] == probe["device"]
    ]
    for figure in ["peak_gflops", "bandwidth_gbs", "launch_us", "upload_gbs", "download_gbs"]:
        assert probe[figure] > 0
    assert (probe["matrix_gflops"] is not None) == ("matrix-units" in info["features"])
    sizes = [each["bytes"] for each in probe["working_sets"]]
    assert sizes == [16384 << i for i in range(len(sizes))]
    assert sum(memory["holds_tensors"] for memory in probe["memories"]) == (device != "cpu")
    assert (probe["verdict"][0]["cause"] == "software") == (info["kind"] == "software")
    assert f"float32: {probe['peak_gflops']:.0f} GFLOP/s" in texts(sporkle.folder / "roof.svg")


def test_bench_puts_layers_on_the_stored_roofline(sporkle):
    report = sporkle("probe", "--device", "cpu", "--plot", "roof.svg").stdout
    assert "Verdict\n- No fault was found" in report

    names = ["a < b & c", "bell\a"]
    layers = [{"name": name, "input": [1, 4, 9, 9], "weights": [4, 4, 3, 3]} for name in names]
    (sporkle.folder / "suite.json").write_text(json.dumps(layers))
    sporkle("bench", "suite.json", "--device", "cpu", "--plot", "layers.svg")

    drawn = ElementTree.parse(sporkle.folder / "layers.svg")
    assert [title.text for title in drawn.iter(f"{SVG}title")] == ["a < b & c", "bell "]
    [roof] = [text for text in texts(sporkle.folder / "roof.svg") if text.startswith("float32")]
    assert roof in texts(sporkle.folder / "layers.svg")


@pytest.mark.parametrize("command", ["probe", "bench"])
def test_a_plot_that_cannot_be_written_is_refused_before_measuring(sporkle, command):
    assert "must name an .svg file" in sporkle.refusal(command, "--plot", "roof.png")
    assert "cannot write in the folder" in sporkle.refusal(command, "--plot", "absent/roof.svg")
