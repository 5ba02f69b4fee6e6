"""What files and checkpoints note of an optimizer, and the orders that they list its state in."""

from collections.abc import Callable, Mapping, Sequence

from kerax.core.variable import Variable
from kerax.optimizers import multipliers
from kerax.optimizers.averages import Average
from kerax.optimizers.base import Optimizer
from kerax.optimizers.multi import MultiOptimizer
from kerax.optimizers.multipliers import Places
from kerax.optimizers.muon import Muon
from kerax.optimizers.record import OptimizerRecord
from kerax.support import tracking
from kerax.support.types import Config

# The name that a file knows each weight by.
Keys = Mapping[Variable, str]


def _innermost(optimizer: Optimizer) -> OptimizerRecord:
    return getattr(optimizer, "inner_optimizer", optimizer)._kerax


def plain_rate(optimizer: Optimizer) -> float | None:
    """The rate, unless a schedule or an Optax transformation decides it."""
    record = _innermost(optimizer)
    return None if record.schedule or record.wraps else float(record.rate)


def show_places(optimizer: Optimizer, find: Callable[[], Places]) -> None:
    """Only an optimizer that goes by names needs them, and so keeps the layers alive."""
    parts = optimizer._kerax.parts()
    if any(part.multipliers or _goes_by_paths(part) for part in parts):
        places = find()
        for part in parts:
            part.places |= places


def _goes_by_paths(record: OptimizerRecord) -> bool:
    return isinstance(record.optimizer, MultiOptimizer | Muon)


def names_known_to(optimizer: Optimizer, keys: Keys) -> Config:
    """What its patterns go by, since loading a subclass gives unnamed layers other names."""
    paths, matched = {}, {}
    for part in reversed(optimizer._kerax.parts()):
        if _goes_by_paths(part):
            paths = {key: part.paths_of(weight) for weight, key in keys.items()}
        for pattern in multipliers.as_config(part.multipliers, part.places):
            found = multipliers.matched_by(pattern, part.places)
            matched[pattern] = [keys[weight] for weight in found if weight in keys]
    return {name: x for name, x in {"paths": paths, "matched": matched}.items() if x}


def recall_names(optimizer: Optimizer, notes: Config, keys: Keys) -> None:
    """Has its patterns stand for the weights that they stood for in `names_known_to`."""
    by_key = {key: weight for weight, key in keys.items()}
    paths = {by_key[key]: x for key, x in notes.get("paths", {}).items() if key in by_key}
    for part in optimizer._kerax.parts():
        part.paths |= paths
        before, part.multipliers = part.multipliers, {}
        for key, value in before.items():
            if isinstance(key, str):
                weights = [by_key[x] for x in notes.get("matched", {}).get(key, ()) if x in by_key]
                key = multipliers.pinned(key, weights, part.places)
            part.multipliers[key] = value


def averages_in(owner: object) -> list[Average]:
    """Those of all optimizers that a model holds."""
    return [x for each in tracking.held_by(owner, Optimizer) for x in each._kerax.averages()]


def owners_of(optimizer: Optimizer) -> Mapping[Variable, Variable]:
    """The weight that each slot belongs to."""
    return optimizer._kerax.owners


def notes_on(optimizer: Optimizer, keys: Keys) -> Config:
    """What ties `variables` to the weights, and what a config cannot say."""
    record = optimizer._kerax
    owner_keys = {slot: keys.get(weight, "") for slot, weight in record.owners.items()}
    return {
        "class_name": type(optimizer).__name__,
        "weights": [keys.get(weight) for weight in record.weights],
        "owners": [owner_keys.get(variable, "") for variable in optimizer.variables],
        "undecayed": [key for weight, key in keys.items() if not record.decays(weight)],
    }


def in_order_of(optimizer: Optimizer, weights: Sequence[Variable]) -> list[Variable]:
    """Its variables, the slots last and as `weights` come, however it was last given those."""
    rank = {weight: index for index, weight in enumerate(weights)}
    places = {slot: rank.get(weight, -1) for slot, weight in _innermost(optimizer).owners.items()}
    return sorted(optimizer.variables, key=lambda variable: places.get(variable, -1))


def in_keras2_order(optimizer: Optimizer, is_legacy: bool) -> list[Variable]:
    """Keras 2 stores no learning rate, and its older optimizers list one kind of slot at a time."""
    record = optimizer._kerax
    variables = [variable for variable in optimizer.variables if variable is not record.rate]
    if not is_legacy:
        return variables
    slots = zip(*map(optimizer.slots_of, record.weights), strict=False)
    return [variables[0], *(slot for kind in slots for slot in kind)]
