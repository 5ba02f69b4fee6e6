"""How often predictions are right."""

import jax.numpy as jnp

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor
from kerax.losses import crossentropy, pairing
from kerax.losses.pairing import Arrays
from kerax.metrics import reading
from kerax.metrics.base import full_weights
from kerax.metrics.means import _MeanOf
from kerax.support import errors
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted


def _are_same(a: Tensor, b: Tensor) -> Tensor:
    """`a == b`, also for ids that a float would round."""
    a, b = crossentropy.widened(a), crossentropy.widened(b)
    whole = next((x.dtype for x in (a, b) if x.dtype.kind == "i"), None)
    return a == b if whole is None else (a == b) & (a.astype(whole) == b.astype(whole))


def _equal(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    exact = pairing.same_rank(as_tensor(y_true), as_tensor(y_pred))
    y_true, y_pred = pairing.elementwise(y_true, y_pred, "sparse_categorical_accuracy")
    pairing.advise_against(
        (y_true % 1 == 0).all() & (y_pred % 1 > 0),
        y_pred,
        y_pred,
        "Accuracy() counts outputs that equal their labels, but one is {value}. For scores, pass "
        'the name "accuracy".',
    )
    return pairing.as_float(_are_same(*exact))


def _where_labelled(values: Tensor, one_hot: Tensor) -> Tensor:
    """A row of zeros has no class, so metrics do not count it."""
    labelled = jnp.broadcast_to(one_hot.any(-1), values.shape)
    return tags.tag(pairing.as_float(values) * labelled, mask=labelled)


def _chosen_class(y_pred: Tensor) -> Tensor:
    if y_pred.shape[-1] == 1:
        errors.warn(
            f"A categorical accuracy always picks class 0 on outputs of shape {y_pred.shape}. Use "
            "binary_accuracy, or give the model a unit for each class."
        )
    return y_pred.argmax(-1)


@lifted
def binary_accuracy(y_true: TensorLike, y_pred: TensorLike, threshold: float = 0.5) -> Tensor:
    """1 for each output on the side of `threshold` that its 0 or 1 label asks for."""
    y_true, y_pred = pairing.elementwise(y_true, y_pred, "sparse_categorical_accuracy")
    y_true = reading.binary_labels(y_true, y_pred)
    pairing.advise_against(
        (y_true != 0) & (y_true != 1),
        y_true,
        y_pred,
        "A binary accuracy needs the labels 0 and 1, so the target {value} always counts as "
        "wrong. Convert the labels, or for a regression use a metric such as mae.",
    )
    return pairing.as_float(y_true == (reading.scores_for([threshold], y_pred) > threshold))


@lifted
def categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """1 for each sample whose highest output is at the class of its one-hot target."""
    y_true, y_pred = pairing.elementwise(y_true, y_pred, "sparse_categorical_accuracy")
    return _where_labelled(y_true.argmax(-1) == _chosen_class(y_pred), y_true)


@lifted
def sparse_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """1 for each sample whose highest output is at its integer label."""
    y_pred = as_tensor(y_pred)
    labels = pairing.class_ids(y_true, y_pred, "categorical_accuracy")
    return pairing.as_float(crossentropy.widened(labels) == _chosen_class(y_pred))


def _in_top_k(labels: Tensor, scores: Tensor, k: int) -> Tensor:
    chosen = crossentropy.widened(labels)[..., None] == jnp.arange(scores.shape[-1])
    own = jnp.where(chosen, scores, 0).sum(-1)
    is_high = (scores > own[..., None]).sum(-1) < k
    return pairing.as_float(is_high & chosen.any(-1) & ~jnp.isnan(own))


@lifted
def top_k_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike, k: int = 5) -> Tensor:
    """1 for each sample whose one-hot class is among the `k` highest outputs."""
    y_true, y_pred = pairing.elementwise(y_true, y_pred, "sparse_top_k_categorical_accuracy")
    return _where_labelled(_in_top_k(y_true.argmax(-1), y_pred, k), y_true)


@lifted
def sparse_top_k_categorical_accuracy(
    y_true: TensorLike, y_pred: TensorLike, k: int = 5, from_sorted_ids: bool = False
) -> Tensor:
    """1 for each label among the `k` highest outputs, or the first `k` of ranked class ids."""
    y_pred = as_tensor(y_pred)
    labels = pairing.class_ids(y_true, y_pred, "top_k_categorical_accuracy")
    if from_sorted_ids:
        return pairing.as_float(_are_same(labels[..., None], y_pred[..., :k]).any(-1))
    return _in_top_k(labels, y_pred, k)


class Accuracy(_MeanOf):
    """How often predictions equal their labels."""

    fn = staticmethod(_equal)

    def __init__(self, name: str | None = "accuracy", dtype: PolicyLike = None) -> None:
        super().__init__(name, dtype)


class BinaryAccuracy(_MeanOf):
    """How often an output is on the side of `threshold` that its 0 or 1 label asks for."""

    fn = staticmethod(binary_accuracy)

    def __init__(
        self, name: str | None = "binary_accuracy", dtype: PolicyLike = None, threshold: float = 0.5
    ) -> None:
        super().__init__(name, dtype)
        self.threshold = errors.in_range("threshold", threshold, -float("inf"))


class CategoricalAccuracy(_MeanOf):
    """How often the highest output is at the class of the one-hot target."""

    fn = staticmethod(categorical_accuracy)

    def __init__(self, name: str | None = "categorical_accuracy", dtype: PolicyLike = None) -> None:
        super().__init__(name, dtype)


class SparseCategoricalAccuracy(_MeanOf):
    """How often the highest output is at the integer label."""

    fn = staticmethod(sparse_categorical_accuracy)

    def __init__(
        self, name: str | None = "sparse_categorical_accuracy", dtype: PolicyLike = None
    ) -> None:
        super().__init__(name, dtype)

    def _values(self, y_true: Arrays, y_pred: Arrays, weights: Tensor | None) -> Tensor:
        values = super()._values(y_true, y_pred, weights)
        if not tags.get_tag(y_pred, "checks_labels"):
            labels = crossentropy.widened(as_tensor(y_true)).reshape(values.shape)
            classes = as_tensor(y_pred).shape[-1]
            checks.advise(
                crossentropy.is_class_id(labels, classes)
                | (full_weights(weights, labels.shape) == 0),
                labels,
                f"The label {{value}} is none of the output's {classes} classes, so '{self.name}' "
                "counts it as wrong. To skip it, name it in the loss's ignore_class.",
            )
        return values


class TopKCategoricalAccuracy(_MeanOf):
    """How often the one-hot class is among the `k` highest outputs."""

    fn = staticmethod(top_k_categorical_accuracy)

    def __init__(
        self, k: int = 5, name: str | None = "top_k_categorical_accuracy", dtype: PolicyLike = None
    ) -> None:
        super().__init__(name, dtype)
        self.k = errors.whole_number("k", k)


class SparseTopKCategoricalAccuracy(_MeanOf):
    """How often the integer label is among the `k` highest outputs."""

    fn = staticmethod(sparse_top_k_categorical_accuracy)

    def __init__(
        self,
        k: int = 5,
        name: str | None = "sparse_top_k_categorical_accuracy",
        dtype: PolicyLike = None,
        from_sorted_ids: bool = False,
    ) -> None:
        super().__init__(name, dtype)
        self.k, self.from_sorted_ids = errors.whole_number("k", k), from_sorted_ids
