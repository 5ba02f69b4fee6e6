"""Precision, recall and F1 for each class or label, as a table and a plot."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from kerax.metrics.report import display
from kerax.metrics.report.base import Report, checked_names, ratio

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import sparray

_COLUMNS = ("precision", "recall", "f1-score", "support")
_MOST_ANNOTATED_CLASSES = 20
_MOST_PLOTTED_CLASSES = 1000


def _whole_if_possible(counts: np.ndarray) -> np.ndarray:
    return counts.astype("int64") if (counts % 1 == 0).all() else counts


def scores_of(hits: np.ndarray, called: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Precision, recall and F1, from the right predictions, all predictions and all labels."""
    return np.stack([ratio(hits, called), ratio(hits, actual), ratio(2 * hits, called + actual)])


class ClassificationReport(Report):
    """Precision, recall, F1 and support for each class that occurs in labels or predictions.

    `confusion_matrix`, dense or SciPy's sparse, has a row for each true class and a column for
    each predicted one, which `class_names` names. `classes` holds the numbers of those that occur.
    """

    _summary_names: tuple[str, ...] = ("accuracy", "macro avg", "weighted avg")
    _shown: tuple[str, ...] = _COLUMNS[:3]
    _axis_labels: ClassVar = {"xlabel": "Predicted class", "ylabel": "True class"}

    def __init__(
        self, confusion_matrix: ArrayLike | sparray, class_names: Sequence[object] | None = None
    ) -> None:
        from scipy import sparse

        if not sparse.issparse(confusion_matrix):
            confusion_matrix = np.asarray(confusion_matrix, "float64")
        if len(shape := np.shape(confusion_matrix)) != 2 or shape[0] != shape[1]:
            raise ValueError(f"confusion_matrix must be square, got shape {shape}.")
        pairs = sparse.csr_array(confusion_matrix, dtype="float64")
        self._name(np.flatnonzero(pairs.sum(0) + pairs.sum(1)), shape[0], class_names)
        pairs = self._pairs = pairs[self.classes][:, self.classes].tocoo()
        self._score(pairs.diagonal(), pairs.sum(0), pairs.sum(1))
        self.accuracy = float(ratio(pairs.diagonal().sum(), pairs.sum()))

    def _name(self, classes: np.ndarray, total: int, class_names: Sequence[object] | None) -> None:
        names = checked_names(class_names, total, "classes", self._summary_names)
        self.classes, self.class_names = classes, [names[index] for index in classes]

    def _score(self, hits: np.ndarray, called: np.ndarray, actual: np.ndarray) -> None:
        scores, self.support = scores_of(hits, called, actual), _whole_if_possible(actual)
        self.precision, self.recall, self.f1 = scores
        self.macro_average = self._row(ratio(scores.sum(1), len(actual)))
        self.weighted_average = self._row(ratio(scores @ actual, actual.sum()))

    def _row(self, scores: np.ndarray) -> dict[str, float]:
        return dict(zip(_COLUMNS, map(float, (*scores, self.support.sum())), strict=True))

    @functools.cached_property
    def confusion_matrix(self) -> np.ndarray:
        """A row for each true class of `classes`, and a column for each predicted one."""
        pairs = self._pairs.astype(_whole_if_possible(self._pairs.data).dtype)
        return np.asarray(pairs.toarray())

    def _summaries(self) -> list[float | dict[str, float]]:
        return [self.accuracy, self.macro_average, self.weighted_average]

    def to_dict(self) -> dict[str, Any]:
        """The figures in the layout of scikit-learn's `classification_report(output_dict=True)`."""
        rows = np.stack([self.precision, self.recall, self.f1, self.support], 1).tolist()
        figures = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
        names = [*self.class_names, *self._summary_names]
        return dict(zip(names, [*figures, *map(copy.copy, self._summaries())], strict=True))

    def _tables(self) -> list[display.Table]:
        table = [["", *self._shown, "support"]]
        for name, row in self.to_dict().items():
            if isinstance(row, float):
                row = {self._shown[-1]: row, "support": self.support.sum()}
            elif self._shown[0] not in row:
                continue
            figures = [f"{row[column]:.4f}" if column in row else "" for column in self._shown]
            table.append([name, *figures, display.count(row["support"])])
        table.insert(1 + len(self.classes), [])
        return [table]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the confusion matrix on `ax` or a new figure, and returns the axes."""
        return self.plot_confusion_matrix(ax)

    def plot_confusion_matrix(self, ax: Axes | None = None) -> Axes:
        """Draws the counts, shaded by share of the true class, on `ax` or a new figure."""
        size = len(self.classes)
        if not size:
            raise ValueError("There is nothing to plot: every row was ignored or had no weight.")
        rows = display.ticks(self.class_names)
        side = min(3.5 + 0.3 * size, 10) + 0.05 * max(map(len, rows[1]))
        ax = ax or display.new_axes(side + 1, side)[0]
        counts, shares, columns = self._plotted()
        extent = (-0.5, len(columns) - 0.5, size - 0.5, -0.5)
        aspect: Literal["equal", "auto"] = "equal" if len(columns) == size else "auto"
        image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, extent=extent, aspect=aspect)
        ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
        ticks, names = display.ticks(columns)
        is_long = max(map(len, names), default=0) > max(3, 20 // len(names))
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
        ax.set_xticks(ticks, names, minor=False, parse_math=False, **slant)
        ax.set_yticks(*rows, parse_math=False)
        ax.set(**self._axis_labels, title=f"Accuracy {self.accuracy:.4f}")
        if size <= _MOST_ANNOTATED_CLASSES:
            for (row, column), count in np.ndenumerate(counts):
                color = "white" if shares[row, column] > 0.5 else "black" if count else "silver"
                ax.text(
                    column, row, display.count(count), ha="center", va="center", color=color, size=9
                )
        return ax

    def _plotted(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Counts, shades and column names. Classes that would share a pixel share a cell."""
        size, pairs = len(self.classes), self._pairs
        bins, span = min(size, _MOST_PLOTTED_CLASSES), (0, size)
        counts = np.histogram2d(pairs.row, pairs.col, bins, (span, span), weights=pairs.data)[0]
        return counts, ratio(counts, counts.sum(1, keepdims=True)), self.class_names


