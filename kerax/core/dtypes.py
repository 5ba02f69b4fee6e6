"""Dtype names, dtype policies, and narrowing 64-bit host data without wrapping it."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import errors

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_MIXED = ("mixed_float16", "mixed_bfloat16")


class DTypePolicy:
    """The dtype that a layer computes in and the dtype that it stores weights in."""

    def __init__(self, name: str) -> None:
        self.name = name if name in _MIXED else standardize_dtype(name)
        self.compute_dtype = self.name.removeprefix("mixed_")
        self.variable_dtype = "float32" if name in _MIXED else self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DTypePolicy) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self.name}">'


@dataclasses.dataclass
class _Defaults:
    floatx: str = "float32"
    epsilon: float = 1e-7
    policy: DTypePolicy | None = None


_defaults = _Defaults()


def floatx() -> str:
    """The default float dtype."""
    return _defaults.floatx


def set_floatx(value: str) -> None:
    """Sets the default float dtype. "float64" also switches JAX to 64 bits."""
    _defaults.floatx = errors.one_of("value", value, _FLOATS)
    if value == "float64":
        jax.config.update("jax_enable_x64", True)


def epsilon() -> float:
    """The small number that keeps logarithms and divisions finite."""
    return _defaults.epsilon


def set_epsilon(value: float) -> None:
    """Sets the number that `epsilon` returns."""
    _defaults.epsilon = value


def dtype_policy() -> DTypePolicy:
    """The policy of layers that are given no dtype."""
    return _defaults.policy or DTypePolicy(floatx())


def set_dtype_policy(policy: DTypePolicy | str | None) -> None:
    """Sets the policy of layers created from now on. None returns to the default."""
    _defaults.policy = None if policy is None else as_policy(policy)


def as_policy(dtype: Any) -> DTypePolicy:
    if dtype is None:
        return dtype_policy()
    if isinstance(dtype, dict):
        return DTypePolicy(dtype["config"]["name"])
    return dtype if isinstance(dtype, DTypePolicy) else DTypePolicy(dtype)


def standardize_dtype(dtype: Any) -> str:
    """The name of a dtype given as a string or as a Python, NumPy, JAX or TensorFlow type."""
    if dtype is None or dtype is float or (isinstance(dtype, str) and dtype == "float"):
        return floatx()
    if dtype is int or (isinstance(dtype, str) and dtype == "int"):
        return "int32"
    if not isinstance(dtype, str | type | np.dtype):
        dtype = getattr(dtype, "name", dtype)
    if isinstance(dtype, str) and dtype == "string":
        return dtype
    try:
        found = jnp.dtype(dtype)
    except TypeError:
        raise errors.unknown_name("dtype", dtype, (*_FLOATS, "int32", "bool", "string")) from None
    return "string" if found.kind in "OSUT" else str(found.name)


def storage_dtype(dtype: Any) -> str:
    """The dtype that JAX holds such values in: 32 bits for 64, unless JAX is set to 64."""
    return str(jax.dtypes.canonicalize_dtype(standardize_dtype(dtype)).name)


def dtype_of(value: Any) -> str:
    if isinstance(value, float):
        return floatx()
    return standardize_dtype(value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype)


def is_float(dtype: Any) -> bool:
    return str(dtype) in _FLOATS


def narrow(array: np.ndarray, what: str = "An array") -> np.ndarray:
    """Casts host data to a dtype that JAX holds. Integers that would wrap become floats."""
    if array.dtype.kind not in "iuf" or array.dtype.itemsize < 8:
        return array
    target = jax.dtypes.canonicalize_dtype(array.dtype)
    if target != array.dtype and target.kind != "f" and array.size:
        low, high, limits = array.min(), array.max(), np.iinfo(target)
        if low < limits.min or high > limits.max:
            errors.warn(
                f"{what} holds the {array.dtype} value {high if high > limits.max else low}, "
                f"which does not fit {target}, so it is read as float32 (7 significant digits). "
                "Rescale such values, or map identifiers to small integers first."
            )
            return array.astype("float32")
    return array.astype(target, copy=False)
