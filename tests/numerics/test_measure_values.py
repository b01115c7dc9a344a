"""The measures against direct formulas, and their Monte Carlo SEs against their spread."""

import numpy as np
import pytest
from scipy import stats

import estimand as es
from estimand.measures import MEASURES

nan = np.nan


def of_table(truth, **fields):
    """The summary of given estimates, one for each replication."""
    columns = {name: np.array(values, float) for name, values in fields.items()}
    (reps,) = {len(values) for values in columns.values()}

    def estimator(rep):
        return {name: values[rep % reps] for name, values in columns.items()}

    study = es.Study(lambda rng: rng.streams.replication, estimator, truth)
    return study.run(reps, engine="python").summary().iloc[0]


def test_small_tables():
    found = of_table(3, value=[1, 2, 3, 4, 5])
    assert found[["mse", "mse_mcse", "rmse", "rmse_mcse"]].tolist() == pytest.approx(
        [2, 0.836660, 1.414214, 0.295804], abs=1e-6
    )
    found = of_table(2, value=[1, 2, 3, 4, 10], se=[1, 1, 1, 1, nan])
    assert found[["bias", "bias_mcse", "n_se"]].tolist() == pytest.approx([2, 1.581139, 4])
    found = of_table(0, lower=[-1, 0, 1, -2], upper=[1, 2, 3, -1])
    assert found[["coverage", "coverage_mcse", "width"]].tolist() == [0.5, 0.25, 1.75]
    assert (found.miss_below, found.miss_above) == (0.25, 0.25)


def test_a_negative_truth_and_a_truth_of_zero():
    found = of_table(-2, value=[-1, -2, -4, 1])
    assert found.relative_bias == -0.25 and found.relative_bias_mcse == found.bias_mcse / 2
    assert not (found.filter(like="_mcse") < 0).any()
    found = of_table(0, value=[-1, -2, -4, 1])
    assert np.isnan([found.relative_bias, found.relative_bias_mcse]).all()


def test_the_wald_interval_whose_se_is_often_zero():
    def wald(k):
        return es.Estimate(k / 20, se=np.sqrt(k / 20 * (1 - k / 20) / 20))

    result = es.simulate(lambda rng: rng.binomial(20, 0.05), wald, 0.05, reps=10**6, seed=1)
    assert result.summary().coverage[0] == pytest.approx(0.639, abs=0.0025)


def mean(x):
    return es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1)


def test_a_mean_of_a_billion_changes_nothing():
    options = {"grid": {"mu": [0, 1e9]}, "common_random_numbers": True, "seed": 1}
    table = es.simulate(lambda rng, mu: rng.normal(mu, 1, 10), mean, "mu", **options).summary()
    for name in ("empirical_se", "empirical_se_mcse", "coverage", "model_se", "mse", "se_ratio"):
        assert table[name][1] == pytest.approx(table[name][0], rel=1e-6)


def skewed(rng, varying):
    theta = rng.gamma(4, 0.25) if varying else 1.0
    return {"x": theta * rng.exponential(1, 8), "_theta": theta}


def shrunk(x):
    """Biased, sometimes failing, and sometimes without an SE."""
    if x[0] < 0.05:
        raise es.EstimationError
    whole = mean(x)
    return es.Estimate(0.9 * whole.value, se=np.where(x[1] < 0.1, nan, whole.se), df=3)


def linex(estimate, truth):
    return np.expm1(0.3 * (estimate - truth)) - 0.3 * (estimate - truth)


