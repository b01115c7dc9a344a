"""`scipy.special`. The commonest functions are vectorised; any other ufunc runs its own loop."""

from typing import Any

import numpy as np
from scipy import special

from estimand.trace.dispatch import is_symbolic, plain, rule
from estimand.trace.rules.arrays import asarray
from estimand.trace.rules.elementwise import emit
from estimand.trace.rules.ufuncs import ufunc_rule
from estimand.trace.values import FLOAT, INT, operand

# Up to here a test's p-value is a short sum. Beyond `_FAR`, every such chi-square tail is zero.
_MOST_DF, _FAR = 100, 2000.0


def _times_log(log: Any) -> Any:
    return lambda x, y: np.where(np.equal(x, 0) & ~np.isnan(y), 0.0, np.multiply(x, log(y)))[()]


def _logit(p: Any) -> Any:
    # Near one half, the ratio is near 1 and its logarithm would lose digits.
    p = np.add(p, 0.0)
    return np.copysign(np.log1p(np.abs(2.0 * p - 1) / np.minimum(p, 1.0 - p)), p - 0.5)


def _hurwitz_zeta(power: Any, x: Any) -> Any:
    if not is_symbolic(power) and not np.ndim(power) and plain(power) == 2:
        return emit("Trigamma", FLOAT, x)
    return emit(special._ufuncs._zeta, FLOAT, power, x)


def _halves(df: Any) -> tuple[int, bool] | None:
    """For known whole degrees of freedom: how many twos they hold, and whether one is left over."""
    if is_symbolic(df) or np.ndim(df) or (df := float(plain(df))) not in range(1, _MOST_DF + 1):
        return None
    return int(df // 2), bool(df % 2)


def _rising_sum(ratios: list[float], x: Any) -> Any:
    """1 + r0 x + r0 r1 x² + ..."""
    total: Any = 1.0
    for ratio in reversed(ratios):
        total = ratio * x * total + 1.0
    return total


def _chi_square_tail(df: Any, x: Any) -> Any:
    """Each two more degrees of freedom add a positive term (DLMF 8.8.6)."""
    if (halves := _halves(df)) is None:
        return emit(special.chdtrc, FLOAT, df, x)
    (terms, is_odd), half = halves, np.minimum(np.multiply(x, 0.5), _FAR)
    first = 0.5 * is_odd
    tail = 2.0 * special.ndtr(-np.sqrt(2.0 * half)) if is_odd else 0.0
    if terms:
        # The exponential comes in two factors, since it may underflow where the whole does not.
        root = np.exp(-0.5 * half)
        lead = root * np.sqrt(half * (4 / np.pi)) if is_odd else root
        ratios = [1 / (first + term) for term in range(1, terms)]
        tail = lead * _rising_sum(ratios, half) * root + tail
    return np.where(half < 0, special.chdtrc(1, -1.0), np.minimum(tail, 1.0))[()]


def _f_tail(above: Any, below: Any, ratio: Any) -> Any:
    """The same, for the degrees of freedom of the numerator (DLMF 8.17.21)."""
    known = not is_symbolic(below) and not np.ndim(below) and 0 < plain(below) <= 1e5
    if not known or (halves := _halves(above)) is None:
        return emit(special.fdtrc, FLOAT, above, below, ratio)
    (terms, is_odd), a = halves, plain(below) / 2
    first, squares = 0.5 * is_odd, np.multiply(ratio, float(plain(above)))
    tail = 2.0 * special.stdtr(2 * a, -np.sqrt(squares)) if is_odd else 0.0
    if terms:
        odds = squares / (2 * a)
        share, root = 1.0 / (1.0 + 1.0 / odds), np.exp(-0.5 * a * np.log1p(odds))
        lead = root * np.sqrt(share) * (2 / special.beta(a, 0.5)) if is_odd else root
        ratios = [(a + first + term - 1) / (first + term) for term in range(1, terms)]
        tail = lead * _rising_sum(ratios, share) * root + tail
    return np.where(squares < 0, special.fdtrc(1, 1, -1.0), np.minimum(tail, 1.0))[()]


for _ufunc, _function in {
    special.chdtrc: _chi_square_tail,
    special.fdtrc: _f_tail,
    special.expit: lambda x: emit("Expit", FLOAT, x),
    special.ndtr: lambda x: emit("Ndtr", FLOAT, x),
    special.stdtr: lambda df, t: emit("Stdtr", FLOAT, df, t),
    special.gammaln: lambda x: emit("Gammaln", FLOAT, x),
    special.digamma: lambda x: emit("Digamma", FLOAT, x),
    special._ufuncs._zeta: _hurwitz_zeta,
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
