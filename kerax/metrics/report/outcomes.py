"""A report's step: what one batch of an output means, for each kind of report that may fit.

Only all the targets can say whether `mse` on one unit is a regression or a classifier. So a step
gives every reading that the model and its loss allow, each with the targets that rule it out.
"""

from __future__ import annotations

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from kerax.core import tags
from kerax.core.tensors import as_tensor
from kerax.losses import pairing
from kerax.metrics import reading
from kerax.metrics.base import full_weights, weights_of
from kerax.support.types import Tensor

KINDS = ("classification", "multilabel", "regression", "segmentation")
# What a row has for a misfit where it has none.
FITS = -float("inf")
_LEAST_PROBABILITY = 1e-30


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Outcomes:
    """One reading of a batch. Every array has the rows on its first axis."""

    form: Literal["classes", "labels", "values"] = dataclasses.field(metadata={"static": True})
    units: int = dataclasses.field(metadata={"static": True})
    true: Tensor
    predicted: Tensor
    weights: Tensor
    errors: Tensor | None = None
    # For two classes, what a threshold would cut.
    scores: Tensor | None = None
    # For each row, a target that rules this reading out, and a score that it cannot cut.
    misfit: Tensor | None = None
    unreadable: Tensor | None = None
    # For values, what `true` lost when it became float32.
    remainder: Tensor | None = None
    is_mask: bool = dataclasses.field(default=False, metadata={"static": True})


def outcomes(
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Tensor | None = None,
    kind: str | None = None,
    remainder: Tensor | None = None,
) -> list[Outcomes]:
    """The readings of one batch, the likeliest first. `kind` is one of `KINDS`, or None for any."""
    found = _readings(y_true, y_pred, sample_weight, kind)
    if remainder is not None and found[-1].form == "values" and found[-1].true.dtype == "float32":
        found[-1].remainder = _readings(remainder, y_pred, None, "regression")[0].true
    return found


def _readings(
    y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None, kind: str | None
) -> list[Outcomes]:
    y_true, y_pred = as_tensor(y_true), pairing.as_float(y_pred)
    weights, y_pred = weights_of(sample_weight, y_pred), tags.retagged(y_pred, mask=None)
    if y_pred.ndim == 1 or y_true.shape == (*y_pred.shape, 1):
        y_pred = _with_unit_axis(y_pred)
    if y_pred.shape == (*y_true.shape, 1):
        y_true = y_true[..., None]
    if _has_channels_first(y_true, y_pred):
        if weights is not None and weights.ndim == y_pred.ndim and weights.shape[-1] > 1:
            weights = _channels_last(weights)
        y_true, y_pred = _channels_last(y_true), pairing.keeping_tags(y_pred, _channels_last)
    if kind == "regression":
        return [_values(y_true, y_pred, weights)]
    found = _as_labels(y_true, y_pred, weights, kind)
    has_pixels = y_pred.ndim > 3 and max(y_pred.shape[1:-1]) > 1
    for each in found:
        each.is_mask = kind == "segmentation" or (kind is None and has_pixels)
    if kind is None and not _must_classify(y_true, y_pred):
        found.append(_values(y_true, y_pred, weights))
    return found


def _with_unit_axis(y_pred: Tensor) -> Tensor:
    return pairing.keeping_tags(y_pred, lambda x: x[..., None])


def _channels_last(x: Tensor) -> Tensor:
    return jnp.moveaxis(x, 1, -1)


def _picks_one_class(y_true: Tensor, y_pred: Tensor) -> bool:
    is_softmax = tags.get_tag(y_pred, "softmax_of") is not None
    competes = is_softmax or tags.get_tag(y_pred, "classes_compete")
    return y_pred.shape[-1] > 1 and (competes or pairing.has_class_ids(y_true, y_pred))


def _must_classify(y_true: Tensor, y_pred: Tensor) -> bool:
    said = (tags.get_tag(y_pred, name) for name in ("are_logits", "classes_compete", "is_margin"))
    is_said = any(fact is not None for fact in said)
    return is_said or _picks_one_class(y_true, y_pred) or reading.cuts_at_zero(y_pred)


def _has_channels_first(y_true: Tensor, y_pred: Tensor) -> bool:
    """Only a categorical loss names its axis. Otherwise, channels are far fewer than pixels."""
    if y_pred.ndim < 4 or y_true.shape != y_pred.shape or _picks_one_class(y_true, y_pred):
        return False
    return 4 * y_pred.shape[1] <= min(y_pred.shape[2:])


