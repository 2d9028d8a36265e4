"""Devices, and the tensors that live on them."""

import os
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sporkle import _arguments, _core
from sporkle._arguments import Array, Integers

# Devices with one count of threads share a context, made on first use. A forked child makes its own.
_contexts: dict[int | None, _core.Context] = {}
_opened: dict[tuple[str, int | None], _core.Device] = {}
os.register_at_fork(after_in_child=_contexts.clear)
os.register_at_fork(after_in_child=_opened.clear)


def _context(threads: int | None = None) -> _core.Context:
    if threads is not None and threads == opened("cpu").threads():
        threads = None
    return _contexts.get(threads) or _contexts.setdefault(threads, _core.Context(threads or 0))


def name_of(device: "Device | str") -> str:
    if isinstance(device, Device):
        return device._name
    if not isinstance(device, str):
        raise TypeError(f"device must be a sporkle.Device or a name, such as 'cpu'; got {device!r}")
    return device


def _threads_of(device: "Device | str") -> int | None:
    return device._threads if isinstance(device, Device) else None


def unopened(device: "Device | str") -> "Device | str":
    """What an operator keeps, and pickles, to open its device when it is next used."""
    return name_of(device) if _threads_of(device) is None else device


def opened(device: "Device | str") -> _core.Device:
    key = name, threads = name_of(device), _threads_of(device)
    return _opened.get(key) or _opened.setdefault(key, _context(threads).device(name))


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What is known about a device without opening it."""

    id: str
    """The name that opens it, such as "cpu" or "vulkan:0"."""
    name: str
    kind: str
    """As `sporkle devices` prints it."""
    driver: str
    memory_bytes: int
    """Zero if the driver does not say."""


def devices() -> list[DeviceInfo]:
    """The devices that can be opened. `sporkle devices` says why others cannot."""
    return [DeviceInfo(**fields) for fields in _context().devices()]


class Device:
    """An open "auto", "cpu", "vulkan[:N]", "opengl[:N]" or "amd[:N]", or else ValueError.

    `threads` is the count of CPU threads. Devices with different counts do not take each other's
    tensors. Opening a device again is free, and gives an equal object. It pickles as its arguments.
    """

    __slots__ = ("__weakref__", "_name", "_threads")

    def __init__(self, name: "Device | str" = "auto", *, threads: int | None = None) -> None:
        self._name: str = name_of(name)
        self._threads: int | None = _threads_of(name)
        if threads is not None:
            self._threads = _arguments.integer(threads, "threads", 32)
            if self._threads < 1:
                raise ValueError(f"threads must be 1 or more; got {threads}")
        opened(self)

    @property
    def threads(self) -> int:
        """The CPU threads that it computes and copies with."""
        return opened(self).threads()

    @property
    def info(self) -> DeviceInfo:
        """For "auto", of the device that its tensors are on."""
        return DeviceInfo(**opened(self).info())

    def tensor(self, values: ArrayLike, dtype: DTypeLike | None = None) -> "Tensor":
        """Copies `values` to the device. Operators take only float32 and float16 tensors."""
        source = _arguments.array(values, "values")
        if dtype is None:
            return Tensor._of(opened(self).tensor(source))
        tensor = self.empty(source.shape, dtype)
        tensor.write(source)
        return tensor

    def empty(self, shape: Integers, dtype: DTypeLike = np.float32) -> "Tensor":
        """A tensor of zeros."""
        extents = _arguments.integers(shape, "shape")
        return Tensor._of(opened(self).empty(extents, _arguments.dtype_name(dtype)))

    def synchronize(self) -> None:
        """Waits for all the work asked for so far."""
        opened(self).synchronize()

    def _identity(self) -> tuple[str, int]:
        return self._name if self._name == "auto" else self.info.id, self.threads

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self._name, "threads": self._threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Nothing is opened yet: a pool's worker that fails to unpickle its task leaves it hanging.
        self._name, self._threads = state["name"], state.get("threads")

    def __repr__(self) -> str:
        threads = "" if self._threads is None else f", threads={self._threads}"
        return f"sporkle.Device({self._name!r}{threads})"


class Tensor:
    """A dense array on a device, from `Device.tensor`, `Device.empty` or an operator.

    An operator may return one before it is computed. Passing it on or reading it needs no waiting.
    """

    __slots__ = ("__weakref__", "_handle")
    _handle: _core.Tensor

    def __init__(self, *_: object) -> None:
        raise TypeError("a tensor is made by a device: sporkle.Device(name).tensor(values)")

    @staticmethod
    def _of(core: "_core.Tensor") -> "Tensor":
        tensor = object.__new__(Tensor)
        tensor._handle = core
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._handle.dtype())

    @property
    def device(self) -> Device:
        threads = self._handle.threads()
        return Device(self._handle.device(), threads=threads if threads in _contexts else None)

    @property
    def T(self) -> "Reversed":
        """For a Kernel: the same memory with its axes reversed, which is Fortran's own order."""
        return Reversed(self)

    def ready(self) -> bool:
        """Whether it has been computed."""
        return self._handle.ready()

    def wait(self) -> None:
        """Waits until it has been computed."""
        self._handle.wait()

    def numpy(self) -> Array:
        """Waits, and copies the elements to the host."""
        return self._handle.read()

    def write(self, values: ArrayLike) -> None:
        """Replaces the elements. A float tensor takes any dtype, and any other only its own."""
        self._handle.write(_arguments.array(values, "values"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is on a device, and cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensor stays on its device; pickle or copy its numpy()")

    def __repr__(self) -> str:
        return f"<sporkle.Tensor {self.dtype} {self.shape} on {self._handle.device()}>"


@dataclass(frozen=True)
class Reversed:
    """What `Tensor.T` gives. Only a Kernel takes it."""

    T: Tensor


def core_tensor(value: object, name: str) -> _core.Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a sporkle.Tensor here; got {type(value).__name__}")
    return value._handle


def require_beside(tensor: Tensor, device: Device | str) -> None:
    """A call on a tensor runs where that is, so `device` may only agree."""
    if name_of(device) != "auto" and Device(device).info.id != tensor.device.info.id:
        raise ValueError(
            f"the tensor is on {tensor.device.info.id}, but device is {name_of(device)}"
        )
