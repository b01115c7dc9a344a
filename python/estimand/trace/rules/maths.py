"""The standard library's `math` and `statistics`, which raise where NumPy would give NaN."""

import math
import operator
import statistics
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from estimand.trace.dispatch import is_symbolic, plain, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype, bounds_of
from estimand.trace.rules.python import one_number, to_int
from estimand.trace.values import (
    EITHER,
    FLOAT,
    INT,
    Traced,
    array,
    flag,
    operand,
    python_scalar,
)


def _math(function: Callable[..., Any], *args: Any) -> Any:
    """Any result that is not finite is left to `math` itself, which mostly raises there."""
    result = function(*(astype(one_number(x), FLOAT) for x in args))
    flag(~np.isfinite(result), "a function from math is outside its domain")
    return python_scalar(result)


def _special(name: str, *args: Any) -> Any:
    from scipy import special

    return getattr(special, name)(*args)


_MATH: dict[str, Callable[..., Any]] = {
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "pow": np.power, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "erf": partial(_special, "erf"), "erfc": partial(_special, "erfc"),
    "gamma": partial(_special, "gamma"), "lgamma": partial(_special, "gammaln"),
}  # fmt: skip
_MATH |= {
    name: getattr(np, name)
    for name in [
        "sqrt", "cbrt", "exp", "exp2", "expm1", "log1p", "log2", "log10", "sin", "cos", "tan",
        "sinh", "cosh", "tanh", "hypot", "fabs", "fmod", "copysign", "degrees", "radians",
    ]
}  # fmt: skip
for _name, _function in _MATH.items():
    rule(getattr(math, _name))(partial(_math, _function))
for _name in ["isnan", "isinf", "isfinite"]:
    _test = getattr(np, _name)
    rule(getattr(math, _name))(lambda x, test=_test: python_scalar(test(one_number(x))))


def _of_items(function: Callable[..., Any], items: Any) -> Any:
    values = items if isinstance(items, Traced) else Traced.call(np.array, (list(items),), {})
    flag(~np.isfinite(values), "a summary of Python numbers is not finite")
    result = function(values)
    flag(~np.isfinite(result), "a summary of Python numbers is not finite")
    return python_scalar(result)


rule(math.fsum, always=True)(partial(_of_items, lambda values: np.sum(values, dtype=float)))
rule(statistics.fmean, always=True)(partial(_of_items, np.mean))
rule(math.prod, always=True)(lambda items, *, start=1: reduce(operator.mul, items, start))


rule(math.floor)(lambda x: to_int(np.floor(x)))
rule(math.ceil)(lambda x: to_int(np.ceil(x)))
rule(math.trunc)(to_int)


@rule(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    gap, size = np.abs(np.subtract(a, b)), np.maximum(np.abs(a), np.abs(b))
    near = np.isfinite(gap) & (gap <= np.maximum(rel_tol * size, abs_tol))
    return python_scalar(one_number(near | np.equal(a, b)))


def tabulated(function: Callable[..., Any], *args: Any) -> Any:
    """A function of small whole numbers, looked up in a table of all its values."""
    ranges = [bounds_of(x) if is_symbolic(x) else (x, x) for x in args]
    if (
        any(operand(x).dtype != INT for x in args)
        or math.prod(high + 1 for _, high in ranges) > 1e5
    ):
        refuse(f"{function.__name__} is native only for integers with small bounds")
    axes = [np.arange(max(int(high), 0) + 1) for _, high in ranges]
    table = np.vectorize(function, otypes=[float])(*np.ix_(*axes))
    for x in args:
        flag(np.less(x, 0), f"{function.__name__} is given a negative number")
    return array(table)[tuple(np.maximum(x, 0) for x in args)]


for _function in (math.comb, math.factorial):
    rule(_function)(lambda *args, _function=_function: to_int(tabulated(_function, *args)))


def _statistic(function: Any, real: Any, items: Any) -> Any:
    items = items if isinstance(items, Traced) else list(items)
    if not is_symbolic(items):
        return real(plain(items))
    values = operand(items)
    if values.dtype is not FLOAT or values.ndim != 1:
        refuse(f"statistics.{real.__name__} is native only for floats")
    return python_scalar(_of_items(function, values), EITHER)


_SUMMARIES: dict[str, Any] = {
    "mean": np.mean, "median": np.median, "pvariance": np.var, "pstdev": np.std,
    "variance": partial(np.var, ddof=1), "stdev": partial(np.std, ddof=1),
}  # fmt: skip
for _name, _function in _SUMMARIES.items():
    _real = getattr(statistics, _name)
    rule(_real, always=True)(partial(_statistic, _function, _real))
