"""The tests and summaries of `scipy.stats`, as plain NumPy over the other rules."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import is_symbolic, rule
from estimand.trace.path import refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.values import Selection, flag, operand


class Outcome(tuple[Any, ...]):
    """Like SciPy's results: a tuple of the main figures, with these and others as attributes."""

    def __new__(cls, main: dict[str, Any], **others: Any) -> "Outcome":
        outcome = super().__new__(cls, main.values())
        vars(outcome).update(main, **others)
        return outcome

    def __getattr__(self, name: str) -> Any:
        refuse(f"a test result's {name!r} is not native")


class Interval(NamedTuple):
    low: Any
    high: Any


def _sample(a: Any, axis: Any = 0, least: int = 2) -> tuple[Any, Any]:
    """The values as floats, and how many there are. SciPy treats tiny samples in its own ways."""
    a = astype(operand(a), float, copy=False)
    n = a.size if axis is None else a.shape[axis]
    flag(n < least, "a sample is too small")
    return a, np.float64(n) if not is_symbolic(n) else astype(n, float)


def _p_value(distribution: Any, t: Any, alternative: str) -> Any:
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

    pvalue = _p_value(lambda x: special.stdtr(df, x), t, alternative)
    return Outcome(
        {"statistic": t, "pvalue": pvalue}, df=df, confidence_interval=confidence_interval
    )


@rule(stats.ttest_1samp)
def ttest_1samp(a: Any, popmean: Any, axis: Any = 0, *, alternative: str = "two-sided") -> Any:
    a, n = _sample(a, axis)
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
    (a, m), (b, n) = _sample(a, axis), _sample(b, axis)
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
    a, n = _sample(a, axis)
    return np.std(a, axis, ddof=ddof) / np.sqrt(n)


@rule(stats.trim_mean)
def trim_mean(a: Any, proportiontocut: float, axis: int = 0) -> Any:
    a, _ = _sample(a, axis, least=1)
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
    a, n = _sample(a, axis, least=3)
    return _standardised_moment(a, 3, axis) * (1.0 if bias else np.sqrt(n * (n - 1)) / (n - 2))


