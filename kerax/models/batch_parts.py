"""Which part of a batch is a model's input, and which its target."""

from typing import Any

from kerax.configs import registry
from kerax.data.batches import unpack_x_y_sample_weight
from kerax.layers.module import takes_keywords
from kerax.models.record import ModelLike


def parts_of(model: ModelLike, batch: object) -> tuple[Any, Any, Any]:
    """A dict's target stays among the inputs if an Input has its name, or no loss takes it."""
    x, y, sample_weight = unpack_x_y_sample_weight(batch)
    if not isinstance(batch, dict):
        return x, y, sample_weight
    if graph := model._kerax.structure.graph:
        names = [layer.name for layer in graph.input_layers]
        names += graph.inputs if isinstance(graph.inputs, dict) else []
        is_input = not (batch.keys() - x.keys()).isdisjoint(names)
    else:
        has_own_loss = registry.is_overridden(model, "compute_loss")
        has_objective = model._kerax.compilation.objective is not None
        is_input = (
            model.compiled
            and model._kerax.compilation.loss is None
            and not (has_own_loss or has_objective)
        )
    return batch if is_input else x, y, sample_weight


def inputs_of(model: ModelLike, batch: object) -> Any:
    """What `predict` calls the model on: a dict keeps a "label" that was no target before."""
    x = parts_of(model, batch)[0]
    if model._kerax.structure.graph or not isinstance(batch, dict):
        return x
    seen, labels = model._kerax.inputs_seen, batch.keys() - x.keys()
    if isinstance(seen, dict) and labels <= seen.keys():
        return batch
    if wrapped := model._kerax.structure.wrapped:
        return batch if takes_keywords(wrapped, labels) else x
    has_own_call = registry.is_overridden(model, "call")
    return batch if has_own_call and not (model.compiled and seen) else x
