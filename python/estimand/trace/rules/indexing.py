"""Reading and assigning by slices, masks and integer arrays."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from estimand.trace.dispatch import BOUND, is_symbolic, plain, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.arrays import as_copy, lend
from estimand.trace.rules.elementwise import astype, bounds_of, emit
from estimand.trace.rules.selections import first_few, fixed, packed, paired, ranks, scatter, select
from estimand.trace.values import (
    ARRAY,
    BOOL,
    FLOAT,
    INT,
    Array,
    Selection,
    array,
    flag,
    operand,
    ref_of,
)

ALL = slice(None)
# Among this few, comparing with each place is quicker than reading at an index.
FEW_CHOICES = 3


def _is_basic(part: Any) -> bool:
    whole = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return whole or part is None or part is ... or isinstance(part, slice)


def _axes_used(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if getattr(part, "dtype", None) == BOOL else 1


def _parts(index: Any, ndim: int) -> list[Any]:
    """The index with its lists made arrays, and a part for every axis."""
    parts = [
        array(part) if isinstance(part, list | range) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    fill = [ALL] * (ndim - sum(map(_axes_used, parts)))
    at = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    return parts[:at] + fill + parts[at + 1 :]


def checked_index(index: Any, length: Any) -> Any:
    """Counts negative indices from the end. Python takes over where one is out of range."""
    if isinstance(index, Selection):
        return index.holding(checked_index(np.where(index.wide_mask, index.content, 0), length))
    if array(index).dtype.kind not in "iu":
        refuse("an index is not an integer")
    low, high = bounds_of(index)
    if low < 0:
        index = (
            np.where(np.less(index, 0), np.add(index, length), index)
            if high >= 0
            else np.add(index, length)
        )
    if is_symbolic(length) or low < -length or high >= length:
        flag(np.less(index, 0) | np.greater_equal(index, length), "an index is out of range")
    return index


def gather(x: Any, index: Any, axis: int) -> Any:
    """`np.take`, for an index that is known to be in range."""
    if isinstance(index, Selection):
        return index.holding(gather(x, index.content, axis), index.axis + axis)
    graph, source, picks = current().graph, array(x).ref, array(index).ref
    if 1 < source.shape[axis] <= FEW_CHOICES:
        return _chosen(x, index, axis)
    before, length, after = (triple := graph.grouped(source, axis, axis + 1)).shape
    shape = source.shape[:axis] + picks.shape + source.shape[axis + 1 :]
    steps = triple.strides
    if before == 1:
        # The index's own first axis leads, so that it can be worked through in tiles.
        picks = graph.grouped(picks, min(1, len(picks.shape)))
        dims, strides = (*picks.shape, after), [(0, *steps[1:]), (*picks.strides, 0)]
    else:
        picks = graph.flat(picks)
        dims, strides = (before, *picks.shape, after), [steps, (0, *picks.strides, 0)]
    node = graph.add("Gather", length, dims, [triple.view(strides[0]), picks.view(strides[1])])
    graph.inherit_bounds(node, [source.node])
    return Array.of(Ref.whole(node, shape), x.dtype)


def _chosen(x: Any, index: Any, axis: int) -> Any:
    x, index = array(x), array(index)
    wide = np.reshape(index, index.shape + (1,) * (x.ndim - 1 - axis))
    choices = [x[(ALL,) * axis + (at,) + (None,) * index.ndim] for at in range(x.shape[axis])]
    result = choices.pop()
    while choices:
        is_here = emit("Less", BOOL, wide, len(choices))
        result = emit("Select", x.dtype, is_here, choices.pop(), result)
    return result


def _slice_mask(part: slice, length: Any, room: int) -> Any:
    """The places that a slice keeps, where its ends or the length depend on the data."""
    step = 1 if part.step is None else operator.index(part.step)
    if step < 1:
        refuse("a backward slice whose ends depend on the data is not native")

    def end(value: Any, default: Any) -> Any:
        if value is None or bounds_of(value)[0] >= 0:
            return default if value is None else value
        return np.where(np.less(value, 0), np.maximum(np.add(value, length), 0), value)

    places, start, stop = np.arange(room), end(part.start, 0), end(part.stop, room)
    return array(
        (places >= start)
        & (places < np.minimum(stop, length))
        & ((places - start) % step == 0 if step > 1 else True)
    )


def _split(x: Array, parts: list[Any]) -> tuple[Array, Any, int]:
    """`parts` as a view of `x`, and one mask or integer index along one axis of that view."""
    fancy = [at for at, part in enumerate(parts) if not _is_basic(part) or is_symbolic(part)]
    numbers = [at for at, part in enumerate(parts) if not (part is None or isinstance(part, slice))]
    shaped = any(not isinstance(parts[at], slice) and np.ndim(parts[at]) for at in fancy)
    if fancy != list(range(fancy[0], fancy[-1] + 1)) or (
        shaped and numbers[-1] - numbers[0] >= len(numbers)
    ):
        refuse("indices that depend on the data are native only on neighbouring axes")
    first, stop = fancy[0], fancy[-1] + 1
    axis = sum(part is None or isinstance(part, slice) for part in parts[:first])
    used = sum(map(_axes_used, parts[first:stop]))
    view = getitem(x, (*parts[:first], *[ALL] * used, *parts[stop:]))
    index, lengths = parts[first], view.shape[axis : axis + used]
    if isinstance(index, slice) and len(fancy) == 1:
        return view, _slice_mask(index, lengths[0], lengths[0]), axis
    if len(fancy) > 1:
        index = 0
        for part, length in zip(parts[first:stop], lengths, strict=True):
            index = index * length + checked_index(part, length)
    elif index.dtype != BOOL:
        index = checked_index(index, lengths[0])
    elif used != 1 and index.shape != lengths:
        refuse("a mask does not have the shape of its array")
    return view, index, axis


def _merged(view: Array, index: Any, axis: int, parts: list[Any]) -> tuple[Any, Any]:
    """Joins the axes that one index stands for."""
    used = sum(_axes_used(part) for part in parts if not _is_basic(part)) or 1
    if used == 1:
        return view, index
    merged = view.reshape(*view.shape[:axis], -1, *view.shape[axis + used :])
    return merged, np.ravel(index) if index.dtype == BOOL else index


@rule(operator.getitem)
def getitem(x: Any, index: Any) -> Any:
    if isinstance(x, Selection):
        return _from_selection(x, _parts(index, x.ndim))
    x = array(x)
    parts = _parts(index, x.ndim)
    if is_symbolic(parts):
        view, index, axis = _split(x, parts)
        view, index = _merged(view, index, axis, parts)
        result = select(view, index, axis) if index.dtype == BOOL else gather(view, index, axis)
        if result.ndim and all(isinstance(part, slice) or not np.ndim(part) for part in parts):
            _link(result, x, tuple(parts))
        return result
    if not all(map(_is_basic, parts)):
        return as_copy(operator.getitem, x, plain(tuple(parts)))
    view = _sliced(x, parts)
    return view if view.ndim or index is ... else view.element(view.offset)


def _link(part: Any, whole: Array, index: Any) -> None:
    """NumPy gives a view where we have copied, so writes to `part` must reach `whole`."""
    buffer = getattr(part, "content", part).buffer

    def write_back() -> None:
        setitem(whole, index, part)
        buffer.stale = False
        buffer.may_alias(whole.buffer)

    buffer.may_alias(whole.buffer)
    buffer.write_back = write_back


def _sliced(x: Array, parts: list[Any]) -> Array:
    offset, shape, strides = x.offset, [], []
    axes = zip(x.shape, x.strides, strict=True)
    for part in parts:
        length, stride = (1, 0) if part is None else next(axes)
        kept = range(length)[ALL if part is None else part]
        if isinstance(kept, range):
            shape.append(len(kept))
            strides.append(kept.step * stride)
        offset += (kept.start if isinstance(kept, range) else kept) * stride
    return x.viewed(offset, tuple(shape), tuple(strides))


def _from_selection(x: Selection, parts: list[Any]) -> Any:
    at = [at for at, part in enumerate(parts) if part is not None][x.axis]
    part, others = parts[at], [*parts[:at], ALL, *parts[at + 1 :]]
    fancy = [other for other in others if not _is_basic(other)]
    if is_symbolic(others) or len(fancy) + (not _is_basic(part)) > 1 or _axes_used(part) > 1:
        refuse("this way of indexing a selection is not native")
    axis = sum(
        other is None or isinstance(other, slice) or bool(np.ndim(other)) for other in parts[:at]
    )
    view = x.holding(x.content[tuple(others)], axis)
    if isinstance(part, slice):
        if not is_symbolic(part) and part == ALL:
            return lend(x, view)
        if not is_symbolic(part) and part == slice(None, None, -1):
            return lend(x, Selection(np.flip(view.content, axis), view.mask[::-1], axis))
        view = packed(view)
        return lend(x, Selection(view.content, _slice_mask(part, x.count, len(x.mask)), axis))
    if getattr(part, "dtype", None) == BOOL:
        return select(view, operand(part), axis)
    result = gather(packed(view).content, checked_index(part, x.count), axis)
    if result.ndim and not np.ndim(part):
        result.buffer.may_alias(x.content.buffer)
    return result


def _cast(value: Any, dtype: Any) -> Any:
    value = operand(value)
    return value if value.dtype == dtype else astype(value, dtype)


@rule(operator.setitem)
def setitem(x: Any, index: Any, value: Any) -> None:
    if (
        not isinstance(x, Array | Selection)
        or x.dtype not in (BOOL, INT, FLOAT)
        or getattr(x, "kind", ARRAY) is not ARRAY
    ):
        refuse("it assigns data into something that is not an array of bool, int64 or float64")
    if type(x) is Array and not x.writable:
        refuse(x.buffer.frozen or "it writes to a read-only view")
    if x.dtype is FLOAT and getattr(x, "content", x).buffer.node >= current().doubtful_from:
        refuse("it writes to an array that may hold integers in some replications")
    value = _cast(value, x.dtype)
    if isinstance(x, Selection):
        return _into_selection(x, _parts(index, x.ndim), value)
    if type(index) is int and x.ndim == 1 and 0 <= index < x.shape[0] and not value.ndim:
        return x.buffer.write(x.offset + index * x.strides[0], (), (), ..., ref_of(value))
    parts = _parts(index, x.ndim)
    if is_symbolic(parts):
        view, index, axis = _split(x, parts)
        merged, index = _merged(view, index, axis, parts)
        changed = (_put_masked if index.dtype == BOOL else put)(merged, index, value, axis)
        return setitem(view, ..., changed.reshape(view.shape))
    if isinstance(value, Selection):
        value = fixed(value, getitem(x, index).shape[value.axis - value.ndim])
    whole = all(isinstance(part, slice) and part == ALL for part in parts)
    if whole and np.broadcast_shapes(x.shape, value.shape) != x.shape:
        refuse("the assigned value does not fit the array")
    x.buffer.write(
        x.offset, x.shape, x.strides, ... if whole else plain(tuple(parts)), ref_of(value)
    )
    return None


def _along(index: Any, axis: int, ndim: int) -> Any:
    return index[(None,) * axis + (ALL,) + (None,) * (ndim - axis - 1)]


def _put_masked(x: Any, mask: Any, value: Any, axis: int) -> Any:
    mask = fixed(mask, x.shape[axis]) if isinstance(mask, Selection) else mask
    if mask.shape != x.shape[axis : axis + 1]:
        refuse("a mask does not have the length of its array")
    own = value.ndim - x.ndim + axis
    if isinstance(value, Selection):
        if value.axis != own:
            refuse("the assigned selection lies along another axis")
        if value.mask.ref == mask.ref:
            value = value.content
        else:
            flag(value.count != np.sum(mask), "a selection is assigned to a mask of another size")
            value = gather(packed(value).content, ranks(mask), own)
    elif own >= 0 and value.shape[own] != 1:
        flag(np.sum(mask) != value.shape[own], "an array is assigned to a mask of another size")
        value = gather(value, ranks(mask), own)
    return np.where(_along(mask, axis, x.ndim), value, x)


def put(x: Any, index: Any, value: Any, axis: int, add: bool = False) -> Any:
    """A copy of `x` with values at an index that is known to be in range."""
    if isinstance(index, Selection):
        if isinstance(value, Selection):
            index, value = paired(index, value)
            value = value.content
        elif np.ndim(value) >= x.ndim - axis:
            refuse("an array of fixed length is assigned to a selection of places")
        index = np.where(index.wide_mask, index.content, -1)
    index = array(index)
    spread = np.broadcast_to(array(value), x.shape[:axis] + index.shape + x.shape[axis + 1 :])
    values = spread.reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :])
    return scatter(x, _along(np.ravel(index), axis, x.ndim), values, axis, add)


def _into_selection(x: Selection, parts: list[Any], value: Any) -> None:
    if x.lent or x.content.buffer.frozen:
        refuse("it writes to a selection that shares memory with another")
    part, others = parts[x.axis], (*parts[: x.axis], ALL, *parts[x.axis + 1 :])
    if not all(map(_is_basic, others)) or any(other is None for other in others):
        refuse("this way of assigning to a selection is not native")
    whole = isinstance(part, slice) and not is_symbolic(part) and part == ALL
    shared = [item for item in (part, value) if isinstance(item, Selection)]
    if (whole or getattr(part, "dtype", None) == BOOL) and all(
        item.mask.ref == x.mask.ref for item in shared
    ):
        target = x.content[others]
        if whole and (shared or value.ndim < target.ndim - x.axis):
            target[...] = getattr(value, "content", value)
            return
        if shared and shared[0] is part and not value.ndim:
            target[(ALL,) * x.axis + (part.content & x.mask,)] = value
            return
    if x.content.buffer.write_back or current().side:
        refuse("this way of assigning to a selection is not native")
    tight = packed(x)
    x.content.buffer.changed()
    x.content, x.mask, x.packed = tight.content.copy(), tight.mask, True
    room = len(x.mask)
    if isinstance(part, slice):
        part = _slice_mask(part, x.count, room)
    elif getattr(part, "dtype", None) == BOOL:
        flag(x.count != part.shape[0], "a mask does not have the length of its array")
        content = packed(part).content if isinstance(part, Selection) else part
        part = np.append(content, np.zeros(room, bool))[:room] & first_few(x.count, room)
    else:
        part = checked_index(part, x.count)
    x.content[(*parts[: x.axis], part, *parts[x.axis + 1 :])] = value


@rule(np.take, method=True)
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = np.ravel(a) if axis is None else a
    if np.result_type(getattr(indices, "dtype", int)) == BOOL:
        refuse("take with booleans is not native")
    return getitem(a, (ALL,) * normalize_axis_index(axis or 0, np.ndim(a)) + (indices,))


@rule(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    arr, graph = array(arr), current().graph
    axis = normalize_axis_index(axis, arr.ndim)
    index = array(checked_index(array(indices), arr.shape[axis])).ref
    shape = np.broadcast_shapes((*arr.shape[:axis], 1, *arr.shape[axis + 1 :]), index.shape)
    source = arr.ref.broadcast((*shape[:axis], arr.shape[axis], *shape[axis + 1 :]))
    node = graph.along("Gather", arr.shape[axis], [source, index.broadcast(shape)], axis, axis + 1)
    graph.inherit_bounds(node, [source.node])
    return Array.of(Ref.whole(node, shape), arr.dtype)


def _add_at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    b = operand(b)
    if ufunc is not np.add or not np.can_cast(b.dtype, a.dtype) or isinstance(indices, tuple):
        refuse("ufunc.at is native only to add along the first axis")
    a[...] = put(astype(a, FLOAT), checked_index(operand(indices), len(a)), b, 0, add=True)


BOUND[np.ufunc, "at"] = _add_at
