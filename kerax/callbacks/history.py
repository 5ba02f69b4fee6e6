"""The record that `fit` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import split_name
from kerax.support import errors


class History(Callback):
    """`history` maps each logged name to its value in each epoch, and `epoch` numbers these."""

    _remembered = ("history", "epoch", "_epochs_of")

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: list[int] = []
        # Validation may leave epochs out.
        self._epochs_of: dict[str, list[int]] = {}

    def on_train_begin(self, logs: Logs = None) -> None:
        self._start_afresh()
        self.model.history = self

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)

    def plot(self, names: str | Sequence[str] | None = None) -> Any:
        """Draws a panel for each of `names`, with its validation curves, and returns the figure."""
        drawable = [
            split_name(name, self.params)[1]
            for name, values in self.history.items()
            if name != "step" and np.asarray(values[:1]).dtype.kind in "biuf"
        ]
        names = drawable if names is None else [names] if isinstance(names, str) else names
        figures = (split_name(name, self.params)[1] for name in names)
        panels = {errors.one_of("name", figure, drawable): None for figure in figures}
        if not panels:
            raise ValueError("There is nothing to plot. Train for at least one epoch.")
        pyplot = errors.import_extra("matplotlib.pyplot", "plot")
        rows = -(-len(panels) // 3)
        columns = -(-len(panels) // rows)
        figure = pyplot.figure(figsize=(4.2 * columns, 3.2 * rows), layout="constrained")
        for index, name in enumerate(sorted(panels, key=lambda name: name != "loss"), 1):
            self._draw(figure.add_subplot(rows, columns, index), name)
        if "inline" in pyplot.get_backend():
            # A notebook would show it as the cell's result, and again as an open figure.
            figure._repr_mimebundle_ = lambda **options: pyplot.close(figure)
        return figure

    def _draw(self, axes: Any, name: str) -> None:
        steps = dict(
            zip(self._epochs_of.get("step", ()), self.history.get("step", ()), strict=False)
        )
        curves = {}
        sets = [None, *(self.params or {}).get("validation_sets", ()), ""]
        for key, values in self.history.items():
            set_name, figure = split_name(key, self.params)
            if figure == name and values:
                label = "training" if set_name is None else f"validation {set_name}".strip()
                color = f"C{sets.index(set_name)}"
                epochs: Sequence[int] = self._epochs_of.get(key, ())
                epochs = epochs if len(epochs) == len(values) else range(len(values))
                x = [steps.get(epoch, epoch + 1) for epoch in epochs]
                marker = "." if len(x) <= 40 else ""
                y = np.reshape(values, (len(x), -1))
                curves[label] = axes.plot(x, y, marker=marker, color=color)[0]
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("Step" if steps else "Epoch")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=6)
        axes.grid(alpha=0.3)
        if curves.keys() - {"training"}:
            for text in axes.legend(curves.values(), curves).get_texts():
                text.set_parse_math(False)
