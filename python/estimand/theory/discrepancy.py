"""The expected contrast, whose minimiser is what a minimum-contrast estimator aims at."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from estimand.data import DataSet
from estimand.errors import FallbackWarning, warn
from estimand.estimators.rows import over_rows
from estimand.execution.log import Log
from estimand.execution.scenario import draw
from estimand.execution.truths import model_routine
from estimand.signatures import ModelSignature, arguments_of
from estimand.study import Study
from estimand.theory.traced import mean_contrast

# By default, enough data sets for this many rows, within these limits.
_ROWS, _REPS = 1_000_000, (200, 100_000)
# The candidates that are run together.
_BATCH = 32


def discrepancy(
    rho: Callable[..., Any], model: Any, candidates: Any = None, /, **parameters: Any
) -> pd.DataFrame:
    """D(theta) = E rho(X, theta) at each candidate, for one observation X from the model.

    All candidates see the same data sets, so the curve is smooth. The `sample` column is the mean
    contrast of the first data set alone.

    Args:
        rho: a contrast `rho(x_i, theta)` or an estimating function, written for one row as for
            `es.minimize_contrast`. With named data, its leading arguments may pick arrays by name.
        model: a function of `rng` and the parameters.
        candidates: numbers, or a row for each vector. They may also be passed as `theta=`.
        parameters: the model's, and `reps`, `seed`, `engine` or `workers` for the run.
    """
    if not callable(rho):
        raise TypeError(f"rho must be a function of one observation and theta, but is {rho!r}")
    if candidates is None:
        candidates = parameters.pop("theta", ())
    thetas = np.atleast_1d(np.asarray(candidates, float))
    if not thetas.size or thetas.ndim > 2 or not np.isfinite(thetas).all():
        raise ValueError(
            "the candidates for theta must be finite numbers, or a row of them for each vector, "
            f"but are {candidates!r:.60}"
        )
    taken = ModelSignature(model).names
    options = {
        name: parameters.pop(name)
        for name in ("reps", "seed", "engine", "workers")
        if name in parameters and name not in taken
    }
    design = Study(model, rho, grid=[parameters]).design
    design.signature.complete(parameters)
    (data,) = draw(model_routine(design, parameters, 0, ""), [0], parameters, Log())
    parts = _parts(rho, data)
    rows = len(np.atleast_1d(data.values[parts[0]]))
    options.setdefault("reps", int(np.clip(_ROWS // max(rows, 1), *_REPS)))
    names = None if data.form.container == "single" else [data.form.names[i] for i in parts]
    tables = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for start in range(0, len(thetas), _BATCH):
            contrasts = {
                f"rho at candidate {index}": mean_contrast(over_rows, rho, theta, names)
                for index, theta in enumerate(thetas[start : start + _BATCH], start)
            }
            result = Study(model, contrasts, grid=[parameters]).run(keep=1, **options)
            options["seed"] = result.seed
            tables.append(_table(result, dict(zip(contrasts, thetas[start:], strict=False))))
    # Every candidate falls back for the same cause.
    for one in {
        one.category is FallbackWarning or str(one.message): one for one in caught
    }.values():
        warn(str(one.message), one.category)
    table = pd.concat(tables, ignore_index=True)
    table.attrs["seed"] = options["seed"]
    return table if table["component"].any() else table.drop(columns="component")


def _parts(rho: Any, data: DataSet) -> list[int]:
    """Which of a data set's values make up an observation."""
    form = data.form
    by_name = {form.names[index]: index for index in form.observed}
    required = [name for name, one in arguments_of(rho).items() if one.default is one.empty]
    if required[:-1] and all(name in by_name for name in required[:-1]):
        return [by_name[name] for name in required[:-1]]
    return [index for index in form.observed if np.ndim(data.values[index])] or form.observed


def _table(result: Any, thetas: dict[str, Any]) -> pd.DataFrame:
    rows, columns = result.measured
    at = np.array([thetas[row.cell.estimator] for row in rows])
    where = {"theta": at} if at.ndim == 1 else {f"theta[{i}]": one for i, one in enumerate(at.T)}
    failed = columns["failed"] / columns["reps"]
    # A mean over only the data sets with a finite contrast would not be D.
    known = np.where(failed > 0, np.nan, 1.0)
    return pd.DataFrame(
        where
        | {
            "component": [row.component for row in rows],
            "discrepancy": columns["mean_estimate"] * known,
            "discrepancy_mcse": columns["mean_estimate_mcse"] * known,
            "sample": [row.outcome.kept(row.cell.first + row.component)[0] for row in rows],
            "failed": failed,
        }
    )
