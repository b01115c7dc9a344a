"""`scipy.special`. The commonest functions are vectorised; any other ufunc runs its own loop."""

from typing import Any

import numpy as np
from scipy import special

from estimand.trace.dispatch import rule
from estimand.trace.rules.arrays import asarray
from estimand.trace.rules.elementwise import emit
from estimand.trace.rules.ufuncs import ufunc_rule
from estimand.trace.values import FLOAT, INT, operand


def _times_log(log: Any) -> Any:
    return lambda x, y: np.where(np.equal(x, 0) & ~np.isnan(y), 0.0, np.multiply(x, log(y)))[()]


def _logit(p: Any) -> Any:
    # Near one half, the ratio is near 1 and its logarithm would lose digits.
    p = np.add(p, 0.0)
    return np.copysign(np.log1p(np.abs(2.0 * p - 1) / np.minimum(p, 1.0 - p)), p - 0.5)


for _ufunc, _function in {
    special.expit: lambda x: emit("Expit", FLOAT, x),
    special.ndtr: lambda x: emit("Ndtr", FLOAT, x),
    special.stdtr: lambda df, t: emit("Stdtr", FLOAT, df, t),
    special.logit: _logit,
    special.log_expit: lambda x: np.minimum(x, 0.0) - np.log1p(np.exp(-np.abs(x))),
    special.expm1: np.expm1,
    special.log1p: np.log1p,
    special.xlogy: _times_log(np.log),
    special.xlog1py: _times_log(np.log1p),
}.items():
    ufunc_rule(_ufunc, {FLOAT: _function, INT: _function})


def _largest(a: Any, axis: Any) -> Any:
    top = np.max(a, axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0.0)


@rule(special.logsumexp)
def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = operand(a)
    top = _largest(a, axis)
    total = np.log(np.sum(np.exp(a - top), axis, keepdims=True)) + top
    return total if keepdims else np.squeeze(total, axis)[()]


@rule(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(operand(x) - np.max(operand(x), axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@rule(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    return operand(x) - logsumexp(x, axis, keepdims=True)


@rule(special.polygamma)
def polygamma(n: int, x: Any) -> Any:
    if n == 0:
        return asarray(special.digamma(x))
    return asarray((-1.0) ** (n + 1) * special.gamma(n + 1.0) * special._ufuncs._zeta(n + 1.0, x))


@rule(special.comb)
def comb(N: Any, k: Any) -> Any:
    valid = np.less_equal(k, N) & np.greater_equal(k, 0)
    result = np.where(valid, special.binom(N, k), 0.0)
    return result if result.ndim else result[()]


@rule(special.factorial)
def factorial(n: Any) -> Any:
    result = np.where(np.less(n, 0), 0.0, special.gamma(np.add(n, 1.0)))
    return result if result.ndim else result[()]
