"""The expected contrast is lowest at the truth, and one sample's contrast at its own estimate."""

import matplotlib.pyplot as plt
import numpy as np

import estimand as es


def normal(rng, n, mu):
    return rng.normal(mu, 1, n)


candidates = np.linspace(-1, 3, 21)
contrast = es.discrepancy(lambda x, mu: (x - mu) ** 2 / 2, normal, candidates, n=20, mu=1, seed=1)
equation = es.discrepancy(lambda x, mu: x - mu, normal, candidates, n=20, mu=1, seed=1)
print(contrast[::5], equation[::5], sep="\n")

figure, axes = plt.subplots(1, 2, figsize=(9, 3.5))
for table, title, panel in zip([contrast, equation], ["ρ", "ψ"], axes, strict=True):
    table.plot(x="theta", y=["discrepancy", "sample"], title=title, ax=panel)
