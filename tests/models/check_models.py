"""Whole models against ONNX Runtime. `make test-models` runs this; its first run downloads much."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import sporkle
from graphs import assert_close, reference
from real_models import MODELS, file_of, inputs_for, noise, photos, typed_sentences

COMMAND = os.environ.get("SPORKLE_BINARY", Path(__file__).parents[2] / "build/bin/sporkle")
TOLERANCE = 1e-4

# Models that magnify rounding, with the size of the rounding. A quantised value near a tie goes either
# way, and its step tips others. Piper's waveform moves by 1e-4 with its weights' last bit.
SENSITIVE = {"minilm_int8": 1e-6, "resnet18_int8": 1e-6, "piper": 2**-23}

# Those of bench/networks.py, with the sizes to run them at.
FAMILIES = {
    **dict.fromkeys(["resnet50", "mobilenet_v2", "mobilenet_v3", "efficientnet_b0"], (96, 192)),
    **dict.fromkeys(["convnext_tiny", "densenet121"], (96, 192)),
    "unet": (128, 224),
    "detector": (160, 288),
    "upscaler": (64, 96),
}


def rounding_spread(path, inputs, wanted, nudge):
    """How far ONNX Runtime's own output moves when the file's fractions move by `nudge` of themselves.

    Two right implementations may differ by about that much.
    """
    rng, spreads = np.random.default_rng(1), []
    for _ in range(3):
        model = onnx.load(path)
        for tensor in model.graph.initializer:
            if (values := numpy_helper.to_array(tensor)).dtype == "f4":
                moved = values * rng.normal(1, nudge, values.shape)
                moved = np.where(values == values.round(), values, moved).astype("f4")
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
        for name, values in reference(model, inputs).items():
            spreads.append(np.linalg.norm(values - wanted[name]) / np.linalg.norm(wanted[name]))
    return max(spreads)


@pytest.mark.parametrize("name", MODELS)
def test_real_model(name, device):
    path = file_of(name)
    model = sporkle.load(path, device)
    for inputs in inputs_for(name):
        got, wanted = model.run(inputs), reference(path, inputs)
        assert all(values.size == 1 or np.ptp(values) > 0 for values in wanted.values())
        spread = rounding_spread(path, inputs, wanted, SENSITIVE[name]) if name in SENSITIVE else 0
        assert_close(got, wanted, TOLERANCE + 2 * spread)
        for output, values in wanted.items():
            assert values.dtype.kind == "f" or np.array_equal(got[output], values)


def test_dynamic_int8_has_the_plain_bound_where_no_tie_tips(device):
    """One tie moves this model by a tenth, so its bound is wide. A short sentence seldom has one."""
    path = file_of("minilm_int8")
    model, errors = sporkle.load(path, device), []
    for inputs in (typed_sentences(1, length) for length in range(2, 7)):
        [got], [wanted] = model.run(inputs).values(), reference(path, inputs).values()
        errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    assert sorted(errors)[1] < TOLERANCE


def images(family):
    return {"x": noise(1, 3, *FAMILIES[family])}


@pytest.mark.parametrize("exporter", ["old", "new"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, exporter, device):
    path, inputs = file_of(f"{family}-{exporter}"), images(family)
    model = sporkle.load(path, device)
    assert_close(model.run(inputs), reference(path, inputs), TOLERANCE)
    plan = model.explain(inputs)
    assert plan.activation_bytes <= 1.5 * plan.live_bytes


@pytest.mark.parametrize("opset", [9, 11, 13])
@pytest.mark.parametrize("family", ["resnet50", "mobilenet_v3", "convnext_tiny", "unet"])
def test_older_opsets(family, opset):
    path, inputs = file_of(f"{family}-old-{opset}"), images(family)
    assert_close(sporkle.load(path, "cpu").run(inputs), reference(path, inputs), TOLERANCE)


@pytest.mark.parametrize("family", ["resnet50", "efficientnet_b0"])
def test_float16(family, device):
    inputs, singles = images(family), file_of(f"{family}-old")
    (wanted,) = reference(singles, inputs).values()
    for path, option in (singles, "f2"), (file_of(f"{family}-old-half"), None):
        (got,) = sporkle.load(path, device, dtype=option).run(inputs).values()
        assert got.dtype == ("f4" if option else "f2")
        assert_close({"y": got.astype("f4")}, {"y": wanted}, 1e-2)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Softplus", ()),
        ("Threshold", (0.1, 2)),
        ("AdaptiveAvgPool2d", (7,)),
        ("Upsample", (None, 0.8)),
    ],
)
def test_layers_that_the_new_exporter_spells_out(kind, arguments, tmp_path):
    import torch

    layer = getattr(torch.nn, kind)(*arguments).eval()
    x, path = noise(1, 3, 30, 30), tmp_path / "layer.onnx"
    torch.onnx.export(layer, (torch.from_numpy(x),), path, input_names=["x"])
    (got,) = sporkle.load(path, "cpu").run({"x": x}).values()
    assert_close({"y": got}, {"y": layer(torch.from_numpy(x)).numpy()})


@pytest.fixture(scope="module")
def cat(tmp_path_factory):
    """A folder with a photo and ImageNet's labels, and the photo as torchvision prepares it."""
    import skimage.data
    from torchvision import models, transforms

    folder, weights = tmp_path_factory.mktemp("cat"), models.ResNet50_Weights.IMAGENET1K_V1
    (folder / "labels.txt").write_text("\n".join(weights.meta["categories"]))
    Image.fromarray(skimage.data.chelsea()).save(folder / "cat.jpg", quality=95)
    photo = transforms.ToTensor()(Image.open(folder / "cat.jpg"))
    return folder, weights.transforms()(photo)[None].numpy()


