"""Intersection over union, for segmentation."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor
from kerax.losses import crossentropy, pairing
from kerax.metrics import reading
from kerax.metrics.base import _Recorded, full_weights, weights_of
from kerax.metrics.records import Sums, histogram, ratio
from kerax.support import dtypes, errors
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Tensor, TensorLike


@jax.jit
def _mean_overlap(confusion: Tensor, targets: Tensor) -> Tensor:
    overlap = confusion.diagonal()
    union = (confusion.sum(0) + confusion.sum(1) - overlap)[targets]
    return ratio(ratio(overlap[targets], union).sum(), (union > 0).sum())


def _nearest_bit(values: Tensor) -> Tensor:
    """Probabilities and soft labels as 0 or 1. Anything else stays as it is."""
    return jnp.where((values > 0) & (values < 1), values > 0.5, values)


class IoU(_Recorded):
    """The mean intersection over union of those of `target_class_ids` that occur."""

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: PolicyLike = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        classes = self.num_classes = errors.whole_number("num_classes", num_classes)
        super().__init__(name, dtype, (classes, classes))
        # Keras's configs give the dtype of its counts here, which the score cannot have.
        self.dtype = self.dtype if dtypes.is_float(self.dtype) else dtypes.floatx()
        self.target_class_ids = [
            int(errors.in_range("target_class_ids", i, 0, classes - 1)) for i in target_class_ids
        ]
        self.ignore_class, self.axis = ignore_class, axis
        self.sparse_y_true, self.sparse_y_pred = sparse_y_true, sparse_y_pred

    @property
    def total_cm(self) -> Tensor:
        """The confusion matrix, with a row for each true class."""
        return self._record.compute()

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> None:
        weights, classes = weights_of(sample_weight, y_pred), self.num_classes
        true, scores = as_tensor(y_true), as_tensor(y_pred)
        if self._are_class_scores(scores):
            if self.ignore_class is not None and pairing.has_class_ids(true, scores):
                labels = crossentropy.widened(true).reshape(scores.shape[:-1])
                weights = full_weights(weights, labels.shape) * (labels != self.ignore_class)
            true, chosen, weights = reading.decisions(true, scores, weights)
        elif self.sparse_y_true:
            true, chosen = (
                reading.binary_labels(crossentropy.widened(true), scores),
                self._chosen(scores),
            )
        else:
            labelled, true, chosen = (
                true.any(self.axis),
                true.argmax(self.axis),
                self._chosen(scores),
            )
            weights = jnp.where(labelled, full_weights(weights, true.shape), 0)
        if true.size != chosen.size:
            remedy = "Pass sparse_y_pred=False for class scores, sparse_y_true=False for one-hot."
            raise pairing.mismatch(as_tensor(y_true), as_tensor(y_pred), remedy)
        weights = full_weights(weights, true.shape)
        if self.ignore_class is not None:
            weights = jnp.where(true == self.ignore_class, 0, weights)
        chosen = chosen.reshape(true.shape)
        if classes == 2:
            true = _nearest_bit(true)
        ids = jnp.stack([true, chosen])
        checks.require(
            ((ids >= 0) & (ids < classes)) | (weights == 0),
            ids,
            f"The metric '{self.name}' got the class {{value}}, outside the range 0 to "
            f"{classes - 1}. Raise num_classes, or name a label to skip in ignore_class.",
        )
        if ids.dtype.kind == "f":
            checks.require(
                (ids == jnp.floor(ids)) | (weights == 0),
                ids,
                f"The metric '{self.name}' takes class ids, but got {{value}}. For class scores "
                "pass sparse_y_pred=False. Resize masks with the nearest neighbour.",
            )
        bins = true.astype("int32") * classes + chosen.astype("int32")
        self._merge(Sums.of(histogram(bins, weights, classes**2).reshape(classes, classes)))

    def _are_class_scores(self, y_pred: Tensor) -> bool:
        """Whether what should be class ids is known to be a score for each class."""
        is_softmax = tags.get_tag(y_pred, "softmax_of") is not None
        compete = is_softmax or tags.get_tag(y_pred, "classes_compete")
        return bool(self.sparse_y_pred and compete and y_pred.shape[-1] == self.num_classes > 1)

    def _chosen(self, y_pred: Tensor) -> Tensor:
        if not self.sparse_y_pred:
            return y_pred.argmax(self.axis)
        if self.num_classes == 2 and reading.are_logits(y_pred) is not None:
            return (reading.probabilities(y_pred) > 0.5).astype("int32")
        # Two columns of fractions could as well be a score for each class.
        is_binary = self.num_classes == 2 and (y_pred.ndim < 2 or y_pred.shape[-1] != 2)
        return crossentropy.widened(_nearest_bit(y_pred) if is_binary else y_pred)

    def _figure(self, computed: Tensor) -> Tensor:
        return _mean_overlap(computed, np.array(self.target_class_ids))


class MeanIoU(IoU):
    """The mean intersection over union of all classes that occur."""

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: PolicyLike = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        every = range(errors.whole_number("num_classes", num_classes))
        super().__init__(
            num_classes, every, name, dtype, ignore_class, sparse_y_true, sparse_y_pred, axis
        )


class OneHotIoU(IoU):
    """`IoU` for one-hot targets."""

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: PolicyLike = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(
            num_classes, target_class_ids, name, dtype, ignore_class, False, sparse_y_pred, axis
        )


class OneHotMeanIoU(MeanIoU):
    """`MeanIoU` for one-hot targets."""

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: PolicyLike = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, name, dtype, ignore_class, False, sparse_y_pred, axis)


class BinaryIoU(IoU):
    """`IoU` for two classes, where a score of at least `threshold` means class 1."""

    def __init__(
        self,
        target_class_ids: Sequence[int] = (0, 1),
        threshold: float = 0.5,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = errors.in_range("threshold", threshold, -float("inf"))

    def _are_class_scores(self, y_pred: Tensor) -> bool:
        return False

    def _chosen(self, y_pred: Tensor) -> Tensor:
        scores = reading.scores_for([self.threshold], pairing.as_float(y_pred))
        return (scores >= self.threshold).astype("int32")
