"""Sorting, quantiles, searching and counting."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from estimand.trace.dispatch import METHODS, is_symbolic, plain, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, emit, retyped, supported
from estimand.trace.rules.indexing import gather, put
from estimand.trace.rules.reductions import Sample
from estimand.trace.rules.selections import LONGEST, first_few, packed, select
from estimand.trace.values import INT, Array, Selection, array, bounded, flag, operand

# Up to this many edges, comparing with each is quicker than a binary search.
FEW_EDGES = 12


def _ordered(op: str, values: Any, axis: int) -> Any:
    graph, ref = current().graph, array(values).ref
    node = graph.along(op, None, [ref], axis, axis + 1)
    if op == "Sort":
        graph.inherit_bounds(node, [ref.node])
    else:
        graph.bounds[node] = (0, ref.shape[axis] - 1)
    return Array.of(Ref.whole(node, ref.shape), supported(values.dtype) if op == "Sort" else INT)


def _unselected_last(values: Any, mask: Any) -> Any:
    last = math.nan if values.dtype.kind == "f" else values.bounds[1]
    return emit("Select", supported(values.dtype), mask, values, last)


def ordering(op: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = operand(a)
    a, axis = (np.ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if not isinstance(a, Selection):
        return _ordered(op, a, axis)
    if axis != a.axis:
        return a.holding(_ordered(op, a.content, axis))
    a = packed(a) if op == "ArgSort" else a
    content = _ordered(op, _unselected_last(a.content, a.wide_mask), axis)
    return Selection(content, first_few(a.count, len(a.mask)), axis, packed=True)


rule(np.sort)(partial(ordering, "Sort"))
rule(np.argsort, method=True)(partial(ordering, "ArgSort"))
METHODS["sort"] = lambda a, axis=-1, kind=None: operator.setitem(a, ..., np.sort(a, axis))


def _interpolate(low: Any, high: Any, share: Any) -> Any:
    """From the nearer end, as NumPy does."""
    gap = high - low
    if not is_symbolic(share):
        return high - gap * (1 - share) if share >= 0.5 else low + gap * share
    return np.where(share >= 0.5, high - gap * (1 - share), low + gap * share)[()]


# Hyndman and Fan's (1996) continuous definitions, by their (alpha, beta).
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1), "hazen": (0.5, 0.5), "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3), "normal_unbiased": (3 / 8, 3 / 8),
}  # fmt: skip
_NEAREST_RANK = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
}


def quantile(
    skip_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    middle: bool = False,
) -> Any:
    sample = Sample.of(a, axis, skip_nan=skip_nan)
    if sample.values.dtype.kind == "b" and not middle:
        refuse("quantiles of booleans are not native")
    q = q if is_symbolic(q) else np.asarray(plain(q))
    flag(~((q >= 0) & (q <= 1)), "a quantile is outside [0, 1]")
    values, n = sample.values, sample.count()
    if sample.mask is not None:
        if not middle:
            Sample.of(a, axis).require_some(None)
        values = _unselected_last(values, sample.mask)
    if len(sample.axes) > 1:
        values = np.moveaxis(values, sample.axes, range(-len(sample.axes), 0))
        values = values.reshape(*values.shape[: -len(sample.axes)], -1)
    along = sample.axes[0] if len(sample.axes) == 1 else values.ndim - 1
    ordered = _ordered("Sort", np.atleast_1d(values), max(along, 0))

    def at(rank: Any) -> Any:
        rank = np.clip(rank, 0, np.maximum(n - 1, 0))
        if not is_symbolic(rank):
            return ordered[(slice(None),) * along + (int(rank),)]
        index = bounded(emit("Copy", INT, rank), 0, sample.length - 1)
        if not index.ndim:
            return gather(ordered, index, along)
        return np.squeeze(np.take_along_axis(ordered, np.expand_dims(index, along), along), along)

    def one(q: Any) -> Any:
        if middle:
            if not is_symbolic(n) and n % 2:
                return astype(at(n // 2), float)
            return np.add(at((n - 1) // 2), at(n // 2), dtype=float) / 2
        if method in _NEAREST_RANK:
            return at(_NEAREST_RANK[method](n, q))
        if method in _PLOTTING_POSITIONS:
            alpha, beta = _PLOTTING_POSITIONS[method]
            rank = n * q + (alpha + q * (1 - alpha - beta)) - 1
        else:
            rank = (
                (n - 1) * q
                if method in ("linear", "midpoint")
                else refuse(f"method={method!r} is not native")
            )
        below = np.floor(rank)
        share = 0.5 * (rank != below) if method == "midpoint" else rank - below
        return _interpolate(at(below), at(below + 1), share)

    result = np.stack([one(each) for each in q]) if q.ndim else one(q[()])
    if result.dtype.kind == "f":
        # NaN sorts last, so it shows there if anywhere.
        spoiled = np.isnan(at(n - 1)) if sample.mask is None else np.isnan(at(n - 1)) | (n == 0)
        result = np.where(spoiled, np.nan, result)[()]
    elif sample.mask is not None:
        sample.require_some(None)
    return sample.finish(result, keepdims, leading=q.ndim)


for _nan, _skip in [("", False), ("nan", True)]:
    rule(getattr(np, _nan + "quantile"))(partial(quantile, _skip))
    rule(getattr(np, _nan + "percentile"))(
        lambda a, q, *args, _skip=_skip, **options: quantile(
            _skip, a, np.true_divide(array(q), 100), *args, **options
        )
    )
    rule(getattr(np, _nan + "median"))(
        lambda a, axis=None, *, keepdims=False, _skip=_skip: quantile(
            _skip, a, 0.5, axis, keepdims=keepdims, middle=True
        )
    )


@rule(np.searchsorted, method=True)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if isinstance(v, Selection):
        return v.holding(searchsorted(a, v.content, side))
    if isinstance(a, Selection):
        tight = packed(a)
        return np.minimum(
            searchsorted(_unselected_last(tight.content, tight.mask), v, side), a.count
        )
    a, v = array(a), array(v)
    length = len(a)
    if a.ndim != 1 or side not in ("left", "right"):
        refuse("searchsorted needs a one-dimensional array and a side")

    def precedes(x: Any, y: Any) -> Any:
        return (x < y) | ((y != y) & (x == x))

    def goes_after(edge: Any) -> Any:
        return precedes(edge, v) if side == "left" else ~precedes(v, edge)

    is_sorted = (
        a.symbolic and current().graph.nodes[a.ref.node][0] == "Sort" and a.ref.strides[0] > 0
    )
    if length > 1 and not is_sorted:
        flag(precedes(a[1:], a[:-1]), "searchsorted is given an array that is not sorted")
    if length <= FEW_EDGES:
        return sum(astype(goes_after(edge), int) for edge in a)
    base = np.zeros(v.shape)
    while length > 1:
        half = length // 2
        base = np.where(goes_after(gather(a, base + half, 0)), base + half, base)
        length -= half
    return bounded(retyped(base + goes_after(gather(a, base, 0)), INT), 0, len(a))


@rule(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")


def _counts(index: Any, weights: Any, room: int) -> Any:
    counts = put(array(np.zeros(room)), index, 1.0 if weights is None else weights, 0, add=True)
    if weights is not None:
        return counts
    return bounded(retyped(counts, INT), 0, getattr(index, "content", index).size)


@rule(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = operand(x)
    low, high = getattr(x, "content", x).bounds or (-1, math.inf)
    if x.dtype.kind == "f" or x.ndim != 1 or high >= LONGEST:
        refuse("bincount is native only for integers with a small upper bound")
    if weights is not None and not isinstance(x, Selection) and np.shape(weights) != x.shape:
        refuse("the weights do not have the shape of the values")
    if low < 0:
        flag(x < 0, "bincount is given a negative number")
    room = max(int(high) + 1, minlength)
    counts = _counts(x, weights, room)
    if room == minlength or not x.symbolic:
        return counts
    length = np.maximum(np.max(astype(x, int), initial=-1) + 1, minlength)
    return Selection(counts, first_few(length, room), packed=True)


@rule(np.histogram)
def histogram(a: Any, bins: Any, *, weights: Any = None) -> Any:
    if not np.ndim(bins):
        refuse("histogram is native only with its edges given")
    a, edges = np.ravel(a), array(bins)
    index = searchsorted(edges, a, "right") - 1 - (a == edges[-1])
    return _counts(index, None if weights is None else np.ravel(weights), len(edges) - 1), edges


@rule(np.unique)
def unique(ar: Any, *, return_counts: bool = False) -> Any:
    ordered = np.sort(operand(ar), axis=None)
    values = getattr(ordered, "content", ordered)
    differs = (
        (values[1:] != values[:-1]) & (values[:-1] == values[:-1])
        if len(values) > 1
        else np.zeros(0, bool)
    )
    first = np.concatenate([[True], differs])
    if isinstance(ordered, Selection):
        first &= ordered.mask
    distinct = select(values, array(first))
    if not return_counts:
        return distinct
    group = np.cumsum(first) - 1
    counts = _counts(
        ordered.holding(group) if isinstance(ordered, Selection) else group, None, len(values)
    )
    return distinct, Selection(counts, first_few(distinct.count, len(values)), packed=True)


@rule(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = array(astype(xp, float)), array(astype(fp, float))
    flag(~np.isfinite(xp) | ~np.isfinite(fp), "interp is given points that are not finite")
    low = np.clip(searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    slope = (fp[low + 1] - fp[low]) / (xp[low + 1] - xp[low])
    inside = np.where(x == xp[-1], fp[-1], slope * (x - xp[low]) + fp[low])
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    result = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return result if result.ndim else result[()]
