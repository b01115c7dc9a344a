"""The files of replications, which never change: a row for each column of each stretch."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from estimand.kept import Box
from estimand.store.files import damaged, read_table, reading, write_tables
from estimand.store.layout import Name

PATTERN = "records-????????????????.parquet"
# A row group is read whole, and a file is held in memory until it is written.
_GROUP_NUMBERS, _FILE_NUMBERS = 1 << 17, 1 << 23
_SCHEMA = pa.schema(
    {
        "scenario": pa.string(),
        "first": pa.int64(),
        "estimator": pa.string(),
        "estimand": pa.string(),
        "field": pa.string(),
        "component": pa.int64(),
        "values": pa.large_list(pa.float64()),
    }
)


def lists(arrays: Sequence[NDArray[Any]]) -> pa.Array:
    offsets = np.cumsum([0, *(array.size for array in arrays)])
    return pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays, axis=None, dtype=float))


def arrays(column: pa.ChunkedArray) -> list[NDArray[Any]]:
    found = []
    for chunk in column.chunks:
        values = chunk.values.to_numpy()
        found += [values[start:stop] for start, stop in pairwise(chunk.offsets.to_pylist())]
    return found


@lru_cache(maxsize=4)
def _group(path: Path, group: int) -> list[NDArray[Any]]:
    with reading(path):
        return arrays(read_table(path, group, ["values"])["values"])


@dataclass(frozen=True)
class Stored(Sequence[Any]):
    """Some rows of a file, as columns. In records, a list of one number stands for a constant."""

    path: Path
    file_bytes: int
    group: int
    row: int
    rows: int
    is_records: bool
    # How many records a state file says there are.
    claimed: int | None = None

    def __len__(self) -> int:
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        columns = _group(self.path, self.group)[self.row : self.row + self.rows]
        lengths = set(map(len, columns)) - {1, self.claimed}
        if len(columns) != self.rows or (self.claimed is not None and lengths):
            raise damaged(self.path, "it lacks the rows that a state file refers to")
        for values in columns:
            yield float(values[0]) if self.is_records and len(values) == 1 else values

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def reference(self) -> dict[str, Any]:
        place = {"group": self.group, "row": self.row, "rows": self.rows}
        return {"file": self.path.name, "bytes": self.file_bytes, **place}

    @classmethod
    def at(cls, folder: Path, reference: dict[str, Any], is_records: bool) -> "Stored":
        path = folder / reference["file"]
        if path.name != reference["file"] or not path.match(PATTERN):
            raise ValueError(f"it refers to {reference['file']!r}")
        place = (reference[key] for key in ("bytes", "group", "row", "rows"))
        return cls(path, *place, is_records, reference.get("count"))  # type: ignore[call-arg]


class Writer:
    """Moves the contents of boxes into files of a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._groups: list[pa.Table] = []
        self._rows: list[tuple[Any, ...]] = []
        self._places: list[tuple[Box, int, int, int, bool]] = []
        self._in_group = self._in_file = 0

    def holds(self, box: Box) -> bool:
        return isinstance(box.columns, Stored) and box.columns.path.parent == self.folder

    def add(self, box: Box, scenario: str, first: int | None, names: list[Name]) -> None:
        """`first` is None for errors, which are in no order."""
        self._places.append(
            (box, len(self._groups), len(self._rows), len(names), first is not None)
        )
        for name, column in zip(names, box.columns, strict=True):
            self._rows.append((scenario, first, *name, values := np.atleast_1d(column)))
            self._in_group += 16 + values.size
        if self._in_group >= _GROUP_NUMBERS:
            self._end_group()
        if self._in_file >= _FILE_NUMBERS:
            self.flush()

    def _end_group(self) -> None:
        if self._rows:
            *labels, values = zip(*self._rows, strict=True)
            self._groups.append(pa.table([*map(list, labels), lists(values)], schema=_SCHEMA))
        self._rows, self._in_group, self._in_file = [], 0, self._in_file + self._in_group

    def flush(self) -> None:
        self._end_group()
        if self._groups:
            path = self.folder / f"records-{secrets.token_hex(8)}.parquet"
            write_tables(path, self._groups)
            size = path.stat().st_size
            for box, *place in self._places:
                box.columns = Stored(path, size, *place)  # type: ignore[arg-type]
        self._groups, self._places, self._in_file = [], [], 0
