"""`Layer`: built on its first call, and callable on arrays or on symbolic tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import jax.numpy as jnp
import numpy as np

from kerax import constraints, initializers, regularizers, symbolic
from kerax.configs import registry, serialization
from kerax.configs.arguments import config_rules
from kerax.core import tags, tf_tracing
from kerax.core.scope import run_stateless
from kerax.core.variable import Variable
from kerax.keras2 import left_out, old_arguments
from kerax.layers import building, calling, invocation, storage, tf_data, tree
from kerax.layers.added_losses import LostLoss, added_losses
from kerax.layers.calling import Arguments
from kerax.layers.input_spec import InputSpec
from kerax.layers.record import LayerRecord, traits_of
from kerax.layers.weights import assign_all, left_blank
from kerax.metrics import Mean, Metric
from kerax.support import dtypes, errors, names, tracking
from kerax.support.types import Config, DType, Tensor, TensorLike
from kerax.symbolic import shapes, tf_graph


@config_rules(
    omit=("autocast", "activity_regularizer"),
    if_set=("activity_regularizer",),
    beside=("supports_masking",),
    dtype=lambda layer: layer.dtype_policy.name,
)
class Layer(serialization.Configurable):
    """The base of all layers: create weights in `build` with `add_weight`, and compute in `call`.

    `call` is given `training` and `mask` if it has those parameters. The only underscored name
    that this class takes from a subclass is `_kerax`.

    Args:
        activity_regularizer: Adds a penalty on the outputs to the loss.
        trainable: Whether training changes the weights.
        dtype: A dtype or a policy, such as "mixed_float16".
        autocast: Whether float inputs are cast to `compute_dtype`.
        name: By default the class's, numbered.
        **kwargs: Keras 2's `input_shape` and its kin, and starting `weights`.

    >>> class Scale(kerax.Layer):
    ...     def build(self, input_shape):
    ...         self.factor = self.add_weight(shape=input_shape[-1:], initializer="ones")
    ...
    ...     def call(self, inputs):
    ...         return inputs * self.factor
    >>> Scale()(np.ones((2, 3))).shape
    (2, 3)
    """

    _kerax: LayerRecord
    input_spec: InputSpec | Sequence[InputSpec] | None = None
    supports_masking = False
    # Tells TensorFlow not to rewrite the code of a layer that a `tf.data` pipeline calls.
    autograph_info__ = None

    def __init__(
        self,
        *,
        activity_regularizer: regularizers.RegularizerLike = None,
        trainable: bool = True,
        dtype: dtypes.PolicyLike = None,
        autocast: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, got {name!r}.")
        # Its place among the attributes decides the order of weights in format 1.
        given = vars(self).pop("_kerax")
        record = self._kerax = traits_of(self).record(given.args, given.kwargs)
        self.name = self.path = name or names.unique_name(names.snake_case(type(self).__name__))
        self.dtype_policy = dtype
        tree.store_trainable(self, trainable)
        record.arrivals = None if registry.is_built_in(type(self)) else tracking.Arrivals()
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self.autocast = autocast
        self.built = False
        record.declared_input_shape = old_arguments.pop_input_shape(kwargs)
        record.initial_weights = kwargs.pop("weights", None)
        record.freeze_when_built = not trainable
        for unknown in kwargs:
            own = calling.signature_of(self.__init__).parameters  # type: ignore[misc]
            known = {*own, "name", "dtype", "trainable", "input_shape"} - {"args", "kwargs"}
            raise errors.unknown_name(f"{type(self).__name__} argument", unknown, known)

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if (build := building.as_build(cls.build)) is not cls.build:
            cls.build = build  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: object) -> None:
        may_hold_parts = isinstance(value, Layer | Variable | list | dict | tuple)
        if not (may_hold_parts and (arrivals := getattr(self._kerax, "arrivals", None))):
            return super().__setattr__(name, value)
        with tree.arriving(self, arrivals, name, value):
            super().__setattr__(name, value)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _kerax=self._kerax.copied())
        return twin

    @building.as_build
    def build(self, input_shape: Any) -> None:
        """Creates the weights, once `input_shape` is known."""
        self.built = True

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the outputs."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `call(self, inputs)`.")

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The output's mask: by default the `mask` of `inputs` if `supports_masking`, else None."""
        return mask if self.supports_masking else None

    @errors.entry_point
    def __call__(self, *args: object, **kwargs: object) -> Any:
        if not isinstance(self._kerax, LayerRecord):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__().")
        if tf_tracing.is_on():
            args = tf_data.with_constants_in_graph(self, args)
        if tf_graph.is_in_graph((args, kwargs)):
            return tf_data.call(self, args, kwargs)
        if not symbolic.symbolic_leaves((args, kwargs)):
            return invocation.caller_of(self)(self, *args, **kwargs)
        building.prepare(self, Arguments(self.call, args, kwargs))
        outputs = symbolic.as_symbolic(self.compute_output_spec(*args, **kwargs))
        self._kerax.nodes.append(symbolic.Node(self, args, kwargs, outputs))
        return outputs

    def stateless_call(
        self,
        trainable_variables: Sequence[TensorLike],
        non_trainable_variables: Sequence[TensorLike],
        *args: object,
        return_losses: bool = False,
        **kwargs: object,
    ) -> tuple[Any, ...]:
        """A pure call, with these values for `trainable_variables` and `non_trainable_variables`.

        Returns the outputs, new non-trainable values and, with `return_losses`, `losses`.
        """
        if not self.built and not self.weights:
            raise ValueError(f"'{self.name}' has no variables yet. Build it, or call it on data.")
        (outputs, losses), values = run_stateless(
            lambda: (self(*args, **kwargs), self.losses if return_losses else None),
            self.trainable_variables + self.non_trainable_variables,
            [*trainable_variables, *non_trainable_variables],
        )
        return (outputs, values[len(trainable_variables) :], losses)[: 3 if return_losses else 2]

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """Shapes and dtypes of the outputs for symbolic inputs, found by tracing `call`."""
        try:
            return invocation.rehearse(self, *args, **kwargs)
        except Exception:
            if type(self).compute_output_shape is Layer.compute_output_shape:
                raise
        declared = self.compute_output_shape(shapes.shapes_of(args[0]))
        return shapes.placeholders_for(declared, self.compute_dtype)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The output's shape for `input_shape`. Override it where `call` needs known sizes."""
        inputs = shapes.placeholders_for(input_shape, self.compute_dtype)
        building.prepare(self, Arguments(self.call, (inputs,), {}))
        return shapes.shapes_of(invocation.rehearse(self, inputs))

    @property
    def input(self) -> Any:
        """The symbolic input of the layer's first call."""
        inputs = _first_node(self).inputs
        return inputs[0] if len(inputs) == 1 else inputs

    @property
    def output(self) -> Any:
        """The symbolic output of the layer's first call."""
        return _first_node(self).outputs

    @property
    def input_shape(self) -> Any:
        """The shape of `input`."""
        return shapes.shapes_of(self.input)

    @property
    def output_shape(self) -> Any:
        """The shape of `output`."""
        return shapes.shapes_of(self.output)

    @property
    def dtype_policy(self) -> dtypes.DTypePolicy:
        """The dtypes to compute in and to store weights in. It can be set by a policy's name."""
        return vars(self)["dtype_policy"]

    @dtype_policy.setter
    def dtype_policy(self, policy: dtypes.PolicyLike) -> None:
        vars(self)["dtype_policy"] = dtypes.as_policy(policy)

    @property
    def dtype(self) -> str:
        """The dtype of the weights."""
        return self.dtype_policy.variable_dtype

    @property
    def variable_dtype(self) -> str:
        """The dtype of the weights."""
        return self.dtype_policy.variable_dtype

    @property
    def compute_dtype(self) -> str:
        """The dtype that float inputs are cast to."""
        return self.dtype_policy.compute_dtype

    def add_weight(
        self,
        *args: Any,
        shape: int | Sequence[int] | None = None,
        initializer: initializers.InitializerLike = None,
        dtype: DType | None = None,
        trainable: bool = True,
        autocast: bool = True,
        regularizer: regularizers.RegularizerLike = None,
        constraint: constraints.ConstraintLike = None,
        name: str | None = None,
    ) -> Variable:
        """Creates a weight of `shape` and `dtype`, under `name`, from `initializer`.

        If it is `trainable`, its `regularizer` adds to the loss and its `constraint` follows each
        update. With `autocast` it is read in `compute_dtype`. Positional arguments are `shape,
        initializer, dtype`, and a name may come first, as in Keras 2.
        """
        if args and isinstance(args[0], str):
            name, args = args[0], args[1:]
        given: tuple[Any, ...] = (*args, *(shape, initializer, dtype)[len(args) :])
        shape, initializer, dtype = given
        dtype = dtypes.standardize_dtype(dtype or self.variable_dtype)
        if initializer is None:
            initializer = "glorot_uniform" if dtypes.is_float(dtype) else "zeros"
        shape = () if shape is None else (shape,) if isinstance(shape, int) else tuple(shape)
        start = initializers.get("zeros" if left_blank.get() else initializer)
        weight = Variable(start, shape, dtype, trainable, autocast, name, owner=self.path)
        weight.trainable = trainable and self.trainable
        weight.regularizer = regularizers.get(regularizer)
        weight.constraint = constraints.get(constraint)
        self._kerax.added_weights.append(weight)
        return weight

    add_variable = add_weight

    @property
    def trainable(self) -> bool:
        """Whether training changes this layer. Setting it reaches all sublayers."""
        return vars(self)["trainable"]

    @trainable.setter
    def trainable(self, value: bool) -> None:
        # Before `__init__` there is nothing to freeze.
        if not tree.is_layer(self):
            return tree.store_trainable(self, bool(value))
        for layer in tree.all_layers(self):
            tree.set_own_trainable(layer, bool(value))

    @property
    def weights(self) -> list[Variable]:
        """This layer's weights and then its sublayers', in Keras's order."""
        return tracking.unique(
            w for layer in tree.all_layers(self) for w in tree.own_weights(layer)
        )

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that the optimizer updates."""
        return [weight for weight in self.weights if weight.trainable and self.trainable]

    @property
    def non_trainable_weights(self) -> list[Variable]:
        """Statistics and frozen weights."""
        return [weight for weight in self.weights if not (weight.trainable and self.trainable)]

    @property
    def variables(self) -> list[Variable]:
        """The weights, followed by the state of random generators."""
        random_state = [v for layer in tree.all_layers(self) for v in tree.own_random_state(layer)]
        return tracking.unique(self.weights + random_state)

    @property
    def trainable_variables(self) -> list[Variable]:
        """The same as `trainable_weights`."""
        return self.trainable_weights

    @property
    def non_trainable_variables(self) -> list[Variable]:
        """The variables that the optimizer leaves alone."""
        return [v for v in self.variables if not (v.trainable and self.trainable)]

    def get_weights(self) -> list[np.ndarray]:
        """NumPy copies of the weights."""
        return [weight.numpy() for weight in self.weights]

    def count_params(self) -> int:
        """The number of values in the weights."""
        if not self.built and not self.weights:
            raise ValueError(
                f"'{self.name}' has no weights yet. Give the model an Input, or call it on data."
            )
        return sum(math.prod(weight.shape) for weight in self.weights)

    def set_weights(self, weights: Sequence[TensorLike]) -> None:
        """Replaces all `weights`, or none of them if any does not fit."""
        assign_all(self.name, self.weights, weights)

    def add_loss(self, loss: Tensor | list[Tensor] | Callable[[], Tensor]) -> None:
        """Adds to the training `loss`: a value, in `call`, or a function without arguments."""
        functions = self._kerax.loss_functions
        if callable(loss):
            if lost := [each for each in functions if isinstance(each, LostLoss)]:
                functions.remove(lost[0])
            functions.append(loss)
        else:
            added_losses().setdefault(self, []).extend(loss if isinstance(loss, list) else [loss])

    @property
    def losses(self) -> list[Tensor]:
        """What `add_loss` was given in the last call, and the penalties of regularizers."""
        added, layers = added_losses(), tree.all_layers(self)
        values = [value for layer in layers for value in added.get(layer, ())]
        values += [function() for layer in layers for function in layer._kerax.loss_functions]
        values += [w.regularizer(w.value) for w in self.trainable_weights if w.regularizer]
        return [jnp.asarray(value, dtypes.wide_floatx()) for value in values]

    def add_metric(
        self, value: Tensor, name: str | None = None, aggregation: str | None = None
    ) -> None:
        """In `call`, logs the running mean of `value` under `name`. `aggregation` is "mean"."""
        errors.one_of("aggregation", aggregation, (None, "mean"))
        if name is None:
            if tags.get_tag(value, "is_tracked"):
                return
            raise ValueError("add_metric needs a name to log the value under. Pass name=.")
        if name not in self._kerax.added_metrics:
            self._kerax.added_metrics[name] = Mean(name=name)
        self._kerax.added_metrics[name].update_state(value)

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that this layer and its sublayers hold."""
        held = (tracking.held_by(layer, Metric) for layer in tree.all_layers(self))
        return tracking.unique(metric for each in held for metric in each)

    def quantize(self, *args: object, **kwargs: object) -> NoReturn:
        """Raises whatever the `args` and `kwargs` are: kerax has no quantization."""
        raise NotImplementedError(left_out.refusal("kerax.Model.quantize"))

    def get_build_config(self) -> Config | None:
        """The shapes that `build` was given."""
        return storage.build_config(self)

    def build_from_config(self, config: Config) -> None:
        """Builds the layer from the `config` that `get_build_config` returned."""
        storage.build_from_config(self, config)

    def save_own_variables(self, store: storage.ArraysOut) -> None:
        """Puts this layer's weights, without its sublayers', in `store` under "0", "1"..."""
        for index, weight in enumerate(tree.own_weights(self)):
            store[str(index)] = weight

    def load_own_variables(self, store: storage.ArraysIn) -> None:
        """Takes back what `save_own_variables` put in `store`."""
        storage.load_own_variables(self, store, tree.own_weights(self))

    def save_assets(self, dir_path: str) -> None:
        """Override it to write files of the layer's own, such as a vocabulary, in `dir_path`."""

    def load_assets(self, dir_path: str) -> None:
        """Override it to read back what `save_assets` wrote in `dir_path`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}, built={self.built}>"


def _first_node(layer: Layer) -> symbolic.Node:
    if not layer._kerax.nodes:
        raise AttributeError(
            f"'{layer.name}' has not been called on a symbolic tensor, so it has no input or "
            "output. Start the model with an Input."
        )
    return layer._kerax.nodes[0]


serialization.extras_of.register(Layer, storage.entry_extras)
serialization.restore_extras.register(Layer, storage.restore_extras)
