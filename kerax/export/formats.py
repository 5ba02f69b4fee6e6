"""Choosing a format, and writing its file."""

from collections.abc import Sequence

from kerax.export import jax_artifact
from kerax.export.signatures import Interface, Known, Signature
from kerax.layers import Layer
from kerax.layers.tree import all_layers
from kerax.support import errors, files, output

_PLATFORMS = ("cpu", "cuda", "tpu")


def export(
    model: Layer,
    known: Known,
    filepath: files.PathLike,
    format: str | None,
    verbose: bool | None,
    input_signature: Signature | None,
    platforms: Sequence[str] | None,
) -> None:
    if format is None:
        format = "onnx" if files.as_place("filepath", filepath).suffix.lower() == ".onnx" else "jax"
    if format not in ("jax", "onnx"):
        raise ValueError(
            f"format={format!r} is not supported: kerax exports 'jax' and 'onnx'. For other "
            "formats, save a .keras file and export it from Keras."
        )
    path = files.path_for("filepath", filepath, f".{format}")
    if format == "onnx" and platforms is not None:
        raise ValueError(f"platforms={platforms!r} is for format='jax' alone. Leave it out.")
    if stateful := [x.name for x in all_layers(model) if getattr(x, "stateful", False)]:
        raise ValueError(
            f"An exported function keeps no state, so it cannot hold the stateful {stateful}. "
            "Take the state as an input, and return it with return_state=True."
        )
    interface = Interface(model.name, known, input_signature)
    if format == "jax":
        chosen = _PLATFORMS if platforms is None else platforms
        content, summary = jax_artifact.serialized(model, interface, chosen)
    else:
        errors.import_extra("onnx", "onnx")
        from kerax.export.onnx import writing

        content, summary = writing.serialized(model, interface)
    with files.atomic_write(path) as draft:
        draft.write_bytes(content)
    if verbose:
        output.show(f"Exported {summary} to '{path}'.")
