"""What one built-in step of training or evaluation does."""

from kerax.core.gradients import value_and_grad
from kerax.models import objective as objectives
from kerax.models import train_state
from kerax.models.batch_parts import parts_of
from kerax.models.figures import total_loss
from kerax.models.places import show_places
from kerax.models.record import ModelLike
from kerax.optimizers import loss_scale
from kerax.support import errors
from kerax.support.types import Nest, Tensor


def train(model: ModelLike, data: Nest[Tensor]) -> dict[str, Tensor]:
    has_objective = model._kerax.compilation.objective is not None
    if has_objective:
        objectives.build(model, data)
    else:
        x, y, sample_weight = parts_of(model, data)

    def scaled_loss() -> tuple[Tensor, Nest[Tensor] | None]:
        if has_objective:
            return model.optimizer.scale_loss(objectives.loss_of(model, data, True)), None
        y_pred = model(x, training=True)
        loss = total_loss(model, x, y, y_pred, sample_weight, training=True)
        return model.optimizer.scale_loss(loss), y_pred

    weights = model.trainable_weights
    with loss_scale.built_in_step(model.optimizer):
        if weights:
            show_places(model)
            model.optimizer.build(train_state.parameters_of(model))
            (_, y_pred), grads = value_and_grad(scaled_loss, weights, has_aux=True)
            model.optimizer.apply(grads, weights)
        else:
            _, y_pred = scaled_loss()
    if not weights:
        errors.warn(
            f"Model '{model.name}' has no trainable weights, so training changes nothing. Set "
            "trainable = True on the layers that should learn."
        )
    if has_objective:
        return objectives.logs_of(model)
    return model.compute_metrics(x, y, y_pred, sample_weight)


def test(model: ModelLike, data: Nest[Tensor]) -> dict[str, Tensor]:
    if model._kerax.compilation.validation_objective is not None:
        objectives.loss_of(model, data, training=False)
        return objectives.logs_of(model)
    x, y, sample_weight = parts_of(model, data)
    y_pred = model(x, training=False)
    total_loss(model, x, y, y_pred, sample_weight, training=False)
    return model.compute_metrics(x, y, y_pred, sample_weight)
