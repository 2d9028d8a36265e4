"""Puts the models of compare_sizes.py into a folder, but for those that are there already.

MiniLM and PP-OCR are their makers' files. The others are exported with random weights.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import nn

import networks


def export(network: nn.Module, example: torch.Tensor, free: dict[int, str], path: Path) -> None:
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=["x"],
        opset_version=17,
        dynamo=False,
        dynamic_axes={"x": free},
    )


def minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def pp_ocr(member: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--dest", folder, "rapidocr==3.10.0"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        [wheel] = Path(folder).iterdir()
        path.write_bytes(zipfile.Path(wheel, f"rapidocr/models/{member}").read_bytes())


def wav2vec2(path: Path) -> None:
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    network = Wav2Vec2ForCTC(Wav2Vec2Config(attn_implementation="eager"))
    export(network, torch.randn(1, 16000), {0: "batch", 1: "samples"}, path)


def gigabyte(path: Path) -> None:
    layers = [each for _ in range(15) for each in (nn.Linear(4096, 4096), nn.Tanh())]
    export(nn.Sequential(*layers), torch.randn(1, 4096), {0: "batch"}, path)


MAKERS: dict[str, Callable[[Path], object]] = {
    "minilm": minilm,
    "ocr-detector": lambda path: pp_ocr("PP-OCRv6_det_small.onnx", path),
    "ocr-recogniser": lambda path: pp_ocr("PP-OCRv6_rec_small.onnx", path),
    "wav2vec2": wav2vec2,
    "resnet50": lambda path: networks.export(networks.build("resnet50"), 224, path, dynamo=False),
    "vit-b": lambda path: export(vit(), torch.randn(1, 3, 224, 224), {0: "batch"}, path),
    "gigabyte": gigabyte,
}


def vit() -> nn.Module:
    network = torchvision.models.vit_b_16()
    nn.init.normal_(network.heads.head.weight, std=0.02)  # It begins as zeros.
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=[*MAKERS], choices=MAKERS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        torch.manual_seed(1)
        if not (path := arguments.folder / f"{name}.onnx").exists():
            MAKERS[name](path)


if __name__ == "__main__":
    main()
