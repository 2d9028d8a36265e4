"""Whole networks in PyTorch on CUDA, with channels last, replayed from a graph."""

import copy
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .cudnn import LAYOUTS, Outputs, time_graph


def fold_batch_norms(network: nn.Module) -> None:
    """Into the convolutions that come just before them, as an exporter does."""
    for parent in network.modules():
        children = [*parent.named_children()]
        for (first, conv), (second, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())


def moved(
    network: nn.Module,
    inputs: list[Tensor],
    place: str,
    dtype: torch.dtype,
    layout: torch.memory_format = torch.contiguous_format,
) -> tuple[nn.Module, list[Tensor]]:
    def move(x: Tensor) -> Tensor:
        x = x.to(place, dtype if x.is_floating_point() else x.dtype)
        return x.contiguous(memory_format=layout) if x.dim() == 4 and len(inputs) == 1 else x

    return copy.deepcopy(network).to(place, dtype, memory_format=layout), [*map(move, inputs)]


class PyTorch:
    """One way to run a network. Making it compiles and autotunes; `time` does the rest."""

    def __init__(
        self,
        network: nn.Module,
        inputs: list[Tensor],
        dtype: torch.dtype,
        *,
        compiles: bool = False,
        allows_tf32: bool = False,
    ) -> None:
        self.allows_tf32 = allows_tf32
        self.calls: list[Callable[[], Outputs]] = []
        network = copy.deepcopy(network)
        fold_batch_norms(network)
        for layout in [torch.channels_last] if compiles else LAYOUTS:
            self.add(*moved(network, inputs, "cuda", dtype, layout), compiles)

    def add(self, network: nn.Module, inputs: list[Tensor], compiles: bool) -> None:
        if compiles:
            torch.backends.cudnn.benchmark = True
            network = torch.compile(network, dynamic=False, options={"freezing": True})
            with torch.no_grad():
                network(*inputs)
        self.calls.append(lambda: network(*inputs))

    def time(self) -> tuple[float, Outputs]:
        """In the better layout: microseconds, and what the timed runs wrote over NaNs."""
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = self.allows_tf32
        with torch.no_grad():
            return min(map(time_graph, self.calls), key=lambda run: run[0])
