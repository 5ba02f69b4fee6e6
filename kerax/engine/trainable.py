"""What the engine needs of a model."""

from contextlib import AbstractContextManager
from typing import Protocol

from kerax.checkpoints.contents import Trained
from kerax.checkpoints.identity import Identity
from kerax.core.variable import Variable
from kerax.engine.executor import Executor
from kerax.support.locks import Lock


class Subject(Trained, Protocol):
    """The model itself, through its public names."""

    stop_training: bool
    stop_evaluating: bool


class Trainable(Protocol):
    @property
    def model(self) -> Subject: ...
    @property
    def metrics_lock(self) -> Lock: ...
    def metric_variables(self) -> list[Variable]: ...
    def training(self, nan_stops: bool) -> Executor: ...
    def testing(self) -> Executor: ...
    def identity(self) -> Identity: ...

    def in_training(self) -> AbstractContextManager[None]:
        """Surrounds all training steps."""

    def after_training(self) -> None:
        """Called whenever a run hands the model back."""

    def finalize_weights(self) -> None:
        """Called when a run has reached its end."""
