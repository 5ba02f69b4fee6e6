"""`Layer`: built on its first call, and callable on arrays or on symbolic tensors."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import jax

from kerax import regularizers, symbolic
from kerax.configs import registry
from kerax.configs.arguments import config_rules
from kerax.core import tensors, tracing
from kerax.core.scope import run_stateless
from kerax.core.variable import autocast_dtype, outside_scopes, scope_in_use
from kerax.keras2 import old_arguments
from kerax.layers import calling, foreign_owners, tf_data
from kerax.layers.calling import Arguments, Frame
from kerax.layers.input_spec import check_inputs
from kerax.layers.stored import _Stored
from kerax.layers.weighted import added_losses
from kerax.support import dtypes, errors, locks
from kerax.support.context import setting
from kerax.support.types import Tensor
from kerax.symbolic import shapes


@config_rules(omit=("autocast", "activity_regularizer"), if_set=("activity_regularizer",))
class Layer(_Stored):
    """The base of all layers: create weights in `build` with `add_weight`, and compute in `call`.

    `call` is given `training` and `mask` if it has those parameters.
    """

    input_spec: Any = None
    supports_masking = False
    # False for layers that take strings or 64-bit integers and convert their inputs themselves.
    _converts_inputs = True
    # True for layers that run code of the user's.
    _may_take_ids = False
    # True for layers that only move values about, so that ids come out as ids.
    _moves_values = False
    _seen_output_shape: Any = None
    # Tells TensorFlow not to rewrite the code of a layer that a `tf.data` pipeline calls.
    autograph_info__ = None

    def __init__(
        self,
        *,
        activity_regularizer: Any = None,
        trainable: bool = True,
        dtype: Any = None,
        autocast: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable=trainable, dtype=dtype, name=name)
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self.autocast = autocast
        self.built = False
        self._declared_input_shape = old_arguments.pop_input_shape(kwargs)
        self._initial_weights = kwargs.pop("weights", None)
        self._freeze_when_built = not trainable
        self._build_shapes: dict[str, Any] = {}
        self._nodes: list[symbolic.Node] = []
        for unknown in kwargs:
            own = calling.signature_of(self.__init__).parameters  # type: ignore[misc]
            known = {*own, "name", "dtype", "trainable", "input_shape"} - {"args", "kwargs"}
            raise errors.unknown_name(f"{type(self).__name__} argument", unknown, known)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.build, "_marks_built"):
            cls.build = _as_build(cls.build)  # type: ignore[method-assign]

    def build(self, input_shape: Any) -> None:
        """Creates the weights, once the input's shape is known."""
        self.built = True

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the outputs."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `call(self, inputs)`.")

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The output's mask. By default it is the input's if `supports_masking`, else None."""
        return mask if self.supports_masking else None

    @errors.entry_point
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "_nodes" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__().")
        if tf_data.is_in_graph((args, kwargs)):
            return tf_data.call(self, args, kwargs)
        if not symbolic.symbolic_leaves((args, kwargs)):
            return self._call_on_arrays(*args, **kwargs)
        self._prepare(Arguments(self.call, args, kwargs))
        outputs = symbolic.as_symbolic(self.compute_output_spec(*args, **kwargs))
        self._nodes.append(symbolic.Node(self, args, kwargs, outputs))
        return outputs

    def _call_on_arrays(self, *args: Any, **kwargs: Any) -> Any:
        if self.compute_dtype == "float64" and not jax.enable_x64.value:
            with dtypes.exact_for("float64"):
                return Layer._call_on_arrays(self, *args, **kwargs)
        scope_in_use()
        if tracing.is_tracing():
            foreign_owners.refuse_if_hidden(self)
        if self._converts_inputs:
            floats = self.compute_dtype if self.autocast else None
            is_own = not registry.is_built_in(type(self).call)
            ids = is_own or self._may_take_ids or self._moves_values
            args = tuple(calling.as_arrays(x, floats, i == 0, ids) for i, x in enumerate(args))
            kwargs = {name: calling.as_arrays(x, floats, False, ids) for name, x in kwargs.items()}
        arguments = Arguments(self.call, args, kwargs)
        self._prepare(arguments)
        if calling.frame.get() is None and (stale := added_losses()):
            for layer in self._all_layers():
                stale.pop(layer, None)
        training, mask = arguments.settle_training(), arguments.settle_masks()
        is_mixed = self.autocast and self.compute_dtype != self.variable_dtype
        try:
            with (
                setting(calling.frame, Frame(self.path, training)),
                setting(autocast_dtype, self.compute_dtype if is_mixed else None),
            ):
                outputs = self.call(*arguments.args, **arguments.kwargs)
                output_mask = self.compute_mask(arguments.first, mask)
        except Exception as error:
            calling.explain(error, self, arguments.first)
            raise
        if self._moves_values:
            calling.keep_whole(outputs, arguments.first)
        if self._seen_output_shape is None:
            self._seen_output_shape = tensors.tree_map(_shape_for_any_batch, outputs)
        if self.activity_regularizer:
            for output in tensors.leaves(outputs):
                self.add_loss(self.activity_regularizer(tensors.widened(output)) / output.shape[0])
        if mask is None and output_mask is None:
            return outputs
        return calling.attach_masks(outputs, output_mask, arguments.first)

    def stateless_call(
        self,
        trainable_variables: Any,
        non_trainable_variables: Any,
        *args: Any,
        return_losses: bool = False,
        **kwargs: Any,
    ) -> Any:
        """A pure call: returns the outputs, new non-trainable values and, if asked, `losses`."""
        if not self.built and not self.weights:
            raise ValueError(f"'{self.name}' has no variables yet. Build it, or call it on data.")
        (outputs, losses), values = run_stateless(
            lambda: (self(*args, **kwargs), self.losses if return_losses else None),
            self.trainable_variables + self.non_trainable_variables,
            [*trainable_variables, *non_trainable_variables],
        )
        return (outputs, values[len(trainable_variables) :], losses)[: 3 if return_losses else 2]

    def _prepare(self, arguments: Arguments) -> None:
        if self.input_spec:
            check_inputs(self.name, self.input_spec, arguments.first)
        # `built` may be set before `build` has ended.
        if not self.built or locks.is_in_turn(self):
            with locks.turn_at(self):
                if not self.built:
                    self._build_for(arguments)

    def _build_for(self, arguments: Arguments) -> None:
        names = list(calling.signature_of(self.build).parameters)
        if len(names) == 1:
            self.build(shapes.shapes_of(arguments.first))
        else:
            given = {name: arguments.get(name.removesuffix("_shape")) for name in names}
            if names and given[names[0]] is None:
                given[names[0]] = arguments.first
            self.build(**{n: shapes.shapes_of(x) for n, x in given.items() if x is not None})

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """Shapes and dtypes of the outputs for symbolic inputs, found by tracing `call`."""
        try:
            return shapes.infer(self._call_on_arrays, args, kwargs)
        except Exception:
            if type(self).compute_output_shape is Layer.compute_output_shape:
                raise
        declared = self.compute_output_shape(shapes.shapes_of(args[0]))
        return shapes.placeholders_for(declared, self.compute_dtype)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The output's shape. Override it only where `call` cannot be traced on unknown sizes."""
        inputs = shapes.placeholders_for(input_shape, self.compute_dtype)
        self._prepare(Arguments(self.call, (inputs,), {}))
        return shapes.shapes_of(shapes.infer(self._call_on_arrays, (inputs,), {}))

    def count_params(self) -> int:
        """The number of values in the weights."""
        if not self.built and not self.weights:
            raise ValueError(
                f"'{self.name}' has no weights yet. Give the model an Input, or call it on data."
            )
        return sum(math.prod(weight.shape) for weight in self.weights)

    def _first_node(self) -> symbolic.Node:
        if not self._nodes:
            raise AttributeError(
                f"'{self.name}' has not been called on a symbolic tensor, so it has no input or "
                "output. Start the model with an Input."
            )
        return self._nodes[0]

    @property
    def input(self) -> Tensor:
        """The symbolic input of the layer's first call."""
        inputs = self._first_node().inputs
        return inputs[0] if len(inputs) == 1 else inputs

    @property
    def output(self) -> Tensor:
        """The symbolic output of the layer's first call."""
        return self._first_node().outputs

    @property
    def input_shape(self) -> Any:
        """The shape of `input`."""
        return shapes.shapes_of(self.input)

    @property
    def output_shape(self) -> Any:
        """The shape of `output`."""
        return shapes.shapes_of(self.output)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}, built={self.built}>"


