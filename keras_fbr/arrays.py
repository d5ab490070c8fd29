"""The backend's own array operations, under one set of names.

A call of `keras.ops` takes longer than a small eager operation does, and rounds float64 on JAX and
PyTorch. `xp` has the names that the three share, such as `reshape`, `concat`, `where` and `stack`.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import keras

from keras_fbr.backend import JAX, TENSORFLOW, TORCH, Tensor

if TENSORFLOW:
    import tensorflow as xp
if JAX:
    import jax
    import jax.numpy as xp
if TORCH:
    import torch as xp

type Widths = Sequence[tuple[Tensor, Tensor]]


def shape(x: Tensor) -> tuple[Tensor, ...]:
    """In a TensorFlow graph, a size that is unknown until run time is a tensor."""
    return keras.ops.shape(x) if TENSORFLOW else tuple(x.shape)


def cast(x: Tensor, dtype: object) -> Tensor:
    return xp.cast(x, dtype) if TENSORFLOW else x.astype(dtype) if JAX else x.to(dtype)


def as_dtype(x: Tensor, name: str) -> Tensor:
    """Return an array or a variable as a tensor of this dtype, quickly if it is one already."""
    if isinstance(x, jax.Array if JAX else xp.Tensor) and x.dtype == getattr(xp, name):
        return x
    x = keras.ops.cast(x, name)
    return xp.convert_to_tensor(x) if TENSORFLOW else x


def identity(size: int, like: Tensor) -> Tensor:
    return xp.eye(size, dtype=like.dtype, **({"device": like.device} if TORCH else {}))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute(order) if TORCH else xp.transpose(x, order)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if TENSORFLOW:
        return xp.gather(x, indices, axis=axis)
    return xp.take(x, indices, axis, mode="clip") if JAX else x.index_select(axis, indices)


def detach(x: Tensor) -> Tensor:
    return x.detach() if TORCH else keras.ops.stop_gradient(x)


def total(x: Tensor, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
    return (xp.reduce_sum if TENSORFLOW else xp.sum)(x, axis, keepdims=keepdims)


def sum_of_squares(x: Tensor) -> Tensor:
    return total(xp.square(x))


def pad(x: Tensor, widths: Widths) -> Tensor:
    """Add zeros before and after each axis but the first."""
    if TORCH:
        return xp.nn.functional.pad(x, [width for pair in reversed(widths) for width in pair])
    return xp.pad(x, [(0, 0), *widths])


def crop(x: Tensor, widths: Widths) -> Tensor:
    """The transpose of `pad`. On PyTorch the result is a view of `x`."""
    return x[(slice(None), *(slice(start, -stop or None) for start, stop in widths))]


def along(axis: int, start: int | None, stop: Tensor) -> tuple[slice, ...]:
    """The index that slices one axis."""
    return (*[slice(None)] * axis, slice(start, stop))


def padded_sum(terms: Sequence[tuple[int, Tensor, Widths]]) -> Tensor:
    """The sum of `sign * pad(x, widths)` over the terms, of which the first has the sign +1."""
    (_, x, widths), *others = terms
    result = pad(x, widths)
    if not TORCH or xp.compiler.is_compiling():
        # TensorFlow would rewrite a chain of additions, and so split a fused pass.
        return reduce(operator.sub, (pad(-x if s > 0 else x, w) for s, x, w in others), result)
    for sign, x, widths in others:  # PyTorch fuses nothing, so this spares it the padded copies.
        crop(result, widths).add_(x, alpha=sign)
    return result


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product in the precision of its factors, which JAX and PyTorch may otherwise lower."""
    if JAX:
        return xp.matmul(a, b, precision="highest")
    if TORCH and not a.is_meta and xp.is_autocast_enabled(a.device.type):
        with xp.autocast(a.device.type, enabled=False):
            return a @ b
    return a @ b


def to_complex(real: Tensor, imag: Tensor) -> Tensor:
    return (jax.lax if JAX else xp).complex(real, imag)


def real(z: Tensor) -> Tensor:
    return xp.math.real(z) if TENSORFLOW else z.real


def imaginary(z: Tensor) -> Tensor:
    return xp.math.imag(z) if TENSORFLOW else z.imag


def scale(z: Tensor, factor: Tensor) -> Tensor:
    """Multiply complex numbers by real ones."""
    return to_complex(real(z) * factor, imaginary(z) * factor) if TENSORFLOW else z * factor


def cast_memory(x: Tensor) -> Tensor:
    """Read pairs as complex numbers or the reverse, with no copy. JAX and XLA cannot."""
    if TORCH:
        return xp.view_as_real(x) if x.is_complex() else xp.view_as_complex(x.contiguous())
    complex_dtype = xp.complex128 if x.dtype == xp.float64 else xp.complex64
    dtype = x.dtype.real_dtype if x.dtype.is_complex else complex_dtype
    if xp.executing_eagerly():
        return xp.bitcast(x, dtype)
    with xp.xla.experimental.jit_scope(compile_ops=False):
        return xp.bitcast(x, dtype)


def fft(kind: str, x: Tensor, lengths: Sequence[Tensor]) -> Tensor:
    """Transform the last axes, which have these `lengths` in space.

    `kind` is `"fft"`, `"ifft"`, `"rfft"` or `"irfft"`. `keras.ops` has no 3-D or complex form.
    """
    rank = len(lengths)
    if TENSORFLOW:
        transform = getattr(xp.signal, f"{kind}{rank}d" if rank > 1 else kind)
        return transform(x, lengths) if "r" in kind else transform(x)
    if TORCH and not len(x):  # MKL refuses an empty batch.
        return fft(kind, xp.cat([x, x.new_zeros((1, *x.shape[1:]))]), lengths)[:0]
    return getattr(xp.fft, f"{kind}n")(x, lengths, tuple(range(-rank, 0)))
