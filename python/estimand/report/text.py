"""A result as plain text."""

import shutil
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from estimand.report.display import MOST_ROWS, compact, ledger_of, notes, one_line, title

if TYPE_CHECKING:
    from estimand.result import Result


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


def render(result: "Result", measures: Sequence[str] | None = None, whole: bool = False) -> str:
    """A table that is wider than the terminal continues beneath itself."""
    table = compact(result, measures, None if whole else MOST_ROWS)
    screen = max(shutil.get_terminal_size((100, 24)).columns, 60)
    widths = [max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)]
    blocks = [[title(result)]]
    for group in table.column_groups(widths, screen + 2):
        header, *rows = ([row[column] for column in group] for row in (table.header, *table.rows))
        blocks.append(lines := aligned(header, rows, table.names))
        if table.hidden:
            lines.insert(1 + len(rows) // 2, f"... {table.hidden:,} more rows in .summary() ...")
    statements, explanation = ledger_of(result)
    ledger = [f"{heading}: {text}" for heading, text in statements]
    wrapper = textwrap.TextWrapper(screen, subsequent_indent="  ")
    blocks.append(notes(result))
    blocks += [[wrapper.fill(one_line(line)) for line in part] for part in (ledger, explanation)]
    return "\n\n".join("\n".join(block) for block in blocks if block)
