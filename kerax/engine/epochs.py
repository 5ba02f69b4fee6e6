"""Advancing a run by epochs, as `fit` does."""

import contextlib

from kerax.engine.backups import Backups
from kerax.engine.loop import Steps
from kerax.engine.run import Run
from kerax.support import errors


def train(run: Run, epochs: int, steps_per_epoch: int | None) -> None:
    with run.entered(), contextlib.ExitStack() as closing:
        for close in [run.callbacks.close, *(feed.close for feed in run.feeds)]:
            closing.callback(close)
        run.begin()
        backups = Backups(run, epochs)
        with backups.kept():
            while run.epoch < epochs and not run.model.stop_training:
                run.enter_epoch()
                steps = run.advance(steps_per_epoch, overseer=backups if run.backup_plans else None)
                if steps.ran_out:
                    _stop_for_lack_of_data(run, steps, epochs)
                if steps.done or not steps.ran_out:
                    run.end_epoch(run.validation is not None and run.validation.is_due(run.epoch))
                    backups.after_epoch()
            run.finish()


def _stop_for_lack_of_data(run: Run, steps: Steps, epochs: int) -> None:
    if not run.feed.taken:
        steps.require_data("x", "steps_per_epoch")
    run.model.stop_training = True
    errors.warn(
        f"x ran out of batches after {steps.done} steps of epoch {run.epoch + 1} of "
        f"{epochs}, so training stops early. A generator lasts for one pass: make it "
        "endless and set steps_per_epoch, or pass a list or dataset that can be read again."
    )
