"""Losses of logits, and their scaling for a distribution strategy."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kerax import ops
from kerax.core import tracing
from kerax.support import dtypes, errors
from kerax.support.types import Tensor
from kerax.tf import random
from kerax.tf._define import Operand, Own, Size, convert, op


def check_ids(argument: str, ids: Tensor, count: int) -> None:
    """Refuses ids outside `range(count)`. Traced ones cannot be read, and `picked` marks those."""
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{argument} must be integers, got {ids.dtype}. Use tf.cast.")
    if tracing.is_traced(ids) or not ids.size:
        return
    if (known := np.asarray(ids)).min() < 0 or known.max() >= count:
        raise ValueError(
            f"{argument} must lie from 0 to {count - 1}, got values from {known.min()} to "
            f"{known.max()}. Renumber them, or make room for more classes."
        )


def picked(table: Tensor, ids: Tensor) -> Tensor:
    """The rows `ids`, with NaN for one that the table does not have."""
    return table.at[ids].get(mode="fill", wrap_negative_indices=False)


def _check_labels(labels: Tensor, logits: Tensor, shape: tuple[int, ...]) -> None:
    if labels.shape != shape:
        raise ValueError(
            f"labels has shape {labels.shape}, but logits of shape {logits.shape} need {shape}. "
            "Reshape it, or use the cross-entropy that suits its encoding."
        )


@op
@functools.partial(jax.jit, static_argnames="axis")
def softmax_cross_entropy_with_logits(labels: Own, logits: Operand, axis: Size = -1) -> Tensor:
    if labels.ndim != logits.ndim or labels.shape[axis] != logits.shape[axis]:
        _check_labels(labels, logits, logits.shape)
    logs = jax.nn.log_softmax(dtypes.at_least_float32(logits), axis)
    # A class that is masked with -inf costs nothing unless it is the label.
    logs = jnp.where(jnp.isneginf(logs) & (labels == 0), 0, logs)
    return -(labels * logs).sum(axis).astype(logits.dtype)


@jax.jit
def _sparse_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    logs = jax.nn.log_softmax(dtypes.at_least_float32(logits))
    return -jnp.vectorize(picked, signature="(n),()->()")(logs, labels).astype(logits.dtype)


@op
def sparse_softmax_cross_entropy_with_logits(labels: Own, logits: Operand) -> Tensor:
    _check_labels(labels, logits, logits.shape[:-1])
    check_ids("labels", labels, logits.shape[-1])
    return _sparse_cross_entropy(labels, logits)


@jax.jit
def _binary_cross_entropy(labels: Tensor, logits: Tensor, pos_weight: Tensor | int = 1) -> Tensor:
    _check_labels(labels, logits, logits.shape)
    yes = labels.astype(logits.dtype)
    return pos_weight * yes * jax.nn.softplus(-logits) + (1 - yes) * jax.nn.softplus(logits)


@op
def sigmoid_cross_entropy_with_logits(labels: Own, logits: Operand) -> Tensor:
    return _binary_cross_entropy(labels, logits)


@op
def weighted_cross_entropy_with_logits(labels: Own, logits: Operand, pos_weight: Operand) -> Tensor:
    return _binary_cross_entropy(labels, logits, pos_weight)


@op
@jax.jit
def l2_loss(t: Operand) -> Tensor:
    return jnp.square(t).sum() / 2


@op
def compute_average_loss(
    per_example_loss: Operand,
    sample_weight: Own | None = None,
    global_batch_size: Own | None = None,
) -> Tensor:
    losses = per_example_loss
    if sample_weight is not None:
        if sample_weight.shape == (*losses.shape, 1):
            sample_weight = sample_weight[..., 0]
        elif sample_weight.ndim and sample_weight.ndim == losses.ndim - 1:
            sample_weight = sample_weight[..., None]
        losses = losses * sample_weight.astype(losses.dtype)
    if global_batch_size is None and not losses.ndim:
        raise ValueError("per_example_loss is a scalar. Pass one loss for each example.")
    size = losses.shape[0] if global_batch_size is None else global_batch_size
    return ops.divide_no_nan(losses.sum(), jnp.asarray(size).astype(losses.dtype))


@op
def scale_regularization_loss(regularization_loss: Operand) -> Tensor:
    """The sum of `regularization_loss`, since a strategy runs one replica on the whole batch."""
    return regularization_loss.sum()


@jax.jit
def _sampled_logits(
    weights: Tensor, biases: Tensor, labels: Tensor, inputs: Tensor, sample: Sequence[Tensor],
    removes_hits: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The targets and logits of each row's true classes, followed by those of the sample."""
    chosen, true_count, chosen_count = sample
    true = jnp.einsum("bd,btd->bt", inputs, picked(weights, labels)) + picked(biases, labels)
    false = inputs @ picked(weights, chosen).T + picked(biases, chosen)
    is_hit = removes_hits & (labels[..., None] == chosen).any(1)
    false = jnp.where(is_hit, jnp.finfo(false.dtype).min, false - jnp.log(chosen_count))
    targets = jnp.hstack([jnp.full_like(true, 1 / labels.shape[1]), jnp.zeros_like(false)])
    return targets, jnp.hstack([true - jnp.log(true_count), false]).astype(inputs.dtype)


def _sample_for(
    labels: Tensor, given: Sequence[Tensor] | None, num_true: int, num_sampled: int,
    num_classes: int, seed: int | None = None,
) -> list[Tensor]:  # fmt: skip
    if labels.shape[1:] != (num_true,):
        raise ValueError(f"labels has shape {labels.shape}. Pass (batch, {num_true}).")
    check_ids("labels", labels, num_classes)
    settings = num_true, num_sampled, True, num_classes, seed
    sample = given or random.log_uniform_candidate_sampler(labels, *settings)
    return [jax.lax.stop_gradient(convert(each)) for each in sample]


@op
def nce_loss(
    weights: Operand, biases: Operand, labels: Own, inputs: Operand, num_sampled: Size,
    num_classes: Size, num_true: Size = 1, sampled_values: Sequence[Tensor] | None = None,
    remove_accidental_hits: bool = False,
) -> Tensor:  # fmt: skip
    sample = _sample_for(labels, sampled_values, num_true, num_sampled, num_classes)
    scored = _sampled_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return _binary_cross_entropy(*scored).sum(1)


@op
def sampled_softmax_loss(
    weights: Operand, biases: Operand, labels: Own, inputs: Operand, num_sampled: Size,
    num_classes: Size, num_true: Size = 1, sampled_values: Sequence[Tensor] | None = None,
    remove_accidental_hits: bool = True, seed: int | None = None,
) -> Tensor:  # fmt: skip
    sample = _sample_for(labels, sampled_values, num_true, num_sampled, num_classes, seed)
    scored = _sampled_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return softmax_cross_entropy_with_logits(*scored)


_ctc_loss = jax.jit(ops.ctc_loss, static_argnums=4)


@op
def ctc_loss(
    labels: Own, logits: Operand, label_length: Own, logit_length: Own,
    logits_time_major: bool = True, unique: None = None, blank_index: Size | None = None,
) -> Tensor:  # fmt: skip
    errors.one_of("unique", unique, (None,))
    logits = logits.swapaxes(0, 1) if logits_time_major else logits
    blank = (blank_index or 0) % logits.shape[-1]
    return _ctc_loss(labels, logits, label_length, logit_length, blank)


__all__ = [
    "compute_average_loss", "ctc_loss", "l2_loss", "nce_loss", "sampled_softmax_loss",
    "scale_regularization_loss", "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits", "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]  # fmt: skip
