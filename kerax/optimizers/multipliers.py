"""Learning rates by layer: which weights each key of `learning_rate_multipliers` stands for."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from kerax.core.variable import Variable
from kerax.support import errors

ARGUMENT = "learning_rate_multipliers"
# Stands for the model in a key such as "#/2/0", the first layer of its third. "|" joins several.
BY_POSITION = "#"


class Weighted(Protocol):
    """A layer."""

    path: str

    @property
    def weights(self) -> list[Variable]: ...


Key: TypeAlias = str | Variable | Weighted
# Its keys are of type `Key`, which a mapping cannot be covariant in.
Multipliers: TypeAlias = (
    Mapping[Key, float] | Mapping[str, float] | Mapping[Variable, float] | Mapping[Weighted, float]
)


class Place(NamedTuple):
    """The way from a model to a layer or weight. Loading a subclass may change the names."""

    by_name: str
    by_position: str

    def below(self, name: str, position: int | str) -> "Place":
        return Place(f"{self.by_name}/{name}", f"{self.by_position}/{position}")


Places: TypeAlias = dict[Variable | Weighted, list[Place]]


def checked(given: Multipliers | None) -> dict[Key, float]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{ARGUMENT} must be a dict such as {{backbone: 0.1}}, got {given!r}.")
    found: dict[Key, float] = {}
    for key, value in (given or {}).items():
        if isinstance(key, str):
            checked_pattern(ARGUMENT, key)
        elif not (isinstance(key, Variable) or hasattr(type(key), "trainable_weights")):
            raise TypeError(
                f"A key of {ARGUMENT} must be a layer, a weight or a name, got {key!r:.200}."
            )
        argument = f"{ARGUMENT}[{_shown(key)}]"
        found[key] = float(errors.in_range(argument, value, 0))
        if math.isinf(value):
            raise ValueError(f"{argument} must be finite, got {value}.")
    return found


def checked_pattern(argument: str, pattern: str) -> str:
    try:
        re.compile(f"(?:{pattern})")
    except re.error as error:
        raise ValueError(
            f"{argument} has {pattern!r}, which is not a regular expression: {error.msg}. For any "
            "text write '.*', and pass a name with special characters through re.escape."
        ) from None
    return pattern


def by_weight(
    multipliers: Mapping[Key, float], weights: Collection[Variable], places: Places
) -> dict[Variable, float]:
    """The multiplier of each weight that has one. Of several keys, the last counts."""
    paths = _paths(weights, places)
    matches = {key: _matching(key, paths) for key in multipliers}
    deciding = {weight: key for key, found in matches.items() for weight in found}
    for key, found in matches.items():
        if not found:
            known = list(dict.fromkeys(x[0].by_name.rsplit("/", 1)[0] for x in paths.values()))
            raise ValueError(
                f"The key {_shown(key)} of {ARGUMENT} matches none of the optimizer's weights. "
                "Pass one of the model's layers, or a pattern for whole names in "
                f"{known if len(known) <= 16 else [*known[:12], *known[-4:]]}."
            )
        if all(deciding[weight] is not key for weight in found):
            raise ValueError(
                f"The key {_shown(key)} of {ARGUMENT} has no effect, since the later "
                f"{_shown(deciding[found[0]])} overrides it. Put narrower keys after wider ones."
            )
    return {weight: multipliers[key] for weight, key in deciding.items()}


def _paths(weights: Collection[Variable], places: Places) -> dict[Variable, list[Place]]:
    paths = {weight: [Place(weight.path, "")] for weight in weights}
    return paths | {part: found for part, found in places.items() if isinstance(part, Variable)}


def matched_by(key: str, places: Places) -> list[Variable]:
    return _matching(key, _paths((), places))


def pinned(key: str, weights: Collection[Variable], places: Places) -> str:
    """`key` if it still stands for `weights`, and otherwise their positions."""
    if not weights or not places.keys() >= {*weights} or {*matched_by(key, places)} == {*weights}:
        return key
    return "|".join(places[weight][0].by_position for weight in weights)


def _matching(key: Key, paths: Mapping[Variable, Sequence[Place]]) -> list[Variable]:
    if isinstance(key, str) and key.startswith(BY_POSITION):
        start = tuple(f"{each}/" for each in key.split("|"))
        return [w for w in paths if any(f"{x.by_position}/".startswith(start) for x in paths[w])]
    if isinstance(key, str):
        search = re.compile(f"(?:^|/)(?:{key})(?:/|$)").search
        return [w for w in paths if any(search(place.by_name) for place in paths[w])]
    # Outside a model, an optimizer first hears of a frozen weight when that is thawed.
    weights = [key] if isinstance(key, Variable) else key.weights
    return [
        weight for weight in weights if weight in paths or not any(w.trainable for w in weights)
    ]


def as_config(multipliers: Mapping[Key, float], places: Places) -> dict[str, float]:
    """With a text for each layer and weight, which finds it in the model once that is loaded."""
    config: dict[str, float] = {}
    for key, value in multipliers.items():
        if isinstance(key, str):
            pattern = key
        elif key in places:
            pattern = places[key][0].by_position
        else:
            pattern = re.escape(key.path)
        # Two layers outside a model may have one path. Kept apart, they are refused when loaded.
        while pattern in config:
            pattern = f"({pattern})"
        config[pattern] = value
    return config


def _shown(key: Key) -> str:
    return repr(key) if isinstance(key, str) else f"<{type(key).__name__} '{key.path}'>"
