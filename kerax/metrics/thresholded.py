"""Metrics made of true and false positives and negatives at thresholds."""

from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from kerax.configs.arguments import config_rules
from kerax.core import tags
from kerax.losses import crossentropy
from kerax.metrics import reading
from kerax.metrics.base import _Recorded
from kerax.metrics.records import Sums, histogram, ratio
from kerax.support import errors
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Tensor, TensorLike


def listed_thresholds(thresholds: ArrayLike) -> list[float]:
    listed = [float(errors.in_range("thresholds", t, 0, 1)) for t in np.ravel(thresholds).tolist()]
    if not listed:
        raise ValueError(f"thresholds must hold at least one number, got {thresholds!r}.")
    return listed


def advise_if_unread(y_pred: Tensor, name: str) -> None:
    """Warns of scores outside [0, 1] where no loss says how to read them."""
    if reading.are_logits(y_pred) is None:
        remedy = "End the model with a sigmoid or a softmax, or use a loss with from_logits=True."
        crossentropy.advise_probabilities(y_pred, f"The metric '{name}'", remedy)


class _Thresholded(_Recorded):
    """Keeps the weight of negatives and of positives between each two neighbouring thresholds."""

    top_k: int | None = None
    class_id: int | None = None

    def __init__(
        self,
        thresholds: Sequence[float],
        name: str | None,
        dtype: PolicyLike,
        columns: int | None = 1,
    ) -> None:
        super().__init__(
            name, dtype, None if columns is None else (2, len(thresholds) + 1, columns)
        )
        self.thresholds = list(thresholds)

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> None:
        y_true, y_pred, weights, from_ids = reading.per_class(y_true, y_pred, sample_weight)
        if not from_ids and tags.get_tag(y_pred, "are_logits") is None:
            labels, reader = jnp.where(weights == 0, 0, y_true), f"The metric '{self.name}'"
            crossentropy.advise_unit_targets(labels, y_pred, reader, "Use the labels 0 and 1.")
        scores = self._scores(y_pred, from_ids)
        if self.top_k is not None:
            if self.top_k > scores.shape[-1]:
                raise ValueError(
                    f"top_k={self.top_k} exceeds the {scores.shape[-1]} classes. Lower it."
                )
            best = jax.lax.top_k(scores, self.top_k)[1]
            is_best = (best[..., None] == jnp.arange(scores.shape[-1])).any(-2)
            scores = jnp.where(is_best, scores, -jnp.inf)
        if self.class_id is not None:
            if scores.ndim < 2 or not 0 <= self.class_id < scores.shape[-1]:
                raise ValueError(
                    f"class_id={self.class_id} is not a column of outputs of shape {scores.shape}. "
                    "Classes count from 0; leave it out for one unit."
                )
            y_true, scores, weights = (x[..., self.class_id] for x in (y_true, scores, weights))
        self._count(y_true, scores, weights)

    def _scores(self, y_pred: Tensor, from_ids: bool) -> Tensor:
        return reading.scores_for(self.thresholds, y_pred, from_ids)

    def _count(self, y_true: Tensor, scores: Tensor, weights: Tensor, columns: int = 1) -> None:
        edges = np.sort(np.array(self.thresholds, scores.dtype))
        method = "compare_all" if min(scores.size // 256, len(edges)) <= 8 else "scan_unrolled"
        bands = jnp.where(jnp.isnan(scores), 0, jnp.searchsorted(edges, scores, method=method))
        bins = ((y_true > 0.5) * (len(edges) + 1) + bands).reshape(-1, columns)
        shape = (2, len(edges) + 1, columns)
        counts = histogram(bins * columns + jnp.arange(columns), weights, int(np.prod(shape)))
        self._merge(Sums.of(counts.reshape(shape)))

    def _side(self, label: int, above: bool) -> Tensor:
        if self._sums is None:
            return jnp.zeros(len(self.thresholds))
        bands = self._record.compute()[label]
        totals = jax.lax.cumsum(bands[1:], reverse=True) if above else jax.lax.cumsum(bands[:-1])
        totals = totals[np.argsort(np.argsort(self.thresholds))]
        return totals if getattr(self, "multi_label", False) else totals[:, 0]

    true_positives = property(lambda self: self._side(1, True), doc="One for each threshold.")
    false_positives = property(lambda self: self._side(0, True), doc="One for each threshold.")
    true_negatives = property(lambda self: self._side(0, False), doc="One for each threshold.")
    false_negatives = property(lambda self: self._side(1, False), doc="One for each threshold.")

    def _rate(self, name: str) -> Tensor:
        right, wrong = {
            "precision": ("true_positives", "false_positives"),
            "recall": ("true_positives", "false_negatives"),
            "sensitivity": ("true_positives", "false_negatives"),
            "specificity": ("true_negatives", "false_positives"),
        }[name]
        hits = getattr(self, right)
        return ratio(hits, hits + getattr(self, wrong))


@config_rules(thresholds=lambda metric: metric.init_thresholds)
class _AtThresholds(_Thresholded):
    _reports: ClassVar[str]

    def __init__(
        self,
        thresholds: ArrayLike | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        default = 0.5 if self.top_k is None else -np.inf
        super().__init__(
            [default] if thresholds is None else listed_thresholds(thresholds), name, dtype
        )
        self.init_thresholds = thresholds

    def _figure(self, computed: Tensor) -> Tensor:
        is_rate = self._reports in ("precision", "recall")
        figures = self._rate(self._reports) if is_rate else getattr(self, self._reports)
        return figures[0] if len(self.thresholds) == 1 else figures


class TruePositives(_AtThresholds):
    """The weight of positive labels whose score is above each threshold."""

    _reports = "true_positives"


class FalsePositives(_AtThresholds):
    """The weight of negative labels whose score is above each threshold."""

    _reports = "false_positives"


class TrueNegatives(_AtThresholds):
    """The weight of negative labels whose score is not above each threshold."""

    _reports = "true_negatives"


class FalseNegatives(_AtThresholds):
    """The weight of positive labels whose score is not above each threshold."""

    _reports = "false_negatives"


class _Rate(_AtThresholds):
    def __init__(
        self,
        thresholds: ArrayLike | None = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        self.top_k = None if top_k is None else errors.whole_number("top_k", top_k)
        self.class_id = None if class_id is None else errors.whole_number("class_id", class_id, 0)
        super().__init__(thresholds, name, dtype)


class Precision(_Rate):
    """The share of positive predictions that are right."""

    _reports = "precision"


class Recall(_Rate):
    """The share of positive labels that are found."""

    _reports = "recall"


class _BestAt(_Thresholded):
    """The best of one rate over the thresholds at which another reaches a given value."""

    _best: ClassVar[str]
    _given: ClassVar[str]

    def __init__(
        self,
        value: float,
        num_thresholds: int,
        class_id: int | None,
        name: str | None,
        dtype: PolicyLike,
    ) -> None:
        setattr(self, self._given, errors.in_range(self._given, value, 0, 1))
        count = self.num_thresholds = errors.whole_number("num_thresholds", num_thresholds)
        self.class_id = None if class_id is None else errors.whole_number("class_id", class_id, 0)
        super().__init__(
            [i / (count - 1) for i in range(count)] if count > 1 else [0.5], name, dtype
        )

    def _scores(self, y_pred: Tensor, from_ids: bool) -> Tensor:
        advise_if_unread(y_pred, self.name)
        return reading.probabilities(y_pred, from_ids)

    def _figure(self, computed: Tensor) -> Tensor:
        reached = self._rate(self._given) >= getattr(self, self._given)
        return jnp.where(reached, self._rate(self._best), 0).max()


class PrecisionAtRecall(_BestAt):
    """The best precision at any threshold whose recall is at least `recall`."""

    _best, _given = "precision", "recall"

    def __init__(
        self,
        recall: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(recall, num_thresholds, class_id, name, dtype)


class RecallAtPrecision(_BestAt):
    """The best recall at any threshold whose precision is at least `precision`."""

    _best, _given = "recall", "precision"

    def __init__(
        self,
        precision: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(precision, num_thresholds, class_id, name, dtype)


class SensitivityAtSpecificity(_BestAt):
    """The best sensitivity at any threshold whose specificity is at least `specificity`."""

    _best, _given = "sensitivity", "specificity"

    def __init__(
        self,
        specificity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(specificity, num_thresholds, class_id, name, dtype)


class SpecificityAtSensitivity(_BestAt):
    """The best specificity at any threshold whose sensitivity is at least `sensitivity`."""

    _best, _given = "specificity", "sensitivity"

    def __init__(
        self,
        sensitivity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(sensitivity, num_thresholds, class_id, name, dtype)
