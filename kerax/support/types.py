"""The types that signatures share."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import numpy as np

T = TypeVar("T")


class HasArray(Protocol):
    """A NumPy array, a Variable, a pandas frame or anything else that NumPy can read."""

    def __array__(self) -> np.ndarray: ...


# What layers, losses, metrics and operations compute with. Their wrappers convert all else to it,
# and trace them for a symbolic tensor.
Tensor: TypeAlias = jax.Array
# What users may pass for one.
TensorLike: TypeAlias = Tensor | HasArray | complex | Sequence["TensorLike"]
# One of something, or lists, tuples and dicts of it.
Nest: TypeAlias = T | Sequence["Nest[T]"] | Mapping[str, "Nest[T]"]

# None stands for a size that is not known yet.
Shape: TypeAlias = tuple[int | None, ...]
Axes: TypeAlias = int | Sequence[int]
DType: TypeAlias = jax.typing.DTypeLike
# What `get_config` returns, and a file holds as JSON.
Config: TypeAlias = dict[str, Any]
