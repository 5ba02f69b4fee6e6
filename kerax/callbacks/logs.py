"""A step's figures, fetched only when someone reads them, and reported by one process."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from kerax.support import output

# Logs on the host: floats, and arrays for figures with several values.
Figures = dict[str, Any]


def is_first_process() -> bool:
    """Whether this is the process that prints and writes logs."""
    return jax.process_index() == 0


def say(message: str) -> None:
    if is_first_process():
        output.show(message)


def validation_prefix(set_name: str) -> str:
    return f"val_{set_name}_" if set_name else "val_"


def split_name(name: str, params: Mapping[str, Any] | None) -> tuple[str | None, str]:
    """The validation set and the figure in a logged name. The set is None for one of training."""
    for each in sorted(["", *(params or {}).get("validation_sets", ())], key=len, reverse=True):
        if name.startswith(prefix := validation_prefix(each)):
            return each, name.removeprefix(prefix)
    return None, name


def pop_step(figures: Figures, epoch: int) -> int:
    """Where a point goes on a curve. A Trainer's curves run over its steps."""
    return figures.pop("step") if isinstance(figures.get("step"), int) else epoch


def curves_of(figures: Mapping[str, object]) -> dict[str, float]:
    """The numbers among the figures. One with several values gives a curve for each."""
    return {
        f"{name}/{index}" if array.ndim else name: float(value)
        for name, figure in figures.items()
        if (array := np.asarray(figure)).dtype.kind in "biuf"
        for index, value in enumerate(array.flat)
    }


def to_host(value: object) -> Any:
    """A Python float, or a NumPy array for a figure with several values."""
    array = np.asarray(value)
    return np.array(array) if array.ndim else float(array)


class LazyLogs(Mapping[str, Any]):
    def __init__(self, on_device: Mapping[str, Any], fetch: Callable[[Any], Any] = to_host) -> None:
        self._on_device, self._fetch = on_device, fetch

    def __getitem__(self, name: str) -> Any:
        return self._fetch(self._on_device[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._on_device)

    def __len__(self) -> int:
        return len(self._on_device)
