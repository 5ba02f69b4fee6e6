"""The CLU records behind every built-in metric: sums that stay exact and merge in any order."""

import functools
import math
from typing import Self

import clu.metrics
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from kerax.losses import pairing
from kerax.losses.pairing import weighted
from kerax.support.types import Tensor

_DENSE_LIMIT = 2**15
_CHUNK = 2**14


@jax.jit
def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    return jnp.where(bottom == 0, 0, top / jnp.where(bottom == 0, 1, bottom))


@functools.partial(jax.jit, static_argnames="size")
def histogram(bins: Tensor, weights: Tensor, size: int) -> Tensor:
    """The total weight in each of `size` bins. Items outside them are dropped."""
    bins, weights = bins.ravel(), weights.ravel()
    if bins.size * size <= _DENSE_LIMIT:
        return jnp.where(bins[:, None] == jnp.arange(size), weights[:, None], 0).sum(0)
    # A scatter adds one item at a time, which stalls in float32, so each chunk gets its own bins.
    chunk = max(_CHUNK, size)
    totals = jnp.zeros((math.ceil(bins.size / chunk), size), weights.dtype)
    places = jnp.arange(bins.size) // chunk, jnp.where(bins < 0, size, bins)
    return totals.at[places].add(weights, mode="drop").sum(0)


@jax.jit
def _add_pairs(a: Tensor, b: Tensor) -> Tensor:
    """Knuth's two-sum: the second row keeps what rounding drops from the first."""
    rough = a[0] + b[0]
    share = rough - a[0]
    lost = (a[0] - (rough - share)) + (b[0] - share) + (a[1] + b[1])
    finite = jnp.isfinite(rough)
    high = jnp.where(finite, rough + lost, rough)
    return jnp.stack([high, jnp.where(finite, lost - (high - rough), 0)])


@flax.struct.dataclass
class Sums(clu.metrics.Metric):
    """An array of running sums, each held as two floats, which doubles its precision."""

    pair: Tensor

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(2, "float32"))

    @classmethod
    def of(cls, sums: Tensor) -> Self:
        return cls(jnp.stack([sums, jnp.zeros_like(sums)]))

    @classmethod
    def from_model_output(cls, values: Tensor, weights: Tensor | None = None, **_: object) -> Self:
        return cls.of(weighted(values, weights).sum())

    def merge(self, other: Self) -> Self:
        return type(self)(_add_pairs(self.pair, other.pair))

    def compute(self) -> Tensor:
        return self.pair[0]

    def exact(self) -> np.ndarray:
        """The sums in float64, on the host."""
        return np.asarray(self.pair, "float64").sum(0)


@flax.struct.dataclass
class Average(Sums):
    """A weighted total and its weight. Axes that the weights do not cover are averaged first."""

    @classmethod
    def from_model_output(cls, values: Tensor, weights: Tensor | None = None, **_: object) -> Self:
        covered = 1 if weights is None else max(weights.ndim, 1)
        if values.ndim > covered:
            values = values.mean(tuple(range(covered, values.ndim)))
        count = values.size if weights is None else pairing.spread(weights, values.shape).sum()
        return cls.of(
            jnp.stack([weighted(values, weights).sum(), jnp.asarray(count, values.dtype)])
        )

    def compute(self) -> Tensor:
        total, count = jnp.broadcast_to(self.pair[0], 2)
        return ratio(total, count)


@flax.struct.dataclass
class Residuals(Sums):
    """For each column: the rows, their weight, the targets' mean and spread, and the error."""

    @classmethod
    def from_model_output(  # type: ignore[override]
        cls, labels: Tensor, predictions: Tensor, weights: Tensor, **_: object
    ) -> Self:
        def total(values: Tensor) -> Tensor:
            return weighted(values, weights).sum(0)

        weight = weights.sum(0)
        pivot = ratio(total(labels), weight)
        rest = ratio(total(labels - pivot), weight)
        spread, error = total((labels - pivot - rest) ** 2), total((labels - predictions) ** 2)
        sums = jnp.stack([(weights != 0).sum(0, weight.dtype), weight, pivot, spread, error])
        return cls(cls.of(sums).pair.at[1, 2].set(rest))

    def merge(self, other: Self) -> Self:
        if 1 in (self.pair.ndim, other.pair.ndim):
            return other if self.pair.ndim == 1 else self
        # Chan's update: only differences between means are squared, so a large mean costs nothing.
        weight, added = self.pair[0, 1], other.pair[0, 1]
        gap, share = (other.pair[:, 2] - self.pair[:, 2]).sum(0), ratio(added, weight + added)
        step = other.pair.at[:, 2].set(0).at[0, 2].set(gap * share)
        step = step.at[0, 3].add(gap**2 * weight * share)
        return type(self)(jnp.where(weight == 0, other.pair, _add_pairs(self.pair, step)))
