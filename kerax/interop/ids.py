"""Reporting ids that lie outside an embedding, which JAX would clamp or turn into NaN."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import checks
from kerax.core.scope import setting

_lookups: ContextVar[list[tuple[Any, str, int]] | None] = ContextVar("lookups", default=None)


@jax.custom_batching.custom_vmap
def _extremes(ids: Any) -> Any:
    return jnp.stack([ids.min(initial=0), ids.max(initial=0)])


@_extremes.def_vmap
def _extremes_of_all_examples(size: int, is_batched: Any, ids: Any) -> tuple[Any, bool]:
    # A result that is the same for all examples can be read outside the vmap.
    return _extremes(ids), False


def noted(vectors: Any, ids: Any, name: str, rows: int) -> Any:
    """Notes a lookup for `checking`, and returns its `vectors`, with NaN for any bad id."""
    ids = jnp.asarray(ids, "int32")
    if (lookups := _lookups.get()) is not None:
        lookups.append((_extremes(ids), name, rows))
    is_valid = (ids >= 0) & (ids < rows)
    if jnp.shape(vectors)[:-1] != ids.shape:
        return vectors
    return jnp.where(is_valid[..., None], vectors, jnp.nan)


@contextlib.contextmanager
def checking() -> Iterator[None]:
    lookups: list[tuple[Any, str, int]] = []
    with setting(_lookups, lookups):
        yield
    for ids, name, rows in lookups:
        # Ids cannot leave a scan or a remat. There the NaN stops training in their place.
        with contextlib.suppress(jax.errors.UnexpectedTracerError):
            checks.require(
                (ids >= 0) & (ids < rows),
                ids,
                f"{name} got the id {{value}}, which is out of range for its {rows} rows. Ids must "
                f"be from 0 to {rows - 1}: set its size to the largest id plus one.",
            )


def watch(embedding: Any) -> None:
    """Makes our own copy of an NNX or Equinox embedding note its lookups, as neither has hooks."""
    object.__setattr__(embedding, "__class__", _noting(type(embedding)))


@functools.cache
def _noting(base: Any) -> type:
    def look_up(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        vectors = base.__call__(self, inputs, *args, **kwargs)
        return noted(vectors, inputs, base.__name__, self.num_embeddings)

    return type(base)(base.__name__, (base,), {"__call__": look_up, "__module__": __name__})
