"""From what the user wrote for `grid` to a list of scenarios."""

import itertools
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimand.errors import TooLargeError
from estimand.keys import describe, digest
from estimand.source import name_of

Parameters = dict[str, Any]

# Each scenario is traced, which takes a millisecond or more.
MOST_SCENARIOS = 1_000_000


def is_frame(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _levels(values: Any) -> Any:
    if hasattr(values, "to_numpy") and np.ndim(values) == 1:
        values = values.to_numpy()
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return values
    return values if isinstance(values, list | tuple | range) else [values]


def _native(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def scenarios_of(grid: Any) -> dict[str, Parameters]:
    """The scenarios in order, by a name that depends on their values and not their position."""
    rows: Any
    if grid is None:
        count, rows = 1, [{}]
    elif isinstance(grid, Mapping):
        levels = {name: _levels(values) for name, values in grid.items()}
        if empty := [name for name, values in levels.items() if not len(values)]:
            raise ValueError(f"the grid lists no values for {empty[0]!r}")
        count = math.prod(map(len, levels.values()))
        rows = (
            (dict(zip(levels, row, strict=True)) for row in itertools.product(*levels.values()))
            if count <= MOST_SCENARIOS
            else ()
        )
    elif is_frame(grid):
        count, rows = len(grid), grid.to_dict("records")
    elif isinstance(grid, list | tuple) and all(isinstance(row, Mapping) for row in grid):
        count, rows = len(grid), grid
    else:
        raise TypeError(f"grid must be a dict, a list of dicts or a DataFrame, but is {grid!r}")
    if count > MOST_SCENARIOS:
        raise TooLargeError(
            f"the grid has {count:,} scenarios, and the limit is {MOST_SCENARIOS:,}"
        )
    if count == 0:
        raise ValueError("the grid has no scenarios")
    scenarios: dict[str, Parameters] = {}
    seen: dict[int, Any] = {}
    for row in rows:
        parameters = {name: _native(value) for name, value in row.items()}
        if scenarios.setdefault(scenario_name(parameters, seen), parameters) is not parameters:
            raise ValueError(f"the grid repeats the scenario {in_words(parameters)}")
    return scenarios


def scenario_name(parameters: Parameters, seen: dict[int, Any] | None = None) -> str:
    return digest(describe(parameters, seen=seen))


def label(value: Any) -> str:
    """A parameter's value, short enough for a table."""
    if isinstance(value, float):
        return f"{value:.12g}"
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        arguments = [
            *map(label, value.args),
            *(f"{name}={label(item)}" for name, item in value.kwds.items()),
        ]
        return f"{value.dist.name}({', '.join(arguments)})"
    if isinstance(value, np.ndarray):
        text = np.array2string(value, precision=4, threshold=6, edgeitems=2, separator=", ")
        return " ".join(text.split())
    return name_of(value) if callable(value) else str(value)


def in_words(parameters: Parameters) -> str:
    return (
        ", ".join(f"{name}={label(value)}" for name, value in parameters.items())
        or "(no parameters)"
    )


def count_of(value: Any, name: str, least: int = 1) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    whole = isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but is {value!r}")
    return int(value)
