"""The counts behind a report. A step gives its batch's outcomes, and the host adds them up.

Sums kept on the device would need a place for every pair of classes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from kerax.core import checks
from kerax.losses import pairing
from kerax.metrics import reading
from kerax.metrics.base import full_weights, weights_of
from kerax.metrics.report import ClassificationReport, MultiLabelReport, scores_of
from kerax.support.types import Tensor

if TYPE_CHECKING:
    from scipy import sparse


def outcomes(y_true: Tensor, y_pred: Tensor, weights: Tensor | None = None) -> dict[str, Tensor]:
    """What `Tally.add` needs to know of one batch."""
    y_pred = pairing.as_float(y_pred)
    if reading.has_one_unit(y_pred):
        return {"table": reading.one_unit_table(y_true, y_pred, weights, soft_labels=False)}
    is_multi_label = reading.is_multi_label(y_true, y_pred)
    if is_multi_label is None:
        odd_rows, single, multi = reading.both_readings(y_true, y_pred, weights)
        return outcomes(*single) | outcomes(*multi) | {"is_multi_label": odd_rows > 0}
    if not is_multi_label:
        true, chosen, weights = reading.decisions(y_true, y_pred, weights)
        classes = jnp.asarray(y_pred.shape[-1])
        return {"true": true, "chosen": chosen, "weights": weights, "classes": classes}
    y_true = pairing.as_float(y_true)
    weights = full_weights(weights_of(weights, y_pred), y_pred.shape[:-1])
    checks.require(
        (y_true == 0) | (y_true == 1) | (weights[..., None] == 0),
        y_true,
        "The report needs the labels 0 and 1 for each unit, but a target is {value}. Round them.",
    )
    return {
        "labels": y_true == 1,
        "called": reading.probabilities(y_pred) > 0.5,
        "row_weights": weights,
        "is_multi_label": jnp.asarray(True),
    }


class Tally:
    """Adds up `outcomes` in float64, keeping only the pairs of classes that occur."""

    def __init__(self) -> None:
        self._table = np.zeros((2, 5))
        self._pairs: sparse.csr_array | None = None
        self._by_label, self._by_row = np.zeros(()), np.zeros(5)
        self._is_multi_label = False

    def add(self, found: Mapping[str, np.ndarray]) -> None:
        """Takes in the outcomes `found` for one batch, or those of several stacked."""
        if "table" in found:
            self._table += found["table"].reshape(-1, 2, 5).sum(0, "float64")
        if "chosen" in found:
            self._add_pairs(found)
        if "called" in found:
            self._add_labels(found)

    def _add_pairs(self, found: Mapping[str, np.ndarray]) -> None:
        from scipy import sparse

        counted, classes = found["weights"] != 0, int(found["classes"].max())
        weights, *places = (found[name][counted] for name in ("weights", "true", "chosen"))
        pairs = sparse.csr_array((weights.astype("float64"), tuple(places)), (classes, classes))
        self._pairs = pairs if self._pairs is None else self._pairs + pairs

    def _add_labels(self, found: Mapping[str, np.ndarray]) -> None:
        weights = found["row_weights"].ravel().astype("float64")
        true, called = (found[x].reshape(-1, found[x].shape[-1]) for x in ("labels", "called"))
        cells = [~true & ~called, ~true & called, true & ~called, true & called]
        by_label = np.stack([np.einsum("r,rl->l", weights, cell) for cell in cells], 1)
        self._by_label = self._by_label + by_label.reshape(-1, 2, 2)
        scores = scores_of(cells[3].sum(1), called.sum(1), true.sum(1))
        self._by_row += [*scores @ weights, (true == called).all(1) @ weights, weights.sum()]
        self._is_multi_label |= bool(found["is_multi_label"].any())

    def report(self, class_names: Sequence[object] | None = None) -> ClassificationReport:
        """The report of all batches so far, labelled with `class_names`."""
        if self._is_multi_label:
            row_means = self._by_row[:4] / (self._by_row[4] or 1)
            return MultiLabelReport(self._by_label, row_means, class_names)
        pairs = reading.one_unit_confusion(self._table) if self._pairs is None else self._pairs
        return ClassificationReport(pairs, class_names)
