"""NumPy's ufuncs, by the dtype that each computes in."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from estimand.trace.dispatch import (
    BOUND,
    DEFAULT_UFUNC,
    RULES,
    SCALAR_OPERATORS,
    Rule,
    is_symbolic,
    plain,
)
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import (
    astype,
    bounds_of,
    emit,
    exact,
    is_binary,
    note_doubtful_dtype,
    retyped,
    store,
    truth,
    type_of,
    whole,
)
from estimand.trace.rules.selections import over_selections
from estimand.trace.values import (
    BOOL,
    EITHER,
    FLOAT,
    INT,
    Selection,
    bounded,
    flag,
    kind_of,
    operand,
    supported,
)


def _divide_whole(function: str) -> Callable[..., Any]:
    def apply(x: Any, y: Any) -> Any:
        (low, high), (least, most) = bounds_of(x), bounds_of(y)
        if least <= 0 <= most:
            # NumPy gives 0 there, as it does for 0 divided by 1.
            x, y = emit("Select", INT, y, x, 0), emit("Select", INT, y, y, 1)
            low, high, least, most = min(low, 0), max(high, 0), least or 1, max(most, 1)
        result, size = whole(function)(x, y), max(-low, high)
        if function == "FloorDivide":
            corners = [a // b for a in (low, high) for b in (least, most)]
            ends = corners if least > 0 else [-size, size]
            return bounded(result, min(ends), max(ends))
        positive = least > 0 and (function == "Remainder" or low >= 0)
        return bounded(result, 0 if positive else 1 - max(-least, most), max(-least, most) - 1)

    return apply


def _known_number(value: Any) -> Any:
    return None if is_symbolic(value) or np.ndim(value) else plain(value)


def _power(x: Any, y: Any, dtype: Any = FLOAT) -> Any:
    exponent = _known_number(y)
    if exponent == 2 and dtype is INT and type_of(x) == BOOL:
        refuse("NumPy squares booleans in 8 bits")
    if exponent is not None and exponent in (1, 2, 3, 4):
        base = retyped(x, dtype)
        square = base * base if exponent > 1 else base
        return square if exponent < 3 else square * (base if exponent == 3 else square)
    if dtype is INT:
        if bounds_of(y)[0] < 0:
            flag(np.less(y, 0), "an integer is raised to a negative power")
        return exact(emit("Rint", INT, emit("Power", FLOAT, x, y)))
    if exponent == 0.5:
        return emit("Sqrt", FLOAT, x)
    return emit("Divide", FLOAT, 1.0, x) if exponent == -1 else emit("Power", FLOAT, x, y)


def _equal(x: Any, y: Any) -> Any:
    number = _known_number(y)
    if number is not None and number in (0, 1) and is_binary(x):
        return retyped(x, BOOL) if number else emit("Subtract", BOOL, 1, x)
    return emit("Equal", BOOL, x, y)


def _either(x: Any, y: Any) -> Any:
    return emit("Select", BOOL, x, 1, truth(y))


def _both(x: Any, y: Any) -> Any:
    return emit("Multiply", BOOL, truth(x), truth(y))


def _differ(x: Any, y: Any) -> Any:
    return emit("NotEqual", BOOL, truth(x), truth(y))


def _negation(x: Any) -> Any:
    return _equal(x, 0)


def _log_add_exp(x: Any, y: Any) -> Any:
    # One choice serves both terms, so that the derivative is right where x equals y.
    ahead = np.greater(x, y)
    high, low = np.where(ahead, x, y) + 0.0, np.where(ahead, y, x)
    gap = np.where(np.isinf(high) & np.equal(x, y), 0.0, low - high)
    return high + np.log1p(np.exp(gap))


def _multiply_whole(x: Any, y: Any) -> Any:
    return exact(whole("Multiply")(x, y))


def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(np.equal(x, 0), at_zero, np.maximum(np.sign(x), 0.0))[()]


def _floats(name: str) -> Callable[..., Any]:
    return partial(emit, name, FLOAT)


def _same(dtype: Any) -> Callable[..., Any]:
    return lambda x: retyped(x, dtype)


def _every(implementation: Callable[..., Any]) -> dict[Any, Callable[..., Any]]:
    return dict.fromkeys((BOOL, INT, FLOAT), implementation)


def _ordered(name: str) -> dict[Any, Callable[..., Any]]:
    return {dtype: partial(emit, name, dtype) for dtype in (BOOL, INT, FLOAT)}


def _rounding(name: str) -> dict[Any, Callable[..., Any]]:
    return {FLOAT: _floats(name), INT: _same(INT), BOOL: _same(BOOL)}


def _ignoring_nan(ufunc: Any) -> dict[Any, Callable[..., Any]]:
    return _every(lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, ufunc(x, y)))[()])


# For each ufunc, what it does by the dtype that NumPy would compute in.
UFUNCS: dict[Any, dict[Any, Callable[..., Any]]] = {
    np.add: {FLOAT: _floats("Add"), INT: lambda *xy: exact(emit("Add", INT, *xy)), BOOL: _either},
    np.subtract: {FLOAT: _floats("Subtract"), INT: lambda *xy: exact(emit("Subtract", INT, *xy))},
    np.multiply: {FLOAT: _floats("Multiply"), INT: _multiply_whole, BOOL: _both},
    np.floor_divide: {FLOAT: _floats("FloorDivide"), INT: _divide_whole("FloorDivide")},
    np.remainder: {FLOAT: _floats("Remainder"), INT: _divide_whole("Remainder")},
    np.fmod: {FLOAT: _floats("Fmod"), INT: _divide_whole("Fmod")},
    np.power: {FLOAT: _power, INT: partial(_power, dtype=INT)},
    np.float_power: {FLOAT: _power},
    np.square: {FLOAT: lambda x: _power(x, 2), INT: lambda x: _power(x, 2, INT)},
    np.reciprocal: {FLOAT: lambda x: np.divide(1.0, x)},
    np.negative: {FLOAT: _floats("Negative"), INT: lambda x: emit("Subtract", INT, 0, x)},
    np.positive: {FLOAT: _same(FLOAT), INT: _same(INT)},
    np.conjugate: {FLOAT: _same(FLOAT), INT: _same(INT)},
    np.absolute: _ordered("Absolute"),
    np.fabs: {FLOAT: _floats("Absolute")},
    np.sign: {dtype: partial(emit, "Sign", dtype) for dtype in (INT, FLOAT)},
    np.heaviside: {FLOAT: _heaviside},
    np.minimum: _ordered("Minimum"),
    np.maximum: _ordered("Maximum"),
    np.fmin: _ignoring_nan(np.minimum),
    np.fmax: _ignoring_nan(np.maximum),
    np.floor: _rounding("Floor"),
    np.ceil: _rounding("Ceil"),
    np.trunc: _rounding("Trunc"),
    np.equal: _every(_equal),
    np.not_equal: _every(partial(emit, "NotEqual", BOOL)),
    np.less: _every(partial(emit, "Less", BOOL)),
    np.less_equal: _every(partial(emit, "LessEqual", BOOL)),
    np.greater: _every(lambda x, y: emit("Less", BOOL, y, x)),
    np.greater_equal: _every(lambda x, y: emit("LessEqual", BOOL, y, x)),
    np.logical_and: _every(_both),
    np.logical_or: _every(_either),
    np.logical_xor: _every(_differ),
    np.logical_not: _every(_negation),
    np.bitwise_and: {BOOL: _both, INT: lambda x, y: _on_bits(_both, x, y)},
    np.bitwise_or: {BOOL: _either, INT: lambda x, y: _on_bits(_either, x, y)},
    np.bitwise_xor: {BOOL: _differ, INT: lambda x, y: _on_bits(_differ, x, y)},
    np.invert: {BOOL: _negation, INT: lambda x: -1 - x},
    np.isnan: _every(lambda x: emit("NotEqual", BOOL, x, x)),
    np.isinf: _every(lambda x: emit("Equal", BOOL, np.abs(x), math.inf)),
    np.isfinite: _every(lambda x: emit("Less", BOOL, np.abs(x), math.inf)),
    np.exp2: {FLOAT: lambda x: _power(2.0, x)},
    np.logaddexp: {FLOAT: _log_add_exp},
    np.deg2rad: {FLOAT: partial(np.multiply, math.pi / 180)},
    np.radians: {FLOAT: partial(np.multiply, math.pi / 180)},
    np.rad2deg: {FLOAT: partial(np.multiply, 180 / math.pi)},
    np.degrees: {FLOAT: partial(np.multiply, 180 / math.pi)},
}
UFUNCS |= {
    getattr(np, name): {FLOAT: _floats(name.capitalize())}
    for name in [
        "divide", "copysign", "rint", "sqrt", "cbrt", "exp", "expm1", "log", "log1p", "log2",
        "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot", "sinh",
        "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    ]
}  # fmt: skip


def _on_bits(logic: Callable[..., Any], x: Any, y: Any) -> Any:
    if not (is_binary(x) and is_binary(y)):
        refuse("bitwise operations are native only on booleans, 0 and 1")
    return retyped(logic(x, y), INT)


@cache
def _computed_in(ufunc: Any, types: tuple[Any, ...], weak: tuple[bool, ...]) -> Any:
    types = tuple(map(np.dtype, types)) if all(weak) else types
    return ufunc.resolve_dtypes((*types, None))[0]


def _apply(
    ufunc: Any, table: Any, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if len(operands) > ufunc.nin:
        operands, out = operands[:-1], operands[-1]
    operands = tuple(operand(x) if isinstance(x, list | tuple) else x for x in operands)
    if dtype is not None:
        operands = tuple(astype(x, dtype, casting="same_kind") for x in operands)
    if EITHER in (kinds := [*map(kind_of, operands)]) and None in kinds:
        note_doubtful_dtype(operands)
        if ufunc in (np.floor_divide, np.remainder, np.fmod):
            flag(np.equal(operands[1], 0), "a number that may be an integer is divided by zero")
    if Selection in map(type, operands):
        result = over_selections(ufunc, *operands)
    elif is_symbolic(operands):
        types = tuple(map(type_of, operands))
        # A dtype equals the Python type of its name, so the cache must be told which is which.
        computed_in = _computed_in(ufunc, types, tuple(isinstance(kind, type) for kind in types))
        result = table[supported(computed_in)](*operands)
    else:
        result = ufunc(*operands)
    return store(result, out, where)


def ufunc_rule(ufunc: Any, table: dict[Any, Callable[..., Any]]) -> Rule:
    RULES[ufunc] = partial(_apply, ufunc, table)
    return RULES[ufunc]


for _ufunc, _table in UFUNCS.items():
    ufunc_rule(_ufunc, _table)
_UNCHECKED: list[Any] = [np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute]
_UNCHECKED += [np.less, np.less_equal, np.greater, np.greater_equal]
SCALAR_OPERATORS.update({ufunc: UFUNCS[ufunc][FLOAT] for ufunc in _UNCHECKED})


def _compiled_loop(ufunc: Any) -> Rule:
    """SciPy's other ufuncs run natively by calling their own compiled loops."""
    doubles = "d" * ufunc.nin + "->d"
    if (
        doubles not in ufunc.types
        or ufunc.nin > 4
        or ufunc.signature
        or (hasattr(np, ufunc.__name__) and getattr(np, ufunc.__name__) is ufunc)
    ):
        refuse(f"the ufunc {ufunc.__name__} is not native")
    loop = partial(emit, ufunc, FLOAT)
    return partial(_apply, ufunc, {FLOAT: loop, INT: loop})


DEFAULT_UFUNC.append(_compiled_loop)


def _outer(ufunc: Any, x: Any, y: Any) -> Any:
    return ufunc(operand(x)[(...,) + (None,) * operand(y).ndim], operand(y))


BOUND[np.ufunc, "outer"] = _outer
