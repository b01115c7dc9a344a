from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import estimand as es

COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
LINKS = sm.families.links
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "probit": sm.families.Binomial(LINKS.Probit()),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LINKS.Log()),
}


def outcome(rng, family, eta):
    if family in ("logistic", "probit"):
        return rng.binomial(1, special.expit(eta))
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.gamma(2.0, np.exp(eta))


def problem(seed, n=120, family=None):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 3))])
    eta = x @ [0.3, 0.5, -0.4, 0.0]
    y = outcome(rng, family, eta) if family else eta + rng.normal(size=n) * np.exp(x[:, 1] / 2)
    return x, y, rng.uniform(0.5, 2, n), rng.integers(0, 15, n)


def robust(cov, groups):
    if cov == "cluster":
        return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    return {"cov_type": "nonrobust" if cov == "classical" else cov}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov", COVARIANCES)
def test_ols_matches_statsmodels(cov, weighted):
    x, y, weights, groups = problem(1)
    weights = weights if weighted else None
    fit = es.ols(y, x, weights=weights, cov=cov, clusters=groups if cov == "cluster" else None)
    other = sm.WLS(y, x, weights=1.0 if weights is None else weights).fit(
        use_t=True, **robust(cov, groups)
    )
    assert_allclose(fit.params, other.params, rtol=1e-10)
    assert_allclose(fit.cov, other.cov_params(), rtol=1e-9)
    assert_allclose(fit.pvalue, other.pvalues, rtol=1e-8)
    assert_allclose(np.column_stack([fit.lower, fit.upper]), other.conf_int(), rtol=1e-9)


@pytest.mark.parametrize("cov", ["classical", "HC0", "cluster"])
@pytest.mark.parametrize("family", FAMILIES)
def test_glm_matches_statsmodels(family, cov):
    x, y, weights, groups = problem(2, family=family)
    offset = np.linspace(-0.3, 0.3, len(y))
    clusters = groups if cov == "cluster" else None
    fit = es.glm(y, x, family, offset=offset, weights=weights, cov=cov, clusters=clusters)
    model = sm.GLM(y, x, FAMILIES[family], offset=offset, var_weights=weights)
    other = model.fit(tol=1e-14, **robust(cov, groups))
    assert_allclose(fit.params, other.params, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.se, other.bse, rtol=1e-6)
    assert 2 <= fit.iterations <= 8


@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    st.lists(st.integers(-9, 9), min_size=4, max_size=4),
    st.sampled_from([None, *FAMILIES]),
)
def test_the_units_of_the_columns_do_not_matter(seed, powers, family):
    x, y, *_ = problem(seed, family=family)
    units = 10.0 ** np.array(powers)
    plain, scaled = ((es.glm(y, z, family) if family else es.ols(y, z)) for z in (x, x * units))
    assert_allclose(scaled.params * units, plain.params, rtol=1e-7, atol=1e-10)
    assert_allclose(scaled.se * units, plain.se, rtol=1e-6)


def exact_least_squares(x, y):
    with mpmath.workdps(80):
        x, y = mpmath.matrix(x.tolist()), mpmath.matrix(y.tolist())
        bread = (x.T * x) ** -1
        beta = bread * x.T * y
        variance = mpmath.norm(y - x * beta) ** 2 / (x.rows - x.cols)
        se = [mpmath.sqrt(variance * bread[j, j]) for j in range(x.cols)]
    return np.array(list(beta), float), np.array(se, float)


def test_longley_to_nine_digits():
    data = sm.datasets.longley.load()
    x = sm.add_constant(data.exog)
    beta, se = exact_least_squares(x.to_numpy(), data.endog.to_numpy())
    fit = es.ols(data.endog, x)
    assert_allclose(fit.params, beta, rtol=1e-9)
    assert_allclose(fit.se, se, rtol=1e-9)
    # NIST's certified value.
    assert fit["YEAR"].value == pytest.approx(1829.15146461355, rel=1e-10)


