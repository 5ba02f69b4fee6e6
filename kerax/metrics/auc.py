"""The area under the ROC curve or the precision-recall curve."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from kerax.configs.arguments import config_rules
from kerax.losses import crossentropy
from kerax.metrics import reading
from kerax.metrics.records import ratio
from kerax.metrics.thresholded import _Thresholded, advise_if_unread, listed_thresholds
from kerax.support import errors
from kerax.support.dtypes import PolicyLike, epsilon
from kerax.support.types import Tensor

_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "interpolation": lambda a, b: (a + b) / 2,
    "minoring": jnp.minimum,
    "majoring": jnp.maximum,
}


@config_rules(thresholds=lambda metric: metric.init_thresholds)
class AUC(_Thresholded):
    """The area under the "ROC" or "PR" curve, sampled at evenly spaced or given thresholds."""

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: PolicyLike = None,
        thresholds: ArrayLike | None = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: ArrayLike | None = None,
        from_logits: bool = False,
    ) -> None:
        self.curve = errors.one_of("curve", str(curve).upper(), ("ROC", "PR"))
        self.summation_method = errors.one_of(
            "summation_method", str(summation_method).lower(), _HEIGHTS
        )
        if num_labels is not None and not multi_label:
            raise ValueError(
                f"num_labels={num_labels} needs multi_label=True. Set it, or drop num_labels."
            )
        if label_weights is not None:
            label_weights = [
                errors.in_range("label_weights", w, 0) for w in np.ravel(label_weights).tolist()
            ]
        if thresholds is None:
            steps = errors.whole_number("num_thresholds", num_thresholds, 2) - 1
            inner = [i / steps for i in range(1, steps)]
        else:
            inner = thresholds = sorted(listed_thresholds(thresholds))
        edges = [-epsilon(), *inner, 1 + epsilon()]
        super().__init__(edges, name, dtype, num_labels if multi_label else 1)
        self.num_thresholds, self.init_thresholds = len(edges), thresholds
        self.multi_label, self.num_labels = multi_label, num_labels
        self.label_weights, self.from_logits = label_weights, from_logits

    def _scores(self, y_pred: Tensor, from_ids: bool) -> Tensor:
        if self.from_logits and not crossentropy.is_activated(y_pred):
            return jax.nn.softmax(y_pred) if from_ids else jax.nn.sigmoid(y_pred)
        advise_if_unread(y_pred, self.name)
        return jnp.clip(reading.probabilities(y_pred, from_ids), 0, 1)

    def _count(self, y_true: Tensor, scores: Tensor, weights: Tensor, columns: int = 1) -> None:
        labels = scores.shape[-1] if scores.ndim > 1 else 1
        if self.label_weights is not None and len(self.label_weights) != labels:
            raise ValueError(
                f"label_weights={self.label_weights} does not fit outputs of shape {scores.shape}. "
                "Give one weight for each unit."
            )
        if self.label_weights is not None and not self.multi_label:
            weights = weights * jnp.array(self.label_weights)
        super()._count(y_true, scores, weights, labels if self.multi_label else 1)

    def _figure(self, computed: Tensor) -> Tensor:
        if self.curve == "PR" and self.summation_method == "interpolation":
            areas = self._precision_integrals()
        else:
            recall, wrong = self._rate("recall"), self.false_positives
            roc = ratio(wrong, wrong + self.true_negatives), recall
            x, y = roc if self.curve == "ROC" else (recall, self._rate("precision"))
            areas = (x[:-1] - x[1:]) * _HEIGHTS[self.summation_method](y[:-1], y[1:])
        if not self.multi_label:
            return areas.sum()
        weights = jnp.array(self.label_weights or [1.0] * areas.shape[1])
        return ratio((areas.sum(0) * weights).sum(), weights.sum())

    def _precision_integrals(self) -> Tensor:
        """Between thresholds the counts, not precision, change linearly (Davis and Goadrich)."""
        hits, called = self.true_positives, self.true_positives + self.false_positives
        gained = hits[:-1] - hits[1:]
        slope = ratio(gained, called[:-1] - called[1:])
        growth = jnp.log(jnp.where(called[1:] > 0, ratio(called[:-1], called[1:]), 1))
        area = slope * (gained + (hits[1:] - slope * called[1:]) * growth)
        return ratio(area, (hits + self.false_negatives)[1:])
