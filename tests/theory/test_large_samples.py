import numpy as np
import pytest
from scipy import stats

import estimand as es


def normal(rng, n):
    return rng.normal(0, 1, n)


def coin(rng, n, p=0.3):
    return {"k": rng.binomial(n, p), "n": n}


def share(k, n):
    return k / n


def converging(model, estimators, truth=0, sizes=(10, 100, 1000), reps=20_000, epsilon=0.5):
    result = es.simulate(model, estimators, truth, grid={"n": sizes}, reps=reps, seed=1)
    return result.convergence(epsilon=epsilon)


def test_the_mean_shrinks_as_root_n_under_chebyshevs_bound():
    table = converging(normal, np.mean, epsilon=0.1)
    assert abs(table["rate"][0] - 0.5) < 4 * table["rate_se"][0] < 0.03
    assert (table["consistency"] == "for").all()
    chance = 2 * stats.norm.sf(0.1 * np.sqrt(table["n"]))
    assert (abs(table["exceedance"] - chance) < 4 * table["exceedance_mcse"]).all()
    assert (
        abs(table["chebyshev_bound"] - 100 / table["n"]) < 4 * table["chebyshev_bound_mcse"]
    ).all()
    assert "mean: evidence for consistency" in str(table)


@pytest.mark.parametrize(
    "estimator",
    [
        lambda x: x[0],
        lambda x: 3.0,
        lambda x: x.mean() + 0.02,
        lambda x: np.where(x[0] > 1, 1.0, x.mean()),
    ],
    ids=["first", "constant", "small bias", "sometimes wrong"],
)
def test_inconsistent_estimators(estimator):
    assert (converging(normal, estimator)["consistency"] == "against").all()


def test_a_rare_error_that_stays_is_no_evidence_for():
    table = converging(normal, lambda x: np.where(x[0] > 2, 1.0, x.mean()))
    assert (table["consistency"] == "undecided").all()


def test_a_bias_that_vanishes_and_an_error_that_does():
    table = converging(normal, {"ridge": lambda x: (x.sum() + 5) / len(x), "zero": lambda x: 0.0})
    assert (table["consistency"] == "for").all()


def test_heavy_tails():
    table = converging(lambda rng, n: rng.standard_t(1.5, n), np.mean)
    assert table["rate"][0] == pytest.approx(1 / 3, abs=0.05)
    assert (table["consistency"] == "for").all()
    assert table["heavy_tails"].all()
    assert table[["chebyshev_bound", "berry_esseen_bound"]].isna().all(axis=None)
    cauchy = converging(lambda rng, n: rng.standard_cauchy(n), np.mean)
    assert (cauchy["consistency"] == "against").all()


def test_the_distance_to_the_normal_beside_berry_esseen():
    table = converging(
        lambda rng, n: rng.exponential(1, n), [np.mean, np.median], 1, (10, 100), 100_000
    )
    mean = table.query("estimator == 'mean'")
    for name, known in [
        ("kolmogorov", [0.042114, 0.0133]),
        ("berry_esseen_bound", [0.362533, 0.114643]),
    ]:
        assert (abs(mean[name] - known) < 4 * mean[f"{name}_mcse"]).all()
    assert table.query("estimator == 'median'")["berry_esseen_bound"].isna().all()


def test_berry_esseen_needs_independent_terms():
    table = converging(lambda rng, n: normal(rng, n) + rng.normal(), np.mean, sizes=(50, 100))
    assert table["berry_esseen_bound"].isna().all()


def test_the_maximum_shrinks_as_one_over_n():
    table = converging(lambda rng, n: rng.random(n), np.max, 1, epsilon=0.002)
    assert table["rate"][0] == pytest.approx(1, abs=0.02)
    assert (abs(table["exceedance"] - 0.998 ** table["n"]) < 4 * table["exceedance_mcse"]).all()


def test_convergence_of_an_exact_result():
    result = es.Study(coin, share, "p", grid={"n": [200, 20, 60], "p": [0.3, 0.5]}).exact()
    table = result.convergence(epsilon=0.1)
    law, n, p = stats.binom(table["n"], table["p"]), table["n"], table["p"]
    beyond = law.cdf(np.round(n * (p - 0.1)) - 1) + law.sf(np.round(n * (p + 0.1)))
    np.testing.assert_allclose(table["exceedance"], beyond)
    np.testing.assert_allclose(table["rate"], 0.5, atol=0.02)
    assert (table["consistency"] == "for").all()


