"""Evaluating with the optimizer's moving averages while training goes on without them."""

from kerax.callbacks.callback import Callback, Logs
from kerax.core.variable import Variable
from kerax.optimizers import Optimizer
from kerax.support.types import Tensor


class SwapEMAWeights(Callback):
    """Puts the averages of an optimizer with `use_ema=True` in place to evaluate and to predict.

    With `swap_on_epoch` they are also in place between epochs, for the callbacks that come after
    this one, such as `ModelCheckpoint`.
    """

    def __init__(self, swap_on_epoch: bool = False) -> None:
        self.swap_on_epoch = swap_on_epoch
        # The trained weights, while the averages stand in for them, and who put those there.
        self._trained: dict[Variable, Tensor] = {}
        self._swapped_for: str | None = None

    def _averaging(self) -> Optimizer:
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        if not getattr(optimizer, "use_ema", False):
            raise ValueError(
                "SwapEMAWeights needs an optimizer that keeps moving averages, but the model's has "
                "use_ema=False. Create it with use_ema=True."
            )
        return optimizer

    def _swap_in(self, occasion: str) -> None:
        optimizer, weights = self._averaging(), self.model.trainable_weights
        if self._swapped_for is None and optimizer.built:
            self._trained, self._swapped_for = {w: w.value for w in weights}, occasion
            optimizer.finalize_variable_values(weights)

    def _swap_out(self, occasion: str | None) -> None:
        if self._swapped_for == occasion:
            for weight, value in self._trained.items():
                weight.assign(value)
            self._trained, self._swapped_for = {}, None

    def _validated_weights(self) -> list[Tensor]:
        self._swap_in("copy")
        weights = self.model.get_weights()
        self._swap_out("copy")
        return weights

    def get_state(self) -> dict[str, list[Tensor]]:
        return {"trained": list(self._trained.values())} if self._trained else {}

    def set_state(self, state: dict[str, list[Tensor]]) -> None:
        self._trained = dict(zip(self.model.trainable_weights, state["trained"], strict=True))
        self._swapped_for = "epoch"

    def _close(self) -> None:
        self._swap_out(self._swapped_for)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._averaging()

    def on_train_end(self, logs: Logs = None) -> None:
        # `fit` ends on the averages.
        self._trained, self._swapped_for = {}, None

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._swap_out("epoch")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.swap_on_epoch:
            self._swap_in("epoch")

    def on_test_begin(self, logs: Logs = None) -> None:
        self._swap_in("test")

    def on_test_end(self, logs: Logs = None) -> None:
        self._swap_out("test")

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._swap_in("predict")

    def on_predict_end(self, logs: Logs = None) -> None:
        self._swap_out("predict")