def _as_labels(
    y_true: Tensor, y_pred: Tensor, weights: Tensor | None, kind: str | None
) -> list[Outcomes]:
    is_named = kind is not None
    if kind == "multilabel":
        return [_yes_or_no(y_true, y_pred, weights, "labels", rounds=True)]
    if y_pred.shape[-1] > 1:
        if _picks_one_class(y_true, y_pred) or kind == "classification":
            return [_one_class(y_true, y_pred, weights)]
        y_true = pairing.elementwise(y_true, y_pred)[0]
        weighs_units = weights is not None and pairing.trimmed(weights, 1).ndim == y_pred.ndim
        # Otherwise the last axis is one of pixels or steps, with one unit at each.
        if not weighs_units and not (is_named and y_pred.ndim < 4):
            return _several_units(y_true, y_pred, weights, is_named)
        y_true, y_pred = y_true[..., None], _with_unit_axis(y_pred)
    return [_yes_or_no(y_true, y_pred, weights, "classes", is_named, no) for no in (0, -1)]


def _several_units(
    y_true: Tensor, y_pred: Tensor, weights: Tensor | None, rounds: bool
) -> list[Outcomes]:
    labels = _yes_or_no(y_true, y_pred, weights, "labels", rounds)
    if is_multi_label := reading.is_multi_label(y_true, y_pred):
        return [labels]
    y_true = reading.binary_labels(y_true, y_pred)
    mass = jnp.where(y_true < 0, jnp.inf, y_true).sum(-1)
    # To sigmoids a row of zeros has no label, and to other outputs it is padding.
    fits = (jnp.abs(mass - 1) < 0.01) | ((mass == 0) & (is_multi_label is not None))
    classes = _one_class(y_true, y_pred, jnp.where(fits, labels.weights, 0))
    classes.misfit = _offender(~fits & (labels.weights != 0), mass)
    return [classes, labels]


def _offender(is_wrong: Tensor, values: Tensor) -> Tensor:
    suspects = jnp.where(is_wrong, jnp.maximum(values, jnp.finfo(values.dtype).min), FITS)
    return suspects.max(tuple(range(1, suspects.ndim)), initial=FITS)


def _one_class(y_true: Tensor, y_pred: Tensor, weights: Tensor | None) -> Outcomes:
    true, chosen, weights = reading.decisions(y_true, y_pred, weights)
    units, are_probabilities = y_pred.shape[-1], reading.are_logits(y_pred) is False
    if (logits := tags.get_tag(y_pred, "softmax_of")) is None:
        logits = _log(y_pred) if are_probabilities else y_pred
    logits = logits.astype(y_pred.dtype)
    own = jnp.take_along_axis(logits, true[..., None], -1, mode="clip")[..., 0]
    found = Outcomes("classes", units, true, chosen, weights, jax.nn.logsumexp(logits, -1) - own)
    if units == 2:
        found.scores = y_pred[..., 1] if are_probabilities else y_pred[..., 1] - y_pred[..., 0]
    return found


def _log(probabilities: Tensor) -> Tensor:
    return jnp.log(jnp.maximum(probabilities, _LEAST_PROBABILITY))


def _yes_or_no(
    y_true: Tensor,
    y_pred: Tensor,
    weights: Tensor | None,
    form: Literal["classes", "labels"],
    rounds: bool,
    no: int = 0,
) -> Outcomes:
    """Each unit against the labels `no` and 1. If it `rounds`, so do the fractions between."""
    y_true, y_pred, *_ = reading.per_class(y_true, y_pred, weights)
    weights = full_weights(weights, y_pred.shape[:-1])
    counted, middle, are_logits = weights[..., None] != 0, (no + 1) / 2, reading.are_logits(y_pred)
    is_label = (y_true == no) | (y_true == 1) | ((y_true > 0) & (y_true < 1) & (rounds and not no))
    true = y_true > middle
    if are_logits and form == "labels" and tags.get_tag(y_pred, "classes_compete"):
        y_pred, are_logits = reading.probabilities(y_pred), False
    called = y_pred > {True: 0, False: 0.5, None: middle}[are_logits]
    logits = y_pred if are_logits else tags.get_tag(y_pred, "sigmoid_of")
    if logits is not None:
        errors = jax.nn.softplus(jnp.where(true, -logits, logits).astype(y_pred.dtype))
    elif are_logits is False:
        errors = -_log(jnp.where(true, y_pred, 1 - y_pred))
    else:
        errors = jnp.abs(y_true - y_pred)
    if form == "labels":
        found = Outcomes(form, y_pred.shape[-1], true, called, weights, errors.mean(-1))
    else:
        found = Outcomes(
            form, 2, true[..., 0], called[..., 0], weights, errors[..., 0], y_pred[..., 0]
        )
    found.misfit = _offender(counted & ~is_label, y_true)
    if are_logits is None and tags.get_tag(y_pred, "cuts_at_zero") is None:
        found.unreadable = _offender(counted & (jnp.abs(y_pred - 0.5) > 0.501), y_pred)
    return found


def _values(y_true: Tensor, y_pred: Tensor, weights: Tensor | None) -> Outcomes:
    if tags.get_tag(y_pred, "are_logits"):
        y_pred = reading.probabilities(y_pred)
    true, predicted = jnp.broadcast_arrays(*pairing.elementwise(y_true, y_pred))
    return Outcomes("values", true.shape[-1], true, predicted, full_weights(weights, true.shape))
