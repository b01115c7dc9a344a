"""Three things often confused: a ridge, isolated twins, and a model that is not regular."""

import numpy as np
from scipy import stats

import estimand as es

REAL, SHARE = (-np.inf, np.inf), (0, 1)

ridge = es.Model(
    lambda rng, n, alpha, beta: rng.normal(alpha + beta, 2.0, n), {"alpha": REAL, "beta": REAL}
)
at = {"n": 25, "alpha": 1.0, "beta": 0.5}
print(ridge.information(**at))
print(ridge.identifiability("alpha", **at))
print("The bound for alpha + beta:", ridge.cramer_rao(lambda alpha, beta: alpha + beta, **at), "\n")

# A prior gives the ridge a top, but the data still say nothing along it.
x = ridge(np.random.default_rng(1), **at)
print(ridge.fit(x, prior={"alpha": stats.norm(0, 10), "beta": stats.norm(0, 10)}), "\n")

means = es.Model(
    lambda rng, n, mu1, mu2, s2: rng.normal(mu1 + mu2, np.sqrt(s2), n),
    {"mu1": REAL, "mu2": REAL, "s2": (0, np.inf)},
)
for name, estimand in {"s2": "s2", "mu1 / mu2": lambda mu1, mu2: mu1 / mu2}.items():
    print(name, means.identifiability(estimand, n=10, mu1=1, mu2=2, s2=3).kind)

curved = es.Model(lambda rng, n, p, q: rng.binomial(1, p * q, n), {"p": SHARE, "q": SHARE})
print("\n", curved.identifiability(lambda p, q: p * q, n=10, p=0.5, q=0.4), "\n", sep="")

# Which component each value came from is not returned, so the likelihood must be given.
mixture = es.Model(
    lambda rng, n, mu1, mu2: rng.normal(np.where(rng.binomial(1, 0.5, n), mu1, mu2)),
    {"mu1": REAL, "mu2": REAL},
    loglik=lambda x, mu1, mu2: np.log((stats.norm.pdf(x, mu1) + stats.norm.pdf(x, mu2)) / 2),
)
print(mixture.information(n=1, mu1=-1, mu2=1))
print(mixture.identifiability(n=1, mu1=-1, mu2=1), "\n")

print(es.models.uniform.identifiability(n=10, theta=1))
