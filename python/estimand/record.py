"""Reads what an estimator returned, and lays it out as one replication's row of numbers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, repeat
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.data import NUMBERS
from estimand.estimate import FIELDS, Estimate, Fields

Shape = tuple[int, ...]
# An estimator's results by estimand. The key is None where one result serves them all.
Results = dict[str | None, Fields]

_NOTHING = Fields(None, None, None, None, None, None)
_FIELD_NAMES = frozenset(FIELDS)
# What a field holds where it was not given.
ABSENT = Fields(_core.OMITTED, *[float("nan")] * 5)
_ABSENT_ROW = np.array(ABSENT)


class ResultError(TypeError):
    """An estimator returned something that cannot be read."""

    def __init__(self, estimator: str, returned: str) -> None:
        super().__init__(estimator, returned)

    def __str__(self) -> str:
        return (
            f"estimator {self.args[0]!r} returned {self.args[1]}. Return a number, an array shaped "
            "like the truth, or es.Estimate(value, se=..., df=..., lower=..., upper=..., "
            "pvalue=...); for several estimands, a dict of these by the estimands' names."
        )


def _fields(estimator: str, result: Any) -> Fields:
    if isinstance(result, Estimate):
        return result.given
    if isinstance(result, Mapping):
        if not _FIELD_NAMES.issuperset(result):
            raise ResultError(estimator, f"a dict with the keys {list(result)}")
        return Fields(*map(result.get, FIELDS))
    if isinstance(result, tuple):
        raise ResultError(estimator, f"a tuple of {len(result)}, whose parts could mean anything")
    return Fields(result, None, None, None, None, None)


def read_results(estimator: str, result: Any, estimands: Collection[str]) -> Results:
    if isinstance(result, Mapping) and result and all(key in estimands for key in result):
        return {name: _fields(estimator, item) for name, item in result.items()}
    return {None: _fields(estimator, result)}


def _as_float(item: Any) -> Any:
    """NaN for a missing number, and a bare object for what is no number at all."""
    if item is None or type(item).__name__ == "NAType":
        return np.nan
    try:
        return float(item) if hasattr(item, "__float__") else object()
    except OverflowError:
        return np.inf if item > 0 else -np.inf


def as_numbers(estimator: str, value: Any) -> NDArray[Any]:
    try:
        numbers = np.asarray(value)
    except ValueError:
        numbers = np.asarray(object())
    if numbers.dtype.kind == "O":
        items = list(map(_as_float, numbers.flat))
        numbers = np.array(items).reshape(numbers.shape)
    if numbers.dtype.kind not in "biuf":
        raise ResultError(
            estimator, f"{value!r:.60}, which is not a real number or an array of them"
        )
    return (
        np.where(np.ma.getmaskarray(value), np.nan, numbers)
        if isinstance(value, np.ma.MaskedArray)
        else numbers
    )


@dataclass(frozen=True)
class Truth:
    name: str
    shape: Shape
    column: int

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + prod(self.shape))


@dataclass(frozen=True)
class Cell:
    """One estimator's result for one estimand."""

    estimator: str
    estimand: str
    shape: Shape
    first: int
    truth: Truth | None
    loss: int | None

    @property
    def size(self) -> int:
        return prod(self.shape)

    def columns(self, field: int) -> slice:
        return slice(self.first + field * self.size, self.first + (field + 1) * self.size)

    @property
    def all_columns(self) -> slice:
        return slice(self.first, self.first + len(FIELDS) * self.size)

    def fields_in(self, results: Results) -> Fields:
        return results.get(self.estimand) or results.get(None) or _NOTHING

    def check_shape(self, field: int, shape: Shape) -> None:
        """Only a field other than the value may be one number for all components."""
        if shape != self.shape and (shape or field == 0):
            wanted = f"estimand {self.estimand!r} has" if self.truth else "its first result had"
            raise ResultError(
                self.estimator,
                f"a {FIELDS[field]} of shape {shape}, but {wanted} shape {self.shape}",
            )


