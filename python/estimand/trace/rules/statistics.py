"""The tests and summaries of `scipy.stats`, as plain NumPy over the other rules."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.values import array, flag, operand


class Outcome(tuple[Any, ...]):
    """Like SciPy's results: a tuple of the main figures, with these and others as attributes."""

    def __new__(cls, main: dict[str, Any], **others: Any) -> "Outcome":
        outcome = super().__new__(cls, main.values())
        vars(outcome).update(main, **others)
        return outcome

    def __getattr__(self, name: str) -> Any:
        refuse(f"a test result's {name!r} is not native")


def tested(statistic: Any, pvalue: Any, **others: Any) -> Outcome:
    return Outcome({"statistic": statistic, "pvalue": pvalue}, **others)


class Interval(NamedTuple):
    low: Any
    high: Any


def sample_of(a: Any, axis: Any = 0, least: int = 2) -> tuple[Any, Any]:
    """The values as floats, and how many there are. SciPy treats tiny samples in its own ways."""
    a = astype(operand(a), float, copy=False)
    n = a.size if axis is None else a.shape[axis]
    flag(n < least, "a sample is too small")
    return a, np.float64(n) if not is_symbolic(n) else astype(n, float)


def p_value(distribution: Any, t: Any, alternative: str) -> Any:
    if alternative == "two-sided":
        return 2 * distribution(-np.abs(t))
    return distribution({"less": t, "greater": -t}[alternative])


def _t_test(estimate: Any, null: Any, se: Any, df: Any, alternative: str) -> Outcome:
    t = (estimate - null) / se

    def confidence_interval(confidence_level: float = 0.95) -> Interval:
        tail = (1 - confidence_level) / (2 if alternative == "two-sided" else 1)
        half = -special.stdtrit(df, tail) * se
        low = estimate - (np.inf if alternative == "less" else half)
        return Interval(low, estimate + (np.inf if alternative == "greater" else half))

    pvalue = p_value(lambda x: special.stdtr(df, x), t, alternative)
    # SciPy makes all of a result NaN for a sample that holds one.
    others = {"df": np.where(np.isnan(estimate), np.nan, df)[()]}
    main = {"statistic": t, "pvalue": pvalue}
    return Outcome(main, **others, confidence_interval=confidence_interval)


@rule(stats.ttest_1samp)
def ttest_1samp(a: Any, popmean: Any, axis: Any = 0, *, alternative: str = "two-sided") -> Any:
    a, n = sample_of(a, axis)
    if np.ndim(popmean):
        refuse("ttest_1samp is native only against one number")
    return _t_test(
        np.mean(a, axis), popmean, np.sqrt(np.var(a, axis, ddof=1) / n), n - 1, alternative
    )


@rule(stats.ttest_rel)
def ttest_rel(a: Any, b: Any, axis: Any = 0, *, alternative: str = "two-sided") -> Any:
    return ttest_1samp(operand(a) - operand(b), 0.0, axis, alternative=alternative)


def _two_samples(
    difference: Any, variances: Any, sizes: Any, equal_var: bool, alternative: str
) -> Outcome:
    (u, v), (m, n) = variances, sizes
    if equal_var:
        df = m + n - 2.0
        return _t_test(
            difference,
            0.0,
            np.sqrt(((m - 1) * u + (n - 1) * v) / df * (1 / m + 1 / n)),
            df,
            alternative,
        )
    u, v = u / m, v / n
    df = (u + v) ** 2 / (u**2 / (m - 1) + v**2 / (n - 1))
    return _t_test(difference, 0.0, np.sqrt(u + v), np.where(u + v == 0, 1.0, df)[()], alternative)


@rule(stats.ttest_ind)
def ttest_ind(
    a: Any, b: Any, *, axis: Any = 0, equal_var: bool = True, alternative: str = "two-sided"
) -> Any:
    (a, m), (b, n) = sample_of(a, axis), sample_of(b, axis)
    variances = np.var(a, axis, ddof=1), np.var(b, axis, ddof=1)
    return _two_samples(
        np.mean(a, axis) - np.mean(b, axis), variances, (m, n), equal_var, alternative
    )


@rule(stats.ttest_ind_from_stats)
def ttest_ind_from_stats(
    mean1: Any,
    std1: Any,
    nobs1: Any,
    mean2: Any,
    std2: Any,
    nobs2: Any,
    equal_var: bool = True,
    alternative: str = "two-sided",
) -> Any:
    flag(np.minimum(nobs1, nobs2) < 2, "a sample is too small")
    return _two_samples(
        np.subtract(mean1, mean2),
        (np.square(std1), np.square(std2)),
        (nobs1, nobs2),
        equal_var,
        alternative,
    )


