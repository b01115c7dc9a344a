"""A data set as a model returns it, taken apart into values and put together again."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from estimand.estimate import Estimate, Fields
from estimand.grid import is_frame

NUMBERS = frozenset([float, int, bool, np.float64, np.int64, np.bool_])
_IMMUTABLE = NUMBERS | {str, type(None)}
_PLAIN = NUMBERS | {str, np.ndarray}


@dataclass(frozen=True)
class Form:
    """The container, "single", "tuple", "dict" or "frame", and its values' names or positions."""

    container: str
    names: tuple[Any, ...]

    @property
    def is_named(self) -> bool:
        return self.container in ("dict", "frame")

    @property
    def observed(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if not str(name).startswith("_")]

    def join(
        self, values: Sequence[Any], which: Sequence[int], make_frame: Callable[[Any], Any]
    ) -> Any:
        """The container with only the values `which`."""
        if not self.is_named:
            return values[0] if self.container == "single" else tuple(values)
        named = {self.names[index]: values[index] for index in which}
        return named if self.container == "dict" else make_frame(named)


_SINGLE = Form("single", (0,))


def _as_value(value: Any, to_array: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        try:
            return to_array(value)
        except ValueError:
            return value
    return value


def take_apart(data: Any, to_array: Callable[[Any], Any] = np.array) -> tuple[Form, list[Any]]:
    """Lists and a DataFrame's columns become arrays. A Series stays one: its methods differ."""
    if type(data) is np.ndarray:
        return _SINGLE, [data]
    if isinstance(data, Mapping):
        return Form("dict", tuple(data)), [_as_value(value, to_array) for value in data.values()]
    if is_frame(data) or type(data).__name__ == "Frame":
        return Form("frame", tuple(data.columns)), [data[name].to_numpy() for name in data.columns]
    if isinstance(data, tuple):
        return Form("tuple", tuple(range(len(data)))), [
            _as_value(value, to_array) for value in data
        ]
    if data is None:
        raise TypeError("the model returned None; it must return its data set")
    return _SINGLE, [_as_value(data, to_array)]


def private_copy(value: Any) -> Any:
    """So that no function can change what another sees, or what it has itself returned."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy()
    if kind is dict:
        own = value.copy()
        for name in own:
            if (kind := type(item := own[name])) not in _IMMUTABLE:
                own[name] = item.copy() if kind is np.ndarray else private_copy(item)
        return own
    if kind is Estimate:
        if not _IMMUTABLE.issuperset(map(type, value.given)):
            value = copy.copy(value)
            value.given = Fields(*map(private_copy, value.given))
        return value
    if kind is tuple or kind is list:
        return kind(map(private_copy, value))
    try:
        return value if kind in _IMMUTABLE else copy.deepcopy(value)
    except TypeError:
        # It holds a module, a lock or the like, which cannot be copied.
        return value


class DataSet:
    """One replication's values. A DataFrame is kept too, for its index and its dtypes."""

    __slots__ = ("form", "frame", "values")

    def __init__(self, form: Form, values: list[Any], frame: Any = None) -> None:
        self.form, self.values, self.frame = form, values, frame

    @classmethod
    def of(cls, data: Any) -> "DataSet":
        form, values = take_apart(data)
        return cls(form, values, data if form.container == "frame" else None)

    def whole(self, which: Sequence[int]) -> Any:
        if self.frame is None:
            return self.form.join(list(map(private_copy, self.values)), which, _data_frame)
        is_all = len(which) == len(self.values)
        return (self.frame if is_all else self.frame.iloc[:, list(which)]).copy()

    def in_form(self, form: Form) -> "DataSet | None":
        """With its values in the order of `form`; None if it has other names."""
        if self.form == form:
            return self
        if self.form.container != form.container or set(self.form.names) != set(form.names):
            return None
        values = [self.values[self.form.names.index(name)] for name in form.names]
        return DataSet(form, values, None if self.frame is None else self.frame[list(form.names)])

    @property
    def bytes(self) -> int:
        return sum(getattr(value, "nbytes", 8) for value in self.values)


@dataclass
class DataSets(Sequence[DataSet]):
    """Many data sets, held value by value so that a small one costs no Python object of ours.

    A column is a list, or an array whose first axis is the replication.
    """

    form: Form
    columns: list[Any]

    @classmethod
    def of(cls, form: Form, returned: list[Any]) -> "DataSets | None":
        """None unless all that a model returned has this form, and only arrays and numbers."""
        columns = [returned]
        if form.container != "single":
            container = {"dict": dict, "tuple": tuple}.get(form.container)
            if set(map(type, returned)) != {container}:
                return None
            if set(map(len, returned)) != {len(form.names)}:
                return None
            try:
                columns = [list(map(itemgetter(name), returned)) for name in form.names]
            except KeyError:
                return None
        is_plain = all(_PLAIN.issuperset(map(type, column)) for column in columns)
        return cls(form, columns) if columns and is_plain else None

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, index: Any) -> Any:
        return DataSet(self.form, [column[index] for column in self.columns])


def column_of(sets: Sequence[DataSet], place: int) -> Any:
    """The value at this place in each data set."""
    if isinstance(sets, DataSets):
        return sets.columns[place]
    return [one.values[place] for one in sets]


def private_copies(column: Any) -> Iterable[Any]:
    if type(column) is np.ndarray:
        return column.copy()
    kinds = set(map(type, column))
    if kinds <= _IMMUTABLE:
        return column
    return map(np.ndarray.copy if kinds == {np.ndarray} else private_copy, column)


def private_wholes(sets: Sequence[DataSet], which: Sequence[int]) -> Iterable[Any]:
    """Each data set in the model's own container, with only the values `which`."""
    if not isinstance(sets, DataSets) or sets.form.container == "frame" or not which:
        return (one.whole(which) for one in sets)
    if sets.form.container == "single":
        return private_copies(sets.columns[0])
    rows = zip(*(private_copies(sets.columns[place]) for place in which), strict=True)
    names = [sets.form.names[place] for place in which]
    return map(dict, map(zip, repeat(names), rows)) if sets.form.is_named else rows


def _data_frame(columns: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(columns, copy=False)