class Record:
    """Column 0 is the status of the model and the estimands. Then come the truths, and for each
    estimator its status and its cells."""

    def __init__(
        self,
        truths: Mapping[str, Shape],
        estimators: Mapping[str, Mapping[str, Shape]],
        has_loss: bool = False,
        weighted: bool = False,
    ) -> None:
        self.width = 1
        self.weight = self._take(1) if weighted else None
        self.truths = {
            name: Truth(name, shape, self._take(prod(shape))) for name, shape in truths.items()
        }
        self.status: dict[str, int] = {}
        self.cells_of: dict[str, list[Cell]] = {}
        for estimator, shapes in estimators.items():
            self.status[estimator] = self._take(1)
            self.cells_of[estimator] = [
                Cell(
                    estimator,
                    name,
                    shape,
                    self._take(len(FIELDS) * prod(shape)),
                    self.truths.get(name),
                    self._take(1) if has_loss and truths else None,
                )
                for name, shape in shapes.items()
            ]
        self.cells = [cell for cells in self.cells_of.values() for cell in cells]
        by_estimand = [
            [index for index, cell in enumerate(self.cells) if cell.estimand == name]
            for name in truths
        ]
        self.pairs = [pair for cells in by_estimand for pair in combinations(cells, 2)]

    def _take(self, columns: int) -> int:
        self.width += columns
        return self.width - columns

    def tally(self, level: _core.Level, keep: int) -> _core.Tally:
        def layout(cell: Cell) -> tuple[int, int, int | None, int | None]:
            return cell.first, cell.size, cell.truth.column if cell.truth else None, cell.loss

        estimators = [
            (self.status[name], list(map(layout, cells))) for name, cells in self.cells_of.items()
        ]
        return _core.Tally(self.width, estimators, self.pairs, self.weight, level, keep)

    def write(
        self, estimator: str, returned: Sequence[Any], records: NDArray[Any], rows: Any
    ) -> None:
        """Fills the estimator's cells in these rows from what it returned for each."""
        cells = self.cells_of[estimator]
        # A slice is far quicker to write through than a list of every row.
        where = slice(None) if len(rows) == len(records) else rows
        for cell in cells:
            records[where, cell.all_columns] = _ABSENT_ROW.repeat(cell.size)
        shapes = {cell.shape for cell in cells}
        columns = _columns(returned, self.truths, shapes.pop()) if len(shapes) == 1 else None
        if columns is not None:
            for cell in cells:
                for field, column in columns.items():
                    records[where, cell.columns(field)] = column
            return
        for row, result in zip(rows, returned, strict=True):
            results = read_results(estimator, result, self.truths)
            if extra := results.keys() - {None, *(cell.estimand for cell in cells)}:
                raise ResultError(
                    estimator, f"a result for {extra.pop()!r}, which its first results did not have"
                )
            for cell in cells:
                for field, value in enumerate(cell.fields_in(results)):
                    if value is not None:
                        numbers = as_numbers(estimator, value)
                        cell.check_shape(field, numbers.shape)
                        records[row, cell.columns(field)] = numbers.reshape(-1)


def _columns(
    returned: Sequence[Any], estimands: Collection[str], shape: Shape
) -> dict[int, Any] | None:
    """The usual case, a whole batch at a time: each result has the same fields, of plain types."""
    kinds = set(map(type, returned))
    fields: Any = [returned]
    if kinds == {Estimate}:
        fields = zip(*map(attrgetter("given"), returned), strict=True)
    elif kinds == {dict}:
        keys = set().union(*returned)
        if not _FIELD_NAMES.issuperset(keys) or not keys.isdisjoint(estimands):
            return None
        fields = (
            list(map(dict.get, returned, repeat(name))) if name in keys else [None]
            for name in FIELDS
        )
    columns = {}
    for field, column in enumerate(fields):
        kinds = set(map(type, column))
        if kinds <= NUMBERS and (field or not shape):
            try:
                columns[field] = np.array(column, float).reshape(-1, 1)
            except OverflowError:
                return None
        elif kinds == {np.ndarray} and all(
            own == shape and dtype.kind in "biuf"
            for own, dtype in set(map(attrgetter("shape", "dtype"), column))
        ):
            columns[field] = np.array(column, float).reshape(len(column), -1)
        elif kinds != {type(None)}:
            return None
    return columns


def shapes_of(estimator: str, result: Any, truths: Mapping[str, Shape]) -> dict[str, Shape]:
    """The estimands that an estimator is scored against, going by one of its results."""
    results = read_results(estimator, result, truths)
    if truths:
        return {name: shape for name, shape in truths.items() if None in results or name in results}
    given = [as_numbers(estimator, value).shape for value in results[None] if value is not None]
    if given and 0 in given[0]:
        raise ResultError(estimator, "an empty array")
    return {"estimand": given[0] if given else ()}
