"""A model as the engine trains it."""

import contextlib
import dataclasses
from collections.abc import Iterator

from kerax.checkpoints.identity import Identity
from kerax.core.variable import Variable
from kerax.engine.executor import Executor
from kerax.layers import tree
from kerax.layers.module import write_back
from kerax.models import runners
from kerax.models.class_weights import ClassWeights
from kerax.models.figures import every_metric
from kerax.models.record import ModelLike
from kerax.optimizers.stored import averages_in
from kerax.support import errors
from kerax.support.locks import Lock


@dataclasses.dataclass(frozen=True)
class Trainee:
    model: ModelLike
    class_weights: ClassWeights = ()

    @property
    def metrics_lock(self) -> Lock:
        return self.model._kerax.metrics_lock

    def metric_variables(self) -> list[Variable]:
        return [variable for metric in every_metric(self.model) for variable in metric.variables]

    def training(self, nan_stops: bool) -> Executor:
        return runners.for_training(self.model, self.class_weights, nan_stops)

    def testing(self) -> Executor:
        return runners.for_testing(self.model)

    @contextlib.contextmanager
    def in_training(self) -> Iterator[None]:
        table = self.model._kerax.compilation.class_weights
        for average in averages_in(self.model):
            average.catch_up()
        with _as_compiled(self.model), table.holding(self.class_weights):
            try:
                yield
            except KeyboardInterrupt:
                self._note_weights()
                raise

    def _note_weights(self) -> None:
        for average in averages_in(self.model):
            average.note_weight()

    def after_training(self) -> None:
        write_back(self.model._kerax.structure.wrapped)

    def finalize_weights(self) -> None:
        optimizer = self.model.optimizer
        if optimizer is not None and optimizer.built:
            optimizer.finalize_variable_values(self.model.trainable_weights)
        self._note_weights()

    def identity(self) -> Identity:
        compiled = self.model._kerax.compilation
        found = compiled.loss_identity | {"other class weights": repr(sorted(self.class_weights))}
        if compiled.starting_rate is not None:
            found["another learning rate"] = f"{compiled.starting_rate:.6g}"
        return found


@contextlib.contextmanager
def _as_compiled(model: ModelLike) -> Iterator[None]:
    """Thaws a model that was frozen whole after `compile`, as a Keras 2 GAN does its critic."""
    compiled = model._kerax.compilation
    if model.trainable or not compiled.trainable_layers:
        yield
        return
    if not compiled.has_warned_of_freezing:
        compiled.has_warned_of_freezing = True
        errors.warn(
            f"Model '{model.name}' was frozen after it was compiled. It stays frozen inside other "
            "models, but trains on its own. To freeze it fully, compile it again."
        )
    try:
        for layer in compiled.trainable_layers:
            tree.set_own_trainable(layer, True)
        yield
    finally:
        model.trainable = False
