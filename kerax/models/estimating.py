"""What a scikit-learn estimator needs of a model: a fresh copy, and facts about its outputs."""

import copy
import math

from kerax.configs import serialization
from kerax.core import tensors
from kerax.layers.tree import all_layers, own_random_state, own_weights
from kerax.losses.conventions import Facts
from kerax.models.cloning import clone_model
from kerax.models.model import Model
from kerax.models.outputs import Outputs


def output_widths(model: Model, rows: object) -> list[int]:
    """How many values each output has for a row. A model without a graph is called on `rows`."""
    graph = model._kerax.structure.graph
    outputs = graph.outputs if graph else model(rows)
    return [math.prod(x.shape[1:]) for x in tensors.leaves(outputs)]


def output_facts(model: Model, count: int) -> list[Facts]:
    """How the loss reads each of the model's `count` outputs."""
    loss, structure = model._kerax.compilation.loss, model._kerax.structure
    graph = structure.graph
    outputs = structure.outputs_of(graph.outputs) if graph else Outputs([0] * count, ())
    return loss.output_tags(outputs) if loss else [{}] * count


def untrained_copy(model: Model) -> Model:
    """What it has learned would leak into each fold. Frozen and adapted layers are kept."""
    twin, clone = copy.deepcopy(model), clone_model(model)
    if [w.shape for w in twin.weights] != [w.shape for w in clone.weights]:
        raise ValueError(
            f"model '{model.name}' cannot be made anew from its config. Pass a function that "
            "builds it, or warm_start=True to go on from its weights."
        )
    for layer, fresh in zip(all_layers(twin), all_layers(clone), strict=False):
        is_trained = any(weight.trainable for weight in own_weights(layer))
        for part in (own_weights, own_random_state) if is_trained else (own_random_state,):
            for variable, start in zip(part(layer), part(fresh), strict=False):
                variable.assign(start.value)
    if twin.compiled and twin.optimizer is not None and twin.optimizer.built:
        twin.compile_from_config(serialization.sharing(model.get_compile_config, by_reference=True))
    return twin
