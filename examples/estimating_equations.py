"""Moments and least squares as estimating equations, on one data set and then in a study."""

import numpy as np

import estimand as es


def moments(x, theta):
    mu, s2 = theta["mu"], theta["s2"]
    return np.array([x - mu, (x - mu) ** 2 - s2])


def model(rng, n):
    x = np.column_stack([np.ones(n), rng.normal(size=n)])
    return {"x": x, "y": x @ np.array([1.0, 2.0]) + rng.standard_t(3, n)}


def least_squares(x, y):
    return es.minimize_contrast(lambda x, y, beta: (y - x @ beta) ** 2, (x, y), np.zeros(2))


def huber(x, y):
    def psi(x, y, beta):
        return x * np.clip(y - x @ beta, -1.345, 1.345)

    return es.solve_equations(psi, (x, y), np.zeros(2))


x, y = model(np.random.default_rng(1), 100).values()

# The mean, and the variance with divisor n.
fit = es.solve_equations(moments, y, {"mu": 0, "s2": 1})
print(fit, fit.transform(lambda theta: np.sqrt(theta[1]) / theta[0]), sep="\n\n", end="\n\n")

# The same table twice: the sandwich of least squares is HC0.
print(least_squares(x, y), es.ols(y, x, cov="HC0"), sep="\n\n", end="\n\n")

print(es.simulate(model, [least_squares, huber], np.array([1.0, 2.0]), grid={"n": 100}, seed=1))
