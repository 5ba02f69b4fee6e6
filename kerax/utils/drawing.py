"""Laying a diagram out in ranks and painting it with Matplotlib, so that Graphviz is not needed."""

from __future__ import annotations

import collections
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from kerax.support import errors
from kerax.utils.diagram import INK, Box, Diagram

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties

# A box, or where the arrow between two boxes passes a rank.
_Place = Box | tuple[Box, Box, int]

# Lengths are in points, and y grows downwards.
_FONT, _LINE, _PADDING, _BESIDE, _BETWEEN_RANKS = 9, 12, 7, 16, 24
_MOST_PIXELS = 30_000


def paint(diagram: Diagram, rankdir: str, splines: str, dpi: float) -> Figure:
    """A figure that pyplot does not know of, so that a script's own plots are left alone."""
    figure_class = errors.import_extra("matplotlib.figure", "plot").Figure
    layout = _Layout(diagram, rankdir)
    width, height = layout.size + 2 * _PADDING
    dpi = min(dpi, 72 * _MOST_PIXELS / max(width, height))
    figure = figure_class((width / 72, height / 72), dpi, layout="none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    layout.paint(axes, np.array([width, height]) / 2, splines)
    return figure


def _font(is_title: bool) -> FontProperties:
    from matplotlib.font_manager import FontProperties

    return FontProperties(family="DejaVu Sans", weight="bold" if is_title else "normal", size=_FONT)


class _Layout:
    """Positions are (across a rank, along the flow) until `_on_page` turns them."""

    def __init__(self, diagram: Diagram, rankdir: str) -> None:
        self.rankdir, self.boxes = rankdir, diagram.boxes
        self.inner = {box: _Layout(box.inner, rankdir) for box in self.boxes if box.inner}
        self.sizes: dict[_Place, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        self.sizes.update({box: self._turned(self._measure(box)) for box in self.boxes})
        self.ranks: list[list[_Place]] = [[] for _ in range(max(b.rank for b in self.boxes) + 1)]
        for box in self.boxes:
            self.ranks[box.rank].append(box)
        # An arrow takes a place of no size in each rank that it passes.
        self.routes: list[list[_Place]] = []
        for start, end in diagram.arrows:
            places = [(start, end, rank) for rank in range(start.rank + 1, end.rank)]
            for place in places:
                self.ranks[place[2]].append(place)
            self.routes.append([start, *places, end])
        self.before, self.after = collections.defaultdict(list), collections.defaultdict(list)
        for first, second in (pair for route in self.routes for pair in itertools.pairwise(route)):
            self.before[second].append(first)
            self.after[first].append(second)
        self.across = self._spread()
        self.depths = np.array([max(self.sizes[x][1] for x in rank) for rank in self.ranks])
        ends = np.cumsum(self.depths + _BETWEEN_RANKS) - _BETWEEN_RANKS
        self.along = ends - self.depths / 2 - ends[-1] / 2
        sides = [c + s * self.sizes[x][0] / 2 for x, c in self.across.items() for s in (-1, 1)]
        self.across = {x: c - (min(sides) + max(sides)) / 2 for x, c in self.across.items()}
        self.size = self._turned(np.array([np.ptp(sides), ends[-1]]))

    def _turned(self, pair: np.ndarray) -> np.ndarray:
        return pair[::-1] if self.rankdir in ("LR", "RL") else pair

    def _on_page(self, across: float, along: float) -> np.ndarray:
        return self._turned(np.array([across, -along if self.rankdir in ("BT", "RL") else along]))

    def _measure(self, box: Box) -> np.ndarray:
        from matplotlib.textpath import text_to_path

        measure = text_to_path.get_text_width_height_descent
        lines = [box.title, *box.lines]
        width = max(measure(line, _font(row == 0), False)[0] for row, line in enumerate(lines))
        wide, tall = self.inner[box].size + _PADDING if box.inner else (0, 0)
        return np.array([max(width + _PADDING, wide, 60), _LINE * len(lines) + tall]) + 2 * _PADDING

    def _spread(self) -> dict[_Place, float]:
        """Sweeps down and up, and moves each place as near to its neighbours as there is room."""
        from scipy.optimize import isotonic_regression

        across = {place: 0.0 for rank in self.ranks for place in rank}
        down, up = (self.ranks, self.before), (self.ranks[::-1], self.after)
        for ranks, neighbours in (down, up, down, up, down):
            for rank in ranks:
                wish = {x: np.mean([across[n] for n in neighbours[x] or [x]]) for x in rank}
                rank.sort(key=lambda x: round(wish[x], 3))
                widths = np.array([self.sizes[x][0] + _BESIDE for x in rank])
                packed = np.cumsum(widths) - widths / 2
                # A passing arrow holds its line more firmly than a box does.
                firmness = [
                    1 if isinstance(x, Box) or isinstance(neighbours[x][0], Box) else 1e6
                    for x in rank
                ]
                shifts = isotonic_regression([wish[x] for x in rank] - packed, weights=firmness).x
                across.update(zip(rank, packed + shifts, strict=True))
        return across

    def paint(self, axes: Axes, centre: np.ndarray, splines: str) -> None:
        from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
        from matplotlib.path import Path

        pen: dict[str, Any] = {"edgecolor": INK, "linewidth": 0.8}
        for box in self.boxes:
            x, y = centre + self._on_page(self.across[box], self.along[box.rank])
            wide, tall = self._turned(self.sizes[box])
            corner, style = (x - wide / 2, y - tall / 2), "round,pad=0,rounding_size=5"
            axes.add_artist(FancyBboxPatch(corner, wide, tall, style, facecolor=box.fill, **pen))
            for row, line in enumerate([box.title, *box.lines]):
                baseline = corner[1] + _PADDING + _LINE * row + _FONT
                font: dict[str, Any] = {
                    "font": _font(row == 0),
                    "parse_math": False,
                    "usetex": False,
                }
                axes.text(x, baseline, line, ha="center", color=INK, **font)
            if box.inner:
                below_text = y + _LINE * (1 + len(box.lines)) / 2
                self.inner[box].paint(axes, np.array([x, below_text]), splines)
        bend = Path.CURVE4 if splines in ("curved", "spline") else Path.LINETO
        for route in self.routes:
            points = [centre + self._on_page(*point) for point in self._trace(route, splines)]
            codes = [Path.MOVETO, *[Path.LINETO, bend, bend, bend] * (len(route) - 1), Path.LINETO]
            path = Path(points, codes)
            arrow = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=8, fc=INK, **pen)
            axes.add_artist(arrow)

    def _port(self, place: _Place, other: _Place, neighbours: list[_Place]) -> float:
        """Arrows meet a box side by side, and run straight where they can."""
        room, straight = self.sizes[place][0] / 2, self.across[other] - self.across[place]
        if len(neighbours) > 1 and not isinstance(other, Box) and abs(straight) < room - _PADDING:
            return self.across[other]
        position = sorted(neighbours, key=self.across.__getitem__).index(other)
        return self.across[place] + room * (2 * (position + 1) / (len(neighbours) + 1) - 1)

    def _trace(self, route: list[_Place], splines: str) -> list[tuple[float, float]]:
        start, end = route[0], route[-1]
        assert isinstance(start, Box) and isinstance(end, Box)
        points = []
        for rank, (first, second) in enumerate(itertools.pairwise(route), start.rank):
            leaves = self._port(first, second, self.after[first])
            arrives = self._port(second, first, self.before[second])
            if abs(leaves - self.across[second]) < self.sizes[second][0] / 2 - _PADDING:
                arrives = leaves
            top = self.along[rank] + self.depths[rank] / 2
            # Arrows that run the same way across one gap turn at different heights.
            lead = (leaves - arrives) / (abs(leaves - arrives) + 100) * np.tanh(leaves / 200)
            turn, bottom = top + _BETWEEN_RANKS * (0.35 + lead / 4), top + _BETWEEN_RANKS - 7
            turns = (top, bottom) if splines in ("line", "polyline") else (turn, turn)
            points += [(leaves, top), (leaves, turns[0]), (arrives, turns[1]), (arrives, bottom)]
        first_edge = self.along[start.rank] + self.sizes[start][1] / 2
        last_edge = self.along[end.rank] - self.sizes[end][1] / 2
        return [(points[0][0], first_edge), *points, (points[-1][0], last_edge)]
