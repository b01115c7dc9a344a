"""`scipy.stats.multivariate_normal`, frozen or not."""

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
