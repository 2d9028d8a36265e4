"""Models from ONNX files."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sporkle import _arguments, _core
from sporkle._arguments import Array
from sporkle._conv import TuneResult
from sporkle._device import Device, Tensor, name_of, opened, unopened
from sporkle._stream import outputs_of, stream_options

Shapes: TypeAlias = Mapping[str, tuple[int, ...] | list[int] | Array]


@dataclass(frozen=True)
class ModelPort:
    """An input or an output, as the model declares it."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    """A free extent is its name, or None. The whole is None if even its length is free."""
    is_sequence: bool = False
    """Its value is a list of arrays or tensors."""
    is_optional: bool = False
    """Its value may be None."""


@dataclass(frozen=True)
class ModelStep:
    """One step of the fused graph."""

    name: str
    operation: str
    shape: tuple[int, ...]
    algorithm: str
    configuration: str = ""
    seconds: float = field(default=0, compare=False)
    """Predicted by `explain`, and measured by `benchmark`."""
    flop_count: float = 0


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


@dataclass(frozen=True, kw_only=True)
class ModelMeasurement:
    """A model's time on its device, with no transfers."""

    seconds: float
    error: float
    """The worst output's: the norm of its difference over the norm of what it should be."""
    passed: bool
    """Whether that is within the tolerance. If not, the times count for nothing."""
    flop_count: float
    byte_count: float
    """Of the inputs, the weights and the outputs."""
    parts: ModelExplanation


@dataclass(frozen=True)
class Tiling:
    """How a call is cut into tiles."""

    tile: tuple[int, int]
    """As the model gets it, with its overlap."""
    counts: tuple[int, int]
    is_exact: bool
    """Whether the result is that of the whole image. If not, the tiles are blended."""
    input_shapes: dict[str, tuple[int, ...]]
    """Of a tile, for each input that is cut."""
    output_shapes: dict[str, tuple[int, ...]]
    """Of the whole."""


def _tile_side(tile: int | str | None) -> int:
    """As C++'s TileOptions has it."""
    if tile is None:
        return 0
    if tile == "auto":
        return -1
    if isinstance(tile, str | bool) or (side := _arguments.integer(tile, "tile")) < 1:
        raise ValueError(f"tile must be 'auto' or a side in pixels; got {tile!r}")
    return side


def _ports(rows: "_core._Ports") -> tuple[ModelPort, ...]:
    def extents(shape: list[int], names: list[str]) -> tuple[int | str | None, ...]:
        return tuple(n if n >= 0 else name or None for n, name in zip(shape, names, strict=True))

    def as_numpy(dtype: str) -> np.dtype[Any]:
        return np.dtype("float32" if dtype == "bfloat16" else dtype)  # NumPy lacks it.

    return tuple(
        ModelPort(name, as_numpy(dtype), None if shape is None else extents(shape, names), *kind)
        for name, dtype, shape, names, *kind in rows
    )


def _explanation(fields: dict[str, Any]) -> ModelExplanation:
    steps = (ModelStep(name, what, tuple(n), *rest) for name, what, n, *rest in fields.pop("steps"))
    return ModelExplanation(steps=tuple(steps), **fields)


def _by_name(inputs: object) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"a model takes its inputs as a dict by name; got {type(inputs).__name__}")
    return {_arguments.text(name, "an input's name"): value for name, value in inputs.items()}


def _flattened(inputs: dict[str, Any], core: _core.Model) -> dict[str, Any]:
    """A sequence's items travel as "name[0]", "name[1]" and so on, and None does not travel."""
    if not any(value is None or isinstance(value, list | tuple) for value in inputs.values()):
        return inputs
    for name, *_, is_sequence, is_optional in core.inputs():
        if name in inputs and is_optional and inputs[name] is None:
            del inputs[name]
        elif is_sequence and isinstance(inputs.get(name), list | tuple):
            inputs |= {f"{name}[{n}]": item for n, item in enumerate(inputs.pop(name))}
    return inputs


def _gathered(found: Mapping[str, Any], core: _core.Model) -> dict[str, Any]:
    """The reverse, for outputs, which it puts in the model's order."""

    def items(name: str) -> list[Any]:
        names = (f"{name}[{n}]" for n in itertools.count())
        return [found[each] for each in itertools.takewhile(found.__contains__, names)]

    return {
        name: (items(name) or (None if is_optional else [])) if is_sequence else found.get(name)
        for name, _, _, _, is_sequence, is_optional in core.outputs()
    }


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

    @property
    def metadata(self) -> dict[str, str]:
        """The file's metadata_props."""
        pairs = self._opened().metadata()
        return {key.decode(errors="replace"): text.decode(errors="replace") for key, text in pairs}

    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None = None,
        *,
        tile: int | str | None = None,
    ) -> dict[str, Any]:
        """The outputs by name, in the model's order or in that of `outputs`.

        Args:
            inputs: Arrays are converted to the model's dtypes, and give NumPy arrays. If any input
                is a Tensor, the outputs are Tensors, and the call does not wait for them.
            outputs: Computes only what these need.
            tile: Runs an image-to-image model on arrays in tiles: "auto", or their longest side. It
                warns if the result is approximate. Without it, only an image that would not fit is
                tiled, and only if the result is the same.
        """
        if isinstance(outputs, Mapping) and not isinstance(inputs, Mapping):
            raise TypeError("the inputs come first: run(inputs, outputs)")
        core = self._with(outputs)
        given = _flattened(_by_name(inputs), core)
        tensors = {name: each._handle for name, each in given.items() if isinstance(each, Tensor)}
        if not tensors:
            return _gathered(core.run(_arrays(given), _tile_side(tile)), core)
        if tile is not None:
            raise TypeError("tiles are cut from arrays on the host; got a Tensor")
        arrays = _arrays({name: each for name, each in given.items() if name not in tensors})
        found = core.run_tensors(tensors, arrays)
        return _gathered({name: Tensor._of(each) for name, each in found.items()}, core)

    def _with(self, outputs: Iterable[str] | None) -> _core.Model:
        if outputs is None:
            return self._opened()
        names = [outputs] if isinstance(outputs, str) else outputs
        distinct = dict.fromkeys(_arguments.text(name, "an output's name") for name in names)
        return self._opened().with_outputs([*distinct])

    def tiling(
        self,
        shapes: Shapes,
        outputs: Iterable[str] | None = None,
        *,
        tile: int | str | None = None,
    ) -> Tiling | None:
        """How `run` would cut such inputs, which are as for `tune`. None if it would not."""
        found = self._with(outputs).tiling(*_shapes(shapes), _tile_side(tile))
        if found is None:
            return None
        side, counts, is_exact, *ports = found
        given, made = ({name: tuple(shape) for name, shape in each.items()} for each in ports)
        return Tiling(side, counts, is_exact, given, made)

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
        return _explanation(self._opened().explain(*_shapes(shapes)))

    def benchmark(
        self,
        shapes: Shapes | None = None,
        *,
        expected: Mapping[str, ArrayLike] | None = None,
        seconds: float = 0.25,
    ) -> ModelMeasurement:
        """Times the whole and each step, and checks what the timed runs wrote.

        Args:
            shapes: The inputs, as for `tune`. A shape stands for random data.
            expected: Every output, by name. Else they come from the unfused graph on the CPU.
            seconds: About how long to sample for.
        """
        outputs = _arrays(_by_name({} if expected is None else expected))
        budget = _arguments.real(seconds, "seconds")
        fields = self._opened().benchmark(*_shapes(shapes), outputs, budget)
        return ModelMeasurement(parts=_explanation(fields.pop("parts")), **fields)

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
