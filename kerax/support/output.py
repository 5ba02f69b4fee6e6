"""Where kerax's messages go: to the screen, or to Python's logging."""

import dataclasses
import logging
import sys
import unicodedata


@dataclasses.dataclass
class _Screen:
    is_used: bool = True
    # The columns that a progress bar has filled on a line that it has not ended.
    pending: int = 0


screen = _Screen()


def is_terminal() -> bool:
    return screen.is_used and getattr(sys.stdout, "isatty", bool)()


def is_notebook() -> bool:
    return screen.is_used and type(sys.stdout).__module__.startswith(("ipykernel", "marimo"))


def columns_of(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def show(message: str) -> None:
    """Prints a line in place of any progress bar, or logs it."""
    if not screen.is_used:
        logging.getLogger("kerax").info("%s", message)
        return
    wipe = ""
    if screen.pending and is_terminal():
        wipe = "\r\x1b[K"
    elif screen.pending and is_notebook():
        # A notebook knows no code that erases.
        wipe = "\r" + " " * screen.pending + "\r"
    screen.pending = 0
    print(wipe + message, flush=True)
