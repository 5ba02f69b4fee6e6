"""The one loop: takes batches from a feed, runs them, and tells the callbacks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, Protocol

import jax
import numpy as np

from kerax import config
from kerax.callbacks.audience import Audience
from kerax.callbacks.logs import LazyLogs, say
from kerax.data.feed import Feed, Span
from kerax.data.source import Block, CapacityOf
from kerax.engine.executor import Executor
from kerax.engine.feedback import Feedback
from kerax.engine.lookahead import Lookahead
from kerax.engine.shares import SharedBlock, Shares
from kerax.support import errors, processes
from kerax.support.types import Nest, Tensor

_FEW_BATCHES = 16


class Overseer(Protocol):
    """Acts between dispatches, once the callbacks have."""

    def steps_until_due(self) -> int: ...
    def after_dispatch(self) -> None: ...


class Steps:
    """Up to `limit` steps, or one pass over the data. Iterating yields each dispatch's outputs.

    Training starts the data again to reach its limit, while evaluation never counts a row twice.
    """

    def __init__(
        self,
        mode: str,
        executor: Executor,
        feed: Feed,
        callbacks: Audience,
        limit: int | None,
        should_stop: Callable[[], bool] = lambda: False,
        done: int = 0,
        overseer: Overseer | None = None,
    ) -> None:
        self.mode, self.executor, self.feed, self.callbacks = mode, executor, feed, callbacks
        self.limit, self.should_stop, self.done = limit, should_stop, done
        self.ran_out, self._overseer = False, overseer
        # Unlike the limit, it never makes an epoch longer than the data. Predictions stay whole.
        self.cap = None if mode == "predict" else config.max_steps_per_epoch()

    def __iter__(self) -> Iterator[tuple[Span, Any]]:
        if not self.executor.placement.spans_processes:
            yield from self._dispatches(self.should_stop)
            return
        with processes.naming_lost_processes():
            self.feed.shares = self.feed.shares or Shares(self.feed.source, self.executor.placement)
            # Only a user's batch hook can stop one process alone, and asking costs a round trip.
            asks = processes.any_says(self.callbacks.sees_every_batch(self.mode))
            yield from self._dispatches(
                lambda: processes.any_says(self.should_stop()) if asks else self.should_stop()
            )

    def _dispatches(self, should_stop: Callable[[], bool]) -> Iterator[tuple[Span, Any]]:
        executor = self.executor
        lookahead = executor.lookahead = executor.lookahead or Lookahead(executor)
        with executor.lock:
            # An error or Ctrl-C may have left steps owed.
            lookahead.catch_up()
            executor.begin()
        looks_ahead = self.mode == "train" and self.callbacks.sees_every_batch("train")
        with contextlib.closing(
            Feedback(executor, self.feed, self._index, self.should_stop)
        ) as feedback:
            while ready := self._next_span(feedback):
                due = self._until_due()
                ready = ready._replace(stop=min(ready.stop, ready.start + self._left()))
                early = ready.block.run_early
                count = min(ready.stop - ready.start, sys.maxsize if early else executor.pace, due)
                span = ready._replace(stop=ready.start + count)
                if self.mode == "train" and not executor.is_introduced:
                    self._introduce_devices(span.block)
                self.callbacks.batch_begin(self.mode, self.done)
                with executor.lock:
                    if early:
                        outputs = early.result()
                    elif looks_ahead:
                        outputs = lookahead.step(ready, self._index())
                    else:
                        outputs = executor.run(span, self._index())
                    self.feed.advance(count)
                    self.done += count
                    if count == due:
                        executor.settle()
                yield span, outputs
                logs = _predict_logs(span, outputs) if self.mode == "predict" else LazyLogs(outputs)
                self.callbacks.batch_end(self.mode, self.done - 1, logs)
                if self._overseer:
                    self._overseer.after_dispatch()
                if should_stop():
                    break
        with executor.lock:
            lookahead.catch_up()
            executor.settle()
        if self.done == self.cap and self._is_capped(self.limit or self.feed.source.steps or inf):
            errors.warn(
                f"max_steps_per_epoch is set, so only {self.cap} batches are read at a time."
            )

    def _is_capped(self, steps: float | None) -> bool:
        return bool(self.cap and steps and self.cap < steps)

    def _until_due(self) -> int:
        due = self.callbacks.steps_until_due(self.mode, self.done)
        return min(due, self._overseer.steps_until_due()) if self._overseer else due

    def _index(self) -> int:
        """Checks name a training step by its number in the whole run, not in the epoch."""
        return self.feed.taken if self.mode == "train" else self.done

    def _introduce_devices(self, block: Block) -> None:
        self.executor.is_introduced = True
        placement, jobs = self.executor.placement, jax.process_count()
        if placement.mesh.size == 1:
            return
        if (self.callbacks.params or {}).get("verbose"):
            across = f" in {jobs} processes" if placement.spans_processes else ""
            say(f"Training on {placement.mesh.size} devices{across}.")
        rows = jax.tree.leaves(block.arrays)[0].shape[int(block.capacity > 1)]
        if rows % placement.replicas and 1 not in (self.limit, self.feed.source.steps):
            errors.warn(
                f"A batch of {rows} rows does not divide among {placement.replicas} devices, so "
                f"each computes all of it. Use batch_size={rows + -rows % placement.replicas}."
            )

    def _left(self) -> int:
        limit = sys.maxsize if self.limit is None else self.limit
        return min(limit, self.cap or limit) - self.done

    def _next_span(self, feedback: Feedback) -> Span | None:
        feed, executor = self.feed, self.executor
        is_brief = self.mode != "train" and (feed.source.steps or sys.maxsize) <= _FEW_BATCHES
        capacity_of: CapacityOf = executor.capacity_of_few if is_brief else executor.capacity_of
        # A stream may depend on what a callback or a step does, so it is not read ahead of one.
        if self.callbacks.sees_every_batch(self.mode) or feed.is_in_step or executor.is_eager:
            read_ahead = 0
        else:
            read_ahead = self._until_due()
            capacity_of = feedback.watching(capacity_of)
        while self._left() > 0:
            if span := feed.peek(min(self._left(), read_ahead), capacity_of):
                return span
            was_empty = feed.offset == 0
            feed.seek(feed.pass_index + 1)
            # Under a cap, an epoch may start anywhere in a pass, even at its end.
            goes_on = self.limit or not self.done or self._is_capped(feed.source.steps)
            if was_empty or not goes_on or self.mode != "train":
                self.ran_out = was_empty or self.limit is not None
                break
        return None

    def last_logs(self) -> dict[str, Any]:
        """Runs all the steps, and returns what the last one logged."""
        outputs = None
        for _, outputs in self:  # noqa: B007
            pass
        return dict(LazyLogs(outputs or {}))

    def all_outputs(self) -> Any:
        """Runs all the steps, and joins their outputs on the host as each arrives."""
        parts, waiting = [], None
        for dispatched in self:
            if waiting:
                parts.append(_rows_of(*waiting))
            waiting = dispatched
        if waiting:
            parts.append(_rows_of(*waiting))
        return jax.tree.map(_join, *parts) if parts else None

    def require_data(self, argument: str, limit_argument: str) -> None:
        """Raises if there was no batch at all, and warns if there were fewer than asked for."""
        if not self.done:
            raise ValueError(
                f"{argument} gave no batches. It is empty, or it is a generator that has already "
                "been exhausted: pass a new one, or a list or dataset that can be read again."
            )
        if self.ran_out:
            errors.warn(
                f"{argument} ran out after {self.done} batches, short of {limit_argument}="
                f"{self.limit}. Lower {limit_argument}, or leave it out."
            )


def capped(steps: int | None) -> int | None:
    """How many of them an epoch or an evaluation takes."""
    return steps and min(steps, config.max_steps_per_epoch() or steps)


def _rows_of(span: Span, outputs: Nest[Tensor]) -> Any:
    def rows(output: Tensor | np.ndarray) -> np.ndarray:
        output = np.asarray(output)
        if isinstance(span.block, SharedBlock):
            return np.atleast_1d(output)[span.block.own_rows]
        if span.block.capacity == 1:
            return np.atleast_1d(output)
        output = output[span.start : span.stop]
        return output.reshape(-1, *output.shape[2:]).copy()

    return jax.tree.map(rows, outputs)


def _predict_logs(span: Span, outputs: Nest[Tensor]) -> LazyLogs:
    return LazyLogs({"outputs": outputs}, lambda outputs: _rows_of(span, outputs))


def _join(*parts: np.ndarray) -> np.ndarray:
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(
            f"Batches gave outputs of shapes {sorted({part.shape for part in parts})}, which do "
            "not form one array. Pad all inputs to one length, or use predict_on_batch."
        )
    return np.concatenate(parts)
