import numpy as np
import pytest
from stored_studies import assert_same, median, normal, picky, sized, t_interval

import estimand as es


def test_each_scenario_stops_soon_after_its_own_target():
    result = sized(1, 16, estimators=[np.mean]).run(1e9, seed=1, until={"bias": 0.002})
    summary = result.summary()
    needed = 1 / (summary["n"] * 0.002**2)
    assert (summary["bias_mcse"] <= 0.002).all()
    assert summary["reps"].between(0.95 * needed, 1.3 * needed).all()
    assert result.complete and summary["reached"].all()
    assert "2 of 2 scenarios reached" in str(result)


def test_it_is_the_fixed_run_of_that_length_for_any_workers():
    study, until = sized(5), {"coverage": 0.003, "bias": 0.01}
    one, two = (study.run(1e6, seed=1, until=until, workers=workers) for workers in (1, 2))
    assert_same(one, two)
    fixed = study.run(one.summary()["reps"][0], seed=1)
    assert one.summary().drop(columns="reached").equals(fixed.summary())


def test_the_cap_holds_and_is_reported():
    result = sized(1, 100, estimators=[np.mean]).run(5000, seed=1, until={"bias": 0.005})
    assert result.summary()[["reps", "reached"]].values.tolist() == [[5000, False], [1000, True]]
    assert result.complete
    assert "Not reached: n=1." in " ".join(str(result).split())


def test_a_proportion_of_zero_does_not_stop_it():
    def always(x):
        return es.Estimate(x[0], lower=-1e9, upper=1e9)

    summary = sized(2, estimators=[always]).run(1e7, seed=1, until={"coverage": 1e-4}).summary()
    # The SE at (n + 2) / (n + 4) is close to sqrt(2) / n.
    assert 14_000 < summary["reps"][0] < 18_000


def test_heavy_tails_meet_a_target_on_a_median_but_not_on_a_moment():
    study = es.Study(lambda rng: rng.standard_cauchy(3), np.mean, 0)
    moment = study.run(20_000, seed=1, until={"bias": 1e6}).summary()
    assert (moment["reps"][0], moment["reached"][0]) == (20_000, False)
    assert study.run(20_000, seed=1, until={"median_bias": 0.03}).summary()["reached"][0]


def test_an_estimator_that_always_fails_reaches_nothing():
    study = es.Study(normal, [picky, t_interval], "mu", grid={"n": 3, "mu": -50})
    assert not study.run(3000, seed=1, until={"bias": 1}).summary()["reached"].any()


def test_a_tighter_target_goes_on_from_the_store(tmp_path):
    study = sized(5, 50)
    for reps, target in [(1500, 0.01), (1e7, 0.01), (1e7, 0.01), (1e7, 0.002)]:
        options = {"seed": 1, "until": {"bias": target}}
        whole = study.run(reps, **options)
        assert_same(study.run(reps, store=tmp_path, **options), whole, replicates=False)
        assert str(es.load(tmp_path)) == str(whole)


@pytest.mark.parametrize(
    ("until", "named"),
    [
        ({"coverge": 0.1}, "Did you mean 'coverage'"),
        ({"bias": 0}, "above 0"),
        ({"bias": float("nan")}, "above 0"),
        ({}, "must give measures"),
        (0.01, "must give measures"),
        ({"coverage": 0.1}, "no estimator here has"),
    ],
)
def test_bad_targets(until, named):
    with pytest.raises((ValueError, TypeError), match=named):
        sized(5, estimators=[median]).run(1e12, until=until)
