"""Arithmetic, comparisons, logic and elementary functions, with NumPy's types and broadcasting."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from estimand.trace.buffer import EXACT
from estimand.trace.dispatch import (
    BOUND,
    DEFAULT_UFUNC,
    RULES,
    SCALAR_OPERATORS,
    Rule,
    is_symbolic,
    plain,
    rule,
)
from estimand.trace.graph import Bounds, Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.selections import over_selections
from estimand.trace.values import (
    ARRAY,
    BOOL,
    EITHER,
    FLOAT,
    INT,
    PYTHON,
    Array,
    Selection,
    array,
    bounded,
    flag,
    kind_of,
    operand,
    ref_of,
    supported,
)


def _corners(combine: Callable[[float, float], float]) -> Callable[..., Bounds]:
    def bounds(x: Bounds, y: Bounds) -> Bounds:
        values = [combine(a, b) for a in x for b in y]
        return min(values), max(values)

    return bounds


# The range of a result, from the finite ranges of the arguments.
_RANGES: dict[str, Callable[..., Bounds | None]] = {
    "Add": _corners(operator.add),
    "Subtract": _corners(operator.sub),
    "Multiply": _corners(operator.mul),
    "Divide": lambda x, y: _corners(operator.truediv)(x, y) if y[0] > 1e-150 else None,
    "Minimum": _corners(min),
    "Maximum": _corners(max),
    "Negative": lambda x: (-x[1], -x[0]),
    "Absolute": lambda x: (max(x[0], -x[1], 0), max(-x[0], x[1])),
    "Floor": lambda x: (math.floor(x[0]), math.floor(x[1])),
    "Ceil": lambda x: (math.ceil(x[0]), math.ceil(x[1])),
    "Trunc": lambda x: (int(x[0]), int(x[1])),
}


def emit(function: Any, dtype: Any, *operands: Any) -> Any:
    """One of the engine's elementwise functions, with broadcasting."""
    graph = current().graph
    refs = [ref_of(x) for x in operands]
    shapes = {ref[2] for ref in refs}
    if len(shapes) > 1:
        shapes.discard(())
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        refs = [ref.broadcast(shape) for ref in refs]
    # Like NumPy, keep the memory order of transposed arguments.
    transposed = len(refs[0].shape) == 2 and _are_column_major(refs)
    if transposed:
        refs = [ref.transposed((1, 0)) for ref in refs]
    result = graph.map(function, *refs)
    if dtype is BOOL:
        graph.bounds.setdefault(result.node, (0, 1))
    elif function == "Select":
        graph.inherit_bounds(result.node, [ref.node for ref in refs[1:]])
    elif function in _RANGES:
        known: Any = [graph.bounds.get(ref.node) for ref in refs]
        if all(known) and all(low > -1e150 and high < 1e150 for low, high in known):
            bounds = _RANGES[function](*known)
            if bounds:
                graph.bounds.setdefault(result.node, bounds)
    if function == "Multiply" and result.shape:
        graph.factors[result.node] = (refs[0], refs[1])
    return Array.of(result.transposed((1, 0)) if transposed else result, dtype)


def _are_column_major(refs: list[Ref]) -> bool:
    orders = {abs(ref.strides[0]) < abs(ref.strides[1]) for ref in refs if all(ref.strides)}
    return orders == {True} and min(refs[0].shape) > 1


def retyped(value: Any, dtype: Any) -> Any:
    """A copy with the same numbers under another dtype."""
    return Array.of(ref_of(value), dtype)


def exact(value: Any) -> Any:
    """An integer result, checked to lie where floats hold every integer."""
    low, high = value.bounds or (-math.inf, math.inf)
    if low <= -EXACT or high >= EXACT:
        size = retyped(value, FLOAT) if low >= 0 else emit("Absolute", FLOAT, value)
        flag(~(np.max(size) < EXACT), "an integer is too large, or is not finite")
        # Other paths share the node without this check, so the bounds go on a node of their own.
        value = bounded(emit("Copy", INT, value), max(low, 1 - EXACT), min(high, EXACT - 1))
    return value


def bounds_of(value: Any) -> Bounds:
    return current().graph.bounds.get(ref_of(value).node, (-math.inf, math.inf))


def _whole(function: str) -> Callable[..., Any]:
    """Integer arithmetic, where 0 has no sign."""

    def apply(*operands: Any) -> Any:
        result = emit(function, INT, *operands)
        signed = min(bounds_of(x)[0] for x in operands) < 0
        return emit("Add", INT, result, 0) if signed else result

    return apply


