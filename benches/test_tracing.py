"""What tracing costs: studies of so few replications that little else is timed."""

import numpy as np
import pytest
from scipy import special

import estimand as es


def regression(rng):
    x = rng.normal(size=(200, 4))
    return {"x": x, "y": rng.binomial(1, special.expit(x[:, 0]))}


def straight_line(x, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), x], y)[0][1]


def newton_loop(x, y):
    beta = np.zeros(4)
    for _ in range(25):
        p = special.expit(x @ beta)
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (y - p))
        beta += step
        if np.abs(step).max() < 1e-8:
            break
    return beta[0]


def branch_in_each_of_200_steps(x, y):
    total = 0.0
    for i in range(len(y)):
        if y[i] == 1:
            total += x[i, 0]
    return total


@pytest.mark.parametrize("estimator", [straight_line, newton_loop, branch_in_each_of_200_steps])
def test_tracing(benchmark, estimator):
    result = benchmark(es.simulate, regression, estimator, reps=8, seed=1, workers=1)
    assert set(result.engines.values()) == {"native"}
