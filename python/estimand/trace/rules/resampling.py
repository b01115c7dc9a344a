"""`scipy.stats.bootstrap`, with the draws that SciPy would make."""

import inspect
from typing import Any

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import plain, rule
from estimand.trace.draws import TracingGenerator
from estimand.trace.path import refuse
from estimand.trace.rules.distributions import generator_for
from estimand.trace.rules.statistics import Interval, Outcome
from estimand.trace.values import array, flag

# Up to this size, a resample is now and then the sample itself in another order.
_OFTEN_PERMUTED = 16


def _takes_axis(statistic: Any) -> bool:
    return "axis" in inspect.signature(plain(statistic)).parameters


def each_row(statistic: Any, tables: Any) -> Any:
    from estimand.estimators.rows import RowFunction

    if any(table.dtype != float for table in tables):
        refuse("a statistic with no axis argument is native only for floats")
    return RowFunction(statistic, tables, None).on(tables).each()[0]


def _acceleration(statistic: Any, samples: list[Any], paired: bool) -> Any:
    """Efron and Tibshirani (1993), equation 15.36."""
    cubes = squares = 0.0
    for changing in [range(len(samples))] if paired else [[at] for at in range(len(samples))]:
        n = len(samples[changing[0]])
        others = np.arange(n - 1) + (np.arange(n - 1) >= np.arange(n)[:, None])
        values = statistic(
            *(
                x[others] if at in changing else np.broadcast_to(x, (n, len(x)))
                for at, x in enumerate(samples)
            )
        )
        influence = (np.mean(values) - values) * (n - 1) / n
        cubes, squares = cubes + np.sum(influence**3), squares + np.sum(influence**2)
    return cubes / (6 * squares**1.5)


@rule(stats.bootstrap, always=True)
def bootstrap(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    vectorized: bool | None = None,
    paired: bool = False,
    confidence_level: float = 0.95,
    method: str = "BCa",
    rng: Any = None,
    random_state: Any = None,
) -> Any:
    rng = generator_for(random_state if rng is None else rng)
    if not isinstance(rng, TracingGenerator):
        refuse("bootstrap is native only with the function's own generator")
    samples = [array(x) for x in data]
    sizes = [x.size for x in samples]
    if any(x.ndim != 1 for x in samples) or min(sizes) < 2 or (paired and len(set(sizes)) > 1):
        refuse("bootstrap is native only for one-dimensional samples")

    def of_rows(*tables: Any) -> Any:
        if _takes_axis(statistic) if vectorized is None else vectorized:
            values = array(statistic(*tables, axis=-1))
        else:
            values = each_row(statistic, tables)
        return values if values.ndim == 1 else refuse("the statistic is not one number")

    picks = [rng.integers(0, n, (n_resamples, n)) for n in (sizes[:1] if paired else sizes)]
    values = of_rows(*(x[picks[0 if paired else at]] for at, x in enumerate(samples)))
    estimate = of_rows(*(x[None] for x in samples))[0]
    levels = np.array([1 - confidence_level, 1 + confidence_level]) / 2
    if method.lower() == "bca":
        if len(picks) == 1 and (n := sizes[0]) <= _OFTEN_PERMUTED:
            is_permutation = np.sum(array(2.0 ** np.arange(n))[picks[0]], axis=1) == 2.0**n - 1
            flag(is_permutation, "a resample ties with the sample, and rounding decides its rank")
        bias = special.ndtri(np.mean((values < estimate) * 0.5 + (values <= estimate) * 0.5))
        shifted = bias + special.ndtri(levels)
        levels = special.ndtr(
            bias + shifted / (1 - _acceleration(of_rows, samples, paired) * shifted)
        )
    low, high = np.quantile(values, levels)
    if {"basic": True, "percentile": False, "bca": False}[method.lower()]:
        low, high = 2 * estimate - high, 2 * estimate - low
    return Outcome(
        {},
        confidence_interval=Interval(low, high),
        bootstrap_distribution=values,
        standard_error=np.std(values, ddof=1),
    )
