"""The benchmarks print their figures as Markdown tables, which publish.py copies into the manual.

Each row is printed as soon as it is known, so that a run which is cut short is not lost.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence

FIRST_COLUMN_WIDTH = 48
LEAST_COLUMN_WIDTH = 9


class Table:
    """Making a table prints its header."""

    def __init__(self, *columns: str) -> None:
        self._widths = [FIRST_COLUMN_WIDTH, *(max(len(column), LEAST_COLUMN_WIDTH) for column in columns[1:])]
        print()
        self.add(*columns)
        print("|" + "|".join("-" * (width + 2) for width in self._widths) + "|")

    def add(self, name: str, *figures: str | float | None) -> None:
        """Print a row. Numbers are rounded to whole ones, and None leaves its cell empty."""
        cells = [name.ljust(self._widths[0])]
        for figure, width in zip(figures, self._widths[1:], strict=True):
            text = "" if figure is None else figure if isinstance(figure, str) else f"{figure:,.0f}"
            cells.append(text.rjust(width))
        print("| " + " | ".join(cells) + " |", flush=True)


def with_range(readings: Sequence[float], style: str = ",.0f") -> str:
    """Return the median of some readings, with the lowest and the highest in brackets if they differ."""
    median = f"{statistics.median(readings):{style}}"
    if min(readings) == max(readings):
        return median
    return f"{median} ({min(readings):{style}} to {max(readings):{style}})"


def tables_in(text: str) -> list[list[list[str]]]:
    """Return the Markdown tables of a text, each as its header and its rows."""
    tables: list[list[list[str]]] = []
    rows: list[list[str]] = []
    for line in text.splitlines():
        if line.startswith("|-"):
            rows = [rows.pop()]
            tables.append(rows)
        elif line.startswith("|"):
            rows.append([cell.strip() for cell in line.split("|")[1:-1]])
    return tables


def as_markdown(table: list[list[str]]) -> str:
    header, *rows = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in table]
    return "\n".join([header, "|" + "---|" * len(table[0]), *rows])
