"""Networks that no library of PyTorch's ships, written out."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu, scaled_dot_product_attention
from torchvision.models.swin_transformer import SwinTransformerBlock
from torchvision.ops import Permute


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


def decode(raw: Tensor, bins: int, stride: int) -> Tensor:
    """Each cell's box, from the distributions of its four sides, and then its scores."""
    batch, channels, height, width = raw.shape
    sides, classes = raw.flatten(2).split([4 * bins, int(channels) - 4 * bins], 1)
    weights = sides.view(batch, 4, bins, -1).transpose(2, 3).softmax(3)
    near, far = (weights @ torch.arange(bins, dtype=raw.dtype, device=raw.device)).chunk(2, 1)
    axes = (torch.arange(size, device=raw.device) for size in (height, width))
    rows, columns = torch.meshgrid(*axes, indexing="ij")
    centres = torch.stack([columns, rows]).view(1, 2, -1).to(raw.dtype) + 0.5
    return torch.cat([(centres - near) * stride, (centres + far) * stride, classes.sigmoid()], 1)


def pyramid_of(x: Tensor) -> Tensor:
    pooled = [x]
    for _ in range(3):
        pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
    return torch.cat(pooled, 1)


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

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        stages = []
        for down, inner, merge in zip(self.down, self.inner, self.merge, strict=True):
            kept, worked = down(x).chunk(2, 1)
            x = merge(torch.cat([kept, worked, worked + inner(worked)], 1))
            stages.append(x)
        coarse = self.pyramid(pyramid_of(x))
        fine = self.neck(torch.cat([interpolate(coarse, scale_factor=2), stages[-2]], 1))
        found = torch.cat(
            [
                decode(self.heads[0](fine), self.BINS, 16),
                decode(self.heads[1](coarse), self.BINS, 32),
            ],
            2,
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
        return self.body(x) + interpolate(x, scale_factor=3, mode="bicubic")


def convolution(inputs: int, outputs: int) -> nn.Module:
    """Its weights keep the size of a signal, so that every layer shows in the output."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.kaiming_normal_(layer.weight, 0.2)
    return layer


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(convolution(64 + 32 * n, 32) for n in range(4))
        self.last = convolution(192, 64)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self.layers:
            features.append(leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(features, 1))


class Esrgan(nn.Module):
    """Wang and others' generator, which enlarges four times. They published it with 23 groups."""

    def __init__(self, groups: int = 23) -> None:
        super().__init__()
        self.first = convolution(3, 64)
        self.groups = nn.ModuleList(
            nn.Sequential(DenseBlock(), DenseBlock(), DenseBlock()) for _ in range(groups)
        )
        self.trunk, self.fine, self.last = (convolution(64, n) for n in (64, 64, 3))
        self.enlarging = nn.ModuleList(convolution(64, 64) for _ in range(2))
        self.trunk.weight.data /= 1.4**groups  # About as much as the groups gain.

    def forward(self, x: Tensor) -> Tensor:
        x = deep = self.first(x)
        for group in self.groups:
            deep = deep + 0.2 * group(deep)
        x = x + self.trunk(deep)
        for layer in self.enlarging:
            x = leaky_relu(layer(interpolate(x, scale_factor=2)), 0.2)
        return self.last(leaky_relu(self.fine(x), 0.2))


def silu_block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return block(inputs, outputs, size, nn.SiLU(), stride)


class SplitStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every result is joined to the rest."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, *, adds: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.adds = adds
        self.first = silu_block(inputs, outputs, 1)
        self.inner = nn.ModuleList(
            nn.Sequential(silu_block(half, half), silu_block(half, half)) for _ in range(depth)
        )
        self.last = silu_block((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [*self.first(x).chunk(2, 1)]
        for layer in self.inner:
            parts.append(parts[-1] + layer(parts[-1]) if self.adds else layer(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """With the layers and the widths of YOLOv8's small model."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()
        self.stem = silu_block(3, 32, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(silu_block(n // 2, n, stride=2), SplitStage(n, n, depth, adds=True))
            for n, depth in [(64, 1), (128, 2), (256, 2), (512, 1)]
        )
        self.narrow, self.pyramid = silu_block(512, 256, 1), silu_block(1024, 512, 1)
        self.upward = nn.ModuleList(SplitStage(3 * n, n) for n in (256, 128))
        self.shrink = nn.ModuleList(silu_block(n, n, stride=2) for n in (128, 256))
        self.downward = nn.ModuleList(SplitStage(3 * n, 2 * n) for n in (128, 256))

        def heads(width: int, outputs: int) -> nn.Module:
            return nn.ModuleList(
                nn.Sequential(
                    silu_block(n, width), silu_block(width, width), nn.Conv2d(width, outputs, 1)
                )
                for n in (128, 256, 512)
            )

        self.boxes, self.scores = heads(64, 4 * self.BINS), heads(128, self.CLASSES)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x, skips = self.stem(x), []
        for stage in self.stages:
            skips.append(x := stage(x))
        coarse = [self.pyramid(pyramid_of(self.narrow(skips.pop())))]
        for layer in self.upward:
            enlarged = interpolate(coarse[-1], scale_factor=2)
            coarse.append(layer(torch.cat([enlarged, skips.pop()], 1)))
        levels = [coarse.pop()]
        for shrink, layer in zip(self.shrink, self.downward, strict=True):
            levels.append(layer(torch.cat([shrink(levels[-1]), coarse.pop()], 1)))
        decoded = [
            decode(torch.cat([self.boxes[n](level), self.scores[n](level)], 1), self.BINS, 8 << n)
            for n, level in enumerate(levels)
        ]
        found = torch.cat(decoded, 2)
        return found[:, :4], found[:, 4:]


def normed_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs, 1e-6), nn.SiLU(), convolution(inputs, outputs))


class NormedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            normed_convolution(inputs, outputs), normed_convolution(outputs, outputs)
        )
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.body(x)


class PixelAttention(nn.Module):
    """One head, over all the pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width, 1e-6)
        self.operands = nn.ModuleList(nn.Linear(width, width) for _ in "qkv")
        self.last = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.norm(x).flatten(2).transpose(1, 2)
        mixed = scaled_dot_product_attention(*(each(pixels)[:, None] for each in self.operands))
        return x + self.last(mixed[:, 0]).transpose(1, 2).reshape(x.shape)


def diffusion_decoder() -> nn.Module:
    """The half of Rombach and others' autoencoder that makes an image, 8 times its latents' size."""
    layers = [
        convolution(4, 512),
        NormedBlock(512, 512),
        PixelAttention(512),
        NormedBlock(512, 512),
    ]
    for level, (inputs, outputs) in enumerate(pairwise([512, 512, 512, 256, 128])):
        if level > 0:
            layers += [nn.Upsample(scale_factor=2), convolution(inputs, inputs)]
        layers += [NormedBlock(n, outputs) for n in (inputs, outputs, outputs)]
    return nn.Sequential(*layers, normed_convolution(128, 3))


class SwinIr(nn.Module):
    """Liang and others' network for classical super-resolution, which enlarges four times."""

    def __init__(self, width: int = 180) -> None:
        super().__init__()

        def group() -> nn.Module:
            layers = (
                SwinTransformerBlock(width, 6, [8, 8], [4 * (n % 2)] * 2, mlp_ratio=2)
                for n in range(6)
            )
            return nn.Sequential(*layers, Permute([0, 3, 1, 2]), nn.Conv2d(width, width, 3, 1, 1))

        self.first, self.trunk = convolution(3, width), convolution(width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.groups = nn.ModuleList(group() for _ in range(6))
        enlarging = (each for _ in range(2) for each in (convolution(64, 256), nn.PixelShuffle(2)))
        self.last = nn.Sequential(
            convolution(width, 64), nn.LeakyReLU(), *enlarging, convolution(64, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        pixels = self.norms[0](x.permute(0, 2, 3, 1))
        for group in self.groups:
            pixels = pixels + group(pixels).permute(0, 2, 3, 1)
        return self.last(x + self.trunk(self.norms[1](pixels).permute(0, 3, 1, 2)))
