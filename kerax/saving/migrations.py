"""Making a loaded model compute what its writer did, where kerax now computes otherwise."""

from collections.abc import Iterator

from kerax.layers.layer import Layer
from kerax.layers.recurrent.rnn import _OverTime
from kerax.layers.recurrent.wrappers import TimeDistributed
from kerax.layers.storage import restore_extras
from kerax.saving import layout
from kerax.saving.containers import Saved


def keep_masking(model: Layer, saved: Saved) -> None:
    """Also reaches the layers that a subclass makes, which no config describes."""
    is_keras_3 = saved.keras_version >= (3,)
    for path, layer in layout.layers_of(model):
        if not isinstance(layer, _OverTime):
            continue
        if saved.notes is not None and saved.kerax_format != 1:
            for name in saved.notes.get(path, {}).get("masking_off", ()):
                restore_extras(layer, {name: False})
            continue
        if saved.keras_version >= (3, 16):
            vars(layer).setdefault("supports_masking", False)
        is_reversed = getattr(getattr(layer, "forward_layer", layer), "go_backwards", False)
        is_unaligned = is_keras_3 if isinstance(layer, TimeDistributed) else is_reversed
        if layer.supports_masking and is_unaligned:
            layer.aligns_mask = False
        if is_keras_3 and saved.kerax_format is None and not isinstance(layer, TimeDistributed):
            layer.masks_given_state = False


def keep_listed_order(config: object) -> None:
    """Format 1 paired a list with a dict of inputs or outputs in the order written."""
    for entry in _graph_entries(config):
        graph = entry["config"]
        first, inputs, outputs = graph["layers"][0], graph["input_layers"], graph["output_layers"]
        if isinstance(inputs, dict) and list(inputs) != sorted(inputs):
            first["ordered"] = ["input_layers"]
        # As an OrderedDict, outputs would change the numbers that an enclosing model knows them by.
        if isinstance(outputs, dict) and list(outputs) != sorted(outputs):
            first["listed_outputs"] = list(outputs)


def _graph_entries(node: object) -> Iterator[dict[str, dict]]:
    if isinstance(node, dict) and "input_layers" in _config_of(node):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _graph_entries(child)


def _config_of(entry: dict[str, object]) -> dict[str, object]:
    return config if isinstance(config := entry.get("config"), dict) else {}
