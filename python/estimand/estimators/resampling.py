"""The bootstrap, the jackknife and permutation tests, for any statistic.

Resamples are made and used a few at a time, so that memory does not grow with their number.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from estimand.estimate import Estimate, alpha_of, checked_level
from estimand.estimators.arrays import numbers, require
from estimand.estimators.fit import Fit
from estimand.estimators.rows import RowFunction, columns_of
from estimand.grid import count_of
from estimand.trace.dispatch import is_symbolic, plain
from estimand.trace.iterate import is_tracing
from estimand.trace.path import refuse

METHODS = ("bca", "percentile", "basic", "studentized")
ALTERNATIVES = ("two-sided", "less", "greater")
# The row indices that are held at once.
_CHUNK = 1 << 18
# With more rows than this, BCa's acceleration leaves out groups of rows rather than each in turn.
_EXACT_ACCELERATION, _GROUPS = 1000, 200
# Statistics that are equal in exact arithmetic may differ by this share after rounding.
_TIE = 1e-12
# They take `axis`, which is quicker than tracing them.
_ALONG_AXIS = (np.mean, np.median, np.std, np.var, np.sum, np.min, np.max)


class _Statistic:
    """A statistic, for many resamples at once."""

    def __init__(self, function: Any, columns: Sequence[Any]) -> None:
        if is_symbolic([column.shape for column in columns]):
            refuse("resampling a selection, whose length depends on the data, is not native")
        self.function, self.columns = function, columns
        self._rows: dict[Any, RowFunction] = {}

    def observed(self) -> Any:
        result = self.function(*(column.copy() for column in self.columns))
        return numbers(result.value if isinstance(result, Estimate) else result)[()]

    def of(self, samples: Sequence[Any]) -> Any:
        if (
            len(samples) == 1
            and samples[0].ndim == 2
            and any(plain(self.function) is known for known in _ALONG_AXIS)
        ):
            return numbers(self.function(samples[0], axis=1))
        shapes = tuple(sample.shape[1:] for sample in samples)
        if shapes not in self._rows:
            self._rows[shapes] = RowFunction(self.function, samples, None)
        return self._rows[shapes].on(samples).each()[0]

    def at_rows(self, picks: Iterable[Any]) -> Any:
        return _joined(
            [self.of([np.take(column, rows, axis=0) for column in self.columns]) for rows in picks]
        )


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _chunks(total: int, width: int) -> Iterator[range]:
    step = max(1, _CHUNK // width)
    return (range(start, min(start + step, total)) for start in range(0, total, step))


def _leaving_out(n: int, size: int, count: int) -> Iterator[Any]:
    """The rows that remain when each of `count` runs of `size` rows is left out."""
    kept = np.arange(n - size)
    return (kept + size * (kept >= size * np.array(chunk)[:, None]) for chunk in _chunks(count, n))


def _generator(rng: Any) -> Any:
    return (
        rng
        if isinstance(rng, np.random.Generator)
        else np.random.default_rng(rng)
        if not is_tracing()
        else refuse("resampling is native only with the estimator's own rng")
    )


def _covariance(values: Any) -> Any:
    if values.ndim > 2:
        raise ValueError(
            f"the statistic must be a number or a vector, but has shape {values.shape[1:]}"
        )
    return (
        np.var(values, ddof=1).reshape(1, 1)
        if values.ndim == 1
        else np.atleast_2d(np.cov(values, rowvar=False))
    )


def jackknife(statistic: Callable[..., Any], data: Any, *, level: float | None = None) -> Fit:
    """The statistic with its jackknife SE and a t interval. `.bias` is Quenouille's estimate.

    A tuple of arrays gives `statistic(x, y, ...)`, with each row left out of all of them.
    """
    each = _Statistic(statistic, columns_of(data))
    n = len(each.columns[0])
    require(n > 1, "the jackknife needs at least two rows")
    value, others = each.observed(), each.at_rows(_leaving_out(n, 1, n))
    require(np.isfinite(others), "the statistic is not finite with some row left out")
    fit = Fit(
        value, _covariance(others) * ((n - 1) ** 2 / n), title="Jackknife", level=level, df=n - 1
    )
    fit.bias = (n - 1) * (np.mean(others, axis=0) - value)
    return fit


def bootstrap(
    statistic: Callable[..., Any],
    data: Any,
    *,
    rng: Any,
    resamples: int = 999,
    method: str = "bca",
    level: float | None = None,
) -> Fit:
    """The statistic with its bootstrap SE and interval (Davison and Hinkley 1997).

    Args:
        statistic: a function of the data. A tuple of arrays gives `statistic(x, y, ...)`, with
            their rows resampled together.
        rng: a generator or a seed.
        method: "bca", "percentile", "basic" or "studentized". The last uses the SE of a statistic
            that returns an `Estimate`, and otherwise a jackknife within each resample.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, but is {method!r}")
    resamples, rng, tail = (
        count_of(resamples, "resamples", 2),
        _generator(rng),
        alpha_of(checked_level(level)) / 2,
    )
    columns = columns_of(data)
    each = _Statistic(_with_se(statistic) if method == "studentized" else statistic, columns)
    n = len(columns[0])
    value = each.observed()
    values = each.at_rows(rng.integers(0, n, (len(chunk), n)) for chunk in _chunks(resamples, n))
    require(
        np.isfinite(np.sum(values) + np.sum(value)),
        "the statistic is not finite for the data, or for some resample",
    )
    if method == "studentized":
        (value, se), values, errors = value, values[:, 0], values[:, 1]
        pivots = np.where(
            values == value, 0.0, (values - value) / np.where(errors > 0, errors, 1e-300)
        )
        high, low = np.quantile(pivots, [tail, 1 - tail], axis=0)
        lower, upper = value - low * se, value - high * se
    elif method == "bca":
        lower, upper = _bca(each, rng, value, values, tail)
    else:
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0)
        lower, upper = (
            (2 * value - upper, 2 * value - lower) if method == "basic" else (lower, upper)
        )
    fit = Fit(
        value,
        _covariance(values),
        title=f"Bootstrap, {method}, {resamples:,} resamples",
        level=level,
        lower=lower,
        upper=upper,
    )
    fit.bias = np.mean(values, axis=0) - value
    return fit


