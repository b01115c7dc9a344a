"""What an estimator may return, when it has failed, and what it is scored against."""

import traceback

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import estimand as es

nan, inf = np.nan, np.inf
FIELDS = ["value", "se", "lower", "upper", "pvalue"]


def normal(rng, theta=1.0):
    return rng.normal(theta)


def row(result, index=0):
    return result.summary().iloc[index]


@pytest.mark.parametrize("form", [es.Estimate, dict])
@pytest.mark.parametrize("level", [0.95, 0.8])
@pytest.mark.parametrize("df", [None, 1, 4.5, inf])
def test_an_se_gives_the_interval_and_the_p_value(form, level, df, simulate):
    result = simulate(normal, lambda x: form(value=x, se=0.5, df=df), "theta", level=level)
    table, law = result.replicates(), stats.t(df or inf)
    lower, upper = (table.value + 0.5 * end for end in law.interval(level))
    pvalue = 2 * law.sf(abs(table.value) / 0.5)
    np.testing.assert_allclose(table[FIELDS[2:]].T, [lower, upper, pvalue], atol=1e-9)
    expected = [(upper < 1).mean(), (lower > 1).mean(), (pvalue <= 1 - level).mean()]
    assert row(result)[["miss_below", "miss_above", "rejection_rate"]].tolist() == expected


@pytest.mark.parametrize(
    ("alternative", "pvalue"),
    [("less", stats.t(7).cdf), ("greater", stats.t(7).sf), ("two-sided", None)],
)
def test_another_null(alternative, pvalue, simulate):
    def estimator(x):
        return es.Estimate(x, se=2.0, df=7).test(1.0, alternative=alternative)

    table = simulate(normal, estimator).replicates()
    t = (table.value - 1) / 2
    np.testing.assert_allclose(table.pvalue, pvalue(t) if pvalue else 2 * stats.t(7).sf(abs(t)))