def _divide_whole(function: str) -> Callable[..., Any]:
    def apply(x: Any, y: Any) -> Any:
        (low, high), (least, most) = bounds_of(x), bounds_of(y)
        if least <= 0 <= most:
            # NumPy gives 0 there, as it does for 0 divided by 1.
            x, y = emit("Select", INT, y, x, 0), emit("Select", INT, y, y, 1)
            low, high, least, most = min(low, 0), max(high, 0), least or 1, max(most, 1)
        result, size = _whole(function)(x, y), max(-low, high)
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


def truth(value: Any) -> Any:
    """As 0 or 1."""
    if _is_binary(value):
        return retyped(value, BOOL)
    return emit("NotEqual", BOOL, value, 0)


def _is_binary(value: Any) -> bool:
    low, high = bounds_of(value)
    return low >= 0 and high <= 1 and array(value).dtype.kind != "f"


def _equal(x: Any, y: Any) -> Any:
    number = _known_number(y)
    if number is not None and number in (0, 1) and _is_binary(x):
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


def _sign(x: Any, dtype: Any) -> Any:
    return emit("Select", dtype, x > 0, 1, emit("Select", dtype, x < 0, -1, x))


def _multiply_whole(x: Any, y: Any) -> Any:
    return exact(_whole("Multiply")(x, y))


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
    np.sign: {dtype: partial(_sign, dtype=dtype) for dtype in (INT, FLOAT)},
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
    if not (_is_binary(x) and _is_binary(y)):
        refuse("bitwise operations are native only on booleans, 0 and 1")
    return retyped(logic(x, y), INT)


def type_of(value: Any) -> Any:
    """A dtype, or `int` or `float` for Python's own numbers, which adapt to the other operand."""
    if type(value) is Array:
        weak = value.kind in (PYTHON, EITHER) and value.dtype is not BOOL
        return (float if value.dtype.kind == "f" else int) if weak else value.dtype
    if type(value) in (int, float):
        return type(value)
    return value.dtype if isinstance(value, Selection | np.generic) else array(value).dtype


def note_doubtful_dtype(sources: Any) -> None:
    """An array made from a number such as max(0, x) holds integers in some replications.

    Its values are the same, but it would truncate what is written to it; and so would any array
    made from it, all of which have later nodes.
    """
    floats = [x for x in sources if type_of(x) == FLOAT]
    if floats and all(kind_of(x) is EITHER for x in floats):
        path = current()
        path.doubtful_from = min(path.doubtful_from, *(x.ref.node for x in floats))


def common_type(*values: Any) -> Any:
    kinds = map(type_of, values)
    return supported(np.result_type(*(kind() if type(kind) is type else kind for kind in kinds)))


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


def store(result: Any, out: Any, where: Any = True) -> Any:
    """Honours `out=` and `where=`."""
    out = out[0] if isinstance(out, tuple) else out
    if out is None:
        return result if where is True else refuse("where= without out= leaves elements unset")
    if not isinstance(out, Array | Selection) or not np.can_cast(
        result.dtype, out.dtype, "same_kind"
    ):
        refuse("out= is not an array of the function's own, of a suitable dtype")
    out[...] = result if where is True else np.where(where, result, out)
    return out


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


@rule(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if Selection in map(type, (condition, *choices)):
        return over_selections(np.where, condition, *choices)
    yes, no = choices
    note_doubtful_dtype(choices)
    result = emit("Select", common_type(yes, no), condition, yes, no)
    result.kind = ARRAY
    return result


@rule(np.astype, method=True)
def astype(x: Any, dtype: Any, *, copy: bool = True, casting: Any = "unsafe") -> Any:
    dtype = supported(dtype)
    if isinstance(x, Selection):
        same = dtype == x.dtype and not copy
        # Values that are not selected must not fail the check of a cast to integers.
        safe = (
            np.where(x.wide_mask, x.content, 0.0)
            if dtype is INT and x.dtype is FLOAT
            else x.content
        )
        return x if same else x.holding(astype(safe, dtype))
    if not is_symbolic(x):
        return np.asarray(x).astype(dtype, casting=casting)[()]
    x = array(x)
    if not np.can_cast(x.dtype, dtype, casting):
        refuse(f"{x.dtype} cannot be cast to {dtype}")
    if dtype == x.dtype and not copy:
        return x
    if dtype is INT and x.dtype is FLOAT:
        result = exact(_whole("Trunc")(x))
    else:
        result = truth(x) if dtype is BOOL else retyped(x, dtype)
    result.kind = ARRAY if x.kind is ARRAY else result.kind
    return result
