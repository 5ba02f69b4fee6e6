"""A step's figures, fetched only when someone reads them, and reported by one process."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

# Logs on the host: floats, and arrays for figures with several values.
Figures = dict[str, Any]


def is_first_process() -> bool:
    """Whether this is the process that prints and writes logs."""
    return jax.process_index() == 0


def say(message: str) -> None:
    if is_first_process():
        # A progress bar may be waiting on the current line.
        wipe = "\r\x1b[K" if getattr(sys.stdout, "isatty", bool)() else ""
        print(wipe + message, flush=True)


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
