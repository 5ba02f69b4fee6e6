"""`SKLearnClassifier`: from labels to a model's targets, and from its outputs back."""

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from kerax.losses.conventions import Facts
from kerax.models.estimating import output_facts, output_widths
from kerax.support.types import Config, TensorLike
from kerax.wrappers.base import Estimator, Targets


class SKLearnClassifier(ClassifierMixin, Estimator):
    """A model as a classifier, for labels of any type.

    `model`, `warm_start`, `model_kwargs`, `fit_kwargs` and `random_state` are `SKLearnRegressor`'s.
    A function gets `y` one-hot, even for two classes. Several columns of 0 and 1 stay as they are,
    and several columns of other labels become a list, for a model with an output for each.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _targets(self, X: TensorLike, y: TensorLike, is_new: bool) -> Targets:
        y = y.toarray() if hasattr(y, "toarray") else y
        labels = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        check_consistent_length(X, labels)
        check_classification_targets(labels)
        columns = labels.reshape(len(labels), -1).T
        if is_new:
            is_flags = type_of_target(labels) == "multilabel-indicator"
            self._is_multilabel = is_flags and set(np.unique(labels)) <= {0, 1}
            flags = np.array([0, 1]).astype(labels.dtype)
            self._classes = [flags if self._is_multilabel else np.unique(x) for x in columns]
            if min(map(len, self._classes)) < 2:
                raise ValueError("y has only one class, so there is nothing to tell apart.")
            self.classes_ = self._classes if columns[1:].size else self._classes[0]
            if self._is_multilabel:
                self.classes_ = np.arange(len(columns))
        rows = [x[:, None] == known for x, known in zip(columns, self._classes, strict=True)]
        for column, one_hot in zip(columns, rows, strict=True):
            if len(unseen := column[~one_hot.any(1)]):
                raise ValueError(
                    f"y has the label {unseen.item(0)!r}, which is not among the classes "
                    f"{self.classes_} that the model was made for. Fit anew on all classes."
                )
        if self._is_multilabel:
            return labels.astype("float32")
        targets = [one_hot.astype("float32") for one_hot in rows]
        return targets if targets[1:] else targets[0]

    def _for_model(self, first: object, targets: Targets) -> Targets:
        parts = targets if isinstance(targets, list) else [targets]
        widths, counts = output_widths(self.model_, first), [part.shape[1] for part in parts]
        can_be_one_unit = [n == 2 and not self._is_multilabel for n in counts]
        pairs = zip(widths, counts, can_be_one_unit, strict=False)
        if len(widths) != len(parts) or any(w != n and not (w == 1 and one) for w, n, one in pairs):
            raise ValueError(
                f"y needs outputs of the widths {counts}, but the model's have {widths}. End it "
                "with a unit for each class, as Dense(y.shape[1]) does in a function."
            )
        given = [
            part.argmax(1) if facts.get("checks_labels") else part[:, -width:]
            for part, width, facts in zip(
                parts, widths, output_facts(self.model_, len(parts)), strict=True
            )
        ]
        return given if given[1:] else given[0]

    def _options(self, options: Config) -> Config:
        """`class_weight` goes by label, unless its keys can only be positions."""
        weights, labels = options.get("class_weight"), self._classes[0].tolist()
        if not isinstance(weights, dict) or self._is_multilabel:
            return options
        unknown = [key for key in weights if key not in labels]
        # A fold may lack a class that has a weight.
        if not unknown or all(label in weights for label in labels):
            by_position = {at: weights[k] for at, k in enumerate(labels) if k in weights}
            return options | {"class_weight": by_position}
        if not all(key in range(len(labels)) for key in weights):
            raise ValueError(
                f"class_weight has the keys {unknown}, but the classes are {labels}. Use those."
            )
        return options

    def _read(self, X: TensorLike) -> list[tuple[np.ndarray, Facts]]:
        outputs = self._outputs(X)
        return list(zip(outputs, output_facts(self.model_, len(outputs)), strict=True))

    def _margins(self, X: TensorLike) -> list[np.ndarray]:
        margins = []
        for scores, facts in self._read(X):
            if self._is_multilabel and facts.get("classes_compete"):
                # The labels were one-hot already, so only the best score may be above zero.
                scores = scores - np.sort(scores)[:, -2:].mean(1, keepdims=True)
            elif self._is_multilabel or scores.shape[1] == 1:
                scores = scores - threshold(facts)
            elif scores.shape[1] == 2:
                scores = np.diff(scores)
            margins.append(scores[:, 0] if scores.shape[1] == 1 else scores)
        return margins

    def decision_function(self, X: TensorLike) -> Targets:
        """The outputs for `X`. For a yes or no, one number that is above 0 for yes."""
        margins = self._margins(X)
        return margins if margins[1:] else margins[0]

    def predict(self, X: TensorLike) -> np.ndarray:
        """The labels for `X`."""
        margins = self._margins(X)
        if self._is_multilabel:
            return self._classes[0][(margins[0] > 0).astype(int)]
        picks = (x.argmax(1) if x.ndim > 1 else (x > 0).astype(int) for x in margins)
        labels = [known[pick] for known, pick in zip(self._classes, picks, strict=True)]
        return np.column_stack(labels) if labels[1:] else labels[0]

    def predict_proba(self, X: TensorLike) -> Targets:
        """For each row of `X`, the probability of each of `classes_`, also from logits."""
        found = [probabilities(*each, self._is_multilabel) for each in self._read(X)]
        return found if found[1:] else found[0]


def threshold(facts: Facts) -> float:
    """Above which a single output says yes."""
    return 0 if facts.get("are_logits") or facts.get("is_margin") else 0.5


def probabilities(scores: np.ndarray, facts: Facts, is_multilabel: bool = False) -> np.ndarray:
    if facts.get("are_logits"):
        compete = facts.get("classes_compete", scores.shape[1] > 1 and not is_multilabel)
        scores = special.softmax(scores, 1) if compete else special.expit(scores)
    elif facts.get("is_margin") or np.any((scores < 0) | (scores > 1)):
        raise ValueError(
            f"predict_proba needs probabilities, but the outputs are scores from "
            f"{scores.min():.3g} to {scores.max():.3g}. Train with a crossentropy, or use "
            "decision_function."
        )
    if is_multilabel:
        return scores
    scores = np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores
    scores = np.maximum(scores, np.finfo("float64").tiny)
    return scores / scores.sum(1, keepdims=True)
