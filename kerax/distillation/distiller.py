"""The model that trains a student on its labels and on a teacher's outputs."""

import inspect
from collections.abc import Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp

from kerax.core import tags, tensors
from kerax.distillation.losses import DistillationLoss
from kerax.layers.options import LayerOptions
from kerax.losses import LossLike
from kerax.metrics import Mean, MetricLike
from kerax.models import Model, figures
from kerax.models.features import FeatureReader
from kerax.models.figures import Part
from kerax.optimizers.lookup import OptimizerLike
from kerax.support import errors
from kerax.support.types import Nest, Tensor


class Distiller(Model):
    """Trains `student` to follow both its labels and `teacher`, which it freezes.

    It predicts as the student does, and logs `student_loss`, `distillation_loss` and `total_loss`.

    Args:
        teacher: A trained model.
        student: A model that takes the same inputs. Use it on its own afterwards.
        distillation_losses: A `DistillationLoss`, or a list of them.
        distillation_loss_weights: The factor of each, by default 1.
        student_loss_weight: The share of the compiled loss. The rest goes to distillation.
        name: The model's name.
    """

    def __init__(  # type: ignore[misc]
        self,
        teacher: Model,
        student: Model,
        distillation_losses: DistillationLoss | Sequence[DistillationLoss],
        distillation_loss_weights: Sequence[float] | None = None,
        student_loss_weight: float = 0.5,
        name: str = "distiller",
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**{**kwargs, "name": name})
        _check_models(teacher, student)
        given = tensors.leaves(distillation_losses)
        if not given or not all(isinstance(each, DistillationLoss) for each in given):
            raise ValueError(
                "distillation_losses must be one or more such as LogitsDistillation(), got "
                f"{distillation_losses!r}."
            )
        factors = tensors.leaves(distillation_loss_weights) or [1.0] * len(given)
        if len(factors) != len(given):
            raise ValueError(
                f"distillation_loss_weights={distillation_loss_weights} must have one number for "
                f"each of the {len(given)} distillation_losses."
            )
        for each in given:
            each.validate_model_compatibility(teacher, student)
        self.student_loss_weight = errors.in_range("student_loss_weight", student_loss_weight, 0, 1)
        self.distillation_losses: list[DistillationLoss] = given
        self.distillation_loss_weights = [
            errors.in_range("distillation_loss_weights", factor, 0) for factor in factors
        ]
        self.teacher, self.student = teacher, student
        self._teacher_reader = FeatureReader(teacher, (_name_in(each, "teacher") for each in given))
        self._student_reader = FeatureReader(student, (_name_in(each, "student") for each in given))
        self.student_loss_tracker = Mean(name="student_loss")
        self.distillation_loss_tracker = Mean(name="distillation_loss")
        self.total_loss_tracker = Mean(name="total_loss")
        teacher.trainable = False

    def compile(  # type: ignore[override]
        self,
        optimizer: OptimizerLike | None = "adam",
        loss: Nest[LossLike | None] = None,
        metrics: Nest[MetricLike | None] = None,
        **kwargs: Any,
    ) -> None:
        """`Model.compile`, with the student's `optimizer`, `loss`, `metrics` and other `kwargs`."""
        if loss is None and self.student_loss_weight:
            raise ValueError(
                f"loss is None, but student_loss_weight={self.student_loss_weight} gives it a "
                "share. Pass the student's loss on its labels, or make that weight 0."
            )
        super().compile(optimizer, loss, metrics=metrics, **kwargs)

    def call(self, inputs: Nest[Tensor], training: bool | None = None) -> Nest[Tensor]:  # type: ignore[override]
        """The student's outputs for `inputs`, in `training` mode or not."""
        features = self._student_reader(inputs, training)
        outputs = features.pop(None)
        # A second pass would draw other dropout masks, and move batch statistics twice.
        return tensors.map_as_written(
            lambda x: tags.retagged(x, features=features or None), outputs
        )

    def compute_loss(
        self,
        x: Part = None,
        y: Part = None,
        y_pred: Part = None,
        sample_weight: Part = None,
        training: bool = True,
    ) -> Tensor:
        """The blended loss of `y_pred` for `x` and `y`, plus the student's own `losses`.

        `sample_weight` counts in both parts, and `training` is the student's mode.
        """
        y_pred = self(x, training=training) if y_pred is None else y_pred
        share, penalty = self.student_loss_weight, sum(map(jnp.sum, self.student.losses))
        on_labels = on_teacher = jnp.zeros(())
        if share > 0 and y is not None:
            on_labels = figures.sum_losses(self, y, y_pred, sample_weight, [])
        if share < 1:
            on_teacher = self._distillation_loss(x, y_pred, sample_weight, training)
        total, rows = share * on_labels + (1 - share) * on_teacher + penalty, tensors.leaves(x)[0]
        self.student_loss_tracker.update_state(on_labels, len(rows))
        self.distillation_loss_tracker.update_state(on_teacher, len(rows))
        self.total_loss_tracker.update_state(total, len(rows))
        return total

    def _distillation_loss(
        self, x: Part, y_pred: Nest[Tensor], weight: Part, training: bool
    ) -> Tensor:
        taught, total = self._teacher_reader(x, False), jnp.zeros(())
        own = tags.get_tag(tensors.leaves(y_pred)[0], "features") or {}
        if self._student_reader.names and not own:
            own = self._student_reader(x, training)
        own = {**own, None: y_pred}
        for loss, factor in zip(
            self.distillation_losses, self.distillation_loss_weights, strict=True
        ):
            pair = taught[_name_in(loss, "teacher")], own[_name_in(loss, "student")]
            loss.validate_outputs(*pair)
            value = loss.compute_loss(*pair, **_weighing(loss, weight))
            if jnp.ndim(value):
                raise ValueError(
                    f"{type(loss).__name__}.compute_loss returned shape {jnp.shape(value)}. "
                    "Return one number, such as the mean."
                )
            total += factor * value
        return total


def _name_in(loss: DistillationLoss, role: str) -> str | None:
    return getattr(loss, f"{role}_layer_name", None)


def _weighing(loss: DistillationLoss, weight: Part) -> dict[str, Nest[Tensor]]:
    if weight is None:
        return {}
    try:
        inspect.signature(loss.compute_loss).bind_partial(sample_weight=weight)
    except TypeError:
        raise TypeError(
            f"The data has sample or class weights, but {type(loss).__name__}.compute_loss takes "
            "no sample_weight. Add that argument and apply it."
        ) from None
    return {"sample_weight": weight}


def _check_models(teacher: Model, student: Model) -> None:
    for argument, model in {"teacher": teacher, "student": student}.items():
        if not isinstance(model, Model):
            raise ValueError(f"{argument} must be a kerax Model, got {model!r:.200}.")
    if teacher is student:
        raise ValueError(f"teacher and student are both '{teacher.name}'. Pass a clone as one.")
    if not (hasattr(teacher, "inputs") and hasattr(student, "inputs")):
        return
    for part in ("inputs", "outputs"):
        theirs, ours = ([x.shape for x in getattr(model, part)] for model in (teacher, student))
        sizes = zip(
            *(jax.tree.leaves(x, lambda x: x is None) for x in (theirs, ours)), strict=False
        )
        if [*map(len, theirs)] != [*map(len, ours)] or any(a and b and a != b for a, b in sizes):
            raise ValueError(
                f"The teacher's {part} have the shapes {theirs}, and the student's {ours}. Give "
                "both models the same."
            )