@pytest.mark.parametrize("varying", [False, True])
def test_each_measure_is_its_formula(varying):
    grid = {"varying": varying}
    result = es.simulate(skewed, shrunk, "_theta", grid=grid, loss=linex, reps=5000, seed=1)
    found, table = result.summary().iloc[0], result.replicates().dropna(subset="value")
    error, with_se = table.value - table.truth, table.dropna(subset="se")
    means = {
        "mean_estimate": table.value,
        "bias": error,
        "mse": error**2,
        "mae": abs(error),
        "risk": linex(table.value, table.truth),
        "width": with_se.upper - with_se.lower,
    }
    shares = {
        "coverage": with_se.truth.between(with_se.lower, with_se.upper),
        "miss_below": with_se.upper < with_se.truth,
        "miss_above": with_se.lower > with_se.truth,
        "rejection_rate": with_se.pvalue <= 0.05,
    }
    model_se = np.sqrt((with_se.se**2).mean())
    wanted = {
        **{name: values.mean() for name, values in (means | shares).items()},
        **{f"{name}_mcse": stats.sem(values) for name, values in means.items()},
        **{f"{name}_mcse": stats.sem(values, ddof=0) for name, values in shares.items()},
        "relative_bias": error.mean() / table.truth.mean(),
        "empirical_se": error.std(),
        "rmse": np.sqrt((error**2).mean()),
        "median_bias": error.median(),
        "median_abs_error": abs(error).median(),
        "model_se": model_se,
        "se_ratio": model_se / error.std(),
        "failed": 5000 - len(table),
        **dict.fromkeys(["n_se", "n_interval", "n_pvalue"], len(with_se)),
    }
    assert wanted.keys() >= set(MEASURES)
    assert found[list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("varying", [False, True])
def test_each_monte_carlo_se_matches_the_spread_over_seeds(varying):
    """The components of an array are independent studies, and far quicker than as many seeds."""
    copies = 100

    def model(rng):
        theta = rng.gamma(4, 0.25, copies) if varying else np.ones(copies)
        return {"x": theta[:, None] * rng.exponential(1, (copies, 8)), "_theta": theta}

    def estimator(x):
        se = x.std(axis=1, ddof=1) / np.sqrt(8)
        return es.Estimate(0.9 * x.mean(axis=1), se=np.where(x[:, 1] < 0.1, nan, 0.6 * se), df=3)

    study = es.Study(model, estimator, "_theta")
    tables = [study.run(2000, seed=seed, keep=0).summary()[:copies] for seed in range(30)]
    ratios = {}
    for name in MEASURES:
        values, errors = (
            np.ravel([table[name + end] for table in tables]) for end in ("", "_mcse")
        )
        ratios[name] = np.sqrt(np.mean(errors**2)) / values.std(ddof=1)
    # The spread of 3,000 values is itself known to 1.3%.
    assert ratios == pytest.approx(dict.fromkeys(MEASURES, 1), abs=0.055)


@pytest.mark.parametrize("reps", [2000, 100_000])
@pytest.mark.parametrize(
    ("draw", "heavy"),
    [
        (lambda rng, size: rng.standard_cauchy(size), True),
        (lambda rng, size: 1 / rng.normal(0.5, 1, size), True),
        (lambda rng, size: rng.pareto(1.2, size), True),
        (lambda rng, size: rng.normal(1e6, 1, size), False),
        (lambda rng, size: rng.exponential(1, size), False),
        (lambda rng, size: rng.standard_t(4, size), False),
        (lambda rng, size: rng.lognormal(0, 0.7, size), False),
        (lambda rng, size: rng.binomial(1, 0.01, size), False),
        (lambda rng, size: rng.poisson(0.1, size), False),
        (lambda rng, size: np.zeros(size), False),
    ],
)
def test_heavy_tails(draw, heavy, reps):
    result = es.simulate(lambda rng: draw(rng, 40), lambda x: x, reps=reps, seed=1, keep=0)
    assert (result.summary().heavy_tails == heavy).mean() >= 0.95


def test_heavy_tails_are_pointed_out_and_the_medians_still_serve():
    result = es.simulate(lambda rng: rng.standard_cauchy(5), np.mean, 0, seed=1)
    found = result.summary().iloc[0]
    assert abs(found.median_abs_error - 1) < 4 * found.median_abs_error_mcse
    assert abs(found.median_bias) < 4 * found.median_bias_mcse
    assert "median" in str(result) and "tails" in str(result)
