"""Values that JSON lacks, as a config spells them: arrays, slices and dtypes."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from kerax.support import dtypes


def describe(obj: Any) -> object:
    """None for an object that is no such value."""
    if isinstance(obj, np.generic | np.ndarray | jax.Array) or hasattr(type(obj), "__jax_array__"):
        array = np.asarray(obj)
        config = {"value": array.tolist(), "dtype": str(array.dtype)}
        return {"class_name": "__numpy__", "config": config} if array.ndim else array.item()
    if isinstance(obj, slice):
        parts = {name: np.asarray(getattr(obj, name)).item() for name in ("start", "stop", "step")}
        return {"class_name": "__slice__", "config": parts}
    if obj is Ellipsis:
        return {"class_name": "__ellipsis__", "config": {}}
    if isinstance(obj, dtypes.DTypePolicy):
        return obj.name
    is_scalar_type = isinstance(obj, type) and (issubclass(obj, np.generic) or obj in (int, float))
    if is_scalar_type or isinstance(obj, np.dtype | type(jax.numpy.float32)):
        return dtypes.standardize_dtype(obj)
    return None


def _array_from(config: Mapping[str, Any]) -> np.ndarray:
    dtype = dtypes.standardize_dtype(config["dtype"])
    return np.array(config["value"], None if dtype == "string" else dtype)


READERS: dict[str, Callable[[Any], Any]] = {
    "__tuple__": lambda x: tuple(x["value"] if isinstance(x, Mapping) else x),
    "__slice__": lambda x: slice(x["start"], x["stop"], x["step"]),
    "__ellipsis__": lambda x: ...,
    "__bytes__": lambda x: x["value"].encode(),
    **dict.fromkeys(("__numpy__", "__tensor__"), _array_from),
    **dict.fromkeys(("DTypePolicy", "FloatDTypePolicy", "Policy"), lambda x: x["name"]),
}
