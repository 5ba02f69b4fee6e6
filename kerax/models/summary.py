"""The table that `model.summary()` prints."""

from __future__ import annotations

import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.variable import Variable
from kerax.layers.invocation import seen_output_shape
from kerax.layers.layer import Layer
from kerax.layers.module import Module, flax_view
from kerax.layers.record import LayerLike
from kerax.models.record import ModelLike
from kerax.symbolic import shapes


def summarize(
    model: ModelLike,
    line_length: int | None,
    positions: Sequence[float] | None,
    expand_nested: bool,
    show_trainable: bool,
    layer_range: Sequence[str] | None,
) -> list[str]:
    columns = ["Layer (type)", "Output shape", "Param #"]
    if any(len(node.inputs) > 1 for node in model._kerax.connections()):
        columns.append("Connected to")
    if show_trainable:
        columns.append("Trainable")
    layers = _within(model.layers, layer_range)
    rows = [[row[c] for c in columns] for row in _rows(model, layers, expand_nested, "")]
    widths = _widths([columns, *rows], line_length, positions)
    rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
    lines = [f'Model: "{model.name}"', rule, *_wrapped(columns, widths), rule]
    lines += [line for row in rows for line in _wrapped(row, widths)]
    lines.append(rule)
    groups = model.weights, model.trainable_weights, model.non_trainable_weights
    for title, weights in zip(("Total", "Trainable", "Non-trainable"), groups, strict=True):
        lines.append(f"{title} params: {_count(weights):,} ({_memory(weights)})")
    if not model.built and not model.weights:
        lines.append("The weights do not exist yet: give the model an Input, or call it on data.")
    return lines


def _within(layers: Sequence[Layer], layer_range: Sequence[str] | None) -> Sequence[Layer]:
    if layer_range is None:
        return layers
    ends = [[i for i, x in enumerate(layers) if re.match(name, x.name)] for name in layer_range]
    if len(ends) != 2 or not all(ends):
        raise ValueError(
            f"layer_range must be the names of a first and a last layer, got {layer_range}. "
            f"Choose from: {', '.join(layer.name for layer in layers)}."
        )
    return layers[min(ends[0] + ends[1]) : max(ends[0] + ends[1]) + 1]


def _rows(
    model: LayerLike, layers: Sequence[Layer], expand: bool, indent: str
) -> Iterator[dict[str, str]]:
    calls = model._kerax.connections()
    for layer in layers:
        own = [node for node in calls if node.operation is layer]
        sources = [parent.operation.name for node in own for parent in calls[node]]
        outputs = [shapes.shapes_of(node.outputs) for node in own] or [seen_output_shape(layer)]
        yield {
            "Layer (type)": f"{indent}{layer.name} ({type(layer).__name__})",
            "Output shape": " ".join(dict.fromkeys(str(x or "?") for x in outputs)),
            "Param #": f"{_count(layer.weights):,}" if layer.built or layer.weights else "unbuilt",
            "Connected to": ", ".join(sources),
            "Trainable": ("Y" if layer.trainable else "N") if layer.weights else "-",
        }
        if isinstance(layer, Module) and (expand or layer in model._kerax.held()):
            yield from _weight_rows(layer, indent + "  ")
        elif expand and hasattr(layer, "layers"):
            yield from _rows(layer, layer.layers, expand, indent + "  ")


def _weight_rows(layer: Module, indent: str) -> Iterator[dict[str, str]]:
    """One row for each part of a wrapped module."""
    parts: dict[str, list[Variable]] = {}
    view = flax_view(layer)
    for tree in (view.params, *view.collections.values()):
        for path, weight in tensors.named_leaves(tree):
            parts.setdefault(path.rpartition("/")[0] or path, []).append(weight)
    for name, weights in parts.items():
        yield {
            "Layer (type)": indent + name,
            "Output shape": "",
            "Param #": f"{_count(weights):,}",
            "Connected to": "",
            "Trainable": "Y" if any(weight.trainable for weight in weights) else "N",
        }


def _widths(
    rows: list[list[str]], line_length: int | None, positions: Sequence[float] | None
) -> list[int]:
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    if not positions and not line_length:
        return widths
    line_length = line_length or 100
    ends = list(itertools.accumulate(width + 2 for width in widths))
    if positions:
        given = [p * line_length if max(positions) <= 1 else p for p in positions][: len(widths)]
        edges = [*given, *(given[-1] + end - ends[len(given) - 1] for end in ends[len(given) :])]
    else:
        edges = [end * (line_length + 2) / ends[-1] for end in ends]
    return [max(4, int(b) - int(a) - 2) for a, b in itertools.pairwise([0, *edges])]


def _wrapped(cells: list[str], widths: list[int]) -> Iterator[str]:
    columns = [textwrap.wrap(cell, width) for cell, width in zip(cells, widths, strict=True)]
    for line in itertools.zip_longest(*columns, fillvalue=""):
        padded = (f"{x:{'>' if i == 2 else '<'}{widths[i]}}" for i, x in enumerate(line))
        yield "  ".join(padded).rstrip()


def _count(weights: Sequence[Variable]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _memory(weights: Sequence[Variable]) -> str:
    size = sum(math.prod(w.shape) * jnp.dtype(w.dtype).itemsize for w in weights)
    power = min(3, int(math.log(max(size, 1), 1024)))
    return f"{size / 1024**power:.2f} {('B', 'KiB', 'MiB', 'GiB')[power]}"
