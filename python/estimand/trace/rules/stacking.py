"""Joining arrays, and inserting, deleting and repeating their elements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from estimand.trace.dispatch import BOUND, is_symbolic, plain, rule
from estimand.trace.graph import RANK, row_major
from estimand.trace.path import current, refuse
from estimand.trace.rules.arrays import as_copy, copy
from estimand.trace.rules.elementwise import astype, supported
from estimand.trace.rules.selections import first_few, paired, room_for, select
from estimand.trace.values import INT, Array, Selection, Traced, array, flag, operand


@rule(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [operand(part) for part in arrays]
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    axis = normalize_axis_index(axis, parts[0].ndim)
    if selections := [part for part in parts if isinstance(part, Selection)]:
        return _concatenate_selections(parts, selections, axis)
    if (
        len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1
        or parts[0].ndim > RANK
    ):
        refuse("the arrays to be joined do not have matching shapes of up to four axes")
    dtype = supported(np.result_type(*(part.dtype for part in parts)))
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    pieces, start, step = [], 0, row_major(tuple(shape))[axis]
    for part in filter(lambda part: part.size, parts):
        pieces.append((start, part.ref))
        start += part.shape[axis] * step
    return Array.of(current().graph.assemble(tuple(shape), pieces), dtype)


def _concatenate_selections(parts: list[Any], selections: list[Selection], axis: int) -> Any:
    if len({part.axis for part in selections}) > 1:
        refuse("an array would have two axes whose lengths depend on the data")
    if selections[0].axis == axis:
        contents = [getattr(part, "content", part) for part in parts]
        masks = [
            part.mask if isinstance(part, Selection) else np.ones(part.shape[axis], bool)
            for part in parts
        ]
        return Selection(concatenate(contents, axis), concatenate(masks), axis)
    if len(selections) < len(parts):
        refuse("an array of fixed length is stacked beside a selection")
    selections = paired(*selections)
    return selections[0].holding(concatenate([part.content for part in selections], axis))


def _each(parts: Any) -> list[Any]:
    return [operand(part) for part in parts]


@rule(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    parts = _each(arrays)
    if all(type(part) is Array and not part.shape for part in parts):
        dtype = supported(np.result_type(*{part.dtype for part in parts}))
        pieces = [(index, part.ref) for index, part in enumerate(parts)]
        return Array.of(current().graph.assemble((len(parts),), pieces), dtype)
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    return concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)


@rule(np.hstack)
def hstack(arrays: Any) -> Any:
    parts = [np.atleast_1d(part) for part in _each(arrays)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@rule(np.vstack)
def vstack(arrays: Any) -> Any:
    return concatenate([part[(None,) * max(2 - part.ndim, 0)] for part in _each(arrays)])


@rule(np.column_stack)
def column_stack(arrays: Any) -> Any:
    parts = [np.atleast_1d(part) for part in _each(arrays)]
    return concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


def _bracketed(join: Callable[..., Any], _: Any, items: Any) -> Any:
    items = items if isinstance(items, tuple) else (items,)
    return join([np.r_[item] if isinstance(item, slice) else item for item in items])


BOUND[type(np.c_), "__getitem__"] = partial(_bracketed, column_stack)
BOUND[type(np.r_), "__getitem__"] = partial(
    _bracketed, lambda items: concatenate([np.atleast_1d(item) for item in _each(items)])
)
rule(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@rule(np.insert)
def insert(arr: Any, obj: int, values: Any, axis: int | None = None) -> Any:
    arr = np.ravel(operand(arr)) if axis is None else operand(arr)
    if np.ndim(values) or is_symbolic(obj):
        refuse("insert is native only for one value at a fixed position")
    if isinstance(arr, Selection) and arr.ndim == 1 and obj == 0:
        return np.append(astype(values, arr.dtype), arr)
    arr = array(arr)
    source = np.append(arr, astype(values, arr.dtype))
    return source[np.insert(np.arange(arr.size).reshape(arr.shape), plain(obj), arr.size, axis)]


@rule(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    if not is_symbolic(obj) and not isinstance(arr, Selection):
        return as_copy(np.delete, arr, obj, axis)
    arr = np.ravel(arr) if axis is None else arr
    axis = (axis or 0) % arr.ndim
    keep = Traced.call(np.ones, (arr.shape[axis], bool), {})
    keep[obj] = False
    return select(operand(arr), keep, axis)


def _repeated_places(repeats: Any, length: int) -> Any:
    if repeats.dtype is not INT:
        refuse("the repeats are not integers")
    flag(repeats < 0, "a number of repeats is negative")
    ends = np.cumsum(np.broadcast_to(np.maximum(repeats, 0), length))
    room = room_for(ends[-1])
    places = np.minimum(np.searchsorted(ends, np.arange(room), "right"), length - 1)
    return Selection(places, first_few(ends[-1], room), packed=True)


@rule(np.repeat, method=True)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = array(a)
    if is_symbolic(repeats) and axis is None:
        return np.ravel(a)[_repeated_places(array(repeats), a.size)]
    if is_symbolic(repeats) or np.ndim(repeats) or axis is not None:
        return as_copy(np.repeat, a, repeats, axis)
    return copy(np.broadcast_to(np.ravel(a)[:, None], (a.size, repeats))).reshape(-1)


rule(np.dstack)(lambda arrays: concatenate([np.atleast_3d(part) for part in _each(arrays)], 2))


@rule(np.block)
def block(arrays: Any) -> Any:
    if not isinstance(arrays[0], list):
        return concatenate([np.atleast_1d(part) for part in _each(arrays)], -1)
    if any(isinstance(part, list) for row in arrays for part in row):
        refuse("block is native only for a list of rows")
    rows = [concatenate([np.atleast_2d(part) for part in _each(row)], -1) for row in arrays]
    return concatenate(rows, -2)


@rule(np.pad)
def pad(a: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    a = array(a)
    if mode != "constant":
        return as_copy(np.pad, a, pad_width, {"edge": mode, "wrap": mode}[mode])
    places = np.pad(np.arange(a.size).reshape(a.shape), plain(pad_width), constant_values=a.size)
    return np.append(a, np.reshape(astype(constant_values, a.dtype), 1))[places]


@rule(np.meshgrid)
def meshgrid(x: Any, y: Any, *, indexing: str = "xy") -> Any:
    x, y = np.ravel(array(x)), np.ravel(array(y))
    grids = np.broadcast_arrays(*{"xy": (x, y[:, None]), "ij": (x[:, None], y)}[indexing])
    return tuple(map(copy, grids))
