"""`plot_model` and `model_to_dot`."""

from __future__ import annotations

import html
import io
import itertools
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from kerax.models import Model
from kerax.support import errors
from kerax.support.files import PathLike, as_path, atomic_write
from kerax.utils import drawing
from kerax.utils.diagram import INK, Box, Captions, Diagram, diagram_of

if TYPE_CHECKING:
    from IPython.display import Image
    from pydot import Graph

_PICTURES = ".png", ".jpg", ".jpeg", ".svg", ".pdf", ".eps", ".ps", ".tif", ".tiff", ".webp"


def _check_style(rankdir: str, dpi: float, splines: str) -> None:
    errors.one_of("rankdir", rankdir, ("TB", "BT", "LR", "RL"))
    errors.one_of("splines", splines, ("ortho", "curved", "spline", "line", "polyline"))
    errors.in_range("dpi", dpi, 10)


def plot_model(
    model: Model,
    to_file: PathLike | None = "model.png",
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = False,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: float = 200,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
    splines: str = "ortho",
) -> Image | None:
    """Draws the layers and their connections to a file, without Graphviz.

    Under IPython it returns the picture, which a notebook shows.
    """
    _check_style(rankdir, dpi, splines)
    file = None if to_file is None else as_path("to_file", to_file)
    suffix = (file.suffix.lower() if file else "") or ".png"
    errors.one_of("suffix of to_file", suffix, _PICTURES)
    captions = Captions(
        show_shapes, show_dtype, show_layer_names, show_layer_activations, show_trainable
    )
    figure = drawing.paint(diagram_of(model, captions, expand_nested), rankdir, splines, dpi)

    def rendered(suffix: str) -> bytes:
        stream = io.BytesIO()
        figure.savefig(stream, format=suffix[1:], dpi=figure.dpi, facecolor="white")
        return stream.getvalue()

    content = rendered(suffix)
    if file:
        with atomic_write(file) as draft:
            draft.write_bytes(content)
    if display := sys.modules.get("IPython.display"):
        png = content if suffix == ".png" else rendered(".png")
        return display.Image(png, width=round(figure.get_figwidth() * 96))
    return None


def model_to_dot(
    model: Model,
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: float = 200,
    subgraph: bool = False,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
    splines: str = "ortho",
) -> Graph:
    """The same diagram as a `pydot.Dot`, or with `subgraph` as a cluster for another graph."""
    _check_style(rankdir, dpi, splines)
    pydot = errors.import_extra("pydot", "plot")
    captions = Captions(
        show_shapes, show_dtype, show_layer_names, show_layer_activations, show_trainable
    )
    diagram = diagram_of(model, captions, expand_nested)
    if subgraph:
        graph = pydot.Cluster(f"model{id(model)}", label=f"<{html.escape(model.name)}>")
    else:
        graph = pydot.Dot(graph_type="digraph", rankdir=rankdir, dpi=dpi, splines=splines)
    prefix = f"model{id(model)}_" if subgraph else "layer"
    _add(pydot, graph, diagram, (f"{prefix}{number}" for number in itertools.count()))
    return graph


def _add(pydot: ModuleType, graph: Graph, diagram: Diagram, ids: Iterator[str]) -> tuple[str, str]:
    """Adds the diagram, and returns the nodes where it starts and ends."""
    ends: dict[Box, tuple[str, str]] = {}
    for box in diagram.boxes:
        lines = [f"<b>{html.escape(box.title)}</b>", *map(html.escape, box.lines)]
        label = "<br/>".join(lines).replace("\\", "\\\\")
        look = {"label": f"<{label}>", "fillcolor": box.fill, "color": INK}
        look |= {"style": '"rounded,filled"', "fontname": "Helvetica"}
        name = next(ids)
        if box.inner:
            cluster = pydot.Cluster(name, **look)
            ends[box] = _add(pydot, cluster, box.inner, ids)
            graph.add_subgraph(cluster)
        else:
            ends[box] = name, name
            graph.add_node(pydot.Node(name, shape="box", **look))
    for start, end in diagram.arrows:
        graph.add_edge(pydot.Edge(ends[start][1], ends[end][0], color=INK))
    return ends[diagram.boxes[0]][0], ends[diagram.boxes[-1]][1]
