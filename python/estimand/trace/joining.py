"""One value that stands for either of two, as a condition on the data decides."""

from typing import Any

import numpy as np

from estimand.trace.graph import Ref
from estimand.trace.path import current
from estimand.trace.values import ARRAY, BOOL, EITHER, FLOAT, INT, Array, kind_of, ref_of

_DTYPES = {float: FLOAT, int: INT, bool: BOOL}


def dtype_of(value: Any) -> Any:
    return _DTYPES.get(type(value)) or value.dtype


def _select(guard: Ref, yes: Any, no: Any) -> Ref:
    graph, sides = current().graph, (ref_of(yes), ref_of(no))
    result = graph.map("Select", guard.broadcast(sides[0].shape), *sides)
    graph.inherit_bounds(result.node, [side.node for side in sides])
    return result


def chosen(guard: Ref, yes: Any, no: Any) -> Any:
    """`yes if guard else no`, or `NotImplemented` where no one value can stand for both."""
    kinds = {kind_of(yes), kind_of(no)}
    if yes is no:
        return yes
    if None not in kinds:
        if type(yes) is type(no) is not Array and repr(yes) == repr(no):
            return yes
        dtypes = {dtype_of(yes), dtype_of(no)}
        if len(dtypes) > 1 and BOOL in dtypes:
            return NotImplemented
        kind = kinds.pop() if len(kinds) == len(dtypes) == 1 else EITHER
        return Array.of(_select(guard, yes, no), np.result_type(*dtypes), kind)
    if type(yes) is not type(no):
        return NotImplemented
    if type(yes) is Array and not kinds - {None} and (yes.shape, yes.dtype) == (no.shape, no.dtype):
        result = Array.of(_select(guard, yes, no), yes.dtype, ARRAY)
        result.buffer.may_alias(yes.buffer)
        result.buffer.may_alias(no.buffer)
        return result
    if type(yes) is tuple and len(yes) == len(no):
        parts = tuple(chosen(guard, *pair) for pair in zip(yes, no, strict=True))
        return NotImplemented if any(part is NotImplemented for part in parts) else parts
    return NotImplemented
