"""Matrix products."""

from typing import overload

from numpy.typing import ArrayLike

from sporkle import _arguments, _core
from sporkle._arguments import Array
from sporkle._conv import TuneResult
from sporkle._device import Device, Tensor, core_tensor, opened, require_beside


@overload
def gemm(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    transpose_a: bool = ...,
    transpose_b: bool = ...,
    activation: str | None = ...,
    precision: str = ...,
    device: Device | str = ...,
) -> Tensor: ...
@overload
def gemm(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    transpose_a: bool = ...,
    transpose_b: bool = ...,
    activation: str | None = ...,
    precision: str = ...,
    device: Device | str = ...,
) -> Array: ...
def gemm(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str | None = None,
    precision: str = "strict",
    device: Device | str = "auto",
) -> Array | Tensor:
    """`activation(a @ b + bias)`, for `a` [M, K], `b` [K, N] and `bias` [N].

    Batches and vectors are as in `numpy.matmul`. With `transpose_a`, `a` is given as [K, M];
    likewise `b`. The result is float64 if `a` or `b` is. Other dtypes and arguments are as for
    `conv2d`. If `a` is a Tensor, so are `b`, `bias` and the result.
    """
    options = _options(transpose_a, transpose_b, activation, precision)
    if isinstance(a, Tensor):
        return Tensor._of(_core.gemm_tensors(*_tensors(a, b, bias, device), options))
    operands = _arrays(a, b, bias)
    return _core.gemm(opened(device), *operands, options)


def tune_gemm(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str | None = None,
    precision: str = "strict",
    device: Device | str = "auto",
    seconds: float = 60,
) -> TuneResult:
    """Measures the ways of running `gemm` with these arguments, and remembers the fastest on disk.

    Running out of `seconds`, or Ctrl-C, keeps what has been found.
    """
    options = _options(transpose_a, transpose_b, activation, precision)
    budget = _arguments.real(seconds, "seconds")
    if isinstance(a, Tensor):
        return TuneResult(**_core.tune_gemm_tensors(*_tensors(a, b, bias, device), options, budget))
    operands = _arrays(a, b, bias)
    return TuneResult(**_core.tune_gemm(opened(device), *operands, options, budget))


def _options(
    transpose_a: bool, transpose_b: bool, activation: str | None, precision: str
) -> _core.GemmOptions:
    return _core.GemmOptions(
        bool(transpose_a),
        bool(transpose_b),
        _arguments.activation_name(activation),
        _arguments.text(precision, "precision"),
    )


def _tensors(
    a: Tensor, b: ArrayLike, bias: ArrayLike | None, device: Device | str
) -> tuple[_core.Tensor, _core.Tensor, _core.Tensor | None]:
    require_beside(a, device)
    added = None if bias is None else core_tensor(bias, "bias")
    return a._handle, core_tensor(b, "b"), added


def _arrays(
    a: ArrayLike, b: ArrayLike, bias: ArrayLike | None
) -> tuple[Array, Array, Array | None]:
    return _arguments.array(a, "a"), _arguments.array(b, "b"), _arguments.array_if_any(bias, "bias")
