"""Following one logged figure and knowing when it improves."""

import math
from typing import Any

import numpy as np

from kerax.callbacks.callback import Logs
from kerax.core import errors

_HIGHER_IS_BETTER = (
    *("acc", "auc", "precision", "recall", "f1", "fbeta", "iou", "io_u", "dice", "r2", "score"),
    *("sensitivity", "specificity", "true_positives", "true_negatives", "cosine", "correlation"),
)
_LOWER_IS_BETTER = (
    *("loss", "err", "mse", "mae", "mape", "msle", "entropy", "ce", "hinge", "divergence", "kld"),
    *("poisson", "cosh", "false_positives", "false_negatives", "perplexity", "huber"),
)


class Monitor:
    """The best value so far of the figure called `name`. NaN is never best."""

    def __init__(self, name: str, mode: str, min_delta: float = 0.0) -> None:
        self.name, self.min_delta = name, abs(min_delta)
        self._mode = errors.one_of("mode", mode, ("auto", "min", "max"))
        self.best: float | None = None

    def read(self, logs: Logs, model: Any) -> float | None:
        """The figure, or None in an epoch that has no validation."""
        logs = logs or {}
        if self.name not in logs:
            is_validated = bool(model._fit and model._fit.validation)
            lacks_validation = not any(name.startswith("val_") for name in logs)
            if self.name.startswith("val_") and self.name[4:] in logs and lacks_validation:
                if not is_validated:
                    errors.warn(
                        f"monitor='{self.name}' is not logged, because fit has no validation "
                        f"data. Pass some, or monitor one of: {', '.join(logs)}."
                    )
                return None
            errors.warn(str(errors.unknown_name("monitor", self.name, logs)))
            return None
        if np.size(logs[self.name]) != 1:
            raise ValueError(
                f"monitor='{self.name}' has {np.size(logs[self.name])} values, so it cannot be "
                "ranked. Monitor a single figure, such as the metric with average='macro'."
            )
        if self._mode == "auto":
            self._mode = self._guess_mode(model)
        return float(np.asarray(logs[self.name]).item())

    def _guess_mode(self, model: Any) -> str:
        name = self.name.removeprefix("val_")
        kinds = [type(m).__name__ for m in model._logged_metrics() if m.name == name]
        for text in (name.lower(), *map(str.lower, kinds)):
            if text.endswith("loss"):
                return "min"
            if any(word in text for word in _HIGHER_IS_BETTER):
                return "max"
            if any(word in text for word in _LOWER_IS_BETTER if word != "ce" or text == "ce"):
                return "min"
        raise ValueError(
            f"mode='auto' cannot tell whether monitor='{self.name}' should rise or fall. "
            "Pass mode='min' or mode='max'."
        )

    def beats(self, value: float, reference: float | None) -> bool:
        if math.isnan(value) or reference is None:
            return not math.isnan(value)
        gain = value - reference if self._mode == "max" else reference - value
        return gain > self.min_delta

    def improves(self, value: float) -> bool:
        """Whether `value` is the new best, which it then becomes."""
        improved = self.beats(value, self.best)
        self.best = value if improved else self.best
        return improved
