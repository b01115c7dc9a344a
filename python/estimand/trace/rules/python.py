"""Python's own numbers and builtins, which raise where NumPy would give NaN."""

import builtins
import operator
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from estimand.source import is_user_class
from estimand.trace.dispatch import PYTHON_OPERATOR, RULES, StandIn, is_symbolic, plain, rule, wrap
from estimand.trace.joining import chosen
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype, bounds_of, type_of
from estimand.trace.values import (
    BOOL,
    EITHER,
    FLOAT,
    INT,
    PYTHON,
    SCALAR,
    Array,
    Selection,
    Traced,
    array,
    flag,
    kind_of,
    python_scalar,
)

_DIVISIONS = {
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
}
_SAME_ON_BOOLEANS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.equal, np.not_equal)


def python_operator(ufunc: Any, kind: str, *operands: Any) -> Any:
    """With the kind EITHER, wherever Python's answer would not be NumPy's, Python takes over."""
    booleans = [type_of(x) == BOOL for x in operands]
    if kind is EITHER and all(booleans) and ufunc not in _SAME_ON_BOOLEANS:
        refuse(
            "arithmetic on a boolean that is NumPy's in some replications and Python's in others"
        )
    if ufunc not in _SAME_ON_BOOLEANS:
        operands = tuple(
            to_int(x) if is_boolean else x for x, is_boolean in zip(operands, booleans, strict=True)
        )
    first, last = operands[0], operands[-1]
    low, high = bounds_of(last)
    if ufunc in _DIVISIONS and low <= 0 <= high:
        kinds = [type_of(x) for x in operands]
        provoke = partial(_DIVISIONS[ufunc], kinds[0](1), kinds[1](0)) if kind is PYTHON else None
        flag(np.equal(last, 0), "a Python number is divided by zero", provoke)
    if ufunc is np.power and kind is EITHER and low < 0:
        flag(np.less(last, 0), "a number that may be an integer is raised to a negative power")
    if ufunc is np.power and high < 0:
        first = to_float(first)
    result = ufunc(first, last) if len(operands) == 2 else ufunc(first)
    if ufunc is np.power and result.dtype is FLOAT:
        flag(~np.isfinite(result), "a power of Python numbers is complex or too large")
    return python_scalar(result, kind)


RULES[PYTHON_OPERATOR] = python_operator


def one_number(value: Any) -> Any:
    if not is_symbolic(value):
        return value
    if not isinstance(value, Array) or value.ndim:
        refuse("an array is used as one number")
    return value


@rule(float)
def to_float(value: Any) -> Any:
    return python_scalar(astype(one_number(value), FLOAT))


@rule(int)
def to_int(value: Any) -> Any:
    return python_scalar(astype(one_number(value), INT))


@rule(bool)
def to_bool(value: Any) -> Any:
    return python_scalar(astype(one_number(value), BOOL)) if type(value) is Array else bool(value)


@rule(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(np.round(one_number(number)))
    if number.kind is not SCALAR and number.dtype is FLOAT:
        # Python rounds the decimal expansion, which differs from scaling only near a tie.
        scaled = np.multiply(number, 10.0**ndigits)
        flag(~(np.abs(scaled % 1 - 0.5) > 1e-9 * np.abs(scaled)), "a number is rounded near a tie")
    result = np.round(one_number(number), ndigits)
    return python_scalar(result, number.kind)


@rule(len, always=True)
def length(value: Any) -> Any:
    if isinstance(value, Traced) and value.ndim:
        return value.shape[0]
    return len(plain(value) if type(value) is StandIn else value)


def example(value: Any) -> Any:
    """A real value of the type that plain Python would have."""
    if type(value) is Array and value.kind is EITHER:
        refuse("it asks the type of a number, which depends on the data")
    if isinstance(value, Traced):
        return value.example()
    return plain(value) if type(value) is StandIn else value


@rule(hasattr, always=True)
def has_attribute(value: Any, name: str) -> bool:
    return hasattr(example(value), name)


@rule(getattr, always=True)
def get_attribute(value: Any, name: str, *default: Any) -> Any:
    if isinstance(value, Traced) and not hasattr(example(value), name):
        return getattr(example(value), name, *default)
    return getattr(value, name, *default)


rule(np.iterable)(lambda value: np.ndim(value) > 0 if type(value) is Array else True)
rule(isinstance, always=True)(lambda value, kinds: isinstance(example(value), plain(kinds)))
rule(issubclass, always=True)(lambda kind, kinds: issubclass(plain(kind), plain(kinds)))
rule(callable, always=True)(lambda value: callable(example(value)))


def _one_of(guard: Any, yes: Any, no: Any) -> Any:
    """With no branch, where their types allow it."""
    if is_symbolic(guard) and not guard.ndim:
        merged = chosen(guard.ref, yes, no)
        if merged is not NotImplemented:
            return merged
    return yes if guard else no


def _extreme(beats: Any, real: Any, *args: Any, key: Any = None, **options: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    is_vector = isinstance(items, Selection | Array) and items.symbolic and items.ndim == 1
    if is_vector and key is None and not options:
        # Python ignores a NaN unless it comes first.
        flag(np.isnan(items), "max or min meets a NaN")
        if isinstance(items, Selection):
            flag(items.count == 0, "max or min has nothing to compare", lambda: real([]))
        return np.max(items) if real is max else np.min(items)
    items = list(items)
    if not items:
        return real(items, **options)
    best, score = items[0], items[0] if key is None else key(items[0])
    for item in items[1:]:
        own = item if key is None else key(item)
        better = beats(own, score)
        best = _one_of(better, item, best)
        score = best if key is None else _one_of(better, own, score)
    return best


rule(max, always=True)(partial(_extreme, operator.gt, max))
rule(min, always=True)(partial(_extreme, operator.lt, min))


@rule(sum, always=True)
def sum_(items: Any, start: Any = 0) -> Any:
    if isinstance(items, Array | Selection) and items.symbolic:
        total = start + np.sum(items, axis=0)
        if isinstance(items, Array):
            return total
        # The sum of nothing is `start` itself.
        if items.ndim > 1:
            flag(items.shape[0] == 0, "sum has no rows to add")
        return total if total.ndim else python_scalar(total, EITHER)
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
    if isinstance(items, Array) and items.symbolic and items.ndim == 1 and key is None:
        flag(np.isnan(items), "sorted meets a NaN")
        return list(np.sort(items)[:: -1 if reverse else 1])
    items = list(items)
    keys = items if key is None else [key(item) for item in items]
    if not is_symbolic(keys):
        return [
            items[index]
            for index in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        ]
    if None in map(kind_of, keys):
        refuse("sorted is native only with keys that are numbers")
    scores = astype(array(keys), FLOAT)
    flag(np.isnan(scores), "sorted meets a NaN")
    order = np.argsort(-scores if reverse else scores, kind="stable")

    def arranged(column: Any) -> list[Any]:
        if isinstance(column[0], tuple):
            return list(zip(*map(arranged, zip(*column, strict=True)), strict=True))
        kinds: list[Any] = [kind_of(item) for item in column]
        if None in kinds or len({array(item).dtype for item in column}) > 1:
            refuse("sorted is native only for numbers of one type, and tuples of them")
        moved = list(array(column)[order])
        return [python_scalar(item, kinds[0] if len(set(kinds)) == 1 else EITHER) for item in moved]

    return arranged(items)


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
    if vars(builtins).get(kind.__name__) is kind:
        return BUILTINS[kind.__name__]
    return kind if is_user_class(kind) else wrap(kind)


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
