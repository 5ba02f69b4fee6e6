"""How far a student's outputs or features are from a teacher's."""

import math
import operator
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from kerax import losses, ops
from kerax.configs import registry
from kerax.configs.serialization import Configurable
from kerax.core import tags, tensors
from kerax.losses import Loss, LossLike
from kerax.losses.base import as_loss
from kerax.losses.pairing import LOGIT_TAGS
from kerax.models import Model
from kerax.support import errors
from kerax.support.types import Nest, Tensor

_NEED_LABELS = (
    losses.binary_crossentropy,
    losses.binary_focal_crossentropy,
    losses.categorical_focal_crossentropy,
    losses.sparse_categorical_crossentropy,
)


class DistillationLoss(Configurable):
    """The base of distillation losses. A subclass writes `compute_loss`."""

    def compute_loss(
        self, teacher_outputs: Nest[Tensor], student_outputs: Nest[Tensor], **kwargs: Nest[Tensor]
    ) -> Tensor:
        """One number for how far `student_outputs` are from `teacher_outputs`.

        `kwargs` holds the batch's `sample_weight`, if it has one.
        """
        raise NotImplementedError(
            f"Give {type(self).__name__} a method compute_loss(teacher_outputs, student_outputs)."
        )

    def validate_outputs(
        self, teacher_outputs: Nest[Tensor], student_outputs: Nest[Tensor]
    ) -> None:
        """Raises unless `teacher_outputs` and `student_outputs` are arranged alike."""
        if _paths(teacher_outputs) != _paths(student_outputs):
            raise _mismatch(teacher_outputs, student_outputs)

    def validate_model_compatibility(self, teacher: Model, student: Model) -> None:
        """Override it to refuse a `teacher` or `student` that this loss cannot work with."""


class LogitsDistillation(DistillationLoss):
    """Compares the two models' logits, divided by `temperature`.

    `loss` is one loss, or one for each output, with None for those to leave out. The KL divergence
    and the categorical crossentropy get the softmax of both, and are multiplied by the square of
    the temperature. Of a model that ends in a softmax, the logits before that are taken. After
    a sigmoid too, and each unit is then a choice between two classes.
    """

    def __init__(
        self, temperature: float = 3.0, loss: Nest[LossLike | None] = "kl_divergence"
    ) -> None:
        if not 0 < errors.in_range("temperature", temperature, 0) < math.inf:
            raise ValueError(f"temperature must be finite and above 0, got {temperature}.")
        self.temperature, self.loss = temperature, _resolved(loss)
        for each in tensors.leaves(self.loss):
            if getattr(each, "fn", each) in _NEED_LABELS:
                raise ValueError(
                    f"loss={as_loss(each).name!r} needs labels, which a teacher's logits are not. "
                    "Use 'kl_divergence' or 'categorical_crossentropy'."
                )

    def compute_loss(
        self, teacher_outputs: Nest[Tensor], student_outputs: Nest[Tensor], **kwargs: Nest[Tensor]
    ) -> Tensor:
        """The loss of `student_outputs` by `teacher_outputs`. `kwargs` may hold `sample_weight`."""
        return _summed(self._of_output, self.loss, teacher_outputs, student_outputs, kwargs)

    def _of_output(self, loss: Loss, taught: Tensor, own: Tensor, weight: Tensor | None) -> Tensor:
        mask, factor = tags.get_tag(own, "mask"), 1.0
        is_sigmoid = any(tags.get_tag(each, "sigmoid_of") is not None for each in (taught, own))
        taught, own = (_logits_of(each) / self.temperature for each in (taught, own))
        if getattr(loss, "fn", None) in (losses.kl_divergence, losses.categorical_crossentropy):
            if is_sigmoid:
                taught, own = (jnp.stack([x, jnp.zeros_like(x)], -1) for x in (taught, own))
            if own.shape[-1] == 1:
                raise ValueError(
                    "The outputs have one unit, whose softmax is always 1, so the student would "
                    "learn nothing. End both in a sigmoid or a unit for each class, or use 'mse'."
                )
            taught, factor = jax.nn.softmax(taught), self.temperature**2
            own = own if getattr(loss, "from_logits", False) else ops.softmax(own)
        return factor * loss(taught, tags.tag(own, mask=mask), weight)