@rule(stats.sem)
def sem(a: Any, axis: Any = 0, ddof: int = 1) -> Any:
    a, n = sample_of(a, axis)
    return np.std(a, axis, ddof=ddof) / np.sqrt(n)


@rule(stats.trim_mean)
def trim_mean(a: Any, proportiontocut: float, axis: int = 0) -> Any:
    a, _ = sample_of(a, axis, least=1)
    flag(np.isnan(a), "trim_mean is given a NaN")
    n = a.shape[axis]
    cut = astype(n * proportiontocut, int)
    flag(2 * cut >= n, "the proportion to cut is too large")
    return np.mean(
        np.sort(a, axis)[(slice(None),) * (axis % a.ndim) + (slice(cut, n - cut),)], axis
    )


def _central_moment(a: Any, order: int, axis: Any) -> Any:
    return np.mean((a - np.mean(a, axis, keepdims=a.ndim > 1)) ** order, axis)


def _standardised_moment(a: Any, order: int, axis: Any) -> Any:
    second = _central_moment(a, 2, axis)
    flag(second <= (1e-14 * np.mean(a, axis)) ** 2, "a sample is constant")
    return _central_moment(a, order, axis) / second ** (order / 2)


@rule(stats.skew)
def skew(a: Any, axis: Any = 0, bias: bool = True) -> Any:
    a, n = sample_of(a, axis, least=3)
    return _standardised_moment(a, 3, axis) * (1.0 if bias else np.sqrt(n * (n - 1)) / (n - 2))


