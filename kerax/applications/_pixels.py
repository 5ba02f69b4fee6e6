"""The scalings that models were trained with, for arrays, symbolic tensors and TensorFlow's."""

import sys
from collections.abc import Callable
from types import EllipsisType

import jax
import numpy as np

from kerax import ops
from kerax.core.variable import Variable
from kerax.ops import windows
from kerax.support import dtypes
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import KerasTensor, tf_graph

Pixels = TensorLike | KerasTensor

# Of ImageNet's red, green and blue, as fractions of 255.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BGR_MEAN = 103.939, 116.779, 123.68
_RESULTS = {
    "caffe": "A copy of `x` in BGR order, less ImageNet's mean.",
    "tf": "A copy of `x` with values from -1 to 1.",
    "torch": "A copy of `x`, with a mean of 0 and a deviation of 1 over ImageNet.",
    None: "Returns `x` itself, since the model does its own scaling.",
}


def preprocessor(module: str, mode: str | None) -> Callable[..., Pixels]:
    """The `preprocess_input` of a family's module."""

    def preprocess_input(x: Pixels, data_format: str | None = None) -> Pixels:
        return x if mode is None else scaled(x, data_format, mode)

    preprocess_input.__module__, preprocess_input.__qualname__ = module, "preprocess_input"
    preprocess_input.__doc__ = (
        f"{_RESULTS[mode]}\n\n`x` has RGB values from 0 to 255, and is laid out by `data_format`."
    )
    return preprocess_input


def scaled(pixels: Pixels, data_format: str | None, mode: str) -> Pixels:
    is_first = windows.data_format_of(data_format) == "channels_first"
    x, dtype = _as_floats(pixels)
    if mode == "tf":
        return x / 127.5 - 1
    # In a `tf.data` pipeline even the number of axes may be unknown.
    shape = tuple(x.shape) if getattr(x.shape, "rank", 0) is not None else (None,) * 4
    later_axes = max(len(shape) - 2, 2) if is_first else 0
    if len(shape) <= later_axes or shape[-1 - later_axes] not in (3, None):
        raise ValueError(
            f"x must have 3 channels on its {'first' if is_first else 'last'} image axis, got the "
            f"shape {shape}. Convert the images to RGB, or pass their data_format."
        )

    def by_channel(values: tuple[float, ...]) -> np.ndarray:
        return np.reshape(values, (3, *[1] * later_axes)).astype(dtype)

    if mode == "torch":
        return (x / 255 - by_channel(MEAN)) / by_channel(DEVIATION)
    backwards: tuple[EllipsisType | slice, ...] = (..., np.s_[::-1], *[np.s_[:]] * later_axes)
    return x[backwards] - by_channel(_BGR_MEAN)


def _as_floats(x: Pixels) -> tuple[Tensor | np.ndarray, str]:
    """Tensors of every kind stay of that kind, and have the operators of an array."""
    cast: Callable[..., Tensor | np.ndarray] = np.asarray
    if tf_graph.tensors_in([x] if hasattr(x, "shape") else []):
        cast = sys.modules["tensorflow"].cast
    elif isinstance(x, KerasTensor | jax.Array | Variable):
        cast = ops.cast
    else:
        x = np.asarray(x)
    given = dtypes.standardize_dtype(getattr(x, "dtype", None))
    dtype = given if dtypes.is_float(given) else dtypes.floatx()
    return cast(x, dtype), dtype