def test_a_polynomial_design_that_ruins_the_normal_equations():
    t = np.linspace(3, 9, 60)
    x, y = np.vander(t, 9), np.sin(t) + np.random.default_rng(0).normal(0, 0.01, 60)
    beta, se = exact_least_squares(x, y)
    fit = es.ols(y, x)
    assert_allclose(fit.params, beta, rtol=1e-5)
    assert_allclose(fit.se, se, rtol=1e-6)


@pytest.mark.parametrize("fit", [es.ols, lambda y, x: es.glm(y > 0, x, "logistic")])
@pytest.mark.parametrize(
    "extra", [lambda x: 2 * x[:, 1], lambda x: x[:, 1] / 3 - x[:, 2] + 0.1, lambda x: 0 * x[:, 0]]
)
def test_a_dependent_column_is_named(fit, extra):
    x, y, *_ = problem(3)
    with pytest.raises(es.EstimationError, match="rank 4, with 5 columns"):
        fit(y, np.column_stack([x, extra(x)]))


@pytest.mark.parametrize("family", ["logistic", "probit"])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 4], [0, 0, 1, 1]),
        ([0, 0, 1, 1], [0, 1, 1, 1]),
        ([1, 2, 3, 4], [1, 1, 1, 1]),
        ([1, 2, 2, 3], [0, 0, 1, 1]),
        ([2001, 2002, 2003, 2004], [0, 0, 1, 1]),
    ],
)
def test_separation_is_named(family, x, y):
    with pytest.raises(es.EstimationError, match="separation"):
        es.glm(y, sm.add_constant(np.array(x, float)), family)


def test_a_group_of_zero_counts_is_separation():
    with pytest.raises(es.EstimationError, match="separation"):
        es.glm([0, 0, 3, 1], [[1, 0], [1, 0], [1, 1], [1, 1]], "poisson")


def test_a_two_by_two_table():
    fit = es.glm([0, 0, 1, 0, 1, 1], sm.add_constant([0, 0, 0, 1, 1, 1]), "logistic")
    assert_allclose(fit.params, [-np.log(2), np.log(4)], rtol=1e-12)
    assert fit[1].se == pytest.approx(np.sqrt(3), rel=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x, y: es.ols(y[:-1], x), ValueError, "one value for each"),
        (lambda x, y: es.ols(y, x, cov="HC9"), ValueError, "HC9"),
        (lambda x, y: es.ols(y, x, cov="cluster"), ValueError, "clusters="),
        (lambda x, y: es.ols(y, x, weights=-np.ones(len(y))), es.EstimationError, "weights"),
        (lambda x, y: es.ols(np.where(y > 2, np.nan, y), x), es.EstimationError, "y has missing"),
        (lambda x, y: es.ols(y, np.where(x > 2, np.inf, x)), es.EstimationError, "X has missing"),
        (lambda x, y: es.ols(y[:3], x[:3]), es.EstimationError, "only 3 rows"),
        (lambda x, y: es.glm(y, x, "poisson"), es.EstimationError, "at least 0"),
        (lambda x, y: es.glm(y, x, "normal"), ValueError, "normal"),
        (lambda x, y: es.ols(y, x)["slope"], KeyError, "slope"),
    ],
)
def test_bad_input_is_named(call, error, words):
    x, y, *_ = problem(4)
    with pytest.raises(error, match=words):
        call(x, y)


def test_a_fit_of_pandas_data_prints_its_names():
    x, y, _, groups = problem(5)
    frame = pd.DataFrame(x, columns=["const", "age", "dose", "site"])
    fit = es.ols(pd.Series(y), frame, cov="cluster", clusters=[f"g{g}" for g in groups], level=0.9)
    heading, columns, *rows = repr(fit).splitlines()
    assert "90% intervals, t with 14 degrees of freedom" in heading
    assert columns.split() == ["estimate", "se", "lower", "upper", "pvalue"]
    assert rows[1].split()[:2] == ["age", f"{fit.params[1]:.6g}"]
    assert fit["age"].upper - fit["age"].value == pytest.approx(
        fit.se[1] * special.stdtrit(14, 0.95)
    )


