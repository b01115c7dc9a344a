"""Text tables as R, Stata and spreadsheets save them.

The header is the first line that holds the wanted names, which also settles the delimiter. Arrow
reads the rest.
"""

import codecs
import csv
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from estimand.outside.source import Source, folded, places_of

# A lone column fits any of these; the first leaves its decimal commas whole.
_DELIMITERS = ";,\t| "
# The header must be within this many bytes and lines.
_HEAD_BYTES, _HEAD_LINES = 1 << 20, 200


class Layout(NamedTuple):
    delimiter: str
    header_line: int
    names: list[str]


def read_delimited(path: Path, wanted: list[str], encoding: str) -> Source:
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    with pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES).decode(encoding, "replace").removeprefix("\ufeff")
    misread = ValueError(
        f"{path.name} is not {encoding} text. Give its encoding: spreadsheets save 'cp1252' as "
        "CSV on Windows, and 'utf-16' as Unicode text."
    )
    if "\0" in head:
        raise misread
    if not head.strip():
        raise ValueError(f"{path.name} is empty")
    try:
        layout = _layout(re.split(r"\r\n|\r|\n", head, maxsplit=_HEAD_LINES)[:_HEAD_LINES], wanted)
    except ValueError as error:
        if "\ufffd" in str(error):
            raise misread from None
        raise
    places = places_of(wanted, layout.names)
    others = [place for place in range(len(layout.names)) if place not in places]
    try:
        cells, skipped = _read(path, layout, places, encoding)
        columns = [pc.utf8_trim_whitespace(column.cast(pa.string())) for column in cells]
    except (pa.ArrowInvalid, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise misread from None
        raise

    def place(row: int) -> str:
        line = layout.header_line + 1 + row
        for other in skipped:
            line += other <= line
        return f"line {line}"

    semicolons = layout.delimiter == ";" and len(layout.names) > 1
    source = Source(dict(zip(wanted, columns, strict=True)), place, "," if semicolons else ".")
    return source.without_empty_rows(lambda: others and _read(path, layout, others, encoding)[0])


def _split(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _layout(lines: list[str], wanted: list[str]) -> Layout:
    candidates = (
        Layout(delimiter, number, _split(line, delimiter))
        for delimiters in (_DELIMITERS[:-1], _DELIMITERS[-1])
        for number, line in enumerate(lines, 1)
        for delimiter in delimiters
    )

    def fit(layout: Layout) -> tuple[int, bool, int]:
        alike = len(set(map(folded, layout.names)) & set(map(folded, wanted)))
        # A title may name the columns too, but a header has as many cells as the rows below it.
        below = _rows_below(lines, layout)[:1]
        agrees = all(
            len(_split(row, layout.delimiter)) - len(layout.names) in (0, 1) for row in below
        )
        wide = len(layout.names) > 1 and layout.delimiter != " "
        return alike, agrees and (wide or alike > 0), len(set(layout.names) & set(wanted))

    layout = max(candidates, key=fit)
    places_of(wanted, layout.names)
    below = _rows_below(lines, layout)[:20]
    rows = [_split(line, layout.delimiter) for line in below]
    if rows and all(len(row) == len(layout.names) + 1 for row in rows):
        if not any(row[-1] for row in rows):
            return layout._replace(names=[*layout.names, ""])
        # R's write.table gives row names no heading. Stray decimal commas add a cell as well.
        quoted = all(line.startswith('"') for line in below)
        if len({row[0] for row in rows}) == len(rows) and (quoted or layout.delimiter != ","):
            return layout._replace(names=["", *layout.names])
    return layout


def _rows_below(lines: list[str], layout: Layout) -> list[str]:
    return [line for line in lines[layout.header_line :] if not _is_blank(line)]


def _is_blank(line: str) -> bool:
    return not line.strip(_DELIMITERS + "\x1a")


def _read(
    path: Path, layout: Layout, places: list[int], encoding: str
) -> tuple[list[Any], list[int]]:
    """The cells of these columns as bytes, and the numbers of the lines that were passed over."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def irregular(row: Any) -> str:
        if _is_blank(row.text) or row.text.startswith("# "):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    last = len(layout.names) - 1
    names = [str(place) for place in dict.fromkeys([*places, last])]
    try:
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(
                skip_rows=layout.header_line,
                column_names=[str(place) for place in range(len(layout.names))],
                encoding=encoding,
                # Arrow knows a row's number only on one thread.
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            arrow_csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.binary())
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise ValueError(
                f"line {row.number} has {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}: {row.text!r:.100}"
            ) from None
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            raise ValueError("the table has no rows") from None
        raise
    # Arrow lets a quote that is never closed take the rest of the file as the last cell.
    final = table[str(last)][-1].as_py() if len(table) else b""
    if any(line.count(layout.delimiter.encode()) == last for line in final.splitlines()[1:]):
        line = layout.header_line + len(table) + len(skipped)
        raise ValueError(f"line {line} opens a quote that is never closed")
    return table.columns[: len(places)], skipped
