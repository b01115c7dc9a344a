"""Minimum contrast and estimating equations, with the sandwich covariance (Huber 1967)."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from estimand.errors import warn
from estimand.estimators.arrays import needs_python, numbers, require, require_finite
from estimand.estimators.fit import Fit
from estimand.estimators.objectives import Objective
from estimand.estimators.rows import columns_of
from estimand.estimators.solver import Outcome, Solution, require_convergence, solve
from estimand.trace.iterate import is_tracing


def minimize_contrast(
    rho: Callable[..., Any],
    data: Any,
    start: Any,
    *,
    bounds: Any = None,
    per_row: bool = True,
    level: float | None = None,
) -> Fit:
    """Minimises the sum of `rho(x_i, theta)` over the rows of `data`.

    Args:
        rho: plain NumPy for one row. With a tuple of arrays it gets one row of each, then theta.
        start: a number, a vector, or a dict of numbers by name; `rho` gets theta in that form.
        bounds: (low, high) for each parameter, or one pair for all. None is no bound.
        per_row: if false, `rho` takes the whole data set, and there is no SE.

    >>> minimize_contrast(lambda x, mu: (x - mu) ** 2, [1.0, 2.0, 6.0], 0.0).params
    array([3.])
    """
    columns = columns_of(data)
    if not per_row:
        columns = tuple(column[None] for column in columns)
    return _estimate(rho, columns, start, level, is_contrast=True, bounds=bounds, has_rows=per_row)


def solve_equations(
    psi: Callable[..., Any], data: Any, start: Any, *, level: float | None = None
) -> Fit:
    """Solves sum of `psi(x_i, theta)` = 0 over the rows of `data`.

    The arguments are those of `minimize_contrast`. `psi` gives one number for each parameter;
    stack the equations of several steps, and the covariance allows for them all.
    """
    return _estimate(psi, columns_of(data), start, level, is_contrast=False)


def _by_name(function: Callable[..., Any], names: list[Any]) -> Callable[..., Any]:
    return lambda *row: function(*row[:-1], dict(zip(names, row[-1], strict=True)))


def limits(bounds: Any, size: int) -> tuple[Any, Any] | None:
    if bounds is None:
        return None
    pairs = [bounds] * size if len(bounds) == 2 and not any(map(np.ndim, bounds)) else list(bounds)
    if len(pairs) != size or any(np.shape(pair) != (2,) for pair in pairs):
        raise ValueError(
            f"bounds must be (low, high) for each of the {size} parameters, but are {bounds!r}"
        )
    low, high = (
        numbers([sign * np.inf if pair[side] is None else pair[side] for pair in pairs])
        for side, sign in enumerate((-1, 1))
    )
    require(low <= high, "a lower bound is above its upper bound")
    return low, high


def _estimate(
    function: Any,
    columns: Any,
    start: Any,
    level: float | None,
    *,
    is_contrast: bool,
    bounds: Any = None,
    has_rows: bool = True,
) -> Fit:
    names = list(start) if isinstance(start, Mapping) else None
    if names is not None:
        function, start = _by_name(function, names), list(start.values())
        bounds = (
            [bounds.get(name, (None, None)) for name in names]
            if isinstance(bounds, Mapping)
            else bounds
        )
    start = numbers(start)
    if start.ndim > 1 or start.size == 0:
        raise ValueError(f"start must be a number or a vector, but has shape {start.shape}")
    require_finite(start, "start")
    objective = Objective(function, columns, start.shape, is_contrast)
    start = start.reshape(-1)
    bounds = limits(bounds, len(start))
    with np.errstate(all="ignore"):
        if not is_tracing():
            # Any mistake in the function shows here, with the user's own traceback.
            objective.values(start if bounds is None else np.clip(start, *bounds))
        problem = objective if has_rows else partial(whole_sample, objective)
        solution = solve(problem, start, minimising=is_contrast, bounds=bounds)
        theta, cov = _finish(objective, start, solution, bounds, has_rows)
    title = "Minimum contrast" if is_contrast else "Estimating equations"
    iterations = solution.rounds if is_tracing() else int(solution.rounds)
    return Fit(
        theta,
        cov,
        title=title + ("" if cov is None else ", sandwich SEs"),
        level=level,
        names=names and list(map(str, names)),
        iterations=iterations,
    )


def whole_sample(objective: Objective, theta: Any) -> Any:
    """With no rows to show the noise, a change of the value by its own size stands in for it."""
    local = objective(theta)
    return local._replace(noise=np.sqrt(np.abs(np.diagonal(local.jacobian) * local.value)))


def sandwich(solution: Solution, scores: Any) -> Any:
    """A parameter on a bound has none: its estimate is not nearly normal."""
    cov = solution.inverse @ (scores.T @ scores) @ solution.inverse.T
    return np.where(solution.at_bound | solution.at_bound[:, None], np.nan, cov)


def _finish(
    objective: Objective, start: Any, solution: Solution, bounds: Any, has_rows: bool
) -> tuple[Any, Any]:
    what, theta = "rho" if objective.is_contrast else "psi", solution.theta
    failed = (solution.outcome != int(Outcome.CONVERGED)) & (
        solution.outcome != int(Outcome.BAD_START)
    )
    is_rough = objective.has_kinks and needs_python(failed, f"{what} may not be smooth")
    if is_rough:
        from estimand.estimators.rough import without_derivatives

        ran_off = solution.outcome == Outcome.DIVERGED
        theta = without_derivatives(objective, start if ran_off else theta, bounds)
    if not is_rough or theta is None:
        if not objective.is_contrast:
            require(
                solution.outcome != int(Outcome.STALLED),
                "no root was found: the sum of psi stopped short of 0. There may be none, or try "
                "another start.",
            )
        require_convergence(solution.outcome, what)
    cov = sandwich(solution, objective.scores(theta)) if has_rows and not is_rough else None
    if cov is not None and objective.has_kinks:
        is_rough = needs_python(
            objective.jumps(theta, np.nan_to_num(np.sqrt(np.diagonal(cov)))),
            f"{what} is not smooth",
        )
    if is_rough and has_rows:
        warn(
            f"{what} is not smooth enough for the sandwich formula, so there is no SE; "
            "es.bootstrap can give one"
        )
    return theta, None if is_rough else cov
