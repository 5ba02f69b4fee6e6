"""The sums behind a report, which the host keeps in float64.

On the device they would need a place for every pair of classes, and could not grow with the rows.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np
from scipy import sparse

from kerax.metrics import reading
from kerax.metrics.report.base import MOST_EXAMPLES, Report, checked_names, ratio
from kerax.metrics.report.binary import BinaryReport
from kerax.metrics.report.classes import ClassificationReport, MultiLabelReport, scores_of
from kerax.metrics.report.outcomes import FITS, Outcomes
from kerax.metrics.report.regression import RegressionReport
from kerax.metrics.report.segmentation import LayeredSegmentationReport, SegmentationReport, iou_of

_VALUES_AT_ONCE, _PLOTTED_POINTS = 2**17, 5000

Columns: TypeAlias = dict[str, np.ndarray]
Names: TypeAlias = Sequence[object] | None


class _Highest:
    """The `count` entries of highest key so far. NaN is highest, and of equals the earliest."""

    def __init__(self, count: int) -> None:
        self._count, self._keys = count, np.zeros(0)
        self.columns: Columns = {}

    def add(self, keys: np.ndarray, counted: np.ndarray, columns: Columns) -> None:
        keys = np.where(np.isnan(keys), np.inf, keys)
        if len(self._keys) == self._count:
            counted = counted & (keys > self._keys[-1])
        keys = np.concatenate([self._keys, keys[counted]])
        kept = np.argsort(-keys, kind="stable")[: self._count]
        self._keys = keys[kept]
        self.columns = {
            name: np.concatenate([self.columns.get(name, new[:0]), new[counted]])[kept]
            for name, new in columns.items()
        }


def _by_row(array: jax.Array | np.ndarray | None, *last: int) -> np.ndarray:
    """Rows, then positions, then the axes `last`."""
    array = np.asarray(array)
    return array.reshape(len(array), -1, *last)


def _row_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio((np.where(weights == 0, 0, values) * weights).sum(1), weights.sum(1))


def _lacking_overlap(hits: np.ndarray, called: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """For each row, one minus the mean IoU of the classes that it has or was given."""
    return _row_means(1 - iou_of(hits, called, actual), 1.0 * (called + actual != 0))


class _Sums:
    """One reading of all the batches."""

    def __init__(self, first: Outcomes) -> None:
        self.units, self.is_mask = first.units, first.is_mask
        self.misfit: float | None = None
        self.unreadable: float | None = None
        self.worst = _Highest(MOST_EXAMPLES)

    def add(self, found: Outcomes, weights: np.ndarray) -> Columns:
        """Takes in some rows, and returns the "error" of each, after what else is to be listed."""
        raise NotImplementedError

    def report(self, names: Names) -> Report:
        raise NotImplementedError

    def examples(self, names: Names) -> Columns:
        return self.worst.columns


class _Classes(_Sums):
    """Keeps only the pairs of classes that occur, and for two classes each example's score."""

    def __init__(self, first: Outcomes) -> None:
        super().__init__(first)
        self._pairs = sparse.csr_array((self.units, self.units))
        self._scored: list[list[np.ndarray]] = []

    def add(self, found: Outcomes, weights: np.ndarray) -> Columns:
        true, chosen = (_by_row(x).astype("int32") for x in (found.true, found.predicted))
        counted = weights != 0
        places = true[counted], chosen[counted]
        self._pairs += sparse.csr_array((weights[counted], places), self._pairs.shape)
        wrong = {"wrong": (counted & (true != chosen)).sum(1)}
        if self.is_mask:
            rows, kept = np.nonzero(counted)[0] * self.units, weights[counted]
            cells = [(places[0], kept * np.equal(*places)), (places[1], kept), (places[0], kept)]
            sums = (np.bincount(rows + ids, w, len(true) * self.units) for ids, w in cells)
            return wrong | {"error": _lacking_overlap(*(x.reshape(len(true), -1) for x in sums))}
        if found.scores is not None:
            scored = found.true == 1, found.scores, found.weights
            self._scored.append([_by_row(x)[counted] for x in scored])
        listed = {"true": true[:, 0], "predicted": chosen[:, 0]} if found.true.ndim == 1 else wrong
        return listed | {"error": _row_means(_by_row(found.errors), weights)}

    def report(self, names: Names) -> Report:
        if self._scored:
            labels, scores, weights = map(np.concatenate, zip(*self._scored, strict=True))
            return BinaryReport(self._pairs, labels, scores, weights, names)
        return (SegmentationReport if self.is_mask else ClassificationReport)(self._pairs, names)

    def examples(self, names: Names) -> Columns:
        columns = self.worst.columns
        if names is None or "true" not in columns:
            return columns
        listed = np.array(checked_names(names, self.units, "classes", ()), object)
        return columns | {name: listed[columns[name]] for name in ("true", "predicted")}