def _with_se(statistic: Callable[..., Any]) -> Callable[..., Any]:
    def value_and_se(*columns: Any) -> Any:
        result = statistic(*columns)
        if not isinstance(result, Estimate) or result.se is None:
            result = jackknife(statistic, columns)
        return np.stack([result.value, result.se])

    return value_and_se


def _bca(each: _Statistic, rng: Any, value: Any, values: Any, tail: float) -> list[Any]:
    """Efron (1987)."""
    n, count = len(each.columns[0]), len(values)
    slack = _TIE * np.abs(value)
    below = (np.sum(values < value - slack, axis=0) + np.sum(values <= value + slack, axis=0)) / (
        2 * count
    )
    require(
        (below > 0) & (below < 1),
        "BCa is undefined, since every resample falls on one side of the estimate",
    )
    picks = _leaving_out(n, 1, n)
    if n > _EXACT_ACCELERATION:
        order = rng.permutation(n)
        picks = (order[rows] for rows in _leaving_out(n, n // _GROUPS, _GROUPS))
    others = each.at_rows(picks) if n > 1 else values[:1]
    require(np.isfinite(np.sum(others)), "the statistic is not finite with some row left out")
    influence = np.mean(others, axis=0) - others
    squares = np.sum(influence**2, axis=0)
    is_flat = squares <= len(others) * slack**2
    acceleration = np.sum(influence**3, axis=0) / (6 * np.where(is_flat, np.inf, squares**1.5))
    bias, ends = special.ndtri(below), []
    for z in (special.ndtri(tail), -special.ndtri(tail)):
        shrink = 1 - acceleration * (bias + z)
        share = special.ndtr(bias + (bias + z) / np.where(shrink > 0, shrink, 1e-300))
        if np.ndim(value):
            ends.append(
                np.stack(
                    [np.quantile(values[:, index], share[index]) for index in range(len(value))]
                )
            )
        else:
            ends.append(np.quantile(values, share))
    return ends


def permutation_test(
    statistic: Callable[..., Any],
    data: Any,
    *,
    rng: Any = None,
    resamples: int = 999,
    alternative: str = "two-sided",
    kind: str = "groups",
) -> Estimate:
    """The statistic, with the p-value of a permutation test.

    It is exact where there are at most `resamples` arrangements. Otherwise that many are drawn,
    and the observed one is counted too, so the p-value is never 0.

    Args:
        data: a tuple of samples, which the statistic gets in order.
        kind: "groups" deals the pooled values out again; "pairings" shuffles the rows of the last
            sample against the others; "signs" flips the signs of one sample of differences.
        alternative: "two-sided" (twice the smaller tail), "less" or "greater".
    """
    if alternative not in ALTERNATIVES:
        raise ValueError(f"alternative must be one of {ALTERNATIVES}, but is {alternative!r}")
    samples = [
        columns_of(sample)[0]
        for sample in (data if isinstance(data, tuple | list) and np.ndim(data[0]) else (data,))
    ]
    if kind not in ("groups", "pairings", "signs") or (len(samples) == 1) != (kind == "signs"):
        raise ValueError(
            "kind must be 'groups' or 'pairings' for several samples, or 'signs' for one, but is "
            f"{kind!r} for {len(samples)}"
        )
    each, resamples = (
        _Statistic(statistic, columns_of(tuple(samples)) if kind == "pairings" else samples),
        count_of(resamples, "resamples"),
    )
    sizes = [len(sample) for sample in samples]
    n = sum(sizes) if kind == "groups" else sizes[0]
    listed = _arrangements(kind, sizes, resamples)
    if listed is None and rng is None:
        raise ValueError(
            f"there are over {resamples:,} arrangements, so the test needs rng= to draw some"
        )
    rng = _generator(rng) if listed is None else None
    pooled, parts = np.concatenate(samples) if kind == "groups" else samples[-1], []
    for chunk in _chunks(resamples if listed is None else len(listed), n):
        if listed is not None:
            moves = listed[chunk.start : chunk.stop]
        elif kind == "signs":
            moves = 2 * rng.integers(0, 2, (len(chunk), n)) - 1
        else:
            moves = rng.permuted(np.broadcast_to(np.arange(n), (len(chunk), n)), axis=1)
        if kind == "signs":
            parts.append(each.of([moves.reshape(-1, n, *[1] * (pooled.ndim - 1)) * pooled]))
        elif kind == "groups":
            ends = np.cumsum([0, *sizes]).tolist()
            parts.append(
                each.of(
                    [
                        np.take(pooled, moves[:, start:stop], axis=0)
                        for start, stop in itertools.pairwise(ends)
                    ]
                )
            )
        else:
            fixed = [
                np.broadcast_to(sample, (len(chunk), *sample.shape)) for sample in samples[:-1]
            ]
            parts.append(each.of([*fixed, np.take(pooled, moves, axis=0)]))
    value, values = each.observed(), _joined(parts)
    require(
        ~np.isnan(value) & ~np.any(np.isnan(values), axis=0),
        "the statistic is NaN for the data, or for some arrangement",
    )
    slack, extra = (
        _TIE * np.max(np.abs(np.nan_to_num(values, posinf=0.0, neginf=0.0)), axis=0),
        int(listed is None),
    )
    less, greater = (
        (np.sum(side, axis=0) + extra) / (len(values) + extra)
        for side in (values <= value + slack, values >= value - slack)
    )
    pvalue = {
        "less": less,
        "greater": greater,
        "two-sided": np.minimum(2 * np.minimum(less, greater), 1.0),
    }
    return Estimate(value, pvalue=pvalue[alternative])


def _arrangements(kind: str, sizes: list[int], most: int) -> Any:
    """All of them, one to a row, or None if there are more than `most`."""
    n = sum(sizes) if kind == "groups" else sizes[0]
    logs = {
        "signs": n * math.log(2),
        "pairings": math.lgamma(n + 1),
        "groups": math.lgamma(n + 1) - sum(math.lgamma(size + 1) for size in sizes),
    }
    if logs[kind] > math.log(most + 0.5):
        return None
    if kind != "groups":
        return np.array(
            list(
                itertools.product((1, -1), repeat=n)
                if kind == "signs"
                else itertools.permutations(range(n))
            )
        )
    orders: list[tuple[int, ...]] = [()]
    for size in sizes:
        orders = [
            (*order, *group)
            for order in orders
            for group in itertools.combinations(sorted(set(range(n)) - set(order)), size)
        ]
    return np.array(orders)
