"""A model as labelled boxes and the arrows between them."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from kerax.core import tensors
from kerax.layers.invocation import seen_output_shape
from kerax.layers.layer import Layer
from kerax.layers.tree import connections
from kerax.models import Model, Sequential
from kerax.symbolic import shapes


@dataclasses.dataclass(frozen=True)
class Captions:
    """What a box says besides its layer's class."""

    shapes: bool
    dtype: bool
    names: bool
    activations: bool
    trainable: bool


@dataclasses.dataclass(eq=False)
class Box:
    title: str
    lines: list[str]
    fill: str
    # Arrows always lead to a higher rank.
    rank: int
    inner: Diagram | None


@dataclasses.dataclass
class Diagram:
    boxes: list[Box]
    arrows: list[tuple[Box, Box]]


INK = "#334155"
_FILLS = {"input": "#dcfce7", "weights": "#dbeafe", "plain": "#f1f5f9", "model": "#fefce8"}


def diagram_of(model: Any, captions: Captions, expand_nested: bool) -> Diagram:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model, got {model!r}.")

    def box(operation: Any, node: Any, rank: int) -> Box:
        is_model = bool(getattr(operation, "layers", None))
        inner = diagram_of(operation, captions, True) if expand_nested and is_model else None
        kind = "weights" if getattr(operation, "weights", None) else "plain"
        kind = "model" if is_model else "input" if node and not node.inputs else kind
        source = type(operation) if isinstance(operation, Layer) else operation.function
        lines = _lines(operation, node, captions)
        return Box(source.__name__.strip("_"), lines, _FILLS[kind], rank, inner)

    if not (parents := connections(model)):
        # Only Sequential tells how its layers connect before it has run on symbolic tensors.
        parts = model.layers if isinstance(model, Sequential) and model.layers else [model]
        if parts == [model] and model.layers:
            inner = Diagram([box(layer, None, 0) for layer in model.layers], [])
            lines = _lines(model, None, captions)
            return Diagram([Box(type(model).__name__, lines, _FILLS["model"], 0, inner)], [])
        chain = [box(layer, None, rank) for rank, layer in enumerate(parts)]
        return Diagram(chain, list(itertools.pairwise(chain)))

    ranks: dict[Any, int] = {}
    for node in parents:
        ranks[node] = max((ranks[parent] + 1 for parent in parents[node]), default=0)
    # Calls of a shared layer that lie side by side become one box.
    merged = {(node.operation, ranks[node]): node for node in parents}
    boxes = {key: box(node.operation, node, key[1]) for key, node in merged.items()}
    box_of = {node: boxes[node.operation, ranks[node]] for node in parents}
    arrows = [(box_of[parent], box_of[node]) for node in parents for parent in parents[node]]
    return Diagram(list(boxes.values()), list(dict.fromkeys(arrows)))


def _lines(operation: Any, node: Any, captions: Captions) -> list[str]:
    lines = [operation.name] if captions.names else []
    activation = getattr(operation, "activation", None)
    if captions.activations and activation is not None:
        lines.append(f"activation: {getattr(activation, '__name__', type(activation).__name__)}")
    if captions.shapes and node and node.inputs:
        lines.append(f"in: {', '.join(str(x.shape) for x in node.inputs)}")
    if captions.shapes:
        output = shapes.shapes_of(node.outputs) if node else seen_output_shape(operation)
        lines.append(f"out: {output or '?'}")
    if captions.dtype:
        names = [x.dtype for x in tensors.leaves(node.outputs)] if node else [operation.dtype]
        lines.append(f"dtype: {', '.join(dict.fromkeys(names))}")
    if captions.trainable and getattr(operation, "weights", None):
        lines.append("trainable" if operation.trainable else "frozen")
    return lines
