"""Laying out the parts of a progress line within a number of columns."""

import itertools
from collections.abc import Iterator, Sequence

from kerax.support.output import columns_of

SEPARATOR = " - "
_INDENT = "  "


def on_one_line(heads: Sequence[Sequence[str]], figures: Sequence[str], columns: int) -> str:
    """As many whole figures as fit, and the count of the others.

    `heads` are ever shorter starts of the line. The first is only for when all the figures fit,
    and the others give way to the first figure.
    """

    def lines(head: Sequence[str], fewest: int) -> Iterator[str]:
        for shown in range(min(len(figures), columns), fewest - 1, -1):
            rest = f" (+{len(figures) - shown})" if shown < len(figures) else ""
            yield SEPARATOR.join([*head, *figures[:shown]]) + rest

    shorter = (lines(head, min(1, len(figures))) for head in heads[1:])
    choices = itertools.chain(lines(heads[0], len(figures)), *shorter, map(SEPARATOR.join, heads))
    return next((line for line in choices if columns_of(line) <= columns), heads[-1][0][:columns])


def wrapped(parts: Sequence[str], columns: int) -> list[str]:
    """All the parts, on lines that break between two of them, or else before a value."""
    lines = [parts[0]]
    for part in parts[1:]:
        if columns_of(longer := lines[-1] + SEPARATOR + part) <= columns:
            lines[-1] = longer
        elif columns_of(_INDENT + part) <= columns:
            lines.append(_INDENT + part)
        else:
            name, _, value = part.rpartition(" ")
            lines += [_INDENT + name, 2 * _INDENT + value] if name else [_INDENT + value]
    return lines
