"""How classification metrics read outputs (logits or probabilities) and labels (ids or one-hot)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor
from kerax.losses import crossentropy, pairing
from kerax.metrics.base import full_weights, weights_of
from kerax.metrics.records import histogram
from kerax.support.types import Tensor, TensorLike

UNREADABLE = (
    "F1 and the report need probabilities, or a compiled loss that says how to read the output, "
    "but it holds {value}. Apply a sigmoid, or compile the model with its loss."
)


def cuts_at_zero(y_pred: Tensor) -> bool:
    ask_loss = tags.get_tag(y_pred, "cuts_at_zero")
    return bool(ask_loss and not crossentropy.is_activated(y_pred) and ask_loss())


def are_logits(y_pred: Tensor) -> bool | None:
    """True for logits and margins, False for probabilities, and None if nothing says either."""
    said = False if crossentropy.is_activated(y_pred) else tags.get_tag(y_pred, "are_logits")
    return (cuts_at_zero(y_pred) or None) if said is None else said


def is_multi_label(y_true: Tensor, y_pred: Tensor) -> bool | None:
    """Whether each of several units is a yes or no of its own. None if only the targets can say."""
    if has_one_unit(y_pred) or np.shape(y_true) != y_pred.shape:
        return False
    compete = tags.get_tag(y_pred, "classes_compete")
    if compete or tags.get_tag(y_pred, "softmax_of") is not None:
        return False
    if compete is not None:
        return True
    return None if crossentropy.is_activated(y_pred) or cuts_at_zero(y_pred) else False


def binary_labels(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The targets, with a hinge's -1 as 0."""
    return jnp.where(y_true == -1, 0, y_true) if tags.get_tag(y_pred, "is_margin") else y_true


def both_readings(
    y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike | None
) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]:
    """How many rows have no label or several, then the batch for one class a row and for many."""
    y_true = binary_labels(pairing.as_float(y_true), y_pred)
    weights = full_weights(weights_of(sample_weight, y_pred), y_pred.shape[:-1])
    is_odd = ((y_true == 0) | (y_true == 1)).all(-1) & (y_true.sum(-1) != 1)
    single, multi = (tags.retagged(y_pred, classes_compete=flag) for flag in (True, False))
    return (
        (is_odd & (weights != 0)).sum(),
        (y_true, single, jnp.where(is_odd, 0, weights)),
        (y_true > 0.5, multi, weights),
    )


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


def _checked_ids(y_true: Tensor, y_pred: Tensor, weights: Tensor | None) -> Tensor:
    ids, classes = crossentropy.widened(y_true).reshape(y_pred.shape[:-1]), y_pred.shape[-1]
    checks.require(
        crossentropy.is_class_id(ids, classes) | ~full_weights(weights, y_pred.shape).any(-1),
        ids,
        f"The target {{value}} is not a class label for {classes} output units, so a metric "
        f"cannot count it. Use whole numbers in the range 0 to {classes - 1}, or name a label to "
        "skip in the loss's ignore_class.",
    )
    return ids


def per_class(
    y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None
) -> tuple[Tensor, Tensor, Tensor, bool]:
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
            jnp.broadcast_to(binary_labels(y_true, y_pred), y_pred.shape),
            y_pred,
            full_weights(weights, y_pred.shape),
            False,
        )
    one_hot = _checked_ids(y_true, y_pred, weights)[..., None] == jnp.arange(y_pred.shape[-1])
    return one_hot.astype(y_pred.dtype), y_pred, full_weights(weights, y_pred.shape), True


def has_one_unit(y_pred: Tensor) -> bool:
    return len(y_pred.shape) < 2 or y_pred.shape[-1] == 1


def decisions(
    y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The true class, the chosen class and the weight of each position, for several units."""
    y_true, weights, classes = (
        as_tensor(y_true),
        weights_of(sample_weight, y_pred),
        y_pred.shape[-1],
    )
    row_weights = full_weights(weights, y_pred.shape[:-1])
    if pairing.has_class_ids(y_true, y_pred):
        ids = _checked_ids(y_true, y_pred, weights)
        counted = crossentropy.is_class_id(ids, classes)
    else:
        y_true = binary_labels(pairing.elementwise(y_true, y_pred)[0], y_pred)
        ids, mass = y_true.argmax(-1), jnp.where(y_true < 0, jnp.inf, y_true).sum(-1)
        counted = mass != 0
        checks.require(
            (jnp.abs(mass - 1) < 0.01) | ~counted | (row_weights == 0),
            y_true.sum(-1),
            "This output chooses one class, so its metrics need class labels, as integers or "
            "one-hot, but a row of the targets sums to {value} or is negative. For several labels "
            "per sample use a sigmoid and binary_crossentropy.",
        )
    return ids.astype("int32"), y_pred.argmax(-1), jnp.where(counted, row_weights, 0)


def one_unit_table(y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike | None) -> Tensor:
    """Weights by label and by score: below 0, at 0, up to 0.5, up to 1 and above 1.

    An output that estimates its label is cut at 0.5, but at 0 if the labels are -1 and 1. Only
    rows with the label -1 are in the outer bands, so that the table tells which it is.
    """
    labels, scores, weights, _ = per_class(y_true, y_pred, sample_weight)
    checks.require(
        (jnp.abs(labels) <= 1) | (weights == 0),
        labels,
        "F1 needs the class labels 0 and 1 for one output unit, but a target is "
        "{value}. Give a classifier a unit for each class, and a regression other metrics.",
    )
    is_signed = (labels == -1) & (weights != 0)
    checks.require(
        ~is_signed.any() | (labels != 0) | (weights == 0),
        -1,
        "F1 needs two class labels for one output unit, but the targets hold both "
        "{value} and 0. Give rows that have no label a sample_weight of 0.",
    )
    if (logits := are_logits(scores)) is not None:
        scores = (scores > (0 if logits else 0.5)).astype(scores.dtype)
    elif tags.get_tag(scores, "cuts_at_zero") is None:
        checks.require(~(jnp.abs(scores - 0.5) > 0.501) | (weights == 0), scores, UNREADABLE)
    scores = jnp.where(is_signed, jnp.where(scores > 0, 2, -1), jnp.clip(scores, 0, 1))
    bands = (scores >= 0).astype("int32") + (scores > 0) + (scores > 0.5) + (scores > 1)
    return histogram(5 * (labels > 0.5) + bands, weights, 10).reshape(2, 5)


def one_unit_confusion(table: Tensor | np.ndarray) -> Tensor | np.ndarray:
    """The 2 by 2 confusion matrix from `one_unit_table`."""
    is_signed = (table[:, 0] + table[:, 4]).any()
    doubtful = table[:, 2]
    no = table[:, :2].sum(1) + doubtful * ~is_signed
    yes = table[:, 3:].sum(1) + doubtful * is_signed
    return table.__array_namespace__().stack([no, yes], axis=1)
