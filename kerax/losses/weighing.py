"""Applying weights to a function that has already reduced the axes that they run along."""

import contextlib
from collections.abc import Callable

import jax
import jax.numpy as jnp

from kerax.core import checks, tags
from kerax.core.scope import nested_scope, uncached
from kerax.core.tensors import as_tensor
from kerax.losses import pairing
from kerax.losses.pairing import Arrays
from kerax.support.dtypes import epsilon
from kerax.support.types import Axes, Tensor

Values = Callable[[Tensor, Tensor, None], Tensor]


def one_minus_ratio(
    terms: tuple[Tensor, Tensor], weights: Tensor | None, axis: Axes | None = None
) -> Tensor:
    """One minus the ratio of two sums. Batches averaged by `count` give that of all their rows."""
    top, bottom = (pairing.weighted(x, weights) for x in terms)
    total = bottom.sum(axis) + epsilon()
    value = 1 - top.sum(axis) / total
    return value if value.ndim else tags.tag(value, count=total, ratio_of=(top, bottom))


def by_position(
    values_of: Values, y_true: Arrays, y_pred: Arrays, axes: int
) -> tuple[Tensor, Tensor] | None:
    """The value and the count of each position of the first `axes` axes, as a batch of its own.

    It is None for a function that cannot run on one position.
    """

    def alone(position: tags.Tagged) -> tuple[Tensor, Tensor]:
        true, pred = jax.tree.map(lambda x: x[(None,) * axes], position).unwrap()
        with nested_scope():
            value = values_of(true, pred, None)
        count = tags.get_tag(value, "count")
        return value.reshape(()), jnp.asarray(1.0) if count is None else count

    each = uncached(alone)
    for _ in range(axes):
        each = jax.vmap(each)
    pair = tuple(as_tensor(y) if pairing.is_one_array(y) else y for y in (y_true, y_pred))
    with contextlib.suppress(Exception):
        return each(tags.Tagged(pair))
    return None


def is_mean_of(whole: Tensor, parts: Tensor, counts: Tensor, weights: Tensor) -> Tensor:
    """Whether `whole` is the mean of `parts`, or of those with a weight, over the axes it lacks."""
    axes = tuple(range(whole.ndim, parts.ndim))

    def agrees(counts: Tensor) -> Tensor:
        terms = pairing.weighted(parts, counts)
        gap = jnp.abs(terms.sum(axes) - whole * counts.sum(axes))
        allowed = 1e-3 * jnp.abs(terms).sum(axes) + 1e-6 * counts.sum(axes)
        return ((gap <= allowed) & jnp.isfinite(gap)).all()

    return agrees(counts) | agrees(pairing.weighted(counts, weights != 0))


def require_weighable(can_weigh: Tensor, owner: str, remedy: str) -> None:
    checks.require(
        can_weigh,
        0,
        f"{owner} gives one number for several samples or steps, and it is not their mean, so "
        "sample_weight and class_weight cannot apply to it. Make it return a value for each, "
        f"or {remedy}.",
    )


def shares_of_loss(
    whole: Tensor, values_of: Values, y_true: Arrays, y_pred: Arrays, weights: Tensor, name: str
) -> Tensor:
    """`whole`, a mean or a sum over the batch, as a value for each weight, tagged with a count."""
    are_equal = (weights == weights.ravel()[0]).all()
    shares, can_weigh = jnp.broadcast_to(whole, weights.shape), are_equal | ~jnp.isfinite(whole)
    # Parts that go unused must not send NaN back through their gradient.
    guarded = jax.tree.map(
        lambda x: jnp.where(are_equal, jax.lax.stop_gradient(x), x), tags.Tagged(y_pred)
    )
    count = tags.get_tag(whole, "count")
    if found := by_position(values_of, y_true, guarded.unwrap(), weights.ndim):
        parts, counts = found
        parts = jnp.where(is_mean_of(whole, parts, counts, weights), parts, parts * parts.size)
        can_weigh |= is_mean_of(whole, parts, counts, weights)
        shares = jnp.where(are_equal, whole, parts * counts / jnp.maximum(counts.mean(), epsilon()))
        count = None if count is None else counts.sum()
    require_weighable(can_weigh, f"The loss '{name}'", "drop the weights")
    return tags.tag(shares, count=count)
