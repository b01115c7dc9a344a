"""The tests of `scipy.stats` that rest on ranks and order statistics."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import StandIn, is_symbolic, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype, either
from estimand.trace.rules.indexing import put
from estimand.trace.rules.statistics import (
    Outcome,
    one_dimensional,
    p_value,
    pearsonr,
    sample_of,
    tested,
)
from estimand.trace.values import INT, Selection, Traced, array, flag, operand

# Up to this many values, comparing every pair is quicker than sorting.
FEW_VALUES = 24


def _by_tie_bounds(a: Any, score: Callable[[Any, Any], Any], in_order: bool = True) -> Any:
    """Scores each value by how many are below it, and how many are at most it."""
    if isinstance(a, Selection) or len(a) <= FEW_VALUES:
        flag(np.isnan(a), "ranks are taken of a NaN")
        if isinstance(a, Selection):
            return score(*_searched_tie_bounds(np.sort(a), a))
        return score(np.sum(a < a[:, None], axis=1), np.sum(a <= a[:, None], axis=1))
    order, places = np.argsort(a), np.arange(float(len(a)))
    ordered = a[order]
    flag(np.isnan(ordered[-1]), "ranks are taken of a NaN")
    has_ties = np.any(ordered[:-1] == ordered[1:])
    scores = either(has_ties, score(*_sorted_tie_bounds(ordered)), score(places, places + 1))
    return put(array(np.zeros(len(a))), order, scores, 0) if in_order else scores


def _searched_tie_bounds(ordered: Any, values: Any) -> tuple[Any, Any]:
    return np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")


def _sorted_tie_bounds(ordered: Any) -> tuple[Any, Any]:
    length, rises = len(ordered), ordered[:-1] < ordered[1:]
    places = np.arange(1.0, length)
    below = np.maximum.accumulate(rises * places)
    through = np.minimum.accumulate(np.where(rises, places, length)[::-1])[::-1]
    return np.append(0.0, below), np.append(through, length)


def _midrank(below: Any, through: Any) -> Any:
    return (below + through + 1) * 0.5


def _average_ranks(a: Any) -> Any:
    return _by_tie_bounds(a, _midrank)


def _tie_terms(a: Any, in_order: bool = True) -> Any:
    """Their sum is that of t³ − t over the ties."""
    return _by_tie_bounds(a, lambda below, through: (through - below) ** 2.0 - 1, in_order)


@rule(stats.rankdata)
def rankdata(a: Any, method: str = "average") -> Any:
    a = np.ravel(operand(a))
    if method == "average":
        return _average_ranks(a)
    flag(np.isnan(a), "ranks are taken of a NaN")
    methods: dict[str, Any] = {
        "min": lambda: _by_tie_bounds(a, lambda below, _: below + 1),
        "max": lambda: _by_tie_bounds(a, lambda _, through: through),
        "dense": lambda: np.searchsorted(np.unique(a), a) + 1,
        "ordinal": lambda: np.argsort(np.argsort(a)) + 1,
    }
    return astype(methods[method](), stats.rankdata([0.0], method).dtype)


@rule(stats.spearmanr)
def spearmanr(a: Any, b: Any, *, alternative: str = "two-sided") -> Any:
    one_dimensional(a, b)
    return pearsonr(rankdata(a), rankdata(b), alternative=alternative)


def _pooled_ranks(*parts: Any) -> tuple[list[Any], Any]:
    """The sum of each part's ranks among them all, and that of t³ − t over the ties."""
    pooled = np.concatenate(parts)
    if isinstance(pooled, Selection):
        ordered = np.sort(pooled)
        ranks = [_midrank(*_searched_tie_bounds(ordered, x)) for x in parts]
    else:
        ranks = np.split(_average_ranks(pooled), list(accumulate(map(len, parts[:-1]))))
    return [np.sum(own) for own in ranks], np.sum(_tie_terms(pooled, in_order=False))


