"""Reads the wanted columns from a DataFrame or a file."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from estimand.outside.delimited import read_delimited
from estimand.outside.source import Source, places_of

_UNREADABLE = {".xlsx", ".xls", ".ods", ".rds", ".rda", ".rdata", ".sav", ".sas7bdat", ".zip"}


def read_table(table: Any, numbers: list[str], labels: list[str], encoding: str) -> Source:
    wanted = list(dict.fromkeys([*labels, *numbers]))
    if isinstance(table, str | os.PathLike):
        path = Path(table).expanduser()
        try:
            source = _read_file(path, wanted, labels, encoding)
        except (pa.ArrowException, struct.error, StopIteration) as error:
            raise ValueError(f"{path.name} cannot be read: {error}") from None
    elif isinstance(table, pd.DataFrame | Mapping):
        source = _from_frame(pd.DataFrame(table), wanted)
    elif hasattr(table, "__arrow_c_stream__"):
        source = _from_frame(pa.table(table).to_pandas(), wanted)
    else:
        raise TypeError(f"table must be a DataFrame or a path, but is {table!r:.60}")
    if not len(source.columns[wanted[0]]):
        raise ValueError("the table has no rows")
    return source


def _read_file(path: Path, wanted: list[str], labels: list[str], encoding: str) -> Source:
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise ValueError(
            f"{suffix} files cannot be read. Save {path.name} as CSV, Parquet or a Stata file, "
            "or pass a DataFrame."
        )
    if suffix in (".parquet", ".pq"):
        return _from_frame(pd.read_parquet(path), wanted)
    if suffix in (".feather", ".arrow"):
        return _from_frame(pd.read_feather(path), wanted)
    if suffix == ".dta":
        # Value labels name estimators and scenarios, but must not replace a number.
        frame = pd.read_stata(path, convert_categoricals=False)
        if named := list(frame.columns[places_of(labels, list(frame))]):
            frame[named] = pd.read_stata(path, columns=named)
        return _from_frame(frame, wanted)
    return read_delimited(path, wanted, encoding)


def _from_frame(frame: pd.DataFrame, wanted: list[str]) -> Source:
    if indexed := [name for name in frame.index.names if name in wanted and name not in frame]:
        frame = frame.reset_index(indexed)
    places = dict(zip(wanted, places_of(wanted, list(frame)), strict=True))
    source = Source({name: _arrow(frame.iloc[:, place]) for name, place in places.items()})
    others = [place for place in range(frame.shape[1]) if place not in places.values()]
    return source.without_empty_rows(lambda: [_arrow(frame.iloc[:, place]) for place in others])


def _arrow(column: "pd.Series[Any]") -> Any:
    if column.dtype == object:
        # It may mix numbers with words, which are then read as in a file.
        column = column.astype("string")
    return pa.chunked_array(pa.table({"": column.array}).column(0))
