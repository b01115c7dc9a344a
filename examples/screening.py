"""A crude comparison estimates its own estimand well, and the causal effect not at all."""

import numpy as np

import estimand as es


def screening(rng, n, confounding, effect=-1.0):
    c = rng.binomial(1, 0.5, n)
    a = rng.binomial(1, 0.5 + confounding * (2 * c - 1))
    return {"c": c, "a": a, "y": 2 + 3 * c + effect * a + rng.normal(0, 1, n)}


def crude(a, y):
    return y[a == 1].mean() - y[a == 0].mean()


def standardised(c, a, y):
    return sum((c == k).mean() * crude(a[c == k], y[c == k]) for k in (0, 1))


ledger = es.Ledger(
    model="independent draws of (C, A, Y)",
    parameter="their joint distribution",
    observed_estimand=("E[Y | A = 1] − E[Y | A = 0]", es.functional(crude, at={"n": 200_000})),
    scientific_target=("E[Y(1) − Y(0)]", "effect"),
    bridging_assumptions="who is screened does not depend on their prognosis",
    what_would_break_it="people at high risk (C = 1) seek screening",
)
# The grid sweeps the strength of what would break the bridge, from a fair coin upwards.
grid = {"n": [200, 2000], "confounding": [0, 0.15, 0.3]}
result = es.simulate(screening, [crude, standardised], grid=grid, ledger=ledger, seed=1)
print(result)

# Without noise, the two are exact.
c, a, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1], [2, 1, 5, 4]], [160, 40, 40, 160], axis=1)
print(f"Noiseless: crude {crude(a, y):.1f}, standardised {standardised(c, a, y):.1f}")


def unconfounded(rng, n):
    """Gives the same law of (A, Y) as confounding = 0.3, with an effect of +0.8."""
    y0, y1 = (
        2 + 3 * rng.binomial(1, p, n) - arm + rng.normal(0, 1, n) for arm, p in [(0, 0.2), (1, 0.8)]
    )
    a = rng.binomial(1, 0.5, n)
    return {"a": a, "y": np.where(a == 1, y1, y0), "_effect": (y1 - y0).mean()}


twin = es.simulate(unconfounded, crude, "_effect", grid={"n": 200}, seed=1)
print(twin)
