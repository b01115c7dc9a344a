"""Small data sets on which an estimator must say that there is no answer, or take care."""

import numpy as np

import estimand as es


def design(x):
    return np.column_stack([np.ones(len(x)), x])


for name, fit in {
    "separation": lambda: es.glm([0, 0, 1, 1], design([1, 2, 3, 4]), "logistic"),
    "quasi-separation": lambda: es.glm([0, 1, 1, 1], design([0, 0, 1, 1]), "logistic"),
    "a two-by-two table": lambda: es.glm(
        [0, 0, 1, 0, 1, 1], design([0, 0, 0, 1, 1, 1]), "logistic"
    ),
    "a doubled column": lambda: es.ols([1, 3, 2], [[1, 2], [2, 4], [3, 6]]),
    "no root": lambda: es.solve_equations(lambda x, theta: theta**2 - x, [-3, -4, -5], 1.0),
    "data of all sizes": lambda: es.models.gamma.fit([1e-6, 1e-3, 0.1, 1, 3]),
    "equal observations": lambda: es.models.normal.fit([7, 7, 7]),
    "a constant bootstrap": lambda: es.bootstrap(np.mean, [7] * 5, rng=1),
    "ties in a permutation test": lambda: es.permutation_test(
        lambda x, y: x.sum(), ([0.1, 0.2], [0.3, 0.0]), alternative="greater"
    ),
}.items():
    try:
        print(f"{name}:\n{fit()}\n")
    except es.EstimationError as error:
        print(f"{name}:\n{error}\n")
