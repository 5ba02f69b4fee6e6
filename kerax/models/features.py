"""Reading some layers' outputs in the same pass as the model's."""

from collections.abc import Iterable

from kerax.models.figures import Part
from kerax.models.model import Model
from kerax.support.types import Nest, Tensor

# Outputs by the name of their layer, and the model's own under None.
Features = dict[str | None, Nest[Tensor]]


class FeatureReader:
    """Runs a model once for its outputs and those of some layers.

    Being no layer or container, it hides the model that does so from `layers` and from files.
    """

    def __init__(self, model: Model, names: Iterable[str | None]) -> None:
        self.model, self.names = model, [name for name in dict.fromkeys(names) if name]
        if not self.names:
            return
        if not (graph := model._kerax.structure.graph):
            raise ValueError(
                f"The layers {self.names} can be read only in a model with symbolic inputs, which "
                f"'{model.name}' lacks. Start it with an Input, or leave out the layer names."
            )
        # A layer may have been called in other models too.
        calls = {node.operation: node.outputs for node in reversed(graph.nodes)}
        features = [calls[model.get_layer(name)] for name in self.names]
        outputs = [graph.outputs, features, list(graph.extras)]
        self.wider = Model(graph.inputs, outputs, name=model.name, dtype=model.dtype_policy)

    def __call__(self, inputs: Part, training: bool | None) -> Features:
        if not self.names:
            return {None: self.model(inputs, training=training)}
        outputs, features, extras = self.wider(inputs, training=training)
        for name, value in zip(self.model._kerax.structure.extra_uses, extras, strict=True):
            self.model.add_metric(value, name) if name else self.model.add_loss(value)
        return {None: outputs, **dict(zip(self.names, features, strict=True))}
