"""F-scores: Keras's classes, and the metric behind the name "f1"."""

import jax
import jax.numpy as jnp

from kerax.core import checks
from kerax.core.tensors import as_tensor
from kerax.losses import pairing
from kerax.losses.pairing import weighted
from kerax.metrics import reading
from kerax.metrics.base import _Recorded
from kerax.metrics.records import Sums, histogram, ratio
from kerax.support import errors
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Tensor, TensorLike


class FBetaScore(_Recorded):
    """The harmonic mean of precision and recall, in which recall counts `beta` times as much.

    Without a `threshold` the highest output is the prediction. For one unit, and for sigmoids that
    stand for several labels, it is each probability above 0.5.
    """

    def __init__(
        self,
        average: str | None = None,
        beta: float = 1.0,
        threshold: float | None = None,
        name: str | None = "fbeta_score",
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(name, dtype)
        self.average = errors.one_of("average", average, (None, "micro", "macro", "weighted"))
        self.beta = errors.in_range("beta", beta, 1e-7)
        self.threshold = (
            None if threshold is None else errors.in_range("threshold", threshold, 0, 1)
        )

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> None:
        y_true, y_pred = as_tensor(y_true), pairing.as_float(y_pred)
        if self.threshold is None and reading.has_one_unit(y_pred):
            counts = reading.one_unit_table(y_true, y_pred, sample_weight)
        elif self.threshold is None and reading.is_multi_label(y_true, y_pred) is None:
            odd_rows, single, multi = reading.both_readings(y_true, y_pred, sample_weight)
            both = [self._counts(*single), self._counts(*multi)]
            counts = jnp.concatenate([*both, jnp.full_like(both[0][:1], odd_rows)])
        else:
            counts = self._counts(y_true, y_pred, sample_weight)
        self._merge(Sums.of(counts))

    def _counts(self, y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike | None) -> Tensor:
        """For each class: the right predictions, all predictions and all labels."""
        y_true, y_pred, weights, from_ids = reading.per_class(y_true, y_pred, sample_weight)
        classes = 1 if reading.has_one_unit(y_pred) else y_pred.shape[-1]
        checks.require(
            (jnp.abs(y_true - 0.5) <= 0.75) | (weights == 0),
            y_true,
            f"The metric '{self.name}' needs the labels 0 and 1 for each unit, but a target is "
            "{value}. Convert the labels, or give rows that have none a sample_weight of 0.",
        )
        if self.threshold is None and (from_ids or not reading.is_multi_label(y_true, y_pred)):
            chosen = jax.nn.one_hot(y_pred.argmax(-1), classes, dtype=y_pred.dtype)
        else:
            threshold = 0.5 if self.threshold is None else self.threshold
            chosen = reading.scores_for([threshold], y_pred, from_ids) > threshold
        kinds = (y_true * chosen, chosen, y_true)
        return jnp.stack([weighted(x, weights).reshape(-1, classes).sum(0) for x in kinds])

    def _figure(self, computed: Tensor) -> Tensor:
        if len(computed) == 2:
            (_, false_alarms), (misses, hits) = reading.one_unit_confusion(computed)
            computed = jnp.stack([hits, hits + false_alarms, hits + misses])[:, None]
        elif len(computed) == 7:
            computed = jnp.where(computed[6] > 0, computed[3:6], computed[:3])
        hits, called, actual = computed.sum(1) if self.average == "micro" else computed
        scores = ratio((1 + self.beta**2) * hits, self.beta**2 * actual + called)
        if self.average in (None, "micro"):
            return scores
        shares = self._shares(called, actual)
        return ratio((scores * shares).sum(), shares.sum())

    def _shares(self, called: Tensor, actual: Tensor) -> Tensor:
        return actual if self.average == "weighted" else jnp.ones_like(actual)


class F1Score(FBetaScore):
    """The harmonic mean of precision and recall, for each class or averaged."""

    def __init__(
        self,
        average: str | None = None,
        threshold: float | None = None,
        name: str | None = "f1_score",
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(average, 1.0, threshold, name, dtype)


class F1(F1Score):
    """The positive class's F1 for one unit, and otherwise scikit-learn's macro average."""

    _is_multi_label = False

    def __init__(self, name: str | None = "f1", dtype: PolicyLike = None) -> None:
        super().__init__("macro", None, name, dtype)

    def _counts(self, y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike | None) -> Tensor:
        self._is_multi_label = bool(reading.is_multi_label(y_true, y_pred))
        if self._is_multi_label:
            return super()._counts(y_true, y_pred, sample_weight)
        true, chosen, weights = reading.decisions(y_true, y_pred, sample_weight)
        kinds = (jnp.where(true == chosen, true, -1), chosen, true)
        return jnp.stack([histogram(ids, weights, y_pred.shape[-1]) for ids in kinds])

    def _shares(self, called: Tensor, actual: Tensor) -> Tensor:
        return ((called + actual > 0) | self._is_multi_label).astype(actual.dtype)
