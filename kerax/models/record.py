"""What kerax keeps on a model, and a model as the functions that it is made of see it."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, Self

from kerax.core import placement
from kerax.core.host import Recipe
from kerax.core.seeds import SeedGenerator
from kerax.core.variable import Variable
from kerax.engine.executor import Executor
from kerax.layers.record import LayerLike, LayerRecord
from kerax.metrics import Metric
from kerax.models.compilation import Compilation
from kerax.models.graph import Graph
from kerax.models.structure import Structure
from kerax.saving.saveable import Saveable
from kerax.support.locks import Lock
from kerax.support.types import Tensor
from kerax.symbolic import KerasTensor, Node


class ModelRecord(LayerRecord):
    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        super().__init__(args, kwargs)
        self.structure = Structure()
        self.compilation = Compilation(self.structure, ())
        self.objective_seeds: SeedGenerator | None = None
        self.metrics_lock = Lock()
        self.placement = placement.chosen()
        self.forget_steps()

    def forget_steps(self) -> None:
        """Drops all that was traced, for when the structure or the compilation has changed."""
        self.executors: dict[Hashable, Executor] = {}
        # What the host computes for each kind of batch, and whether more padding is harmless.
        self.host_recipes: dict[Hashable, tuple[Recipe, ...]] = {}
        self.ignores_padding: bool | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "executors": {}, "host_recipes": {}, "placement": None}

    def copied(self) -> Self:
        twin, structure = super().copied(), self.structure
        stack = None if structure.stack is None else list(structure.stack)
        twin.structure = dataclasses.replace(
            structure, stack=stack, extra_uses=[*structure.extra_uses]
        )
        return twin

    def add_extra(self, graph: Graph, tensor: KerasTensor, metric_name: str | None) -> None:
        self.structure.graph = Graph(graph.inputs, graph.outputs, (*graph.extras, tensor))
        self.structure.graph.listed_outputs = graph.listed_outputs
        self.structure.extra_uses.append(metric_name)
        self.forget_steps()

    def listed_layers(self) -> Sequence[LayerLike]:
        graph = self.structure.graph
        return [*(self.structure.stack or ()), *(graph.layers if graph else ())]

    def connections(self) -> Mapping[Node, Sequence[Node]]:
        graph = self.structure.graph
        return {n: [*map(graph.node_of, n.inputs)] for n in graph.nodes} if graph else {}

    def held(self) -> Sequence[object]:
        return *super().held(), self.structure.wrapped, self.objective_seeds

    def used_in_steps(self) -> Sequence[object]:
        return *super().used_in_steps(), self.structure, self.compilation


class ModelLike(Saveable, Protocol):
    compiled: bool
    run_eagerly: bool
    steps_per_execution: int | str
    stop_training: bool
    stop_evaluating: bool
    stop_predicting: bool

    @property
    def _kerax(self) -> ModelRecord: ...
    @property
    def optimizer(self) -> Any: ...
    @property
    def non_trainable_weights(self) -> list[Variable]: ...
    @property
    def trainable_variables(self) -> list[Variable]: ...
    @property
    def non_trainable_variables(self) -> list[Variable]: ...
    @property
    def metrics_variables(self) -> list[Variable]: ...
    @property
    def metrics(self) -> list[Metric]: ...
    @property
    def losses(self) -> list[Tensor]: ...
    @property
    def compile(self) -> Callable[..., None]: ...
    @property
    def compute_loss(self) -> Callable[..., Tensor]: ...
    @property
    def compute_metrics(self) -> Callable[..., dict[str, Tensor]]: ...
    def __call__(self, *args: object, **kwargs: object) -> Any: ...
    def add_metric(self, value: Tensor, name: str) -> None: ...
    def get_metrics_result(self) -> dict[str, Any]: ...
    def reset_metrics(self) -> None: ...


def require_compiled(model: ModelLike, method: str) -> None:
    if not model.compiled:
        raise ValueError(
            f"Model '{model.name}' must be compiled before {method}. Call "
            "model.compile(optimizer=..., loss=...) first."
        )
