"""`compile`, and what one step of training, evaluation or prediction does."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from kerax import optimizers
from kerax.callbacks.logs import to_host
from kerax.checkpoints import identity
from kerax.configs import registry
from kerax.core import placement as placements
from kerax.core import seeds, tags, tensors
from kerax.core.gradients import value_and_grad
from kerax.core.scope import current_scope
from kerax.core.variable import Variable
from kerax.data.batches import unpack_x_y_sample_weight
from kerax.layers.calling import signature_of
from kerax.models import objective as objectives
from kerax.models import stateless, train_state
from kerax.models.class_weights import ClassWeightTable
from kerax.models.compiled_loss import CompiledLoss, _LossTracker
from kerax.models.compiled_metrics import _CompiledMetrics, flatten_logs
from kerax.models.network import _Network
from kerax.models.outputs import Outputs
from kerax.support import errors, tracking
from kerax.support.locks import Lock
from kerax.support.types import Tensor


class _Stepping(_Network):
    loss: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.compiled = False
        self.optimizer: Any = None
        self._metrics_lock = Lock()
        self.run_eagerly = False
        self.steps_per_execution: int | str = "auto"
        self._compilation = _Compilation(self)
        self._objective_seeds: seeds.SeedGenerator | None = None
        self._executors: dict[Any, Any] = {}
        self._placement = placements.chosen()

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int | str = "auto",
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        *,
        objective: Any = None,
        validation_objective: Any = None,
    ) -> None:
        """Chooses how the model trains and what it reports.

        `optimizer` is a name, an `Optimizer` or any Optax transformation. `loss` is a name, a
        `Loss` or `fn(y_true, y_pred)`. Metrics are names, `Metric` objects, functions or
        `clu.metrics` classes. With several outputs, pass lists or dicts by output name.
        `steps_per_execution` is the most steps to fuse into one dispatch; it changes only speed.
        `run_eagerly=True` and `jit_compile=False` run the steps uncompiled, for debugging.

        `objective(model, batch, key)` replaces `loss`. It returns the loss, or that and a dict of
        figures to log. Evaluation uses it too, unless there is a `validation_objective`.
        """
        objectives.validate(objective, validation_objective, loss=loss, loss_weights=loss_weights)
        if steps_per_execution != "auto":
            steps_per_execution = errors.whole_number("steps_per_execution", steps_per_execution)
        errors.one_of("jit_compile", jit_compile, ("auto", True, False, None))
        optimizer = None if optimizer is None else optimizers.get(optimizer)
        if auto_scale_loss and optimizer is not None:
            optimizer = self._with_loss_scaling(optimizer)
        # A model may keep a `loss` of its own, for its `compute_loss` or its step.
        is_compiles = loss is not None or self.loss is self._compilation.arguments["loss"]
        self._compilation = _Compilation(self, loss, loss_weights, metrics, weighted_metrics)
        if is_compiles:
            self.loss = loss
        if objective is not None:
            self._compilation.set_objectives(objective, validation_objective)
            self._objective_seeds = self._objective_seeds or seeds.SeedGenerator()
        self.optimizer, self.compiled = optimizer, True
        losses = self._compilation.loss and self._compilation.loss._losses
        self._compilation.loss_identity = identity.of_losses([losses, loss_weights, objective])
        if optimizer and not optimizer.built:
            self._compilation.starting_rate = optimizer._rate_if_set()
        self.run_eagerly = bool(run_eagerly) or jit_compile is False
        self.steps_per_execution = steps_per_execution
        self._structure_changed()

    def _with_loss_scaling(self, optimizer: Any) -> Any:
        is_half = any(layer.dtype_policy.name == "mixed_float16" for layer in self._all_layers())
        if is_half and not isinstance(optimizer, optimizers.LossScaleOptimizer):
            optimizer = optimizers.LossScaleOptimizer(optimizer)
        if isinstance(optimizer, optimizers.LossScaleOptimizer):
            optimizer._is_compiled = True
        return optimizer

    def _structure_changed(self) -> None:
        self._executors.clear()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_executors": {}, "_placement": None}

    def _outputs_of(self, y_pred: Any) -> Outputs:
        if graph := self._graph:
            return Outputs(y_pred, graph.output_names, graph.listed_outputs)
        return Outputs(y_pred, ())

    def _parts_of(self, batch: Any) -> tuple[Any, Any, Any]:
        """A dict's target stays among the inputs if an Input has its name, or no loss takes it."""
        x, y, sample_weight = unpack_x_y_sample_weight(batch)
        if not isinstance(batch, dict):
            return x, y, sample_weight
        if graph := self._graph:
            names = [layer.name for layer in graph.input_layers]
            names += graph.inputs if isinstance(graph.inputs, dict) else []
            is_input = not (batch.keys() - x.keys()).isdisjoint(names)
        else:
            has_own_loss = type(self).compute_loss is not _Stepping.compute_loss
            has_objective = self._compilation.objective is not None
            is_input = (
                self.compiled
                and self._compilation.loss is None
                and not (has_own_loss or has_objective)
            )
        return batch if is_input else x, y, sample_weight

    def _inputs_of(self, batch: Any) -> Any:
        """What `predict` calls the model on: a dict keeps a "label" that was no target before."""
        x = self._parts_of(batch)[0]
        if self._graph or not isinstance(batch, dict):
            return x
        seen, labels = self._inputs_seen, batch.keys() - x.keys()
        if isinstance(seen, dict) and labels <= seen.keys():
            return batch
        if self._wrapped:
            return batch if self._wrapped._adapter.takes(labels) else x
        has_own_call = not registry.is_built_in(type(self).call)
        return batch if has_own_call and not (self.compiled and seen) else x

    @stateless.also_with_state
    def train_step(self, data: Any) -> dict[str, Tensor]:
        """Trains on one batch and returns the logs. Override it in TensorFlow's stateful style."""
        has_objective = self._compilation.objective is not None
        if has_objective:
            objectives.build(self, data)
        else:
            x, y, sample_weight = self._parts_of(data)

        def scaled_loss() -> tuple[Tensor, Any]:
            if has_objective:
                return self.optimizer.scale_loss(objectives.loss_of(self, data, True)), None
            y_pred = self(x, training=True)
            loss = self._total_loss(x, y, y_pred, sample_weight, training=True)
            return self.optimizer.scale_loss(loss), y_pred

        weights = self.trainable_weights
        with self.optimizer._scaling_set_aside():
            if weights:
                self.optimizer.build(train_state.parameters_of(self))
                (_, y_pred), grads = value_and_grad(scaled_loss, weights, has_aux=True)
                self.optimizer.apply(grads, weights)
            else:
                _, y_pred = scaled_loss()
        if not weights:
            errors.warn(
                f"Model '{self.name}' has no trainable weights, so training changes nothing. Set "
                "trainable = True on the layers that should learn."
            )
        if has_objective:
            return objectives.logs_of(self)
        return self.compute_metrics(x, y, y_pred, sample_weight)

    @stateless.also_with_state
    def test_step(self, data: Any) -> dict[str, Tensor]:
        """Evaluates one batch and returns the logs."""
        if self._compilation.validation_objective is not None:
            objectives.loss_of(self, data, training=False)
            return objectives.logs_of(self)
        x, y, sample_weight = self._parts_of(data)
        y_pred = self(x, training=False)
        self._total_loss(x, y, y_pred, sample_weight, training=False)
        return self.compute_metrics(x, y, y_pred, sample_weight)

    @stateless.also_with_state
    def predict_step(self, data: Any) -> Any:
        """Returns the outputs for one batch."""
        return self(self._inputs_of(data), training=False)

    def _loss_in_mode(self, x: Any, y: Any, y_pred: Any, weight: Any, training: bool) -> Tensor:
        mode = (
            {"training": training}
            if "training" in signature_of(self.compute_loss).parameters
            else {}
        )
        return self.compute_loss(x, y, y_pred, weight, **mode)

    def _total_loss(self, x: Any, y: Any, y_pred: Any, weight: Any, training: bool) -> Tensor:
        loss = self._loss_in_mode(x, y, y_pred, weight, training)
        self._compilation.loss_tracker.update_state(loss, len(tensors.leaves(x)[0]))
        return jnp.mean(loss) if jnp.ndim(loss) else loss

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The compiled losses plus those in `self.losses`. Override it to add your own."""
        return self._sum_losses(y, y_pred, sample_weight, self.losses)

    def _sum_losses(self, y: Any, y_pred: Any, sample_weight: Any, added: list[Tensor]) -> Tensor:
        loss = self._compilation.loss
        shares = loss(y, y_pred, self._outputs_of(y_pred), sample_weight) if loss else []
        shares += [(jnp.sum(value), None) for value in added]
        if not shares:
            raise ValueError(
                "The model has no loss. Pass loss= or objective= to compile, or call add_loss in "
                "a layer."
            )
        return tags.tag(sum(value for value, _ in shares), shares=shares)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        """Updates the compiled metrics, and returns the results of all metrics."""
        self._compilation.metrics.update_state(y, y_pred, sample_weight)
        return self.get_metrics_result()

    stateless_compute_loss = stateless.stateless_compute_loss
    compute_loss_and_updates = stateless.compute_loss_and_updates

    @property
    def metrics_variables(self) -> list[Variable]:
        """The variables of `metrics`, one metric after another."""
        return [variable for metric in self.metrics for variable in metric.variables]

    def compiled_loss(
        self, y: Any, y_pred: Any, sample_weight: Any = None, regularization_losses: Any = None
    ) -> Tensor:
        """Keras 2's way to compute the compiled loss in a step, which also logs it."""
        loss = self._sum_losses(y, y_pred, sample_weight, regularization_losses or [])
        self._compilation.loss_tracker.update_state(loss, len(tensors.leaves(y_pred)[0]))
        return loss

    @property
    def compiled_metrics(self) -> Any:
        """Keras 2's handle on the compiled metrics, with `update_state(y, y_pred)`."""
        return self._compilation.metrics

    @property
    def metrics(self) -> list[Any]:
        """The mean loss, the compiled metrics as one, and those that the model and layers hold."""
        compiled = self._compilation
        own = [compiled.loss_tracker, *compiled.aux.values()] if self.compiled else []
        return own + ([] if compiled.metrics.is_empty else [compiled.metrics]) + super().metrics

    def _logged_metrics(self) -> list[Any]:
        compiled = self._compilation.metrics
        return [m for each in self.metrics for m in (each.metrics if each is compiled else [each])]

    @property
    def metrics_names(self) -> list[str]:
        """The name of each figure that `evaluate` returns."""
        compiled = self._compilation
        if compiled.evaluated_names:
            return list(compiled.evaluated_names)
        groups = (m.names() if m is compiled.metrics else [m.name] for m in self.metrics)
        return list(dict.fromkeys(name for group in groups for name in group))

    def get_metrics_result(self) -> dict[str, Any]:
        """The current result of each metric, by name."""
        results = flatten_logs({metric.name: metric.result() for metric in self._every_metric()})
        return results if current_scope() else {k: to_host(v) for k, v in results.items()}

    def _every_metric(self) -> list[Any]:
        """`metrics`, and the compiled ones even if a subclass's `metrics` leaves them out."""
        compiled = self._compilation
        is_tracked = compiled.loss or type(self).train_step is _Stepping.train_step
        own = [compiled.loss_tracker] if self.compiled and is_tracked else []
        return tracking.unique([*own, compiled.metrics, *self.metrics])

    def reset_metrics(self) -> None:
        """Starts all metrics afresh."""
        with self._metrics_lock:
            for metric in tracking.unique([self._compilation.loss_tracker, *self._every_metric()]):
                metric.reset_state()

    @property
    def state(self) -> train_state.ModelState:
        """The weights and optimizer state as a Flax `TrainState`. Assign one to load it."""
        return vars(self)["state"] if "state" in vars(self) else train_state.state_of(self)

    @state.setter
    def state(self, state: Any) -> None:
        if registry.is_built_in(type(self)) or isinstance(state, train_state.TrainState):
            train_state.load_state(self, state)
        else:
            # A subclass written for Keras is free to use the name.
            vars(self)["state"] = state


class _Compilation:
    """What `compile` made. Being no container, it hides its metrics from an enclosing model."""

    def __init__(
        self,
        model: _Stepping,
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
    ) -> None:
        self.arguments = {
            "loss": loss,
            "loss_weights": loss_weights,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
        }
        self.loss = None if loss is None else CompiledLoss(loss, loss_weights)
        self.loss_tracker = _LossTracker()
        self.metrics = _CompiledMetrics(metrics, weighted_metrics, self.loss, model._outputs_of)
        self.evaluated_names: list[str] = []
        self.trainable_layers = [x for x in model._all_layers() if x.trainable and model.trainable]
        self.has_warned_of_freezing = self.has_unchecked_data = False
        self.class_weights = ClassWeightTable()
        self.loss_identity: identity.Identity = {}
        self.starting_rate: float | None = None
        self.objective: Any = None
        self.validation_objective: Any = None
        # The means of what the objectives return beside the loss, and the names last returned.
        self.aux: dict[str, Any] = {}
        self.latest_aux: set[str] = set()

    def set_objectives(self, objective: Any, validation_objective: Any) -> None:
        self.arguments |= {"objective": objective, "validation_objective": validation_objective}
        self.objective, self.validation_objective = objective, validation_objective or objective
