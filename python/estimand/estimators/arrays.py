"""The few steps that differ between real arrays and traced ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from estimand.errors import EstimationError
from estimand.source import module_of_class
from estimand.trace.dispatch import call, is_symbolic, plain
from estimand.trace.iterate import is_tracing
from estimand.trace.values import flag


def numbers(values: Any, dtype: Any = float) -> Any:
    """An array, from an array, a list or a pandas object. What is known stays a real array."""
    if hasattr(type(values), "to_numpy"):
        values = values.to_numpy()
    if isinstance(values, np.ma.MaskedArray):
        values = (
            np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values.data
        )
    if is_tracing():
        return plain(call(np.asarray, (values, dtype), {}))
    return np.asarray(values, dtype)


def labels_of(table: Any) -> list[str] | None:
    return [str(name) for name in table.columns] if hasattr(type(table), "columns") else None


def require_same_order(*tables: Any) -> None:
    """Rows are paired by position, so pandas objects must not list the same labels otherwise."""
    labelled = [
        table.index
        for table in tables
        if module_of_class(table).startswith("pandas") and hasattr(table, "iloc")
    ]
    for other in labelled[1:]:
        if (
            len(other) == len(labelled[0])
            and not other.equals(labelled[0])
            and other.isin(labelled[0]).all()
        ):
            raise ValueError(
                "two pandas arguments have the same index labels in different orders. Align them "
                "with .reindex(), or pass .to_numpy() to pair their rows by position."
            )


def require(holds: Any, message: str, detail: Callable[[], str] | None = None) -> None:
    """Fails with an `EstimationError` unless all of `holds` is true."""

    def fail() -> None:
        raise EstimationError(message)

    if is_symbolic(holds):
        flag(np.logical_not(holds), message, fail)
    elif not np.all(holds):
        raise EstimationError(f"{message} ({detail()})" if detail and not is_tracing() else message)


def require_finite(values: Any, name: str) -> None:
    # Zero times a number is zero only if the number is finite.
    known = not is_symbolic(values)
    require(
        np.isfinite(values) if known else np.sum(values * 0.0) == 0,
        f"{name} has missing or infinite values",
    )


def needs_python(condition: Any, cause: str) -> bool:
    """On real data, the condition. In the engine, false: Python takes over wherever it holds."""
    if is_symbolic(condition):
        flag(condition, cause)
        return False
    return bool(condition)


def inverse(matrix: Any) -> Any:
    """Not finite where the matrix is singular."""
    if is_symbolic(matrix):
        from estimand.trace.rules.linalg import eliminate

        return eliminate(matrix, np.eye(len(matrix))).solution
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.full(np.shape(matrix), np.nan)


def finite_or(values: Any, otherwise: Any) -> Any:
    return np.where(np.isfinite(values), values, otherwise)
