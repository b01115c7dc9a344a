"""`scipy.special`. The commonest functions are vectorised; any other ufunc runs its own loop."""

from typing import Any

import numpy as np
from scipy import special

from estimand.trace.dispatch import rule
from estimand.trace.rules.elementwise import emit, ufunc_rule
from estimand.trace.values import FLOAT, INT, operand


def _times_log(log: Any) -> Any:
    return lambda x, y: np.where(np.equal(x, 0) & ~np.isnan(y), 0.0, np.multiply(x, log(y)))[()]


def _logit(p: Any) -> Any:
    # Near one half, the ratio is near 1 and its logarithm would lose digits.
    return np.copysign(np.log1p(np.abs(2.0 * p - 1) / np.minimum(p, 1.0 - p)), p - 0.5)


for _ufunc, _function in {
    special.expit: lambda x: emit("Expit", FLOAT, x),
    special.ndtr: lambda x: emit("Ndtr", FLOAT, x),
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


rule(special.polygamma)(
    lambda n, x: (
        special.digamma(x)
        if n == 0
        else (-1.0) ** (n + 1) * special.gamma(n + 1.0) * special._ufuncs._zeta(n + 1.0, x)
    )
)
