"""The multivariate distributions of `scipy.stats`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from estimand.trace.dispatch import ALWAYS, BOUND, is_symbolic, plain, wrap
from estimand.trace.path import refuse
from estimand.trace.rules.distributions import generator_for, has_own_seed
from estimand.trace.rules.elementwise import astype
from estimand.trace.values import array, flag

_FAMILY = stats.multivariate_normal


def _parameters(mean: Any, cov: Any) -> tuple[Any, Any]:
    cov = astype(array(cov), float)
    mean = np.zeros(len(cov)) if mean is None else array(mean)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        refuse("multivariate_normal is native only with a vector and a full covariance matrix")
    values = np.linalg.eigvalsh(cov)
    flag(~(values[0] > 1e-9 * values[-1]), "a covariance matrix is singular")
    return mean, cov


def _squeezed(values: Any) -> Any:
    values = np.squeeze(values)
    return values if values.ndim else values[()]


def rvs(_: Any, mean: Any = None, cov: Any = 1, size: Any = 1, random_state: Any = None) -> Any:
    arguments = (mean, cov, size, random_state)
    if has_own_seed(random_state) and not is_symbolic(arguments):
        return wrap(_FAMILY.rvs(*plain(arguments)))
    return _squeezed(generator_for(random_state).multivariate_normal(*_parameters(mean, cov), size))


def logpdf(_: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    (mean, cov), x = _parameters(mean, cov), array(x)
    if x.shape[-1] != len(mean):
        refuse("the points do not lie along the last axis")
    factor = np.linalg.cholesky(cov)
    distances = np.sum(((x - mean) @ np.linalg.inv(factor).T) ** 2, axis=-1)
    constant = len(mean) * np.log(2 * np.pi) / 2 + np.sum(np.log(np.diagonal(factor)))
    return _squeezed(-distances / 2 - constant)


def _freeze(_: Any, mean: Any = None, cov: Any = 1) -> Any:
    if is_symbolic((mean, cov)):
        refuse("a frozen multivariate_normal is native only with known parameters")
    return wrap(_FAMILY(plain(mean), plain(cov)))


def _frozen_rvs(frozen: Any, size: Any = 1, random_state: Any = None) -> Any:
    return rvs(None, frozen.mean, frozen.cov, size, random_state)


def _frozen_density(density: Any, frozen: Any, x: Any) -> Any:
    return density(None, x, frozen.mean, frozen.cov)


def pdf(*args: Any, **options: Any) -> Any:
    return np.exp(logpdf(*args, **options))


_FROZEN = type(_FAMILY())
_DENSITIES: list[Any] = [pdf, logpdf]
for _density in _DENSITIES:
    BOUND[type(_FAMILY), _density.__name__] = _density
    BOUND[_FROZEN, _density.__name__] = partial(_frozen_density, _density)
BOUND[type(_FAMILY), "rvs"], BOUND[_FROZEN, "rvs"] = rvs, _frozen_rvs
BOUND[type(_FAMILY), "__call__"] = _freeze
ALWAYS.update([rvs, _frozen_rvs, _freeze])


def _own_generator(random_state: Any) -> Any:
    if has_own_seed(random_state):
        refuse("rvs is native here only with the function's own generator")
    return generator_for(random_state)


def _dirichlet(_: Any, alpha: Any, size: Any = 1, random_state: Any = None) -> Any:
    flag(array(alpha) <= 0, "a distribution has an invalid parameter")
    return _own_generator(random_state).dirichlet(alpha, size)


def _student(
    _: Any, loc: Any = None, shape: Any = 1, df: Any = 1, size: Any = 1, random_state: Any = None
) -> Any:
    rng, (loc, shape) = _own_generator(random_state), _parameters(loc, shape)
    flag(~np.isfinite(array(df)), "a distribution has infinite degrees of freedom")
    scale = np.sqrt(rng.chisquare(df, size) / df)
    return _squeezed(loc + rng.multivariate_normal(0 * loc, shape, size) / scale[..., None])


BOUND[type(stats.dirichlet), "rvs"] = _dirichlet
BOUND[type(stats.multivariate_t), "rvs"] = _student
ALWAYS.update([_dirichlet, _student])
