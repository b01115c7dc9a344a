"""The log density of each of the generator's methods, in NumPy's parameters.

Each is a sum of (coefficient, statistic) products. Where the coefficient is one number, the
statistic is summed once, and a step of the solver costs nothing in n.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


@dataclass
class Count:
    """A statistic whose product is 0 when it is 0, even with an infinite coefficient."""

    values: Any


Terms = Sequence[tuple[Any, Any]]


@dataclass(frozen=True)
class Density:
    terms: Callable[..., Terms]
    # What must be at least 0 for the value to be possible.
    slacks: Callable[..., Sequence[Any]] = lambda x, *_: ()
    # Rough estimates of the parameters from an independent sample, with None for no estimate.
    moments: Callable[[Any], Sequence[Any]] = lambda x: ()
    is_discrete: bool = False
    # Whether one draw is a vector, along the last axis.
    is_vector: bool = False


def _normal(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Terms:
    return [(-0.5 / (scale * scale), (x - loc) ** 2), (-np.log(scale) - _LOG_ROOT_TAU, 1.0)]


def _gamma(x: Any, shape: Any, scale: Any = 1.0) -> Terms:
    return [(shape - 1, np.log(x)), (-1 / scale, x), (-gammaln(shape) - shape * np.log(scale), 1.0)]


def _gamma_moments(x: Any) -> Sequence[Any]:
    """Thom's (1958) approximation to the maximum likelihood estimate."""
    gap = np.log(np.mean(x)) - np.mean(np.log(x))
    shape = (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)
    return shape, np.mean(x) / shape


def _beta(x: Any, a: Any, b: Any = 1.0) -> Terms:
    return [(a - 1, np.log(x)), (b - 1, np.log1p(-x)), (-special.betaln(a, b), 1.0)]


def _beta_moments(x: Any) -> Sequence[Any]:
    total = np.mean(x) * (1 - np.mean(x)) / np.var(x) - 1
    return total * np.mean(x), total * (1 - np.mean(x))


def _t(x: Any, df: Any) -> Terms:
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df * np.pi)
    return [(-(df + 1) / 2, np.log1p(x * x * (1 / df))), (constant, 1.0)]


def _f(x: Any, m: Any, n: Any) -> Terms:
    constant = m / 2 * np.log(m / n) - special.betaln(m / 2, n / 2)
    return [(m / 2 - 1, np.log(x)), (-(m + n) / 2, np.log1p(m / n * x)), (constant, 1.0)]


def _located(standard: Callable[[Any], Any]) -> Density:
    return Density(
        lambda x, loc, scale: [(1.0, standard((x - loc) / scale)), (-np.log(scale), 1.0)],
        moments=lambda x: (np.mean(x), 0.7 * np.std(x)),
    )


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1.0) - gammaln(k + 1.0) - gammaln(n - k + 1.0)


def _binomial(k: Any, n: Any, p: Any) -> Terms:
    terms = [(np.log(p), Count(k)), (np.log1p(-p), Count(n - k))]
    return terms if isinstance(n, float) and n == 1 else [*terms, (1.0, _log_choose(n, k))]


def _negative_binomial(k: Any, n: Any, p: Any) -> Terms:
    return [
        (1.0, gammaln(k + n) - gammaln(k + 1.0)),
        (n * np.log(p) - gammaln(n), 1.0),
        (np.log1p(-p), Count(k)),
    ]


def _triangular(x: Any, left: Any, mode: Any, right: Any) -> Terms:
    height = np.where(x < mode, (x - left) / (mode - left), (right - x) / (right - mode))
    return [(1.0, np.log(height)), (np.log(2 / (right - left)), 1.0)]


def _wald(x: Any, mean: Any, scale: Any) -> Terms:
    constant = 0.5 * np.log(scale) + scale / mean - _LOG_ROOT_TAU
    return [
        (-1.5, np.log(x)),
        (-scale / (2 * mean * mean), x),
        (-scale / 2, 1 / x),
        (constant, 1.0),
    ]


def _multivariate_normal(x: Any, mean: Any, cov: Any) -> Terms:
    """Each coordinate given those before it, which needs no factorisation to differentiate."""
    rest = x - mean
    terms: list[tuple[Any, Any]] = []
    for _ in range(len(mean)):
        first, slopes = rest[..., 0], cov[0, 1:] / cov[0, 0] if len(cov) > 1 else None
        terms += _normal(first, 0.0, np.sqrt(cov[0, 0]))
        if slopes is not None:
            rest, cov = (
                rest[..., 1:] - first[..., None] * slopes,
                cov[1:, 1:] - cov[1:, :1] * slopes,
            )
    return terms


def _multinomial(k: Any, n: Any, pvals: Any) -> Terms:
    # As in NumPy, the last probability is whatever the others leave.
    shares = [
        *(pvals[..., cell] for cell in range(k.shape[-1] - 1)),
        1 - np.sum(pvals[..., :-1], axis=-1),
    ]
    terms: list[Any] = [(np.log(share), Count(k[..., cell])) for cell, share in enumerate(shares)]
    return [*terms, (gammaln(n + 1.0), 1.0), (-1.0, np.sum(gammaln(k + 1.0), axis=-1))]


def _dirichlet(x: Any, alpha: Any) -> Terms:
    terms = [(alpha[cell] - 1, np.log(x[..., cell])) for cell in range(len(alpha))]
    return [*terms, (gammaln(np.sum(alpha)) - np.sum(gammaln(alpha)), 1.0)]


