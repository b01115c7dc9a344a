"""Least squares, and generalised linear models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from estimand.estimators.arrays import inverse, require, require_finite, require_same_order
from estimand.estimators.design import Regression, per_row
from estimand.estimators.fit import Fit
from estimand.estimators.solver import Local, Outcome, require_convergence, solve
from estimand.trace.iterate import is_tracing


def ols(
    y: Any,
    X: Any,
    *,
    weights: Any = None,
    cov: str = "classical",
    clusters: Any = None,
    level: float | None = None,
) -> Fit:
    """Least squares of `y` on the columns of `X`. No intercept is added.

    Args:
        weights: the rows' precisions.
        cov: "classical", "HC0" to "HC3" (MacKinnon and White 1985), or "cluster" (CR1).
        clusters: a label for each row.

    Intervals use t with n − p degrees of freedom, or G − 1 with G clusters.
    """
    data = Regression.of(y, X, weights, cov, clusters)
    with np.errstate(all="ignore"):
        coefficients, covariance = data.stably(least_squares)
    df = data.residual_df if clusters is None else data.cluster_count - 1
    return Fit(
        coefficients,
        covariance,
        title=f"Least squares, {cov} SEs",
        level=level,
        names=data.names,
        df=df,
    )


def least_squares(data: Regression, bread: Any) -> Sequence[Any]:
    moments = data.x.T @ data.weighted(data.y)
    require_finite(moments, "y")
    coefficients = bread @ moments
    residuals = data.y - data.x @ coefficients
    scores = data.weighted(residuals)
    if data.cov == "classical":
        return coefficients, bread * (
            scores @ residuals / np.where(data.residual_df > 0, data.residual_df, np.nan)
        )
    return coefficients, data.sandwich(bread, scores, lambda: data.leverage(bread, data.weights))


class Family(NamedTuple):
    """In terms of the linear predictor `eta`, for a dispersion of 1."""

    # The first derivative of a row's log-likelihood, and minus the second.
    derivatives: Callable[[Any, Any], tuple[Any, Any]]
    # The expectation of the latter, where that differs.
    information: Callable[[Any], Any] | None
    # A linear predictor that is near each observation.
    start: Callable[[Any], Any]
    supports: Callable[[Any], Any]
    support: str
    mean: Callable[[Any], Any]


def _logistic(y: Any, eta: Any) -> tuple[Any, Any]:
    p = special.expit(eta)
    return y - p, p * (1 - p)


def _mills(eta: Any) -> tuple[Any, Any]:
    """φ/Φ at eta and at −eta. The normal's tail is a normal float as far as ±37."""
    size = np.minimum(np.abs(eta), 37.0)
    tail, density = special.ndtr(-size), np.exp(-0.5 * size * size) / np.sqrt(2 * np.pi)
    large, small = density / tail, density / (1 - tail)
    return np.where(eta < 0, large, small), np.where(eta < 0, small, large)


def _probit(y: Any, eta: Any) -> tuple[Any, Any]:
    up, down = _mills(eta)
    inside = np.clip(eta, -37.0, 37.0)
    return y * up - (1 - y) * down, y * up * (up + inside) + (1 - y) * down * (down - inside)


def _poisson(y: Any, eta: Any) -> tuple[Any, Any]:
    mean = np.exp(eta)
    return y - mean, mean


def _gamma(y: Any, eta: Any) -> tuple[Any, Any]:
    ratio = y * np.exp(-eta)
    return ratio - 1, ratio


def _is_share(y: Any) -> Any:
    return (np.min(y) >= 0) & (np.max(y) <= 1)


FAMILIES = {
    "logistic": Family(
        _logistic, None, lambda y: 4.6 * y - 2.3, _is_share, "between 0 and 1", special.expit
    ),
    "probit": Family(
        _probit,
        lambda eta: np.multiply(*_mills(eta)),
        lambda y: 2.8 * y - 1.4,
        _is_share,
        "between 0 and 1",
        special.ndtr,
    ),
    "poisson": Family(
        _poisson,
        None,
        lambda y: np.log((y + np.mean(y)) / 2 + 1e-8),
        lambda y: np.min(y) >= 0,
        "at least 0",
        np.exp,
    ),
    "gamma": Family(_gamma, np.ones_like, np.log, lambda y: np.min(y) > 0, "above 0", np.exp),
}


def glm(
    y: Any,
    X: Any,
    family: str,
    *,
    offset: Any = None,
    weights: Any = None,
    cov: str = "classical",
    clusters: Any = None,
    level: float | None = None,
) -> Fit:
    """A generalised linear model, by maximum likelihood. No intercept is added.

    Args:
        family: "logistic", "probit", or with a log link "poisson" or "gamma".
        offset: added to the linear predictor.
        weights: the rows' precisions. For a share of successes, the number of trials.
        cov, clusters: as for `ols`. "classical" is the inverse of the expected information.

    Intervals use the normal, or t with G − 1 degrees of freedom with G clusters.
    """
    if family not in FAMILIES:
        raise ValueError(f"family must be one of {list(FAMILIES)}, but is {family!r}")
    data = Regression.of(y, X, weights, cov, clusters)
    require_same_order(y, X, offset)
    offset = None if offset is None else per_row(offset, "offset", data.x)
    require(
        FAMILIES[family].supports(data.y),
        f"y must be {FAMILIES[family].support} in a {family} regression, with none missing",
    )
    with np.errstate(all="ignore"):
        coefficients, covariance, rounds, outcome = data.stably(
            partial(_maximum_likelihood, family, offset)
        )
    if family != "gamma":
        ran_off = (outcome == int(Outcome.DIVERGED)) | (outcome == int(Outcome.SINGULAR))
        require(
            ~ran_off,
            "there is no finite maximum likelihood estimate: separation (some combination of the "
            "columns predicts y perfectly in some rows)",
        )
    require_convergence(outcome, "the likelihood", "Look for extreme values.")
    df = None if clusters is None else data.cluster_count - 1
    title = f"{family.capitalize()} regression, {cov} SEs"
    return Fit(
        coefficients,
        covariance,
        title=title,
        level=level,
        names=data.names,
        df=df,
        iterations=rounds if is_tracing() else int(rounds),
    )


def _maximum_likelihood(name: str, offset: Any, data: Regression, bread: Any) -> Sequence[Any]:
    family, x = FAMILIES[name], data.x

    def predictor(beta: Any) -> Any:
        return x @ beta if offset is None else x @ beta + offset

    def problem(beta: Any) -> Local:
        score, curvature = map(data.weighted, family.derivatives(data.y, predictor(beta)))
        hessian = data.gram(curvature)
        return Local(None, -(x.T @ score), hessian, np.sqrt(np.diagonal(hessian)))

    target = family.start(data.y) if offset is None else family.start(data.y) - offset
    moments = x.T @ data.weighted(target)
    require_finite(moments, "y" if offset is None else "y or offset")
    solution = solve(problem, bread @ moments, convex=True, limit=100)
    eta = predictor(solution.theta)
    score, curvature = family.derivatives(data.y, eta)
    information = data.weighted(
        curvature if family.information is None else family.information(eta)
    )
    expected = solution.inverse if family.information is None else inverse(data.gram(information))
    if data.cov != "classical":
        covariance = data.sandwich(
            solution.inverse, data.weighted(score), lambda: data.leverage(expected, information)
        )
    elif name == "gamma":
        covariance = expected * (data.weighted(score) @ score / data.residual_df)
    else:
        covariance = expected
    return solution.theta, covariance, solution.rounds, solution.outcome
