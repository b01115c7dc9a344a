"""Exact coverage beside vectorised SciPy, and a risk curve beside one long scenario."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import estimand as es

N, PS = 100, np.linspace(0.0005, 0.9995, 1000)
METHODS = ("wald", "wilson", "agresti_coull", "jeffreys", "clopper_pearson")
TOTAL_REPS = 10**8


def coin(rng, n, p):
    return {"k": rng.binomial(n, p), "n": n}


def interval(k, n, method):
    return es.proportion(k, n, method=method)


def coverage_by_estimand():
    intervals = {method: partial(interval, method=method) for method in METHODS}
    result = es.Study(coin, intervals, "p", grid={"n": N, "p": PS}).exact()
    return result.summary()["coverage"].to_numpy().reshape(len(PS), len(METHODS))


def coverage_by_scipy():
    """Coverage alone, with the intervals written out by hand."""
    k, z = np.arange(N + 1), stats.norm.ppf(0.975)
    share, centre = k / N, (k + z**2 / 2) / (N + z**2)
    halves = [
        (share, z * np.sqrt(share * (1 - share) / N)),
        (centre, z * np.sqrt(N * share * (1 - share) + z**2 / 4) / (N + z**2)),
        (centre, z * np.sqrt(centre * (1 - centre) / (N + z**2))),
    ]
    bounds = [(middle - half, middle + half) for middle, half in halves]
    for low, high in [((0.5, 0.5), (0.5, 0.5)), ((0, 1), (1, 0))]:
        lower = stats.beta.ppf(0.025, k + low[0], N - k + low[1])
        upper = stats.beta.ppf(0.975, k + high[0], N - k + high[1])
        bounds.append((np.where(k == 0, 0, lower), np.where(k == N, 1, upper)))
    p = PS[:, None]
    mass = stats.binom.pmf(k, N, p)
    return np.column_stack([(mass * ((low <= p) & (p <= high))).sum(1) for low, high in bounds])


@pytest.mark.benchmark(group="exact coverage")
@pytest.mark.parametrize("compute", [coverage_by_estimand, coverage_by_scipy])
def test_exact_coverage(benchmark, compute):
    np.testing.assert_allclose(benchmark(compute), coverage_by_scipy(), atol=1e-12)


def mle(k, n):
    return k / n


def laplace(k, n):
    return (k + 1) / (n + 2)


def minimax(k, n):
    return (k + 2) / (n + 4)


def sample(rng, n, p):
    return rng.normal(p, 1.0, n)


STUDIES = {
    "binomial": (coin, [mle, laplace, minimax]),
    "normal": (sample, [np.mean, np.median]),
}


@pytest.mark.parametrize("points", [1, 101])
@pytest.mark.parametrize("name", STUDIES)
def test_risk_curve(benchmark, name, points):
    benchmark.group = f"risk curve, {name}"
    # The one scenario has the curve's average variance, on which a sampler's speed depends.
    grid = {"n": 16, "p": np.linspace(0, 1, points) if points > 1 else 0.21}
    study = es.Study(*STUDIES[name], "p", grid=grid)
    reps = (TOTAL_REPS if benchmark.enabled else 10**5) // points

    def curve():
        return study.run(reps, seed=1, common_random_numbers=True, engine="native").summary()

    assert benchmark.pedantic(curve, rounds=3)["risk"].notna().all()


@pytest.mark.benchmark(group="decisions")
@pytest.mark.parametrize(
    ("method", "argument"), [("bayes_risk", stats.beta(2, 2)), ("worst_case", (0, 1))]
)
def test_decision(benchmark, method, argument):
    study = es.Study(coin, [mle, laplace, minimax], "p", grid={"n": 16})
    table = benchmark(getattr(study, method), {"p": argument})
    assert table.filter(like="_risk").iloc[2, 0] == pytest.approx(0.01)