def test_a_photo_gets_onnx_runtimes_top_five(cat, device, run):
    (folder, x), path = cat, file_of("resnet18-new").resolve()
    (scores,) = reference(path, {"x": x}).values()
    options = ["--imagenet", "--labels", "labels.txt", "--device", device, "--json"]
    (best,) = json.loads(run(COMMAND, "run", path, "cat.jpg", *options, cwd=folder).stdout)["top"]
    assert [entry["class"] for entry in best] == np.argsort(-scores[0])[:5].tolist()
    np.testing.assert_allclose([entry["score"] for entry in best], -np.sort(-scores[0])[:5], 1e-3)
    assert best[0]["label"] in ("tabby", "tiger cat", "Egyptian cat")


@pytest.fixture
def example(run, device, tmp_path):
    def example(name, *arguments):
        script = Path(__file__).parents[2] / "examples" / name
        return run(sys.executable, script, *arguments, cwd=tmp_path, env={"SPORKLE_DEVICE": device})

    return example


def test_the_example_that_upscales(example, tmp_path):
    pixels = (255 * photos(1, 10, 14)).astype("u1")
    Image.fromarray(pixels[0].transpose(1, 2, 0)).save(tmp_path / "in.png")
    example("upscale.py", file_of("esrgan-old").resolve(), "in.png", "out.png")
    wanted = reference(file_of("esrgan-old"), {"x": pixels / np.float32(255)})["y"][0]
    got = np.asarray(Image.open(tmp_path / "out.png")).transpose(2, 0, 1)
    np.testing.assert_allclose(got, 255 * wanted.clip(0, 1), atol=0.55)


def test_the_example_that_embeds(example):
    sentences = ["A cat is asleep.", "Shares fell on Monday.", "The kitten takes a nap."]
    lines = example("embed.py", "Xenova/all-MiniLM-L6-v2", *sentences).stdout.splitlines()
    assert [line.split(maxsplit=1)[1] for line in lines] == sentences[:0:-1]


def test_the_example_that_generates(example):
    import transformers

    name, prompt = "distilbert/distilgpt2", "The capital of France is"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.GPT2LMHeadModel.from_pretrained(name)
    tokens = network.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=8)
    got = example("generate.py", file_of("distilgpt2-new").resolve(), name, prompt, 8).stdout
    assert got == tokenizer.decode(tokens[0]) + "\n"
