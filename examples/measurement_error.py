"""Noise in a regressor shrinks the slope by its reliability, at every sample size."""

import estimand as es


def noisy(rng, n, slope=0.02):
    x = rng.normal(0, 30, n)
    return {"w": x + rng.normal(0, 300**0.5, n), "y": slope * x + rng.normal(0, 1, n)}


def naive(w, y):
    return ((w - w.mean()) @ y) / (len(w) * w.var())


def corrected(w, y):
    return naive(w, y) / 0.75


ledger = es.Ledger(
    model="Y is linear in X, and only W = X + U is seen",
    parameter="the slope, and the variances of X, U and the noise",
    observed_estimand=("the slope of Y on W", es.functional(naive, at={"n": 200_000})),
    scientific_target=("the slope of Y on X", "slope"),
    bridging_assumptions="W measures X without error",
    what_would_break_it="X is measured once, and varies from day to day",
)
result = es.simulate(noisy, [naive, corrected], grid={"n": 500}, ledger=ledger, seed=1)
print(result)