def model(rng, n=60, family=None, centre=0.0):
    x = np.column_stack([np.ones(n), centre + rng.normal(size=(n, 2))])
    eta = 0.3 + 0.5 * (x[:, 1] - centre)
    y = outcome(rng, family, eta) if family else eta + rng.normal(size=n)
    return {"x": x, "y": y, "w": rng.uniform(0.5, 2, n), "g": rng.integers(0, 8, n)}


@pytest.mark.parametrize("centre", [0.0, 1e4])
def test_ols_runs_natively(both_engines, centre):
    def with_cov(cov):
        return lambda x, y, w, g: es.ols(
            y, x, weights=w, cov=cov, clusters=g if cov == "cluster" else None
        )[1]

    estimators = {cov: with_cov(cov) for cov in COVARIANCES}
    estimators["subset"] = lambda x, y, g: es.ols(y[g > 1], x[g > 1], cov="HC3", level=0.8)[1]
    estimators["ratio"] = lambda x, y: es.ols(y, x).transform(lambda b: np.exp(b[1]) / (3 + b[2]))
    both_engines(model, estimators, 0.5, grid={"centre": [centre]})


@pytest.mark.parametrize("family", FAMILIES)
def test_glm_runs_natively(both_engines, family):
    estimators = {
        "plain": lambda x, y: es.glm(y, x, family)[1],
        "robust": lambda x, y, w: es.glm(y, x, family, weights=w, offset=w / 10, cov="HC3")[1],
    }
    both_engines(model, estimators, 0.5, grid={"family": [family]}, rtol=1e-6)


def test_failures_are_the_same_and_native(both_engines):
    def small(rng):
        x = rng.binomial(1, 0.2, 10)
        return {"x": np.column_stack([np.ones(10), x]), "y": rng.binomial(1, 0.3 + 0.4 * x)}

    result = both_engines(small, lambda x, y: es.glm(y, x, "logistic")[1], reps=200, rtol=1e-6)
    messages = " ".join(result.failures()["message"])
    assert "separation" in messages
    assert "rank" in messages


def test_the_t_interval_of_ols_covers():
    result = es.simulate(
        model,
        lambda x, y: es.ols(y, x),
        np.array([0.3, 0.5, 0.0]),
        grid={"n": [6]},
        reps=40_000,
        seed=1,
        level=0.9,
        engine="native",
    )
    rows = result.summary().dropna(subset="coverage")
    assert (abs(rows["coverage"] - 0.9) < 4 * rows["coverage_mcse"]).all()


@pytest.mark.parametrize("family", [None, "gamma"])
@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster"])
def test_a_row_with_no_weight_counts_as_left_out(family, cov):
    x, y, weights, groups = problem(3, family=family) if family else problem(3)
    used = (groups != groups[0]) & (np.arange(len(y)) % 3 > 0)
    regress = partial(es.glm, family=family) if family else es.ols

    def fit(rows, weights):
        clusters = groups[rows] if cov == "cluster" else None
        return regress(y[rows], x[rows], weights=weights[rows], cov=cov, clusters=clusters)

    zeroed, dropped = fit(slice(None), weights * used), fit(used, weights)
    np.testing.assert_allclose([zeroed.se, zeroed.lower], [dropped.se, dropped.lower], rtol=1e-7)


def test_pandas_rows_in_another_order_are_refused():
    frame = pd.DataFrame({"x": [1.0, 2, 4, 3], "y": [1.0, 3, 2, 5]})
    with pytest.raises(ValueError, match="different orders"):
        es.ols(frame.y.sort_values(), frame[["x"]])
    with pytest.raises(ValueError, match="different orders"):
        es.jackknife(np.dot, (frame.x, frame.y[::-1]))
    relabelled = es.ols(frame.y.set_axis(list("abcd")), frame[["x"]])
    assert relabelled.params == pytest.approx(frame.x @ frame.y / (frame.x @ frame.x))


def test_masked_values_are_missing():
    values = np.ma.masked_equal([1, 2, -999, 3], -999)
    with pytest.raises(es.EstimationError, match="missing"):
        es.mean(values)
    assert es.mean(values[:2]).value == 1.5
