"""Two-dimensional convolution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sporkle import _arguments, _core
from sporkle._arguments import Array, Integers
from sporkle._device import Device, Tensor, core_tensor, name_of, opened, require_beside, unopened
from sporkle._stream import results_of, stream_options


@dataclass(frozen=True, kw_only=True)
class TuneResult:
    """The fastest way found to run a job."""

    algorithm: str
    configuration: str
    seconds: float
    """Per run. Zero if nothing was measured."""
    complete: bool
    """If not, tuning again goes on from here."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """How a job would be run."""

    device: str
    algorithm: str
    configuration: str
    tuned: bool
    """Whether the choice was measured, and not predicted."""
    reason: str


def _plain_options(
    stride: Integers,
    padding: Integers | str,
    dilation: Integers,
    groups: int,
    activation: str | None,
    layout: str,
    precision: str,
) -> dict[str, Any]:
    """Conv2d's own arguments again, as built-in values."""
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid' or integers; got {padding!r}")
    if not isinstance(padding, str):
        padding = _arguments.repeated(padding, "padding", (1, 2, 4))
    return {
        "stride": _arguments.repeated(stride, "stride", (1, 2)),
        "padding": padding,
        "dilation": _arguments.repeated(dilation, "dilation", (1, 2)),
        "groups": _arguments.integer(groups, "groups"),
        "activation": _arguments.activation_name(activation),
        "layout": _arguments.text(layout, "layout"),
        "precision": _arguments.text(precision, "precision"),
    }


def _core_options(plain: dict[str, Any]) -> _core.Conv2dOptions:
    padding = {"same": None, "valid": (0, 0, 0, 0)}.get(plain["padding"], plain["padding"])
    return _core.Conv2dOptions(**plain | {"padding": padding})


