"""A model's loss, and the metrics that it logs."""

import jax.numpy as jnp

from kerax.configs import registry
from kerax.core import tags, tensors
from kerax.layers.calling import signature_of
from kerax.metrics import Metric
from kerax.models.record import ModelLike
from kerax.support import tracking
from kerax.support.types import Nest, Tensor

Part = Nest[Tensor] | None


def loss_in_mode(
    model: ModelLike, x: Part, y: Part, y_pred: Part, weight: Part, training: bool
) -> Tensor:
    mode = (
        {"training": training} if "training" in signature_of(model.compute_loss).parameters else {}
    )
    return model.compute_loss(x, y, y_pred, weight, **mode)


def total_loss(
    model: ModelLike, x: Part, y: Part, y_pred: Nest[Tensor], weight: Part, training: bool
) -> Tensor:
    loss = loss_in_mode(model, x, y, y_pred, weight, training)
    model._kerax.compilation.loss_tracker.update_state(loss, len(tensors.leaves(x)[0]))
    return jnp.mean(loss) if jnp.ndim(loss) else loss


def sum_losses(
    model: ModelLike, y: Part, y_pred: Nest[Tensor], sample_weight: Part, added: list[Tensor]
) -> Tensor:
    loss = model._kerax.compilation.loss
    shares = (
        loss(y, y_pred, model._kerax.structure.outputs_of(y_pred), sample_weight) if loss else []
    )
    shares += [(jnp.sum(value), None) for value in added]
    if not shares:
        raise ValueError(
            "The model has no loss. Pass loss= or objective= to compile, or call add_loss in "
            "a layer."
        )
    return tags.tag(sum(value for value, _ in shares), shares=shares)


def every_metric(model: ModelLike) -> list[Metric]:
    """`metrics`, and the compiled ones even if a subclass's `metrics` leaves them out."""
    compiled = model._kerax.compilation
    is_tracked = compiled.loss or not registry.is_overridden(model, "train_step")
    own = [compiled.loss_tracker] if model.compiled and is_tracked else []
    norm = [compiled.gradient_norm] if compiled.gradient_norm else []
    return tracking.unique([*own, compiled.metrics, *model.metrics, *norm])


def logged_names(model: ModelLike) -> list[str]:
    compiled = model._kerax.compilation
    if compiled.evaluated_names:
        return list(compiled.evaluated_names)
    groups = (
        compiled.metrics.names() if m is compiled.metrics else [m.name] for m in model.metrics
    )
    return list(dict.fromkeys(name for group in groups for name in group))
