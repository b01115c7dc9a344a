"""Estimates that were made elsewhere, put through the same tallies as a study's own."""

from numbers import Real
from typing import Any

from estimand.estimate import FIELDS, checked_level
from estimand.outside.columns import Columns
from estimand.outside.outcomes import outcomes_of
from estimand.outside.tables import read_table
from estimand.report.display import UNPAIRED
from estimand.result import Result

__all__ = ["summarize"]


def summarize(
    table: Any,
    *,
    value: str | None = None,
    truth: str | float | None = None,
    se: str | None = None,
    df: str | float | None = None,
    lower: str | None = None,
    upper: str | None = None,
    pvalue: str | None = None,
    estimator: str | None = None,
    rep: str | None = None,
    by: Any = (),
    level: float = 0.95,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Result:
    """A result from a table that has a row for each estimate.

    Args:
        table: a DataFrame, or the path of a CSV, Parquet, Feather or Stata file.
        value, se, lower, upper, pvalue: the columns that hold them. A test needs no `value`.
        truth, df: a column, or one number for all rows.
        estimator: the column that names the method.
        rep: the column that identifies the data set. Without it, estimators are not paired.
        by: the columns that define a scenario.
        level: of the intervals and tests.
        decimal: "." or ",", for text whose numbers could be read either way.
        encoding: of a text file.
    """
    level = checked_level(level)
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}")
    if value is None and (se is not None or lower is upper is pvalue is None):
        raise ValueError("value= must name the column of estimates")
    by = list(dict.fromkeys([by] if isinstance(by, str) else () if by is None else by))
    given = dict(zip((*FIELDS, "truth"), (value, se, df, lower, upper, pvalue, truth), strict=True))
    constants: dict[str, Any] = {
        role: given.pop(role) for role in ("truth", "df") if isinstance(given[role], Real)
    }
    named: dict[str, Any] = {role: name for role, name in given.items() if name is not None}
    keys = {role: name for role, name in {"estimator": estimator, "rep": rep}.items() if name}
    for role, name in [*named.items(), *keys.items(), *(("by", name) for name in by)]:
        if not isinstance(name, str):
            raise TypeError(f"{role} must be the name of a column, but is {name!r:.60}")
    if len({*keys.values(), *by}) < len(keys) + len(by):
        raise ValueError("estimator, rep and by must name different columns")

    source = read_table(table, list(named.values()), [*keys.values(), *by], encoding)
    columns = Columns.of(source, named, constants, estimator, rep, by, decimal)
    notes = []
    if rep is None and len(columns.estimators.levels) > 1:
        notes.append(UNPAIRED)
    if columns.reps is not None and not columns.reps.are_counts:
        notes.append(f"Replications are numbered from 0, in the sorted order of {rep!r}.")
    return Result(outcomes_of(columns, level), level, notes=tuple(notes))