@rule(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    a, n = sample_of(a, axis, least=4)
    plain = _standardised_moment(a, 4, axis)
    excess = plain - 3 if bias else ((n * n - 1) * plain - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    return excess if fisher else excess + 3


@rule(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    a, _ = sample_of(a, axis)
    centre, spread = (
        np.mean(a, axis, keepdims=a.ndim > 1),
        np.std(a, axis, ddof=ddof, keepdims=a.ndim > 1),
    )
    flag(spread <= 1e-14 * np.abs(centre), "a sample is constant")
    return (a - centre) / spread


def _scale(scale: Any, normal: float) -> Any:
    return normal if isinstance(scale, str) and scale == "normal" else scale


@rule(stats.iqr)
def iqr(x: Any, axis: Any = None, *, scale: Any = 1.0) -> Any:
    low, high = np.percentile(sample_of(x, axis)[0], [25, 75], axis)
    return (high - low) / _scale(scale, 2 * special.ndtri(0.75))


@rule(stats.median_abs_deviation)
def median_abs_deviation(x: Any, axis: Any = 0, *, scale: Any = 1.0) -> Any:
    x, _ = sample_of(x, axis)
    return np.median(np.abs(x - np.median(x, axis, keepdims=x.ndim > 1)), axis) / _scale(
        scale, special.ndtri(0.75)
    )


rule(stats.gmean)(lambda a, axis=0: np.exp(np.mean(np.log(sample_of(a, axis)[0]), axis)))


@rule(stats.hmean)
def hmean(a: Any, axis: Any = 0) -> Any:
    a, _ = sample_of(a, axis)
    flag(~(a > 0), "a harmonic mean is taken of a number that is not positive")
    return 1 / np.mean(1 / a, axis)


@rule(stats.moment)
def moment(a: Any, order: int, axis: Any = 0) -> Any:
    if order < 2:
        refuse("moment is native only from the second on")
    return _central_moment(sample_of(a, axis)[0], order, axis)


@rule(stats.jarque_bera)
def jarque_bera(x: Any) -> Any:
    x, n = sample_of(np.ravel(operand(x)))
    statistic = n / 6 * (skew(x) ** 2 + kurtosis(x) ** 2 / 4)
    return tested(statistic, special.chdtrc(2, statistic))


rule(stats.variation)(
    lambda a, axis=0, *, ddof=0: (
        np.std(sample_of(a, axis)[0], axis, ddof=ddof) / np.mean(operand(a), axis)
    )
)


def one_dimensional(*samples: Any) -> list[tuple[Any, Any]]:
    if any(np.ndim(sample) != 1 for sample in samples):
        refuse("this test is native only for one-dimensional samples")
    return [sample_of(sample, least=3) for sample in samples]


def _products(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The count, and the sums of squares and products about the means."""
    (x, n), (y, _) = one_dimensional(x, y)
    dx, dy = x - np.mean(x), y - np.mean(y)
    xx, yy = dx @ dx, dy @ dy
    flag(
        ~((xx > n * (1e-12 * np.mean(x)) ** 2) & (yy > n * (1e-12 * np.mean(y)) ** 2)),
        "a sample is constant or not finite",
    )
    return n, xx, yy, dx @ dy


def _correlation_test(n: Any, r: Any, alternative: str) -> Any:
    return p_value(
        lambda x: special.stdtr(n - 2, x), r * np.sqrt((n - 2) / ((1 - r) * (1 + r))), alternative
    )


@rule(stats.linregress)
def linregress(x: Any, y: Any, alternative: str = "two-sided") -> Any:
    n, xx, yy, xy = _products(x, y)
    r, slope, x = np.clip(xy / np.sqrt(xx * yy), -1, 1), xy / xx, operand(x)
    se = np.sqrt((1 - r * r) * yy / xx / (n - 2))
    main = {
        "slope": slope,
        "intercept": np.mean(operand(y)) - slope * np.mean(x),
        "rvalue": r,
        "pvalue": _correlation_test(n, r, alternative),
        "stderr": se,
    }
    return Outcome(main, intercept_stderr=se * np.sqrt(xx / n + np.mean(x) ** 2))


@rule(stats.pearsonr)
def pearsonr(x: Any, y: Any, *, alternative: str = "two-sided") -> Any:
    n, xx, yy, xy = _products(x, y)
    r = np.clip(xy / np.sqrt(xx * yy), -1, 1)

    def confidence_interval(confidence_level: float = 0.95) -> Interval:
        if alternative != "two-sided":
            refuse("a correlation's interval is native only with two sides")
        flag(n <= 3, "a sample is too small")
        half = special.ndtri((1 + confidence_level) / 2) / np.sqrt(n - 3)
        return Interval(np.tanh(np.arctanh(r) - half), np.tanh(np.arctanh(r) + half))

    main = {"statistic": r, "pvalue": _correlation_test(n, r, alternative)}
    return Outcome(main, correlation=r, confidence_interval=confidence_interval)


@rule(stats.f_oneway)
def f_oneway(*samples: Any) -> Any:
    groups = one_dimensional(*samples)
    total = sum(n for _, n in groups)
    grand = sum(np.sum(x) for x, _ in groups) / total
    between = sum(n * (np.mean(x) - grand) ** 2 for x, n in groups) / (len(groups) - 1)
    within = sum(n * np.var(x) for x, n in groups) / (total - len(groups))
    flag(~(within > (1e-12 * grand) ** 2), "every group is constant, or one is not finite")
    ratio = between / within
    return tested(ratio, special.fdtrc(len(groups) - 1, total - len(groups), ratio))


@rule(stats.levene)
def levene(*samples: Any, center: str = "median") -> Any:
    middle: Any = {"median": np.median, "mean": np.mean}[center]
    return f_oneway(*(np.abs(x - middle(x)) for x, _ in one_dimensional(*samples)))


@rule(stats.bartlett)
def bartlett(*samples: Any) -> Any:
    groups, df = one_dimensional(*samples), len(samples) - 1
    within = [(n - 1, np.var(x, ddof=1)) for x, n in groups]
    total = sum(n for n, _ in within)
    pooled = sum(n * variance for n, variance in within) / total
    excess = total * np.log(pooled) - sum(n * np.log(variance) for n, variance in within)
    flag(~np.isfinite(excess), "a sample is constant or not finite")
    statistic = excess / (1 + (sum(1 / n for n, _ in within) - 1 / total) / (3 * df))
    return tested(np.maximum(statistic, 0.0), special.chdtrc(df, statistic))


@rule(stats.false_discovery_control)
def false_discovery_control(ps: Any, *, method: str = "bh") -> Any:
    ((ps, n),) = one_dimensional(array(ps))
    flag(~((ps >= 0) & (ps <= 1)), "a p-value is outside [0, 1]")
    order, ranks = np.argsort(ps), np.arange(1, n + 1)
    factor = {"bh": 1.0, "by": np.sum(1 / ranks)}[method.lower()]
    adjusted = np.minimum.accumulate((ps[order] * (n / ranks) * factor)[::-1])[::-1]
    result = np.zeros_like(ps)
    result[order] = np.minimum(adjusted, 1.0)
    return result


@rule(stats.combine_pvalues)
def combine_pvalues(pvalues: Any) -> Any:
    ((pvalues, n),) = one_dimensional(pvalues)
    statistic = -2 * np.sum(np.log(pvalues))
    return tested(statistic, special.chdtrc(2 * n, statistic))
