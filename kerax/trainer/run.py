"""A `Fit` that can be left after any step and taken up again."""

from __future__ import annotations

import contextlib
import copy
import signal
import time
from collections.abc import Iterator
from typing import Any

import jax

from kerax.callbacks.signals import HeldSignal
from kerax.checkpoints import contents
from kerax.checkpoints.format import Groups, Stored
from kerax.core.variable import Variable
from kerax.engine import fitting
from kerax.models import runners
from kerax.support import errors


class Run:
    """Between two `entered` blocks the model is the user's, to evaluate, change or compile."""

    def __init__(self, fit: fitting.Fit, distribution: Any) -> None:
        self.fit, self._distribution = fit, distribution
        self.seconds, self._entered_at = 0.0, 0.0
        self._running_figures: dict[Variable, Any] = {}
        # What the callbacks knew, for as long as they are not between train_begin and train_end.
        self._resting_states: dict[str, Any] | None = {}
        self._is_in_epoch = False

    @property
    def step(self) -> int:
        return self.fit.first_batch + self.fit.step

    @property
    def elapsed(self) -> float:
        return self.seconds + (time.monotonic() - self._entered_at if self._entered_at else 0)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        fit, model = self.fit, self.fit.model
        if model._fit is fit:
            yield
            return
        with contextlib.ExitStack() as stack:
            if self._distribution:
                stack.enter_context(self._distribution.scope())
            stack.enter_context(runners.trainable_as_compiled(model))
            stack.enter_context(runners.precision_of(model))
            fit.executor = runners.for_training(model, (), fit.callbacks._nan_stops)
            if fit.validation:
                fit.validation.executor = runners.for_testing(model)
            fitting.put_back(self._running_figures)
            stack.callback(self._leave, model._fit)
            model._fit, self._entered_at = fit, time.monotonic()
            yield

    def _leave(self, enclosing: Any) -> None:
        model = self.fit.model
        model._fit, self.seconds, self._entered_at = enclosing, self.elapsed, 0.0
        self._running_figures = {v: v.value for v in fitting.metric_variables(model)}
        if model._wrapped:
            model._wrapped._export()

    def begin(self) -> None:
        """Wakes the callbacks, which go on from what they knew."""
        fit = self.fit
        fit.model.stop_training = False
        if self._resting_states is not None:
            # They may be lists that `on_train_begin` empties in place.
            states = copy.deepcopy(self._resting_states)
            with fitting.values_kept(fit.step_variables() if self.step else []):
                fit.callbacks.on_train_begin()
            fit.callbacks.set_state(states)
            self._resting_states, self._is_in_epoch = None, False

    def train(self, limit: int, termination: HeldSignal) -> None:
        fit = self.fit
        fit.bookmark.seek(fit.executor.capacity_of)
        if not (self._is_in_epoch and fit.is_mid_epoch):
            fit.begin_epoch()
            self._is_in_epoch = True
        is_alone = jax.process_count() == 1
        # Ctrl-C waits for the dispatch, so that the count of steps stays that of the weights.
        with HeldSignal(signal.SIGINT) as interrupt:
            try:
                steps = fit.train(
                    limit, lambda: is_alone and (interrupt.has_come or termination.has_come)
                )
            except BaseException:
                self._reopen_data()
                raise
        if steps.ran_out:
            if not self.step:
                steps.require_data("data", "total_steps")
            fit.model.stop_training = True
            errors.warn(
                f"data ran out after step {self.step}, so training stops. A generator lasts for "
                "one pass: make it endless, or pass a list or dataset that can be read again."
            )

    def _reopen_data(self) -> None:
        feed = self.fit.feed
        feed.close() if feed.source.can_restart else feed.seek(feed.pass_index + 1)

    def finish(self) -> None:
        self.fit.finish()
        self.rest()

    def rest(self) -> None:
        self._resting_states = self._callback_states()
        self.fit.callbacks._close()

    def _callback_states(self) -> dict[str, Any]:
        resting = self._resting_states
        return self.fit.callbacks.get_state() if resting is None else resting

    def capture(self) -> tuple[Groups, dict[str, Any]]:
        groups, state = contents.capture(self.fit, self._callback_states())
        return groups, state | {"elapsed": self.elapsed}

    def restore(self, stored: Stored) -> None:
        state = contents.restore(self.fit, stored)
        self.seconds, self._entered_at = state.get("elapsed", 0.0), time.monotonic()
        self.fit.callbacks._close()
        self._resting_states = state["callbacks"]
