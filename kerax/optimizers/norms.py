"""The norm of the gradients that a training step applies, for its logs."""

import dataclasses
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TypeAlias

import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.scope import Scope, current_scope
from kerax.core.variable import active_scope
from kerax.metrics import Mean
from kerax.support.context import setting
from kerax.support.types import Tensor

NAME = "gradient_norm"


class _GradientNorm(Mean):
    """A mean that is reset and backed up with a model's metrics, but is not among their results."""

    has_heard = False

    def mean(self) -> Tensor:
        return super().result()

    def result(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {}


# A class of a public name would be listed among the optimizers.
GradientNorm: TypeAlias = _GradientNorm


@dataclasses.dataclass
class Listener:
    metric: GradientNorm
    # That of the step.
    scope: Scope | None

    def note(self, grads: Iterable[Tensor], skips_overflow: bool) -> None:
        norm = jnp.sqrt(sum(jnp.sum(abs(tensors.widened(grad)) ** 2) for grad in grads))
        counts = jnp.isfinite(norm) | (not skips_overflow)
        # The scope of a stateless call would drop the write, while that of a branch carries it out.
        is_reachable = self.scope and self.scope.accepts_writes()
        with setting(active_scope, self.scope if is_reachable else current_scope()):
            self.metric.update_state(jnp.where(counts, norm, 0), counts.astype(norm.dtype))
        self.metric.has_heard = True


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
