"""Per-sample crossentropies, with their checks on labels and on logits against probabilities."""

import jax
import jax.numpy as jnp
import optax

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor
from kerax.losses import pairing
from kerax.support import errors
from kerax.support.dtypes import epsilon
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted

# GANs jitter their labels a little past 0 and 1 on purpose.
_LABEL_NOISE = 0.25


def is_activated(y_pred: Tensor) -> bool:
    """Whether the output is known to come from a softmax or a sigmoid."""
    return any(tags.get_tag(y_pred, name) is not None for name in pairing.LOGIT_TAGS)


def tell(y_pred: Tensor, **facts: bool | int) -> None:
    """Says how the output is read: `are_logits`, `classes_compete`, `axis` and `ignore_class`."""
    if listener := tags.get_tag(y_pred, "listener"):
        listener(facts)


def advise_probabilities(y_pred: Tensor, reader: str, remedy: str) -> None:
    message = f"{reader} expects probabilities, but the output holds {{value}}. {remedy}"
    pairing.advise_against((y_pred < -1e-3) | (y_pred > 1 + 1e-3), y_pred, y_pred, message)


def advise_unit_targets(y_true: Tensor, y_pred: Tensor, reader: str, remedy: str) -> None:
    if tags.get_tag(y_pred, "softmax_of") is not None and y_pred.shape[-1:] == (1,):
        errors.warn("A softmax over one unit is always 1, so nothing is learnt. Use a sigmoid.")
    message = f"{reader} expects targets in the range 0 to 1, but one is {{value}}. {remedy}"
    pairing.advise_against(jnp.abs(y_true - 0.5) > 0.5 + _LABEL_NOISE, y_true, y_pred, message)


def _logits(y_pred: Tensor, from_logits: bool, activation: str) -> Tensor | None:
    """The logits behind the output, or None where there are only probabilities."""
    if is_activated(y_pred):
        if from_logits:
            errors.warn(
                "from_logits=True, but the output comes from a softmax or a sigmoid, so it is "
                "read as probabilities. Drop from_logits, or the last layer's activation."
            )
        return tags.get_tag(y_pred, f"{activation}_of")
    if from_logits or tags.get_tag(y_pred, "are_logits"):
        return y_pred
    remedy = f"Pass from_logits=True, or end the model with a {activation}."
    advise_probabilities(y_pred, "A crossentropy with from_logits=False", remedy)
    return None


def _advise_not_normalized(logits: Tensor, axis: int) -> None:
    """Catches a softmax that left no tag, as in a Flax module. A few rows could do so by chance."""
    if logits.size >= 4 * logits.shape[axis]:
        distance = jnp.abs(jnp.where(logits < 0, 2, logits).sum(axis) - 1)
        checks.advise(
            ~(distance.max() < 1e-4),
            0,
            "from_logits=True, but the outputs are positive and sum to 1, as after a softmax. "
            "Drop from_logits, or the model's last softmax.",
        )


def _log_probabilities(y_pred: Tensor, from_logits: bool, axis: int) -> Tensor:
    if y_pred.shape[axis] == 1:
        errors.warn(
            f"A categorical crossentropy is always 0 on outputs of shape {y_pred.shape}, which "
            "have one class. Use binary_crossentropy, or give the model a unit for each class."
        )
    tell(y_pred, are_logits=bool(from_logits), classes_compete=True, axis=axis)
    logits = _logits(y_pred, from_logits, "softmax")
    if logits is y_pred:
        _advise_not_normalized(y_pred, axis)
    if logits is y_pred or (logits is not None and axis in (-1, y_pred.ndim - 1)):
        return jax.nn.log_softmax(pairing.as_float(logits), axis)
    return jnp.log(jnp.clip(y_pred / y_pred.sum(axis, keepdims=True), epsilon(), 1 - epsilon()))


