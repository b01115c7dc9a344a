"""Estimates where a contrast has corners or an estimating function has jumps, as for a quantile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from estimand.estimators.objectives import Objective
from estimand.estimators.solver import solve

# From theta to a term for each row.
ByRow = Callable[[Any], Any]

# The simplex search collapses early at corners, and starting it again gets it out.
_RESTARTS = 30


def without_derivatives(objective: Objective, theta: Any, bounds: Any) -> Any:
    """A point that is shown to be a corner minimum or a change of sign; or else None."""
    if objective.is_contrast:
        return corner(objective.values, objective.scores, theta, bounds)
    return _crossing(objective, theta)


def _is_rough(scores: ByRow, theta: Any) -> bool:
    """Whether the residual changes in steps, rather than in proportion to a move."""
    scale = np.where(theta != 0, np.abs(theta), 1.0)

    def change(move: Any) -> Any:
        return np.abs(np.sum(scores(theta + move) - scores(theta - move), axis=0)).sum()

    for move in np.diag(scale):
        for share in np.geomspace(1e-6, 1, 7):
            near = change(share * move)
            if near > 1e-9 * np.abs(scores(theta)).sum():
                inner = np.geomspace(share / 10, share, 12)
                steps = np.diff([0, *(change(part * move) for part in inner)])
                return bool(steps[0] > 0.3 * near or np.mean(steps == 0) > 0.3)
    return False


def corner(values: ByRow, scores: ByRow, theta: Any, bounds: Any) -> Any:
    """The minimum of the sum of `values`, if it is at a corner."""

    def total(theta: Any) -> float:
        return float(np.nan_to_num(np.sum(values(theta)), nan=np.inf))

    best, limits = total(theta), bounds and list(zip(*bounds, strict=True))
    for restart in range(_RESTARTS):
        scale = np.where(theta != 0, np.abs(theta), 1.0)
        simplex = theta + np.vstack([0 * scale, np.diag(scale)]) * (
            0.3 if restart % 2 == 0 else -0.03
        )
        options = {
            "initial_simplex": simplex,
            "xatol": 1e-10 * scale.max(),
            "fatol": np.inf,
            "maxfev": 1000 * len(theta),
        }
        found = optimize.minimize(
            total, theta, method="Nelder-Mead", bounds=limits, options=options
        )
        improved = found.fun < best - 1e-12 * abs(best)
        theta, best = (found.x, found.fun) if found.fun <= best else (theta, best)
        if restart and not improved:
            # A floor that stays level far out is a ridge or a way to infinity, not a minimum.
            far = (theta + 1e3 * move for move in [*np.diag(scale), *-np.diag(scale), theta])
            inside = (
                point
                for point in far
                if (point != theta).any()
                and (bounds is None or (np.clip(point, *bounds) == point).all())
            )
            is_enclosed = all(total(point) > best + 1e-9 * abs(best) for point in inside)
            return theta if np.isfinite(best) and is_enclosed and _is_rough(scores, theta) else None
    return None


def _crossing(objective: Objective, theta: Any) -> Any:
    """Newton's method on secants that narrow. A root is a sum no larger than a few rows' terms."""
    for share in (None, 0.3, 0.1, 0.03, 0.01):
        if share is not None:
            theta = solve(partial(objective.by_differences, share=share), theta, limit=40).theta
        scores = objective.scores(theta)
        near_zero = np.abs(scores.sum(axis=0)) <= len(theta) * np.abs(scores).max(axis=0) + 1e-9
        if near_zero.all() or len(theta) == 1:
            polished = _bisect(objective, theta)
            if polished is not None:
                return polished if _is_rough(objective.scores, polished) else None
    return None


def _bisect(objective: Objective, theta: Any) -> Any:
    """Moves each parameter in turn to where its own equation changes sign."""
    theta = np.array(theta)
    for index in [*range(len(theta))] * (3 if len(theta) > 1 else 1):

        def residual(value: float, index: int = index) -> float:
            return float(
                objective.scores(np.where(np.arange(len(theta)) == index, value, theta))[
                    :, index
                ].sum()
            )

        here = theta[index]
        widths = (abs(here) or 1.0) * np.geomspace(1e-9, 1e3, 25)
        width = next(
            (width for width in widths if residual(here - width) * residual(here + width) < 0), None
        )
        if width is None:
            return None
        theta[index] = optimize.bisect(residual, here - width, here + width, xtol=1e-13 * width)
    scores = objective.scores(theta)
    ties = np.maximum(len(theta), 0 if len(theta) > 1 else len(scores))
    return (
        theta
        if (np.abs(scores.sum(axis=0)) <= ties * np.abs(scores).max(axis=0) + 1e-9).all()
        else None
    )
