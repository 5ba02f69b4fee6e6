"""NumPy's operations that make arrays, or rearrange and pick from them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core.tensors import as_tensor
from kerax.ops._define import keeping_sizes_known, name_operations, op, unary
from kerax.support.dtypes import floatx
from kerax.support.types import DType, Tensor, TensorLike
from kerax.symbolic import lifted

__all__ = [
    "append", "arange", "array", "array_split", "bartlett", "blackman", "broadcast_to",
    "column_stack", "concatenate", "copy", "diag", "diagflat", "diagonal", "dsplit", "dstack",
    "empty", "empty_like", "expand_dims", "eye", "flip", "fliplr", "flipud", "full", "full_like",
    "geomspace", "get_item", "hamming", "hanning", "hsplit", "hstack", "identity", "kaiser",
    "linspace", "logspace", "meshgrid", "moveaxis", "ndim", "ones", "ones_like", "pad", "ravel",
    "repeat", "reshape", "roll", "rot90", "size", "split", "squeeze", "stack", "swapaxes", "take",
    "take_along_axis", "tile", "transpose", "tri", "tril", "triu", "unravel_index", "vander",
    "view", "vsplit", "vstack", "zeros", "zeros_like",
]  # fmt: skip


def _cuts(cuts: int | Sequence[int], size: int) -> int | Sequence[int]:
    """NumPy counts a negative position from the end, which older JAX refuses."""
    if not isinstance(cuts, list | tuple):
        return cuts
    return [max(cut + size, 0) if cut < 0 else cut for cut in cuts]


def _splitter(function: Callable[..., list[Tensor]], doc: str) -> Callable[..., list[Tensor]]:
    return op(lambda x, indices_or_sections: function(x, indices_or_sections), doc)


zeros = op(lambda shape, dtype=None: jnp.zeros(shape, dtype or floatx()), "An array of zeros.")
ones = op(lambda shape, dtype=None: jnp.ones(shape, dtype or floatx()), "An array of ones.")
empty = op(lambda shape, dtype=None: jnp.zeros(shape, dtype or floatx()), "An array to fill in.")
full = op(
    lambda shape, fill_value, dtype=None: jnp.full(shape, as_tensor(fill_value), dtype or floatx()),
    "An array of one value.",
)
zeros_like = op(lambda x, dtype=None: jnp.zeros_like(x, dtype), "Zeros in the shape of `x`.")
ones_like = op(lambda x, dtype=None: jnp.ones_like(x, dtype), "Ones in the shape of `x`.")
empty_like = op(lambda x, dtype=None: jnp.zeros_like(x, dtype), "An array like `x` to fill in.")
full_like = op(
    lambda x, fill_value, dtype=None: jnp.full_like(x, fill_value, dtype),
    "One value in the shape of `x`.",
)
identity = op(lambda n, dtype=None: jnp.identity(n, dtype or floatx()), "The identity matrix.")
eye = op(
    lambda N, M=None, k=0, dtype=None: jnp.eye(N, M, k, dtype or floatx()),
    "A matrix with ones on diagonal `k`.",
)
tri = op(
    lambda N, M=None, k=0, dtype=None: jnp.tri(N, M, k, dtype or floatx()),
    "A matrix with ones on and below diagonal `k`.",
)
arange = op(
    lambda start, stop=None, step=None, dtype=None: jnp.arange(start, stop, step, dtype),
    "Numbers from `start` up to, but without, `stop`. Given one bound, from zero up to it.",
)
linspace = op(
    lambda start, stop, num=50, endpoint=True, retstep=False, dtype=None, axis=0: jnp.linspace(
        as_tensor(start), as_tensor(stop), num, endpoint, retstep, dtype, axis
    ),
    "`num` evenly spaced numbers.",
)
logspace = op(
    lambda start, stop, num=50, endpoint=True, base=10, dtype=None, axis=0: jnp.logspace(
        as_tensor(start), as_tensor(stop), num, endpoint, base, dtype, axis
    ),
    "`base` raised to `num` evenly spaced powers.",
)
geomspace = op(
    lambda start, stop, num=50, endpoint=True, dtype=None, axis=0: jnp.geomspace(
        as_tensor(start), as_tensor(stop), num, endpoint, dtype, axis
    ),
    "`num` numbers with a constant ratio.",
)
meshgrid = op(
    lambda *x, indexing="xy": jnp.meshgrid(*map(as_tensor, x), indexing=indexing),
    "One grid of coordinates for each vector.",
)
vander = op(lambda x, N=None, increasing=False: jnp.vander(x, N, increasing), "Powers of `x`.")

copy = unary(jnp.copy, "An equal array.")
ravel = unary(jnp.ravel, "All elements along one axis.")
fliplr = unary(jnp.fliplr, "Reverses the second axis.")
flipud = unary(jnp.flipud, "Reverses the first axis.")
flip = op(lambda x, axis=None: jnp.flip(x, axis), "Reverses the order along `axis`.")
broadcast_to = op(lambda x, shape: jnp.broadcast_to(x, shape), "Repeats `x` to fill `shape`.")
expand_dims = op(
    lambda x, axis: jnp.expand_dims(x, axis), "Inserts an axis of size one.", np.expand_dims
)
squeeze = op(lambda x, axis=None: jnp.squeeze(x, axis), "Removes axes of size one.", np.squeeze)
swapaxes = op(lambda x, axis1, axis2: jnp.swapaxes(x, axis1, axis2), "Exchanges two axes.")
transpose = op(lambda x, axes=None: jnp.transpose(x, axes), "Reorders the axes, or reverses them.")
moveaxis = op(lambda x, source, destination: jnp.moveaxis(x, source, destination), "Moves axes.")
roll = op(lambda x, shift, axis=None: jnp.roll(x, shift, axis), "Shifts elements, wrapping round.")
rot90 = op(lambda array, k=1, axes=(0, 1): jnp.rot90(array, k, tuple(axes)), "`k` quarter turns.")
tile = op(lambda x, repeats: jnp.tile(x, repeats), "Repeats the whole array along each axis.")
view = op(lambda x, dtype=None: x.view(dtype or x.dtype), "The same bits, read as `dtype`.")
reshape = op(
    lambda x, newshape: jnp.reshape(x, _with_unknown_size(newshape)),
    "The same elements in a new shape, in which one size may be -1 or None.",
    lambda x, newshape: np.reshape(x, _with_unknown_size(newshape)),
)

append = op(lambda x1, x2, axis=None: jnp.append(x1, x2, axis), "`x1` followed by `x2`.")
concatenate = op(
    lambda xs, axis=0: jnp.concatenate(xs, axis), "Joins along an existing axis.", np.concatenate
)
column_stack = op(lambda xs: jnp.column_stack(xs), "Joins vectors as the columns of a matrix.")
dstack = op(lambda xs: jnp.dstack(xs), "Joins along the third axis.")
hstack = op(lambda xs: jnp.hstack(xs), "Joins along the second axis, or vectors end to end.")
vstack = op(lambda xs: jnp.vstack(xs), "Joins along the first axis, with vectors as rows.")
dsplit = _splitter(jnp.dsplit, "`split` along the third axis.")
hsplit = _splitter(jnp.hsplit, "`split` along the second axis.")
vsplit = _splitter(jnp.vsplit, "`split` along the first axis.")
split = op(
    lambda x, indices_or_sections, axis=0: jnp.split(
        x, _cuts(indices_or_sections, x.shape[axis]), axis
    ),
    "Cuts into a number of equal parts, or at given positions.",
)
array_split = op(
    lambda x, indices_or_sections, axis=0: jnp.array_split(x, indices_or_sections, axis),
    "`split`, where the parts need not be equal.",
)

diag = op(lambda x, k=0: jnp.diag(x, k), "A matrix's diagonal, or the matrix with this diagonal.")
diagflat = op(lambda x, k=0: jnp.diagflat(x, k), "The matrix with all of `x` on its diagonal.")
diagonal = op(
    lambda x, offset=0, axis1=0, axis2=1: jnp.diagonal(x, offset, axis1, axis2),
    "The diagonal across two axes.",
)
tril = op(lambda x, k=0: jnp.tril(x, k), "Zeroes what lies above diagonal `k`.")
triu = op(lambda x, k=0: jnp.triu(x, k), "Zeroes what lies below diagonal `k`.")
take = op(lambda x, indices, axis=None: jnp.take(x, indices, axis), "The slices at `indices`.")
take_along_axis = op(
    lambda x, indices, axis=None: jnp.take_along_axis(x, indices, axis),
    "Picks along `axis` with other indices at each position, such as those of `argsort`.",
)
unravel_index = op(
    lambda indices, shape: jnp.unravel_index(indices, shape), "Flat indices as coordinates."
)


def _with_unknown_size(shape: int | Sequence[int | None]) -> Any:
    return [-1 if n is None else n for n in shape] if isinstance(shape, list | tuple) else shape


@lifted
def array(x: TensorLike, dtype: DType | None = None) -> Tensor:
    """`x` as a JAX array."""
    with keeping_sizes_known(x):
        return as_tensor(x, dtype)


@lifted
def get_item(x: TensorLike, key: object) -> Tensor:
    """`x[key]`."""
    return as_tensor(x)[key]


@lifted
def stack(x: Iterable[TensorLike], axis: int = 0) -> Tensor:
    """Joins along a new axis."""
    return jnp.stack([as_tensor(each) for each in x], axis)


@op
def repeat(
    x: Tensor, repeats: int | list[int] | tuple[int, ...] | Tensor, axis: int | None = None
) -> Tensor:
    """Repeats each element."""
    return jnp.repeat(x, np.array(repeats) if isinstance(repeats, list | tuple) else repeats, axis)


@op
def pad(
    x: Tensor,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    constant_values: Tensor | float | None = None,
) -> Tensor:
    """Extends each axis by `(before, after)` elements."""
    if constant_values is None:
        return jnp.pad(x, pad_width, mode)
    if mode != "constant":
        raise ValueError(f"constant_values has no effect with mode={mode!r}. Leave it out.")
    return jnp.pad(x, pad_width, constant_values=constant_values)


def ndim(x: TensorLike) -> int:
    """The number of axes."""
    return len(x.shape if hasattr(x, "shape") else as_tensor(x).shape)


@op
def size(x: Tensor) -> int:
    """The number of elements."""
    return math.prod(x.shape)


def bartlett(x: int) -> Tensor:
    """A triangular window of length `x`."""
    return jnp.bartlett(x)


def blackman(x: int) -> Tensor:
    """A Blackman window of length `x`."""
    return jnp.blackman(x)


def hamming(x: int) -> Tensor:
    """A Hamming window of length `x`."""
    return jnp.hamming(x)


def hanning(x: int) -> Tensor:
    """A Hann window of length `x`."""
    return jnp.hanning(x)


def kaiser(x: int, beta: float) -> Tensor:
    """A Kaiser window of length `x`."""
    return jnp.kaiser(x, beta)


name_operations(globals())
