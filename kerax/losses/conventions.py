"""What a loss takes an output and its targets to mean, so that metrics read them the same way."""

import contextlib
import functools
import numbers

import jax
import jax.numpy as jnp

from kerax.configs import registry
from kerax.core import tags
from kerax.core.scope import nested_scope, uncached
from kerax.core.tensors import as_tensor
from kerax.core.variable import outside_scopes
from kerax.losses import crossentropy, pairing
from kerax.losses.base import Loss, built_in_function
from kerax.support import dtypes
from kerax.support.types import Tensor

Facts = dict[str, bool | int]


def declared(loss: Loss) -> Facts:
    """The tags that the loss's kind and options give an output, its `axis` and `ignore_class`."""
    function = getattr(loss, "fn", None)
    options = getattr(function, "keywords", {}) | getattr(loss, "_fn_kwargs", vars(loss))
    name = getattr(built_in_function(function), "__name__", "")
    facts: Facts = {}
    if "entropy" in name or isinstance(options.get("from_logits"), int):
        facts["are_logits"] = bool(options.get("from_logits"))
    if "categorical" in name:
        facts |= {"classes_compete": True, "axis": options.get("axis", -1)}
    elif "binary" in name:
        facts["classes_compete"] = False
    elif "hinge" in name:
        facts["is_margin"] = True
    if "sparse" in name:
        facts["checks_labels"] = True
    if isinstance(options.get("ignore_class"), numbers.Integral):
        facts["ignore_class"] = int(options["ignore_class"])
    return facts


class Convention:
    """How one loss reads one output. A loss of the user's own is traced to find that out."""

    def __init__(self, loss: Loss, y_true: Tensor, y_pred: Tensor) -> None:
        self._loss, self._shapes = loss, (y_true.shape, y_pred.shape)
        self._target_dtype = dtypes.storage_dtype(y_true.dtype)
        function = getattr(loss, "fn", None)
        self._is_own = not (registry.is_built_in(type(loss)) and built_in_function(function))
        self._facts = (self._overheard() if self._is_own else {}) | declared(loss)

    def _overheard(self) -> Facts:
        """What the built-in crossentropies that the loss hands the output to agree on."""
        heard: list[Facts] = []

        def rehearse() -> None:
            y_true, y_pred = map(jnp.zeros, self._shapes, (self._target_dtype, "float32"))
            with nested_scope():
                self._loss(y_true, tags.tag(y_pred, listener=heard.append))

        # A loss that cannot be traced on this one output says nothing about it.
        with contextlib.suppress(Exception):
            jax.eval_shape(uncached(rehearse))
        said = {pair for facts in heard for pair in facts.items()}
        return {name: fact for name, fact in said if sum(name == n for n, _ in said) == 1}

    @functools.cached_property
    def _rewards_negative_scores(self) -> bool:
        """Whether a score of -2 costs less than 0 does for the label 0, and more for the label 1.

        That holds for logits and margins, and not where the output estimates the label.
        """

        def cost(label: int, score: float) -> Tensor:
            true, pred = ((1, *shape[1:]) for shape in self._shapes)
            with nested_scope():
                y_true = jnp.full(true, label, self._target_dtype)
                return self._loss(y_true, jnp.full(pred, score)).mean()

        def verdict() -> Tensor:
            return (cost(0, -2.0) < 0.99 * cost(0, 0.0)) & (cost(1, -2.0) > 1.01 * cost(1, 0.0))

        with contextlib.suppress(Exception), outside_scopes():
            return bool(jax.jit(verdict)())
        return False

    def _cuts_at_zero(self) -> bool:
        return self._rewards_negative_scores if self._is_own else "is_margin" in self._facts

    def tagged(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """`y_pred` with the loss's reading in its tags, and masked where the label is ignored."""
        own = dict(self._facts)
        axis, ignored = own.pop("axis", -1), own.pop("ignore_class", None)
        facts: dict[str, object] = {"cuts_at_zero": self._cuts_at_zero, **own}
        if ignored is not None and (labels := _labels(y_true, y_pred, axis)) is not None:
            kept, mask = crossentropy.widened(labels) != ignored, tags.get_tag(y_pred, "mask")
            facts["mask"] = kept if mask is None else kept & pairing.spread_mask(mask, kept.shape)
        return tags.retagged(y_pred, **facts)

    def with_classes_last(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        """`y_true` and `y_pred`, with the axis that the loss takes for the classes moved last."""
        axis = self._facts.get("axis", -1)
        if axis in (-1, y_pred.ndim - 1):
            return y_true, y_pred
        labels = _labels(y_true, y_pred, axis)
        return (
            jnp.moveaxis(y_true, axis, -1) if labels is None else labels,
            pairing.keeping_tags(y_pred, lambda x: jnp.moveaxis(x, axis, -1)),
        )


def _labels(y_true: Tensor, y_pred: Tensor, axis: int) -> Tensor | None:
    """The one label of each position, or None where the targets have a value for each class."""
    rows = list(y_pred.shape)
    if len(rows) > 1:
        rows.pop(axis)
    is_one_each = [n for n in y_true.shape if n != 1] == [n for n in rows if n != 1]
    return as_tensor(y_true).reshape(rows) if is_one_each else None