class FeatureDistillation(DistillationLoss):
    """Compares the outputs of the layers named `teacher_layer_name` and `student_layer_name`.

    None stands for the model's own outputs. `loss` is one loss, or one for each output, with None
    for those to leave out.
    """

    def __init__(
        self,
        loss: Nest[LossLike | None] = "mse",
        teacher_layer_name: str | None = None,
        student_layer_name: str | None = None,
    ) -> None:
        self.loss = _resolved(loss)
        self.teacher_layer_name, self.student_layer_name = teacher_layer_name, student_layer_name

    def validate_model_compatibility(self, teacher: Model, student: Model) -> None:
        """Raises unless `teacher` and `student` have the named layers."""
        for role, model in {"teacher": teacher, "student": student}.items():
            if (name := getattr(self, f"{role}_layer_name")) is not None:
                errors.one_of(f"{role}_layer_name", name, [each.name for each in model.layers])

    def compute_loss(
        self, teacher_outputs: Nest[Tensor], student_outputs: Nest[Tensor], **kwargs: Nest[Tensor]
    ) -> Tensor:
        """The loss of `student_outputs` by `teacher_outputs`. `kwargs` may hold `sample_weight`."""
        return _summed(operator.call, self.loss, teacher_outputs, student_outputs, kwargs)


def _resolved(loss: Nest[LossLike | None]) -> Nest[LossLike | None]:
    def is_config(node: object) -> bool:
        return isinstance(node, dict) and "class_name" in node

    found = jax.tree.map(losses.get, loss, is_leaf=is_config)
    if not tensors.leaves(found):
        raise ValueError(f"loss={loss!r} leaves out every output. Give at least one a loss.")
    return found


def _logits_of(output: Tensor) -> Tensor:
    found = (tags.get_tag(output, name) for name in LOGIT_TAGS)
    return tensors.widened(next((logits for logits in found if logits is not None), output))


def _paths(tree: object) -> list[str]:
    return [path for path, _ in tensors.named_leaves(tree)]


def _mismatch(taught: Nest[Tensor], own: Nest[Tensor]) -> ValueError:
    return ValueError(
        f"The teacher gives {tensors.describe(taught)}, and the student {tensors.describe(own)}. "
        "Compare outputs or layers of one shape, with a Dense layer between them if need be."
    )


def _summed(
    compare: Callable[[Loss, Tensor, Tensor, Tensor | None], Tensor],
    loss: Nest[LossLike | None],
    teacher_outputs: Nest[Tensor],
    student_outputs: Nest[Tensor],
    options: Mapping[str, Nest[Tensor]],
) -> Tensor:
    taught, own = (dict(tensors.named_leaves(x)) for x in (teacher_outputs, student_outputs))
    chosen = dict(tensors.named_leaves(loss))
    chosen = dict.fromkeys(own, chosen[""]) if "" in chosen else chosen
    if not chosen.keys() <= own.keys():
        raise ValueError(
            f"loss={loss!r} is not arranged like the outputs, {tensors.describe(student_outputs)}. "
            "Pass one loss, or one for each output."
        )
    weights, total = dict(tensors.named_leaves(options.get("sample_weight"))), jnp.zeros(())
    for path, each in chosen.items():
        pair = tensors.as_tensor(taught[path]), tensors.as_tensor(own[path])
        if pair[0].shape != pair[1].shape and registry.is_built_in(each):
            raise _mismatch(*pair)
        total += jnp.mean(compare(as_loss(each), *pair, _weight_for(pair[1], path, weights)))
    return total


def _weight_for(output: Tensor, path: str, weights: Mapping[str, Tensor]) -> Tensor | None:
    """Where the weights are for other outputs or steps, each sample gets the mean of its own."""
    given = [weights[path]] if path in weights else list(weights.values())
    if len(given) == 1 and given[0].shape == output.shape[:-1]:
        return given[0]
    by_sample = [jnp.reshape(each, (len(output), -1)).mean(1) for each in given]
    return jnp.mean(jnp.array(by_sample), 0) if given else None
