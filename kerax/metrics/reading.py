"""How classification metrics read outputs (logits or probabilities) and labels (ids or one-hot)."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import checks, tags
from kerax.core.tensors import Tensor, as_tensor
from kerax.losses import crossentropy, pairing
from kerax.metrics.base import full_weights, weights_of
from kerax.metrics.records import histogram

Check = Callable[[Any, Any, str], None]


def are_logits(y_pred: Tensor) -> bool | None:
    return False if crossentropy.is_activated(y_pred) else tags.get_tag(y_pred, "are_logits")


def probabilities(y_pred: Tensor, classes_compete: bool = False) -> Tensor:
    """The output, put through a softmax or a sigmoid if it is known to be logits."""
    if not are_logits(y_pred):
        return y_pred
    compete = classes_compete or tags.get_tag(y_pred, "classes_compete")
    return jax.nn.softmax(y_pred) if compete and y_pred.shape[-1] > 1 else jax.nn.sigmoid(y_pred)


def scores_for(
    thresholds: Sequence[float], y_pred: Tensor, classes_compete: bool = False
) -> Tensor:
    """What to compare with thresholds: only one strictly between 0 and 1 means a probability."""
    means_probability = any(0 < threshold < 1 for threshold in thresholds)
    return probabilities(y_pred, classes_compete) if means_probability else y_pred


def _checked_ids(y_true: Tensor, y_pred: Tensor, weights: Tensor | None, check: Check) -> Tensor:
    ids, classes = crossentropy.widened(y_true).reshape(y_pred.shape[:-1]), y_pred.shape[-1]
    # A loss that says how it reads the output has checked the labels, and may ignore some.
    if tags.get_tag(y_pred, "are_logits") is None:
        weighed = full_weights(weights, y_pred.shape).any(-1)
        check(
            crossentropy.is_class_id(ids, classes) | ~weighed,
            ids,
            f"The target {{value}} is not a class label for {classes} output units, so a metric "
            f"cannot count it. Use whole numbers in the range 0 to {classes - 1}.",
        )
    return ids


def per_class(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Tensor, Tensor, Tensor, bool]:
    """Targets, outputs and weights of one shape, and whether the targets were class ids."""
    weights = weights_of(sample_weight, y_pred)
    y_true, y_pred = as_tensor(y_true), pairing.as_float(y_pred)
    if not pairing.has_class_ids(y_true, y_pred):
        if y_pred.shape == (*y_true.shape, 1):
            y_true = y_true[..., None]
        elif y_true.shape == (*y_pred.shape, 1):
            y_pred = pairing.keeping_tags(y_pred, lambda x: x[..., None])
        y_true, y_pred = pairing.elementwise(y_true, y_pred)
        return (
            jnp.broadcast_to(y_true, y_pred.shape),
            y_pred,
            full_weights(weights, y_pred.shape),
            False,
        )
    ids = _checked_ids(y_true, y_pred, weights, checks.advise)
    one_hot = ids[..., None] == jnp.arange(y_pred.shape[-1])
    weights = full_weights(weights, y_pred.shape) * one_hot.any(-1, keepdims=True)
    return one_hot.astype(y_pred.dtype), y_pred, weights, True


def has_one_unit(y_pred: Any) -> bool:
    return len(y_pred.shape) < 2 or y_pred.shape[-1] == 1


def decisions(
    y_true: Any, y_pred: Tensor, sample_weight: Any, check: Check
) -> tuple[Tensor, Tensor, Tensor]:
    """The true class, the chosen class and the weight of each position, for several units."""
    y_true, weights, classes = (
        as_tensor(y_true),
        weights_of(sample_weight, y_pred),
        y_pred.shape[-1],
    )
    row_weights = full_weights(weights, y_pred.shape[:-1])
    if pairing.has_class_ids(y_true, y_pred):
        ids = _checked_ids(y_true, y_pred, weights, check)
        counted = crossentropy.is_class_id(ids, classes)
    else:
        y_true, _ = pairing.elementwise(y_true, y_pred)
        ids, mass = y_true.argmax(-1), jnp.where(y_true < 0, jnp.inf, y_true).sum(-1)
        counted = mass != 0
        checks.require(
            (jnp.abs(mass - 1) < 0.01) | ~counted | (row_weights == 0),
            y_true.sum(-1),
            '"f1" and the report need class labels, as integers or one-hot, but a row of the '
            "targets sums to {value} or is negative. For several labels per sample use "
            'F1Score(average="macro", threshold=0.5).',
        )
    return ids.astype("int32"), y_pred.argmax(-1), jnp.where(counted, row_weights, 0)


def one_unit_table(y_true: Any, y_pred: Tensor, sample_weight: Any, soft_labels: bool) -> Tensor:
    """Weights by label and by score: below 0, at 0, up to 0.5, up to 1 and above 1.

    That serves both readings of an output that may be logits or probabilities.
    """
    labels, scores, weights, _ = per_class(y_true, y_pred, sample_weight)
    valid = (jnp.abs(labels) <= 1) & (soft_labels | (labels == jnp.floor(labels)))
    checks.require(
        valid | (weights == 0),
        labels,
        "F1 and the report need the class labels 0 and 1 for one output unit, but a target is "
        "{value}. Give a classifier a unit for each class, and a regression other metrics.",
    )
    if (logits := are_logits(scores)) is not None:
        scores = (scores > (0 if logits else 0.5)).astype(scores.dtype)
    bands = (scores >= 0).astype("int32") + (scores > 0) + (scores > 0.5) + (scores > 1)
    return histogram(5 * (labels > 0.5) + bands, weights, 10).reshape(2, 5)


def one_unit_confusion(table: Tensor) -> Tensor:
    """The 2 by 2 confusion matrix, with scores read as logits if any left [0, 1]."""
    are_logits = (table[:, 0] + table[:, 4]).any()
    doubtful = table[:, 2]
    no = table[:, :2].sum(1) + doubtful * ~are_logits
    yes = table[:, 3:].sum(1) + doubtful * are_logits
    return table.__array_namespace__().stack([no, yes], axis=1)
