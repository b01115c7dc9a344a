"""Estimating the top of a uniform range: the maximum beats the mean, and converges as 1/n."""

import numpy as np

import estimand as es


def serials(rng, n, top=1.0):
    return rng.uniform(0, top, n)


estimators = {
    "maximum": np.max,
    "unbiased": lambda x: x.max() * (len(x) + 1) / len(x),
    "least_mse": lambda x: x.max() * (len(x) + 2) / (len(x) + 1),
    "twice_mean": lambda x: 2 * x.mean(),
    "three": lambda x: 3.0,
}
result = es.simulate(serials, estimators, "top", grid={"n": [10, 100, 1000]}, reps=40_000, seed=1)
print(result)
table = result.convergence(epsilon=0.1)
print(*table.attrs["notes"], sep="\n")
