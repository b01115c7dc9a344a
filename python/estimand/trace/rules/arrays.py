"""Making arrays, and their views and copies."""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from estimand.trace.buffer import window
from estimand.trace.dispatch import (
    ATTRIBUTES,
    METHODS,
    call,
    is_symbolic,
    plain,
    rule,
    view_like,
)
from estimand.trace.graph import positions
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, note_doubtful_dtype
from estimand.trace.rules.selections import select, with_length
from estimand.trace.values import (
    ARRAY,
    SCALAR,
    Array,
    Selection,
    Traced,
    array,
    operand,
    python_scalar,
)


def as_view(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    """Lets NumPy make its view of blank memory, and takes the same view of `x`."""
    x = array(x)
    if is_symbolic((args, options)):
        refuse("the shape of a view depends on the data")
    memory = np.empty(x.buffer.size, bool)
    result = function(window(memory, x.offset, x.shape, x.strides), *plain(args), **plain(options))
    if isinstance(result, np.ndarray):
        return view_like(x, memory, result)
    return type(result)(view_like(x, memory, part) for part in result)


def as_copy(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    """Lets NumPy move the elements' positions, and takes the elements from there."""
    x = array(x)
    if is_symbolic((args, options)):
        refuse("where the elements go depends on the data")
    ref = x.ref
    moved = np.asarray(function(positions(ref), *plain(args), **plain(options)))
    if moved.size == 0:
        return np.zeros(moved.shape, x.dtype)
    return Array.of(current().graph.take(ref.node, moved), x.dtype)


_VIEWS: list[Any] = [
    np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze, np.atleast_2d, np.broadcast_to,
    np.diagonal, np.flipud, np.fliplr, np.split, np.array_split, np.hsplit, np.vsplit,
    np.atleast_3d, sliding_window_view,
]  # fmt: skip
for _view in _VIEWS:
    rule(_view, method=hasattr(np.ndarray, _view.__name__))(partial(as_view, _view))

_COPIES: list[Any] = [np.tile, np.roll, np.resize]
for _copy in _COPIES:
    rule(_copy)(partial(as_copy, _copy))


@rule(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    if is_symbolic(condition):
        return select(np.ravel(a) if axis is None else a, condition != 0, axis or 0)
    return as_copy(lambda where: np.compress(plain(condition), where, axis), a)


def lend(x: Selection, view: Selection) -> Selection:
    x.lent = view.lent = True
    return view


@rule(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    if type(a) is Array and a.kind is SCALAR:
        return a
    if type(a) is Array and axes is None:
        return a.viewed(a.offset, a.shape[::-1], a.strides[::-1])
    if not isinstance(a, Selection):
        return as_view(np.transpose, a, axes)
    order = range(a.ndim)[::-1] if axes is None else [axis % a.ndim for axis in axes]
    return lend(a, a.holding(np.transpose(a.content, order), list(order).index(a.axis)))


def _spread(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments or None


METHODS["transpose"] = lambda a, *axes: transpose(a, _spread(axes))
rule(np.matrix_transpose)(lambda x: np.swapaxes(x, -1, -2))
ATTRIBUTES.update(T=transpose, mT=lambda a: np.swapaxes(a, -1, -2), real=lambda a: a)


@rule(np.reshape)
def reshape(a: Any, shape: Any, order: Any = "C") -> Any:
    if isinstance(a, Selection):
        length, *rest = shape if isinstance(shape, tuple | list) else (shape,)
        same = length.ref == a.count.ref if is_symbolic(length) else length == -1
        if a.axis or not same or prod(rest) != prod(a.content.shape[1:]):
            refuse("reshaping would mix the rows of a selection")
        return lend(a, a.holding(np.reshape(a.content, (-1, *rest))))
    if order not in "CF":
        refuse(f"order={order!r} is not native")
    a = array(a)
    if order == "C" and sum(dim > 1 for dim in a.shape) <= 1:
        return as_view(np.reshape, a, shape)
    # Whether NumPy makes a view depends on an order in memory, which is not followed here.
    result = (
        as_view(np.reshape, copy(a), shape)
        if order == "C"
        else as_copy(np.reshape, a, shape, order)
    )
    if isinstance(result, Array):
        result.buffer.may_alias(a.buffer)
    return result


METHODS["reshape"] = lambda a, *shape, order="C": reshape(a, _spread(shape), order)


@rule(np.ravel, method=True)
def ravel(a: Any, order: Any = "C") -> Any:
    if isinstance(a, Selection):
        if a.ndim == 1:
            return a
        mask = np.broadcast_to(a.wide_mask, a.content.shape)
        return lend(a, Selection(copy(np.ravel(a.content, order)), array(np.ravel(mask, order))))
    a = array(a)
    has_gaps = a.ndim == 1 and a.size > 1 and a.strides != (1,)
    return reshape(copy(a) if has_gaps else a, -1, order)


METHODS["flatten"] = lambda a, order="C": copy(ravel(a, order))


@rule(np.atleast_1d)
def atleast_1d(a: Any) -> Any:
    return asarray(a) if np.ndim(a) else reshape(a, 1)


@rule(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    return m[::-1] if isinstance(m, Selection) and m.ndim == 1 else as_view(np.flip, m, axis)


def copy(a: Any) -> Any:
    if isinstance(a, Selection):
        return a.holding(a.content.copy())
    a = array(a)
    if not a.symbolic:
        return Array.known(np.array(a.plain()))
    return Array.of(current().graph.copy(a.ref), a.dtype, a.kind)


METHODS["copy"] = copy
rule(np.copy)(lambda a: make_array(a))


@rule(np.array)
def make_array(value: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    if isinstance(value, list | tuple):
        result = np.stack([operand(item) for item in value])
        if dtype is None:
            note_doubtful_dtype(value)
    elif isinstance(value, Selection) or (value.kind is ARRAY and not copy):
        result = value.copy() if copy else value
    else:
        result = Array.of(value.ref, value.dtype, ARRAY)
    result = result if dtype is None else astype(result, dtype, copy=False)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@rule(np.asarray, np.asanyarray, np.ascontiguousarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    return make_array(a, dtype, copy=None)


@rule(np.fromiter, always=True)
def fromiter(items: Any, dtype: Any) -> Any:
    return Traced.call(np.array, (list(items), dtype), {})


def _scalar_of(dtype: Any, value: Any) -> Any:
    result = astype(asarray(value), dtype)
    return result if result.ndim else result[()]


for _type in (np.float64, np.int64, np.bool_):
    rule(_type)(partial(_scalar_of, _type))


@rule(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = array(fill_value if dtype is None else astype(fill_value, dtype))
    result = with_length(shape, lambda shape: copy(np.broadcast_to(value, shape)), uniform=True)
    if dtype is None:
        note_doubtful_dtype([fill_value])
    return result


@rule(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a = asarray(a) if is_symbolic(a) else array(a)
    dtype = dtype or a.dtype
    if isinstance(a, Selection) and shape is None:
        return a.holding(full(a.content.shape, fill_value, dtype))
    shape = a.shape if shape is None else shape
    if is_symbolic((shape, fill_value)):
        return full(shape, fill_value, dtype) if shape != () else asarray(astype(fill_value, dtype))
    return np.full(shape, fill_value, dtype)


def _filled(value: int, shape: Any, dtype: Any = float) -> Any:
    return full(shape, value, dtype)


def _filled_like(value: int, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, value, dtype, shape=shape)


for _name, _value in {"zeros": 0, "ones": 1}.items():
    rule(getattr(np, _name))(partial(_filled, _value))
    rule(getattr(np, _name + "_like"))(partial(_filled_like, _value))
# Whatever the memory happened to hold must not shape the graph.
rule(np.empty, always=True)(lambda shape, dtype=float: call(np.zeros, (shape, dtype), {}))
rule(np.empty_like, always=True)(lambda *args, **options: call(np.zeros_like, args, options))


@rule(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = array(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    matrix = Array.known(np.zeros((len(v) + abs(k),) * 2, v.dtype))
    places = np.arange(len(v))
    matrix[places + max(-k, 0), places + max(k, 0)] = v
    return matrix


@rule(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _triangle(function: Any, m: Any, k: int = 0) -> Any:
    return np.where(function(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


rule(np.triu)(partial(_triangle, np.triu))
rule(np.tril)(partial(_triangle, np.tril))
rule(np.shape)(lambda a: asarray(a).shape)
rule(np.ndim)(lambda a: a.ndim if isinstance(a, Traced) else asarray(a).ndim)
rule(np.size)(lambda a, axis=None: asarray(a).size if axis is None else asarray(a).shape[axis])
rule(np.isscalar)(lambda element: isinstance(element, Array) and element.kind is not ARRAY)
METHODS["fill"] = lambda a, value: operator.setitem(a, ..., value)
METHODS["item"] = lambda a: python_scalar(np.reshape(a, ()))
METHODS["tolist"] = lambda a: [row.tolist() for row in a] if a.ndim else python_scalar(a)


@rule(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> Any:
    shape = np.broadcast_shapes(*(array(x).shape for x in arrays))
    return tuple(np.broadcast_to(array(x), shape) for x in arrays)