def _rank_sum(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The sizes, Mann and Whitney's U for `x`, and the sum of t³ − t over the ties."""
    (x, m), (y, n) = one_dimensional(x, y)
    (total, _), ties = _pooled_ranks(x, y)
    return m, n, total - m * (m + 1) / 2, ties


@rule(stats.ranksums)
def ranksums(x: Any, y: Any, alternative: str = "two-sided") -> Any:
    m, n, u, _ = _rank_sum(x, y)
    flag(np.isnan(np.sum(operand(x)) + np.sum(operand(y))), "ranks are taken of a NaN")
    z = (u - m * n / 2) / np.sqrt(m * n * (m + n + 1) / 12)
    return Outcome({"statistic": z, "pvalue": p_value(special.ndtr, z, alternative)})


def _counting(numerators: Any, denominators: Any, length: int) -> Any:
    """The coefficients of ∏(1 − qᵃ) / ∏(1 − qᵇ), as shares: a rank statistic's null law."""
    counts = np.zeros(length, object)
    counts[0] = 1
    for a, b in zip(numerators, denominators, strict=True):
        counts[a:] = counts[a:] - counts[: max(length - a, 0)]
        for start in range(b):
            counts[start::b] = np.cumsum(counts[start::b])
    return (counts / counts.sum()).astype(float)


def _exact_p_value(pmf: Any, statistic: Any, alternative: str) -> Any:
    """For a whole statistic whose law is symmetric."""
    cdf, last = array(np.minimum(np.cumsum(pmf), 1.0)), len(pmf) - 1
    place = np.clip(astype(statistic, INT), 0, last)
    if alternative == "two-sided":
        return np.minimum(2 * cdf[np.minimum(place, last - place)], 1.0)
    return cdf[{"less": place, "greater": last - place}[alternative]]


def _normal_p_value(excess: Any, spread: Any, correction: float, alternative: str) -> Any:
    flag(spread == 0, "every value is tied")
    signed = {"two-sided": np.abs(excess), "greater": excess, "less": -excess}[alternative]
    tail = special.ndtr((correction - signed) / spread)
    return np.minimum(2 * tail, 1.0) if alternative == "two-sided" else tail


@rule(stats.mannwhitneyu)
def mannwhitneyu(
    x: Any,
    y: Any,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    *,
    method: str = "auto",
) -> Any:
    m, n, u, ties = _rank_sum(x, y)
    spread = np.sqrt(m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1))))
    pvalue = _normal_p_value(u - m * n / 2, spread, 0.5 * use_continuity, alternative)
    if {"auto": False, "asymptotic": True}[method]:
        return tested(u, pvalue)
    if is_symbolic((m, n)):
        flag((np.minimum(m, n) <= 8) & (ties == 0), "an exact test's sizes depend on the data")
    elif (few := int(min(m, n))) <= 8:
        steps = np.arange(1, few + 1)
        pmf = _counting(int(max(m, n)) + steps, steps, int(m * n) + 1)
        pvalue = np.where(ties == 0, _exact_p_value(pmf, u, alternative), pvalue)[()]
    return tested(u, pvalue)


@rule(stats.wilcoxon)
def wilcoxon(x: Any, y: Any = None, *, alternative: str = "two-sided") -> Any:
    ((d, size),) = one_dimensional(array(x) if y is None else array(x) - array(y))
    kept = d != 0
    n = np.sum(kept, dtype=float)
    plus = np.sum((_average_ranks(np.abs(d)) - (size - n)) * (d > 0))
    ties, total = np.sum(_tie_terms(np.abs(d)) * kept), n * (n + 1) / 2
    spread = np.sqrt((total * (2 * n + 1) - ties / 4) / 12)
    pvalue = _normal_p_value(plus - total / 2, spread, 0.0, alternative)
    if size <= 50:
        is_exact, steps = (ties == 0) & (n == size), np.arange(1, int(size) + 1)
        flag(~is_exact & (size <= 13), "a small sample has ties or zeros")
        pmf = _counting(2 * steps, steps, steps.sum() + 1)
        pvalue = np.where(is_exact, _exact_p_value(pmf, plus, alternative), pvalue)[()]
    return tested(np.minimum(plus, total - plus) if alternative == "two-sided" else plus, pvalue)


@rule(stats.kruskal)
def kruskal(*samples: Any) -> Any:
    groups = one_dimensional(*samples)
    totals, ties = _pooled_ranks(*(x for x, _ in groups))
    total = sum(n for _, n in groups)
    untied = 1 - ties / (total**3 - total)
    flag(untied == 0, "every value is tied")
    squares = sum(own**2 / n for own, (_, n) in zip(totals, groups, strict=True))
    statistic = (12 / (total * (total + 1)) * squares - 3 * (total + 1)) / untied
    return tested(statistic, special.chdtrc(len(groups) - 1, statistic))


