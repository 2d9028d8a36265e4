"""Convolutional networks, from ONNX files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sporkle import _arguments, _core
from sporkle._arguments import Array
from sporkle._conv import TuneResult
from sporkle._device import Device, Tensor, core_tensor, name_of, opened, unopened
from sporkle._stream import outputs_of, stream_options

Shapes: TypeAlias = Mapping[str, tuple[int, ...] | list[int] | Array]


@dataclass(frozen=True)
class ModelPort:
    """An input or an output, as the model declares it."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    """A free extent is its name, or None. The whole is None if even its length is free."""


@dataclass(frozen=True)
class ModelStep:
    """One step of the fused graph."""

    name: str
    operation: str
    shape: tuple[int, ...]
    algorithm: str


@dataclass(frozen=True, kw_only=True)
class ModelExplanation:
    """How a model would be run."""

    device: str
    steps: tuple[ModelStep, ...]
    activation_bytes: int
    """The buffers for the tensors between the steps."""
    live_bytes: int
    """The most of those tensors that are needed at once."""
    scratch_bytes: int


def _ports(rows: Iterable[tuple[str, str, list[int] | None, list[str]]]) -> tuple[ModelPort, ...]:
    def extents(shape: list[int], names: list[str]) -> tuple[int | str | None, ...]:
        return tuple(n if n >= 0 else name or None for n, name in zip(shape, names, strict=True))

    def as_numpy(dtype: str) -> np.dtype[Any]:
        return np.dtype("float32" if dtype == "bfloat16" else dtype)  # NumPy lacks it.

    return tuple(
        ModelPort(name, as_numpy(dtype), None if shape is None else extents(shape, names))
        for name, dtype, shape, names in rows
    )


def _by_name(inputs: object) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"a model takes its inputs as a dict by name; got {type(inputs).__name__}")
    return {_arguments.text(name, "an input's name"): value for name, value in inputs.items()}


def _arrays(inputs: Mapping[str, object]) -> dict[str, Array]:
    return {name: _arguments.array(value, f"the input {name!r}") for name, value in inputs.items()}


def _shapes(inputs: Shapes | None) -> tuple[dict[str, tuple[int, ...]], dict[str, Array]]:
    given = _by_name({} if inputs is None else inputs)
    shapes = {
        name: _arguments.integers(value, f"the shape of {name!r}")
        for name, value in given.items()
        if isinstance(value, tuple | list)
    }
    return shapes, _arrays({name: given[name] for name in given.keys() - shapes.keys()})


class Model:
    """A network, from `load`.

    The first call with each set of input shapes plans and compiles; later ones replay the plan. It
    pickles with its weights, and opens its device when it is next used.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        device: Device | str = "auto",
        *,
        precision: str = "strict",
        dtype: DTypeLike | None = None,
        skip_passes: Iterable[str] = (),
    ) -> None:
        passes = [skip_passes] if isinstance(skip_passes, str) else skip_passes
        self._device = unopened(device)
        self._options = (
            _arguments.text(precision, "precision"),
            None if dtype is None else _arguments.dtype_name(dtype),
            [_arguments.text(name, "a pass") for name in passes],
        )
        self._content: _core.Model | tuple[bytes, dict[str, bytes]] = (
            (source, {})
            if isinstance(source, bytes)
            else _core.Model.load(
                opened(device), os.fsencode(source), _core.ModelOptions(*self._options)
            )
        )
        self._opened()

    def _opened(self) -> _core.Model:
        content = self._content
        if isinstance(content, tuple):
            content = self._content = _core.Model.from_source(
                opened(self._device), *content, _core.ModelOptions(*self._options)
            )
        return content

    @property
    def device(self) -> Device:
        return Device(self._device)

    @property
    def inputs(self) -> tuple[ModelPort, ...]:
        return _ports(self._opened().inputs())

    @property
    def outputs(self) -> tuple[ModelPort, ...]:
        return _ports(self._opened().outputs())

    def _names(self) -> list[str]:
        return [name for name, *_ in self._opened().outputs()]

    def run(self, inputs: Mapping[str, object]) -> dict[str, Any]:
        """The outputs by name, in the model's order.

        Tensors give Tensors, without waiting for them. Anything else is converted to the model's
        dtypes, and gives NumPy arrays.
        """
        given = _by_name(inputs)
        if not any(isinstance(value, Tensor) for value in given.values()):
            arrays = self._opened().run(_arrays(given))
            return {name: arrays[name] for name in self._names()}
        tensors = self._opened().run_tensors(
            {name: core_tensor(value, f"the input {name!r}") for name, value in given.items()}
        )
        return {name: Tensor._of(tensors[name]) for name in self._names()}

    def stream(
        self,
        batches: Iterable[ArrayLike],
        fixed: Mapping[str, ArrayLike] | None = None,
        *,
        devices: Iterable[Device | str] = (),
        depth: int = 0,
    ) -> Iterator[dict[str, Array]]:
        """As `Conv2d.stream`. A batch is the one input that `fixed` leaves out."""
        stream = self._opened().stream(
            _arrays(_by_name(fixed or {})), *stream_options(devices, depth)
        )
        names = self._names()
        return (dict(zip(names, each, strict=True)) for each in outputs_of(stream, iter(batches)))

    def tune(self, shapes: Shapes | None = None, *, seconds: float = 60) -> TuneResult:
        """As `Conv2d.tune`, for all its convolutions; the result has their total time.

        An input is its shape, as a tuple or a list, or else a NumPy array, and may be left out if the model fixes its shape.
        """
        budget = _arguments.real(seconds, "seconds")
        return TuneResult(**self._opened().tune(*_shapes(shapes), budget))

    def explain(self, shapes: Shapes | None = None) -> ModelExplanation:
        """The fused graph for such inputs, which are as for `tune`."""
        fields = self._opened().explain(*_shapes(shapes))
        steps = (ModelStep(name, what, tuple(n), how) for name, what, n, how in fields.pop("steps"))
        return ModelExplanation(steps=tuple(steps), **fields)

    def __getstate__(self) -> dict[str, Any]:
        content = self._content
        return vars(self) | {
            "_content": content if isinstance(content, tuple) else content.source()
        }

    def __repr__(self) -> str:
        inputs = ", ".join(port.name for port in self.inputs)
        return (
            f"<sporkle.Model ({inputs}) -> ({', '.join(self._names())}) on {name_of(self._device)}>"
        )


def load(
    source: str | os.PathLike[str] | bytes,
    device: Device | str = "auto",
    *,
    precision: str = "strict",
    dtype: DTypeLike | None = None,
    skip_passes: Iterable[str] = (),
) -> Model:
    """Loads an ONNX model. A ValueError lists all that it has and Sporkle lacks.

    Args:
        source: Its path, or its file's bytes.
        device: "auto" picks the one that would finish first.
        precision: "strict", or "fast", which may trade some accuracy for speed.
        dtype: Stores its weights and activations as float16 or float32, whichever it has.
        skip_passes: Passes to leave out, by name, for finding a fault.
    """
    return Model(source, device, precision=precision, dtype=dtype, skip_passes=skip_passes)
