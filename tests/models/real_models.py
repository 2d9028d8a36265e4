"""The models of check_models.py, and their inputs. make_models.py makes their files."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

FOLDER = Path(os.environ.get("SPORKLE_TEST_MODELS", Path(__file__).parents[2] / ".env/models"))


def photos(batch, height, width):
    """Smooth shading with a few sharp boxes and some grain, from 0 to 1."""
    rng = np.random.default_rng(height * width)
    rows, columns = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    down, across, phase = rng.uniform(-9, 9, (3, batch, 3, 1, 1))
    x = 0.5 + 0.3 * np.sin(down * rows + across * columns + phase)
    for image in x:
        for top, left in rng.uniform(0, 0.8, (8, 2)):
            box = (abs(rows - top - 0.1) < 0.1) & (abs(columns - left - 0.1) < 0.1)
            image[:, box] = rng.uniform(size=(3, 1))
    return (x + rng.normal(0, 0.02, x.shape)).clip(0, 1).astype("f4")


def page(height, width):
    """Lines of print, from -1 to 1."""
    sheet = Image.new("RGB", (width, height), "white")
    for top in range(6, height - 30, 48):
        ImageDraw.Draw(sheet).text((6, top), "Hazy fog, 1984 quilts", "black", font_size=28)
    return np.asarray(sheet, "f4").transpose(2, 0, 1)[None] / 127.5 - 1


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f4")


def voice(batch, samples):
    """Harmonics of a gliding pitch, in a little noise."""
    time = np.arange(samples) / 16000
    phase = 2 * np.pi * (120 + 30 * np.arange(batch)[:, None] + 40 * time) * time
    tones = sum(np.sin(n * phase) / n for n in range(1, 12))
    return (0.2 * tones + 0.01 * noise(batch, samples)).astype("f4")


def words(batch, length, vocabulary=30000):
    return np.random.default_rng(length).integers(vocabulary, size=(batch, length))


def sentences(batch, length):
    """Each is two tokens shorter than the one before."""
    mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
    return {"input_ids": words(batch, length), "attention_mask": mask.astype("i8")}


def typed_sentences(batch, length):
    return sentences(batch, length) | {"token_type_ids": np.zeros((batch, length), "i8")}


def cache(layers, shape, side=""):
    values = iter(noise(2 * layers, *shape))
    return {
        f"past_key_values.{layer}.{side}{part}": next(values)
        for layer in range(layers)
        for part in ("key", "value")
    }


def gpt2_step(batch, length, past):
    return {
        "input_ids": words(batch, length),
        "attention_mask": np.ones((batch, past + length), "i8"),
        "position_ids": np.tile(past + np.arange(length), (batch, 1)),
        **cache(6, (batch, 12, past, 64)),
    }


def whisper_step(batch, length, past):
    return {
        "input_ids": words(batch, length),
        **cache(4, (batch, 6, past, 64), "decoder."),
        **cache(4, (batch, 6, 1500, 64), "encoder."),
    }


def speech_frame(batch, samples, rate):
    state = 0.1 * noise(2, batch, 128)
    return {"input": voice(batch, samples), "state": state, "sr": np.array(rate)}


def phonemes(length):
    """With both scales of noise at zero, the voice is a function of its phonemes."""
    scales = np.float32([0, 1, 0])
    return {"input": words(1, length, 130), "input_lengths": np.array([length]), "scales": scales}


def frames(batch, height, width):
    x = 2 * photos(batch, height + 2, width + 3) - 1
    return {"first": x[..., :height, :width].copy(), "second": x[..., 2:, 3:].copy()}


def only(make):
    return lambda *sizes: {"x": make(*sizes)}


def exported(name, *inputs):
    return {f"{name}-{exporter}": inputs for exporter in ("old", "new")}


# For each file, the function that makes its inputs, and then that function's arguments for each run.
MODELS = {
    "ocr_detector": (only(page), (96, 160), (160, 320)),
    "ocr_recogniser": (only(page), (48, 160), (48, 328)),
    "minilm": (typed_sentences, (1, 7), (3, 40)),
    "minilm_int8": (typed_sentences, (1, 7), (3, 40)),
    "minilm_optimised": (typed_sentences, (1, 7), (3, 40)),
    "silero": (speech_frame, (1, 576, 16000), (3, 288, 8000)),
    "piper": (phonemes, (9,), (24,)),
    "resnet18_int8": (only(photos), (1, 224, 224), (2, 96, 130)),
    **exported("resnet18", only(photos), (1, 224, 224), (2, 96, 130)),
    **exported("vit", only(photos), (1, 224, 224), (2, 224, 224)),
    **exported("dinov2", only(photos), (1, 224, 224), (2, 70, 98)),
    **exported("swin", only(photos), (1, 224, 224), (2, 224, 224)),
    **exported("deeplabv3", only(photos), (1, 200, 260), (2, 97, 65)),
    "ssdlite-old": (only(photos), (1, 240, 320), (1, 333, 250)),  # The new exporter refuses it.
    **exported("esrgan", only(photos), (1, 16, 24), (2, 13, 9)),
    **exported("raft", frames, (1, 128, 160), (2, 144, 128)),
    **exported("r3d", only(noise), (1, 3, 8, 56, 56), (2, 3, 5, 33, 40)),
    **exported("wav2vec2", only(voice), (1, 8000), (2, 3001)),
    **exported("whisper_encoder", only(noise), (1, 80, 3000), (2, 80, 3000)),
    **exported("whisper_decoder", whisper_step, (1, 4, 0), (2, 1, 9)),
    **exported("distilbert", sentences, (1, 7), (3, 40)),
    **exported("distilgpt2", gpt2_step, (1, 6, 0), (2, 1, 9)),
}


def inputs_for(name):
    make, *runs = MODELS[name]
    return [make(*sizes) for sizes in runs]


def file_of(name):
    """PyTorch is loaded only if the file is not there yet."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        import make_models

        make_models.make(name)
    return path
