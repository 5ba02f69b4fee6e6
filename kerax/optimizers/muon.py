"""Muon: orthogonalized momentum for matrices, and AdamW for the other weights."""

import re
from collections.abc import Sequence
from typing import Unpack

import jax
import jax.numpy as jnp
import optax

from kerax.core.variable import Variable
from kerax.optimizers import rules
from kerax.optimizers.adam import adam_updates, moments
from kerax.optimizers.base import Optimizer, Options, OptionsButDecay, checked_epsilon
from kerax.optimizers.layout import Arrays
from kerax.optimizers.multipliers import checked_pattern
from kerax.optimizers.rates import LearningRate
from kerax.optimizers.rules import Step
from kerax.support import errors
from kerax.support.types import Tensor


class Muon(Optimizer):
    """Steps each matrix along its orthogonalized momentum, and all other weights as AdamW does.

    Args:
        learning_rate: A number or a schedule, for both kinds of step.
        adam_beta_1: AdamW's `beta_1`.
        adam_beta_2: AdamW's `beta_2`.
        adam_weight_decay: The decay of the weights that AdamW steps.
        epsilon: AdamW's `epsilon`.
        weight_decay: The decay of the other weights.
        exclude_layers: Patterns to search for in a weight's `path`, which leave it to AdamW. Name
            the output layer here.
        exclude_embeddings: Whether a path with "embedding" in it does so too.
        muon_a: The linear coefficient of the Newton-Schulz iteration.
        muon_b: Its cubic one.
        muon_c: Its quintic one.
        adam_lr_ratio: The factor of the rate in AdamW's steps.
        momentum: The share of a matrix's momentum that each step keeps.
        ns_steps: The number of iterations.
        nesterov: Whether the momentum looks ahead.
        rms_rate: The root mean square of a matrix's step, over the rate. None leaves it unscaled.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float | None = 1e-7,
        weight_decay: float | None = 0.004,
        *,
        exclude_layers: str | Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.7750,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **kwargs: Unpack[OptionsButDecay],
    ) -> None:
        super().__init__(learning_rate, **Options(**kwargs, weight_decay=weight_decay))
        self.adam_beta_1 = errors.in_range("adam_beta_1", adam_beta_1, 0, 1)
        self.adam_beta_2 = errors.in_range("adam_beta_2", adam_beta_2, 0, 1)
        errors.in_range("adam_weight_decay", adam_weight_decay or 0, 0)
        errors.in_range("rms_rate", rms_rate or 0, 0)
        self.adam_weight_decay, self.rms_rate = adam_weight_decay, rms_rate
        self.epsilon, self.exclude_embeddings = checked_epsilon(epsilon), exclude_embeddings
        patterns = [exclude_layers] if isinstance(exclude_layers, str) else exclude_layers or ()
        self.exclude_layers = [checked_pattern("exclude_layers", each) for each in patterns]
        self.muon_a, self.muon_b, self.muon_c = muon_a, muon_b, muon_c
        self.adam_lr_ratio = errors.in_range("adam_lr_ratio", adam_lr_ratio, 0)
        self.momentum, self.nesterov = errors.in_range("momentum", momentum, 0, 1), nesterov
        self.ns_steps = errors.whole_number("ns_steps", ns_steps, 0)


def _is_left_to_adam(muon: Muon, weight: Variable) -> bool:
    patterns = [*muon.exclude_layers, *(["(?i)embedding"] if muon.exclude_embeddings else [])]
    paths = muon._kerax.paths_of(weight)
    return weight.ndim != 2 or any(re.search(each, path) for each in patterns for path in paths)


@rules.has_slot.register
def _has_slot(muon: Muon, name: str, weight: Variable | None) -> bool:
    return name != "velocity" or _is_left_to_adam(muon, _known(muon, weight))


@rules.weight_decay.register
def _weight_decay(muon: Muon, weight: Variable | None) -> float | None:
    is_adams = _is_left_to_adam(muon, _known(muon, weight))
    return muon.adam_weight_decay if is_adams else muon.weight_decay


def _known(muon: Muon, weight: Variable | None) -> Variable:
    muon._kerax.required(weight)
    assert weight is not None
    return weight


@rules.rule(Muon, lambda _: [{"momentum": 0.0, "velocity": 0.0}])
def _muon_updates(muon: Muon, step: Step) -> Arrays:
    def updates(is_adams: bool, part: Step) -> Arrays:
        if is_adams:
            part.rate, betas = part.rate * muon.adam_lr_ratio, (muon.adam_beta_1, muon.adam_beta_2)
            return adam_updates(part, *moments(part, *betas), *betas, muon.epsilon)
        speeds = part.through(
            optax.trace(muon.momentum, muon.nesterov), part.grads, trace="momentum"
        )
        return part.descend(jax.tree.map(lambda speed: _direction(muon, speed), speeds))

    return step.in_groups([_is_left_to_adam(muon, _known(muon, w)) for w in step.weights], updates)


def _direction(muon: Muon, matrix: Tensor) -> Tensor:
    """Brings the singular values near 1, working on the side with the smaller Gram matrix."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (jnp.linalg.norm(matrix) + 1e-7)
    for _ in range(muon.ns_steps):
        gram = x @ x.T
        x = muon.muon_a * x + (muon.muon_b * gram + muon.muon_c * gram @ gram) @ x
    size = 1 if muon.rms_rate is None else muon.rms_rate * max(matrix.shape) ** 0.5
    return (x.T if is_tall else x) * size
