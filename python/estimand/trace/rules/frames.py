"""A DataFrame used as a bundle of columns. The rest of pandas runs as Python.

Rows have no labels here, only an identity: columns combine when they come from the same rows, and
anything that would align other labels is refused.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from estimand.trace.dispatch import FRAME_CALLS, OUTSIDE, WRAPPERS, call, rule, wrap
from estimand.trace.path import refuse
from estimand.trace.values import BOOL, FLOAT, INT, Selection, Traced, flag, operand

ALL = slice(None)


@dataclass(frozen=True)
class Rows:
    """`source` is "range" for the labels 0, 1, ...; each filter since then is named by its mask."""

    source: str = "range"
    filters: tuple[Any, ...] = ()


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
        named = (mask.content.ref, mask.mask.ref) if isinstance(mask, Selection) else mask.ref
        return Rows(self.rows.source, (*self.rows.filters, named)), lambda values: values[mask]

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


class _Locator:
    def __init__(self, table: Any) -> None:
        self.table = table

    def __getitem__(self, index: Any) -> Any:
        rows, column = index if isinstance(index, tuple) else (index, None)
        table = self.table if column is None else self.table[column]
        return (
            table
            if rows is ALL or (isinstance(rows, slice) and rows == ALL)
            else table.filtered(rows)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(self.table, Series):
            self.table[index] = value
        else:
            column = self.table[index[1]]
            column[index[0]] = value
            self.table[index[1]] = column


def _column(values: Any) -> Any:
    values = operand(values)
    if values.ndim != 1 or values.dtype not in (BOOL, INT, FLOAT):
        refuse("only one-dimensional columns of bool, int64 or float64 are native")
    return values.copy()


def _skipping_nan(function: Any, **defaults: Any) -> Any:
    return lambda self, **options: call(function, (self.column,), defaults | options)


class Series(Table):
    __slots__ = ("column", "rows")
    ndim = 1

    def __init__(self, column: Any, rows: Rows) -> None:
        self.column, self.rows = column, rows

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
            getattr(
                values, "content", values
            ).buffer.frozen = "it writes to a pandas column's values"
        return values

    def _new(self, column: Any) -> "Series":
        return Series(column, self.rows)

    def filtered(self, mask: Any) -> "Series":
        rows, pick = self._filter(mask)
        return Series(pick(self.column), rows)

    def __getitem__(self, index: Any) -> Any:
        return (
            self.column[index]
            if type(index) is int and index >= 0 and self.rows == Rows()
            else self.filtered(index)
        )

    def __setitem__(self, mask: Any, value: Any) -> None:
        if mask is ...:
            self.column = self._aligned(value)
            return
        rows, pick = self._filter(mask)
        if isinstance(value, Series):
            value = value.column if value.rows == rows else pick(self._aligned(value))
        if not np.can_cast(operand(value).dtype, self.dtype) or (operand(value).dtype == BOOL) != (
            self.dtype == BOOL
        ):
            refuse("an assignment would change a column's dtype")
        self.column = self.column.copy()
        self.column[self._aligned(mask)] = value

    def __iter__(self) -> Any:
        return iter(self.column.tolist())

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
        return self.where(self.notna(), value) if self.dtype == FLOAT else self

    def clip(self, lower: Any = None, upper: Any = None) -> "Series":
        inside = self if lower is None else self.where(~(self < lower), lower)
        return inside if upper is None else inside.where(~(inside > upper), upper)

    def between(self, left: Any, right: Any) -> Any:
        return (self >= left) & (self <= right)


class Frame(Table):
    __slots__ = ("data", "frozen", "rows")
    ndim = 2

    def __init__(self, data: dict[Any, Any], rows: Rows, frozen: str | None = None) -> None:
        for name, value in zip(self.__slots__, (data, frozen, rows), strict=True):
            object.__setattr__(self, name, value)

    def example(self) -> Any:
        return pd.DataFrame()

    @property
    def columns(self) -> list[Any]:
        return list(self.data)

    @property
    def shape(self) -> Any:
        return (next(iter(self.data.values())).shape[0] if self.data else 0), len(self.data)

    def __getattr__(self, name: str) -> Any:
        is_column = name in self.data and not hasattr(pd.DataFrame, name)
        return self[name] if is_column else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name if name in self.data else refuse(f"pandas' {name!r} is not native")] = value

    def __iter__(self) -> Any:
        return iter(self.columns)

    def __contains__(self, name: Any) -> bool:
        return name in self.data

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str | int):
            return Series(self.data[key], self.rows)
        if (
            isinstance(key, list)
            and all(isinstance(name, str) for name in key)
            and len(set(key)) == len(key)
        ):
            return Frame({name: self.data[name] for name in key}, self.rows)
        return self.filtered(key)

    def filtered(self, mask: Any) -> "Frame":
        rows, pick = self._filter(mask)
        return Frame({name: pick(column) for name, column in self.data.items()}, rows)

    def __setitem__(self, name: Any, value: Any) -> None:
        if self.frozen or not isinstance(name, str | int):
            refuse(self.frozen or "only whole columns can be assigned natively")
        value = operand(self._aligned(value))
        if self.data:
            first = next(iter(self.data.values()))
            if value.ndim:
                flag(value.shape[0] != first.shape[0], "a column has the wrong length")
            else:
                value = call(np.full_like, (first, value, value.dtype), {})
        self.data[name] = _column(value)

    def copy(self) -> "Frame":
        return Frame(dict(self.data), self.rows)

    def assign(self, **columns: Any) -> "Frame":
        frame = self.copy()
        for name, value in columns.items():
            frame[name] = value(frame) if callable(value) else value
        return frame

    def drop(self, *, columns: Any) -> "Frame":
        frame = self.copy()
        for name in [columns] if isinstance(columns, str) else columns:
            del frame.data[name]
        return frame

    def dropna(self, *, subset: Any = None) -> "Frame":
        names = self.columns if subset is None else [subset] if isinstance(subset, str) else subset
        return self.filtered(np.logical_and.reduce([self[name].notna().column for name in names]))

    def to_numpy(self, dtype: Any = None) -> Any:
        if dtype is None and len({column.dtype == BOOL for column in self.data.values()}) > 1:
            refuse("a frame that mixes booleans and numbers becomes an array of objects")
        values = call(np.column_stack, (list(self.data.values()),), {})
        return values if dtype is None else values.astype(dtype)

    def groupby(self, by: str) -> Any:
        return _Groups(self, self[by])


class _Groups:
    """Enough of `groupby` to read one group's reduction: `frame.groupby("g")["y"].mean()[1]`."""

    def __init__(self, table: Any, keys: Any, reduction: str | None = None) -> None:
        self._table, self._keys, self._reduction = table, keys, reduction

    def __getattr__(self, name: str) -> Any:
        if self._reduction is not None and name == "loc":
            return self
        if self._reduction is None and isinstance(self._table, Frame) and name in self._table:
            return self[name]
        if (
            self._reduction is None
            and isinstance(self._table, Series)
            and name in ("mean", "sum", "var", "std", "median", "count", "min", "max", "sem")
        ):
            return lambda: _Groups(self._table, self._keys, name)
        refuse(f"pandas' groupby with {name!r} is not native")

    def __getitem__(self, key: Any) -> Any:
        if self._reduction is None:
            return _Groups(self._table[key], self._keys)
        if type(key) is not int or self._keys.dtype != INT:
            refuse("groupby is native only with integer keys")
        group = self._table[self._keys == key]
        flag(group.empty, "a group is empty")
        return getattr(group, self._reduction)()

    def __iter__(self) -> Any:
        refuse("a loop over pandas' groups is not native")