def _dense_pair(y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
    y_true, y_pred = pairing.elementwise(y_true, y_pred, "sparse_categorical_crossentropy")
    remedy = "Rescale them, or for class labels use sparse_categorical_crossentropy."
    advise_unit_targets(y_true, y_pred, "A crossentropy", remedy)
    return y_true, y_pred


def _smoothed(targets: Tensor, amount: float | Tensor, classes: int) -> Tensor:
    if isinstance(amount, int | float) and errors.in_range("label_smoothing", amount, 0, 1) == 0:
        return targets
    return targets * (1 - amount) + amount / classes


def _binary(
    y_true: TensorLike, y_pred: TensorLike, from_logits: bool, label_smoothing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The targets, the probabilities and the crossentropy of each element."""
    y_true, y_pred = _dense_pair(y_true, y_pred)
    tell(y_pred, are_logits=bool(from_logits), classes_compete=False)
    y_true, logits = _smoothed(y_true, label_smoothing, 2), _logits(y_pred, from_logits, "sigmoid")
    if logits is None:
        p = jnp.clip(y_pred, epsilon(), 1 - epsilon())
        return y_true, y_pred, -y_true * jnp.log(p) - (1 - y_true) * jnp.log1p(-p)
    logits = pairing.as_float(logits)
    return y_true, jax.nn.sigmoid(logits), optax.losses.sigmoid_binary_cross_entropy(logits, y_true)


@lifted
def binary_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The crossentropy of independent yes-or-no targets, averaged over `axis`."""
    return jnp.atleast_1d(_binary(y_true, y_pred, from_logits, label_smoothing)[2]).mean(axis)


@lifted
def binary_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """`binary_crossentropy` with well-predicted elements damped by the power `gamma`."""
    y_true, p, entropy = _binary(y_true, y_pred, from_logits, label_smoothing)
    focal = _damping(y_true * (1 - p) + (1 - y_true) * p, gamma) * entropy
    if apply_class_balancing:
        focal *= y_true * alpha + (1 - y_true) * (1 - alpha)
    return focal.mean(axis)


def _damping(miss: Tensor, gamma: float) -> Tensor:
    # At 0 the power has no finite gradient for gamma < 1.
    return jnp.maximum(miss, epsilon()) ** gamma


def _focal(log_p: Tensor, alpha: TensorLike, gamma: float, axis: int) -> Tensor:
    alpha = pairing.as_float(alpha)
    if alpha.ndim == 1:
        alpha = alpha.reshape(-1, *(1,) * (log_p.ndim - 1 - axis % log_p.ndim))
    return -alpha * _damping(-jnp.expm1(log_p), gamma) * log_p


def _expected(targets: Tensor, costs: Tensor, axis: int) -> Tensor:
    # A class ruled out by a logit of -inf costs nothing unless it is the target.
    return (targets * jnp.where((targets == 0) & (costs == jnp.inf), 0, costs)).sum(axis)


@lifted
def categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The crossentropy of one-hot or soft targets, with the classes along `axis`."""
    y_true, y_pred = _dense_pair(y_true, y_pred)
    mass = y_true.sum(axis)
    pairing.advise_against(
        mass > 1 + 2 * _LABEL_NOISE,
        mass,
        y_pred,
        "categorical_crossentropy expects one-hot targets, but a row sums to {value}. For several "
        "labels a sample, use a sigmoid and binary_crossentropy.",
    )
    targets = _smoothed(y_true, label_smoothing, y_pred.shape[axis])
    return _expected(targets, -_log_probabilities(y_pred, from_logits, axis), axis)


@lifted
def categorical_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    alpha: TensorLike = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """`categorical_crossentropy` with well-predicted samples damped by the power `gamma`."""
    y_true, y_pred = _dense_pair(y_true, y_pred)
    costs = _focal(_log_probabilities(y_pred, from_logits, axis), alpha, gamma, axis)
    return _expected(_smoothed(y_true, label_smoothing, y_pred.shape[axis]), costs, axis)


def is_class_id(labels: Tensor, classes: int) -> Tensor:
    valid = (labels >= 0) & (labels < classes)
    return valid & (labels == jnp.floor(labels)) if labels.dtype.kind == "f" else valid


def widened(labels: Tensor) -> Tensor:
    """Labels in 32 bits or more, so that comparing them with any class number is safe."""
    if jnp.issubdtype(labels.dtype, jnp.floating):
        return pairing.as_float(labels)
    return as_tensor(labels, "int64" if labels.dtype.itemsize == 8 else "int32")


def _cost_of_label(
    y_true: TensorLike,
    y_pred: Tensor,
    costs: Tensor,
    ignore_class: int | None,
    axis: int,
    smoothing: float = 0,
) -> Tensor:
    """Picks each label's cost, and masks the result where the label is ignored."""
    labels = widened(pairing.class_ids(y_true, y_pred, "categorical_crossentropy", axis))
    classes = y_pred.shape[axis]
    valid = is_class_id(labels, classes)
    checks.require(
        pairing.unless_masked(
            valid if ignore_class is None else valid | (labels == ignore_class), y_pred
        ),
        labels,
        f"The label {{value}} is not one of the output's {classes} classes, which are the whole "
        f"numbers in the range 0 to {classes - 1}. Number the classes from 0, give the last layer "
        "a unit for each, or name a label to skip in ignore_class.",
    )
    # A comparison fuses with its neighbours, where a gather's gradient would be a scatter.
    chosen = labels[..., None] == jnp.arange(classes)
    costs = jnp.moveaxis(costs, axis, -1)
    if isinstance(smoothing, int | float) and smoothing == 0:
        values = jnp.where(chosen, costs, 0).sum(-1)
    else:
        values = _expected(_smoothed(chosen.astype(costs.dtype), smoothing, classes), costs, -1)
    if ignore_class is None:
        return values
    tell(y_pred, ignore_class=ignore_class)
    kept = labels != ignore_class
    return tags.tag(jnp.where(kept, values, 0), mask=kept)


@lifted
def sparse_categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The crossentropy of integer labels, with the output's classes along `axis`."""
    y_pred = pairing.as_float(y_pred)
    costs = -_log_probabilities(y_pred, from_logits, axis)
    return _cost_of_label(y_true, y_pred, costs, ignore_class, axis, label_smoothing)


@lifted
def sparse_categorical_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    alpha: TensorLike = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Tensor:
    """`categorical_focal_crossentropy` for integer labels."""
    y_pred = pairing.as_float(y_pred)
    costs = _focal(_log_probabilities(y_pred, from_logits, axis), alpha, gamma, axis)
    return _cost_of_label(y_true, y_pred, costs, ignore_class, axis)


@lifted
def categorical_generalized_cross_entropy(
    y_true: TensorLike, y_pred: TensorLike, q: float
) -> Tensor:
    """`(1 - p ** q) / q` for the probability `p` of each integer label: robust to wrong labels."""
    y_pred = pairing.as_float(y_pred)
    if not is_activated(y_pred):
        advise_probabilities(y_pred, "This crossentropy", "End the model with a softmax.")
    return (1 - _cost_of_label(y_true, y_pred, y_pred, None, -1) ** q) / q


@lifted
def ctc(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Connectionist temporal classification on logits. Class 0 is the blank, and pads labels."""
    labels, logits = widened(as_tensor(y_true)), pairing.as_float(y_pred)
    if (labels.ndim, logits.ndim) != (2, 3):
        remedy = "CTC takes labels (batch, length) and logits (batch, steps, classes)."
        raise pairing.mismatch(labels, logits, remedy)
    classes = logits.shape[-1]
    message = f"The label {{value}} is not one of the output's classes, 0 to {classes - 1}."
    checks.require(is_class_id(labels, classes), labels, message + " Give it a unit for each.")
    padding = (labels == 0).astype(logits.dtype)
    return optax.losses.ctc_loss(
        logits, jnp.zeros(logits.shape[:2]), labels.astype("int32"), padding
    )