def _shape_for_any_batch(output: Any) -> Any:
    return (None, *tensors.shape_of(output)[1:]) if getattr(output, "ndim", 0) else ()


def _as_build(build: Callable[..., None]) -> Callable[..., None]:
    """Runs a `build` method on real arrays even during a trace, and marks the layer as built."""

    @functools.wraps(build)
    def build_and_mark(self: Layer, *args: Any, **kwargs: Any) -> None:
        enclosing = calling.frame.get()
        if enclosing and enclosing.path != self.path:
            self.path = f"{enclosing.path}/{self.name}"
        with contextlib.ExitStack() as stack:
            stack.enter_context(outside_scopes())
            stack.enter_context(setting(calling.frame, Frame(self.path)))
            stack.enter_context(setting(autocast_dtype, None))
            weight_count = len(self._added_weights)
            try:
                build(self, *args, **kwargs)
            except BaseException:
                del self._added_weights[weight_count:]
                raise
            if type(self).build is build_and_mark:
                _finish_build(self, args, kwargs)

    build_and_mark._marks_built = True  # type: ignore[attr-defined]
    return build_and_mark


def _finish_build(layer: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    names = calling.signature_of(layer.build).parameters
    layer._build_shapes = {**dict(zip(names, args, strict=False)), **kwargs}
    layer.built = True
    if layer._freeze_when_built and not layer.trainable:
        layer.trainable = False
    if layer._initial_weights is not None:
        layer.set_weights(layer._initial_weights)
    layer._freeze_when_built, layer._initial_weights = False, None


Layer.build = _as_build(Layer.build)  # type: ignore[method-assign]
