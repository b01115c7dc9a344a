"""What elementwise rules are built from: broadcasting, NumPy's types, casts and bounds."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from estimand.trace.buffer import EXACT
from estimand.trace.dispatch import (
    is_symbolic,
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
    "Sign": lambda x: (-1 if x[0] < 0 else 0, 1 if x[1] > 0 else 0),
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
    if function == "Subtract" and dtype is BOOL:
        graph.negated[result.node] = refs[1]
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


def whole(function: str) -> Callable[..., Any]:
    """Integer arithmetic, where 0 has no sign."""

    def apply(*operands: Any) -> Any:
        result = emit(function, INT, *operands)
        signed = min(bounds_of(x)[0] for x in operands) < 0
        return emit("Add", INT, result, 0) if signed else result

    return apply


def truth(value: Any) -> Any:
    """As 0 or 1."""
    if is_binary(value):
        return retyped(value, BOOL)
    return emit("NotEqual", BOOL, value, 0)


def is_binary(value: Any) -> bool:
    low, high = bounds_of(value)
    return low >= 0 and high <= 1 and array(value).dtype.kind != "f"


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


def either(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where` on one condition and floats. A side is computed only if some lane takes it."""
    graph, refs = current().graph, [ref_of(x) for x in (condition, yes, no)]
    result = graph.branch(*refs)
    graph.inherit_bounds(result.node, [ref.node for ref in refs[1:]])
    return Array.of(result, FLOAT)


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
        result = exact(whole("Trunc")(x))
    else:
        result = truth(x) if dtype is BOOL else retyped(x, dtype)
    result.kind = ARRAY if x.kind is ARRAY else result.kind
    return result