class Conv2d:
    """A convolution whose weights are copied to a device once. Its arguments are `conv2d`'s.

    The first call with each input shape plans and compiles; later ones replay the plan. It pickles
    as its weights, its options and its device's name, and opens that device when it is next used.
    """

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: Integers = 1,
        padding: Integers | str = 0,
        dilation: Integers = 1,
        groups: int = 1,
        activation: str | None = None,
        layout: str = "nchw",
        precision: str = "strict",
        device: Device | str = "auto",
    ) -> None:
        self._options = _plain_options(
            stride, padding, dilation, groups, activation, layout, precision
        )
        self._device = unopened(device)
        self._content: _core.Conv2d | tuple[Array, Array | None] = (
            _arguments.array(weight, "weight"),
            _arguments.array_if_any(bias, "bias"),
        )
        self._opened()

    def _opened(self) -> _core.Conv2d:
        content = self._content
        if isinstance(content, tuple):
            content = self._content = _core.Conv2d(
                opened(self._device), *content, _core_options(self._options)
            )
        return content

    @property
    def device(self) -> Device:
        return Device(self._device)

    @overload
    def __call__(
        self, input: Tensor, residual: Tensor | None = None, *, out: Tensor | None = None
    ) -> Tensor: ...
    @overload
    def __call__(
        self, input: ArrayLike, residual: ArrayLike | None = None, *, out: Array | None = None
    ) -> Array: ...
    def __call__(
        self,
        input: ArrayLike,
        residual: ArrayLike | None = None,
        *,
        out: Array | Tensor | None = None,
    ) -> Array | Tensor:
        """`activation(conv(input) + bias + residual)`, written to `out` if that is given.

        A Tensor gives a Tensor, without waiting for it. Anything else gives a NumPy array. A
        float32 `out` has a float64 input computed in float32.
        """
        core = self._opened()
        if isinstance(input, Tensor):
            skip = None if residual is None else core_tensor(residual, "residual")
            if out is None:
                return Tensor._of(core.run_tensors(input._handle, skip))
            core.run_tensors_into(core_tensor(out, "out"), input._handle, skip)
            return out
        values = _arguments.array(input, "input")
        added = None if residual is None else _arguments.array(residual, "residual")
        if out is None:
            return core.run(values, added)
        dtype = values.dtype if values.dtype.kind == "f" else np.float32
        if dtype == np.float64 and getattr(out, "dtype", None) == np.float32:
            dtype = np.float32
        core.run_into(
            _arguments.output(out, tuple(core.output_shape(values.shape)), dtype), values, added
        )
        return out

    def output_shape(self, shape: Integers) -> tuple[int, ...]:
        """For an input of this shape."""
        return tuple(self._opened().output_shape(_arguments.integers(shape, "shape")))

    def tune(
        self, shape: Integers, dtype: DTypeLike = np.float32, *, seconds: float = 60
    ) -> TuneResult:
        """Measures the ways of running such an input, and remembers the fastest on disk.

        Running out of `seconds`, or Ctrl-C, keeps what has been found.
        """
        job = _arguments.integers(shape, "shape"), _arguments.dtype_name(dtype)
        return TuneResult(**self._opened().tune(*job, _arguments.real(seconds, "seconds")))

    def explain(self, shape: Integers, dtype: DTypeLike = np.float32) -> Explanation:
        """How a host array of this shape and dtype would be run, and why."""
        job = _arguments.integers(shape, "shape"), _arguments.dtype_name(dtype)
        return Explanation(**self._opened().explain(*job))

    def stream(
        self, batches: Iterable[ArrayLike], *, devices: Iterable[Device | str] = (), depth: int = 0
    ) -> Iterator[Array]:
        """Yields each batch's result in order, with transfers and computing overlapped.

        It copies a batch as it takes it, and runs a few ahead. If `batches` raises, or one is
        refused, the earlier results are yielded first. `devices` share the batches by their speed,
        in place of the convolution's own. `depth` fixes how many each has under way.
        """
        stream = self._opened().stream(*stream_options(devices, depth))
        return results_of(stream, iter(batches))

    def __getstate__(self) -> dict[str, Any]:
        content = self._content
        weight, bias = (
            content if isinstance(content, tuple) else (content.weights(), content.bias())
        )
        own = {"weight": weight, "bias": bias, "options": self._options, "device": self._device}
        added = vars(self).keys() - {"_content", "_options", "_device"}  # By a subclass, say.
        return own | {"attributes": {name: vars(self)[name] for name in added}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._content = (
            _arguments.array(state["weight"], "weight"),
            _arguments.array_if_any(state["bias"], "bias"),
        )
        self._options = state["options"]
        self._device = state["device"]
        vars(self).update(state.get("attributes", {}))

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"<sporkle.Conv2d {options}, on {name_of(self._device)}>"


@overload
def conv2d(
    input: Tensor,
    weight: ArrayLike,
    bias: ArrayLike | None = ...,
    stride: Integers = ...,
    padding: Integers | str = ...,
    dilation: Integers = ...,
    groups: int = ...,
    activation: str | None = ...,
    layout: str = ...,
    precision: str = ...,
    device: Device | str = ...,
) -> Tensor: ...
@overload
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = ...,
    stride: Integers = ...,
    padding: Integers | str = ...,
    dilation: Integers = ...,
    groups: int = ...,
    activation: str | None = ...,
    layout: str = ...,
    precision: str = ...,
    device: Device | str = ...,
) -> Array: ...
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Integers = 1,
    padding: Integers | str = 0,
    dilation: Integers = 1,
    groups: int = 1,
    activation: str | None = None,
    layout: str = "nchw",
    precision: str = "strict",
    device: Device | str = "auto",
) -> Array | Tensor:
    """One convolution, as `torch.nn.functional.conv2d`. To use the weights again, keep a Conv2d.

    Args:
        input: [N, C, H, W], or one image without N. Any array in host memory, or a Tensor.
        weight: [K, C / groups, R, S], in either layout.
        bias: [K].
        stride: A number, or (height, width).
        padding: Likewise; or (top, left, bottom, right), "valid" or "same".
        dilation: A number, or (height, width).
        groups: How many groups the channels fall into.
        activation: "relu", "relu6", "leaky[:SLOPE]", "sigmoid", "silu", "tanh", "gelu" or
            "hardswish", applied last.
        layout: "nchw" or "nhwc", of the input and the result.
        precision: "strict", or "fast", which may trade some accuracy for speed.
        device: "auto" picks the one that would finish first.

    Returns:
        float16 or float64 if the input is, and otherwise float32. A Tensor if the input is one,
        and otherwise a NumPy array.
    """
    options = _plain_options(stride, padding, dilation, groups, activation, layout, precision)
    if isinstance(input, Tensor):
        require_beside(input, device)
        return Conv2d(weight, bias, **options, device=input.device)(input)
    operands = (
        _arguments.array(input, "input"),
        _arguments.array(weight, "weight"),
        _arguments.array_if_any(bias, "bias"),
    )
    return _core.conv2d(opened(device), *operands, _core_options(options))
