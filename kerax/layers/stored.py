"""How a layer is saved and comes back: its variables, its files, and what it was built for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kerax.core import tensors
from kerax.layers.calling import signature_of
from kerax.layers.weighted import _Weighted
from kerax.support import names
from kerax.symbolic import shapes


class _Stored(_Weighted):
    built: bool
    build: Any
    supports_masking: bool
    _build_shapes: dict[str, Any]
    # Placeholders for the first inputs, kept by layers that need dtypes to build.
    _inputs_seen: Any = None
    # Settings that a file holds beside the layer's config, where Keras passes over them.
    _kept_beside_config: tuple[str, ...] = ("supports_masking",)

    def _note_inputs(self, inputs: Any) -> None:
        if all(hasattr(x, "shape") and hasattr(x, "dtype") for x in tensors.leaves(inputs)):
            self._inputs_seen = tensors.tree_map(shapes.placeholder_of, inputs)

    def get_build_config(self) -> dict[str, Any] | None:
        """The shapes that `build` was given."""
        if len(self._build_shapes) != 1:
            return {"shapes_dict": self._build_shapes} if self._build_shapes else None
        config = {"input_shape": next(iter(self._build_shapes.values()))}
        if self._inputs_seen is not None:
            config["input_dtype"] = tensors.tree_map(lambda x: x.dtype, self._inputs_seen)
        return config

    def build_from_config(self, config: dict[str, Any]) -> None:
        """Builds the layer from what `get_build_config` returned."""
        if self.built:
            return
        given = config["shapes_dict"] if "shapes_dict" in config else {"": config["input_shape"]}
        inputs = {name: shapes.placeholders_for(x, "float32") for name, x in given.items()}
        if "input_dtype" in config:
            self._inputs_seen = tensors.tree_map(
                lambda x, dtype: shapes.Placeholder(x.shape, dtype),
                inputs[""],
                config["input_dtype"],
            )
        given = {name: shapes.shapes_of(x) for name, x in inputs.items()}
        if given.keys() <= signature_of(self.build).parameters.keys():
            self.build(**given)
        else:
            self.build(next(iter(given.values())))

    def _entry_extras(self) -> dict[str, Any]:
        """What a serialized layer holds beside its config."""
        extras = {"build_config": self.get_build_config() if self.built else None}
        extras |= {name: vars(self).get(name) for name in self._kept_beside_config}
        return {key: value for key, value in extras.items() if value is not None and value != {}}

    def _restore_extras(self, entry: Mapping[str, Any]) -> None:
        # Or the next layer to be named by default would clash with this one.
        names.reserve(self.name)
        for name in entry.keys() & self._kept_beside_config:
            setattr(self, name, bool(entry[name]))
        if entry.get("build_config"):
            self.build_from_config(entry["build_config"])

    def save_own_variables(self, store: Any) -> None:
        """Puts this layer's weights, without its sublayers', in `store` under "0", "1"..."""
        for index, weight in enumerate(self._own_weights()):
            store[str(index)] = weight

    def load_own_variables(self, store: Any) -> None:
        """Takes back what `save_own_variables` stored."""
        own, keys = self._own_weights(), list(store.keys())
        if len(keys) != len(own):
            found = [store[key].shape for key in keys]
            hint = "" if self.built else " It is not built yet: call the model on data first."
            raise ValueError(
                f"Layer '{self.name}' has weights of shapes {[w.shape for w in own]}, but the "
                f"file holds {found} for it.{hint}"
            )
        for index, weight in enumerate(own):
            value = store[str(index)]
            if value.shape != weight.shape:
                raise ValueError(
                    f"Layer '{self.name}' has a weight '{weight.name}' of shape {weight.shape}, "
                    f"but the file holds one of shape {value.shape} for it."
                )
            weight.assign(value)

    def save_assets(self, dir_path: str) -> None:
        """Override it to write files of the layer's own, such as a vocabulary, in a folder."""

    def load_assets(self, dir_path: str) -> None:
        """Override it to read back what `save_assets` wrote."""
