"""The wanted columns of a table, before their cells are interpreted."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from estimand.signatures import suggestion


@dataclass
class Source:
    # Arrow arrays, by name.
    columns: dict[str, Any]
    # Says where a row is, for messages.
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    # The decimal mark that is usual in this kind of file.
    usual_decimal: str = "."

    def without_empty_rows(self, read_others: Callable[[], Sequence[Any]]) -> "Source":
        """A row with something in another column is no empty row, but a missing estimate."""
        empty = _empty_in_all(list(self.columns.values()))
        if not empty.any():
            return self
        if others := read_others():
            empty &= _empty_in_all(others)
        rows = np.flatnonzero(~empty)
        columns = {name: column.filter(~empty) for name, column in self.columns.items()}
        return Source(columns, lambda row: self.place(int(rows[row])), self.usual_decimal)


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _empty_in_all(columns: Sequence[Any]) -> NDArray[Any]:
    empty = np.ones(len(columns[0]), bool)
    for column in columns:
        if not empty.any():
            break
        if is_text(column) or column.type == pa.binary():
            blank = pc.equal(pc.binary_length(column), 0).fill_null(True)
        else:
            blank = pc.is_null(column, nan_is_null=True)
        empty &= np.asarray(blank)
    return empty


def folded(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def places_of(wanted: Sequence[str], header: Sequence[Any]) -> list[int]:
    """A name in another case will do where the header does not have the name itself."""
    places = []
    for name in wanted:
        found = [place for place, other in enumerate(header) if other == name] or [
            place for place, other in enumerate(header) if folded(other) == folded(name)
        ]
        if not found:
            listed = ", ".join(f"{other!r:.40}" for other in header[:30])
            hint = suggestion(name, header)
            raise ValueError(f"the table has no column {name!r}; it has {listed}.{hint}")
        if len(found) > 1:
            raise ValueError(f"the table has {len(found)} columns called {name!r}")
        places += found
    if len(set(places)) < len(places):
        raise ValueError(f"two of the names {list(wanted)} fit the same column")
    return places
