"""A model as plain data: its structure, what it was built for, and how it was compiled."""

from __future__ import annotations

import contextlib
import inspect
import json
from collections.abc import Mapping
from typing import Any

from kerax import optimizers, symbolic
from kerax.configs import registry, serialization
from kerax.configs.arguments import as_given, config_rules
from kerax.core import tensors
from kerax.layers.calling import signature_of
from kerax.models import graph_config
from kerax.models.steps import _Stepping
from kerax.saving import optimizer_state
from kerax.support import errors
from kerax.symbolic import shapes

_STRUCTURE = ("inputs", "outputs", "module", "layers")
_LEFT_OUT = {"class_name": "__left_out__", "config": None}


@config_rules(omit=("inputs", "outputs"))
class _Described(_Stepping):
    def _was_given_structure(self) -> bool:
        """Whether the constructor takes the layers, tensors or module, and does not make them."""
        cls, given = type(self), self._kerax
        kinds = [p.kind for p in signature_of(self.__init__).parameters.values()]  # type: ignore[misc]
        return (
            cls.__init__.__module__.startswith("kerax.models.")
            or (
                kinds[:1] == [inspect.Parameter.VAR_POSITIONAL]
                and bool(self._graph or self._wrapped)
            )
            or bool(self._graph and symbolic.symbolic_leaves((given.args, given.kwargs)))
        )

    def _is_saved_as_stack(self) -> bool:
        return hasattr(self, "_stack") and not (self._graph and self._graph.extras)

    def get_config(self) -> dict[str, Any]:
        """The layers and their connections, or the arguments of a subclass's constructor."""
        if not self._was_given_structure():
            return super().get_config()
        given = self._kerax.kwargs
        with contextlib.suppress(TypeError):
            given = as_given(type(self), self._kerax)
        options = {key: value for key, value in given.items() if key not in _STRUCTURE}
        options |= {"name": self.name, "trainable": self.trainable}
        return serialization.sharing(lambda: serialization.serialize(options) | self._structure())

    def _structure(self) -> dict[str, Any]:
        if self._is_saved_as_stack():
            start = self._graph.input_layers if self._graph and self._input_is_declared else []
            return {"layers": serialization.serialize([*start, *self.layers])}
        if self._graph:
            return graph_config.describe(self._graph, self._extra_uses)
        return {"module": serialization.serialize(self._wrapped.module)} if self._wrapped else {}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None
    ) -> Any:
        """A new model, with new weights, from what `get_config` returned."""
        is_graph, is_stack = "input_layers" in config, hasattr(cls, "pop") and "layers" in config
        with registry.custom_object_scope(custom_objects), serialization.reading():
            if not is_graph and not is_stack:
                return super().from_config(config)
            unused = (*graph_config.KEYS, "trainable", *(["dtype"] if is_stack else []))
            options = serialization.deserialize(
                {k: v for k, v in config.items() if k not in unused}
            )
            if is_graph:
                inputs, outputs, extras = graph_config.rebuild(config)
                maker = registry.find_built_in("Model") if is_stack else cls
                model = maker(inputs=inputs, outputs=outputs, **options)
                for use, tensor in extras:
                    model._add_extra(tensor, use)
                if isinstance(outputs, dict):
                    graph, entries = model._required_graph(), config["layers"]
                    graph.list_layers_as([entry["name"] for entry in entries])
                    graph.listed_outputs = list(entries[0].get("listed_outputs", ()))
            else:
                model = cls(layers=list(map(graph_config.layer_from, config["layers"])), **options)
        # Each layer's own config says whether it is frozen.
        model._set_own_trainable(config.get("trainable") is not False)
        return model

    def _entry_extras(self) -> dict[str, Any]:
        extras = super()._entry_extras()
        if registry.is_built_in(type(self)) and self._saved_class_name() == "Functional":
            extras = dict.fromkeys(["class_name", "registered_name"], "Functional")
            extras["module"] = "keras.src.models.functional"
        return extras

    def _saved_class_name(self) -> str:
        is_plain = type(self).__module__.startswith("kerax.models.")
        is_functional = is_plain and self._graph and not self._is_saved_as_stack()
        return "Functional" if is_functional else type(self).__name__

    def get_build_config(self) -> dict[str, Any] | None:
        """The shapes that the model was built for."""
        config = super().get_build_config()
        if config is None and self._graph and self._is_saved_as_stack():
            return {"input_shape": self._graph.flat_inputs[0].shape}
        return config

    def build_from_config(self, config: dict[str, Any]) -> None:
        """Builds the model from what `get_build_config` returned, where shapes are enough."""
        attempts = [config]
        if "input_shape" in config and "input_dtype" not in config:
            # Keras records no dtypes, so a model that fails on floats may take token ids.
            ids = tensors.tree_map(
                lambda _: "int32", shapes.placeholders_for(config["input_shape"], "")
            )
            attempts.append({**config, "input_dtype": ids})
        for attempt in attempts:
            # A call may need more than its first argument. Its layers then build on their own.
            with contextlib.suppress(Exception):
                return super().build_from_config(attempt)
            self._inputs_seen = None

    def to_json(self, **kwargs: Any) -> str:
        """The structure, without weights, for `model_from_json`. `json.dumps` gets `kwargs`."""
        return json.dumps(serialization.serialize(self), **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        """The arguments of `compile`. One that has no config is left for `custom_objects`."""
        if not self.compiled:
            return {}
        arguments = {"optimizer": self.optimizer, **self._compilation.arguments}
        arguments["run_eagerly"] = self.run_eagerly
        if self.steps_per_execution != "auto":
            arguments["steps_per_execution"] = self.steps_per_execution
        config = {}
        for name, value in arguments.items():
            try:
                if value is not None or name == "optimizer":
                    config[name] = serialization.serialize(value)
            except TypeError:
                config[name] = _LEFT_OUT
        return config

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        """Compiles the model from what `get_compile_config` returned."""
        if not registry.is_built_in(type(self).compile):
            errors.warn(
                f"{type(self).__name__} has a compile of its own, so it is loaded uncompiled. Call "
                "compile, or give the class get_compile_config and compile_from_config methods."
            )
            return
        config = dict(config)
        # Keras writes what it chose for its own machine, and here both would only slow training.
        if "jit_compile" in config and config.get("steps_per_execution") in (1, None):
            config["steps_per_execution"] = "auto"
        config.pop("jit_compile", None)
        self.compile(**{name: _compile_argument(name, value) for name, value in config.items()})
        # The file's rate is where a run had got to, not where it began.
        self._compilation.starting_rate = None


def _compile_argument(name: str, value: Any) -> Any:
    given = registry.find_custom(name)
    if value == _LEFT_OUT and given is None and name == "optimizer":
        return optimizer_state.STAND_IN
    try:
        if value == _LEFT_OUT:
            raise ValueError(f"A file cannot describe it. Pass custom_objects={{'{name}': ...}}.")
        if name == "optimizer" and isinstance(value, Mapping):
            return optimizers.deserialize(value)
        return serialization.deserialize(value)
    except ValueError as error:
        if given is not None:
            return given
        raise ValueError(
            f"The model's {name} cannot be restored. {error} Or load it with compile=False."
        ) from None
