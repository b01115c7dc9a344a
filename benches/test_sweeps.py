"""Looks for cliffs: every size and every sampler, beside batched NumPy."""

import numpy as np
import pytest

import estimand as es

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.parametrize("rival", ["estimand", "NumPy"]),
]
# Each case draws about this many numbers, and NumPy this many at a time.
NUMBERS, BATCH = 40_000_000, 1 << 16


def compete(race, case, rival, width, model, estimator, batched, share=1.0):
    reps = 8 * max(1, int(share * NUMBERS) // (8 * width))
    if rival == "estimand":
        assert race(
            case,
            rival,
            lambda: es.simulate(model, estimator, reps=reps, seed=1, workers=1, engine="native"),
            reps,
            rounds=2,
            warm=False,
        ).complete
        return
    rng, size = np.random.Generator(np.random.SFC64(1)), max(1, BATCH // width)
    batches = max(1, reps // (4 * size))
    results = race(
        case,
        rival,
        lambda: [batched(rng, size) for _ in range(batches)],
        batches * size,
        rounds=2,
        warm=False,
    )
    assert np.isfinite(results).all()


SIZES = [5, 100, 3000, 100_000, 10_000_000]


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("statistic", [np.mean, np.median], ids=["mean", "median"])
def test_location(race, statistic, n, rival):
    compete(
        race,
        f"{statistic.__name__}, n = {n:,}",
        rival,
        n,
        lambda rng: rng.normal(size=n),
        statistic,
        lambda rng, size: statistic(rng.standard_normal((size, n)), axis=1),
        share=8 if n > 10**6 else 1,
    )


@pytest.mark.parametrize(
    ("n", "p"), [*((n, 2) for n in SIZES), (1000, 10), (1000, 30), (1000, 100)]
)
def test_regression(race, n, p, rival):
    def model(rng):
        x = rng.normal(size=(n, p))
        return x, x[:, 0] + rng.normal(size=n)

    def batched(rng, size):
        x = rng.standard_normal((size, p, n))
        y = x[:, 0] + rng.standard_normal((size, n))
        return np.linalg.solve(x @ x.mT, x @ y[..., None])[:, 0]

    compete(
        race,
        f"n = {n:,}, p = {p}",
        rival,
        n * (p + 1),
        model,
        lambda x, y: np.linalg.solve(x.T @ x, x.T @ y)[0],
        batched,
        share=24 if n > 10**6 else 1,
    )


@pytest.mark.parametrize("n", [*SIZES[:-1], 1_000_000])
def test_bootstrap(race, n, rival):
    def batched(rng, size):
        return [
            rng.standard_normal(n).take(rng.integers(0, n, (50, n))).mean(axis=1).std()
            for _ in range(size)
        ]

    compete(
        race,
        f"50 resamples, n = {n:,}",
        rival,
        50 * n,
        lambda rng: rng.normal(size=n),
        lambda x, rng: rng.choice(x, (50, n)).mean(axis=1).std(),
        batched,
        share=30 if n > 10**5 else 1,
    )


SAMPLERS = [
    "random()", "integers(0, 1000)", "normal(1, 2)", "lognormal()", "exponential()", "gamma(0.3)",
    "gamma(5)", "chisquare(3)", "standard_t(4)", "beta(0.5, 0.5)", "beta(2, 5)",
    "standard_cauchy()",
    "laplace()", "logistic()", "gumbel()", "weibull(1.5)", "pareto(3)", "binomial(1, 0.3)",
    "binomial(10, 0.3)", "binomial(100, 0.3)", "binomial(10000, 0.3)", "poisson(0.5)", "poisson(8)",
    "poisson(35)", "poisson(1000)", "geometric(0.2)", "negative_binomial(3, 0.4)",
    "hypergeometric(5, 7, 4)", "hypergeometric(500, 700, 300)", "f(3, 9)", "wald(1, 2)",
]  # fmt: skip


@pytest.mark.parametrize("call", SAMPLERS)
def test_sampler(race, call, rival):
    method, _, arguments = call[:-1].partition("(")
    values = [
        float(value) if "." in value else int(value) for value in arguments.split(", ") if value
    ]
    compete(
        race,
        call,
        rival,
        100,
        lambda rng: getattr(rng, method)(*values, size=100),
        np.mean,
        lambda rng, size: getattr(rng, method)(*values, size=(size, 100)).mean(axis=1),
        share=0.25,
    )
