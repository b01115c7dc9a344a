"""The tests of `scipy.stats` for counts and contingency tables."""

import operator
from typing import Any

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import call, is_symbolic, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.rules.selections import room_for
from estimand.trace.rules.special import softmax
from estimand.trace.rules.statistics import Interval, Outcome, sample_of, tested
from estimand.trace.values import EITHER, INT, array, flag, operand, python_scalar

# Probabilities this close are tied.
_TIE = 1e-7


@rule(stats.chisquare)
def chisquare(f_obs: Any, f_exp: Any = None, ddof: int = 0) -> Any:
    observed, cells = sample_of(f_obs)
    if observed.ndim != 1:
        refuse("chisquare is native only in one dimension")
    expected = np.mean(observed) if f_exp is None else astype(operand(f_exp), float)
    if f_exp is not None:
        gap = np.abs(np.sum(observed - expected))
        flag(~(gap <= 1e-9 * np.sum(observed)), "observed and expected counts differ in total")
    statistic = np.sum((observed - expected) ** 2 / expected)
    return tested(statistic, special.chdtrc(cells - 1 - ddof, statistic))


@rule(stats.chi2_contingency)
def chi2_contingency(observed: Any, correction: bool = True) -> Any:
    table = astype(array(observed), float)
    if table.ndim != 2 or min(table.shape) < 2:
        refuse("chi2_contingency is native only for a two-way table")
    expected = np.outer(np.sum(table, 1), np.sum(table, 0)) / np.sum(table)
    flag((table < 0) | ~(expected > 0), "a table has an empty margin or a negative count")
    gap, dof = np.abs(table - expected), (table.shape[0] - 1) * (table.shape[1] - 1)
    if dof == 1 and correction:
        gap = np.maximum(gap - 0.5, 0.0)
    statistic = np.sum(gap**2 / expected)
    pvalue = special.chdtrc(dof, statistic)
    return Outcome(
        {"statistic": statistic, "pvalue": pvalue, "dof": dof, "expected_freq": expected}
    )


def _tail(pmf: Any, k: Any, alternative: str) -> Any:
    """An exact p-value, from the probabilities of 0, 1, 2 and so on."""
    pmf, values = array(pmf), np.arange(len(pmf))
    if alternative == "two-sided":
        extreme = pmf <= pmf[k] * (1 + _TIE)
    else:
        extreme = {"less": np.less_equal, "greater": np.greater_equal}[alternative](values, k)
    return python_scalar(np.minimum(np.sum(pmf * extreme), 1.0), EITHER)


def _room(count: Any) -> int:
    return room_for(count) if is_symbolic(count) else operator.index(count)


@rule(stats.fisher_exact)
def fisher_exact(table: Any, alternative: str = "two-sided") -> Any:
    table = array(table)
    if table.shape != (2, 2) or table.dtype != INT:
        refuse("fisher_exact is native only for a 2 × 2 table of integers")
    flag(table < 0, "a table has a negative count")
    (a, b), (c, d) = np.maximum(table, 0)
    # The probabilities of successive tables with these margins are in a simple ratio.
    first, row, column = np.maximum(a - d, 0), a + b, a + c
    x = np.arange(_room(np.minimum(row, column)))
    ratios = (row - x) * (column - x + 0.0) / ((x + 1.0) * (d - a + x + 1))
    steps = np.where(x < first, 0.0, np.log(np.maximum(ratios, 0.0)))
    steps = np.where(x < np.minimum(row, column), steps, -np.inf)
    logs = np.where(np.arange(len(x) + 1) < first, -np.inf, np.append(0.0, np.cumsum(steps)))
    odds = np.where(b * c > 0, a * d / (b * c), np.inf)
    empty = np.minimum(np.minimum(row, column), np.minimum(c + d, b + d)) == 0
    pvalue = _tail(softmax(logs), a, alternative)
    return tested(python_scalar(np.where(empty, np.nan, odds), EITHER), pvalue)


@rule(stats.binomtest)
def binomtest(k: Any, n: Any, p: Any = 0.5, alternative: str = "two-sided") -> Any:
    if any(array(x).dtype != INT or np.ndim(x) for x in (k, n)):
        refuse("binomtest is native only for two integers")
    valid = np.less_equal(0, k) & np.less_equal(k, n) & np.less(0, n)
    flag(~(valid & np.less_equal(0, p) & np.less_equal(p, 1)), "binomtest has an invalid argument")
    pmf = call(stats.binom.pmf, (np.arange(_room(n) + 1), n, p), {})

    def proportion_ci(confidence_level: float = 0.95, method: str = "exact") -> Interval:
        if alternative != "two-sided" or method not in ("exact", "wilson"):
            refuse("only the two-sided exact and Wilson intervals are native")
        tail = (1 - confidence_level) / 2
        if method == "exact":
            low = special.betaincinv(k, n - k + 1, tail)
            high = special.betaincinv(k + 1, n - k, 1 - tail)
        else:
            z = -special.ndtri(tail)
            half = z * np.sqrt(z * z + 4 * k * (n - k) / n)
            low, high = ((2 * k + z * z + side) / (2 * (n + z * z)) for side in (-half, half))
        ends = np.where(k == 0, 0.0, low), np.where(k == n, 1.0, high)
        return Interval(*(python_scalar(end, EITHER) for end in ends))

    share = python_scalar(np.divide(k, n), EITHER)
    others = {"statistic": share, "proportion_estimate": share, "proportion_ci": proportion_ci}
    return Outcome({}, pvalue=_tail(pmf, k, alternative), **others)
