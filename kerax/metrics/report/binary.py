"""The report for two classes, with curves over every threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from kerax.metrics.report import display
from kerax.metrics.report.base import ratio
from kerax.metrics.report.classes import ClassificationReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import sparray


class BinaryReport(ClassificationReport):
    """A `ClassificationReport` that also rates the scores for class 1, at every threshold.

    It adds `roc_auc`, `average_precision`, and the `best_f1` of `scores >= best_threshold`.
    `roc_curve` and `precision_recall_curve` are triples in scikit-learn's layout.

    Args:
        confusion_matrix: The counts at the model's own threshold.
        labels: Whether each example is of class 1.
        scores: The model's output for each.
        weights: The weight of each.
        class_names: The names of the two classes.
    """

    def __init__(
        self,
        confusion_matrix: ArrayLike | sparray,
        labels: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        class_names: Sequence[object] | None = None,
    ) -> None:
        super().__init__(confusion_matrix, class_names)
        order = np.argsort(scores)[::-1]
        labels, scores, weights = labels[order].astype(bool), scores[order], weights[order]
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True)[: len(scores)])
        hits, alarms = (np.cumsum(weights * x, dtype="float64")[ends] for x in (labels, ~labels))
        cuts, positives, negatives = scores[ends], hits[-1:].sum(), alarms[-1:].sum()
        with np.errstate(invalid="ignore"):
            false_rate, true_rate = np.append(0, alarms) / negatives, np.append(0, hits) / positives
        precision = np.append(ratio(hits, hits + alarms)[::-1], 1)
        recall = np.append(hits[::-1] / positives if positives else np.ones(len(hits)), 0)
        self.roc_curve = false_rate, true_rate, np.concatenate([[np.inf], cuts])
        self.precision_recall_curve = precision, recall, cuts[::-1]
        self.roc_auc = self.average_precision = self.best_f1 = self.best_threshold = float("nan")
        self._best = 0
        if len(scores) and not np.isnan(scores).any():
            f1 = ratio(2 * hits, hits + alarms + positives)[::-1]
            self._best = int(f1.argmax())
            self.roc_auc = float(np.diff(false_rate) @ (true_rate[1:] + true_rate[:-1]) / 2)
            self.average_precision = float(np.diff(-recall) @ precision[:-1])
            self.best_f1, self.best_threshold = float(f1.max()), float(cuts[-1 - self._best])

    def _tables(self) -> list[display.Table]:
        figures = [f"{x:.4f}" for x in (self.roc_auc, self.average_precision, self.best_f1)]
        header = ["ROC AUC", "average precision", "best F1", "at threshold"]
        return [*super()._tables(), [header, [*figures, f"{self.best_threshold:.6g}"]]]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the confusion matrix and returns its axes. Without `ax`, both curves are beside."""
        if ax is None:
            ax, middle, right = display.new_axes(4.2, 3.6, 3)
            self.plot_roc(middle)
            self.plot_precision_recall(right)
        return self.plot_confusion_matrix(ax)

    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """Draws the ROC curve on `ax` or a new figure, and returns the axes."""
        ax = _unit_square(ax, "False positive rate", "True positive rate")
        ax.plot(*self.roc_curve[:2])
        ax.plot([0, 1], [0, 1], color="silver", linestyle=":")
        ax.set_title(f"ROC AUC {self.roc_auc:.4f}")
        return ax

    def plot_precision_recall(self, ax: Axes | None = None) -> Axes:
        """Draws precision against recall on `ax` or a new figure, and returns the axes."""
        ax, (precision, recall, _) = (
            _unit_square(ax, "Recall", "Precision"),
            self.precision_recall_curve,
        )
        (line,) = ax.plot(recall, precision, drawstyle="steps-post")
        best = f"Best F1 {self.best_f1:.4f} at {self.best_threshold:.6g}"
        ax.plot(recall[self._best], precision[self._best], "o", color=line.get_color(), label=best)
        ax.legend(loc="lower left", fontsize="small", handletextpad=0)
        ax.set_title(f"Average precision {self.average_precision:.4f}")
        return ax


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = ax or display.new_axes(4, 4)[0]
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax
