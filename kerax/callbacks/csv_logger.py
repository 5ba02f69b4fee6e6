"""Each epoch's figures as a row of a CSV file."""

import csv
import os
from pathlib import Path
from typing import Any

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import is_first_process
from kerax.support import files

_MISSING = "NA"


class CSVLogger(Callback):
    """Writes a row for each epoch to `filename`, with `separator` between its cells.

    With `append` the rows already there are kept.
    """

    _remembered = ("_table",)

    def __init__(
        self, filename: files.PathLike, separator: str = ",", append: bool = False
    ) -> None:
        self._path = files.as_path("filename", filename)
        if not isinstance(separator, str) or len(separator) != 1:
            raise ValueError(f"separator must be one character, got {separator!r}.")
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        self._table = [["epoch"]]
        self._file_is_current = False

    def on_train_begin(self, logs: Logs = None) -> None:
        # The file is left as it is until the first row, as the run may turn out to be resumed.
        self._table, self._file_is_current = [["epoch"]], False
        if not is_first_process():
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+", newline="", encoding="utf-8") as file:
            if self.append and file.tell():
                file.seek(0)
                self._table = list(csv.reader(file, delimiter=self.sep))
        if "epoch" not in self._table[0]:
            raise ValueError(
                f"append=True needs a log with an 'epoch' column, but '{self.filename}' starts "
                f"with {self._table[0][:3]}. Pass its separator, or another filename."
            )

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._file_is_current = False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        cells = {_cell(name): _cell(value) for name, value in sorted((logs or {}).items())}
        cells["epoch"] = str(epoch)
        if new := [name for name in cells if name not in self._table[0]]:
            header, *rows = self._table
            self._table = [header + new, *(row + [_MISSING] * len(new) for row in rows)]
            self._file_is_current = False
        self._table.append([cells.get(name, _MISSING) for name in self._table[0]])
        if self._file_is_current:
            self._write(self._path, "a", self._table[-1:])
        self._bring_up_to_date()

    def on_train_end(self, logs: Logs = None) -> None:
        self._bring_up_to_date()

    def _bring_up_to_date(self) -> None:
        if is_first_process() and not self._file_is_current:
            with files.atomic_write(self._path) as draft:
                self._write(draft, "w", self._table)
            self._file_is_current = True

    def _write(self, path: Path, mode: str, rows: list[list[str]]) -> None:
        with path.open(mode, newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=self.sep).writerows(rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula.
        is_formula = value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r"))
        return f"'{value}" if is_formula else value
    array = np.asarray(value)
    return str(array.tolist()) if array.ndim or array.dtype.kind in "biuf" else _cell(str(value))
