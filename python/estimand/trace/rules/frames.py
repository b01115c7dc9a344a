"""A DataFrame used as a bundle of columns. The rest of pandas runs as Python."""

import ast
import operator
from collections.abc import Callable
from functools import partialmethod, reduce
from typing import Any

import numpy as np
import pandas as pd

from estimand.trace.dispatch import CONVERSIONS, OUTSIDE, WRAPPERS, call, rule, wrap
from estimand.trace.path import refuse
from estimand.trace.rules.columns import Rows, Series, Table, column_of
from estimand.trace.rules.groups import Groups
from estimand.trace.values import (
    BOOL,
    EITHER,
    INT,
    Array,
    Selection,
    flag,
    kind_of,
    operand,
    python_scalar,
)

_QUERY_OPERATORS: dict[type, Any] = {
    ast.And: operator.and_, ast.Or: operator.or_, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


class Frame(Table):
    __slots__ = ("data", "frozen", "rows")
    ndim = 2

    def __init__(self, data: dict[Any, Any], rows: Rows, frozen: str | None = None) -> None:
        for name, value in zip(self.__slots__, (data, frozen, rows), strict=True):
            object.__setattr__(self, name, value)

    def example(self) -> Any:
        return pd.DataFrame(columns=self.columns)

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

    def mapped(self, pick: Callable[[Any], Any], rows: Rows) -> "Frame":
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
        self.data[name] = column_of(value)

    def with_columns(self, columns: dict[Any, Series]) -> "Frame":
        """Another frame, of columns that share their rows."""
        rows = next(iter(columns.values())).rows
        return Frame({name: series.column for name, series in columns.items()}, rows)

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
        return self.filtered(reduce(operator.and_, [self[name].notna() for name in names]))

    def to_numpy(self, dtype: Any = None) -> Any:
        if dtype is None and len({column.dtype == BOOL for column in self.data.values()}) > 1:
            refuse("a frame that mixes booleans and numbers becomes an array of objects")
        values = call(np.column_stack, (list(self.data.values()),), {})
        return values if dtype is None else values.astype(dtype)

    def sort_values(self, by: str, *, ascending: bool = True) -> Any:
        return self._sorted_by(self.data[by], ascending)

    def _reduced(self, name: str, axis: int = 0, **options: Any) -> Series:
        if any(column.dtype == BOOL for column in self.data.values()):
            refuse("a summary of a whole DataFrame is native only for numbers")
        if axis == 0:
            values = [getattr(self[key], name)(**options) for key in self.data]
            return Series(operand(values), Rows(f"columns {self.columns}"), self.columns)
        options = {"ddof": 1} | options if name in ("var", "std") else options
        return Series(call(getattr(np, "nan" + name), (self.to_numpy(), axis), options), self.rows)

    def groupby(self, by: Any) -> Any:
        names = by if isinstance(by, list) else [by]
        return Groups(self, [self.data[name] for name in names], names)

    def query(self, expr: str) -> Any:
        if set(expr) & set("@`"):
            refuse("query is native only with the names of columns")
        logic = expr.replace("&", " and ").replace("|", " or ")
        return self.filtered(self._evaluated(ast.parse(logic.strip(), mode="eval").body))

    def _evaluated(self, node: Any) -> Any:
        if isinstance(node, ast.Name):
            return self[node.id]
        if isinstance(node, ast.BoolOp):
            return reduce(_QUERY_OPERATORS[type(node.op)], map(self._evaluated, node.values))
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            sides = map(self._evaluated, (node.left, *node.comparators))
            return _QUERY_OPERATORS[type(node.ops[0])](*sides)
        return float(ast.literal_eval(node))


for _name in ["sum", "mean", "var", "std", "median", "min", "max"]:
    setattr(Frame, _name, partialmethod(Frame._reduced, _name))


@rule(pd.DataFrame, always=True)
def data_frame(data: Any = None, *, columns: Any = None) -> Frame:
    if columns is None and isinstance(data, Array | Selection) and data.ndim == 2:
        columns = range(data.shape[1])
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
    return Frame({name: frame.data[name] for name in data}, frame.rows)


rule(pd.Series, always=True)(
    lambda data, *, name=None: (
        data.copy() if type(data) is Series else Series(column_of(data), Rows())
    )
)
rule(pd.isna)(lambda values: np.not_equal(values, values))
rule(pd.notna)(lambda values: np.equal(values, values))


def frame_of(columns: dict[Any, Any]) -> Frame:
    """A model's data, whose row labels are not known."""
    return Frame({name: column_of(values) for name, values in columns.items()}, Rows("data"))


def _from_real(table: Any, frozen: str | None) -> Any:
    """A table of the user's own, such as a real data set to resample."""
    rows = Rows("range" if table.index.equals(pd.RangeIndex(len(table))) else f"table {id(table)}")
    if isinstance(table, pd.Series):
        column = Series(wrap(table.to_numpy(copy=True)), rows)
        column.frozen = frozen
        return column
    return Frame(
        {name: wrap(table[name].to_numpy(copy=True)) for name in table.columns},
        rows,
        frozen and OUTSIDE,
    )


WRAPPERS[pd.DataFrame] = WRAPPERS[pd.Series] = _from_real

# NumPy hands these to the column's own method, which skips NaN.
_DELEGATED = {
    getattr(np, name): name for name in ["sum", "mean", "min", "max", "prod", "any", "all"]
} | {np.amin: "min", np.amax: "max"}
# These return a column again, or something else of pandas'.
_KEEP_PANDAS = {
    np.cumsum, np.cumprod, np.clip, np.round, np.around, np.argsort, np.argmax, np.argmin,
    np.real, np.fix, np.transpose, np.squeeze, np.take, np.repeat,
}  # fmt: skip


_LOOPS = (sum, max, min, any, all)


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
        or function in (pd.DataFrame, pd.Series, len, isinstance, type, callable, hasattr, getattr)
        or function in TAKE_TABLES
    ):
        return NotImplemented
    first = tables[0]
    if function is operator.setitem and args[0] is first:
        return first.__setitem__(*args[1:])
    if type(function) is np.ufunc and function is not np.matmul:
        if not isinstance(first, Series) or options or any(np.ndim(x) > 1 for x in args):
            refuse("arithmetic on a whole DataFrame is not native")
        operands = [first._aligned(x) for x in args]
        result = call(function, operands, {})
        if function in (np.floor_divide, np.remainder) and result.dtype == INT:
            flag(operand(operands[1]) == 0, "pandas divides integers by zero")
        return first._new(result)
    if len(args) == 1 and isinstance(first, Series) and args[0] is first:
        if function in _DELEGATED and not options:
            return getattr(first, _DELEGATED[function])()
        if function in (np.var, np.std):
            return getattr(first, name)(**{"ddof": 0, **options})
    if (
        function in (*_DELEGATED, *_KEEP_PANDAS, np.var, np.std, np.matmul, round)
        or name in ("zscore", "reduce", "accumulate", "outer")
        or (isinstance(first, Frame) and function in _LOOPS)
        or function is sorted
    ):
        refuse(f"{name} of a pandas object is not native")
    options = {key: _arrays(value) for key, value in options.items()}
    result = call(function, _arrays(tuple(args)), options)
    # A loop over a column gives Python's own numbers.
    return python_scalar(result, EITHER) if function in _LOOPS and kind_of(result) else result


# The functions whose rules take frames and columns as they are.
TAKE_TABLES: set[Any] = {pd.isna, pd.notna}
CONVERSIONS.append(_through_frames)
