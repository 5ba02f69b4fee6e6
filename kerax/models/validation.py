"""From `validation_data` to one validation set, or to several with names."""

from collections.abc import Collection, Container, Mapping

import jax

from kerax.data import inputs
from kerax.data.batches import is_array_like
from kerax.data.feed import Feed
from kerax.data.request import Loading
from kerax.engine.validation import UNNAMED, Validation, ValidationSet, naming
from kerax.models import feeding
from kerax.models.record import ModelLike

StepLimits = int | Mapping[str, int | None] | None


def sets_in(model: ModelLike, data: object, x: object) -> dict[str, object]:
    """`x` is the training inputs, which help to tell a dict of sets from a dict of inputs."""
    if not isinstance(data, Mapping) or _is_inputs(model, data, x):
        return {UNNAMED: data}
    for name in data:
        if not (isinstance(name, str) and name and name.isprintable()):
            raise ValueError(
                f"validation_data has a set called {name!r}. Name each with text, such as 'clean'."
            )
    return dict(data)


def _is_inputs(model: ModelLike, data: Mapping[str, object], x: object) -> bool:
    if not data:
        raise ValueError("validation_data is an empty dict. Put a set in it, or pass None.")
    graph = model._kerax.structure.graph
    keyed = [each for each in (x, graph and graph.inputs) if isinstance(each, Mapping)]
    known = {name for each in keyed for name in each}.union(getattr(x, "columns", ()))
    known.update(layer.name for layer in (graph.input_layers if graph else ()))
    names_an_input = not known.isdisjoint(data) and inputs.is_in_memory(dict(data))
    bare = [name for name, value in data.items() if _is_bare(value)]
    if not bare and not names_an_input:
        return False
    if len(bare) == len(data):
        is_one_array = is_array_like(x) and not hasattr(x, "columns")
        if names_an_input or len(data) == 1 or not is_one_array:
            return True
    elif any(_nesting(each) == _nesting(data) for each in keyed):
        return True
    first = next(iter(bare or data))
    raise ValueError(
        f"validation_data has the keys {list(data)}, which could name inputs or validation sets. "
        "For inputs, put the dict in a tuple: (inputs, y) or (inputs,). For sets, use names that "
        f"no input has, and make each a dataset or a tuple: {{{first!r}: (x, y)}} or (x,)."
    )


def _is_bare(value: object) -> bool:
    """Whether it looks like inputs alone, where a set is a tuple or a stream of batches."""
    return isinstance(value, Mapping) or (is_array_like(value) and not isinstance(value, tuple))


def _nesting(structure: Mapping[str, object]) -> object:
    def is_leaf(value: object) -> bool:
        return is_array_like(value) and not isinstance(value, tuple)

    return jax.tree.structure(dict(structure), is_leaf=is_leaf)


def _limits(steps: StepLimits, names: Collection[str]) -> Mapping[str, int | None]:
    if not isinstance(steps, Mapping):
        return dict.fromkeys(names, steps)
    if unknown := [name for name in steps if name not in names]:
        raise ValueError(
            f"validation_steps names {unknown}, but the sets of validation_data are "
            f"{[name for name in names if name]}. Use those names, or pass one number."
        )
    return steps


def of_sets(
    model: ModelLike,
    sets: Mapping[str, object],
    training: Feed,
    steps: StepLimits,
    batch_sizes: tuple[int | None, int | None],
    frequency: int | Container[int] = 1,
    loading: Loading | None = None,
    steps_of_streams: int | None = None,
) -> Validation:
    """`batch_sizes` are validation's own and training's. A stream may have a default limit."""
    found, limits = {}, _limits(steps, sets)
    for name, data in sets.items():
        with naming(name):
            feed, limit = (
                feeding.validation_feed(model, data, *batch_sizes, loading),
                limits.get(name),
            )
            training.source.require_disjoint(feed.source)
            if limit is None and (feed.source.is_endless or not feed.source.can_restart):
                limit = steps_of_streams
            found[name] = ValidationSet(feed, feeding.step_limit(feed, limit, "validation_steps"))
    return Validation(found, frequency)
