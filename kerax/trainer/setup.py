"""From a Trainer's arguments to the engine's parts."""

import collections
from typing import Any

import numpy as np

from kerax.callbacks import BackupAndRestore, Callback
from kerax.callbacks.audience import Audience, audience_for
from kerax.core import seeds
from kerax.data.batches import is_array_like, unpack_x_y_sample_weight
from kerax.data.feed import Feed
from kerax.data.request import Loading
from kerax.engine.validation import Validation
from kerax.layers.tree import all_layers
from kerax.models import Model, feeding, record, validation
from kerax.support import errors, tracking
from kerax.support.types import Nest

# How much of an iterator or endless dataset one validation reads, unless it is told.
_DEFAULT_VALIDATION_STEPS = 10


def require_compiled(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a kerax.Model, got a {type(model).__name__}. Wrap it in "
            "kerax.Model(module) and compile that."
        )
    record.require_compiled(model, "Trainer")


def listeners(
    model: Model, callbacks: Nest[Callback | None], verbose: int | str, held_out: Validation | None
) -> Audience:
    names = held_out.names if held_out else ()
    found = audience_for(
        model, callbacks, verbose, None, epochs=1, shows_progress=False, validation_sets=names
    )
    if any(isinstance(each, BackupAndRestore) for each in found.callbacks):
        raise ValueError("A Trainer resumes by itself. Pass checkpoint_dir, not BackupAndRestore.")
    return found


def reseed(model: Model, seed: int) -> None:
    """Seeds what is yet to be drawn, and the model's generators that were given no seed."""
    seeds.seed_own_draws(errors.whole_number("seed", seed, 0))
    for layer in all_layers(model):
        for generator in tracking.held_by(layer, seeds.SeedGenerator):
            if generator.seed is None:
                generator.state.assign(np.array([seeds.draw_seed(), 0], "uint32"))


def _batches_of(data: object, batch_size: int | None) -> Any:
    # To `fit`, a list of arrays is several inputs. Here it is as many batches.
    if isinstance(data, list) and batch_size is None and not is_array_like(data):
        return collections.deque(data)
    return data


def training_feed(model: Model, data: object, batch_size: int | None, shuffle: bool) -> Feed:
    data = _batches_of(data, batch_size)
    x, y, weights = (
        unpack_x_y_sample_weight(data) if isinstance(data, tuple) else (data, None, None)
    )
    return feeding.feed(
        model, x, y, weights, batch_size, shuffle, "data", Loading(is_training=True)
    )


def held_out(
    model: Model,
    data: object,
    training: object,
    feed: Feed,
    batch_size: int | None,
    steps: validation.StepLimits,
) -> Validation | None:
    if data is None and steps is not None:
        raise ValueError(f"validation_steps={steps} needs validation_data. Pass some.")
    if data is None:
        return None
    sets = validation.sets_in(model, data, training[0] if isinstance(training, tuple) else training)
    sets = {name: _batches_of(each, batch_size) for name, each in sets.items()}
    return validation.of_sets(
        model, sets, feed, steps, (None, batch_size), steps_of_streams=_DEFAULT_VALIDATION_STEPS
    )