@rule(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    a, n = _sample(a, axis, least=4)
    plain = _standardised_moment(a, 4, axis)
    excess = plain - 3 if bias else ((n * n - 1) * plain - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    return excess if fisher else excess + 3


@rule(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    a, _ = _sample(a, axis)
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
    low, high = np.percentile(_sample(x, axis)[0], [25, 75], axis)
    return (high - low) / _scale(scale, 2 * special.ndtri(0.75))


@rule(stats.median_abs_deviation)
def median_abs_deviation(x: Any, axis: Any = 0, *, scale: Any = 1.0) -> Any:
    x, _ = _sample(x, axis)
    return np.median(np.abs(x - np.median(x, axis, keepdims=x.ndim > 1)), axis) / _scale(
        scale, special.ndtri(0.75)
    )


rule(stats.gmean)(lambda a, axis=0: np.exp(np.mean(np.log(_sample(a, axis)[0]), axis)))
rule(stats.variation)(
    lambda a, axis=0, *, ddof=0: (
        np.std(_sample(a, axis)[0], axis, ddof=ddof) / np.mean(operand(a), axis)
    )
)


def _tie_bounds(a: Any) -> tuple[Any, Any]:
    """For each value, how many are below it, and how many are at most it."""
    flag(np.isnan(a), "ranks are taken of a NaN")
    if isinstance(a, Selection) or len(a) > 24:
        ordered = np.sort(a)
        return np.searchsorted(ordered, a), np.searchsorted(ordered, a, "right")
    return np.sum(a < a[:, None], axis=1), np.sum(a <= a[:, None], axis=1)


@rule(stats.rankdata)
def rankdata(a: Any, method: str = "average") -> Any:
    a = np.ravel(operand(a))
    below, through = _tie_bounds(a)
    if method == "average":
        return (below + through + 1) / 2
    methods: dict[str, Any] = {
        "min": lambda: below + 1,
        "max": lambda: through,
        "dense": lambda: np.searchsorted(np.unique(a), a) + 1,
        "ordinal": lambda: np.argsort(np.argsort(a)) + 1,
    }
    return astype(methods[method](), stats.rankdata([0.0], method).dtype)


def _one_dimensional(*samples: Any) -> list[tuple[Any, Any]]:
    if any(np.ndim(sample) != 1 for sample in samples):
        refuse("this test is native only for one-dimensional samples")
    return [_sample(sample, least=3) for sample in samples]


def _products(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The count, and the sums of squares and products about the means."""
    (x, n), (y, _) = _one_dimensional(x, y)
    dx, dy = x - np.mean(x), y - np.mean(y)
    xx, yy = dx @ dx, dy @ dy
    flag(
        ~((xx > n * (1e-12 * np.mean(x)) ** 2) & (yy > n * (1e-12 * np.mean(y)) ** 2)),
        "a sample is constant or not finite",
    )
    return n, xx, yy, dx @ dy


def _correlation_test(n: Any, r: Any, alternative: str) -> Any:
    return _p_value(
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
    return Outcome({"statistic": r, "pvalue": _correlation_test(n, r, alternative)}, correlation=r)


@rule(stats.spearmanr)
def spearmanr(a: Any, b: Any, *, alternative: str = "two-sided") -> Any:
    _one_dimensional(a, b)
    return pearsonr(rankdata(a), rankdata(b), alternative=alternative)


@rule(stats.f_oneway)
def f_oneway(*samples: Any) -> Any:
    groups = _one_dimensional(*samples)
    total = sum(n for _, n in groups)
    grand = sum(np.sum(x) for x, _ in groups) / total
    between = sum(n * (np.mean(x) - grand) ** 2 for x, n in groups) / (len(groups) - 1)
    within = sum(n * np.var(x) for x, n in groups) / (total - len(groups))
    flag(~(within > (1e-12 * grand) ** 2), "every group is constant, or one is not finite")
    return Outcome(
        {
            "statistic": between / within,
            "pvalue": special.fdtrc(len(groups) - 1, total - len(groups), between / within),
        }
    )


@rule(stats.levene)
def levene(*samples: Any, center: str = "median") -> Any:
    middle: Any = {"median": np.median, "mean": np.mean}[center]
    return f_oneway(*(np.abs(x - middle(x)) for x, _ in _one_dimensional(*samples)))


def _rank_sum(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The sizes, Mann and Whitney's U for `x`, and the sum of t³ − t over the ties."""
    (x, m), (y, n) = _one_dimensional(x, y)
    below, through = _tie_bounds(np.concatenate([x, y]))
    ordered = np.sort(y)
    u = np.sum(np.searchsorted(ordered, x) + np.searchsorted(ordered, x, "right")) / 2
    return m, n, u, np.sum((through - below) ** 2.0 - 1)


@rule(stats.ranksums)
def ranksums(x: Any, y: Any, alternative: str = "two-sided") -> Any:
    m, n, u, _ = _rank_sum(x, y)
    flag(np.isnan(np.sum(operand(x)) + np.sum(operand(y))), "ranks are taken of a NaN")
    z = (u - m * n / 2) / np.sqrt(m * n * (m + n + 1) / 12)
    return Outcome({"statistic": z, "pvalue": _p_value(special.ndtr, z, alternative)})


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
    if method != "asymptotic":
        flag(
            (method != "auto") | (np.minimum(m, n) <= 8),
            "the exact Mann-Whitney test is not native",
        )
    spread = np.sqrt(m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1))))
    flag(spread == 0, "every value is tied")
    excess = {"two-sided": np.abs(u - m * n / 2), "greater": u - m * n / 2, "less": m * n / 2 - u}[
        alternative
    ]
    tail = special.ndtr(-(excess - 0.5 * use_continuity) / spread)
    return Outcome(
        {"statistic": u, "pvalue": np.minimum(tail * (2 if alternative == "two-sided" else 1), 1.0)}
    )
