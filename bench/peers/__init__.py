"""Other libraries' convolutions, timed as docs/performance.md describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch

Layer = dict[str, Any]

# Microseconds, and what the timed runs wrote over NaNs, for each way that a peer has to run a layer.
Runs = Iterator[tuple[float, torch.Tensor]]


@dataclass(frozen=True)
class Window:
    """A layer's options, with each pair as height and width."""

    stride: list[int]
    pad: list[int]
    dilation: list[int]
    groups: int

    @staticmethod
    def of(layer: Layer) -> "Window":
        def pair(name: str, default: int) -> list[int]:
            value = layer.get(name, default)
            both = [value, value] if isinstance(value, int) else value
            if not isinstance(both, list) or len(both) != 2:
                raise SystemExit(f"{layer['name']}: the peers take one or two numbers for {name}")
            return both

        return Window(
            pair("stride", 1), pair("pad", 0), pair("dilation", 1), layer.get("groups", 1)
        )

    def convolve(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.conv2d(
            x, w, None, self.stride, self.pad, self.dilation, self.groups
        )


class Peer(Protocol):
    """A library, at one precision."""

    dtype: torch.dtype
    error_limit: float  # Only to catch a wrong or unwritten output.

    def describe(self) -> str: ...

    def runs(self, window: Window, x: torch.Tensor, w: torch.Tensor) -> Runs: ...
