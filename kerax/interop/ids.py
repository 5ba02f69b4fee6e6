"""Reporting ids that lie outside an embedding, which JAX would clamp or turn into NaN."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import checks, tracing
from kerax.core.scope import setting

# The trace in which checks can be made, and the lookups to check there.
_checking: ContextVar[tuple[Any, list[Any]] | None] = ContextVar("checking", default=None)


def noted(vectors: Any, ids: Any, name: str, rows: int) -> Any:
    """Notes a lookup for `checking`, and returns its `vectors`, with NaN for any bad id.

    Ids cannot be read from outside a scan, jit or remat. There the NaN stops training instead.
    """
    trace, lookups = _checking.get() or (None, [])

    def note(ids: Any) -> Any:
        if tracing.trace_state() == trace or not tracing.is_traced(ids):
            lookups.append((ids, name, rows))
        else:
            # The rule runs one vmap further out, and gets the ids of all its examples.
            identity = jax.custom_batching.custom_vmap(lambda ids: ids)
            identity.def_vmap(lambda size, is_batched, ids: (note(ids), is_batched[0]))
            identity(ids)
        return ids

    ids = note(jnp.asarray(ids, "int32"))
    if jnp.shape(vectors)[:-1] != ids.shape:
        return vectors
    return jnp.where(((ids >= 0) & (ids < rows))[..., None], vectors, jnp.nan)


@contextlib.contextmanager
def checking() -> Iterator[None]:
    lookups: list[Any] = []
    with setting(_checking, (tracing.trace_state(), lookups)):
        yield
    for ids, name, rows in lookups:
        checks.require(
            (ids >= 0) & (ids < rows),
            ids,
            f"{name} got the id {{value}}, which is out of range for its {rows} rows. Ids must be "
            f"from 0 to {rows - 1}: set its size to the largest id plus one.",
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