@rule(pd.DataFrame, always=True)
def data_frame(data: Any = None, *, columns: Any = None) -> Frame:
    if columns is not None:
        if isinstance(data, dict) or operand(data).shape[1] != len(columns):
            refuse("columns= is native only with a matrix of that many columns")
        data = {name: operand(data)[:, index] for index, name in enumerate(columns)}
    data = {} if data is None else data
    given = [value.rows for value in data.values() if isinstance(value, Series)]
    frame = Frame({}, given[0] if given else Rows())
    # A number is spread over the rows, so a column must come first.
    for name in sorted(data, key=lambda name: not np.ndim(data[name])):
        frame[name] = data[name]
    return frame[list(data)] if data else frame


rule(pd.Series, always=True)(
    lambda data, name=None: data if isinstance(data, Series) else Series(_column(data), Rows())
)


def frame_of(columns: dict[Any, Any]) -> Frame:
    """A model's data, whose row labels are not known."""
    return Frame({name: _column(values) for name, values in columns.items()}, Rows("data"))


def _from_real(table: Any, frozen: str | None) -> Any:
    """A table of the user's own, such as a real data set to resample."""
    rows = Rows("range" if table.index.equals(pd.RangeIndex(len(table))) else f"table {id(table)}")
    if isinstance(table, pd.Series):
        return Series(wrap(table.to_numpy(copy=True)), rows)
    return Frame(
        {name: wrap(table[name].to_numpy(copy=True)) for name in table.columns},
        rows,
        frozen and OUTSIDE,
    )


