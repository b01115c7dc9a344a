"""A record's layout as JSON, and the names of its columns."""

import json
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from estimand.estimate import FIELDS
from estimand.record import Record


class Name(NamedTuple):
    estimator: str | None
    estimand: str | None
    field: str
    component: int = 0


def layout_of(record: Record) -> dict[str, Any]:
    return {
        "truths": [[name, list(truth.shape)] for name, truth in record.truths.items()],
        "estimators": [
            [name, [[cell.estimand, list(cell.shape)] for cell in cells]]
            for name, cells in record.cells_of.items()
        ],
        "loss": any(cell.loss is not None for cell in record.cells),
        "weighted": record.weight is not None,
    }


def record_of(layout: dict[str, Any]) -> Record:
    return _record_of(json.dumps(layout))


@lru_cache(maxsize=64)
def _record_of(text: str) -> Record:
    def shapes(pairs: list[Any]) -> dict[str, tuple[int, ...]]:
        return {name: tuple(shape) for name, shape in pairs}

    layout = json.loads(text)
    estimators = {name: shapes(cells) for name, cells in layout["estimators"]}
    return Record(shapes(layout["truths"]), estimators, layout["loss"], layout["weighted"])


def column_names(record: Record) -> list[Name]:
    names = {0: Name(None, None, "status")}
    if record.weight is not None:
        names[record.weight] = Name(None, None, "weight")
    for truth in record.truths.values():
        for component in range(prod(truth.shape)):
            names[truth.column + component] = Name(None, truth.name, "truth", component)
    for estimator, status in record.status.items():
        names[status] = Name(estimator, None, "status")
    for cell in record.cells:
        for index, field in enumerate(FIELDS):
            for component in range(cell.size):
                column = cell.columns(index).start + component
                names[column] = Name(cell.estimator, cell.estimand, field, component)
        if cell.loss is not None:
            names[cell.loss] = Name(cell.estimator, cell.estimand, "loss")
    return [names[column] for column in range(record.width)]


def error_names(record: Record) -> list[Name]:
    return [
        Name(cell.estimator, cell.estimand, "error", component)
        for cell in record.cells
        for component in range(cell.size)
    ]
