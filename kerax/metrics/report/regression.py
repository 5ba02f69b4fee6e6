"""MAE, RMSE and R² for each target, and a plot of residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kerax.metrics.report import display
from kerax.metrics.report.base import Report, checked_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURES = ("mae", "rmse", "r2", "support")
_MOST_LISTED_TARGETS, _MOST_PANELS = 50, 9


class RegressionReport(Report):
    """`mae`, `rmse` and `r2` as plain means over the targets, and each target's in `by_target`.

    Args:
        figures: A row for each target, of its MAE, RMSE, R² and total weight.
        points: The "target", "predicted" value and "residual" of the values to plot.
        class_names: The names of the targets.
    """

    def __init__(
        self,
        figures: np.ndarray,
        points: Mapping[str, np.ndarray],
        class_names: Sequence[object] | None = None,
    ) -> None:
        names = checked_names(class_names, len(figures), "targets", ("average",))
        rows = (dict(zip(_FIGURES, row, strict=True)) for row in figures.tolist())
        self.by_target = dict(zip(names, rows, strict=True))
        counted = figures[figures[:, 3] != 0]
        means = (counted if len(counted) else figures).mean(0)
        self.mae, self.rmse, self.r2, self.support = map(float, means)
        self._points, self._has_names = points, class_names is not None or len(names) > 1

    def to_dict(self) -> dict[str, Any]:
        """The means "mae", "rmse", "r2" and "support", and each target's under "by_target"."""
        by_target = {name: dict(row) for name, row in self.by_target.items()}
        return {name: getattr(self, name) for name in _FIGURES} | {"by_target": by_target}

    def _tables(self) -> list[display.Table]:
        def cells(name: str, row: Mapping[str, float]) -> list[str]:
            figures = (display.number(row[figure]) for figure in _FIGURES[:3])
            return [name, *figures, display.count(row["support"])]

        header, total = ["", "MAE", "RMSE", "R2", "support"], len(self.by_target)
        if total > _MOST_LISTED_TARGETS:
            return [[header, cells(f"average of {total} targets", self.to_dict())]]
        table = [header, *(cells(*each) for each in self.by_target.items())]
        if total > 1:
            table += [[], cells("average", self.to_dict())]
        return [table if self._has_names else [row[1:] for row in table]]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws residuals against predictions, and returns the first axes.

        Up to nine targets get a panel each. More of them, or any on a given `ax`, share one.
        """
        names = list(self.by_target)
        if ax is not None or not 1 < len(names) <= _MOST_PANELS:
            title = f"{len(names)} targets" if len(names) > 1 else names[0] * self._has_names
            return self._scatter(
                ax or display.new_axes(5.5, 4)[0], slice(None), title, self.to_dict()
            )
        panels = display.new_axes(4.2, 3.4, len(names))
        for index, (panel, name) in enumerate(zip(panels, names, strict=True)):
            self._scatter(panel, self._points["target"] == index, name, self.by_target[name])
        return panels[0]

    def _scatter(
        self, ax: Axes, chosen: np.ndarray | slice, name: str, figures: Mapping[str, float]
    ) -> Axes:
        predicted, residual = (self._points[column][chosen] for column in ("predicted", "residual"))
        ax.scatter(predicted, residual, 12, alpha=0.8 if len(residual) < 500 else 0.3, linewidths=0)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.locator_params(axis="x", nbins=5)
        summary = f"RMSE {display.number(figures['rmse'])}, R² {figures['r2']:.4f}"
        ax.set_title(f"{display.shortened(name)}\n{summary}".strip(), parse_math=False)
        ax.set(xlabel="Predicted", ylabel="Residual (true - predicted)")
        return ax
