"""pandas' `groupby` on columns of small whole numbers."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from estimand.trace.dispatch import call
from estimand.trace.path import refuse
from estimand.trace.rules.columns import Rows, Series, identity
from estimand.trace.rules.elementwise import astype, bounds_of
from estimand.trace.values import BOOL, FLOAT, INT, array, flag

# There is room for every key within the bounds. Order statistics pass over the rows once for each.
_MOST_KEYS, _MOST_FOR_ORDER = 1 << 14, 64
SUMMARIES = ("count", "sum", "mean", "var", "std", "sem", "median", "min", "max")


class Groups:
    def __init__(self, table: Any, keys: list[Any], key_names: Sequence[Any] = ()) -> None:
        self._table, self._keys, self._key_names = table, keys, key_names
        bounds = [bounds_of(getattr(key, "content", key)) for key in keys]
        count = math.prod(high - low + 1 for low, high in bounds)
        if any(key.dtype == FLOAT for key in keys) or count > _MOST_KEYS:
            refuse("groupby is native only with keys that are booleans or small integers")
        # Each combination of keys has a code, in the order that pandas sorts them.
        ranges = [np.arange(int(low), int(high) + 1) for low, high in bounds]
        self._labels = [grid.ravel() for grid in np.meshgrid(*ranges, indexing="ij")]
        self._levels = np.arange(int(count))
        self._codes: Any = 0
        for key, values in zip(keys, ranges, strict=True):
            self._codes = self._codes * len(values) + (key - int(values[0]))

    def __getattr__(self, name: str) -> Any:
        if name in SUMMARIES:
            return partial(self.agg, name)
        if not isinstance(self._table, Series) and name in self._table:
            return self[name]
        refuse(f"pandas' groupby with {name!r} is not native")

    def __getitem__(self, name: Any) -> "Groups":
        return Groups(self._table[name], self._keys)

    def __iter__(self) -> Any:
        refuse("a loop over pandas' groups is not native")

    def _totals(self, values: Any = None) -> Any:
        return call(np.bincount, (self._codes, values, len(self._levels)), {})

    def _summary(self, name: str, column: Any) -> Any:
        """For every level, whether or not it occurs."""
        seen, is_whole = column == column, column.dtype != FLOAT
        if name in ("median", "min", "max"):
            if len(self._levels) > _MOST_FOR_ORDER or column.dtype == BOOL:
                refuse(f"a group's {name} is native only for numbers in a few groups")
            table = np.where(self._codes[:, None] == self._levels, column[:, None], np.nan)
            flag(column.shape[0] == 0, "there are no groups")
            result = getattr(np, "nan" + name)(table, 0)
            return astype(np.nan_to_num(result), INT) if is_whole and name != "median" else result
        count, total = self._totals(seen), self._totals(np.where(seen, column, 0.0))
        if name in ("count", "sum"):
            result = count if name == "count" else total
            return astype(result, INT) if is_whole or name == "count" else result
        if name == "mean":
            return total / count
        squares = self._totals(np.where(seen, column - (total / count)[self._codes], 0.0) ** 2)
        variance = squares / np.maximum(count - 1, 0)
        return variance if name == "var" else np.sqrt(variance / (count if name == "sem" else 1))

    def _by_group(self, values: Any) -> Series:
        occurs = self._totals() > 0
        pairs = zip(self._labels, self._keys, strict=True)
        labels = tuple(array(values.astype(key.dtype))[occurs] for values, key in pairs)
        return Series(values[occurs], Rows("groups", tuple(map(identity, self._keys))), labels)

    def size(self) -> Series:
        return self._by_group(self._totals())

    def agg(self, func: str) -> Any:
        if isinstance(self._table, Series):
            return self._by_group(self._of_column(func))
        names = [name for name in self._table if name not in self._key_names]
        return self._table.with_columns({name: self[name].agg(func) for name in names})

    def transform(self, func: str) -> Series:
        return Series(self._of_column(func)[self._codes], self._table.rows)

    def _of_column(self, name: Any) -> Any:
        if not isinstance(self._table, Series) or name not in SUMMARIES:
            refuse(f"groupby is native only for one column, and for {', '.join(SUMMARIES)}")
        return self._summary(name, self._table.column)
