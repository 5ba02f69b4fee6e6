"""What callbacks can see of the run that a model is in."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Protocol

from kerax.callbacks.callback import Callback
from kerax.checkpoints.folder import Checkpoints


@dataclasses.dataclass(frozen=True)
class BackupPlan:
    folder: Checkpoints
    # The batches between two backups, or None for one after each epoch.
    every: int | None
    deletes: bool


class RunView(Protocol):
    # How many steps of the current epoch are done.
    step: int
    backup_plans: list[BackupPlan]
    # The name of the set that is being validated, or "".
    validation_set: str

    @property
    def listeners(self) -> Sequence[Callback]: ...
    @property
    def awaits_validation(self) -> bool: ...


_by_model: dict[int, RunView] = {}


def run_of(model: object) -> RunView | None:
    return _by_model.get(id(model))


@contextlib.contextmanager
def showing(run: RunView, model: object) -> Iterator[None]:
    """A callback may start another run of the same model inside this one."""
    enclosing, _by_model[id(model)] = run_of(model), run
    try:
        yield
    finally:
        _by_model.pop(id(model), None)
        if enclosing:
            _by_model[id(model)] = enclosing
