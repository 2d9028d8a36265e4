"""From what users pass to what the core takes. Each refusal names its argument."""

import numbers
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

_DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()))  # noqa: SIM905
_DLPACK_HOST_MEMORY = (1, 3, 11)  # Plain, and pinned by CUDA or ROCm.


def array(values: object, name: str) -> Array:
    """A view of `values`, or a copy if it is byte-swapped or misaligned."""
    given = values if type(values) is np.ndarray else _imported(values, name)
    if given.dtype in _DTYPES and given.flags.aligned:
        return given
    if given.dtype.newbyteorder("=") not in _DTYPES:
        raise TypeError(
            f"{name} must be an array of booleans, integers or floats of up to 64 bits; "
            f"got {type(values).__name__} of dtype {given.dtype}"
        )
    return given.astype(given.dtype.newbyteorder("="))


def writable(values: object, name: str) -> Array:
    given = values if type(values) is np.ndarray else _imported(values, name)
    if hasattr(values, "is_neg") and hasattr(values, "detach"):
        # PyTorch. Older NumPy takes all that comes by DLPack to be read-only.
        if values.is_neg():
            raise ValueError(f"{name} is written, so it must have no pending negation")
        given = values.detach().numpy()
    if array(given, name) is not given or not given.flags.writeable:
        raise ValueError(f"{name} is written, so it must be writable, aligned and not byte-swapped")
    return given


def array_if_any(values: object, name: str) -> Array | None:
    return None if values is None else array(values, name)


def _imported(values: Any, name: str) -> Array:  # noqa: ANN401
    if hasattr(values, "filled") and hasattr(values, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass its filled()")
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack__"):
        # NumPy would take bytes for one string.
        try:
            return np.asarray(memoryview(values) if isinstance(values, bytes) else values)
        except ValueError as error:
            if not isinstance(values, list | tuple):
                raise
            raise ValueError(f"{name} must have rows of one length: {error}") from error
    try:
        if values.__dlpack_device__()[0] not in _DLPACK_HOST_MEMORY:
            raise BufferError("it is on another library's device")
        # PyTorch exports no tensor that takes part in gradients, and drops a pending negation.
        plain = values.detach().resolve_neg() if hasattr(values, "resolve_neg") else values
        return np.from_dlpack(plain)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(
            f"{name} must be dense, in host memory, and of a dtype that NumPy has; got "
            f"{type(values).__name__} of dtype {getattr(values, 'dtype', 'unknown')}: {error}"
        ) from error


def output(out: object, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`out`, if a result of this shape and dtype can be written to it in place."""
    if not isinstance(out, np.ndarray):
        raise TypeError(
            f"out must be a NumPy array when the input is on the host; got {type(out).__name__}"
        )
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out must be {np.dtype(dtype)} of shape {shape}; got {out.dtype} of shape {out.shape}"
        )
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and C-contiguous")
    return out


def dtype_name(dtype: DTypeLike) -> str:
    try:
        given = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"dtype must be one of NumPy's; got {dtype!r}") from None
    if given not in _DTYPES:
        raise TypeError(f"dtype must be a boolean, integer or float of up to 64 bits; got {given}")
    return given.name


def integer(value: Any, name: str, bits: int = 64) -> int:  # noqa: ANN401
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} takes integers; got {value!r}") from None
    if number.bit_length() >= bits:
        raise ValueError(f"{name} is out of range; got {number}")
    return number


def integers(values: Any, name: str) -> tuple[int, ...]:  # noqa: ANN401
    """One integer stands for a tuple of one."""
    if getattr(values, "ndim", 0) > 1:
        raise TypeError(f"{name} takes integers, such as an array's .shape; got an array")
    is_list = np.iterable(values) and not isinstance(values, str | bytes | set | dict)
    return tuple(integer(value, name) for value in (values if is_list else [values]))


def repeated(values: Integers, name: str, lengths: tuple[int, ...]) -> tuple[int, ...]:
    """`values`, which has one of these lengths, repeated up to the last of them."""
    given = integers(values, name)
    if len(given) not in lengths:
        raise ValueError(f"{name} takes {' or '.join(map(str, lengths))} integers; got {values!r}")
    return given * (lengths[-1] // len(given))


def real(value: object, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    return float(value)


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string; got {type(value).__name__}")
    return value


def activation_name(activation: object) -> str:
    return "none" if activation is None else text(activation, "activation")
