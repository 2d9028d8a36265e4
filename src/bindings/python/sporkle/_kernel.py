"""Users' own kernels: in Fortran for every device, or in GLSL for a GPU."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sporkle import _arguments, _core
from sporkle._arguments import Array, Integers
from sporkle._conv import TuneResult
from sporkle._device import Device, Reversed, Tensor, core_tensor, name_of, opened, unopened
from sporkle._stream import results_of, stream_options


@dataclass(frozen=True)
class KernelArgument:
    """One of a kernel's dummy arguments."""

    name: str
    dtype: np.dtype[Any]
    rank: int
    """Zero for a scalar, and for every argument of an elemental kernel."""
    intent: str
    """One of "in", "out" and "inout"."""


class Kernel:
    """A subroutine of a Fortran file, which is read once, here.

    A subscript that is out of bounds, or an element that two iterations update, raises ValueError
    with its line: from the call or, if that is on tensors, from the device's next wait.
    `checked=False` leaves those checks out. A kernel pickles with its source, and opens its device
    when it is next used.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str,
        device: Device | str = "auto",
        *,
        checked: bool = True,
    ) -> None:
        self._file = os.fsencode(path).decode(errors="replace")
        self._source = Path(path).read_bytes()
        self._name = _arguments.text(name, "name")
        self._device = unopened(device)
        self._checked = bool(checked)
        self._loaded: tuple[_core.Kernel, tuple[KernelArgument, ...]] | None = None
        self._load()

    def _load(self) -> tuple[_core.Kernel, tuple[KernelArgument, ...]]:
        if self._loaded is None:
            core = _core.Kernel(
                opened(self._device), self._source, self._name, self._checked, self._file
            )
            rows = core.signature()
            self._loaded = (
                core,
                tuple(
                    KernelArgument(name, np.dtype(dtype), rank, intent)
                    for name, dtype, rank, intent in rows
                ),
            )
        return self._loaded

    @property
    def arguments(self) -> tuple[KernelArgument, ...]:
        return self._load()[1]

    def _sort(
        self, given: Iterable[tuple[str, object]]
    ) -> tuple[list[tuple[str, Array, bool]], list[tuple[str, _core.Tensor, bool]]]:
        """Into host arrays, each in place or not; and tensors, each reversed or not."""
        written = {argument.name for argument in self.arguments if argument.intent != "in"}
        arrays, tensors = [], []
        for name, value in given:
            if isinstance(value, Tensor | Reversed):
                tensor = value.T if isinstance(value, Reversed) else value
                tensors.append((name, tensor._handle, tensor is not value))
            elif name.lower() in written and not isinstance(
                value, int | float | np.generic | list | tuple
            ):
                arrays.append((name, _arguments.writable(value, name), True))
            else:
                arrays.append((name, _arguments.array(value, name), False))
        return arrays, tensors

    def __call__(self, /, *positional: object, **named: object) -> dict[str, Any]:
        """Runs it, and returns all that it wrote, by name in lower case.

        An array of shape (m, n) is the kernel's a(m, n), whatever its strides. Arrays and tensors
        are written in place. An output whose shape follows from the rest may be left out, and so
        may an integer that is an array's extent. What is made anew is a Tensor if any argument is.
        """
        core, arguments = self._load()
        if len(positional) > len(arguments):
            raise TypeError(f"{self._name} takes {len(arguments)} arguments; got {len(positional)}")
        given = [
            *zip((argument.name for argument in arguments), positional, strict=False),
            *named.items(),
        ]
        made = core.call(*self._sort(given))
        values = {name.lower(): value for name, value in given}
        for name, value in made.items():
            values[name] = Tensor._of(value) if isinstance(value, _core.Tensor) else value
        return {each.name: values[each.name] for each in arguments if each.intent != "in"}

    def tune(self, arguments: Mapping[str, object], *, seconds: float = 60) -> TuneResult:
        """Measures local sizes on copies of the arguments, and remembers the fastest on disk."""
        return TuneResult(
            **self._load()[0].tune(
                *self._sort(arguments.items()), _arguments.real(seconds, "seconds")
            )
        )

    def stream(
        self,
        batches: Iterable[ArrayLike],
        fixed: Mapping[str, object] | None = None,
        *,
        devices: Iterable[Device | str] = (),
        depth: int = 0,
    ) -> Iterator[Array]:
        """As `Conv2d.stream`. A batch is the first intent(in) array that `fixed` leaves out, and
        its result the first such intent(out) argument."""
        stream = self._load()[0].stream(
            *self._sort((fixed or {}).items()), *stream_options(devices, depth)
        )
        return results_of(stream, iter(batches))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def __repr__(self) -> str:
        names = ", ".join(argument.name for argument in self.arguments)
        return f"<sporkle.Kernel {self._name}({names}) on {name_of(self._device)}>"


class Shader:
    """A GLSL compute shader, as it stands, that takes only storage buffers at bindings 0 to 7."""

    def __init__(self, path: str | os.PathLike[str], device: Device | str = "auto") -> None:
        self._handle = _core.Shader(opened(device), os.fsencode(path))

    def __call__(self, groups: Integers, /, *tensors: Tensor) -> None:
        """Runs so many workgroups along up to three axes. The tensors are bound in their order."""
        counts = _arguments.integers(groups, "groups")
        if not 1 <= len(counts) <= 3:
            raise ValueError(f"groups takes 1, 2 or 3 integers; got {groups!r}")
        self._handle.run((*counts, 1, 1)[:3], [core_tensor(each, "a buffer") for each in tensors])
