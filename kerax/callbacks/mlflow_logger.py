"""Logging to an MLflow run."""

import re
import time
from collections.abc import Mapping

from kerax.callbacks.callback import Logs
from kerax.callbacks.interval import _BatchCounting, batches_between
from kerax.callbacks.logs import curves_of, is_first_process, pop_step
from kerax.support import errors


class MLflowLogger(_BatchCounting):
    """Logs each epoch's figures and the optimizer's settings to a `run`, by default the active one.

    `run` is an MLflow run or its id. With `update_freq` as "batch" or a number of batches, the
    running figures are logged too, under `batch_` names.
    """

    _remembered = ("_batches_seen",)

    def __init__(self, run: object = None, update_freq: int | str = "epoch") -> None:
        self._mlflow = errors.import_extra("mlflow", "mlflow")
        self._given_id = getattr(getattr(run, "info", None), "run_id", run)
        if not isinstance(self._given_id, str | None):
            raise TypeError(f"run must be an MLflow run, its id or None, got {run!r}.")
        self.run, self.update_freq = run, update_freq
        self._every = batches_between("update_freq", 1 if update_freq == "batch" else update_freq)

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        if not is_first_process():
            return
        if not (self._given_id or self._mlflow.active_run()):
            raise ValueError(
                "MLflow has no active run to log to. Train inside `with mlflow.start_run():`, or "
                "pass run."
            )
        self._run_id = self._given_id or self._mlflow.active_run().info.run_id
        self._client = self._mlflow.MlflowClient()
        # MLflow refuses to change a parameter, as a second fit with another rate would.
        logged = self._client.get_run(self._run_id).data.params
        settings = {f"optimizer_{name}": str(x) for name, x in self._optimizer_settings().items()}
        new = [self._mlflow.entities.Param(k, x) for k, x in settings.items() if k not in logged]
        self._client.log_batch(self._run_id, params=new)

    def _optimizer_settings(self) -> Mapping[str, object]:
        if (optimizer := self.model.optimizer) is None:
            return {}
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        try:
            return {name: x for name, x in optimizer.get_config().items() if x is not None}
        except (NotImplementedError, TypeError, ValueError):  # An Optax transformation has none.
            return {"name": optimizer.name}

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if self._is_due_after(batch):
            self._log({f"batch_{name}": x for name, x in (logs or {}).items()}, self._batches_seen)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        figures = dict(logs or {})
        self._log(figures, pop_step(figures, epoch))

    def _log(self, figures: Mapping[str, object], step: int) -> None:
        if is_first_process():
            now, metric = int(time.time() * 1000), self._mlflow.entities.Metric
            points = [
                # MLflow takes no other characters in a name.
                metric(re.sub(r"[^\w .\-/]", "_", name), value, now, step)
                for name, value in curves_of(figures).items()
            ]
            self._client.log_batch(self._run_id, metrics=points)
