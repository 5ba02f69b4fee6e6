"""Metrics that add up or average what they are given, or what a function makes of a batch."""

import jax.numpy as jnp

from kerax.configs import serialization
from kerax.core import tags
from kerax.core.tensors import leaves
from kerax.losses import base as losses
from kerax.losses import pairing, weighing
from kerax.losses.pairing import Arrays
from kerax.metrics.base import _Recorded, weights_of
from kerax.metrics.records import Average, ratio
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Config, Tensor, TensorLike


class _OfValues(_Recorded):
    def update_state(self, values: TensorLike, sample_weight: TensorLike | None = None) -> None:
        weights, values = weights_of(sample_weight, values), pairing.as_float(values)
        if values.ndim == 0 and weights is not None:
            values = jnp.broadcast_to(values, weights.shape)
        self._merge(self._record_type.from_model_output(values, weights))


class Sum(_OfValues):
    """The weighted sum of all values."""

    def __init__(self, name: str | None = "sum", dtype: PolicyLike = None) -> None:
        super().__init__(name, dtype, ())

    @property
    def total(self) -> Tensor:
        """The weighted sum so far."""
        return self._record.pair[0]


class Mean(_OfValues):
    """The weighted mean of all values."""

    _record_type = Average

    def __init__(self, name: str | None = "mean", dtype: PolicyLike = None) -> None:
        super().__init__(name, dtype, (2,))

    @property
    def total(self) -> Tensor:
        """The weighted sum so far."""
        return self._record.pair[0, 0]

    @property
    def count(self) -> Tensor:
        """The sum of the weights so far, or the number of samples."""
        return self._record.pair[0, 1]


class _MeanOf(Mean):
    """The mean of `fn`, which gets the attributes that are named like its options."""

    fn: losses.LossFunction

    def _values(self, y_true: Arrays, y_pred: Arrays, weights: Tensor | None) -> Tensor:
        return self.fn(*losses.paired(y_true, y_pred, weights), **losses.options_of(self.fn, self))

    def update_state(  # type: ignore[override]
        self, y_true: Arrays, y_pred: Arrays, sample_weight: TensorLike | None = None
    ) -> None:
        weights = weights_of(sample_weight, y_pred)
        values = self._values(y_true, y_pred, weights)
        if ratio_of := tags.get_tag(values, "ratio_of"):
            values, weights = weighing.one_minus_ratio(ratio_of, weights), None
        if weights is not None:
            weights = pairing.trimmed(weights, max(values.ndim, 1))
            if values.ndim < weights.ndim:
                values, weights = self._weighed_within(values, y_true, y_pred, weights)
        elif values.ndim == 0:
            weights, first = tags.get_tag(values, "count"), leaves(y_pred)[0]
            if weights is None and hasattr(first, "shape"):
                # One number for the batch counts once for each of its samples.
                weights = jnp.ones(first.shape[:1])
        super().update_state(values, weights)

    def _weighed_within(
        self, values: Tensor, y_true: Arrays, y_pred: Arrays, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Values and their weights, where `fn` has itself reduced axes that the weights run along.

        A plain mean is taken again with the weights. Any other figure stands, as it may well skip
        padding by itself.
        """
        axes, mask = tuple(range(values.ndim, weights.ndim)), tags.get_tag(y_pred, "mask")
        real = pairing.spread_mask(True if mask is None else mask, weights.shape)
        can_weigh = ((weights == weights.max(axes, keepdims=True)) | ~real).all()
        if found := weighing.by_position(self._values, y_true, y_pred, weights.ndim):
            parts, counts = found
            weights = pairing.spread(weights, parts.shape)
            is_mean = weighing.is_mean_of(values, parts, counts, weights)
            means = ratio(pairing.weighted(parts, weights).sum(axes), weights.sum(axes))
            values, can_weigh = jnp.where(is_mean, means, values), can_weigh | is_mean
        weighing.require_weighable(
            can_weigh | ~jnp.isfinite(values),
            f"The metric '{self.name}'",
            "list it under metrics and not weighted_metrics",
        )
        if values.ndim == 0:
            return values, weights.sum()
        return values, ratio(weights.sum(axes), pairing.spread(real, weights.shape).sum(axes))


class MeanMetricWrapper(_MeanOf):
    """The mean of `fn(y_true, y_pred, **kwargs)` over all samples."""

    def __init__(
        self,
        fn: losses.LossFunction,
        name: str | None = None,
        dtype: PolicyLike = None,
        **kwargs: object,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be a function of (y_true, y_pred), got {fn!r}.")
        losses.refuse_optax(fn, "The metric")
        super().__init__(name, dtype)
        self.fn, self._fn_kwargs = fn, kwargs

    def _values(self, y_true: Arrays, y_pred: Arrays, weights: Tensor | None) -> Tensor:
        if isinstance(self.fn, losses.Loss) and self.fn.reduction != "sum":
            return self.fn._values(y_true, y_pred, weights)
        if losses.built_in_function(self.fn):
            return self.fn(*losses.paired(y_true, y_pred, weights), **self._fn_kwargs)
        return losses.per_sample(
            lambda *pair: self.fn(*pair, **self._fn_kwargs), y_true, y_pred, weights
        )

    def get_config(self) -> Config:
        config = super().get_config()
        return config | serialization.serialize(self._fn_kwargs) if "fn" in config else config
