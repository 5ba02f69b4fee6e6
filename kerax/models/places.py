"""Where a model holds each layer and weight, for optimizers that are told of them by name."""

from collections.abc import Iterator, Sequence

from kerax.layers import InputLayer, tree
from kerax.layers.record import LayerLike
from kerax.optimizers import Optimizer, stored
from kerax.optimizers.multipliers import BY_POSITION, Place, Places
from kerax.support import tracking


def show_places(model: LayerLike, optimizers: Sequence[Optimizer] = ()) -> None:
    """Tells `optimizers`, by default all that the model holds."""
    for optimizer in optimizers or tracking.held_by(model, Optimizer):
        stored.show_places(optimizer, lambda: _places_in(model))


def _places_in(model: LayerLike) -> Places:
    """A weight's own `path` leaves out the models that took its layer in after it was built."""
    found: Places = {}
    for layer, place in _below(model, Place(model.name, BY_POSITION)):
        found.setdefault(layer, []).append(place)
        for weight in tree.own_weights(layer):
            # A wrapped module's weights have names of several parts.
            is_below = weight.path.startswith(f"{layer.path}/")
            name = weight.path[len(layer.path) + 1 :] if is_below else weight.name
            found.setdefault(weight, []).append(place.below(name, name))
    for layer in tree.all_layers(model):
        # In Keras, the paths of the layers that a Sequential builds begin with its name.
        structure = getattr(layer._kerax, "structure", None)
        for each in getattr(structure, "stack", None) or ():
            for weight in (w for w in each.weights if w.path.startswith(f"{each.name}/")):
                found[weight].append(Place(f"{layer.name}/{weight.path}", ""))
    return found


def _below(layer: LayerLike, place: Place, *above: LayerLike) -> Iterator[tuple[LayerLike, Place]]:
    yield layer, place
    parts = (each for each in tree.sublayers(layer) if not isinstance(each, InputLayer))
    for index, each in enumerate(parts):
        if each not in above:
            yield from _below(each, place.below(each.name, index), layer, *above)
