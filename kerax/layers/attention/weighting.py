"""From scores to attention weights: which pairs may attend, and the softmax over them."""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp

from kerax.core.tensors import as_tensor
from kerax.support import dtypes
from kerax.support.types import Tensor


def all_of(masks: Iterable[Tensor | None]) -> Tensor | None:
    """Where every given mask is true, or None if there is no mask."""
    given = [as_tensor(mask, bool) for mask in masks if mask is not None]
    return functools.reduce(jnp.logical_and, given) if given else None


def band(
    scores: Tensor, causal: bool, window: int | None = None, rows: Tensor | None = None
) -> Tensor | None:
    """The pairs that their positions allow, or None for all. `rows` are those of the queries."""
    if not causal and window is None:
        return None
    rows = jnp.arange(scores.shape[-2]) if rows is None else rows
    ago = rows[:, None] - jnp.arange(scores.shape[-1])
    return all_of([ago >= 0 if causal else None, None if window is None else abs(ago) < window])


def softmax(scores: Tensor, allowed: Tensor | None, evens_out: bool = False) -> Tensor:
    """Weights along the last axis. A row with no allowed key is zero, unless it `evens_out`."""
    wide = dtypes.at_least_float32(scores)
    wide = wide if allowed is None else jnp.where(allowed, wide, jnp.finfo(wide.dtype).min / 2)
    weights = jax.nn.softmax(wide).astype(scores.dtype)
    return weights if allowed is None or evens_out else jnp.where(allowed, weights, 0)
