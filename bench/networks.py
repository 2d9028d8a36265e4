"""A network of each family, with random weights, as PyTorch's two exporters write it."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn


def block(
    inputs: int, outputs: int, size: int, activation: nn.Module, stride: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation)


class UNet(nn.Module):
    """Ronneberger and others' network, with padding and batch norm."""

    def __init__(self) -> None:
        super().__init__()
        widths = [64, 128, 256, 512, 1024]

        def twice(inputs: int, outputs: int) -> nn.Module:
            first = block(inputs, outputs, 3, nn.ReLU())
            return nn.Sequential(first, block(outputs, outputs, 3, nn.ReLU()))

        self.down = nn.ModuleList(map(twice, [3, *widths], widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.ModuleList(twice(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for layer in list(self.down)[1:]:
            skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for widen, layer in zip(self.widen, self.up, strict=True):
            x = layer(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


class Detector(nn.Module):
    """In YOLO's style: split stages, pyramid pooling, a top-down neck, and boxes decoded on a grid."""

    BINS, CLASSES = 8, 20

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 128, 256]
        self.down = nn.ModuleList(
            block(a, b, 3, nn.SiLU(), 2) for a, b in zip([3, *widths], widths, strict=False)
        )
        self.inner = nn.ModuleList(block(n // 2, n // 2, 3, nn.SiLU()) for n in widths)
        self.merge = nn.ModuleList(block(3 * n // 2, n, 1, nn.SiLU()) for n in widths)
        self.pyramid = block(4 * 256, 256, 1, nn.SiLU())
        self.neck = block(256 + 128, 128, 3, nn.LeakyReLU(0.1))
        self.heads = nn.ModuleList(
            nn.Conv2d(n, 4 * self.BINS + self.CLASSES, 1) for n in (128, 256)
        )

    def decode(self, raw: Tensor, stride: int) -> Tensor:
        batch, _, height, width = raw.shape
        bins, classes = raw.flatten(2).split([4 * self.BINS, self.CLASSES], 1)
        weights = bins.view(batch, 4, self.BINS, -1).transpose(2, 3).softmax(3)
        near, far = (weights @ torch.arange(self.BINS, dtype=raw.dtype)).chunk(2, 1)
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        centres = torch.stack([columns, rows]).view(1, 2, -1).to(raw.dtype) + 0.5
        return torch.cat(
            [(centres - near) * stride, (centres + far) * stride, classes.sigmoid()], 1
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        stages = []
        for down, inner, merge in zip(self.down, self.inner, self.merge, strict=True):
            kept, worked = down(x).chunk(2, 1)
            x = merge(torch.cat([kept, worked, worked + inner(worked)], 1))
            stages.append(x)
        pooled = [x]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pooled, 1))
        fine = self.neck(
            torch.cat([nn.functional.interpolate(coarse, scale_factor=2), stages[-2]], 1)
        )
        found = torch.cat(
            [self.decode(self.heads[0](fine), 16), self.decode(self.heads[1](coarse), 32)], 2
        )
        return found[:, :4], found[:, 4:]


class Upscaler(nn.Module):
    """Sub-pixel super-resolution, as a residual over bicubic."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 32, 5, padding=2, padding_mode="reflect"),
            nn.PReLU(32),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.InstanceNorm2d(32, affine=True),
            nn.Tanh(),
            nn.Conv2d(32, 27, 3, padding=1),
            nn.PixelShuffle(3),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + nn.functional.interpolate(x, scale_factor=3, mode="bicubic")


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
