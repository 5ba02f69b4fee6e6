"""Any `clu.metrics.Metric` class as a Keras metric."""

import inspect
from typing import Any, TypeGuard

import clu.metrics
import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor
from kerax.core.variable import Variable, outside_scopes
from kerax.losses import base as losses
from kerax.losses import pairing
from kerax.metrics import reading
from kerax.metrics.base import Metric, full_weights, weights_of
from kerax.support import dtypes, names
from kerax.support.types import Nest, Tensor, TensorLike

_OFFERED = ("logits", "predictions", "labels", "mask")
_ON_REQUEST = {
    "values": "predictions",
    "value": "predictions",
    "y_pred": "predictions",
    "y_true": "labels",
}


def is_clu_class(thing: object) -> TypeGuard[type[clu.metrics.Metric]]:
    return isinstance(thing, type) and issubclass(thing, clu.metrics.Metric)


def _wrapped(record: type[clu.metrics.Metric]) -> dict[str, Any]:
    """The `fun` of `from_fun` or the `name` of `from_output`, which CLU keeps only in a closure."""
    if record.__name__ not in ("FromFun", "FromOutput"):
        return {}
    return dict(inspect.getclosurevars(record.from_model_output.__func__).nonlocals)


def _name_of(record: type[clu.metrics.Metric]) -> str:
    wrapped = _wrapped(record)
    if not wrapped:
        return names.snake_case(record.__name__)
    if "name" in wrapped:
        return f"{_name_of(record.__bases__[0])}_{wrapped['name']}"
    name = losses.function_name(wrapped["fun"])
    return _name_of(record.__bases__[0]) if name == "lambda" else name


def _sum_dtype(leaf: jax.ShapeDtypeStruct) -> str:
    return pairing.wide_float(leaf.dtype) if dtypes.is_float(leaf.dtype) else leaf.dtype.name


class _FromCLU(Metric):
    """Keeps each leaf of the record in a variable."""

    def __init__(self, record: type[clu.metrics.Metric]) -> None:
        super().__init__(name=_name_of(record))
        if issubclass(record, clu.metrics.CollectingMetric):
            raise ValueError(
                f"The metric '{self.name}' is a CollectingMetric, which grows with each batch, "
                "so it cannot run in a compiled step. Compute it from model.predict(x)."
            )
        wrapped = _wrapped(record)
        taker = wrapped.get("fun", record.from_model_output)
        self._parameters = dict(inspect.signature(taker).parameters)
        required = [
            n
            for n, p in self._parameters.items()
            if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        self._required = [wrapped["name"]] if "name" in wrapped else required
        if missing := [n for n in self._required if n not in (*_OFFERED, *_ON_REQUEST)]:
            raise ValueError(
                f"The metric '{self.name}' asks for {missing[0]!r}, but a CLU metric is given only "
                f"{', '.join(_OFFERED)}. Derive the value from those with from_fun."
            )
        self.record = record
        with outside_scopes():
            self._empty = jax.tree.map(np.asarray, record.empty())
        self._starts: list[np.ndarray] = []

    def _model_output(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None
    ) -> dict[str, Tensor]:
        weights = weights_of(sample_weight, y_pred)
        labels, y_pred = as_tensor(y_true), pairing.as_float(y_pred)
        if labels.shape in ((*y_pred.shape, 1), y_pred.shape[:-1]) and labels.size == y_pred.size:
            labels = labels.reshape(y_pred.shape)
        behind = (tags.get_tag(y_pred, name) for name in pairing.LOGIT_TAGS)
        logits = next((x for x in behind if x is not None), y_pred)
        if issubclass(self.record, clu.metrics.Accuracy) and not _wrapped(self.record):
            if labels.shape == y_pred.shape and _has_one_class_a_row(labels, y_pred):
                weights = full_weights(weights, labels.shape[:-1]) * labels.any(-1)
            labels, logits = _for_accuracy(labels, y_pred)
        output = {"logits": logits, "predictions": y_pred, "labels": labels}
        if weights is not None:
            checks.require(
                (weights == 0) | (weights == 1),
                weights,
                f"The CLU metric '{self.name}' takes a mask, so it cannot honour the weight "
                "{value}. List it under metrics, not weighted_metrics, or use a kerax metric.",
            )
            output["mask"] = pairing.spread(weights != 0, y_pred.shape[: max(weights.ndim, 1)])
        elif "mask" in self._required:
            output["mask"] = jnp.ones(y_pred.shape[:1], bool)
        output |= {
            name: output[same] for name, same in _ON_REQUEST.items() if name in self._required
        }
        if any(p.kind is p.VAR_KEYWORD for p in self._parameters.values()):
            return output
        if weights is not None and "mask" not in self._parameters:
            raise ValueError(
                f"The metric '{self.name}' would count padding. Give it a `mask` argument."
            )
        return {name: value for name, value in output.items() if name in self._parameters}

    def _current(self) -> clu.metrics.Metric:
        if not self._variables:
            return self._empty
        return jax.tree.unflatten(
            jax.tree.structure(self._empty), [v.value for v in self._variables]
        )

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> None:
        batch = self.record.from_model_output(**self._model_output(y_true, y_pred, sample_weight))
        if not self._variables:
            merged = jax.eval_shape(lambda a, b: a.merge(b), self._empty, batch)
            pairs = zip(jax.tree.leaves(self._empty), jax.tree.leaves(merged), strict=True)
            self._starts = [np.full(like.shape, start, _sum_dtype(like)) for start, like in pairs]
            self._variables = [
                Variable(x, trainable=False, autocast=False, name=self.name) for x in self._starts
            ]
        for variable, leaf in zip(
            self._variables, jax.tree.leaves(self._current().merge(batch)), strict=True
        ):
            variable.assign(leaf)

    def result(self) -> Nest[Tensor]:
        record = self._current()
        if type(record).compute is clu.metrics.Std.compute:
            # CLU 0.0.12 passes jnp.clip an argument that JAX has removed.
            variance = record.sum_of_squares / record.count - (record.total / record.count) ** 2
            return jnp.sqrt(jnp.maximum(variance, 0))
        return record.compute()

    def reset_state(self) -> None:
        for variable, start in zip(self._variables, self._starts, strict=True):
            variable.assign(start)


def _has_one_class_a_row(labels: Tensor, y_pred: Tensor) -> bool:
    return not (reading.has_one_unit(y_pred) or reading.is_multi_label(labels, y_pred))


def _for_accuracy(labels: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
    """CLU's Accuracy takes only int32 class ids, and a score for each class."""
    if not _has_one_class_a_row(labels, y_pred):
        labels, scores = reading.binary_labels(labels, y_pred), reading.probabilities(y_pred)
        scores = scores if scores.shape[1:][-1:] == (1,) else scores[..., None]
        y_pred = jnp.concatenate([1 - scores, scores], -1)
    elif labels.shape == y_pred.shape:
        labels = labels.argmax(-1)
    return pairing.class_ids(labels, y_pred, "categorical_accuracy").astype("int32"), y_pred
