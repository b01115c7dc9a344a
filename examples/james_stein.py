"""Shrinking ten unrelated means towards zero has a lower total risk, whatever they are."""

import numpy as np

import estimand as es


def means(rng, size):
    return rng.normal(size, 1, 10)


def mle(x):
    return x


def james_stein(x):
    return (1 - (len(x) - 2) / (x @ x)) * x


grid = {"size": [0, 0.5, 1, 2, 4]}
result = es.simulate(
    means, [mle, james_stein], lambda size: np.full(10, size), grid=grid, reps=100_000, seed=1
)
print(result.compare("mle").query("estimator == 'james_stein'").to_string())
print(result.dominance())
