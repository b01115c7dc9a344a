"""NumPy's differences, covariances and polynomials, as plain NumPy over the other rules."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from estimand.trace.dispatch import BOUND, is_symbolic, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.rules.factorisations import least_squares
from estimand.trace.rules.stacking import column_stack, concatenate, stack
from estimand.trace.values import Traced, array, flag, operand, python_scalar


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    return a[(*before, slice(1, None))], a[(*before, slice(-1))]


@rule(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = operand(a)
    if prepend is not None or append is not None:
        edge = tuple(1 if index == axis % a.ndim else a.shape[index] for index in range(a.ndim))
        parts = [operand(part) for part in (prepend, a, append) if part is not None]
        a = concatenate(
            [part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis
        )
    for _ in range(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@rule(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    later, earlier = _neighbours(operand(y), -1)
    return np.sum((dx if x is None else np.diff(operand(x))) * (later + earlier) / 2.0, axis=-1)


@rule(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [operand(part) for part in (m, y) if part is not None]
    parts = [part.T if rowvar and part.ndim == 2 else part for part in parts]
    table = astype(
        parts[0] if len(parts) == 1 and parts[0].ndim == 2 else column_stack(parts),
        float,
        copy=False,
    )
    if not rowvar and not is_symbolic(table.shape) and table.shape[0] == 1:
        refuse("the covariance of one row is not native")
    centred = table - np.mean(table, axis=0)
    divisor = table.shape[0] - (int(not bias) if ddof is None else ddof)
    flag(np.less_equal(divisor, 0), "a covariance has too few observations")
    return np.squeeze(centred.T @ centred * np.true_divide(1, divisor))


@rule(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)


@rule(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = operand(x)
    powers = [np.ones_like(x)]
    for _ in range((len(x) if N is None else N) - 1):
        powers.append(powers[-1] * x if len(powers) > 1 else x)
    return column_stack(powers if increasing else powers[::-1])


@rule(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, *, w: Any = None, cov: bool = False) -> Any:
    design, y = np.vander(operand(x) + 0.0, deg + 1), operand(y)
    if w is not None:
        design, y = design * operand(w)[:, None], (y.T * w).T
    coefficients = least_squares(design, y)
    if cov is False:
        return coefficients
    if cov is not True or y.ndim != 1:
        refuse("polyfit's covariance is native only with cov=True, for one response")
    df = y.shape[0] - deg - 1
    flag(np.less_equal(df, 0), "a regression has no more rows than columns")
    variance = np.sum((y - design @ coefficients) ** 2) / df
    return coefficients, np.linalg.inv(design.T @ design) * variance


rule(np.polynomial.polynomial.polyfit)(lambda x, y, deg: polyfit(x, y, deg)[::-1].copy())


@rule(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    total = np.zeros((), x.dtype)
    for coefficient in operand(p):
        total = total * x + coefficient
    return total


@rule(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((array(a), array(v)), key=len)
    margin = np.zeros(len(short) - 1, long.dtype)
    wide = long if mode == "valid" else concatenate([margin, long, margin])
    result = np.lib.stride_tricks.sliding_window_view(wide, len(short), subok=True) @ short[::-1]
    start = (len(short) - 1) // 2
    return {"full": result, "valid": result, "same": result[start : start + len(long)]}[mode]


@rule(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    if mode == "same" and len(a) < len(v):
        refuse("correlate with mode='same' is native only where the first array is the longer")
    return convolve(a, array(v)[::-1], mode)


@rule(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50) -> Any:
    if np.ndim(start) or np.ndim(stop) or num < 2:
        refuse("linspace is native only between two numbers")
    return concatenate([np.arange(num - 1) * ((stop - start) / (num - 1)) + start, stack([stop])])


@rule(np.apply_along_axis, always=True)
def apply_along_axis(function: Any, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    arr = array(arr)
    if arr.ndim != 2:
        refuse("apply_along_axis is native only for a matrix")
    results = [array(function(line, *args, **options)) for line in (arr if axis % 2 else arr.T)]
    return stack([astype(result, results[0].dtype) for result in results], 0 if axis % 2 else -1)


rule(np.allclose)(
    lambda a, b, *args, **options: python_scalar(np.all(np.isclose(a, b, *args, **options)))
)
rule(np.array_equal)(
    lambda a, b: array(a).shape == array(b).shape and python_scalar(np.all(np.equal(a, b)))
)


class _Polynomial(Traced):
    """`np.poly1d`, only to be called."""

    def __init__(self, coefficients: Any) -> None:
        self.coefficients = coefficients

    def example(self) -> Any:
        return np.poly1d([1])

    def __call__(self, x: Any) -> Any:
        return Traced.call(np.polyval, (self.coefficients, x), {})

    def __getattr__(self, name: str) -> Any:
        refuse(f"a polynomial's {name!r} is not native")


rule(np.poly1d)(lambda c_or_r: _Polynomial(array(c_or_r).copy()))
BOUND[np.poly1d, "__call__"] = lambda polynomial, x: polyval(polynomial.coeffs, x)
