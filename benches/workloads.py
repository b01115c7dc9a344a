"""The timed studies, as a user would write them. The peers do the same work by hand."""

import numpy as np
from scipy import special, stats


def t_interval(x):
    n = len(x)
    return {"value": x.mean(), "se": x.std(ddof=1) / np.sqrt(n), "df": n - 1}


def screening(rng, n):
    c = rng.binomial(1, 0.5, n)
    a = rng.binomial(1, np.where(c == 1, 0.8, 0.2))
    y = 2 + 3 * c - a + rng.normal(0, 1, n)
    return {"c": c, "a": a, "y": y}


def crude(a, y):
    return y[a == 1].mean() - y[a == 0].mean()


def standardised(c, a, y):
    total = 0.0
    for level in (0, 1):
        stratum = c == level
        total += stratum.mean() * (y[stratum & (a == 1)].mean() - y[stratum & (a == 0)].mean())
    return total


def trimmed(x):
    tenth = len(x) // 10
    return np.sort(x)[tenth : len(x) - tenth].mean()


def with_intercept(columns):
    return np.column_stack([np.ones(len(columns)), columns])


def unequal_variances(rng, n):
    x = with_intercept(rng.normal(size=(n, 4)))
    return {"x": x, "y": x.sum(axis=1) + np.abs(x[:, 1]) * rng.normal(size=n)}


def hc3(x, y):
    inverse = np.linalg.inv(x.T @ x)
    coefficients = inverse @ (x.T @ y)
    influence = x @ inverse
    inflated = (y - x @ coefficients) / (1 - np.sum(influence * x, axis=1))
    return {"value": coefficients[1], "se": np.sqrt(np.sum((influence[:, 1] * inflated) ** 2))}


def binary(rng, n):
    x = with_intercept(rng.normal(size=(n, 3)))
    return {"x": x, "y": rng.binomial(1, special.expit(x.sum(axis=1) * 0.5))}


def newton_logistic(x, y):
    coefficients = np.zeros(x.shape[1])
    for _ in range(25):
        fitted = special.expit(x @ coefficients)
        hessian = (x.T * (fitted * (1 - fitted))) @ x
        change = np.linalg.solve(hessian, x.T @ (y - fitted))
        coefficients += change
        if np.max(np.abs(change)) < 1e-8:
            break
    return {"value": coefficients[1], "se": np.sqrt(np.linalg.inv(hessian)[1, 1])}


def percentile_interval(x, rng):
    resampled = rng.choice(x, (999, len(x)))
    lower, upper = np.quantile(resampled.mean(axis=1), [0.025, 0.975])
    return {"value": x.mean(), "lower": lower, "upper": upper}


def autoregression(rng, n):
    shocks, y = rng.normal(size=n), np.zeros(n)
    for t in range(1, n):
        y[t] = 0.9 * y[t - 1] + shocks[t]
    return y


def censored_trial(rng, n):
    arm = np.arange(n) % 2
    death, dropout = rng.exponential(1 / (1 + 0.5 * arm)), rng.exponential(2.0, n)
    return {"time": np.minimum(death, dropout), "died": death < dropout, "arm": arm}


def log_rank(time, died, arm):
    latest_first = np.argsort(-time)
    died, arm = died[latest_first], arm[latest_first]
    share = np.cumsum(arm) / np.arange(1, len(time) + 1)
    variance = np.sum(died * share * (1 - share))
    return {"value": np.sum(died * (arm - share)) / variance, "se": variance**-0.5}


def trials(rng, n):
    variance = rng.uniform(0.05, 0.5, n)
    return {"effect": rng.normal(0.3, np.sqrt(variance + 0.1)), "variance": variance}


def dersimonian_laird(effect, variance):
    weight = 1 / variance
    q = np.sum(weight * (effect - np.average(effect, weights=weight)) ** 2)
    between = max(0, (q - len(effect) + 1) / (weight.sum() - np.sum(weight**2) / weight.sum()))
    weight = 1 / (variance + between)
    return {"value": np.average(effect, weights=weight), "se": weight.sum() ** -0.5}


def garch(rng, n):
    shocks, returns, variance = rng.normal(size=n), np.empty(n), 1.0
    for t in range(n):
        returns[t] = np.sqrt(variance) * shocks[t]
        variance = 0.05 + 0.1 * returns[t] ** 2 + 0.85 * variance
    return returns


def many_tests(rng, n):
    return stats.norm.sf(rng.normal(np.where(np.arange(n) < n // 10, 3.0, 0.0)))


def discoveries(p):
    passes = np.sort(p) <= 0.05 * np.arange(1, len(p) + 1) / len(p)
    return np.max(np.where(passes, np.arange(1, len(p) + 1), 0))


def two_arms(rng, n):
    return rng.normal(0, 1, 2 * n // 5), rng.normal(0.5, 2, 3 * n // 5)


def welch_rejects(x, y):
    return stats.ttest_ind(x, y, equal_var=False).pvalue < 0.05


def superiority(x, y):
    ranks = stats.rankdata(np.concatenate([x, y]))
    return (ranks[: len(x)].mean() - (len(x) + 1) / 2) / len(y)


def permutation_p(x, y, rng):
    pooled, extreme = np.concatenate([x, y]), 0
    for _ in range(199):
        extreme += rng.permutation(pooled)[: len(x)].sum() <= x.sum()
    return (extreme + 1) / 200


def waits(rng, n):
    wait = np.zeros(n)
    for customer in range(1, n):
        wait[customer] = np.maximum(
            wait[customer - 1] + rng.exponential(0.8) - rng.exponential(), 0
        )
    return wait


def _study(model, n, truth, *estimators):
    return {"model": model, "estimators": list(estimators), "estimand": truth, "grid": {"n": n}}


def exponential(rng, n):
    return rng.exponential(1.0, n)


WORKLOADS = {
    "tank": _study(
        lambda rng, n: rng.uniform(0, 1, n), 10, 1.0, lambda x: x.max() * (len(x) + 1) / len(x)
    ),
    "t_interval": _study(exponential, 30, 1.0, t_interval),
    "screening": _study(screening, 200, -1.0, crude, standardised),
    "location": _study(lambda rng, n: rng.standard_t(3, n), 100, 0.0, np.mean, np.median, trimmed),
    "ols_hc3": _study(unequal_variances, 100, 1.0, hc3),
    "logistic": _study(binary, 200, 0.5, newton_logistic),
    "bootstrap": _study(exponential, 50, 1.0, percentile_interval),
    "counts": _study(lambda rng, n: rng.poisson(rng.gamma(2.0, 2.5, n)), 100, 5.0, t_interval),
    "ar1": _study(autoregression, 200, 0.9, lambda y: y[1:] @ y[:-1] / (y[:-1] @ y[:-1])),
    "large_n": _study(lambda rng, n: rng.normal(0, 1, n), 1_000_000, 0.0, t_interval),
}

# From other fields.
FURTHER = {
    "log_rank": _study(censored_trial, 200, np.log(1.5), log_rank),
    "meta_analysis": _study(trials, 15, 0.3, dersimonian_laird),
    "value_at_risk": _study(garch, 250, -1.6, lambda returns: np.quantile(returns, 0.05)),
    "false_discovery": _study(many_tests, 200, 20.0, discoveries),
    "welch": _study(two_arms, 25, 0.0, welch_rejects),
    "rank_sum": _study(two_arms, 60, 0.5, superiority),
    "permutation": _study(two_arms, 25, 0.0, permutation_p),
    "queue": _study(waits, 100, 3.2, np.mean),
}