class _Labels(_Sums):
    def __init__(self, first: Outcomes) -> None:
        super().__init__(first)
        self._by_label, self._by_position = np.zeros((self.units, 4)), np.zeros(5)

    def add(self, found: Outcomes, weights: np.ndarray) -> Columns:
        true, called = (_by_row(x, self.units) for x in (found.true, found.predicted))
        cells = [~true & ~called, ~true & called, true & ~called, true & called]
        by_row = np.stack([np.einsum("rp,rpl->rl", weights, cell) for cell in cells], -1)
        self._by_label += by_row.sum(0)
        wrong = (true != called).sum(-1)
        scores = [*scores_of(cells[3].sum(-1), called.sum(-1), true.sum(-1)), wrong == 0, 1]
        self._by_position += [(score * weights).sum() for score in scores]
        _, alarms, misses, hits = np.moveaxis(by_row, -1, 0)
        if self.is_mask:
            errors = _lacking_overlap(hits, hits + alarms, hits + misses)
        else:
            errors = _row_means(_by_row(found.errors), weights)
        return {"wrong": (wrong * (weights != 0)).sum(1), "error": errors}

    def report(self, names: Names) -> Report:
        kind = LayeredSegmentationReport if self.is_mask else MultiLabelReport
        means = ratio(self._by_position[:4], self._by_position[4])
        return kind(self._by_label.reshape(-1, 2, 2).copy(), means, names)


class _Values(_Sums):
    """Measures targets from the first one, and merges each batch's squares about its own mean.

    So a large mean cancels no digits, and a constant target has a spread of exactly 0.
    """

    def __init__(self, first: Outcomes) -> None:
        super().__init__(first)
        self._count, self._weight, self._mean, self._spread = np.zeros((4, self.units))
        self._origin, self._absolute, self._squared = np.zeros((3, self.units))
        self._points, self._lots = _Highest(_PLOTTED_POINTS), np.random.default_rng(0)

    def add(self, found: Outcomes, weights: np.ndarray) -> Columns:
        w = weights.reshape(-1, self.units)
        exact = np.add(found.true, 0 if found.remainder is None else found.remainder, dtype=float)
        true, predicted = (
            np.where(w != 0, np.reshape(x, w.shape), 0).astype("float64")
            for x in (exact, found.predicted)
        )
        residual, weight = true - predicted, w.sum(0)
        first = true[(w != 0).argmax(0), np.arange(self.units)]
        self._origin = np.where(self._count == 0, first, self._origin)
        offsets = true - self._origin
        mean = ratio((w * offsets).sum(0), weight)
        shift, share = mean - self._mean, ratio(weight, self._weight + weight)
        self._spread += (w * (offsets - mean) ** 2).sum(0) + shift**2 * self._weight * share
        self._mean += shift * share
        self._weight += weight
        self._count += (w != 0).sum(0)
        self._absolute += (w * np.abs(residual)).sum(0)
        self._squared += (w * residual**2).sum(0)
        target = np.tile(np.arange(self.units), len(w))
        points = {"target": target, "predicted": predicted.ravel(), "residual": residual.ravel()}
        self._points.add(self._lots.random(w.size), w.ravel() != 0, points)
        is_single = found.true.shape[1:] == (1,)
        listed = {"true": true[:, 0], "predicted": predicted[:, 0]} if is_single else {}
        return listed | {"error": _row_means(np.abs(residual).reshape(weights.shape), weights)}

    def report(self, names: Names) -> Report:
        mae, mse = self._absolute / self._weight, self._squared / self._weight
        # As in scikit-learn, a constant target scores 1 if it is hit and else 0.
        is_constant = (self._spread == 0) & np.isfinite(mse)
        r2 = np.where(is_constant, self._squared == 0, 1 - self._squared / self._spread)
        figures = [mae, np.sqrt(mse), np.where(self._count > 1, r2, np.nan), self._weight]
        return RegressionReport(np.stack(figures, 1), self._points.columns, names)


