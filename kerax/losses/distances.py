"""Per-sample losses that measure a distance, a margin or an overlap."""

import math

import jax
import jax.numpy as jnp
import optax

from kerax.core import tags
from kerax.losses.crossentropy import advise_probabilities, advise_unit_targets, is_activated
from kerax.losses.pairing import advise_against, elementwise, leads
from kerax.losses.weighing import one_minus_ratio
from kerax.support.dtypes import epsilon
from kerax.support.types import Axes, Tensor, TensorLike
from kerax.symbolic import lifted


def _last_axis_mean(values: Tensor) -> Tensor:
    return values.mean(-1) if values.ndim else values


def _error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    y_true, y_pred = elementwise(y_true, y_pred)
    if is_activated(y_pred):
        remedy = "Rescale them, or drop the last layer's activation."
        advise_unit_targets(y_true, y_pred, "A sigmoid or softmax output", remedy)
    return y_pred - y_true


def _proportions(
    y_true: TensorLike, y_pred: TensorLike, loss: str, for_ids: str | None = None
) -> tuple[Tensor, Tensor]:
    y_true, y_pred = elementwise(y_true, y_pred, for_ids)
    advise_unit_targets(y_true, y_pred, loss, "Rescale them.")
    if not is_activated(y_pred):
        advise_probabilities(y_pred, loss, "End the model with a sigmoid or a softmax.")
    return y_true, y_pred


def _counts(y_true: TensorLike, y_pred: TensorLike, loss: str) -> tuple[Tensor, Tensor]:
    y_true, y_pred = elementwise(y_true, y_pred)
    message = f"{loss} cannot take negative targets, but one is {{value}}. Shift them, or use mse."
    advise_against(y_true < 0, y_true, y_pred, message)
    return y_true, y_pred


@lifted
def mean_squared_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The squared error, averaged over the last axis."""
    return _last_axis_mean(jnp.square(_error(y_true, y_pred)))


@lifted
def mean_absolute_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The absolute error, averaged over the last axis."""
    return _last_axis_mean(jnp.abs(_error(y_true, y_pred)))


@lifted
def mean_absolute_percentage_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The absolute error in percent of the target, averaged over the last axis."""
    y_true, y_pred = elementwise(y_true, y_pred)
    message = "A target is 0, so its percentage error is huge and means nothing. Use mae."
    advise_against((y_true == 0) & (y_pred != 0), y_true, y_pred, message)
    return 100 * _last_axis_mean(jnp.abs(y_true - y_pred) / jnp.maximum(jnp.abs(y_true), epsilon()))


@lifted
def mean_squared_logarithmic_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The squared error between `log(1 + y)` of both, averaged over the last axis."""
    true, pred = (jnp.log1p(jnp.maximum(y, epsilon())) for y in _counts(y_true, y_pred, "msle"))
    return _last_axis_mean(jnp.square(true - pred))


@lifted
def huber(y_true: TensorLike, y_pred: TensorLike, delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it."""
    return _last_axis_mean(optax.losses.huber_loss(_error(y_true, y_pred), delta=delta))


@lifted
def log_cosh(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The logarithm of the error's hyperbolic cosine, averaged over the last axis."""
    error = _error(y_true, y_pred)
    return _last_axis_mean(jnp.logaddexp(error, -error) - math.log(2))


def _unit_length(x: Tensor, axis: int) -> Tensor:
    return x * jax.lax.rsqrt(jnp.maximum(jnp.square(x).sum(axis, keepdims=True), epsilon() ** 2))


@lifted
def cosine_similarity(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Minus the cosine of the angle between target and output, so that -1 is best."""
    y_true, y_pred = elementwise(y_true, y_pred)
    return -(_unit_length(y_true, axis) * _unit_length(y_pred, axis)).sum(axis)


def _shortfall(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    y_true, y_pred = elementwise(y_true, y_pred)
    message = "A hinge expects the labels -1 (or 0) and 1, but one is {value}. One-hot encode them."
    advise_against(jnp.abs(y_true) > 1.25, y_true, y_pred, message)
    return jnp.maximum(1 - jnp.where(y_true == 0, -1, y_true) * y_pred, 0)


@lifted
def hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """How far scores fall short of a margin of 1. Labels are -1 (or 0) and 1."""
    return _last_axis_mean(_shortfall(y_true, y_pred))


@lifted
def squared_hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """`hinge` with each shortfall squared."""
    return _last_axis_mean(jnp.square(_shortfall(y_true, y_pred)))


@lifted
def categorical_hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """How far the true class's score falls short of leading the next best by 1."""
    y_true, y_pred = elementwise(y_true, y_pred, "sparse_categorical_crossentropy")
    return jnp.maximum(((1 - y_true) * y_pred).max(-1) - (y_true * y_pred).sum(-1) + 1, 0)


@lifted
def kl_divergence(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The Kullback-Leibler divergence of the predicted distribution from the true one."""
    both = _proportions(y_true, y_pred, "kl_divergence", "sparse_categorical_crossentropy")
    y_true, y_pred = (jnp.clip(y, epsilon(), 1) for y in both)
    return (y_true * jnp.log(y_true / y_pred)).sum(-1)


@lifted
def poisson(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The Poisson negative log-likelihood of counts, without its constant term."""
    y_true, y_pred = _counts(y_true, y_pred, "poisson")
    message = "poisson expects rates, but the output holds {value}. End the model with a softplus."
    advise_against(y_pred < 0, y_pred, y_pred, message)
    return _last_axis_mean(y_pred - y_true * jnp.log(y_pred + epsilon()))


def _real_steps(y_pred: Tensor) -> Tensor | None:
    mask = tags.get_tag(y_pred, "mask")
    return mask != 0 if mask is not None and leads(mask, y_pred.shape) else None


@lifted
def dice(y_true: TensorLike, y_pred: TensorLike, axis: Axes | None = None) -> Tensor:
    """One minus the Dice overlap along `axis`, by default that of the whole batch."""
    y_true, y_pred = _proportions(y_true, y_pred, "dice")
    return one_minus_ratio((2 * y_true * y_pred, y_true + y_pred), _real_steps(y_pred), axis)


@lifted
def tversky(
    y_true: TensorLike,
    y_pred: TensorLike,
    alpha: float = 0.5,
    beta: float = 0.5,
    axis: Axes | None = None,
) -> Tensor:
    """Like `dice`, with false positives weighted by `alpha` and false negatives by `beta`."""
    y_true, y_pred = _proportions(y_true, y_pred, "tversky")
    overlap = y_true * y_pred
    wrong = alpha * (1 - y_true) * y_pred + beta * y_true * (1 - y_pred)
    return one_minus_ratio((overlap, overlap + wrong), _real_steps(y_pred), axis)
