"""A model's forward pass as a `jax.export` artifact."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.scope import nested_scope
from kerax.layers import InputSpec, Layer
from kerax.layers.tree import all_layers
from kerax.support import dtypes, files
from kerax.support.types import Nest, Tensor
from kerax.symbolic.shapes import Placeholder

Signature = Nest[InputSpec | Placeholder | jax.ShapeDtypeStruct]


class Inputs(NamedTuple):
    """What a model is known to take: the Inputs that it was declared with, or its first data."""

    placeholders: Nest[Placeholder] | None
    are_declared: bool


def export(
    model: Layer,
    known: Inputs,
    filepath: files.PathLike,
    format: str,
    verbose: bool | None,
    input_signature: Signature | None,
    platforms: Sequence[str],
) -> None:
    path = files.path_for("filepath", filepath, ".jax")
    if format != "jax":
        raise ValueError(
            f"format={format!r} is not supported: kerax exports 'jax' alone. For other formats, "
            "save a .keras file and export it from Keras."
        )
    if stateful := [x.name for x in all_layers(model) if getattr(x, "stateful", False)]:
        raise ValueError(
            f"An exported function keeps no state, so it cannot hold the stateful {stateful}. "
            "Take the state as an input, and return it with return_state=True."
        )
    arguments = _arguments(model, known, input_signature)

    def forward(*inputs: Nest[Tensor]) -> Nest[Tensor]:
        # Host copies, so that the artifact is not tied to the devices that hold the weights.
        with nested_scope({v: jnp.asarray(value) for v, value in values.items()}):
            return model(*inputs, training=False)

    values = {variable: variable.numpy() for variable in model.variables}
    try:
        exported = jax.export.export(jax.jit(forward), platforms=tuple(platforms))(*arguments)
    except Exception as error:
        error.add_note(
            f"The model was being exported for inputs {arguments}. Use x.shape[0] in place of "
            "len(x), or give the sizes that must be fixed in input_signature."
        )
        raise
    with files.atomic_write(path) as draft:
        draft.write_bytes(exported.serialize())
    if verbose:
        print(f"Exported {exported.in_avals} -> {exported.out_avals} to '{path}'.")


def _arguments(
    model: Layer, known: Inputs, signature: Signature | None
) -> list[Nest[jax.ShapeDtypeStruct]]:
    scope = jax.export.SymbolicScope()

    def struct(spec: Any) -> jax.ShapeDtypeStruct:
        if getattr(spec, "shape", None) is None:
            raise TypeError(f"input_signature must hold InputSpec(shape=, dtype=), got {spec!r}.")
        if dtypes.standardize_dtype(spec.dtype) == "string":
            raise ValueError(
                "JAX has no strings, so a model that takes them cannot be exported. Export the "
                "part after the text layers: Model(vectorizer.output, model.output)."
            )
        shape = spec.shape if signature is not None else (None, *spec.shape[1:])
        names = [n if n is not None else f"axis{i}" if i else "batch" for i, n in enumerate(shape)]
        sizes = jax.export.symbolic_shape(",".join(map(str, names)), scope=scope)
        return jax.ShapeDtypeStruct(sizes, dtypes.storage_dtype(spec.dtype))

    if signature is not None:
        given = list(signature) if isinstance(signature, list | tuple) else [signature]
        is_one_argument = known.are_declared and len(given) > 1
        return tensors.tree_map(struct, [given] if is_one_argument else given)
    if known.placeholders is None:
        raise ValueError(
            f"Model '{model.name}' has not been called, so its inputs are unknown. Call it on "
            "data, or pass input_signature=[InputSpec(shape=(None, ...), dtype=...)]."
        )
    return [tensors.tree_map(struct, known.placeholders)]