def _offender(by_row: jax.Array | None) -> float | None:
    return None if by_row is None or (by_row == FITS).all() else float(by_row[by_row != FITS][0])


class Tally:
    """Adds up each reading of one output's batches, for as long as the targets allow it."""

    def __init__(self) -> None:
        self._readings: list[_Sums] = []
        self._rows = 0

    @np.errstate(all="ignore")
    def add(self, readings: Sequence[Outcomes]) -> None:
        """Takes in the `readings` of the next rows, as NumPy arrays."""
        forms = {"classes": _Classes, "labels": _Labels, "values": _Values}
        self._readings = self._readings or [forms[each.form](each) for each in readings]
        before, now = ([each.units for each in x] for x in (self._readings, readings))
        if before != now:
            raise ValueError(
                f"The output's last axis had size {before[-1]} and now has {now[-1]}, but a report "
                "has a row for each place on it. If those are steps, end the output with an axis "
                "of size 1."
            )
        for sums, found in zip(self._readings, readings, strict=True):
            if sums.misfit is None:
                sums.misfit = _offender(found.misfit)
            if sums.misfit is None and found.true.size:
                sums.unreadable = sums.unreadable or _offender(found.unreadable)
                self._add_in_pieces(sums, found)
        self._rows += len(readings[0].true)
        self._chosen()

    def _add_in_pieces(self, sums: _Sums, found: Outcomes) -> None:
        size = max(found.true[0].size, sums.units * sums.is_mask)
        step = max(1, _VALUES_AT_ONCE // size)
        for start in range(0, len(found.true), step):
            piece = jax.tree.map(operator.itemgetter(slice(start, start + step)), found)
            weights = _by_row(piece.weights).astype("float64")
            rows = self._rows + start + np.arange(len(weights))
            columns = {"row": rows} | sums.add(piece, weights)
            sums.worst.add(columns["error"], weights.any(1), columns)

    def _chosen(self) -> _Sums:
        for sums in self._readings:
            if sums.misfit is None:
                return sums
        blamed = next((x for x in self._readings if isinstance(x, _Labels)), self._readings[0])
        raise ValueError(
            "The report needs the class labels 0 and 1 for each unit, but a target is "
            f"{blamed.misfit:.8g}. Mend the labels, or give rows that have none a sample_weight of "
            '0. For fractions name the kind: report="regression" compares them as they are, and '
            "any other kind rounds them."
        )

    @property
    def is_regression(self) -> bool:
        return isinstance(self._chosen(), _Values)

    @np.errstate(all="ignore")
    def report(self, class_names: Names = None, reshuffled: bool = False) -> Report:
        """The report of the first reading that fits all rows so far, with `class_names`."""
        if (sums := self._chosen()).unreadable is not None:
            raise ValueError(reading.UNREADABLE.format(value=f"{sums.unreadable:.8g}"))
        report = sums.report(class_names)
        report._worst, report._is_reshuffled = sums.examples(class_names), reshuffled
        return report
