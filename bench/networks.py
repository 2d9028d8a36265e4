"""A network of each family, with random weights, as PyTorch's two exporters write it."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

from architectures import Detector, UNet, Upscaler

# Each with the side of its usual image.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "resnet50": (torchvision.models.resnet50, 224),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, 224),
    "mobilenet_v3": (torchvision.models.mobilenet_v3_large, 224),
    "efficientnet_b0": (torchvision.models.efficientnet_b0, 224),
    "convnext_tiny": (lambda: torchvision.models.convnext_tiny(layer_scale=0.5), 224),
    "densenet121": (torchvision.models.densenet121, 224),
    "unet": (UNet, 256),
    "detector": (Detector, 320),
    "upscaler": (Upscaler, 128),
}


def settle(network: nn.Module, example: Tensor) -> None:
    """Shows its batch norms some data, so that values stay near 1, as they do once trained."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            norm.momentum = None
            nn.init.uniform_(norm.weight, 0.3, 0.7)
            nn.init.uniform_(norm.bias, 0.2, 0.8)
    with torch.no_grad():
        network.train()(example)


def build(name: str) -> nn.Module:
    torch.manual_seed(1)
    make, side = NETWORKS[name]
    network = make()
    settle(network, torch.randn(2, 3, side, side))
    return network.eval()


def export(network: nn.Module, side: int, path: Path, *, dynamo: bool, opset: int = 18) -> Path:
    """With a free batch and image size. Its input is named x."""
    example = torch.randn(2, 3, side, side, dtype=next(network.parameters()).dtype)
    free = {0: "batch", 2: "height", 3: "width"}
    sizes = {"dynamic_shapes": (free,)} if dynamo else {"dynamic_axes": {"x": free}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            path,
            input_names=["x"],
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            **sizes,
        )
    return path
