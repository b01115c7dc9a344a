"""A data set as a model returns it, taken apart into values and put together again."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.grid import is_frame

_IMMUTABLE = (float, int, str, np.generic)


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
    is_series = type(value).__name__ == "Series"
    return value.to_numpy() if is_series else value


def take_apart(data: Any, to_array: Callable[[Any], Any] = np.array) -> tuple[Form, list[Any]]:
    """Lists and pandas columns become arrays."""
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
    """So that no estimator can change what another sees."""
    if type(value) is np.ndarray:
        return value.copy()
    return value if isinstance(value, _IMMUTABLE) else copy.deepcopy(value)


class DataSet:
    """One replication's values. A DataFrame is kept too, for its index and its dtypes."""

    __slots__ = ("form", "frame", "values")

    def __init__(self, form: Form, values: list[Any], frame: Any = None) -> None:
        self.form, self.values, self.frame = form, values, frame

    @classmethod
    def of(cls, data: Any) -> "DataSet":
        """Takes copies, since a model may fill the same array again for the next replication."""
        if type(data) is np.ndarray:
            return cls(_SINGLE, [data.copy()])
        data = data.copy() if is_frame(data) else data
        form, values = take_apart(data)
        return (
            cls(form, values, data)
            if form.container == "frame"
            else cls(form, list(map(private_copy, values)))
        )

    def whole(self, which: Sequence[int]) -> Any:
        if self.frame is not None:
            return (
                self.frame.copy()
                if len(which) == len(self.values)
                else self.frame.iloc[:, which].copy()
            )
        return self.form.join(list(map(private_copy, self.values)), which, _data_frame)

    @property
    def bytes(self) -> int:
        return sum(getattr(value, "nbytes", 8) for value in self.values)


def _data_frame(columns: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(columns, copy=False)