WRAPPERS[pd.DataFrame] = WRAPPERS[pd.Series] = _from_real

# NumPy hands these to the column's own method, which skips NaN.
_DELEGATED = {
    np.sum: "sum",
    np.mean: "mean",
    np.min: "min",
    np.max: "max",
    np.prod: "prod",
    np.any: "any",
    np.all: "all",
}
# These return a column again, or something else of pandas'.
_KEEP_PANDAS = {
    np.cumsum, np.cumprod, np.clip, np.round, np.around, np.argsort, np.argmax, np.argmin,
    np.transpose, np.squeeze, np.take, np.repeat,
}  # fmt: skip


def _tables_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [table for item in value for table in _tables_in(item)]
    return [value] if isinstance(value, Table) else []


def _arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_arrays, value))
    return value.to_numpy() if isinstance(value, Table) else value


def _through_frames(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """A library's function of columns is that function of their values, in all but these cases."""
    tables = _tables_in([args, list(options.values())])
    name = getattr(function, "__name__", "")
    if (
        not tables
        or function in (pd.DataFrame, pd.Series, len, isinstance, type, callable)
        or function in TAKE_TABLES
    ):
        return NotImplemented
    first = tables[0]
    if function is operator.setitem and args[0] is first:
        return first.__setitem__(*args[1:])
    if type(function) is np.ufunc and function is not np.matmul:
        if not isinstance(first, Series) or options or any(np.ndim(x) > 1 for x in args):
            refuse("arithmetic on a whole DataFrame is not native")
        return first._new(call(function, [first._aligned(x) for x in args], {}))
    if len(args) == 1 and isinstance(first, Series) and args[0] is first:
        if function in _DELEGATED and not options:
            return getattr(first, _DELEGATED[function])()
        if function in (np.var, np.std):
            return getattr(first, name)(**{"ddof": 0, **options})
    if (
        function in (*_DELEGATED, *_KEEP_PANDAS, np.var, np.std, np.matmul, round)
        or name in ("zscore", "reduce", "accumulate", "outer")
        or (isinstance(first, Frame) and function in (sum, max, min, sorted, any, all))
    ):
        refuse(f"{name} of a pandas object is not native")
    return call(
        function, _arrays(tuple(args)), {key: _arrays(value) for key, value in options.items()}
    )


# The functions whose rules take frames and columns as they are.
TAKE_TABLES: set[Any] = set()
FRAME_CALLS.append(_through_frames)
