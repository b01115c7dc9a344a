"""Searching sorted arrays, and counting values."""

import math
import operator
from typing import Any

import numpy as np

from estimand.trace.dispatch import rule
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, retyped
from estimand.trace.rules.indexing import gather, put
from estimand.trace.rules.order import unselected_last
from estimand.trace.rules.selections import LONGEST, first_few, packed, select
from estimand.trace.values import INT, Selection, array, bounded, flag, operand

# Up to this many edges or bins, comparing with each is quicker than reading or writing at an index.
FEW_EDGES, FEW_BINS = 48, 10


@rule(np.searchsorted, method=True)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if isinstance(v, Selection):
        return v.holding(searchsorted(a, v.content, side))
    if isinstance(a, Selection):
        tight = packed(a)
        return np.minimum(
            searchsorted(unselected_last(tight.content, tight.mask), v, side), a.count
        )
    a, v = array(a), array(v)
    length = len(a)
    if a.ndim != 1 or side not in ("left", "right"):
        refuse("searchsorted needs a one-dimensional array and a side")

    op, _, dims, _ = current().graph.nodes[a.ref.node]
    is_sorted = op == "Sort" and dims[0] == dims[2] == 1 and a.ref.strides[0] > 0
    if length > 1 and not is_sorted:
        unsorted = (a[1:] < a[:-1]) | (np.isnan(a[:-1]) & ~np.isnan(a[1:]))
        flag(unsorted, "searchsorted is given an array that is not sorted")
    precedes = np.less if side == "left" else np.less_equal
    if length <= FEW_EDGES:
        place = np.sum(precedes(a, v[..., None]), axis=-1)
    else:
        # Each step reads a later part of the array, so that the index needs no shifting.
        base = np.zeros(v.shape)
        while length > 1:
            half = length // 2
            base, length = precedes(gather(a[half:], base, 0), v) * half + base, length - half
        place = bounded(retyped(base + precedes(gather(a, base, 0), v), INT), 0, len(a))
    if v.dtype.kind != "f" or v.ref.node in current().graph.bounds:
        return place
    # NaN comes after every number.
    return np.where(np.isnan(v), np.sum(~np.isnan(a)) if side == "left" else len(a), place)[()]


@rule(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")


def _counts(index: Any, weights: Any, room: int) -> Any:
    if weights is None and room <= FEW_BINS and not isinstance(index, Selection):
        return np.sum(np.arange(room)[:, None] == index, axis=1)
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
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = np.ravel(operand(a))
    if np.ndim(bins):
        edges = array(bins).copy()
    else:
        low, high = (np.min(a), np.max(a)) if range is None else range
        flag(np.logical_not(np.isfinite(high - low) & (low < high)), "a histogram has no range")
        edges = array(
            np.linspace(astype(low, float), astype(high, float), operator.index(bins) + 1)
        )
    index = searchsorted(edges, a, "right") - 1 - (a == edges[-1])
    counts = _counts(index, None if weights is None else np.ravel(weights), len(edges) - 1)
    if weights is not None:
        counts = astype(counts, operand(weights).dtype)
    return (counts / np.diff(edges) / np.sum(counts) if density else counts), edges


@rule(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    ar = operand(ar)
    ordered = np.sort(ar, axis=None)
    values = getattr(ordered, "content", ordered)
    first = np.ones(1, bool)
    if len(values) > 1:
        first = np.append(first, (values[1:] != values[:-1]) & (values[:-1] == values[:-1]))
    if isinstance(ordered, Selection):
        first = first & ordered.mask
    results = [distinct := select(values, array(first))]
    if return_index:
        order = np.argsort(ar, axis=None, kind="stable")
        results.append(select(getattr(order, "content", order), array(first)))
    if return_inverse:
        results.append(searchsorted(distinct, ar))
    if return_counts:
        group = np.cumsum(first) - 1
        group = ordered.holding(group) if isinstance(ordered, Selection) else group
        mask = first_few(distinct.count, len(values))
        results.append(Selection(_counts(group, None, len(values)), mask, packed=True))
    return tuple(results) if len(results) > 1 else distinct


@rule(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x = operand(x)
    xp, fp = array(astype(xp, float)), array(astype(fp, float))
    flag(~np.isfinite(xp) | ~np.isfinite(fp), "interp is given points that are not finite")
    low = np.clip(searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    slope = (fp[low + 1] - fp[low]) / (xp[low + 1] - xp[low])
    inside = np.where(x == xp[-1], fp[-1], slope * (x - xp[low]) + fp[low])
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    result = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return result if result.ndim else result[()]


@rule(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = operand(np.unique(operand(ar1)))
    return select(values, ~np.isin(values, ar2))
