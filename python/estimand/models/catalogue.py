"""Ready models. Each is a few lines over the public interface, and a pattern for your own."""

from typing import Any

import numpy as np
from scipy import special

from estimand.models.model import Model

REAL, POSITIVE, SHARE = (-np.inf, np.inf), (0, np.inf), (0, 1)

bernoulli = Model(lambda rng, n, p: rng.binomial(1, p, n), {"p": SHARE})
binomial = Model(lambda rng, n, p: rng.binomial(n, p), {"p": SHARE})
poisson = Model(lambda rng, n, rate: rng.poisson(rate, n), {"rate": POSITIVE})
normal = Model(lambda rng, n, mu, sigma: rng.normal(mu, sigma, n), {"mu": REAL, "sigma": POSITIVE})
exponential = Model(lambda rng, n, rate: rng.exponential(1 / rate, n), {"rate": POSITIVE})
gamma = Model(
    lambda rng, n, shape, scale: rng.gamma(shape, scale, n), {"shape": POSITIVE, "scale": POSITIVE}
)
uniform = Model(lambda rng, n, theta: rng.uniform(0, theta, n), {"theta": POSITIVE})


def _mixture(rng: Any, n: int, weight: Any, mu1: Any, mu2: Any, sigma: Any) -> Any:
    return rng.normal(np.where(rng.binomial(1, weight, n), mu1, mu2), sigma)


def _mixture_terms(x: Any, weight: Any, mu1: Any, mu2: Any, sigma: Any) -> Any:
    first, second = (-0.5 * ((x - mu) / sigma) ** 2 for mu in (mu1, mu2))
    mixed = np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)
    return mixed - np.log(sigma * np.sqrt(2 * np.pi))


# With a common SD the likelihood is bounded, and the order of the means names the components.
normal_mixture = Model(
    _mixture,
    {"weight": SHARE, "mu1": REAL, "mu2": REAL, "sigma": POSITIVE},
    constraint=lambda mu1, mu2: mu1 <= mu2,
    loglik=_mixture_terms,
)


def _ar1(rng: Any, n: int, phi: Any, sigma: Any) -> Any:
    """Stationary, with innovations of SD `sigma`."""
    noise = sigma * rng.normal(size=n)
    y = np.zeros(n)
    y[0] = noise[0] / np.sqrt(1 - phi**2)
    for t in range(1, n):
        y[t] = phi * y[t - 1] + noise[t]
    return y


ar1 = Model(_ar1, {"phi": (-1, 1), "sigma": POSITIVE})


def _coefficients(X: Any) -> tuple[Any, Any]:
    return np.full(X.shape[1], -np.inf), np.full(X.shape[1], np.inf)


def linear_regression(X: Any) -> Model:
    """y = X @ beta + normal errors of SD `sigma`, for a fixed design."""
    X = np.array(X, float)
    return Model(
        lambda rng, beta, sigma: rng.normal(X @ beta, sigma),
        {"beta": _coefficients(X), "sigma": POSITIVE},
    )


def logistic_regression(X: Any) -> Model:
    """y is 0 or 1 with log odds X @ beta, for a fixed design."""
    X = np.array(X, float)
    return Model(
        lambda rng, beta: rng.binomial(1, special.expit(X @ beta)), {"beta": _coefficients(X)}
    )
