"""When `fit` resumes, backs up and clears, as `BackupAndRestore` has asked."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import jax

from kerax.callbacks.runs import BackupPlan
from kerax.checkpoints import contents
from kerax.engine.run import Run
from kerax.support import errors

# Several processes must agree that SIGTERM has come, which is too slow to ask at each step.
_STEPS_BETWEEN_POLLS = 64


class Backups:
    def __init__(self, run: Run, epochs: int) -> None:
        self._run, self._end = run, (epochs, 0)
        # Those whose folder is this fit's to write.
        self._plans: list[BackupPlan] = []
        self._stopped_mid_epoch = False

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        run, cleared = self._run, []
        with contextlib.ExitStack() as stack:
            for plan in run.backup_plans:
                stack.enter_context(plan.folder.claimed())
            self._plans = [plan for plan in run.backup_plans if self._take_over(plan)]
            with run.saving_to(*(plan.folder for plan in run.backup_plans)):
                yield
                # A backup from beyond the last epoch belongs to a later fit of the same script.
                if (run.epoch, run.step) <= self._end:
                    cleared = [plan.folder for plan in self._plans if plan.deletes]
                for folder in cleared:
                    folder.clear()
        for folder in cleared if jax.process_index() == 0 else ():
            folder.remove_if_empty()

    def _take_over(self, plan: BackupPlan) -> bool:
        """A script may have several fits, each with its own data or rate, in one folder."""
        run = self._run
        if not (stored := plan.folder.latest()):
            return True
        contents.require_same_model(run, stored)
        if not (error := contents.other_run_error(run, stored)):
            run.resume(stored)
            return True
        position = stored.entry("epoch"), stored.entry("step")
        if position > self._end:
            errors.warn(
                f"The checkpoint '{stored.name}' is of a later fit, and is kept for it. This one "
                "trains from its start, with no backups. Give each fit a folder of its own."
            )
        elif position > (run.epoch, 0):
            raise error
        return position <= self._end

    def steps_until_due(self) -> int:
        periods = [plan.every for plan in self._plans]
        periods += [_STEPS_BETWEEN_POLLS] if jax.process_count() > 1 else []
        return min((n - self._run.feed.taken % n for n in periods if n), default=sys.maxsize)

    def after_dispatch(self) -> None:
        taken = self._run.feed.taken
        self._stopped_mid_epoch = bool(self._run.model.stop_training)
        polls = jax.process_count() == 1 or taken % _STEPS_BETWEEN_POLLS == 0
        self._back_up(lambda every: every is not None and taken % every == 0, polls)

    def after_epoch(self) -> None:
        # An epoch that was cut short is resumed from where it stopped, not from its end.
        if not self._stopped_mid_epoch:
            self._back_up(lambda every: every is None, polls=True)

    def _back_up(self, is_due: Callable[[int | None], bool], polls: bool) -> None:
        run = self._run
        is_over = run.model.stop_training or (run.epoch, run.step) == self._end
        if polls:
            run.exit_if_terminated(lambda: self._save(self._plans))
        self._save([x for x in self._plans if (not x.deletes if is_over else is_due(x.every))])

    def _save(self, plans: list[BackupPlan]) -> None:
        taken = self._run.feed.taken
        for plan in plans:
            plan.folder.save(taken, *contents.capture(self._run), range(taken, sys.maxsize))
