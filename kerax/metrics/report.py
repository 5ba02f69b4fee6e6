"""The classification report, and the metric that gathers its counts."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerax.core import checks
from kerax.core.tensors import Tensor
from kerax.losses import pairing
from kerax.metrics import reading
from kerax.metrics.base import _Recorded
from kerax.metrics.records import Sums, histogram

_COLUMNS = ("precision", "recall", "f1-score", "support")
_SUMMARIES = ("accuracy", "macro avg", "weighted avg")
_MOST_ANNOTATED_CLASSES = 20


def _ratio(top: Any, bottom: Any) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)


def _count(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.2f}"


class ClassificationReport:
    """Precision, recall, F1 and support for each class that occurs in labels or predictions.

    It is made from a confusion matrix with a row for each true class and a column for each
    predicted one. `classes` holds the numbers of those that occur, and `class_names` their names.
    """

    def __init__(self, confusion_matrix: Any, class_names: Sequence[Any] | None = None) -> None:
        matrix = np.asarray(confusion_matrix, "float64")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"confusion_matrix must be square, got shape {matrix.shape}.")
        names = [str(name) for name in (range(len(matrix)) if class_names is None else class_names)]
        is_distinct = len(set(names) - set(_SUMMARIES)) == len(names)
        if (
            isinstance(class_names, str | dict | set)
            or len(names) != len(matrix)
            or not is_distinct
        ):
            raise ValueError(
                f"class_names must list a different name for each of the {len(matrix)} classes, in "
                f"order, and none of {_SUMMARIES}; got {class_names!r}."
            )
        self.classes = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
        self.class_names = [names[index] for index in self.classes]
        matrix = matrix[np.ix_(self.classes, self.classes)]
        self.confusion_matrix = matrix.astype("int64") if (matrix % 1 == 0).all() else matrix
        hits, called, self.support = matrix.diagonal(), matrix.sum(0), self.confusion_matrix.sum(1)
        self.precision, self.recall = _ratio(hits, called), _ratio(hits, self.support)
        self.f1 = _ratio(2 * hits, called + self.support)
        self.accuracy = float(_ratio(hits.sum(), matrix.sum()))
        self.macro_average = self._average(np.ones(len(matrix)))
        self.weighted_average = self._average(self.support)

    def _average(self, weights: np.ndarray) -> dict[str, float]:
        scores = (
            _ratio(x @ weights, weights.sum()) for x in (self.precision, self.recall, self.f1)
        )
        return dict(zip(_COLUMNS, map(float, (*scores, self.support.sum())), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """The figures in the layout of scikit-learn's `classification_report(output_dict=True)`."""
        rows = np.stack([self.precision, self.recall, self.f1, self.support], 1).tolist()
        figures = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
        summaries = [self.accuracy, dict(self.macro_average), dict(self.weighted_average)]
        return dict(zip([*self.class_names, *_SUMMARIES], [*figures, *summaries], strict=True))

    def _cells(self) -> list[list[str]]:
        cells = [["", *_COLUMNS]]
        for name, row in self.to_dict().items():
            if name == "accuracy":
                cells.append([name, "", "", f"{row:.4f}", _count(self.support.sum())])
            else:
                cells.append(
                    [name, *(f"{row[c]:.4f}" for c in _COLUMNS[:3]), _count(row["support"])]
                )
        return cells

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["   ".join(map(str.rjust, row, widths)) for row in cells]
        return "\n".join([*lines[: -len(_SUMMARIES)], "", *lines[-len(_SUMMARIES) :]])

    def _repr_html_(self) -> str:
        header, *rows = [[html.escape(cell) for cell in row] for row in self._cells()]
        head = "".join(f"<th>{cell}</th>" for cell in header)
        body = "".join(
            f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
            for name, *cells in rows
        )
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

    def plot(self, ax: Any = None) -> Any:
        """Draws the confusion matrix, shaded by share of the true class, and returns the axes."""
        size = len(self.classes)
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError("plot needs matplotlib: pip install matplotlib") from error
            side = min(3.5 + 0.3 * size, 10)
            ax = pyplot.subplots(figsize=(side + 1, side), layout="constrained")[1]
        shares = _ratio(self.confusion_matrix, self.support[:, None])
        image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
        ticks = range(0, size, 1 + size // 41)
        names = [self.class_names[tick] for tick in ticks]
        is_long = max(map(len, names), default=0) > 3
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
        ax.set_xticks(ticks, names, parse_math=False, **slant)
        ax.set_yticks(ticks, names, parse_math=False)
        ax.set(xlabel="Predicted class", ylabel="True class", title=f"Accuracy {self.accuracy:.4f}")
        if size <= _MOST_ANNOTATED_CLASSES:
            for (row, column), count in np.ndenumerate(self.confusion_matrix):
                color = "white" if shares[row, column] > 0.5 else "black" if count else "silver"
                ax.text(column, row, _count(count), ha="center", va="center", color=color, size=9)
        return ax


class ConfusionCounts(_Recorded):
    """The confusion matrix of a classifier, from which `report` makes a `ClassificationReport`."""

    def __init__(self, name: str | None = "confusion_counts", dtype: Any = None) -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if pairing.is_structure(y_true) or pairing.is_structure(y_pred):
            raise ValueError(
                "The report needs one array of class labels and one output. For a model with "
                "several outputs, evaluate a Model that has only the classifier's."
            )
        y_pred = pairing.as_float(y_pred)
        if reading.has_one_unit(y_pred):
            counts = reading.one_unit_table(y_true, y_pred, sample_weight, soft_labels=False)
        else:
            true, chosen, weights = reading.decisions(y_true, y_pred, sample_weight, checks.require)
            classes = y_pred.shape[-1]
            counts = histogram(true * classes + chosen, weights, classes**2).reshape(classes, -1)
        self._merge(Sums.of(counts))

    def _figure(self, computed: Tensor) -> Tensor:
        return reading.one_unit_confusion(computed) if computed.shape == (2, 5) else computed

    def report(self, class_names: Sequence[Any] | None = None) -> ClassificationReport:
        if self._sums is None:
            raise ValueError(
                "There is nothing to report: no batch has been counted. Pass some data."
            )
        return ClassificationReport(self._figure(self._record.exact()), class_names)
