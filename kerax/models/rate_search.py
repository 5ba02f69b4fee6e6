"""The losses at rising learning rates, with the rate that they suggest and their plot."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from kerax.support import errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The width of the smoothing, in powers of ten of the rate.
_WIDTH = 0.2
# A fall counts if it is this many times the noise that is left after smoothing.
_CLEAR = 5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LearningRateSearch:
    """The training `losses` at each of the `rates`, up to where training diverged."""

    rates: np.ndarray
    losses: np.ndarray

    def _kernel(self) -> np.ndarray:
        powers = np.log10(self.rates)
        weights = np.exp(-0.5 * ((powers[:, None] - powers) / _WIDTH) ** 2)
        return weights / weights.sum(1, keepdims=True)

    @property
    def smoothed(self) -> np.ndarray:
        """Each loss averaged with its neighbours on both sides, so that the curve does not lag."""
        start = np.median(self.losses[:10])
        # One explosion would otherwise lift the whole valley before it.
        return self._kernel() @ np.minimum(
            self.losses, start + abs(start) + np.ptp(self.losses[:10])
        )

    @property
    def suggestion(self) -> float | None:
        """The rate at which the loss was half way down to its lowest, or None if it never fell."""
        curve = self.smoothed
        if (lowest := int(curve.argmin())) < 2:
            return None
        fall = np.median(curve[: lowest // 2]) - curve[lowest]
        # The median size of a difference of two normal draws is 0.95 of their deviation.
        noise = np.median(abs(np.diff(self.losses[: lowest + 1]))) / 0.95
        if fall <= _CLEAR * noise * np.linalg.norm(self._kernel()[lowest // 2]):
            return None
        # The best cut between higher and lower losses. A slope or a crossing would follow noise.
        above = curve[: lowest + 1] - (curve[lowest] + fall / 2)
        return float(self.rates[above.cumsum().argmax()])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the loss against the rate on `ax`, by default new axes, and returns those."""
        if ax is None:
            pyplot = errors.import_extra("matplotlib.pyplot", "plot")
            ax = pyplot.subplots(figsize=(6, 3.8), layout="constrained")[1]
        curve, rate = self.smoothed, self.suggestion
        ax.plot(self.rates, self.losses, ".", color="C0", alpha=0.35, label="each step")
        ax.plot(self.rates, curve, color="C0", label="smoothed")
        if rate is not None:
            ax.axvline(rate, color="C1", linestyle="--", label=f"suggested: {rate:.2g}")
        low, start = self.losses.min(), self.losses[:10].max()
        if room := start - low:
            ax.set_ylim(low - 0.05 * room, start + 0.3 * room)
        ax.set(xscale="log", xlabel="Learning rate", ylabel="Training loss")
        ax.grid(alpha=0.3)
        ax.legend(loc="lower left")
        return ax

    def __repr__(self) -> str:
        rate = self.suggestion
        return (
            f"<LearningRateSearch of {len(self.rates)} rates from {self.rates[0]:.2g} to "
            f"{self.rates[-1]:.2g}: {f'suggests {rate:.2g}' if rate else 'the loss never fell'}>"
        )
