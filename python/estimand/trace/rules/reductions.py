"""Sums, means, variances, extremes and running totals, over arrays, selections and non-NaNs."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from estimand.trace.dispatch import BOUND, is_symbolic, rule
from estimand.trace.graph import Ref
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype, emit, exact, retyped, supported, truth
from estimand.trace.values import BOOL, FLOAT, INT, Array, Selection, array, bounded, flag, operand

_IDENTITY = {"Sum": 0, "Product": 1, "Min": math.inf, "Max": -math.inf}


@dataclass(frozen=True)
class Sample:
    """What a reduction works on: values, the axes, and which of the values count."""

    values: Any
    axes: tuple[int, ...]
    mask: Any = None
    # Where a selection is reduced along its other axes, the result is selected like it.
    outer: Selection | None = None

    @classmethod
    def of(cls, a: Any, axis: Any, where: Any = True, skip_nan: bool = False) -> "Sample":
        values = a.content if isinstance(a, Selection) else array(a)
        axes = normalize_axis_tuple(range(values.ndim) if axis is None else axis, values.ndim)
        masks = [] if where is True else [array(where)]
        outer = a if isinstance(a, Selection) else None
        if outer is not None and masks:
            refuse("where= on a selection is not native")
        if outer is not None and outer.axis in axes:
            masks, outer = [outer.wide_mask], None
        if skip_nan and values.dtype.kind == "f":
            masks.append(values == values)
        mask = masks[0] & masks[1] if len(masks) > 1 else masks[0] if masks else None
        return cls(values, tuple(sorted(axes)), mask, outer)

    @property
    def length(self) -> int:
        return math.prod(self.values.shape[axis] for axis in self.axes)

    def count(self) -> Any:
        if self.mask is None:
            return self.length
        if self.mask.ndim == 1 == self.values.ndim:
            return np.sum(self.mask)
        return np.sum(np.broadcast_to(self.mask, self.values.shape), self.axes)

    def fold(self, name: str, values: Any = None) -> Any:
        """The engine's reduction, as floats, without the reduced axes."""
        values = self.values if values is None else values
        if self.mask is None:
            return fold(name, self.axes, values)
        if name == "Sum":
            return fold("SumWhere", self.axes, values, np.broadcast_to(self.mask, values.shape))
        return fold(name, self.axes, emit("Select", FLOAT, self.mask, values, _IDENTITY[name]))

    def spread_out(self, reduced: Any) -> Any:
        """A reduced array, to be broadcast against the values."""
        return np.expand_dims(reduced, self.axes) if np.ndim(reduced) else reduced

    def finish(self, reduced: Any, keepdims: bool = False, leading: int = 0) -> Any:
        if keepdims:
            reduced = np.expand_dims(reduced, tuple(axis + leading for axis in self.axes))
        if self.outer is None:
            return reduced
        gone = 0 if keepdims else sum(axis < self.outer.axis for axis in self.axes)
        return self.outer.holding(reduced, self.outer.axis - gone + leading)

    def require_some(self, provoke: Any) -> None:
        if self.mask is not None:
            flag(self.count() == 0, "there is nothing to reduce", provoke)


def fold(name: str, axes: tuple[int, ...], *operands: Any) -> Any:
    graph = current().graph
    refs = [array(x).ref for x in operands]
    factors = graph.factors.get(refs[0].node) if name == "Sum" else None
    if factors and refs[0] == Ref.whole(refs[0].node, factors[0].shape):
        name, refs = "Dot", list(factors)
    if name in ("Sum", "Dot") and all(array(x).dtype is BOOL for x in operands):
        return _count(axes, refs)
    return _reduce(name, axes, refs)


def _count(axes: tuple[int, ...], masks: list[Ref]) -> Any:
    """Where one or two masks hold. Every cell of a table follows from the counts of true ones."""
    for slot, mask in enumerate(masks):
        negated = current().graph.negated.get(mask.node)
        if negated and mask == Ref.whole(mask.node, negated.shape):
            before, after = masks[:slot], masks[slot + 1 :]
            length = math.prod(mask.shape[axis] for axis in axes)
            others = _count(axes, before + after) if before or after else length
            return emit("Subtract", FLOAT, others, _count(axes, [*before, negated, *after]))
    return _reduce("Sum" if len(masks) == 1 else "Dot", axes, masks)


