"""`Model`: its public methods, which call functions of its parts."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from kerax import config as settings
from kerax import optimizers
from kerax.callbacks import Callback, History
from kerax.callbacks.audience import audience_for
from kerax.callbacks.logs import to_host
from kerax.configs import registry, serialization
from kerax.configs.arguments import config_rules
from kerax.core import seeds, tensors
from kerax.core.scope import current_scope
from kerax.core.variable import Variable
from kerax.data.batches import DEFAULT_BATCH_SIZE
from kerax.data.inputs import Data
from kerax.data.request import Loading
from kerax.engine import epochs as by_epochs
from kerax.engine.loop import capped
from kerax.engine.run import Run
from kerax.export import formats, signatures
from kerax.layers import building, calling, invocation, lora, storage, tree
from kerax.layers.layer import Layer
from kerax.layers.module import Module
from kerax.layers.record import Traits
from kerax.losses import LossLike
from kerax.metrics import Metric, MetricLike
from kerax.models import (
    batch_parts,
    configs,
    feeding,
    figures,
    forward,
    loops,
    rate_finder,
    runners,
    stateless,
    train_state,
    validation,
)
from kerax.models import objective as objectives
from kerax.models import steps as built_in_steps
from kerax.models.class_weights import checked_class_weight
from kerax.models.compilation import Compilation, Objective, with_loss_scaling
from kerax.models.compiled_metrics import flatten_logs
from kerax.models.figures import Part
from kerax.models.graph import Graph
from kerax.models.places import show_places
from kerax.models.record import ModelRecord, require_compiled
from kerax.models.reporting import ClassNames, Kinds
from kerax.models.summary import summarize
from kerax.models.trainee import Trainee
from kerax.optimizers.lookup import OptimizerLike
from kerax.optimizers.stored import plain_rate
from kerax.saving import api
from kerax.support import errors, names, output, tracking
from kerax.support.context import setting
from kerax.support.files import PathLike
from kerax.support.types import Config, Nest, Tensor, TensorLike
from kerax.symbolic import KerasTensor, shapes

Arrays = Nest[TensorLike]
# Operations are typed as giving a Tensor, for a symbolic one too.
Symbolic = Nest[KerasTensor | Tensor]
Callbacks = Nest[Callback | None]


@Traits(record=ModelRecord)
@config_rules(omit=("inputs", "outputs"))
class Model(Layer):
    """Layers that can be trained.

    Create one from symbolic tensors with `Model(inputs, outputs)`, from a Flax, Haiku or Equinox
    module with `Model(module)`, or by subclassing and writing `call`. Other keywords are those of
    `Layer`, and for a module those of `layers.Module`.

    >>> inputs = kerax.Input((3,))
    >>> model = kerax.Model(inputs, kerax.layers.Dense(1)(inputs))
    >>> model.compile(kerax.optimizers.SGD(0.1), "mse")
    >>> x = np.eye(3)
    >>> history = model.fit(x, x.sum(axis=1), epochs=3, verbose=0)
    >>> history.history["loss"][-1] < history.history["loss"][0]
    True
    >>> model.predict(x, verbose=0).shape
    (3, 1)
    """

    _kerax: ModelRecord
    history: History | None = None
    loss: object = None
    stop_training = stop_evaluating = stop_predicting = False

    def __init__(
        self,
        *args: Any,
        inputs: Symbolic | None = None,
        outputs: Symbolic | None = None,
        **kwargs: Any,
    ) -> None:
        module = kwargs.pop("module", None)
        if len(args) == 1 and outputs is None:
            # Keras 2 put up with `super().__init__(self)`, and its tutorials wrote that.
            module = None if args[0] is self else args[0]
        elif args:
            given = dict(zip(("inputs", "outputs", "name"), args, strict=False))
            inputs, outputs = given["inputs"], given.get("outputs", outputs)
            kwargs.setdefault("name", given.get("name"))
        names_of_options = () if module is None else ("seed", "mutable", "rngs", "batched")
        options = {name: kwargs.pop(name) for name in names_of_options if name in kwargs}
        is_functional = inputs is not None or outputs is not None
        if is_functional and type(self).__name__ == "Model" and not kwargs.get("name"):
            kwargs["name"] = names.unique_name("functional")
        # Casting is left to the layers: float token ids would not survive half precision.
        super().__init__(**{"autocast": False, **kwargs})
        structure = self._kerax.structure
        if is_functional:
            structure.graph, self.built = Graph(inputs, _unwrap_single(outputs)), True
        elif module is not None:
            name = names.snake_case(type(module[0] if type(module) is tuple else module).__name__)
            structure.wrapped = Module(module, name=name, dtype=self.dtype_policy, **options)
        if self._kerax.freeze_when_built and self.built:
            self.trainable = False
        self.compiled = self.run_eagerly = False
        self.optimizer: Any = None
        self.steps_per_execution: int | str = "auto"

    # Structure

    def call(
        self, inputs: Any, training: bool | None = None, mask: Nest[Tensor | None] = None
    ) -> Any:
        """The outputs for `inputs`, with their `mask`, in `training` mode or not."""
        if mask is not None:
            inputs = calling.attach_masks(inputs, mask, inputs)
        with setting(calling.frame, calling.Frame(self.path, training)):
            return forward.through_structure(self, inputs)

    def build(self, input_shape: Any) -> None:
        """Creates the weights of all layers for float inputs of `input_shape`."""
        if not self.built and type(self).build is Model.build:
            self.built = True
            try:
                seen = self._kerax.inputs_seen
                forward.rehearse(self, seen or shapes.placeholders_for(input_shape, "float32"))
            finally:
                self.built = False

    def add_loss(self, loss: Tensor | KerasTensor | list[Tensor] | Callable[[], Tensor]) -> None:
        """Adds to the training `loss`: a value, a function without arguments or a symbolic one."""
        if not isinstance(loss, KerasTensor):
            return super().add_loss(loss)
        self._kerax.add_extra(_graph_of(self), loss, None)

    def add_metric(
        self, value: Tensor | KerasTensor, name: str | None = None, aggregation: str | None = None
    ) -> None:
        """Logs the mean of `value`, symbolic or not, under `name`. `aggregation` is "mean"."""
        if isinstance(value, KerasTensor) and name and aggregation in (None, "mean"):
            return self._kerax.add_extra(_graph_of(self), value, name)
        super().add_metric(cast(Tensor, value), name, aggregation)

    @property
    def layers(self) -> list[Layer]:
        """The layers directly in the model."""
        return cast(list[Layer], tree.sublayers(self))

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer with this `name`, or at this `index` in `layers`."""
        layers = self.layers
        if (name is None) == (index is None):
            raise ValueError(f"Pass either name or index, got name={name!r} and index={index}.")
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"index must be below the {len(layers)} layers, got {index}.")
            return layers[index]
        by_name = {layer.name: layer for layer in layers}
        return by_name[errors.one_of("layer", str(name), by_name)]

    def enable_lora(
        self,
        rank: int,
        lora_alpha: float | None = None,
        *,
        layers: lora.Patterns | None = None,
        trainable: lora.Patterns | None = None,
    ) -> None:
        """Gives layers at any depth a low-rank update to train, and freezes the other layers.

        Args:
            rank: The width of each update's two factors.
            lora_alpha: An update is scaled by `lora_alpha / rank`, by default 1.
            layers: A regular expression, or several, to search for in paths of layer names such
                as "block/attention/query". By default all layers that have `enable_lora`.
            trainable: The same for layers that train in full, such as a new head.
        """
        lora.enable_in(self, rank, lora_alpha, layers, trainable)

    def merge_lora(self) -> None:
        """Adds each low-rank update to its weight for good, which leaves ordinary layers."""
        lora.merge_in(self)

    def reset_states(self) -> None:
        """Clears the state of all stateful recurrent layers."""
        for layer in tree.all_layers(self):
            if getattr(layer, "stateful", False) and hasattr(layer, "reset_state"):
                layer.reset_state()

    @property
    def input(self) -> Any:
        """The symbolic input, or the structure of them."""
        graph = self._kerax.structure.graph
        return _unwrap_single(graph.inputs) if graph else super().input

    @property
    def output(self) -> Any:
        """The symbolic output, or the structure of them."""
        graph = self._kerax.structure.graph
        return graph.outputs if graph else super().output

    def __getattr__(self, name: str) -> Any:
        # These are no properties, because subclasses like to use the names for their own layers.
        return _DERIVED[name](self) if name in _DERIVED else object.__getattribute__(self, name)

    def summary(
        self,
        line_length: int | None = None,
        positions: Sequence[float] | None = None,
        print_fn: Callable[[str], object] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
        layer_range: Sequence[str] | None = None,
    ) -> None:
        """Prints a table of the layers, their output shapes and their numbers of weights.

        Args:
            line_length: The table's width, by default what its text needs.
            positions: Where the columns end, in characters or as fractions of the width.
            print_fn: Takes each line, in place of `print`.
            expand_nested: Whether to list the layers of nested models too.
            show_trainable: Whether to add a column that tells frozen layers.
            layer_range: Patterns for the names of the first and last layer to show.
        """
        lines = summarize(self, line_length, positions, expand_nested, show_trainable, layer_range)
        for line in lines:
            (print_fn or output.show)(line)

    # Steps

    def compile(
        self,
        optimizer: OptimizerLike | None = "rmsprop",
        loss: Nest[LossLike | None] = None,
        loss_weights: Nest[float] | None = None,
        metrics: Nest[MetricLike | None] = None,
        weighted_metrics: Nest[MetricLike | None] = None,
        run_eagerly: bool = False,
        steps_per_execution: int | str = "auto",
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        *,
        objective: Objective | None = None,
        validation_objective: Objective | None = None,
        sample_weight_mode: str | None = None,
        experimental_run_tf_function: bool = True,
    ) -> None:
        """Chooses how the model trains and what it reports.

        Args:
            optimizer: A name, an `Optimizer` or any Optax transformation.
            loss: A name, a `Loss` or `fn(y_true, y_pred)`. With several outputs, this and the next
                three may be lists, or dicts by output name.
            loss_weights: The factor of each output's loss.
            metrics: Names, `Metric` objects, functions or `clu.metrics` classes.
            weighted_metrics: Metrics that count sample weights too.
            run_eagerly: Runs the steps uncompiled, for debugging.
            steps_per_execution: The most steps to fuse into one dispatch. It changes only speed.
            jit_compile: False is the same as `run_eagerly=True`.
            auto_scale_loss: Whether "mixed_float16" wraps the optimizer in a `LossScaleOptimizer`.
            objective: `fn(model, batch, key)`, in place of `loss`. It returns the loss, or that and
                a dict of figures to log.
            validation_objective: What evaluation uses in place of `objective`.
            sample_weight_mode: Keras 2's "temporal". Weights for each step are always taken.
            experimental_run_tf_function: Keras 2's choice between two loops with one result.
        """
        errors.one_of("sample_weight_mode", sample_weight_mode, (None, "temporal"))
        objectives.validate(objective, validation_objective, loss=loss, loss_weights=loss_weights)
        if steps_per_execution != "auto":
            steps_per_execution = errors.whole_number("steps_per_execution", steps_per_execution)
        errors.one_of("jit_compile", jit_compile, ("auto", True, False, None))
        optimizer = None if optimizer is None else optimizers.get(optimizer)
        record, layers = self._kerax, tree.all_layers(self)
        if auto_scale_loss and optimizer is not None:
            optimizer = with_loss_scaling(optimizer, layers)
        # A model may keep a `loss` of its own, for its `compute_loss` or its step.
        is_compiles = loss is not None or self.loss is record.compilation.arguments["loss"]
        trainable = [layer for layer in layers if layer.trainable and self.trainable]
        chosen = loss, loss_weights, metrics, weighted_metrics, objective, validation_objective
        record.compilation = Compilation(record.structure, trainable, *chosen)
        if is_compiles:
            self.loss = loss
        if objective is not None:
            record.objective_seeds = record.objective_seeds or seeds.SeedGenerator()
        self.optimizer, self.compiled = optimizer, True
        if self.optimizer and not self.optimizer.built:
            record.compilation.starting_rate = plain_rate(self.optimizer)
        self.run_eagerly = bool(run_eagerly) or jit_compile is False
        self.steps_per_execution = steps_per_execution
        record.forget_steps()

    @stateless.also_with_state
    def train_step(self, data: Any) -> dict[str, Tensor]:
        """Trains on one batch of `data` and returns the logs. Override it as in TensorFlow."""
        return built_in_steps.train(self, data)

    @stateless.also_with_state
    def test_step(self, data: Any) -> dict[str, Tensor]:
        """Evaluates one batch of `data` and returns the logs."""
        return built_in_steps.test(self, data)

    @stateless.also_with_state
    def predict_step(self, data: Any) -> Nest[Tensor]:
        """Returns the outputs for one batch of `data`."""
        return self(batch_parts.inputs_of(self, data), training=False)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Part = None,
        training: bool = True,
    ) -> Tensor:
        """The compiled losses of `y_pred` against `y`, by `sample_weight`, plus `self.losses`.

        Override it to add your own, which may depend on the inputs `x` and on `training`.
        """
        return figures.sum_losses(self, y, y_pred, sample_weight, self.losses)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Part = None
    ) -> dict[str, Tensor]:
        """Updates the compiled metrics with `y`, `y_pred` and `sample_weight`, and returns all.

        The inputs `x` are for a subclass's own.
        """
        self._kerax.compilation.metrics.update_state(y, y_pred, sample_weight)
        return self.get_metrics_result()

    def stateless_compute_loss(
        self,
        trainable_variables: Sequence[Tensor],
        non_trainable_variables: Sequence[Tensor],
        metrics_variables: Sequence[Tensor],
        x: Part = None,
        y: Part = None,
        y_pred: Part = None,
        sample_weight: Part = None,
        training: bool = True,
    ) -> tuple[Tensor, stateless.State]:
        """`compute_loss` of `x`, `y`, `y_pred`, `sample_weight` and `training`, as a pure function.

        It takes values for `trainable_variables`, `non_trainable_variables` and
        `metrics_variables`, and returns their new ones beside the loss.
        """
        return stateless.run(
            lambda: figures.loss_in_mode(self, x, y, y_pred, sample_weight, training),
            stateless.variables_for(self, "test_step"),
            (trainable_variables, non_trainable_variables, metrics_variables),
        )

    def compute_loss_and_updates(
        self,
        trainable_variables: Sequence[Tensor],
        non_trainable_variables: Sequence[Tensor],
        metrics_variables: Sequence[Tensor],
        x: Part,
        y: Part,
        sample_weight: Part,
        training: bool = False,
        optimizer_variables: Sequence[Tensor] | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Nest[Tensor], list[Tensor], list[Tensor]]]:
        """The forward pass and loss of `x`, `y` and `sample_weight`, for `jax.grad`.

        It takes values for `trainable_variables`, `non_trainable_variables`, `metrics_variables`
        and `optimizer_variables`. It returns the loss, scaled for the optimizer if `training`,
        beside the unscaled loss, the outputs, and new non-trainable and metrics' values.
        """
        state = [trainable_variables, non_trainable_variables, metrics_variables]
        state += [] if optimizer_variables is None else [optimizer_variables]
        return stateless.loss_and_updates(self, state, (x, y, sample_weight), training)

    @property
    def metrics(self) -> list[Metric]:
        """The mean loss, the compiled metrics as one, and those that the model and layers hold."""
        compiled = self._kerax.compilation
        own: list[Metric] = [compiled.loss_tracker, *compiled.aux.values()] if self.compiled else []
        return [*own, *([] if compiled.metrics.is_empty else [compiled.metrics]), *super().metrics]

    @property
    def metrics_variables(self) -> list[Variable]:
        """The variables of `metrics`, one metric after another."""
        return [variable for metric in self.metrics for variable in metric.variables]

    @property
    def metrics_names(self) -> list[str]:
        """The name of each figure that `evaluate` returns."""
        return figures.logged_names(self)

    def get_metrics_result(self) -> dict[str, Any]:
        """The current result of each metric, by name."""
        results = flatten_logs({each.name: each.result() for each in figures.every_metric(self)})
        return results if current_scope() else {k: to_host(v) for k, v in results.items()}

    def reset_metrics(self) -> None:
        """Starts all metrics afresh."""
        with self._kerax.metrics_lock:
            loss_tracker = self._kerax.compilation.loss_tracker
            for metric in tracking.unique([loss_tracker, *figures.every_metric(self)]):
                metric.reset_state()

    @property
    def state(self) -> train_state.ModelState:
        """The weights and optimizer state as a Flax `TrainState`. Assign one to load it."""
        return vars(self)["state"] if "state" in vars(self) else train_state.state_of(self)

    @state.setter
    def state(self, state: object) -> None:
        if registry.is_built_in(type(self)) or isinstance(state, train_state.TrainState):
            train_state.load_state(self, state)
        else:
            # A subclass written for Keras is free to use the name.
            vars(self)["state"] = state

    # Loops

    @runners.entry_point
    def fit(
        self,
        x: Data | None = None,
        y: Arrays | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Data | None = None,
        shuffle: bool | str = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Arrays | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: validation.StepLimits = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
        *,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> History:
        """Trains, and returns the figures of each epoch.

        Args:
            x: Arrays with a row for each sample, a dataset, or a generator of batches.
            y: The targets for arrays. Batches bring their own.
            batch_size: For data that is not batched yet. By default 32.
            epochs: The total to reach, counting those before `initial_epoch`.
            verbose: 0 is silent, 1 shows a progress bar, and 2 a line for each epoch.
            callbacks: A list of `Callback` objects.
            validation_split: The fraction of the arrays, from their end, to validate on.
            validation_data: `(x, y)`, `(x, y, sample_weight)`, a dataset or a generator. A dict
                of these by name, such as "clean", is logged as `val_clean_loss` and so on.
            shuffle: Whether arrays are read in a new order in each epoch.
            class_weight: A factor for the loss of each class's samples.
            sample_weight: A factor for the loss of each row of the arrays.
            initial_epoch: The epoch to start at, counted from 0.
            steps_per_epoch: Makes an epoch this many steps, starting the data again as needed. By
                default it is one pass.
            validation_steps: The most batches that one validation reads, or a dict of that by set.
            validation_batch_size: By default `batch_size`.
            validation_freq: Validates after every so many epochs, or after those listed.
            workers: The most threads or processes that read the data. 0 reads on this thread.
            use_multiprocessing: Whether the workers of a `PyDataset` are processes.
            max_queue_size: The most batches that they read ahead.
        """
        require_compiled(self, "fit")
        epochs = errors.whole_number("epochs", epochs, 0)
        initial_epoch = errors.whole_number("initial_epoch", initial_epoch, 0)
        if initial_epoch > epochs:
            errors.warn(
                f"initial_epoch={initial_epoch} is past epochs={epochs}, so nothing is trained. "
                f"epochs is the total: for that many more, pass epochs={initial_epoch + epochs}."
            )
        if (most := settings.max_epochs()) and most < epochs:
            errors.warn(f"max_epochs is set, so training ends after epoch {most} of {epochs}.")
            epochs = most
        if not isinstance(validation_freq, Container):
            validation_freq = errors.whole_number("validation_freq", validation_freq)
        trainee = Trainee(self, checked_class_weight(class_weight))
        if validation_split and validation_data is not None:
            errors.warn(
                f"validation_split={validation_split} holds nothing out, since validation_data is "
                "given too. Pass one of them."
            )
        elif validation_split:
            (x, y, sample_weight), validation_data = feeding.split(
                self, x, y, sample_weight, validation_split
            )
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        training = dataclasses.replace(loading, is_training=True)
        feed = feeding.feed(self, x, y, sample_weight, batch_size, shuffle, loading=training)
        steps = feeding.step_limit(feed, steps_per_epoch, "steps_per_epoch")
        held_out = None
        if validation_data is not None:
            sets, sizes = (
                validation.sets_in(self, validation_data, x),
                (validation_batch_size, batch_size),
            )
            held_out = validation.of_sets(
                self, sets, feed, validation_steps, sizes, validation_freq, loading
            )
        total, set_names = capped(steps or feed.source.steps), held_out.names if held_out else ()
        audience = audience_for(self, callbacks, verbose, total, epochs, validation_sets=set_names)
        by_epochs.train(Run(trainee, feed, held_out, audience, initial_epoch), epochs, steps)
        return audience.history

    find_learning_rate = rate_finder.find_learning_rate

    @runners.entry_point
    def evaluate(
        self,
        x: Data | None = None,
        y: Arrays | None = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Arrays | None = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
        *,
        report: Kinds = False,
        class_names: ClassNames | None = None,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> Any:
        """Returns the loss, or a list of the loss and the metrics, over all the data or `steps`.

        With `return_dict` they come by name. With `report=True` it returns the report that fits
        the model, labelled with `class_names`. `report` may name its kind instead:
        "classification", "multilabel", "regression" or "segmentation". Both take a dict by output.
        `x`, `y`, `batch_size`, `verbose`, `sample_weight`, `callbacks`, `workers`,
        `use_multiprocessing` and `max_queue_size` are as for `fit`.
        """
        if class_names is not None and not report:
            raise ValueError("class_names labels the report. Pass report=True.")
        if report and return_dict:
            raise ValueError("Pass report=True without return_dict, and call to_dict() on it.")
        if not report:
            require_compiled(self, "evaluate")
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        feed = feeding.feed(self, x, y, sample_weight, batch_size, loading=loading)
        steps = feeding.step_limit(feed, steps, "steps")
        audience = audience_for(self, callbacks, verbose, capped(steps or feed.source.steps))
        executor = runners.for_report(self, report) if report else runners.for_testing(self)
        found = loops.evaluate(self, executor, feed, audience, steps, class_names)
        return loops.as_returned(self, found, return_dict) if isinstance(found, dict) else found

    @runners.entry_point
    def predict(
        self,
        x: Data,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Callbacks = None,
        *,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> Any:
        """Returns the outputs for all of `x`, or for `steps` batches, as NumPy arrays.

        `batch_size`, `verbose`, `callbacks`, `workers`, `use_multiprocessing` and `max_queue_size`
        are as for `fit`.
        """
        is_plain = verbose == 0 and batch_size is steps is callbacks is workers is None
        if is_plain and (outputs := runners.predict_again(self, x, DEFAULT_BATCH_SIZE)) is not None:
            return runners.checked_predictions(self, x, outputs)
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        feed = feeding.feed(self, x, None, None, batch_size, loading=loading)
        feeding.warn_if_reshuffled(feed)
        steps = feeding.step_limit(feed, steps, "steps")
        audience = audience_for(self, callbacks, verbose, steps or feed.source.steps)
        return runners.checked_predictions(self, x, loops.predict(self, feed, audience, steps))

    @runners.entry_point
    def train_on_batch(
        self,
        x: Arrays,
        y: Arrays | None = None,
        sample_weight: Arrays | None = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
        *,
        reset_metrics: bool = True,
    ) -> Any:
        """Takes one step on `x` and `y`, and returns that batch's loss and metrics.

        `sample_weight` and `class_weight` are as for `fit`, and `return_dict` as for `evaluate`.
        Without `reset_metrics`, the figures cover all batches since the last reset.
        """
        require_compiled(self, "train_on_batch")
        feed = feeding.single_batch(self, x, y, sample_weight, Loading(is_training=True))
        trainee = Trainee(self, checked_class_weight(class_weight))
        with trainee.in_training():
            logs = loops.on_batch(trainee, trainee.training(nan_stops=True), feed, reset_metrics)
        return loops.as_returned(self, logs, return_dict)

    @runners.entry_point
    def test_on_batch(
        self,
        x: Arrays,
        y: Arrays | None = None,
        sample_weight: Arrays | None = None,
        return_dict: bool = False,
        *,
        reset_metrics: bool = True,
    ) -> Any:
        """`evaluate` for one batch of `x`, `y` and `sample_weight`, with its `return_dict`.

        Without `reset_metrics`, the figures cover all batches since the last reset.
        """
        require_compiled(self, "test_on_batch")
        feed, trainee = feeding.single_batch(self, x, y, sample_weight), Trainee(self)
        return loops.as_returned(
            self, loops.on_batch(trainee, trainee.testing(), feed, reset_metrics), return_dict
        )

    @runners.entry_point
    def predict_on_batch(self, x: Arrays) -> Any:
        """Returns the outputs for one batch `x` as NumPy arrays."""
        if (outputs := runners.predict_again(self, x, sys.maxsize)) is None:
            outputs = loops.predict_batch(self, feeding.single_batch(self, x, None, None))
        return runners.checked_predictions(self, x, outputs)

    # Files and configs

    def save(
        self,
        filepath: PathLike,
        overwrite: bool = True,
        zipped: bool | None = None,
        *,
        include_optimizer: bool = True,
        save_format: str | None = None,
    ) -> None:
        """Writes the structure, weights, vocabularies and training state, for `load_model`.

        Args:
            filepath: A path or URL: HDF5 for `.h5`, a folder with no suffix, else a Keras zip.
                A path that ends in `.onnx` is given to `export`, and cannot be loaded again.
            overwrite: Whether an existing file may be replaced.
            zipped: Chooses a zip or a folder, whatever the suffix.
            include_optimizer: Whether to keep the arguments of `compile` and the optimizer's state.
            save_format: "keras", "h5" or "tf", whatever the suffix.
        """
        api.save_model(
            self,
            filepath,
            overwrite,
            zipped,
            include_optimizer=include_optimizer,
            save_format=save_format,
        )

    def save_weights(
        self, filepath: PathLike, overwrite: bool = True, *, save_format: str | None = None
    ) -> None:
        """As `save` with `filepath`, `overwrite` and `save_format`, but without the structure."""
        api.save_weights(self, filepath, overwrite, save_format=save_format)

    def load_weights(
        self, filepath: PathLike, skip_mismatch: bool = False, *, by_name: bool = False
    ) -> None:
        """Reads the weights that kerax or Keras saved at `filepath`: all of them, or none.

        With `skip_mismatch`, layers that do not fit keep their own. `by_name` pairs layers by name.
        """
        api.load_weights(self, filepath, skip_mismatch, by_name=by_name)

    def export(
        self,
        filepath: PathLike,
        format: str | None = None,
        verbose: bool | None = None,
        input_signature: signatures.Signature | None = None,
        platforms: tuple[str, ...] | None = None,
    ) -> None:
        """Writes the forward pass and the weights as one file, for another runtime.

        Args:
            filepath: Where to write it.
            format: "onnx", or "jax" for `jax.export`. It is "jax" unless the suffix is `.onnx`.
            verbose: Whether to print what was exported.
            input_signature: An `InputSpec` for each input, where the model's own will not do.
            platforms: Those that a "jax" file must run on. By default CPU, CUDA and TPU.
        """
        known = signatures.Known(self._kerax.inputs_seen)
        if graph := self._kerax.structure.graph:
            names = [layer.name for layer in graph.input_layers]
            known = signatures.Known(self.input, True, names, graph.output_names)
        formats.export(self, known, filepath, format, verbose, input_signature, platforms)

    def get_config(self) -> Config:
        """The layers and their connections, or the arguments of a subclass's constructor."""
        if configs.was_given_structure(self):
            return configs.of_structure(self)
        return super().get_config()

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
    ) -> Self:
        """A model with new weights from a `config`, whose own parts are in `custom_objects`."""
        with registry.custom_object_scope(custom_objects), serialization.reading():
            model = configs.rebuilt(cls, config)
            return super().from_config(config) if model is None else cast(Self, model)

    def get_build_config(self) -> Config | None:
        """The shapes that the model was built for."""
        return configs.build_config(self)

    def build_from_config(self, config: Config) -> None:
        """Builds the model from the `config` of `get_build_config`, where shapes are enough."""
        configs.build_from_config(self, config)

    def get_compile_config(self) -> Config:
        """The arguments of `compile`. One that has no config is left for `custom_objects`."""
        show_places(self)
        return configs.compile_config(self)

    def compile_from_config(self, config: Config) -> None:
        """Compiles the model from the `config` that `get_compile_config` returned."""
        configs.compile_from_config(self, config)

    def to_json(self, **kwargs: Any) -> str:
        """The structure, without weights, for `model_from_json`. `json.dumps` gets `kwargs`."""
        return json.dumps(serialization.serialize(self), **kwargs)

    def __getstate__(self) -> dict[str, object]:
        # Copied from the inputs on, no node has far to recurse, however deep the model is.
        nodes = list(self._kerax.connections())
        return {"nodes first": nodes, **vars(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).clear()
        vars(self).update(state)
        del vars(self)["nodes first"]

    # Keras 2's forms

    def compiled_loss(
        self,
        y: Part,
        y_pred: Nest[Tensor],
        sample_weight: Part = None,
        regularization_losses: list[Tensor] | None = None,
    ) -> Tensor:
        """Logs and returns the loss of `y_pred` against `y`, by `sample_weight`.

        It adds `regularization_losses`, and not `self.losses`.
        """
        loss = figures.sum_losses(self, y, y_pred, sample_weight, regularization_losses or [])
        self._kerax.compilation.loss_tracker.update_state(loss, len(tensors.leaves(y_pred)[0]))
        return loss

    @property
    def compiled_metrics(self) -> Metric:
        """The compiled metrics as one, with `update_state(y, y_pred)`."""
        return self._kerax.compilation.metrics

    def fit_generator(
        self, generator: Data, steps_per_epoch: int | None = None, epochs: int = 1, **options: Any
    ) -> History:
        """`fit` on a `generator`, with its `steps_per_epoch`, `epochs` and other `options`."""
        return self.fit(generator, steps_per_epoch=steps_per_epoch, epochs=epochs, **options)

    def evaluate_generator(self, generator: Data, steps: int | None = None, **options: Any) -> Any:
        """`evaluate` on a `generator`, with its `steps` and other `options`, silent by default."""
        return self.evaluate(generator, steps=steps, **{"verbose": 0, **options})

    def predict_generator(self, generator: Data, steps: int | None = None, **options: Any) -> Any:
        """`predict` on a `generator`, with its `steps` and other `options`, silent by default."""
        return self.predict(generator, steps=steps, **{"verbose": 0, **options})

    def predict_proba(self, x: Data, batch_size: int | None = None, verbose: int = 0) -> np.ndarray:
        """`predict` on `x`, with its `batch_size` and `verbose`, silent by default."""
        return self.predict(x, batch_size, verbose)

    def predict_classes(
        self, x: Data, batch_size: int | None = None, verbose: int = 0
    ) -> np.ndarray:
        """The likeliest class of each sample or, with one output unit, whether it is above 0.5.

        `x`, `batch_size` and `verbose` are as for `predict`.
        """
        scores = self.predict(x, batch_size, verbose)
        if not hasattr(scores, "shape"):
            raise ValueError("predict_classes needs a model with one output. Use predict.")
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")


def _graph_of(model: Model) -> Graph:
    return model._kerax.structure.required_graph(model.name)


def _module_of(model: Model) -> Module:
    return model._kerax.structure.required_module(model.name)


def _unwrap_single(structure: Symbolic | None) -> Symbolic | None:
    return (
        structure[0] if isinstance(structure, list | tuple) and len(structure) == 1 else structure
    )


_DERIVED: dict[str, Callable[[Model], object]] = {
    "inputs": lambda model: list(_graph_of(model).flat_inputs),
    "outputs": lambda model: list(_graph_of(model).flat_outputs),
    "input_names": lambda model: [layer.name for layer in _graph_of(model).input_layers],
    "output_names": lambda model: _graph_of(model).output_names,
    "module": lambda model: _module_of(model).module,
    "variables_dict": lambda model: _module_of(model).variables_dict,
}

invocation.call_on_arrays.register(Model, forward.call_on_arrays)
building.build_for.register(Model, forward.build_for)
serialization.extras_of.register(Model, configs.entry_extras)
storage.filing_of.register(Model, configs.filing)
storage.parameter_tree.register(Model, train_state.parameters_of)
