"""`tf.math`: the arithmetic and reductions of the top level, and those that only it has."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from kerax import ops
from kerax.support import dtypes, errors
from kerax.support.types import Tensor
from kerax.tf._checks import require, require_indices
from kerax.tf._define import (
    DTypeName,
    Operand,
    Operands,
    Own,
    Size,
    Sizes,
    binary,
    convert,
    fused,
    named,
    op,
    reduction,
    unary,
)
from kerax.tf._functions import elementwise, reductions
from kerax.tf._functions.elementwise import *  # noqa: F403
from kerax.tf._functions.reductions import *  # noqa: F403

__all__ = [
    "angle", "bincount", "ceil", "confusion_matrix", "conj", "count_nonzero", "cumprod", "digamma",
    "divide_no_nan", "erf", "erfc", "erfinv", "expm1", "floordiv", "floormod", "imag", "in_top_k",
    "invert_permutation", "is_finite", "is_inf", "is_nan", "l2_normalize", "lbeta", "lgamma", "log",
    "log1p", "log_sigmoid", "log_softmax", "logical_xor", "mod", "multiply_no_nan", "real",
    "reciprocal", "reciprocal_no_nan", "reduce_euclidean_norm", "reduce_std", "reduce_variance",
    "rint", "rsqrt", "segment_max", "segment_mean", "segment_min", "segment_sum",
    "softmax", "softplus", "softsign", "squared_difference", "top_k", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_sum", "xdivy", "xlog1py", "xlogy", "zero_fraction",
]  # fmt: skip
__all__ += ["bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "ndtri", "polyval"]
__all__ += elementwise.__all__
__all__ += reductions.__all__


def _divide_no_nan(x: Tensor, y: Tensor) -> Tensor:
    # Replacing the divisor too keeps NaN out of the gradient.
    return jnp.where(y == 0, 0, x / jnp.where(y == 0, 1, y))


ceil, rint = unary("math.ceil", jnp.ceil), unary("math.rint", jnp.round)
log, log1p = unary("math.log", jnp.log), unary("math.log1p", jnp.log1p)
expm1, rsqrt = unary("math.expm1", jnp.expm1), unary("math.rsqrt", jax.lax.rsqrt)
erf, erfc = unary("math.erf", special.erf), unary("math.erfc", special.erfc)
erfinv, lgamma = unary("math.erfinv", special.erfinv), unary("math.lgamma", special.gammaln)
digamma = unary("math.digamma", special.digamma)
ndtri = unary("math.ndtri", special.ndtri)
bessel_i0, bessel_i0e = unary("math.bessel_i0", special.i0), unary("math.bessel_i0e", special.i0e)
bessel_i1, bessel_i1e = unary("math.bessel_i1", special.i1), unary("math.bessel_i1e", special.i1e)
lbeta = unary("math.lbeta", lambda x: special.gammaln(x).sum(-1) - special.gammaln(x.sum(-1)))
reciprocal = unary("math.reciprocal", jnp.reciprocal)
reciprocal_no_nan = unary("math.reciprocal_no_nan", lambda x: _divide_no_nan(jnp.ones_like(x), x))
softplus, softsign = (
    unary("math.softplus", jax.nn.softplus),
    unary("math.softsign", jax.nn.soft_sign),
)
log_sigmoid = unary("math.log_sigmoid", jax.nn.log_sigmoid)
is_nan, is_inf = unary("math.is_nan", jnp.isnan), unary("math.is_inf", jnp.isinf)
is_finite = unary("math.is_finite", jnp.isfinite)
real, imag = unary("math.real", jnp.real), unary("math.imag", jnp.imag)
conj, angle = unary("math.conj", jnp.conj), unary("math.angle", jnp.angle)
zero_fraction = unary("math.zero_fraction", lambda x: jnp.mean(x == 0, dtype="float32"))
invert_permutation = unary("math.invert_permutation", lambda x: jnp.argsort(x).astype(x.dtype))

floordiv = binary("math.floordiv", jnp.floor_divide)
floormod = mod = binary("math.floormod", jnp.mod)
logical_xor = binary("math.logical_xor", jnp.logical_xor)
squared_difference = binary("math.squared_difference", lambda x, y: jnp.square(x - y))
divide_no_nan = binary("math.divide_no_nan", _divide_no_nan)
multiply_no_nan = binary(
    "math.multiply_no_nan", lambda x, y: jnp.where((y == 0) & ~jnp.isfinite(x), 0, x) * y
)
xdivy = binary("math.xdivy", lambda x, y: x / jnp.where((x == 0) & (y == 0), jnp.inf, y))
xlogy = binary("math.xlogy", lambda x, y: x * jnp.log(jnp.where((x == 0) & ~(y > 0), 1, y)))
xlog1py = binary("math.xlog1py", lambda x, y: x * jnp.log1p(jnp.where((x == 0) & ~(y > -1), 0, y)))

reduce_variance = reduction("math.reduce_variance", jnp.var)
reduce_std = reduction("math.reduce_std", jnp.std)
reduce_euclidean_norm = reduction("math.reduce_euclidean_norm", jnp.linalg.vector_norm)


@fused
def polyval(coeffs: Operands, x: Operand) -> Tensor:
    return functools.reduce(lambda total, each: total * x + each, coeffs, jnp.zeros_like(x))


@fused
def softmax(logits: Operand, axis: Size | None = None) -> Tensor:
    return jax.nn.softmax(logits, -1 if axis is None else axis)


@fused
def log_softmax(logits: Operand, axis: Size | None = None) -> Tensor:
    return jax.nn.log_softmax(logits, -1 if axis is None else axis)


@fused
def l2_normalize(x: Operand, axis: Sizes | None = None, epsilon: float = 1e-12) -> Tensor:
    wide = dtypes.at_least_float32(x)
    squares = jnp.sum(jnp.square(wide), axis, keepdims=True)
    unit = wide * jax.lax.rsqrt(jnp.maximum(squares, epsilon))
    return unit.astype(x.dtype) if dtypes.is_float(x.dtype) else unit


@fused
def cumprod(x: Operand, axis: Size = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return reductions.running(jnp.cumulative_prod, x, axis, exclusive, reverse)


@op
def count_nonzero(
    input: Operand, axis: Sizes | None = None, keepdims: bool = False, dtype: DTypeName = "int64"
) -> Tensor:
    return convert(jnp.count_nonzero(input, axis, bool(keepdims)), dtype)


class TopK(NamedTuple):
    """The largest `values`, and their `indices`."""

    values: Tensor
    indices: Tensor


@fused
def top_k(
    input: Operand, k: Size = 1, sorted: bool = True, index_type: DTypeName = "int32"
) -> TopK:
    """The values are always in order, which `sorted=False` allows."""
    values, indices = jax.lax.top_k(input, k)
    return TopK(values, indices.astype(index_type))


@fused
def in_top_k(targets: Own, predictions: Own, k: Size) -> Tensor:
    is_valid = (targets >= 0) & jnp.isfinite(predictions).all(-1)
    return ops.in_top_k(targets, predictions, k) & is_valid


def _count_for(*indices: Tensor) -> int:
    """The result's size where none is given. It needs values, so it cannot be compiled."""
    return max(int(np.asarray(each).max(initial=0)) + 1 if each.size else 0 for each in indices)


