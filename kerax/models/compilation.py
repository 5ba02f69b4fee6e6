"""What `compile` makes."""

from collections.abc import Callable, Mapping, Sequence

from kerax import optimizers
from kerax.checkpoints import identity
from kerax.layers.record import LayerLike
from kerax.losses import LossLike
from kerax.metrics import Mean, MetricLike
from kerax.models.class_weights import ClassWeightTable
from kerax.models.compiled_loss import CompiledLoss, _LossTracker
from kerax.models.compiled_metrics import _CompiledMetrics, without_gradient_norm
from kerax.models.places import show_places
from kerax.models.structure import Structure
from kerax.optimizers import loss_scale
from kerax.support.types import Nest

# A function of the model, a batch and a key.
Objective = Callable[..., object]


class Compilation:
    """Being no container, it hides its metrics from an enclosing model."""

    def __init__(
        self,
        structure: Structure,
        trainable_layers: Sequence[LayerLike],
        loss: Nest[LossLike | None] = None,
        loss_weights: Nest[float] | None = None,
        metrics: Nest[MetricLike | None] = None,
        weighted_metrics: Nest[MetricLike | None] = None,
        objective: Objective | None = None,
        validation_objective: Objective | None = None,
    ) -> None:
        self.arguments: Mapping[str, object] = {
            "loss": loss,
            "loss_weights": loss_weights,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
            "objective": objective,
            "validation_objective": validation_objective,
        }
        self.loss = None if loss is None else CompiledLoss(loss, loss_weights)
        self.loss_tracker = _LossTracker()
        metrics, self.gradient_norm = without_gradient_norm(metrics)
        self.metrics = _CompiledMetrics(metrics, weighted_metrics, self.loss, structure.outputs_of)
        self.evaluated_names: list[str] = []
        self.trainable_layers = trainable_layers
        self.has_warned_of_freezing = self.has_unchecked_data = False
        self.class_weights = ClassWeightTable()
        self.loss_identity = identity.of_losses(
            [self.loss and self.loss._losses, loss_weights, objective]
        )
        self.starting_rate: float | None = None
        self.objective, self.validation_objective = objective, validation_objective or objective
        # The means of what the objectives return beside the loss, and the names last returned.
        self.aux: dict[str, Mean] = {}
        self.latest_aux: set[str] = set()


def with_loss_scaling(
    optimizer: optimizers.Optimizer, layers: Sequence[LayerLike]
) -> optimizers.Optimizer:
    """`layers` begins with the model."""
    show_places(layers[0], [optimizer])
    is_half = any(layer.dtype_policy.name == "mixed_float16" for layer in layers)
    return loss_scale.for_model(optimizer, needs_scaling=is_half)
