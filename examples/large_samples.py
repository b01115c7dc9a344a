"""Which estimators are consistent, how fast their errors shrink, and how normal they become."""

import numpy as np

import estimand as es

LAWS = {
    "exponential": lambda rng, n: rng.exponential(1.0, n) - 1,
    "t(1.5)": lambda rng, n: rng.standard_t(1.5, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
}


def sample(rng, n, law):
    return LAWS[law](rng, n)


def first(x):
    return x[0]


grid = {"law": list(LAWS), "n": [10, 100, 1000]}
result = es.simulate(sample, [np.mean, first], 0, grid=grid, reps=30_000, seed=1)
table = result.convergence(over="n", epsilon=0.5)
print(*table.attrs["notes"], sep="\n")
columns = ["n", "exceedance", "chebyshev_bound", "kolmogorov", "berry_esseen_bound"]
print(table.query("law == 'exponential' and estimator == 'mean'")[columns])
