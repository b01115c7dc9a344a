"""Python's own numbers, builtins and `math`, which raise where NumPy would give NaN."""

import builtins
import math
import operator
import statistics
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import numpy as np

from estimand.trace.dispatch import PYTHON_OPERATOR, RULES, StandIn, is_symbolic, plain, rule, wrap
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, bounds_of, emit, type_of
from estimand.trace.values import (
    ARRAY,
    BOOL,
    FLOAT,
    INT,
    PYTHON,
    Array,
    Selection,
    Traced,
    array,
    flag,
    python_scalar,
)  # fmt: skip

_DIVISIONS = {
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
}
_LOGIC = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def python_operator(ufunc: Any, *operands: Any) -> Any:
    if ufunc not in _LOGIC:
        operands = tuple(to_int(x) if type_of(x) == BOOL else x for x in operands)
    first, last = operands[0], operands[-1]
    low, high = bounds_of(last)
    if ufunc in _DIVISIONS and low <= 0 <= high:
        kinds = [type_of(x) for x in operands]
        flag(
            np.equal(last, 0),
            "a Python number is divided by zero",
            lambda: _DIVISIONS[ufunc](kinds[0](1), kinds[1](0)),
        )
    if ufunc is np.power and high < 0:
        first = to_float(first)
    result = ufunc(first, last) if len(operands) == 2 else ufunc(first)
    if ufunc is np.power and result.dtype is FLOAT:
        flag(~np.isfinite(result), "a power of Python numbers is complex or too large")
    return python_scalar(result)


RULES[PYTHON_OPERATOR] = python_operator


def _number(value: Any) -> Any:
    if not is_symbolic(value):
        return value
    if not isinstance(value, Array) or value.ndim:
        refuse("an array is used as one number")
    return value


@rule(float)
def to_float(value: Any) -> Any:
    return python_scalar(astype(_number(value), FLOAT))


@rule(int)
def to_int(value: Any) -> Any:
    return python_scalar(astype(_number(value), INT))


rule(bool)(
    lambda value: (
        python_scalar(astype(_number(value), BOOL)) if isinstance(value, Traced) else bool(value)
    )
)
rule(math.floor)(lambda x: to_int(np.floor(x)))
rule(math.ceil)(lambda x: to_int(np.ceil(x)))
rule(math.trunc)(to_int)


