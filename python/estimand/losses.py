"""Losses for `Study(loss=...)`. Each takes whole arrays and returns one number.

They are traced like a user's own, so a study that uses one stays native.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

__all__ = ["absolute", "linex", "pinball", "squared", "zero_one"]

Loss = Callable[[Any, Any], Any]


def squared(estimate: Any, truth: Any) -> Any:
    """The sum of squared errors, whose Bayes rule is the posterior mean."""
    return np.sum((estimate - truth) ** 2)


def absolute(estimate: Any, truth: Any) -> Any:
    """The sum of absolute errors, whose Bayes rule is the posterior median."""
    return np.sum(np.abs(estimate - truth))


def pinball(quantile: float) -> Loss:
    """Costs `quantile` for each unit too low, and 1 − `quantile` for each unit too high.

    Its Bayes rule is that quantile of the posterior.
    """
    if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
        raise ValueError(f"quantile must be between 0 and 1, but is {quantile!r}")

    def pinball(estimate: Any, truth: Any) -> Any:
        shortfall = truth - estimate
        return np.sum(np.maximum(quantile * shortfall, (quantile - 1) * shortfall))

    return pinball


def linex(a: float) -> Loss:
    """exp(a·error) − a·error − 1. With `a` above 0, it is worse to be too high than too low."""
    if not isinstance(a, Real) or a == 0 or not math.isfinite(a):
        raise ValueError(f"a must be a finite number other than 0, but is {a!r}")

    def linex(estimate: Any, truth: Any) -> Any:
        scaled = a * (estimate - truth)
        return np.sum(np.expm1(scaled) - scaled)

    return linex


def zero_one(estimate: Any = None, truth: Any = None, *, tolerance: float = 0.0) -> Any:
    """1 if any component is more than `tolerance` from the truth, and otherwise 0.

    Use `zero_one` itself for a discrete estimand, and `zero_one(tolerance=0.1)` for another.
    """
    if truth is not None:
        return np.any(np.abs(estimate - truth) > tolerance) * 1.0
    width = tolerance if estimate is None else estimate
    if not isinstance(width, Real) or not float(width) >= 0:
        raise ValueError(f"tolerance must be at least 0, but is {width!r}")

    def zero_one_within(estimate: Any, truth: Any) -> Any:
        return zero_one(estimate, truth, tolerance=float(width))

    return zero_one_within
