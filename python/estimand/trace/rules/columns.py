"""A pandas Series as a column of numbers.

Rows have no labels here, only an identity: columns combine when they come from the same rows, and
anything that would align other labels is refused.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod, reduce
from typing import Any

import numpy as np
import pandas as pd

from estimand.trace.dispatch import call
from estimand.trace.draws import TracingGenerator
from estimand.trace.path import current, refuse
from estimand.trace.values import BOOL, FLOAT, INT, Selection, Traced, array, flag, kind_of, operand

ALL = slice(None)


@dataclass(frozen=True)
class Rows:
    """`source` is "range" for the labels 0, 1, ...; each later pick is named by its index."""

    source: str = "range"
    filters: tuple[Any, ...] = ()

    def then(self, picks: Any) -> "Rows":
        return Rows(self.source, (*self.filters, identity(picks)))


def identity(values: Any) -> Any:
    """Equal for arrays that are equal in every replication."""
    return (values.content.ref, values.mask.ref) if isinstance(values, Selection) else values.ref


class Table(Traced):
    """What frames and columns share. They always count as depending on the data."""

    __slots__ = ()
    rows: Rows

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.example(), name):
            raise AttributeError(name)
        refuse(f"pandas' {name!r} is not native")

    def _filter(self, mask: Any) -> tuple[Rows, Callable[[Any], Any]]:
        mask = operand(self._aligned(mask))
        if mask.dtype != BOOL or mask.ndim != 1:
            refuse("rows are native only when picked by a mask")
        return self.rows.then(mask), lambda values: values[mask]

    def mapped(self, pick: Callable[[Any], Any], rows: Rows) -> Any:
        """The same table with other rows."""
        raise NotImplementedError

    def filtered(self, mask: Any) -> Any:
        rows, pick = self._filter(mask)
        return self.mapped(pick, rows)

    def taken(self, index: Any) -> Any:
        """The rows at these positions."""
        places = call(np.arange, (self.shape[0],), {})[index]
        if np.ndim(places) != 1:
            refuse("iloc is native on a DataFrame only for several rows")
        return self.mapped(lambda values: values[places], self.rows.then(places))

    def head(self, n: int = 5) -> Any:
        return self.taken(slice(n))

    def reset_index(self, *, drop: bool = False) -> Any:
        if not drop:
            refuse("reset_index is native only with drop=True")
        return self.mapped(lambda values: values, Rows())

    def sample(
        self, n: Any = None, frac: Any = None, replace: bool = False, *, random_state: Any = None
    ) -> Any:
        if not isinstance(random_state, TracingGenerator) or (n is None) == (frac is None):
            refuse("sample is native only with n or frac, and random_state=rng")
        if frac is not None and frac > 1 and not replace:
            refuse("a sample without replacement is larger than its population")
        size = round(frac * len(self)) if n is None else n
        return self.taken(random_state.choice(len(self), size, replace))

    def _sorted_by(self, column: Any, ascending: bool) -> Any:
        return self.taken(call(np.argsort, (column * (1 if ascending else -1),), {"stable": True}))

    @property
    def iloc(self) -> Any:
        return _Positions(self)

    def _aligned(self, other: Any) -> Any:
        if isinstance(other, Series) and other.rows == self.rows:
            return other.column
        return refuse("pandas would align different rows") if isinstance(other, Table) else other

    @property
    def loc(self) -> Any:
        return _Locator(self)

    @property
    def values(self) -> Any:
        return self.to_numpy()

    @property
    def empty(self) -> Any:
        return self.shape[0] == 0

    def __len__(self) -> int:
        return operator.index(self.shape[0])


class _Positions:
    def __init__(self, table: Any) -> None:
        self.table = table

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            refuse("iloc is native only for rows")
        if isinstance(self.table, Series) and not isinstance(index, slice) and not np.ndim(index):
            return self.table.column[index]
        return self.table.taken(index)


class _Locator:
    def __init__(self, table: Any) -> None:
        self.table = table

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.table, Series) and self.table.labels is not None:
            return self.table[index]
        rows, column = index if isinstance(index, tuple) else (index, None)
        table = self.table if column is None else self.table[column]
        if isinstance(rows, slice) and rows == ALL:
            return table
        return table[rows] if isinstance(table, Series) else table.filtered(rows)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(self.table, Series):
            self.table[index] = value
        else:
            column = self.table[index[1]]
            column.assign_where(index[0], value)
            self.table[index[1]] = column


def column_of(values: Any) -> Any:
    values = operand(values)
    if values.ndim != 1 or values.dtype not in (BOOL, INT, FLOAT):
        refuse("only one-dimensional columns of bool, int64 or float64 are native")
    return values.copy()


def _skipping_nan(function: Any, **defaults: Any) -> Any:
    return lambda self, **options: call(function, (self.column,), defaults | options)


class Series(Table):
    __slots__ = ("column", "frozen", "labels", "rows")
    ndim = 1

    def __init__(self, column: Any, rows: Rows, labels: Any = None) -> None:
        # Only a summary by group or by column has labels: arrays of keys, or a list of names.
        self.column, self.rows, self.labels = column, rows, labels
        self.frozen: str | None = None

    def __getattr__(self, name: str) -> Any:
        is_label = isinstance(self.labels, list) and name in self.labels
        return (
            self[name] if is_label and not hasattr(pd.Series, name) else super().__getattr__(name)
        )

    def example(self) -> Any:
        return pd.Series([0.0])

    @property
    def shape(self) -> Any:
        return self.column.shape

    @property
    def size(self) -> Any:
        return self.column.size

    @property
    def dtype(self) -> Any:
        return self.column.dtype

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        values = self.column.astype(dtype or self.dtype)
        if not copy:
            buffer = getattr(values, "content", values).buffer
            buffer.frozen = "it writes to a pandas column's values"
            if buffer.data is not None:
                buffer.data.flags.writeable = False
        return values

    def _new(self, column: Any) -> "Series":
        return Series(column, self.rows, self.labels)

    def mapped(self, pick: Callable[[Any], Any], rows: Rows) -> "Series":
        return Series(pick(self.column), rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.labels, list) and isinstance(index, str):
            return self.column[self.labels.index(index)]
        keys = index if isinstance(index, tuple) else (index,)
        if isinstance(self.labels, tuple) and all(map(kind_of, keys)):
            if [array(key).dtype for key in keys] != [labels.dtype for labels in self.labels]:
                refuse("a group's label is of another type")
            found = reduce(operator.and_, map(operator.eq, self.labels, keys))
            flag(~np.any(found), "a group is empty")
            return self.column[np.argmax(found)]
        is_place = type(index) is int and index >= 0 and self.rows == Rows()
        return self.column[index] if is_place else self.filtered(index)

    def __setitem__(self, mask: Any, value: Any) -> None:
        # Before pandas 3, a column shares its memory with its frame.
        if self.frozen or current().side or (pd.__version__.startswith("2.") and mask is not ...):
            refuse(self.frozen or "assigning into a pandas column is not native here")
        if mask is ...:
            self.column = self._aligned(value)
        else:
            self.assign_where(mask, value)

    def assign_where(self, mask: Any, value: Any) -> None:
        rows, pick = self._filter(mask)
        if isinstance(value, Series):
            value = value.column if value.rows == rows else pick(self._aligned(value))
        if (operand(value).dtype, self.dtype) not in [(self.dtype, self.dtype), (INT, FLOAT)]:
            refuse("an assignment would change a column's dtype")
        self.column = self.column.copy()
        self.column[self._aligned(mask)] = value

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def tolist(self) -> list[Any]:
        return self.column.tolist()

    def __contains__(self, item: Any) -> bool:
        refuse("`in` on a pandas column is not native")

    sum, prod, mean, median = map(_skipping_nan, (np.nansum, np.nanprod, np.nanmean, np.nanmedian))
    var, std = (_skipping_nan(function, ddof=1) for function in (np.nanvar, np.nanstd))
    any, all = map(_skipping_nan, (np.any, np.all))

    def _extreme(self, function: Any) -> Any:
        flag(self.empty, "a pandas column is empty")
        return call(function, (self.column,), {})

    def min(self) -> Any:
        return self._extreme(np.nanmin)

    def max(self) -> Any:
        return self._extreme(np.nanmax)

    def quantile(self, q: float = 0.5) -> Any:
        return call(np.nanquantile, (self.column, float(q)), {})

    def count(self) -> Any:
        return np.sum(self.column == self.column)

    def sem(self) -> Any:
        return self.std() / np.sqrt(self.count())

    def _complete_pairs(self, other: Any) -> Any:
        x, y = self.column, self._aligned(other)
        both = (x == x) & (y == y)
        return x[both], y[both]

    def cov(self, other: Any) -> Any:
        return np.cov(*self._complete_pairs(other))[0, 1]

    def corr(self, other: Any) -> Any:
        return np.corrcoef(*self._complete_pairs(other))[0, 1]

    def apply(self, func: Any) -> "Series":
        results = [func(value) for value in self]
        if (
            len({kind_of(value) is not None and array(value).dtype == BOOL for value in results})
            > 1
        ):
            refuse("apply mixes booleans and numbers")
        return self._new(column_of(results))

    def autocorr(self, lag: int = 1) -> Any:
        return self.corr(self.shift(lag))

    def copy(self) -> "Series":
        return self._new(self.column)

    def astype(self, dtype: Any) -> "Series":
        return self._new(self.column.astype(dtype))

    def abs(self) -> "Series":
        return self._new(np.abs(self.column))

    def isna(self) -> "Series":
        return self._new(self.column != self.column)

    def notna(self) -> "Series":
        return self._new(self.column == self.column)

    isnull, notnull = isna, notna

    def dropna(self) -> "Series":
        return self.filtered(self.notna())

    def where(self, cond: Any, other: Any = np.nan) -> "Series":
        if self.dtype != FLOAT:
            refuse("where is native only on a column of floats")
        return self._new(
            call(np.where, (self._aligned(cond), self.column, self._aligned(other)), {})
        )

    def fillna(self, value: Any) -> "Series":
        return self.where(self.notna(), value) if self.dtype == FLOAT else self.copy()

    def clip(self, lower: Any = None, upper: Any = None) -> "Series":
        inside = self.copy() if lower is None else self.where(~(self < lower), lower)
        return inside if upper is None else inside.where(~(inside > upper), upper)

    def between(self, left: Any, right: Any) -> Any:
        return (self >= left) & (self <= right)

    def mask(self, cond: Any, other: Any = np.nan) -> "Series":
        return self.where(~operand(self._aligned(cond)), other)

    def isin(self, values: Any) -> "Series":
        flag(np.isnan(operand(values)), "isin is given a NaN")
        return self._new(call(np.isin, (self.column, values), {}))

    def round(self, decimals: int = 0) -> "Series":
        return self._new(self.column if self.dtype == BOOL else np.round(self.column, decimals))

    def _running(self, function: Any) -> "Series":
        result = self._new(call(function, (self.column,), {}))
        return result.where(self.notna()) if self.dtype == FLOAT else result

    cumsum, cumprod = (
        partialmethod(_running, np.nancumsum),
        partialmethod(_running, np.nancumprod),
    )

    def shift(self, periods: int = 1) -> "Series":
        if self.dtype == BOOL or not 0 < abs(periods) < len(self):
            refuse("shift is native only for numbers, within their length")
        gap, column = np.full(abs(periods), np.nan), self.column
        parts = [gap, column[:-periods]] if periods > 0 else [column[-periods:], gap]
        return self._new(call(np.concatenate, (parts,), {}))

    def diff(self, periods: int = 1) -> Any:
        return self._new(self.column - self.shift(periods).column)

    def unique(self) -> Any:
        _, first = call(np.unique, (self.column, True), {})
        return self.column[np.sort(first)]

    def nunique(self) -> Any:
        return call(np.unique, (self.dropna().column,), {}).shape[0]

    def sort_values(self, *, ascending: bool = True) -> Any:
        return self._sorted_by(self.column, ascending)

    def rank(self) -> "Series":
        flag(self.isna().column, "ranks are taken of a NaN")
        ordered = np.sort(self.column)
        ends = (np.searchsorted(ordered, self.column, side) for side in ("left", "right"))
        return self._new((sum(ends) + 1) / 2)

    def groupby(self, by: "Series") -> Any:
        from estimand.trace.rules.groups import Groups

        return Groups(self, [self._aligned(by)])


for _name, _operator in {
    "add": "add", "sub": "sub", "mul": "mul", "div": "truediv", "pow": "pow",
    "lt": "lt", "le": "le", "gt": "gt", "ge": "ge", "eq": "eq", "ne": "ne",
}.items():  # fmt: skip
    setattr(Series, _name, getattr(Series, f"__{_operator}__"))