class MultiLabelReport(ClassificationReport):
    """The report of an output with a yes or no for each label. Every label has a row.

    `confusion_matrix` is `[[TN, FP], [FN, TP]]` for each label, which `class_names` names.
    `row_means` is the mean over rows of their precision, recall, F1 and being wholly right.
    """

    _summary_names = ("micro avg", "macro avg", "weighted avg", "samples avg")
    _axis_labels: ClassVar = {"xlabel": "Outcome", "ylabel": "Label"}

    def __init__(
        self,
        confusion_matrix: np.ndarray,
        row_means: np.ndarray,
        class_names: Sequence[object] | None = None,
    ) -> None:
        self._name(np.arange(len(confusion_matrix)), len(confusion_matrix), class_names)
        self.confusion_matrix = _whole_if_possible(confusion_matrix)
        hits = confusion_matrix[:, 1, 1]
        counts = np.stack([hits, confusion_matrix[:, :, 1].sum(1), confusion_matrix[:, 1].sum(1)])
        self._score(*counts)
        self.micro_average = self._row(scores_of(*counts.sum(1)))
        self.samples_average, self.accuracy = self._row(row_means[:3]), float(row_means[3])

    def _summaries(self) -> list[float | dict[str, float]]:
        return [self.micro_average, self.macro_average, self.weighted_average, self.samples_average]

    def _plotted(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        counts = self.confusion_matrix
        shares = ratio(counts, counts.sum(2, keepdims=True))
        return counts.reshape(-1, 4), shares.reshape(-1, 4), ["TN", "FP", "FN", "TP"]
