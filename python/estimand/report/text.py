"""A result as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from estimand.report.display import compact

if TYPE_CHECKING:
    from estimand.result import Result

# A longer table shows only its two ends.
MOST_ROWS = 80


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> list[str]:
    """The first `names` columns go left, and the numbers right."""
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = (
            cell.ljust(width) if index < names else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        return "  ".join(cells).rstrip()

    return [line(row) for row in table]


def shown_rows(result: "Result") -> list[int]:
    every = list(range(len(result.measured[0])))
    return every if len(every) <= MOST_ROWS else every[: MOST_ROWS // 2] + every[-MOST_ROWS // 2 :]


def render(result: "Result") -> str:
    which = shown_rows(result)
    table = compact(result, which=which)
    lines = aligned(table.header, table.rows, table.names)
    if hidden := len(result.measured[0]) - len(which):
        lines.insert(1 + MOST_ROWS // 2, f"... {hidden:,} more rows in .summary() ...")
    return "\n".join([table.title, "", *lines, *([""] if table.notes else []), *table.notes])
