"""Reporting ids that lie outside an embedding, which JAX would clamp or turn into NaN."""

import dataclasses
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import checks, tracing
from kerax.interop.adapter import Values
from kerax.support.context import setting
from kerax.support.types import T


@dataclasses.dataclass
class _Lookup:
    name: str
    rows: int
    # None where they cannot be read from outside, as in a scan, jit or remat.
    ids: jax.Array | None = None


# The trace in which checks can be made, and the lookups to check there.
_checking: ContextVar[tuple[object, list[_Lookup]] | None] = ContextVar("checking", default=None)


def noted(vectors: jax.Array, ids: object, name: str, rows: int) -> jax.Array:
    """Notes a lookup for `checked`, and returns its `vectors`, with NaN for any bad id."""
    (trace, lookups), lookup = _checking.get() or (None, []), _Lookup(name, rows)
    lookups.append(lookup)

    def note(ids: jax.Array) -> jax.Array:
        if tracing.trace_state() == trace or not tracing.is_traced(ids):
            lookup.ids = ids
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


def checked(apply: Callable[[], tuple[T, Values]]) -> tuple[T, Values]:
    """Runs an adapter's `apply`, and checks the lookups that it notes."""
    lookups: list[_Lookup] = []
    with setting(_checking, (tracing.trace_state(), lookups)):
        outputs, values = apply()
    for lookup in sorted(lookups, key=lambda lookup: lookup.ids is None):
        name, rows, ids = lookup.name, lookup.rows, lookup.ids
        problem = (
            f"is out of range for its {rows} rows. Ids must be from 0 to {rows - 1}: set its size "
            "to the largest id plus one."
        )
        if ids is not None:
            message = f"{name} got the id {{value}}, which {problem}"
            checks.require((ids >= 0) & (ids < rows), ids, message)
        else:
            arrays = [x for x in jax.tree.leaves(outputs) if isinstance(x, jax.Array)]
            message = f"The module returned NaN, as it does when {name} gets an id that {problem}"
            checks.require(~jnp.array([jnp.isnan(x).any() for x in arrays]).any(), 0, message)
    return outputs, values


def watch(embedding: Any) -> None:
    """Makes our own copy of an NNX or Equinox embedding note its lookups, as neither has hooks."""
    object.__setattr__(embedding, "__class__", _noting(embedding.__class__))


@functools.cache
def _noting(base: type) -> type:
    def look_up(self: Any, inputs: jax.Array, *args: object, **kwargs: object) -> jax.Array:
        vectors = base.__call__(self, inputs, *args, **kwargs)
        return noted(vectors, inputs, base.__name__, self.num_embeddings)

    return type(base)(base.__name__, (base,), {"__call__": look_up, "__module__": __name__})
