"""Arrays whose length depends on the data: packing them, pairing them and making them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.pairs import over_pairs
from estimand.trace.values import BOOL, INT, Array, Selection, array, bounded, flag

# An array of data-dependent length takes the room of its longest, so that must be modest.
LONGEST = 1 << 17


def first_few(count: Any, room: int) -> Array:
    """The mask of the first `count` of `room` places."""
    mask = array(np.arange(room) < count)
    if is_symbolic(count):
        low, high = count.bounds or (-1, room + 1)
        if low >= 0 and high <= room:
            current().graph.counted.setdefault(count.ref, mask.ref)
    return mask


def scatter(base: Any, index: Any, values: Any, axis: int = 0, add: bool = False) -> Any:
    """A copy of `base` with the values put, or added, at `index` along an axis. −1 puts nothing."""
    graph, base = current().graph, array(base)
    index, values = array(index).ref, array(values).ref
    shape = (*base.shape[:axis], index.shape[axis], *base.shape[axis + 1 :])
    refs = [base.ref, index.broadcast(shape), values.broadcast(shape)]
    node = graph.along("Scatter", (base.shape[axis], add), refs, axis, axis + 1)
    if not add:
        graph.inherit_bounds(node, [refs[0].node, refs[2].node])
    return Array.of(Ref.whole(node, base.shape), base.dtype)


def ranks(mask: Any) -> Any:
    """Each true element's position among the true ones; −1 for the others."""
    return np.cumsum(mask) * mask - 1


def packed(x: Selection) -> Selection:
    if x.packed:
        return x
    index = Selection(x.content, array(ranks(x.mask)), x.axis).wide_mask
    index = index[(None,) * x.axis]
    content = scatter(np.zeros(x.content.shape, x.dtype), index, x.content, x.axis)
    return Selection(content, first_few(x.count, len(x.mask)), x.axis, packed=True)


def _resized(content: Any, axis: int, room: int) -> Any:
    return content[(slice(None),) * axis + (slice(room),)]


def paired(*selections: Selection) -> list[Selection]:
    """The same selections under one mask. Python takes over where their lengths differ."""
    first = selections[0]
    if all(other.mask.ref == first.mask.ref for other in selections):
        return list(selections)
    for other in selections[1:]:
        if other.count.ref != first.count.ref:
            flag(other.count != first.count, "two selections have different lengths")
    room = min(len(other.mask) for other in selections)
    mask = first_few(first.count, room)
    return [
        Selection(_resized(packed(x).content, x.axis, room), mask, x.axis, True) for x in selections
    ]


def fixed(x: Selection, length: int) -> Any:
    """A selection that must have this length, as an ordinary array."""
    flag(x.count != length, "a selection does not have the length of the array that it meets")
    return _resized(packed(x).content, x.axis, length)


def over_selections(function: Callable[..., Any], *operands: Any) -> Any:
    """An elementwise function, some of whose arguments are selections."""
    selections = [x for x in operands if isinstance(x, Selection)]
    from_end = {x.ndim - x.axis for x in selections}
    if len(from_end) > 1:
        return over_pairs(function, *operands)
    back = from_end.pop()
    shapes = [array(x).shape for x in operands if not isinstance(x, Selection)]
    if lengths := [shape[-back] for shape in shapes if len(shape) >= back and shape[-back] != 1]:
        return function(
            *(fixed(x, lengths[0]) if isinstance(x, Selection) else x for x in operands)
        )
    selections = paired(*selections)
    contents = iter(x.content for x in selections)
    result = array(function(*(next(contents) if isinstance(x, Selection) else x for x in operands)))
    return selections[0].holding(result, result.ndim - back)


def room_for(count: Any) -> int:
    low, high = count.bounds or (0, np.inf)
    if count.dtype is not INT or count.shape or not 1 <= high <= LONGEST:
        refuse("an array's length depends on the data, with no small upper bound")
    if low < 0:
        flag(count < 0, "an array's length is negative")
    return int(high)


def with_length(shape: Any, make: Callable[[tuple[int, ...]], Any], uniform: bool = False) -> Any:
    """`make(shape)`, where the first length may depend on the data.

    What is made must not depend on the length, beyond being cut short. If it is `uniform` too, it
    needs no packing to be paired with the selection that gave the length.
    """
    count, *rest = shape if isinstance(shape, tuple | list) else (shape,)
    rest = [operator.index(dim) for dim in rest]
    if not is_symbolic(count):
        return make((operator.index(count), *rest))
    mask = current().graph.counted.get(count.ref)
    if uniform and mask is not None:
        return Selection(array(make((*mask.shape, *rest))), Array.of(mask, BOOL))
    room = room_for(count)
    return Selection(array(make((room, *rest))), first_few(count, room), packed=True)


def select(x: Any, mask: Any, axis: int = 0) -> Any:
    """`x[mask]` along an axis."""
    if isinstance(x, Selection) or isinstance(mask, Selection):
        if not isinstance(x, Selection):
            return select(x, fixed(mask, x.shape[axis]), axis)
        if axis != x.axis:
            refuse("an array would have two axes whose lengths depend on the data")
        if not isinstance(mask, Selection):
            return select(fixed(x, len(mask)), mask, axis)
        x, mask = paired(x, mask)
        return Selection(x.content.copy(), x.mask & mask.content, axis)
    if mask.shape != x.shape[axis : axis + 1]:
        refuse("a mask does not have the length of its array")
    return Selection(x.copy(), mask.copy(), axis) if mask.symbolic else np.compress(mask, x, axis)


@rule(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    if isinstance(a, Selection):
        a = np.ravel(a)
        places = (
            np.arange(len(a.mask))
            if a.packed
            else bounded(np.cumsum(a.mask) - 1, -1, len(a.mask) - 1)
        )
        return select(a.holding(places), a != 0)
    mask = np.ravel(array(a)).astype(bool)
    return select(array(np.arange(len(mask))), mask)


@rule(np.nonzero, method=True)
def nonzero(a: Any) -> Any:
    if a.ndim != 1:
        refuse("nonzero is native only in one dimension")
    return (flatnonzero(a),)


rule(np.argwhere)(lambda a: nonzero(a)[0][:, None])


@rule(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    if is_symbolic(step) or step not in (1, -1):
        refuse("arange up to a number that depends on the data is native only in steps of 1")
    count = (stop - start) * step if is_symbolic(start) or start or step < 0 else stop
    count = count if (count.bounds or (-1,))[0] >= 0 else np.maximum(count, 0)
    result = with_length(count, lambda shape: start + step * np.arange(*shape))
    return result if dtype is None else result.astype(dtype)
