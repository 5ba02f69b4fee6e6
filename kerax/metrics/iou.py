"""Intersection over union, for segmentation."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import checks, dtypes, errors
from kerax.core.tensors import Tensor, as_tensor
from kerax.losses import crossentropy, pairing
from kerax.metrics import reading
from kerax.metrics.base import _Recorded, full_weights, weights_of
from kerax.metrics.records import Sums, histogram, ratio


@jax.jit
def _mean_overlap(confusion: Tensor, targets: Tensor) -> Tensor:
    overlap = confusion.diagonal()
    union = (confusion.sum(0) + confusion.sum(1) - overlap)[targets]
    return ratio(ratio(overlap[targets], union).sum(), (union > 0).sum())


class IoU(_Recorded):
    """The mean intersection over union of those of `target_class_ids` that occur."""

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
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

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        weights, classes = weights_of(sample_weight, y_pred), self.num_classes
        true, chosen = as_tensor(y_true), self._chosen(as_tensor(y_pred))
        true = crossentropy.widened(true if self.sparse_y_true else true.argmax(self.axis))
        if true.size != chosen.size:
            remedy = "Pass sparse_y_pred=False for class scores, sparse_y_true=False for one-hot."
            raise pairing.mismatch(as_tensor(y_true), as_tensor(y_pred), remedy)
        weights = full_weights(weights, true.shape)
        if self.ignore_class is not None:
            weights = jnp.where(true == self.ignore_class, 0, weights)
        chosen = chosen.reshape(true.shape)
        ids = jnp.stack([true, chosen])
        checks.require(
            ((ids >= 0) & (ids < classes)) | (weights == 0),
            ids,
            f"The metric '{self.name}' got the class {{value}}, outside the range 0 to "
            f"{classes - 1}. Raise num_classes, or name a label to skip in ignore_class.",
        )
        if ids.dtype.kind == "f":
            checks.advise(
                (ids == jnp.floor(ids)) | (weights == 0),
                ids,
                f"The metric '{self.name}' takes class ids, and rounds {{value}} down. For "
                "probabilities use BinaryIoU, or pass sparse_y_pred=False.",
            )
        bins = true.astype("int32") * classes + chosen.astype("int32")
        self._merge(Sums.of(histogram(bins, weights, classes**2).reshape(classes, classes)))

    def _chosen(self, y_pred: Tensor) -> Tensor:
        return crossentropy.widened(y_pred if self.sparse_y_pred else y_pred.argmax(self.axis))

    def _figure(self, computed: Tensor) -> Tensor:
        return _mean_overlap(computed, np.array(self.target_class_ids))


class MeanIoU(IoU):
    """The mean intersection over union of all classes that occur."""

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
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
        dtype: Any = None,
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
        dtype: Any = None,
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
        dtype: Any = None,
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = errors.in_range("threshold", threshold, -float("inf"))

    def _chosen(self, y_pred: Tensor) -> Tensor:
        scores = reading.scores_for([self.threshold], pairing.as_float(y_pred))
        return (scores >= self.threshold).astype("int32")
