"""Sorting and quantiles."""

import math
import operator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from estimand.trace.dispatch import METHODS, is_symbolic, plain, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, emit, supported
from estimand.trace.rules.indexing import gather
from estimand.trace.rules.reductions import Sample
from estimand.trace.rules.selections import first_few, packed
from estimand.trace.values import INT, Array, Selection, Traced, array, bounded, flag, operand


def _ordered(op: str, values: Any, axis: int) -> Any:
    graph, ref = current().graph, array(values).ref
    node = graph.along(op, None, [ref], axis, axis + 1)
    if op == "Sort":
        graph.inherit_bounds(node, [ref.node])
    else:
        graph.bounds[node] = (0, ref.shape[axis] - 1)
    return Array.of(Ref.whole(node, ref.shape), supported(values.dtype) if op == "Sort" else INT)


def unselected_last(values: Any, mask: Any) -> Any:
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
    content = _ordered(op, unselected_last(a.content, a.wide_mask), axis)
    return Selection(content, first_few(a.count, len(a.mask)), axis, packed=True)


rule(np.sort)(partial(ordering, "Sort"))
rule(np.argsort, method=True)(partial(ordering, "ArgSort"))
METHODS["sort"] = lambda a, axis=-1, kind=None: operator.setitem(a, ..., np.sort(a, axis))


class _Partitioned(Traced):
    """Only the elements at `kth` have a definite place, so only they can be read."""

    def __init__(self, a: Any, kth: Any) -> None:
        self._sorted, self._kth = np.sort(array(a)), plain(array(kth))
        if self._sorted.ndim != 1 or np.any(np.abs(self._kth + 0.5) > len(self._sorted)):
            refuse("partition is native only within one dimension")

    def __getitem__(self, index: Any) -> Any:
        length = len(self._sorted)
        if not isinstance(index, int | np.integer) or index % length not in np.ravel(
            self._kth % length
        ):
            self._refuse()
        return self._sorted[index]

    def _refuse(self, *_: Any) -> NoReturn:
        refuse("partition is native only to read the elements at kth; sort gives the others")

    __getattr__ = _refuse


rule(np.partition)(_Partitioned)


@rule(np.lexsort)
def lexsort(keys: Any) -> Any:
    first, *others = map(operand, keys)
    if first.ndim != 1:
        refuse("lexsort is native only for one-dimensional keys")
    order = np.argsort(first, kind="stable")
    for key in others:
        order = order[np.argsort(key[order], kind="stable")]
    return order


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
    if method not in ("linear", "midpoint", *_NEAREST_RANK, *_PLOTTING_POSITIONS):
        refuse(f"method={method!r} is not native")
    q = astype(array(q), float) if is_symbolic(q) else np.asarray(plain(q))
    flag(~((q >= 0) & (q <= 1)), "a quantile is outside [0, 1]")
    values, n = sample.values, sample.count()
    if sample.mask is not None:
        if not middle:
            Sample.of(a, axis).require_some(None)
        values = unselected_last(values, sample.mask)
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
            rank = (n - 1) * q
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
