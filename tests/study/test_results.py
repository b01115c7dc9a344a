"""The options of a run, its engines, and the members of its result."""

import inspect

import numpy as np
import pytest

import estimand as es


def model(rng, n=4, theta=1.0):
    return rng.normal(theta, 1, n)


def opaque(x):
    return float(repr(float(x[0])))


def test_the_columns_of_the_tables():
    result = es.simulate(model, [np.mean, np.median], "theta", grid={"n": [2, 3]}, reps=50)
    measures = """mean_estimate bias relative_bias empirical_se mse rmse mae risk median_bias
        median_abs_error model_se se_ratio coverage miss_below miss_above width rejection_rate"""
    counts = "n estimator estimand truth reps failed n_se n_interval n_pvalue heavy_tails"
    wanted = {*counts.split(), *(name + end for name in measures.split() for end in ("", "_mcse"))}
    summary, replicates = result.summary(), result.replicates()
    assert wanted <= set(summary) and summary.columns[0] == "n"
    assert summary[["n", "estimator"]].to_numpy().tolist() == [
        [n, name] for n in (2, 3) for name in ("mean", "median")
    ]
    assert " ".join(replicates) == "n rep estimator estimand truth value se lower upper pvalue"
    assert len(replicates) == 200 and result.failures().empty and result.complete


def test_a_seed_is_drawn_and_recorded():
    first, second = (es.simulate(model, np.mean, reps=20) for _ in range(2))
    assert first.seed != second.seed and not first.summary().equals(second.summary())
    assert es.simulate(model, np.mean, reps=20, seed=first.seed).summary().equals(first.summary())


@pytest.mark.parametrize(("keep", "kept"), [(0, 0), (7, 7), (1.5e3, 1500), (10**9, 3000)])
def test_the_summary_does_not_depend_on_keep(keep, kept, simulate):
    some, every = (simulate(model, np.max, "theta", reps=3000, keep=k) for k in (keep, "all"))
    assert some.summary().equals(every.summary())
    assert some.replicates().value.tolist() == every.replicates().value.tolist()[:kept]


def test_keep_and_the_medians_stop_at_a_hundred_thousand():
    auto, every = (
        es.simulate(model, np.max, 1, reps=130_000, seed=1, keep=keep) for keep in ("auto", "all")
    )
    assert (len(auto.replicates()), len(every.replicates())) == (100_000, 130_000)
    assert every.summary().median_bias[0] == np.median(auto.replicates().value - 1)


def test_data_draws_any_replication_at_once():
    result = es.simulate(model, np.sum, grid={"n": [2, 3], "theta": [0, 0.3]}, reps=10, seed=1)
    kept = result.replicates().query("n == 3 and theta == 0.3 and rep == 9").value.item()
    assert result.data(9, n=3, theta=0.1 * 3).sum() == pytest.approx(kept)
    assert result.data(10**9 - 1, n=2, theta=0).shape == (2,)
    for parameters in ({}, {"n": 2}, {"n": 4, "theta": 0}, {"m": 2}):
        with pytest.raises(ValueError, match="must fit one"):
            result.data(0, **parameters)
    with pytest.raises(ValueError, match="rep must be"):
        result.data(-1, n=2, theta=0)


def test_each_function_falls_back_on_its_own_with_one_warning():
    line = inspect.getsourcelines(opaque)[1] + 1
    study = es.Study(model, [np.mean, opaque], grid={"n": [2, 3]})
    with pytest.warns(es.FallbackWarning, match=f"'opaque'.*because.*line {line}") as caught:
        result = study.run(100, seed=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert result.engines == {"model": "native", "mean": "native", "opaque": "python"}
    assert set(study.run(100, engine="python").engines.values()) == {"python"}
    with pytest.raises(es.NotNativeError, match=f"'opaque'.*line {line}"):
        study.run(100, engine="native")


def test_a_python_model_feeds_native_estimators():
    def by_python(rng):
        x = model(rng)
        return {"x": x, "first": opaque(x)}

    estimator = {"f": lambda x, first: x.sum() - first}
    with pytest.warns(es.FallbackWarning, match="the model"):
        result = es.simulate(by_python, estimator, reps=50, seed=1)
    assert result.engines == {"model": "python", "f": "native"}
    expected = [result.data(rep)["x"][1:].sum() for rep in range(50)]
    np.testing.assert_allclose(result.replicates().value, expected)


@pytest.mark.parametrize(("above", "reported"), [(4.0, "native"), (2.5, "python")])
@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_a_function_is_python_if_over_one_in_a_hundred_need_it(above, reported):
    def sometimes(x):
        return opaque(x) + 100 if x[0] > above else x[0]

    auto, python = (
        es.simulate(model, sometimes, reps=5000, seed=1, engine=engine)
        for engine in ("auto", "python")
    )
    assert auto.engines["sometimes"] == reported
    assert auto.replicates().equals(python.replicates()) and auto.replicates().value.max() > 100


@pytest.mark.parametrize(
    "options",
    [
        {"reps": 0},
        {"reps": 1.5},
        {"reps": "10"},
        {"reps": np.nan},
        {"reps": 1e30},
        {"seed": -1},
        {"seed": 0.5},
        {"engine": "rust"},
        {"workers": 0},
        {"keep": -1},
        {"keep": "some"},
        {"progress": "yes"},
        {"level": 95},
        {"level": 1.0},
        {"loss": "absolute"},
    ],
    ids=str,
)
def test_a_bad_option_is_an_error_that_names_it(options):
    with pytest.raises((TypeError, ValueError, es.TooLargeError), match=next(iter(options))):
        es.simulate(model, np.mean, "theta", **options)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), ("auto", False)])
def test_progress(progress, shown, simulate, capsys):
    simulate(model, np.mean, progress=progress)
    assert ("100%" in capsys.readouterr().err) == shown


def test_one_replication_has_no_standard_errors(simulate):
    result = simulate(model, np.mean, "theta", reps=1)
    found = result.summary().iloc[0]
    assert found.bias == pytest.approx(result.data(0).mean() - 1)
    assert np.isnan([found.bias_mcse, found.empirical_se, found.mse_mcse]).all()
    assert "mean" in str(result)