def test_a_short_run_decides_nothing():
    table = converging(normal, np.mean, reps=50, epsilon=None)
    assert (table["consistency"] == "undecided").all()


@pytest.mark.parametrize(
    ("run", "ask", "message"),
    [
        ({}, {"over": "m"}, "no parameter 'm'"),
        ({}, {"epsilon": 0}, "above 0"),
        ({"keep": 0}, {}, "keep="),
        ({"grid": {"n": 5}}, {}, "two or more"),
        ({"estimand": None}, {}, "need an estimand"),
    ],
)
def test_convergence_names_what_it_lacks(run, ask, message):
    result = es.simulate(normal, np.mean, **{"estimand": 0, "grid": {"n": [5, 9]}, "reps": 9} | run)
    with pytest.raises(ValueError, match=message):
        result.convergence(**ask)


def test_sample_sizes_for_a_width_and_a_risk():
    def z(x):
        return es.Estimate(x.mean(), se=1 / np.sqrt(len(x)))

    study = es.Study(normal, z, 0)
    row = study.sample_size({"width": 0.5}, reps=100, seed=1).iloc[0]
    assert row[["n", "n_lower", "n_upper"]].tolist() == [62, 62, 62]
    row = study.sample_size({"risk": 0.0099}, reps=20_000, seed=1).iloc[0]
    assert row["n_lower"] <= row["n"] <= row["n_upper"] < row["n_lower"] + 12
    assert row["n_lower"] - 2 <= 102 <= row["n_upper"] + 2


def test_an_exact_sample_size_is_the_smallest_on_a_sawtooth():
    def test(k, n):
        return es.Estimate(pvalue=stats.binom.sf(k - 1, n, 0.5))

    table = es.Study(coin, test, grid={"p": [0.7, 0.8]}).sample_size({"power": 0.8})
    sizes = np.arange(2, 100)
    for row in table.itertuples():
        power = stats.binom.sf(stats.binom.isf(0.05, sizes, 0.5), sizes, row.p)
        assert row.n == row.n_lower == row.n_upper == sizes[power >= 0.8][0]
        assert row.rejection_rate_mcse == 0


def test_a_target_out_of_reach():
    study = es.Study(normal, {"mean": np.mean, "first": lambda x: x[0]}, 0)
    table = study.sample_size({"mse": 0.1}, bounds=(2, 50), reps=2000, seed=1)
    assert table["n"].isna().tolist() == [False, True]
    with pytest.raises(ValueError, match="what width needs"):
        study.sample_size({"width": 0.1})
    with pytest.raises(ValueError, match="Did you mean 'width'"):
        study.sample_size({"widht": 0.1})


def near(table, expected):
    return (abs(table["discrepancy"] - expected) <= 4 * table["discrepancy_mcse"] + 1e-12).all()


def test_the_discrepancy_of_a_vector_estimating_function():
    def psi(x, theta):
        return np.array([x - theta[0], (x - theta[0]) ** 2 - theta[1]])

    table = es.discrepancy(psi, normal, theta=[[0, 1], [1, 1]], n=10, seed=1)
    assert table.columns[:3].tolist() == ["theta[0]", "theta[1]", "component"]
    assert near(table, [0, 0, -1, 1])


@pytest.mark.parametrize("named", [True, False])
def test_the_discrepancy_of_a_regression(named):
    def line(rng, theta, n=20):
        x = rng.normal(0, 1, n)
        y = theta * x + rng.normal(0, 1, n)
        return {"y": y, "n": n, "x": x} if named else (x, y)

    slopes = np.linspace(0, 4, 41)
    table = es.discrepancy(
        lambda x, y, b: (y - b * x) ** 2, line, slopes, theta=2, reps=2000, seed=1
    )
    assert near(table, (slopes - 2) ** 2 + 1)
    # One sample's contrast is a parabola only if every candidate saw the same sample.
    assert np.ptp(np.diff(table["sample"], 2)) < 1e-9


def test_an_infinite_contrast_has_no_discrepancy():
    def rho(x, top):
        return np.where(x <= top, np.log(top), np.inf)

    table = es.discrepancy(rho, lambda rng: rng.random(), [0.5, 2], reps=1000, seed=1)
    assert np.isnan(table["discrepancy"][0])
    assert table["discrepancy"][1] == pytest.approx(np.log(2))
