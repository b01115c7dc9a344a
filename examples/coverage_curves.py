"""Coverage of three intervals for a proportion. Saves the README's picture as readme.png."""

import numpy as np

import estimand as es


def heads(rng, n, p):
    return {"k": rng.binomial(n, p), "n": n}


def wald(k, n):
    share = k / n
    return es.Estimate(share, se=np.sqrt(share * (1 - share) / n))


def wilson(k, n):
    return es.proportion(k, n, method="wilson")


def clopper_pearson(k, n):
    return es.proportion(k, n, method="clopper_pearson")


grid = {"n": [20, 50], "p": np.linspace(0.05, 0.5, 91)}
result = es.simulate(heads, [wald, wilson, clopper_pearson], "p", grid=grid, reps=20_000, seed=1)

figure = result.plot.coverage("p")
figure.set_size_inches(8, 3.4)
figure.axes[0].set(ylim=(0.78, 1), yticks=[0.8, 0.85, 0.9, 0.95, 1])
figure.savefig("readme.png", dpi=160)
