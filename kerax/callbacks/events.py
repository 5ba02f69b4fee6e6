"""TensorBoard's files, written with tensorboardX. Imported on first use."""

import json
import math
import secrets
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.graph_pb2 import GraphDef
from tensorboardX.proto.summary_pb2 import Summary

from kerax.callbacks.logs import curves_of
from kerax.layers.tree import connections
from kerax.support import files


class EventFile:
    """One run in TensorBoard's list. Each event is on disk when its call returns."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads files in the order of their names, which are exact only to the second.
        suffix = f".{time.time_ns()}.{secrets.token_hex(2)}"
        self._writer = EventsWriter(str(folder / "events"), suffix)
        self.close = self._writer.close

    def write(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()

    def scalars(self, tag: str, figures: dict[str, Any], step: int) -> None:
        """`tag` has `{}` for the name. A figure of several values gives a curve for each."""
        record = Summary()
        for name, value in curves_of({tag.format(n): x for n, x in figures.items()}).items():
            record.value.add(tag=name, simple_value=value)
        self.write(step, summary=record)

    def weight(self, name: str, array: np.ndarray, step: int, as_image: bool) -> None:
        finite = (values := array.astype("float64"))[np.isfinite(values)]
        if not finite.size:
            return
        counts, edges = np.histogram(finite, 30)
        figures = finite.min(), finite.max(), finite.size, finite.sum(), finite @ finite
        self.write(
            step, summary=summary.histogram_raw(f"{name}/histogram", *figures, edges[1:], counts)
        )
        if as_image:
            grey = np.nan_to_num((values - finite.min()) / (np.ptp(finite) or 1)).clip(0, 1)
            grey = grey.reshape(math.prod(grey.shape[:-1]), -1)
            self.write(step, summary=summary.image(f"{name}/image", grey, dataformats="HW"))

    def graph(self, model: Any) -> None:
        """A node for each layer, joined where the model knows how its layers connect."""
        sources: dict[Any, set[str]] = {each: set() for each in model.layers}
        for node, parents in connections(model).items():
            names = (parent.operation.name for parent in parents)
            sources.setdefault(node.operation, set()).update(names)
        definition = GraphDef()
        for each, inputs in sources.items():
            definition.node.add(name=each.name, op=type(each).__name__, input=sorted(inputs))
        self.write(0, graph_def=definition.SerializeToString())


def write_embeddings(folder: Path, tables: dict[str, np.ndarray], labels: dict[str, str]) -> None:
    """The files of TensorBoard's projector. `labels` holds the path of a table's metadata."""
    config = ""
    for index, (name, table) in enumerate(tables.items()):
        fields = {"tensor_name": name, "tensor_path": f"embedding-{index}.tsv"}
        with files.atomic_write(folder / fields["tensor_path"]) as draft:
            np.savetxt(draft, table.astype("float32"), "%.8g", "\t")
        fields |= {"metadata_path": labels[name]} if name in labels else {}
        lines = (f"  {key}: {json.dumps(x, ensure_ascii=False)}\n" for key, x in fields.items())
        config += "embeddings {\n" + "".join(lines) + "}\n"
    with files.atomic_write(folder / "projector_config.pbtxt") as draft:
        draft.write_text(config, encoding="utf-8")
