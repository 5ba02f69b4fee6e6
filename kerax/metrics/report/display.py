"""Tables for a terminal and a notebook, and the axes that reports draw on."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, TypeAlias

from kerax.support import errors
from kerax.support.output import columns_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The header and then the rows. An empty row is a gap.
Table: TypeAlias = list[list[str]]

_LINE_WIDTH, _GAP, _LABEL_WIDTH, _MOST_TICKS = 79, "   ", 28, 41


def count(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.2f}"


def number(value: float) -> str:
    """A figure of any size."""
    return f"{value:.4f}" if 0.01 <= abs(value) < 1e7 or value == 0 else f"{value:.3e}"


def shortened(text: str, width: int = _LABEL_WIDTH) -> str:
    """`text` on one line, without its middle if need be, since names often differ at the end."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    short, kept = text, min(len(text), width - 3)
    while columns_of(short) > width:
        short = f"{text[: kept - kept // 2]}...{text[len(text) - kept // 2 :]}"
        kept -= 1
    return short


def heading(text: str) -> str:
    return f"{shortened(text, _LINE_WIDTH)}\n{'-' * columns_of(shortened(text, _LINE_WIDTH))}"


def as_text(table: Table) -> str:
    table = [[shortened(cell, _LINE_WIDTH) for cell in row] for row in table]
    widths = [max(map(columns_of, column)) for column in zip(*filter(None, table), strict=True)]
    while sum(widths) + len(_GAP) * (len(widths) - 1) > _LINE_WIDTH:
        widths[widths.index(max(widths))] -= 1

    def fitted(cell: str, width: int) -> str:
        cell = shortened(cell, width)
        return " " * (width - columns_of(cell)) + cell

    return "\n".join(_GAP.join(map(fitted, row, widths)) for row in table)


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def as_html(table: Table) -> str:
    header, *rows = filter(None, table)
    head = "".join(tagged("th", cell) for cell in header)
    body = "".join(
        f"<tr>{tagged('th' if not header[0] else 'td', name)}"
        f"{''.join(tagged('td', cell) for cell in cells)}</tr>"
        for name, *cells in rows
    )
    style = "margin-left: 0"
    return f'<table style="{style}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def without_math(markup: str) -> str:
    """A notebook would typeset whatever lies between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def new_axes(width: float, height: float, panels: int = 1) -> list[Axes]:
    """Panels of this size in inches, three to a row, on a new figure."""
    pyplot = errors.import_extra("matplotlib.pyplot", "plot")
    columns = 2 if panels == 4 else min(panels, 3)
    rows = -(-panels // columns)
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]


def ticks(names: list[str]) -> tuple[range, list[str]]:
    step = 1 + len(names) // _MOST_TICKS
    return range(0, len(names), step), [shortened(name) for name in names[::step]]