@rule(stats.kendalltau)
def kendalltau(x: Any, y: Any, *, alternative: str = "two-sided") -> Any:
    (x, n), (y, _) = one_dimensional(array(x), array(y))
    flag(~np.isfinite(x + y), "a sample is not finite")
    signs = [np.sign(values[:, None] - values) for values in (x, y)]
    excess, ordered_pairs = np.sum(signs[0] * signs[1]) / 2, n * (n - 1)
    # For each value, how many others equal it.
    tx, ty = (np.sum(sign == 0, axis=1, dtype=float) - 1 for sign in signs)
    tau = 2 * excess / np.sqrt((ordered_pairs - np.sum(tx)) * (ordered_pairs - np.sum(ty)))
    variance = (
        (ordered_pairs * (2 * n + 5) - tx @ (2 * tx + 7) - ty @ (2 * ty + 7)) / 18
        + np.sum(tx) * np.sum(ty) / (2 * ordered_pairs)
        + (tx @ (tx - 1)) * (ty @ (ty - 1)) / (9 * ordered_pairs * (n - 2))
    )
    flag(np.isnan(tau), "every value is tied")
    pvalue = _normal_p_value(excess, np.sqrt(variance), 0.0, alternative)
    untied, concordant = np.sum(tx + ty) == 0, (ordered_pairs / 2 + excess) / 2
    if n <= 33:
        pmf = _counting(range(1, int(n) + 1), [1] * int(n), int(ordered_pairs) // 2 + 1)
        pvalue = np.where(untied, _exact_p_value(pmf, concordant, alternative), pvalue)[()]
    else:
        flag(untied & (np.abs(excess) >= ordered_pairs / 2 - 2), "the order is almost perfect")
    return tested(tau, pvalue, correlation=tau)


@lru_cache(maxsize=16)
def _two_sample_p_values(n: int) -> Any:
    """SciPy's own, at each distance that two samples of size n can have."""
    return np.array([stats.ks_2samp(range(n), range(gap, gap + n)).pvalue for gap in range(n + 1)])


@rule(stats.ks_2samp)
def ks_2samp(data1: Any, data2: Any) -> Any:
    (x, m), (y, n) = one_dimensional(array(data1), array(data2))
    if m != n or n > 200:
        refuse("ks_2samp is native only for two samples of one size, up to 200")
    pooled = np.concatenate([x, y])
    flag(np.isnan(pooled), "ranks are taken of a NaN")
    counts = [np.searchsorted(np.sort(sample), pooled, "right") for sample in (x, y)]
    gap = np.max(np.abs(counts[0] - counts[1]))
    return tested(gap / n, array(_two_sample_p_values(int(n)))[gap])


class _Uncomputed(Traced):
    def _refuse(self, *_: Any) -> NoReturn:
        refuse("the two-sided p-value of a one-sample Kolmogorov-Smirnov test is not native")

    example = __getattr__ = _refuse
    symbolic = property(_refuse)


@rule(stats.ks_1samp)
def ks_1samp(x: Any, cdf: Any, args: Any = (), alternative: str = "two-sided") -> Any:
    ((x, n),) = one_dimensional(array(x))
    heights, steps = cdf(np.sort(x), *args), np.arange(n + 1) / n
    above, below = np.max(steps[1:] - heights), np.max(heights - steps[:-1])
    if alternative == "two-sided":
        return tested(np.maximum(above, below), _Uncomputed())
    distance = {"greater": above, "less": below}[alternative]
    return tested(distance, special.smirnov(n, distance))


@rule(stats.kstest)
def kstest(rvs: Any, cdf: Any, args: Any = (), **options: Any) -> Any:
    cdf = StandIn(getattr(stats, cdf).cdf) if isinstance(cdf, str) else cdf
    return ks_1samp(rvs, cdf, args, **options) if callable(cdf) else ks_2samp(rvs, cdf, **options)


@rule(stats.shapiro)
def shapiro(x: Any) -> Any:
    """Royston's (1995) approximation, with the weights that SciPy uses."""
    from scipy.stats._morestats import swilk

    x, n = sample_of(np.sort(array(x), axis=None), least=4)
    upper = np.zeros(len(x) // 2)
    swilk(np.arange(n), upper, 0)
    weights = np.concatenate([-upper, np.zeros(len(x) % 2), upper[::-1]])
    w = pearsonr(weights, x).statistic ** 2
    score, curve = np.log1p(-w), np.polynomial.polynomial.polyval
    if n <= 11:
        score = -np.log(curve(n, [-2.273, 0.459]) - score)
        flag(np.isnan(score), "a sample is extremely far from normal")
        mean = curve(n, [0.544, -0.39978, 0.025054, -6.714e-4])
        log_sd = curve(n, [1.3822, -0.77857, 0.062767, -0.0020322])
    else:
        mean = curve(np.log(n), [-1.5861, -0.31082, -0.083751, 0.0038915])
        log_sd = curve(np.log(n), [-0.4803, -0.082676, 0.0030302])
    return tested(w, special.ndtr((mean - score) / np.exp(log_sd)))