@rule(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(np.round(_number(number)))
    if number.kind is PYTHON and number.dtype is FLOAT:
        # Python rounds the decimal expansion, which differs from scaling only near a tie.
        scaled = np.multiply(number, 10.0**ndigits)
        flag(~(np.abs(scaled % 1 - 0.5) > 1e-9 * np.abs(scaled)), "a number is rounded near a tie")
    result = np.round(_number(number), ndigits)
    return python_scalar(result) if number.kind is PYTHON else result


@rule(len, always=True)
def length(value: Any) -> Any:
    return (
        value.shape[0]
        if isinstance(value, Traced) and value.ndim
        else len(plain(value) if type(value) is StandIn else value)
    )


def example(value: Any) -> Any:
    """A real value of the type that plain Python would have."""
    return (
        value.example()
        if isinstance(value, Traced)
        else value._real
        if type(value) is StandIn
        else value
    )


rule(isinstance, always=True)(lambda value, kinds: isinstance(example(value), plain(kinds)))
rule(issubclass, always=True)(lambda kind, kinds: issubclass(plain(kind), plain(kinds)))
rule(callable, always=True)(lambda value: callable(example(value)))


def _merged(guard: Any, yes: Any, no: Any) -> Any:
    """One of two numbers, with no branch where their types allow it."""
    numbers = all(
        isinstance(x, int | float | np.number) or (type(x) is Array and x.kind is not ARRAY)
        for x in (yes, no)
    )
    if not (numbers and is_symbolic(guard)):
        return yes if guard else no
    kinds = {array(x).dtype for x in (yes, no)}
    # A known whole number, as in max(0, x), acts as a float does in all but indexing.
    whole = [x for x in (yes, no) if array(x).dtype == INT]
    if len(kinds) > 1 and (kinds != {INT, FLOAT} or is_symbolic(whole)):
        return yes if guard else no
    result = emit(
        "Select", FLOAT if FLOAT in kinds else INT if INT in kinds else BOOL, guard, yes, no
    )
    # Python's rules raise in more cases, and those cases go to Python itself.
    strict = any(
        x.kind is PYTHON if type(x) is Array else not isinstance(x, np.generic) for x in (yes, no)
    )
    if strict and not all(isinstance(type_of(x), type) for x in (yes, no)):
        current().has_handler = lambda: True
    return python_scalar(result) if strict else result


def _extreme(
    beats: Callable[[Any, Any], Any], real: Any, *args: Any, key: Any = None, **options: Any
) -> Any:
    if (
        len(args) == 1
        and isinstance(args[0], Selection | Array)
        and args[0].symbolic
        and args[0].ndim == 1
        and key is None
        and not options
    ):
        # Python ignores a NaN unless it comes first.
        flag(np.isnan(args[0]), "max or min meets a NaN")
        if isinstance(args[0], Selection):
            flag(args[0].count == 0, "max or min has nothing to compare", lambda: real([]))
        return np.max(args[0]) if real is max else np.min(args[0])
    items = list(args[0]) if len(args) == 1 else args
    if not items:
        return real(items, **options)
    best, score = items[0], items[0] if key is None else key(items[0])
    for item in items[1:]:
        own = item if key is None else key(item)
        better = beats(own, score)
        best, score = (
            (_merged(better, item, best),) * 2
            if key is None
            else (_merged(better, item, best), _merged(better, own, score))
        )
    return best


rule(max, always=True)(partial(_extreme, operator.gt, max))
rule(min, always=True)(partial(_extreme, operator.lt, min))


@rule(sum, always=True)
def sum_(items: Any, start: Any = 0) -> Any:
    if isinstance(items, Array | Selection) and items.symbolic:
        return start + np.sum(items, axis=0)
    return sum(items, start)


def _quantifier(ufunc: Any, real: Any, items: Any) -> Any:
    if isinstance(items, list | tuple) and is_symbolic(items) and not any(map(np.ndim, items)):
        items = array(items)
    if isinstance(items, Array | Selection) and items.symbolic and items.ndim == 1:
        return python_scalar(ufunc(items))
    return real(items)


rule(any, always=True)(partial(_quantifier, np.any, any))
rule(all, always=True)(partial(_quantifier, np.all, all))


@rule(sorted, always=True)
def sorted_(items: Any, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(items)
    keys = items if key is None else [key(item) for item in items]
    if not is_symbolic(keys):
        return [
            items[index]
            for index in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        ]
    scores = astype(array(keys), FLOAT)
    flag(np.isnan(scores), "sorted meets a NaN")
    order = np.argsort(-scores if reverse else scores, kind="stable")

    def arranged(column: Any) -> list[Any]:
        if isinstance(column[0], tuple):
            return list(zip(*map(arranged, zip(*column, strict=True)), strict=True))
        kinds = {type(example(item)) for item in column}
        if len(kinds) > 1 or np.ndim(column[0]):
            refuse("sorted is native only for numbers of one type, and tuples of them")
        moved = list(array(column)[order])
        return (
            moved
            if issubclass(kinds.pop(), np.generic)
            else [python_scalar(item) for item in moved]
        )

    return arranged(items)


def _math(function: Callable[..., Any], *args: Any) -> Any:
    """Any result that is not finite is left to `math` itself, which mostly raises there."""
    result = function(*(astype(_number(x), FLOAT) for x in args))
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
    rule(getattr(math, _name))(lambda x, test=_test: python_scalar(test(_number(x))))


def _of_items(function: Callable[..., Any], items: Any) -> Any:
    values = items if isinstance(items, Traced) else Traced.call(np.array, (list(items),), {})
    result = function(values)
    flag(~np.isfinite(result), "a summary of Python numbers is not finite")
    return python_scalar(result)


rule(math.fsum, always=True)(partial(_of_items, lambda values: np.sum(values, dtype=float)))
rule(statistics.fmean, always=True)(partial(_of_items, np.mean))
rule(math.prod, always=True)(lambda items, *, start=1: reduce(operator.mul, items, start))


def _quiet(*actions: Any) -> Any:
    """Settings that only silence warnings change no result."""
    if any(action in ("raise", "error", "call") for action in actions):
        refuse("it turns warnings into exceptions")
    return nullcontext()


rule(np.errstate, always=True)(lambda **settings: _quiet(*settings.values()))
rule(warnings.catch_warnings, always=True)(lambda *, action=None, category=None: _quiet(action))
rule(warnings.simplefilter, warnings.filterwarnings, always=True)(
    lambda action, *_, **__: _quiet(action) and None
)


@rule(type, always=True)
def type_(value: Any) -> Any:
    kind = type(example(value))
    return (
        BUILTINS.get(kind.__name__)
        if kind.__module__ == "builtins" and hasattr(builtins, kind.__name__)
        else wrap(kind)
    )


def _refused(name: str, *_: Any, **__: Any) -> Any:
    refuse(f"it calls {name}")


# What traced code finds under each built-in name.
BUILTINS: dict[str, Any] = dict(vars(builtins))
BUILTINS |= {
    name: StandIn(real)
    for name, real in BUILTINS.items()
    if callable(real) and real in RULES and name != "round"
}
BUILTINS |= {
    name: partial(_refused, name)
    for name in ["print", "open", "input", "id", "eval", "exec", "globals", "vars", "breakpoint"]
}
