"""Intervals for a mean and for a proportion."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from estimand.estimate import alpha_of, checked_level
from estimand.estimators.arrays import numbers, require, require_finite
from estimand.estimators.fit import Fit


def mean(x: Any, *, sigma: Any = None, level: float | None = None) -> Fit:
    """The mean with its t interval, or its z interval where the SD `sigma` is known.

    For a matrix, the mean of each column.
    """
    x = numbers(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"x must be a vector or a matrix, but has shape {x.shape}")
    n = x.shape[0]
    require(
        n >= (2 if sigma is None else 1), "there are too few observations for a mean and its SE"
    )
    value = np.mean(x, axis=0)
    require_finite(value, "x")
    if sigma is None:
        spread = np.var(x, ddof=1) if x.ndim == 1 else np.cov(x, rowvar=False)
    else:
        require(numbers(sigma) > 0, "sigma must be above 0")
        spread = np.eye(np.size(value)) * numbers(sigma) ** 2
    names = ["mean"] if x.ndim == 1 else None
    return Fit(
        value,
        np.atleast_2d(spread) / n,
        title="Mean",
        level=level,
        names=names,
        df=n - 1 if sigma is None else None,
    )


def _wald(k: Any, n: Any, z: float) -> tuple[Any, Any]:
    p = k / n
    half = z * np.sqrt(p * (1 - p) / n)
    return np.maximum(p - half, 0.0), np.minimum(p + half, 1.0)


def _wilson(k: Any, n: Any, z: float) -> tuple[Any, Any]:
    centre, half = k + z * z / 2, z * np.sqrt(k * (n - k) / n + z * z / 4)
    return (centre - half) / (n + z * z), (centre + half) / (n + z * z)


def _beta_quantiles(tail: float, low: tuple[Any, Any], high: tuple[Any, Any]) -> tuple[Any, Any]:
    return special.betaincinv(*low, tail), 1 - special.betaincinv(*high[::-1], tail)


# From the successes, the trials, and one tail's probability and normal quantile.
_METHODS: dict[str, Callable[[Any, Any, float, float], tuple[Any, Any]]] = {
    "wilson": lambda k, n, tail, z: _wilson(k, n, z),
    "wald": lambda k, n, tail, z: _wald(k, n, z),
    "agresti_coull": lambda k, n, tail, z: _wald(k + z * z / 2, n + z * z, z),
    "jeffreys": lambda k, n, tail, z: _beta_quantiles(tail, *[(k + 0.5, n - k + 0.5)] * 2),
    "clopper_pearson": lambda k, n, tail, z: _beta_quantiles(tail, (k, n - k + 1), (k + 1, n - k)),
}


def proportion(k: Any, n: Any, *, method: str = "wilson", level: float | None = None) -> Fit:
    """`k` successes in `n` trials, with one of the intervals of Brown, Cai and DasGupta (2001).

    Args:
        method: "wilson", "wald", "agresti_coull", "jeffreys" or "clopper_pearson".

    Every interval starts at 0 when k = 0 and ends at 1 when k = n.
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {list(_METHODS)}, but is {method!r}")
    k, n = numbers(k)[()], numbers(n)[()]
    require((n > 0) & (k >= 0) & (k <= n), "a proportion needs n > 0 and k between 0 and n")
    tail = alpha_of(checked_level(level)) / 2
    lower, upper = _METHODS[method](k, n, tail, -special.ndtri(tail))
    lower, upper, value = np.where(k == 0, 0.0, lower)[()], np.where(k == n, 1.0, upper)[()], k / n
    if np.ndim(value) > 1:
        raise ValueError(f"k and n must be numbers or vectors, but have shape {np.shape(value)}")
    cov = np.diag(np.atleast_1d(value * (1 - value) / n))
    names = None if np.ndim(value) else ["proportion"]
    return Fit(
        value,
        cov,
        title=f"Proportion, {method}",
        level=level,
        names=names,
        lower=lower,
        upper=upper,
    )
