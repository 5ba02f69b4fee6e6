"""A copy of an optimizer to try rates on, which leaves the original as it is."""

import copy
from collections.abc import Iterable

import jax.numpy as jnp

from kerax.optimizers import rates
from kerax.optimizers.base import Optimizer
from kerax.optimizers.lookup import get
from kerax.optimizers.multi import MultiOptimizer, OptimizerMap


def trial_of(optimizer: Optimizer, shared: Iterable[object]) -> Optimizer:
    """It steps the same `shared` weights and layers, at a rate that can be set."""
    copies = {id(each): each for each in shared}

    def freed(original: Optimizer) -> Optimizer:
        twin = copy.deepcopy(original, copies)
        for record in twin._kerax.parts():
            if schedule := record.schedule:
                # Its peak gives its proportion to the other rates of a MultiOptimizer.
                steps = (jnp.int32(step) for step in (0, 10, 100, 1000, 10_000))
                record.rate.assign(max(float(rates.rate_at(schedule, step)) for step in steps))
            record.schedule, record.optimizer.decay = None, 0.0
        return twin

    trial = freed(optimizer)
    multi = getattr(trial, "inner_optimizer", trial)
    if isinstance(multi, MultiOptimizer) and not isinstance(multi.optimizer_map, OptimizerMap):
        choose = multi.optimizer_map
        multi.optimizer_map = lambda weight: freed(get(choose(weight)))
    return trial


def steps_to_an_update(optimizer: Optimizer) -> int:
    return max(x.optimizer.gradient_accumulation_steps or 1 for x in optimizer._kerax.parts())
