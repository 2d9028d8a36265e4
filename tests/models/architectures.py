"""Networks that no library of PyTorch's ships, written out."""

import torch
from torch import nn
from torch.nn.functional import interpolate, leaky_relu


def convolution(inputs, outputs):
    """Its weights keep the size of a signal, so that every layer shows in the output."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.kaiming_normal_(layer.weight, 0.2)
    return layer


class DenseBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(convolution(64 + 32 * n, 32) for n in range(4))
        self.last = convolution(192, 64)

    def forward(self, x):
        features = [x]
        for layer in self.layers:
            features.append(leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(features, 1))


class Esrgan(nn.Module):
    """Wang and others' generator, which enlarges four times. They published it with 23 groups."""

    def __init__(self, groups=23):
        super().__init__()
        self.first = convolution(3, 64)
        self.groups = nn.ModuleList(
            nn.Sequential(DenseBlock(), DenseBlock(), DenseBlock()) for _ in range(groups)
        )
        self.trunk, self.fine, self.last = (convolution(64, n) for n in (64, 64, 3))
        self.enlarging = nn.ModuleList(convolution(64, 64) for _ in range(2))
        self.trunk.weight.data /= 1.4**groups  # About as much as the groups gain.

    def forward(self, x):
        x = deep = self.first(x)
        for group in self.groups:
            deep = deep + 0.2 * group(deep)
        x = x + self.trunk(deep)
        for layer in self.enlarging:
            x = leaky_relu(layer(interpolate(x, scale_factor=2)), 0.2)
        return self.last(leaky_relu(self.fine(x), 0.2))