def _choice(x: Any, a: Any, p: Any) -> Terms:
    values = np.arange(a) if not np.ndim(a) else a
    shares = np.full(len(values), 1 / len(values)) if p is None else p
    return [(1.0, np.log(np.sum((x[..., None] == values) * shares, axis=-1)))]


def _from_zero(x: Any, *_: Any) -> Sequence[Any]:
    return (x,)


def _unit(x: Any, *_: Any) -> Sequence[Any]:
    return x, 1 - x


def _mean(x: Any) -> Sequence[Any]:
    return (np.mean(x),)


def _exponential(x: Any, scale: Any = 1.0) -> Terms:
    return [(-1 / scale, x), (-np.log(scale), 1.0)]


# From a method to the parameters that its density takes, and the density.
DENSITIES: dict[str, tuple[str, Density]] = {
    "random": ("", Density(lambda x: [], _unit)),
    "uniform": (
        "low high",
        Density(
            lambda x, low, high: [(-np.log(high - low), 1.0)],
            lambda x, low, high: (x - low, high - x),
        ),
    ),
    "standard_normal": ("", Density(_normal)),
    "normal": ("loc scale", Density(_normal, moments=lambda x: (np.mean(x), np.std(x)))),
    "lognormal": (
        "mean sigma",
        Density(
            lambda x, mean, sigma: [*_normal(np.log(x), mean, sigma), (-1.0, np.log(x))],
            _from_zero,
            lambda x: (np.mean(np.log(x)), np.std(np.log(x))),
        ),
    ),
    "standard_exponential": ("", Density(_exponential, _from_zero)),
    "exponential": ("scale", Density(_exponential, _from_zero, _mean)),
    "standard_gamma": ("shape", Density(_gamma, _from_zero, _mean)),
    "gamma": ("shape scale", Density(_gamma, _from_zero, _gamma_moments)),
    "chisquare": ("df", Density(lambda x, df: _gamma(x, df / 2, 2.0), _from_zero, _mean)),
    "beta": ("a b", Density(_beta, _unit, _beta_moments)),
    "power": ("a", Density(_beta, _unit)),
    "standard_t": ("df", Density(_t)),
    "standard_cauchy": ("", Density(lambda x: _t(x, 1.0))),
    "f": ("dfnum dfden", Density(_f, _from_zero)),
    "laplace": ("loc scale", _located(lambda z: -np.abs(z) - math.log(2))),
    "logistic": (
        "loc scale",
        _located(lambda z: np.log(special.expit(z)) + np.log(special.expit(-z))),
    ),
    "gumbel": ("loc scale", _located(lambda z: -z - np.exp(-z))),
    "weibull": (
        "a",
        Density(
            lambda x, a: [(a - 1, np.log(x)), (-1.0, np.exp(a * np.log(x))), (np.log(a), 1.0)],
            _from_zero,
        ),
    ),
    "pareto": ("a", Density(lambda x, a: [(-a - 1, np.log1p(x)), (np.log(a), 1.0)], _from_zero)),
    "rayleigh": (
        "scale",
        Density(
            lambda x, scale: [
                (1.0, np.log(x)),
                (-0.5 / scale**2, x * x),
                (-2 * np.log(scale), 1.0),
            ],
            _from_zero,
            _mean,
        ),
    ),
    "triangular": (
        "left mode right",
        Density(_triangular, lambda x, left, mode, right: (x - left, right - x)),
    ),
    "wald": ("mean scale", Density(_wald, _from_zero, _mean)),
    "poisson": (
        "lam",
        Density(
            lambda k, lam: [(np.log(lam), Count(k)), (-lam, 1.0), (-1.0, gammaln(k + 1.0))],
            _from_zero,
            _mean,
            True,
        ),
    ),
    "binomial": ("n p", Density(_binomial, lambda k, n, p: (k, n - k), is_discrete=True)),
    "geometric": (
        "p",
        Density(
            lambda k, p: [(np.log1p(-p), Count(k - 1)), (np.log(p), 1.0)],
            lambda k, p: (k - 1,),
            is_discrete=True,
        ),
    ),
    "negative_binomial": ("n p", Density(_negative_binomial, _from_zero, is_discrete=True)),
    "hypergeometric": (
        "ngood nbad nsample",
        Density(
            lambda k, good, bad, taken: [
                (1.0, _log_choose(good, k) + _log_choose(bad, taken - k)),
                (-_log_choose(good + bad, taken), 1.0),
            ],
            lambda k, good, bad, taken: (k, good - k, taken - k, bad - taken + k),
            is_discrete=True,
        ),
    ),
    "integers": (
        "low high",
        Density(
            lambda k, low, high: [(-np.log(high - low), 1.0)],
            lambda k, low, high: (k - low, high - 1 - k),
            is_discrete=True,
        ),
    ),
    "choice": ("a p", Density(_choice, is_discrete=True)),
    "multivariate_normal": ("mean cov", Density(_multivariate_normal, is_vector=True)),
    "dirichlet": ("alpha", Density(_dirichlet, _from_zero, is_vector=True)),
    "multinomial": (
        "n pvals",
        Density(
            _multinomial,
            lambda k, n, pvals: (k, -np.abs(np.sum(k, axis=-1) - n)),
            is_discrete=True,
            is_vector=True,
        ),
    ),
}

# Their values are counts, which no derivative can move.
WHOLE_PARAMETERS = {
    "binomial": (0,),
    "hypergeometric": (0, 1, 2),
    "integers": (0, 1),
    "multinomial": (0,),
    "choice": (0,),
}
