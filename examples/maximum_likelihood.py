"""Maximum likelihood in a study: its bias, its variance against the bound, and where that fails."""

import numpy as np

import estimand as es
from estimand import models

print(
    "Information:",
    models.bernoulli.information(n=10, p=0.2),
    models.exponential.information(n=10, rate=4),
)

# The MLE of a variance has the mean (n − 1) σ² / n, and its variance lies below the bound.
variances = {
    "mle": lambda x: models.normal.fit(x)["sigma"].value ** 2,
    "unbiased": lambda x: x.var(ddof=1),
}
grid = {"n": [5, 50], "mu": 0, "sigma": 2}
print(
    es.simulate(models.normal, variances, lambda sigma: sigma**2, grid=grid, seed=1).cramer_rao(),
    "\n",
)

# With unit variance and φ = 0.8, the mean of 50 values has variance 0.164 and not 0.02.
at = {"n": 50, "phi": 0.8, "sigma": 0.6}
print(es.simulate(models.ar1, np.mean, 0.0, grid=at, seed=1).summary()[["mse", "mse_mcse"]])
print(models.ar1.fit(models.ar1(np.random.default_rng(1), **at), interval="profile"), "\n")

# The support moves: the MLE is the maximum, with mean 10/11 and MSE 1/66, and has no SE.
print(
    es.simulate(
        models.uniform,
        {"mle": lambda x: models.uniform.fit(x)[0]},
        "theta",
        grid={"n": 10, "theta": 1},
        seed=1,
    )
)
