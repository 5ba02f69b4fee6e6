"""Keeping data that uses the model in step with it, although batches are read ahead.

The step's variables are watched. When the data's code uses one, the batches that it has given so
far run first, so it finds the model as a plain loop would leave it.
"""

import functools
from collections.abc import Callable
from concurrent.futures import Future

from kerax.core import variable
from kerax.core.program import Program
from kerax.core.variable import Variable
from kerax.data.feed import Feed, Span
from kerax.data.source import Block, CapacityOf
from kerax.engine.executor import Executor
from kerax.engine.settings import Settings


class Feedback:
    def __init__(
        self,
        executor: Executor,
        feed: Feed,
        next_index: Callable[[], int],
        should_stop: Callable[[], bool],
    ) -> None:
        self._executor, self._feed, self._next_index = executor, feed, next_index
        self._should_stop = should_stop
        self._program: Program | None = None
        self._written: list[Variable] = []
        self._read: list[Variable] = []

    def watching(self, capacity_of: CapacityOf) -> CapacityOf:
        """Starts the watch, and widens it when `capacity_of` has traced a new step."""
        if not self._feed.source.may_use_model:
            return capacity_of

        def capacity_and_watch(batch: object) -> int:
            capacity = capacity_of(batch)
            self._watch()
            if capacity > 1:
                program = self._executor.program_for(batch, 0)
                self._feed.after_each_batch(functools.partial(self._look, program))
            return capacity

        self._watch()
        return capacity_and_watch

    def _watch(self) -> None:
        program = self._executor.latest_program
        if program is None or program is self._program:
            return
        self._program, self._settings = program, Settings()
        known = {*self._written, *program.checks.variables}
        written = [each for each in program.written if each not in known]
        read = list(set(program.read).difference(self._read))
        variable.watch(written, self._on_use)
        variable.watch(read, self._on_use_of_constant)
        self._written += written
        self._read += read

    def _look(self, program: Program) -> None:
        """No watcher tells of a plain value that the data's code has changed."""
        if program.attributes.changed() or self._should_stop():
            self._feed.catch_up(functools.partial(self._run, program=program))

    def _on_use(self, assigns: bool) -> None:
        self._feed.catch_up(self._run)

    def _on_use_of_constant(self, assigns: bool) -> None:
        if assigns:
            self._feed.catch_up(self._run)

    def _run(self, block: Block, program: Program | None = None) -> None:
        # A block with one batch costs more than the batch alone, and the next will be no longer.
        self._feed.is_in_step |= block.count == 1
        block.run_early = Future()
        try:
            with self._settings.restored():
                outputs = self._executor.run(
                    Span(block, 0, block.count), self._next_index(), program
                )
            block.run_early.set_result(outputs)
        except BaseException as failure:
            # It is the loop's to raise, not the data's.
            block.run_early.set_exception(failure)

    def close(self) -> None:
        self._feed.after_each_batch(None)
        variable.unwatch(self._written, self._on_use)
        variable.unwatch(self._read, self._on_use_of_constant)
