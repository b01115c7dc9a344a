"""NumPy's elementwise functions that are not ufuncs."""

from typing import Any

import numpy as np

from estimand.trace.dispatch import (
    rule,
)
from estimand.trace.path import refuse
from estimand.trace.rules.arrays import asarray
from estimand.trace.rules.elementwise import astype, store
from estimand.trace.values import (
    BOOL,
    FLOAT,
    INT,
    array,
    flag,
    operand,
)


@rule(np.clip, method=True)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if bounds:
        refuse(f"clip is not native with {', '.join(bounds)}")
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return store(raised if high is None else np.minimum(raised, high), out)


@rule(np.round, np.around, method=True)
def round_(a: Any, decimals: int = 0) -> Any:
    a = operand(a)
    if a.dtype is INT and decimals >= 0:
        return +a
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return astype(np.rint(a / scale) * scale, a.dtype)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@rule(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = operand(x)
    if x.dtype is not FLOAT:
        return x.copy()
    largest = np.finfo(float).max
    finite = np.where(x == np.inf, largest if posinf is None else posinf, x)
    finite = np.where(x == -np.inf, -largest if neginf is None else neginf, finite)
    result = np.where(np.isnan(x), nan, finite)
    return result if result.ndim else result[()]


@rule(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    near = np.abs(np.subtract(a, b, dtype=float)) <= atol + rtol * np.abs(b)
    return near & np.isfinite(b) | np.equal(a, b)


@rule(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if any(operand(condition).dtype != BOOL for condition in condlist):
        refuse("select is given a condition that is not boolean")
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@rule(np.isin)
def isin(element: Any, test_elements: Any) -> Any:
    return asarray(np.any(operand(element)[..., None] == np.ravel(array(test_elements)), axis=-1))


rule(np.real)(lambda x: x)
rule(np.fix)(np.trunc)
rule(np.isposinf)(lambda x: x == np.inf)
rule(np.isneginf)(lambda x: x == -np.inf)
rule(np.divmod)(lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)))


@rule(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(operand(x) == 0, 1e-20, operand(x))
    return np.sin(angle) / angle


@rule(np.choose)
def choose(a: Any, choices: Any) -> Any:
    choices = list(choices)
    flag((astype(a, INT, casting="safe") < 0) | (a >= len(choices)), "a choice is out of range")
    result = select([a == index for index in range(1, len(choices))], choices[1:], choices[0])
    return result if result.ndim else result[()]
