"""The data that a run validates on, and the names that its figures are logged under."""

import contextlib
import dataclasses
from collections.abc import Container, Iterator, Mapping

from kerax.callbacks.logs import Figures, validation_prefix
from kerax.data.feed import Feed

# The name of the only set, where `validation_data` is no dict of them.
UNNAMED = ""


@dataclasses.dataclass
class ValidationSet:
    feed: Feed
    steps: int | None
    is_spent: bool = False


@dataclasses.dataclass
class Validation:
    sets: dict[str, ValidationSet]
    frequency: int | Container[int]

    @property
    def names(self) -> list[str]:
        return [name for name in self.sets if name != UNNAMED]

    def is_due(self, epoch: int) -> bool:
        if isinstance(self.frequency, Container):
            return epoch + 1 in self.frequency
        return (epoch + 1) % self.frequency == 0


def argument_for(name: str) -> str:
    return "validation_data" if name == UNNAMED else f"validation_data[{name!r}]"


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Has an error say which set it is about."""
    try:
        yield
    except Exception as error:
        if name != UNNAMED:
            error.add_note(f"This is about {argument_for(name)}.")
        raise


def as_logs(figures_by_set: Mapping[str, Figures]) -> Figures:
    logs = {}
    for name, figures in figures_by_set.items():
        for figure, value in figures.items():
            if (key := validation_prefix(name) + figure) in logs:
                raise ValueError(
                    f"Two sets of validation_data would both log '{key}'. Rename the set {name!r}."
                )
            logs[key] = value
    return logs