@op
def bincount(
    arr: Own,
    weights: Own | None = None,
    minlength: Size | None = None,
    maxlength: Size | None = None,
    dtype: DTypeName = "int32",
    *,
    axis: Size | None = None,
    binary_output: bool = False,
) -> Tensor:
    """It can be compiled where `minlength` and `maxlength` are the same."""
    errors.one_of("axis", axis, (None, 0, -1))
    require(arr >= 0, arr, "arr holds {value}. Only numbers from 0 on can be counted.")
    length = (
        minlength if minlength and minlength == maxlength else max(_count_for(arr), minlength or 0)
    )
    length = length if maxlength is None else min(length, maxlength)
    amounts = convert(np.ones(arr.shape), dtype) if weights is None else weights
    rows = (jnp.arange(len(arr))[:, None],) if axis == -1 and arr.ndim == 2 else ()
    zeros = jnp.zeros((*(len(each) for each in rows), length), amounts.dtype)
    counts = zeros.at[(*rows, arr)].add(amounts, mode="drop")
    return (counts != 0).astype(counts.dtype) if binary_output else counts


@op
def confusion_matrix(
    labels: Own,
    predictions: Own,
    num_classes: Size | None = None,
    weights: Own | None = None,
    dtype: DTypeName = "int32",
) -> Tensor:
    rows, columns = (each.reshape(-1).astype("int32") for each in (labels, predictions))
    if rows.shape != columns.shape:
        raise ValueError(
            f"labels has shape {labels.shape}, and predictions {predictions.shape}. Pass one class "
            "for each label, as tf.argmax gives."
        )
    count = _count_for(rows, columns) if num_classes is None else num_classes
    require_indices(rows, count, "labels")
    require_indices(columns, count, "predictions")
    amounts = 1 if weights is None else weights.reshape(-1).astype(dtype)
    return jnp.zeros((count, count), dtype).at[rows, columns].add(amounts)


def _per_segment(how: str, data: Tensor, ids: Tensor, count: int) -> Tensor:
    # Rows with a negative id are dropped, as in TensorFlow.
    require(ids < count, ids, f"segment_ids holds {{value}}. Keep the ids below {count}.")
    rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.reshape(-1)
    if how == "mean":
        sizes = jax.ops.segment_sum(jnp.ones_like(rows), ids, count)
        return (jax.ops.segment_sum(rows, ids, count) / jnp.maximum(sizes, 1)).astype(data.dtype)
    return getattr(jax.ops, f"segment_{how}")(rows, ids, count)


def _segments(how: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def unsorted(data: Operand, segment_ids: Own, num_segments: Size) -> Tensor:
        found = _per_segment(how, data, segment_ids, num_segments)
        if how not in ("min", "max") or not dtypes.is_float(data.dtype):
            return found
        limit = jnp.finfo(data.dtype).max
        return jnp.where(
            is_used(data, segment_ids, num_segments), found, limit if how == "min" else -limit
        )

    def in_order(data: Operand, segment_ids: Own) -> Tensor:
        found = _per_segment(how, data, segment_ids, count := _count_for(segment_ids))
        return jnp.where(is_used(data, segment_ids, count), found, 0)

    def is_used(data: Tensor, ids: Tensor, count: int) -> Tensor:
        return _per_segment("sum", jnp.ones(data.shape, "int32"), ids, count) > 0

    return op(named(in_order, f"math.segment_{how}")), op(
        named(unsorted, f"math.unsorted_segment_{how}")
    )


segment_sum, unsorted_segment_sum = _segments("sum")
segment_mean, unsorted_segment_mean = _segments("mean")
segment_min, unsorted_segment_min = _segments("min")
segment_max, unsorted_segment_max = _segments("max")
