"""Following one logged figure and knowing when it improves."""

import math
from collections.abc import Collection

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import split_name
from kerax.callbacks.runs import run_of
from kerax.support import errors

_HIGHER_IS_BETTER = (
    *("acc", "auc", "precision", "recall", "f1", "fbeta", "iou", "io_u", "dice", "r2", "score"),
    *("sensitivity", "specificity", "true_positives", "true_negatives", "cosine", "correlation"),
)
_LOWER_IS_BETTER = (
    *("loss", "err", "mse", "mae", "mape", "msle", "entropy", "hinge", "divergence", "kld"),
    *("poisson", "cosh", "false_positives", "false_negatives", "perplexity", "huber"),
)


class _Monitoring(Callback):
    """Keeps in `best` the best value so far of the figure called `monitor`. NaN is never best."""

    def __init__(self, monitor: str, mode: str, min_delta: float = 0.0) -> None:
        if not isinstance(monitor, str):
            raise TypeError(f"monitor must be one logged name, like 'val_loss', got {monitor!r}.")
        self.monitor, self.min_delta = monitor, abs(min_delta)
        self.mode = errors.one_of("mode", mode, ("auto", "min", "max"))
        self.best: float | None = None

    def get_monitor_value(self, logs: Logs) -> float | None:
        """The figure in `logs`, or None where it is not logged."""
        logs = logs or {}
        if self.monitor not in logs:
            if not self._awaits_validation(logs):
                self._warn_of_absence(logs)
            return None
        if (size := np.size(logs[self.monitor])) != 1:
            raise ValueError(
                f"monitor='{self.monitor}' has {size} values, so it cannot be ranked. Monitor a "
                "single figure, such as the metric with average='macro'."
            )
        return float(np.asarray(logs[self.monitor]).item())

    def _lacks_validation(self, logs: Collection[str]) -> bool:
        return self.monitor.startswith("val_") and not any(n.startswith("val_") for n in logs)

    def _awaits_validation(self, logs: Collection[str]) -> bool:
        """Whether this is an epoch between two validations."""
        run = run_of(self.model)
        return bool(run and run.awaits_validation) and self._lacks_validation(logs)

    def _warn_of_absence(self, logs: Collection[str]) -> None:
        if self._lacks_validation(logs):
            errors.warn(
                f"monitor='{self.monitor}' is not logged, as validation figures come only at the "
                f"end of an epoch and with validation_data. These are logged: {', '.join(logs)}."
            )
        else:
            errors.warn(str(errors.unknown_name("monitor", self.monitor, logs)))

    def _direction(self) -> str:
        if self.mode != "auto":
            return self.mode
        name = split_name(self.monitor, self.params)[1]
        compiled = self.model.compiled_metrics
        groups = (each.metrics if each is compiled else [each] for each in self.model.metrics)
        kinds = [type(m).__name__ for group in groups for m in group if m.name == name]
        for text in (name.lower(), *map(str.lower, kinds)):
            if text.endswith("loss"):
                return "min"
            if any(word in text for word in _HIGHER_IS_BETTER):
                return "max"
            if text == "ce" or any(word in text for word in _LOWER_IS_BETTER):
                return "min"
        raise ValueError(
            f"mode='auto' cannot tell whether monitor='{self.monitor}' should rise or fall. "
            "Pass mode='min' or mode='max'."
        )

    def _beats(self, value: float, reference: float | None) -> bool:
        sign = 1 if self._direction() == "max" else -1
        if reference is None:
            return not math.isnan(value)
        return sign * (value - reference) > self.min_delta

    def _improves(self, value: float) -> bool:
        """Whether `value` is the new best, which it then becomes."""
        improved = self._beats(value, self.best)
        self.best = value if improved else self.best
        return improved