def test_a_test_needs_an_se_and_a_known_alternative():
    with pytest.raises(ValueError, match="needs the estimate's value and its se"):
        es.Estimate(1.0).test(0)
    with pytest.raises(ValueError, match="'smaller'"):
        es.Estimate(1.0, se=1.0).test(0, alternative="smaller")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"value": nan}, "not finite"),
        ({"value": -inf, "se": 1.0}, "not finite"),
        ({"value": nan, "pvalue": 0.5}, "not finite"),
        ({"value": 1.0, "se": -1.0}, "se is negative"),
        ({"value": 1.0, "lower": 2.0, "upper": 1.0}, "lower is above upper"),
        ({"pvalue": 1.01}, "outside"),
        ({"value": 1.0, "pvalue": -0.01}, "outside"),
        ({"se": 1.0}, "no value"),
        ({"pvalue": nan}, "no value"),
        (None, "no value"),
    ],
)
def test_a_failure_is_counted_and_touches_no_other_estimator(fields, message, simulate):
    estimators = {"bad": lambda x: fields if x < 1 else x, "good": lambda x: x}
    result = simulate(normal, estimators, "theta")
    x = result.replicates().query("estimator == 'good'").value.to_numpy()
    assert result.summary().failed.tolist() == [(x < 1).sum(), 0]
    np.testing.assert_allclose(result.summary().mean_estimate, [x[x >= 1].mean(), x.mean()])
    (failure,) = result.failures().to_dict("records")
    assert message in failure["message"] and failure["count"] == (x < 1).sum()
    assert failure["estimator"] == "bad" and result.data(failure["rep"]) < 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"pvalue": 0.05}, {"rejection_rate": 1, "n_pvalue": 200, "bias": nan}),
        ({"pvalue": 0.0501}, {"rejection_rate": 0}),
        ({"lower": 0.0, "upper": 1.0}, {"coverage": 1, "width": 1, "n_se": 0}),
        ({"value": 1.0, "se": nan}, {"bias": 0, "n_se": 0, "n_interval": 0, "coverage": nan}),
        ({"value": 1.0, "se": 1.0, "df": nan}, {"width": 2 * 1.959963984540054}),
        ({"value": 1.0, "se": 0.0}, {"coverage": 1, "width": 0, "rejection_rate": 1}),
        ({"value": 2.0, "se": 0.0}, {"coverage": 0, "miss_above": 1}),
        ({"value": 0.0, "se": 0.0}, {"miss_below": 1, "rejection_rate": 0}),
        ({"value": 2.0, "lower": 1.0}, {"coverage": 1, "width": inf}),
        ({"value": 0.0, "upper": 0.5}, {"coverage": 0, "miss_below": 1}),
        ({"value": 0.0, "lower": -inf, "upper": inf}, {"coverage": 1, "width": inf}),
        ({"value": 9.0, "se": 0.1, "lower": 0.0, "upper": 9.0}, {"coverage": 1}),
        ({"value": 9.0, "se": 0.1, "pvalue": 0.5}, {"rejection_rate": 0}),
        ({"value": True}, {"mse": 0}),
    ],
)
def test_partial_estimates_are_not_failures(fields, expected, simulate):
    found = row(simulate(normal, lambda x: fields, "theta"))
    assert found.failed == 0
    assert found[list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_a_p_value_of_a_tenth_rejects_at_level_nine_tenths(simulate):
    assert row(simulate(normal, lambda x: {"pvalue": 0.1}, level=0.9)).rejection_rate == 1


@pytest.mark.parametrize(
    "result",
    [
        (1.0, 0.1),
        {"estimate": 1.0},
        {"value": 1.0, "sd": 1.0},
        np.ones(2),
        np.ones(1),
        es.Estimate(1.0, se=np.ones(2)),
        "1.0",
        1j,
        [[1], [1, 2]],
        stats.ttest_1samp([1, 2, 4], 0),
    ],
    ids=lambda result: type(result).__name__,
)
@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("above", [-inf, 3.0])
@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_anything_else_is_an_error_that_points_to_estimate(result, above, simulate):
    with pytest.raises(TypeError, match=r"estimator 'f' returned .*es\.Estimate"):
        simulate(normal, {"f": lambda x: result if x > above else x}, "theta", reps=1000)


@pytest.mark.parametrize(
    "missing", [None, pd.NA, np.ma.masked, 10**400], ids=lambda x: type(x).__name__
)
def test_other_spellings_of_a_missing_number_are_failures(missing):
    estimators = {"alone": lambda x: missing, "listed": lambda x: {"value": missing, "se": x * x}}
    result = es.simulate(normal, estimators, "theta", reps=20, engine="python")
    assert result.summary().failed.tolist() == [20, 20]


def positive_only(x):
    if x < 0:
        raise ValueError("negative")
    return x


def test_an_estimators_figures_do_not_depend_on_the_others(simulate):
    a, b = {"a": lambda x: x}, {"b": positive_only}
    results = [
        simulate(normal, estimators, "theta", grid={"theta": 0}, reps=4000)
        for estimators in (a, a | b, b | a)
    ]
    tables = [result.summary().set_index("estimator") for result in results]
    assert tables[0].loc["a"].equals(tables[1].loc["a"])
    assert tables[0].loc["a"].equals(tables[2].loc["a"])
    assert abs(tables[0].bias["a"]) < 4 * tables[0].bias_mcse["a"]
    assert tables[1].failed["b"] == pytest.approx(2000, abs=4 * np.sqrt(1000))
    assert "conditional on success" in str(results[1])
    assert results[1].failures().message.tolist() == ["ValueError: negative"]


def test_a_typing_mistake_stops_the_run_with_the_users_traceback(simulate):
    def mistyped(x):
        return x.maen()

    with pytest.raises(AttributeError, match="maen") as caught:
        simulate(normal, mistyped, reps=10**12)
    assert traceback.extract_tb(caught.tb)[-1].name == "mistyped"
    assert "rep=0" in caught.value.__notes__[0]


@pytest.mark.parametrize("error", [es.EstimationError, np.linalg.LinAlgError, ZeroDivisionError])
@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_expected_errors_never_stop_the_run(error, simulate):
    def hopeless(x):
        raise error("no answer")

    result = simulate(normal, hopeless, "theta")
    assert (row(result).failed, row(result).truth) == (200, 1) and np.isnan(row(result).bias)
    assert "hopeless failed in 100%" in str(result)


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_model_that_raises_stops_the_run_and_names_the_rep(workers, simulate):
    def model(rng, limit):
        if (x := rng.random()) > limit:
            raise RuntimeError("too large")
        return x

    options = {"reps": 5000, "common_random_numbers": True, "workers": workers}
    with pytest.raises(RuntimeError, match="too large") as caught:
        simulate(model, abs, grid={"limit": 0.999}, **options)
    rep = int(caught.value.__notes__[0].split("rep=")[1].split()[0])
    assert simulate(model, abs, grid={"limit": 1}, **options).data(rep) > 0.999
    assert traceback.extract_tb(caught.tb)[-1].name == "model"


def test_warnings_are_counted_once_for_each_replication():
    def noisy(x):
        return np.nan_to_num(np.log(np.float64(x)) + np.log(np.float64(x)))

    result = es.simulate(normal, {"noisy": noisy, "x": float}, reps=200, seed=1, engine="python")
    negative = result.replicates().query("estimator == 'x' and value < 0").rep
    (found,) = result.failures().to_dict("records")
    assert (found["kind"], found["count"], found["rep"]) == (
        "warning",
        len(negative),
        min(negative),
    )
    assert row(result).failed == 0


def prior(rng, mu=2.0, scale=3.0):
    theta = rng.normal(mu)
    return {"x": theta + 0.5, "_theta": theta, "scale": -1.0}


@pytest.mark.parametrize(
    ("estimand", "truth"),
    [
        (4, 4),
        ("mu", 2),
        ("scale", 3),
        (lambda mu, scale: mu * scale, 6),
        (lambda **parameters: parameters["mu"], 2),
        (lambda: 5.0, 5),
        ("_theta", lambda x: x - 0.5),
        ("x", lambda x: x),
        (lambda _theta, x, scale: scale * (x - _theta), 1.5),
    ],
)
def test_forms_of_estimand(estimand, truth, simulate):
    result = simulate(prior, lambda x: x, estimand)
    table = result.replicates()
    expected = truth(table.value) if callable(truth) else np.full(200, truth)
    np.testing.assert_allclose(table.truth, expected, atol=1e-12)
    assert row(result).estimand == "estimand"
    assert row(result).truth == pytest.approx(expected.mean())
    assert row(result).empirical_se == pytest.approx(np.std(table.value - expected, ddof=1))


@pytest.mark.parametrize(
    ("estimand", "words"),
    [
        ("theta", "neither a parameter.*Did you mean '_theta'"),
        (lambda muu: 0, "Did you mean 'mu'"),
        (nan, "must be finite"),
        (lambda mu: "a", "must be a real number"),
        ([], "must be a real number"),
    ],
)
def test_a_bad_estimand_is_an_error(estimand, words):
    with pytest.raises((TypeError, ValueError), match=words):
        es.simulate(prior, lambda x: x, estimand)


def test_several_estimands(simulate):
    estimators = {
        "one": lambda x: 1.0,
        "each": lambda x: {"b": {"value": 5.0, "se": 1.0}, "a": es.Estimate(2.0)},
        "some": lambda x: {"b": 7.0},
    }
    table = simulate(prior, estimators, {"a": "mu", "b": "scale"}).summary()
    assert table[["estimator", "estimand", "bias", "n_se"]].to_numpy().tolist() == [
        ["one", "a", -1, 0],
        ["one", "b", -2, 0],
        ["each", "a", 0, 0],
        ["each", "b", 2, 200],
        ["some", "b", 4, 0],
    ]


@pytest.mark.parametrize("form", [lambda x: x, list, lambda x: es.Estimate(x, se=1.0)])
def test_an_array_has_a_row_for_each_component_and_a_joint_one(form, simulate):
    theta = np.array([0.0, 1.0, 5.0])
    result = simulate(normal, lambda x: form(x), {"m": "theta"}, grid={"theta": [theta]})
    table = result.summary().set_index("estimand")
    assert table.index.tolist() == ["m[0]", "m[1]", "m[2]", "m"]
    squares = np.array([result.data(rep) - theta for rep in range(200)]) ** 2
    np.testing.assert_allclose(table.mse, [*squares.mean(axis=0), squares.sum(axis=1).mean()])
    assert table.mse_mcse["m"] == pytest.approx(stats.sem(squares.sum(axis=1)))
    assert table.risk["m"] == table.mse["m"] and np.isnan(table.bias["m"])


def test_a_loss_gets_whole_arrays_by_keyword(simulate):
    def loss(truth, estimate):
        return np.max(estimate - 2 * truth)

    result = simulate(normal, lambda x: x, "theta", grid={"theta": [np.arange(3.0)]}, loss=loss)
    losses = [loss(np.arange(3.0), result.data(rep)) for rep in range(200)]
    found = row(result, -1)
    assert [found.risk, found.risk_mcse] == pytest.approx([np.mean(losses), stats.sem(losses)])


def test_without_an_estimand_the_measures_that_need_none_remain(simulate):
    found = row(simulate(normal, lambda x: es.Estimate(x, se=1.0)))
    present = ["mean_estimate", "empirical_se", "model_se", "se_ratio", "width", "rejection_rate"]
    assert pd.notna(found[present]).all()
    assert pd.isna(found[["truth", "bias", "mse", "coverage", "median_bias"]]).all()
