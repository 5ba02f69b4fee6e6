"""IoU and Dice for each class of a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kerax.metrics.report import display
from kerax.metrics.report.base import ratio
from kerax.metrics.report.classes import ClassificationReport, MultiLabelReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def iou_of(hits: np.ndarray, called: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return ratio(hits, called + actual - hits)


class SegmentationReport(ClassificationReport):
    """A `ClassificationReport` of pixels, with `iou` and `dice` for each class.

    `mean_iou` and `mean_dice` are their plain means. `confusion_matrix` and `class_names` are as
    there.
    """

    _shown = ("iou", "dice", "precision", "recall")

    def _score(self, hits: np.ndarray, called: np.ndarray, actual: np.ndarray) -> None:
        super()._score(hits, called, actual)
        self.iou, self.dice = iou_of(hits, called, actual), self.f1
        self.mean_iou = float(ratio(self.iou.sum(), len(hits)))
        self.mean_dice = self.macro_average["f1-score"]
        self._average_ious = {
            "macro avg": self.mean_iou,
            "weighted avg": float(ratio(self.iou @ actual, actual.sum())),
            "micro avg": float(iou_of(hits.sum(), called.sum(), actual.sum())),
        }

    def to_dict(self) -> dict[str, Any]:
        """The figures of `ClassificationReport.to_dict`, with "iou" and "dice" in their rows."""
        figures = super().to_dict()
        ious = self._average_ious | dict(zip(self.class_names, self.iou.tolist(), strict=True))
        for name in ious.keys() & figures.keys():
            figures[name] |= {"iou": ious[name], "dice": figures[name]["f1-score"]}
        return figures

    def _tables(self) -> list[display.Table]:
        (table,) = super()._tables()
        return [[["", "IoU", "Dice", *table[0][3:]], *table[1:]]]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws each class's IoU and Dice on `ax` or a new figure, and returns the axes."""
        places = np.arange(len(self.classes))
        ax = ax or display.new_axes(6, min(1.8 + 0.35 * len(places), 10))[0]
        ax.barh(places - 0.2, self.iou, 0.4, label=f"IoU, mean {self.mean_iou:.4f}")
        ax.barh(places + 0.2, self.dice, 0.4, label=f"Dice, mean {self.mean_dice:.4f}")
        ax.set_yticks(*display.ticks(self.class_names), parse_math=False)
        ax.set(xlim=(0, 1), ylim=(len(places) - 0.4, -0.6), axisbelow=True)
        ax.grid(axis="x", color="gainsboro")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return ax


class LayeredSegmentationReport(SegmentationReport, MultiLabelReport):
    """The same for a mask of its own for each class, so that classes may overlap."""
