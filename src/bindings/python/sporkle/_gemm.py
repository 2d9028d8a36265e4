"""Matrix products."""

from typing import overload

from numpy.typing import ArrayLike

from sporkle import _arguments, _core
from sporkle._arguments import Array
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

    With `transpose_a`, `a` is given as [K, M]; likewise `b`. The result is float64 if `a` or `b`
    is. Other dtypes and arguments are as for `conv2d`. If `a` is a Tensor, so are `b`, `bias` and
    the result.
    """
    options = _core.GemmOptions(
        bool(transpose_a),
        bool(transpose_b),
        _arguments.activation_name(activation),
        _arguments.text(precision, "precision"),
    )
    if isinstance(a, Tensor):
        require_beside(a, device)
        added = None if bias is None else core_tensor(bias, "bias")
        return Tensor._of(_core.gemm_tensors(a._handle, core_tensor(b, "b"), added, options))
    operands = (
        _arguments.array(a, "a"),
        _arguments.array(b, "b"),
        _arguments.array_if_any(bias, "bias"),
    )
    return _core.gemm(opened(device), *operands, options)
