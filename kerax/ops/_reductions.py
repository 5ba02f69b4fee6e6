"""NumPy's operations that combine or order elements: statistics, products and sorting."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from kerax.core import tracing
from kerax.core.tensors import as_tensor
from kerax.ops._define import binary, hashable, name_operations, op, unary
from kerax.support.types import Axes, Tensor, TensorLike

__all__ = [
    "all", "allclose", "amax", "amin", "any", "argmax", "argmin", "argpartition", "argsort",
    "average", "bincount", "corrcoef", "correlate", "count_nonzero", "cov", "cross", "cumprod",
    "cumsum", "diff", "digitize", "dot", "einsum", "histogram", "inner", "kron", "matmul", "max",
    "mean", "median", "min", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax",
    "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum",
    "nanvar", "nonzero", "outer", "percentile", "prod", "ptp", "quantile", "searchsorted",
    "slogdet", "sort", "std", "sum", "tensordot", "trace", "trapezoid", "unique", "var", "vdot",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(
        self, x: TensorLike, axis: Axes | None = None, keepdims: bool = False
    ) -> Tensor: ...


def _reduction(function: Callable[..., Tensor], doc: str) -> _Reduction:
    return op(lambda x, axis=None, keepdims=False: function(x, axis, keepdims=keepdims), doc)


def _running(function: Callable[..., Tensor], doc: str) -> Callable[..., Tensor]:
    return op(lambda x, axis=None, dtype=None: function(x, axis, dtype), doc)


def _ranked(function: Callable[..., Tensor], doc: str) -> Callable[..., Tensor]:
    return op(
        lambda x, q, axis=None, method="linear", keepdims=False: function(
            x, as_tensor(q), hashable(axis), method=method, keepdims=keepdims
        ),
        doc,
    )


all = _reduction(jnp.all, "Whether every element is true.")
any = _reduction(jnp.any, "Whether some element is true.")
argmax = _reduction(jnp.argmax, "The index of the largest element.")
argmin = _reduction(jnp.argmin, "The index of the smallest element.")
mean = _reduction(jnp.mean, "The arithmetic mean.")
nanargmax = _reduction(jnp.nanargmax, "`argmax`, passing over NaN.")
nanargmin = _reduction(jnp.nanargmin, "`argmin`, passing over NaN.")
nanmax = _reduction(jnp.nanmax, "`max`, passing over NaN.")
nanmean = _reduction(jnp.nanmean, "`mean`, passing over NaN.")
nanmedian = _reduction(jnp.nanmedian, "`median`, passing over NaN.")
nanmin = _reduction(jnp.nanmin, "`min`, passing over NaN.")
nanprod = _reduction(jnp.nanprod, "`prod`, passing over NaN.")
nanstd = _reduction(jnp.nanstd, "`std`, passing over NaN.")
nansum = _reduction(jnp.nansum, "`sum`, passing over NaN.")
nanvar = _reduction(jnp.nanvar, "`var`, passing over NaN.")
ptp = _reduction(jnp.ptp, "The largest element minus the smallest.")
std = _reduction(jnp.std, "The standard deviation, dividing by n.")
sum = _reduction(jnp.sum, "The total.")
var = _reduction(jnp.var, "The variance, dividing by n.")
cumprod = _running(jnp.cumprod, "The running product.")
cumsum = _running(jnp.cumsum, "The running total.")
nancumprod = _running(jnp.nancumprod, "`cumprod`, passing over NaN.")
nancumsum = _running(jnp.nancumsum, "`cumsum`, passing over NaN.")
percentile = _ranked(jnp.percentile, "The value that `q` percent of the elements lie below.")
quantile = _ranked(jnp.quantile, "The value that the share `q` of the elements lie below.")
nanpercentile = _ranked(jnp.nanpercentile, "`percentile`, passing over NaN.")
nanquantile = _ranked(jnp.nanquantile, "`quantile`, passing over NaN.")
median = op(
    lambda x, axis=None, keepdims=False: jnp.median(x, hashable(axis), keepdims=keepdims),
    "The middle element.",
)
max = amax = op(
    lambda x, axis=None, keepdims=False, initial=None: jnp.max(x, axis, None, keepdims, initial),
    "The largest element.",
)
min = amin = op(
    lambda x, axis=None, keepdims=False, initial=None: jnp.min(x, axis, None, keepdims, initial),
    "The smallest element.",
)
prod = op(
    lambda x, axis=None, keepdims=False, dtype=None: jnp.prod(x, axis, dtype, None, keepdims),
    "The product of the elements.",
)
allclose = op(
    lambda x1, x2, rtol=1e-5, atol=1e-8, equal_nan=False: jnp.allclose(
        x1, x2, rtol, atol, equal_nan
    ),
    "Whether `isclose` holds everywhere.",
)
average = op(lambda x, axis=None, weights=None: jnp.average(x, axis, weights), "The weighted mean.")
count_nonzero = op(lambda x, axis=None: jnp.count_nonzero(x, hashable(axis)), "Counts nonzeros.")
corrcoef = unary(jnp.corrcoef, "The correlation between each pair of rows.")
cov = unary(jnp.cov, "The covariance between each pair of rows.")
diff = op(lambda a, n=1, axis=-1: jnp.diff(a, n, axis), "Differences of neighbours, `n` times.")
histogram = op(
    lambda x, bins=10, range=None: jnp.histogram(x, bins, range), "Counts by bin, and bin edges."
)
trace = op(
    lambda x, offset=0, axis1=0, axis2=1: jnp.trace(x, offset, axis1, axis2), "A diagonal's sum."
)
trapezoid = op(
    lambda y, x=None, dx=1.0, axis=-1: jnp.trapezoid(y, x, dx, axis), "The area under `y`."
)

dot = binary(jnp.dot, "Sums products over the last axis of `x1` and the second last of `x2`.")
inner = binary(jnp.inner, "Sums products over the last axis of both.")
kron = binary(jnp.kron, "The Kronecker product.")
matmul = binary(jnp.matmul, "The matrix product, broadcast over leading axes.")
outer = binary(jnp.outer, "Every element of `x1` times every element of `x2`, as a matrix.")
vdot = binary(jnp.vdot, "The dot product of the two, flattened.")
slogdet = op(lambda x: tuple(jnp.linalg.slogdet(x)), "A determinant's sign and log magnitude.")
correlate = op(lambda x1, x2, mode="valid": jnp.correlate(x1, x2, mode), "Slides `x2` along `x1`.")
tensordot = op(lambda x1, x2, axes=2: jnp.tensordot(x1, x2, axes), "Sums products over `axes`.")
cross = op(
    lambda x1, x2, axisa=-1, axisb=-1, axisc=-1, axis=None: jnp.cross(
        x1, x2, axisa, axisb, axisc, axis
    ),
    "The cross product of vectors.",
)

argsort = op(
    lambda x, axis=-1: jnp.argsort(jnp.atleast_1d(x), axis), "The indices that would sort `x`."
)
sort = op(lambda x, axis=-1: jnp.sort(x, axis), "The elements in rising order.")
nonzero = unary(jnp.nonzero, "The indices of nonzero elements. Not for compiled steps.")
digitize = op(lambda x, bins: jnp.digitize(x, as_tensor(bins)), "The bin of each element.")
argpartition = op(
    lambda x, kth, axis=-1: jnp.argpartition(x.ravel() if axis is None else x, kth, axis or 0),
    "Indices that put the `kth` smallest element in place, with smaller ones before it.",
)
searchsorted = op(
    lambda sorted_sequence, values, side="left": jnp.searchsorted(sorted_sequence, values, side),
    "Where each value would be inserted to keep the sequence sorted.",
)


@op
def einsum(subscripts: str, *operands: Tensor, **kwargs: Any) -> Tensor:
    """Sums of products in Einstein notation, such as "ij,jk->ik"."""
    return jnp.einsum(subscripts, *map(as_tensor, operands), **kwargs)


@op
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: int = 0, sparse: bool = False
) -> Tensor:
    """How often each integer occurs in each row. A compiled step has exactly `minlength` bins."""
    if not tracing.is_traced(x):
        minlength = int(jnp.max(x + 1, initial=minlength))
    elif not minlength:
        raise ValueError("minlength is 0, but a compiled step needs the number of bins. Pass it.")

    def count(row: Tensor, row_weights: Tensor | None) -> Tensor:
        return jnp.bincount(row, row_weights, length=minlength)

    return (jax.vmap(count) if x.ndim == 2 else count)(x, weights)


@op
def unique(
    x: Tensor,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Tensor | float | None = None,
) -> Any:
    """The distinct elements. A compiled step needs their number, `size`."""
    wanted = return_index, return_inverse, return_counts
    return jnp.unique(
        x, *wanted, axis, equal_nan=False, size=size, fill_value=fill_value, sorted=sorted
    )


name_operations(globals())
