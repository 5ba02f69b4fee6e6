"""Dtype names, dtype policies, and narrowing 64-bit host data without wrapping it."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from kerax.keras2.left_out import REFUSALS
from kerax.support import errors
from kerax.support.types import Config, DType

HALVES = ("float16", "bfloat16")
_FLOATS = (*HALVES, "float32", "float64")
WIDE = frozenset(["float64", "int64", "uint64", "complex128"])
_WIDE_DTYPES = WIDE.union(map(np.dtype, WIDE))
_INEXACT = {
    form for name in (*_FLOATS, "complex64", "complex128") for form in (name, jnp.dtype(name))
}
_MIXED = ("mixed_float16", "mixed_bfloat16")


class DTypePolicy:
    """The dtype that a layer computes in and the dtype that it stores weights in."""

    def __init__(self, name: DType) -> None:
        if "_from_" in str(name):
            raise ValueError(f"dtype is {name!r}. {REFUSALS['kerax.quantizers']}")
        self.name = str(name) if name in _MIXED else standardize_dtype(name)
        self.compute_dtype = self.name.removeprefix("mixed_")
        self.variable_dtype = "float32" if name in _MIXED else self.name
        if self.name == "float64":
            _defaults.has_doubles = True
            asked_dtype(self.name)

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
    # Whether it was kerax that switched JAX to 64 bits, and so may switch it back.
    has_switched: bool = False
    has_doubles: bool = False


_defaults = _Defaults()


def floatx() -> str:
    """The default float dtype."""
    return _defaults.floatx


def wide_floatx() -> str:
    """`floatx`, but at least float32: the dtype of rates and sums."""
    return "float64" if floatx() == "float64" else "float32"


def set_floatx(value: str) -> None:
    """Sets the default float dtype. "float64" also switches JAX to 64 bits."""
    _defaults.floatx = errors.one_of("value", value, _FLOATS)
    _follow_defaults()


def _follow_defaults() -> None:
    is_wide = "float64" in (floatx(), dtype_policy().name)
    if (is_wide and not jax.enable_x64.value) or (_defaults.has_switched and not is_wide):
        jax.config.update("jax_enable_x64", is_wide)
        _defaults.has_switched = is_wide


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
    _follow_defaults()


PolicyLike: TypeAlias = DTypePolicy | DType | Config | None


def as_policy(dtype: PolicyLike) -> DTypePolicy:
    if dtype is None:
        return dtype_policy()
    if isinstance(dtype, dict):
        if reason := REFUSALS.get(f"kerax.dtype_policies.{dtype.get('class_name')}"):
            raise ValueError(reason)
        return DTypePolicy(dtype["config"]["name"])
    return dtype if isinstance(dtype, DTypePolicy) else DTypePolicy(dtype)


def standardize_dtype(dtype: DType | None) -> str:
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


def storage_dtype(dtype: DType | None) -> str:
    """The dtype that JAX holds such values in: 32 bits for 64, unless JAX is set to 64."""
    return str(jax.dtypes.canonicalize_dtype(standardize_dtype(dtype)).name)


def asked_dtype(dtype: DType | None) -> str:
    """The dtype for values that someone wants in `dtype`, which is 64 bits if they say so."""
    name = standardize_dtype(dtype)
    if name in WIDE and not jax.enable_x64.value:
        # This leaves every default at 32 bits, as `jax_enable_x64` would not.
        jax.config.update("jax_explicit_x64_dtypes", "allow")
    return name


def exact_for(*dtypes: object) -> contextlib.AbstractContextManager[object]:
    """JAX's 64-bit mode if any is that wide, since otherwise it narrows the host's values."""
    is_wide = not _WIDE_DTYPES.isdisjoint(dtypes)
    return jax.enable_x64(True) if is_wide else contextlib.nullcontext()


def has_doubles() -> bool:
    """Whether any layer may compute in float64 while JAX's defaults are 32 bits."""
    return _defaults.has_doubles and not jax.enable_x64.value


def dtype_of(value: object) -> str:
    if isinstance(value, float):
        return floatx()
    return standardize_dtype(value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype)


def is_float(dtype: object) -> bool:
    return str(dtype) in _FLOATS


def is_inexact(dtype: object) -> bool:
    """Whether values of this dtype can have a gradient."""
    return dtype in _INEXACT


def at_least_float32(array: jax.Array) -> jax.Array:
    return array.astype(jnp.promote_types(array.dtype, "float32"))


def fits(array: np.ndarray, dtype: DType) -> bool:
    """Whether a cast of integers to integers would keep them."""
    if array.dtype.kind not in "iu" or np.dtype(dtype).kind not in "iu" or not array.size:
        return True
    limits = np.iinfo(np.dtype(dtype).str)
    return bool(limits.min <= array.min() and array.max() <= limits.max)


def narrow(array: np.ndarray) -> np.ndarray | jax.Array:
    """Host data in the dtype that JAX gives it. Integers that would wrap keep their 64 bits."""
    if array.dtype.kind not in "iuf" or array.dtype.itemsize < 8:
        return array
    target = jax.dtypes.canonicalize_dtype(array.dtype)
    if target == array.dtype or fits(array, target):
        return array.astype(target, copy=False)
    if jax.process_count() > 1:
        raise ValueError(
            f"The data holds {array.dtype} values from {array.min()} to {array.max()}, which "
            "several processes can share only in JAX's 64-bit mode. Set jax_enable_x64, or cast "
            "the values to floats."
        )
    with exact_for(asked_dtype(array.dtype)):
        return jnp.asarray(np.array(array))
