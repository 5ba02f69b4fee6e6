"""An optimizer's variables in a file, each tied to the weight that it belongs to."""

from typing import NoReturn

import optax

from kerax.core import tensors
from kerax.core.variable import Variable
from kerax.layers.storage import parameter_tree
from kerax.optimizers import Optimizer
from kerax.optimizers.stored import Keys, names_known_to, notes_on, recall_names
from kerax.saving import hdf5, keras2_weights, layout
from kerax.saving.containers import OURS, Saved
from kerax.saving.saveable import Saveable
from kerax.support import errors
from kerax.support.types import Config


def _refuse_to_train(*args: object, **kwargs: object) -> NoReturn:
    raise ValueError(
        "This model was saved with an Optax transformation or schedule, which a file cannot "
        "describe. To go on from its saved state, pass the same one to load_model, as in "
        "custom_objects={'optimizer': optax.adam(1e-3)}. To start afresh, compile the model."
    )


# Takes the place of an optimizer that has no config, so that the model can still be evaluated.
STAND_IN = optax.GradientTransformation(optax.identity().init, _refuse_to_train)


def write(optimizer: Optimizer, store: hdf5.Writer, keys: Keys) -> Config:
    for index, variable in enumerate(optimizer.variables):
        store[str(index)] = variable
    return notes_on(optimizer, keys) | names_known_to(optimizer, keys)


def load_all(model: Saveable, saved: Saved, may_build: bool) -> None:
    """Without `may_build`, as in Keras, an optimizer that has not started stays fresh."""
    keys = layout.weight_keys(model)
    for path, optimizer in layout.walk(model):
        if not isinstance(optimizer, Optimizer) or not (optimizer.built or may_build):
            continue
        store = saved.arrays.store(layout.join(path, "vars"))
        if saved.notes is not None:
            notes = saved.notes.get(path, {})
            store = store or saved.arrays.store(layout.join(path, OURS))
            if may_build:
                recall_names(optimizer, notes, keys)
            if may_build and notes.get("undecayed"):
                undecayed = set(notes["undecayed"])
                optimizer.exclude_from_weight_decay([w for w in keys if keys[w] in undecayed])
            if notes.get("weights") and optimizer.tx is not STAND_IN:
                _assign(optimizer, _paired_by_owner(model, optimizer, notes, keys), store)
        elif optimizer is model.optimizer or optimizer.built:
            store = store or (keras2_weights.optimizer_store(saved) if may_build else store)
            if len(store) > 2 and not optimizer.built:
                optimizer.build(model.trainable_weights)
            variables = keras2_weights.in_stored_order(optimizer, store, saved)
            if saved.keras_version < (3,) and len(variables) == 1 and store:
                # Keras 2's SGD stores momentum even where it has none.
                store = hdf5.Store({"0": store.datasets["0"]})
            if len(store) > 2 or len(store) == len(variables):
                _assign(optimizer, variables, store)


def _paired_by_owner(
    model: Saveable, optimizer: Optimizer, notes: Config, keys: Keys
) -> list[Variable]:
    """The variables in the file's order, which differs if weights were listed in another."""
    by_key = {key: weight for weight, key in keys.items()}
    if type(optimizer).__name__ != notes["class_name"] or not by_key.keys() >= {*notes["weights"]}:
        return []
    if not optimizer.built:
        weights, tree = [by_key[key] for key in notes["weights"]], parameter_tree(model)
        optimizer.build(tree if set(tensors.leaves(tree)) == set(weights) else weights)
    owners = notes_on(optimizer, keys)["owners"]
    if sorted(owners) != sorted(notes["owners"]):
        return []
    by_owner: dict[str, list[Variable]] = {}
    for owner, variable in zip(owners, optimizer.variables, strict=True):
        by_owner.setdefault(owner, []).append(variable)
    return [by_owner[owner].pop(0) for owner in notes["owners"]]


def _assign(optimizer: Optimizer, variables: list[Variable], store: hdf5.Store) -> None:
    if [variable.shape for variable in variables] != [store.datasets[key].shape for key in store]:
        errors.warn(
            f"The file's optimizer state is not that of a {type(optimizer).__name__} for these "
            f"weights, so '{optimizer.name}' keeps its own. The weights are loaded."
        )
        return
    for variable, key in zip(variables, store, strict=True):
        variable.assign(store[key])
