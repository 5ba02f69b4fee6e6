"""What a model computes with: a graph of layers, a stack, a wrapped module, or none of these."""

import dataclasses

from kerax.layers.layer import Layer
from kerax.layers.module import Module
from kerax.models.graph import Graph
from kerax.models.outputs import Outputs
from kerax.support.types import Nest, Tensor
from kerax.symbolic import KerasTensor


@dataclasses.dataclass(eq=False)
class Structure:
    graph: Graph | None = None
    # For each of the graph's extras, the name of its metric, or None for a loss.
    extra_uses: list[str | None] = dataclasses.field(default_factory=list)
    wrapped: Module | None = None
    # A Sequential's layers, and once its input is known, that and each layer's output.
    stack: list[Layer] | None = None
    chain: list[KerasTensor] = dataclasses.field(default_factory=list)
    # False where only a Sequential's first data gave the graph its input.
    input_is_declared: bool = True

    @property
    def is_plain_stack(self) -> bool:
        return self.stack is not None and not (self.graph and self.graph.extras)

    def required_graph(self, model_name: str) -> Graph:
        if not self.graph:
            raise AttributeError(
                f"Model '{model_name}' has no symbolic inputs and outputs. Start it with an Input."
            )
        return self.graph

    def required_module(self, model_name: str) -> Module:
        if not self.wrapped:
            raise AttributeError(f"Model '{model_name}' wraps no module, as Model(module) does.")
        return self.wrapped

    def outputs_of(self, y_pred: Nest[Tensor]) -> Outputs:
        if self.graph:
            return Outputs(y_pred, self.graph.output_names, self.graph.listed_outputs)
        return Outputs(y_pred, ())