def _reduce(name: str, axes: tuple[int, ...], refs: list[Ref]) -> Any:
    graph, shape = current().graph, refs[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    # The axis with the longest steps comes first, so that tiles follow the rows in memory.
    step = max((abs(refs[0].strides[axis]) for axis in axes), default=0)
    leading = 0
    while leading < len(kept) and abs(refs[0].strides[kept[leading]]) >= step:
        leading += 1
    order = [*kept[:leading], *axes, *kept[leading:]]
    node = graph.along(
        "Reduce", name, [ref.transposed(order) for ref in refs], leading, leading + len(axes)
    )
    return Array.of(Ref.whole(node, tuple(shape[axis] for axis in kept)), FLOAT)


def _total(sample: Sample, name: str, dtype: Any) -> Any:
    values = sample.values if dtype is None else array(astype(sample.values, dtype))
    result = sample.fold(name, values)
    if values.dtype.kind == "f":
        return result
    if name == "Sum":
        low, high = values.bounds
        bounded(result, min(low, 0) * sample.length, max(high, 0) * sample.length)
    if dtype is not None and supported(dtype) is BOOL:
        return truth(result)
    return exact(retyped(result + 0.0 if name == "Product" else result, INT))


def total(
    name: str,
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    sample = Sample.of(a, axis, where, skip_nan)
    return sample.finish(_total(sample, name, dtype), keepdims)


def mean(
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    if supported(dtype) is not FLOAT:
        refuse("a mean is native only in floats")
    sample = Sample.of(a, axis, where, skip_nan)
    return sample.finish(sample.fold("Sum") / sample.count(), keepdims)


def variance(
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    sample = Sample.of(a, axis, where, skip_nan)
    count = sample.count()
    if sample.mask is None:
        squares = sample.fold("Spread")
    else:
        squares = sample.fold(
            "Sum", (sample.values - sample.spread_out(sample.fold("Sum") / count)) ** 2
        )
    result = squares / np.maximum(count - ddof, 0)
    if skip_nan and sample.values.dtype.kind == "f":
        result = np.where(count > ddof, result, np.nan)[()]
    return sample.finish(result, keepdims)


def extreme(
    name: str,
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    sample = Sample.of(a, axis, skip_nan=skip_nan)
    ufunc, skipping = (np.minimum, np.fmin) if name == "Min" else (np.maximum, np.fmax)
    if initial is None:
        Sample.of(a, axis).require_some(lambda: (skipping if skip_nan else ufunc).reduce([]))
    result, dtype = sample.fold(name), supported(sample.values.dtype)
    if initial is not None:
        result = ufunc(result, astype(initial, dtype))
    elif skip_nan and dtype is FLOAT:
        result = np.where(sample.count() > 0, result, np.nan)[()]
    if dtype is not FLOAT:
        low, high = sample.values.bounds
        if sample.mask is not None:
            # Where nothing is selected the identity shows, which is no integer.
            ends = [low, high, *(() if initial is None else array(initial).bounds)]
            low, high = min(ends), max(ends)
            result = emit("Minimum", FLOAT, emit("Maximum", FLOAT, result, low), high)
        elif initial is not None:
            low, high = min(low, *array(initial).bounds), max(high, *array(initial).bounds)
        result = bounded(retyped(result, dtype), low, high)
    return sample.finish(result, keepdims)


def position_of(
    name: str, skip_nan: bool, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    """The first extreme. Unless NaN is skipped, it beats every number."""
    a = np.ravel(operand(a)) if axis is None and not keepdims else a
    sample = Sample.of(a, axis, skip_nan=skip_nan)
    (axis,), values = sample.axes, sample.values
    sample.require_some(None)
    along = (slice(None),) + (None,) * (values.ndim - 1 - axis)
    selected = isinstance(a, Selection) and a.axis == axis and not a.packed
    places = (np.cumsum(a.mask) - 1 if selected else np.arange(sample.length))[along]
    if sample.mask is not None:
        places = emit("Select", FLOAT, sample.mask, places, sample.length - 1)
    operands = values, sample.spread_out(sample.fold(name)), places
    first = fold("FirstAt", (axis,), *(np.broadcast_to(x, values.shape) for x in operands))
    return sample.finish(bounded(retyped(first, INT), 0, sample.length - 1), keepdims)


def running(name: str, skip_nan: bool, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = operand(a)
    a, axis = (np.ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    sample = Sample.of(a if dtype is None else astype(a, dtype), axis, skip_nan=skip_nan)
    values, dtype = sample.values, supported(sample.values.dtype)
    if sample.mask is not None:
        if name in ("Min", "Max") and dtype is not FLOAT:
            refuse("running extremes of selected integers are not native")
        values = emit("Select", dtype, sample.mask, values, _IDENTITY[name])
    graph = current().graph
    node = graph.along("Scan", name, [values.ref], axis, axis + 1)
    result = Array.of(Ref.whole(node, values.shape), dtype)
    if name in ("Min", "Max"):
        graph.inherit_bounds(node, [values.ref.node])
    elif dtype is not FLOAT:
        if name == "Sum":
            low, high = values.bounds
            bounded(result, min(low, 0) * sample.length, max(high, 0) * sample.length)
        result = exact(retyped(result if name == "Sum" else emit("Add", INT, result, 0), INT))
    return a.holding(result) if isinstance(a, Selection) else result


def deviation(skip_nan: bool, *args: Any, **options: Any) -> Any:
    return np.sqrt(variance(skip_nan, *args, **options))


# Each takes first whether to skip NaN.
REDUCTIONS: dict[str, Any] = {
    "sum": partial(total, "Sum"),
    "prod": partial(total, "Product"),
    "mean": mean,
    "var": variance,
    "std": deviation,
    "min": partial(extreme, "Min"),
    "max": partial(extreme, "Max"),
    "argmin": partial(position_of, "Min"),
    "argmax": partial(position_of, "Max"),
    "cumsum": partial(running, "Sum"),
    "cumprod": partial(running, "Product"),
}
for _name, _rule in REDUCTIONS.items():
    rule(getattr(np, _name), method=True)(partial(_rule, False))
    rule(getattr(np, "nan" + _name))(partial(_rule, True))

rule(np.amin)(np.min)
rule(np.amax)(np.max)


@rule(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(astype(a, bool, copy=False), axis, keepdims=keepdims)


@rule(np.any, method=True)
def any_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@rule(np.all, method=True)
def all_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(np.logical_not(a), axis, keepdims=keepdims) == 0


_FOLDS: dict[Any, tuple[Any, str | None]] = {
    np.add: (np.sum, "Sum"),
    np.multiply: (np.prod, "Product"),
    np.minimum: (np.min, "Min"),
    np.maximum: (np.max, "Max"),
    np.logical_and: (np.all, None),
    np.logical_or: (np.any, None),
}
BOUND[np.ufunc, "reduce"] = lambda ufunc, a, axis=0, **options: _FOLDS[ufunc][0](
    array(a) if isinstance(a, list) else a, axis, **options
)
BOUND[np.ufunc, "accumulate"] = lambda ufunc, a, axis=0: running(
    _FOLDS[ufunc][1] or refuse("this accumulation is not native"), False, a, axis
)


@rule(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = operand(a)
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@rule(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(False, a, axis, keepdims=keepdims)
    a, weights = (operand(x) for x in (a, weights))
    if weights.ndim != a.ndim:
        weights = weights[
            (None,) * (axis % a.ndim) + (slice(None),) + (None,) * (a.ndim - 1 - axis % a.ndim)
        ]
    elif not is_symbolic((a.shape, weights.shape)) and a.shape != weights.shape:
        refuse("the weights do not have the shape of the values")
    scale = np.sum(weights, axis, float, keepdims=keepdims)
    flag(scale == 0, "the weights sum to zero", lambda: np.average([1], weights=[0]))
    return np.sum(np.multiply(a, weights, dtype=float), axis, keepdims=keepdims) / scale


@rule(np.trace, method=True)
def trace(a: Any, offset: int = 0) -> Any:
    return np.sum(np.diagonal(a, offset), axis=-1)
