import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import estimand as es
from estimand import models

REAL, POSITIVE = (-np.inf, np.inf), (0, np.inf)
RIDGE = es.Model(
    lambda rng, n, alpha, beta: rng.normal(alpha + beta, 2.0, n), {"alpha": REAL, "beta": REAL}
)
STUDENT = es.Model(
    lambda rng, n, df, mu, scale: mu + scale * rng.standard_t(df, n),
    {"df": POSITIVE, "mu": REAL, "scale": POSITIVE},
)
DESIGN = sm.add_constant(np.random.default_rng(0).normal(size=(400, 2)))


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.mark.parametrize(("centre", "spread"), [(3, 2), (1e7, 5), (0, 1e-6)])
@pytest.mark.parametrize(
    "model",
    [
        models.normal,
        es.Model(lambda rng, n, mu, sigma: mu + sigma * rng.normal(size=n), models.normal.space),
    ],
)
def test_the_normal(rng, model, centre, spread):
    x = rng.normal(centre, spread, 40)
    fit = model.fit(x)
    assert_allclose(fit.params, [x.mean(), x.std()], rtol=1e-9)
    assert_allclose(fit.se, x.std() / np.sqrt([40, 80]), rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(x, *fit.params).sum())
    with pytest.raises(es.EstimationError, match="unbounded"):
        model.fit(np.full(5, centre + 7.0))


def test_the_gamma_on_data_of_all_sizes():
    assert_allclose(
        models.gamma.fit([1e-6, 1e-3, 0.1, 1, 3]).params, [0.178813, 4.58691], rtol=3e-6
    )


@pytest.mark.parametrize("unit", [1e-5, 1, 1e6])
def test_general_models_reach_scipys_maximum(rng, unit):
    weibull = es.Model(
        lambda rng, n, shape, scale: scale * rng.weibull(shape, n),
        {"shape": POSITIVE, "scale": POSITIVE},
    )
    x, y = 5 + 2 * rng.standard_t(3, 200), 3 * rng.weibull(1.7, 100)
    assert_allclose(STUDENT.fit(unit * x).params / [1, unit, unit], stats.t.fit(x), rtol=1e-4)
    assert_allclose(
        weibull.fit(unit * y).params / [1, unit], stats.weibull_min.fit(y, floc=0)[::2], rtol=1e-4
    )


def test_regressions_match_statsmodels(rng):
    y = 1000 + DESIGN @ [1, 20, -3] + rng.normal(size=400) * np.exp(DESIGN[:, 1] / 2)
    fit, other = (
        models.linear_regression(DESIGN).fit(y, interval="sandwich"),
        sm.OLS(y, DESIGN).fit(cov_type="HC0"),
    )
    assert_allclose(fit["beta"].value, other.params, rtol=1e-9)
    assert_allclose(fit["beta"].se, other.bse, rtol=1e-6)
    b = rng.binomial(1, special.expit(DESIGN @ [0.2, 1, -1]))
    fit, other = models.logistic_regression(DESIGN).fit(b), sm.Logit(b, DESIGN).fit(disp=0)
    assert_allclose([fit.params, fit.se], [other.params, other.bse], rtol=1e-6)
    with pytest.raises(es.EstimationError, match="no maximum"):
        models.logistic_regression(DESIGN).fit(DESIGN[:, 1] > 0)


def test_an_autoregression_matches_statsmodels(rng):
    y = models.ar1(rng, 60, 0.6, 2.0)
    phi, variance = sm.tsa.ARIMA(y, order=(1, 0, 0), trend="n").fit().params
    assert_allclose(models.ar1.fit(y).params, [phi, np.sqrt(variance)], rtol=1e-4)


def test_a_mixture_keeps_its_order(rng):
    x = models.normal_mixture(rng, 500, 0.3, 10.0, 14.0, 1.0)
    fit = models.normal_mixture.fit(x)
    best = optimize.minimize(
        lambda theta: -models.normal_mixture.loglik(x, *theta).sum(),
        [0.3, 10, 14, 1],
        method="Nelder-Mead",
        tol=1e-10,
    )
    assert_allclose(fit.params, best.x, rtol=1e-6)
    assert np.isfinite(fit.se).all()


def test_a_constraint_that_binds():
    model = es.Model(
        lambda rng, n, a, b: (rng.normal(a, 1, n), rng.normal(b, 1, n)),
        {"a": REAL, "b": REAL},
        constraint=lambda a, b: a <= b,
    )
    fit = model.fit(([3.0, 4.0], [1.0, 2.0]))
    assert_allclose(fit.params, [2.5, 2.5], rtol=1e-9)
    assert np.isnan(fit.se).all()
    assert_allclose(model.fit(([1.0, 2.0], [3.0, 4.0])).params, [1.5, 3.5], rtol=1e-9)


def test_a_maximum_on_a_bound_has_a_profile_interval():
    fit = models.binomial.fit(0, n=20)
    assert (fit.params[0], np.isnan(fit.se[0])) == (0, True)
    interval = fit.profile("p")
    assert (interval.lower, interval.upper) == pytest.approx(
        (0, -np.expm1(-stats.chi2.ppf(0.95, 1) / 40))
    )
    assert models.poisson.fit([0, 0, 0]).params[0] == 0
    assert models.bernoulli.fit([1, 1, 1]).params[0] == 1


def test_a_support_that_moves(rng):
    x = rng.uniform(2, 5, 15)
    ends = es.Model(lambda rng, n, a, b: rng.uniform(a, b, n), {"a": REAL, "b": REAL})
    width = es.Model(lambda rng, n, a, w: a + w * rng.random(n), {"a": REAL, "w": POSITIVE})
    shifted = es.Model(lambda rng, n, a, s: a + rng.exponential(s, n), {"a": REAL, "s": POSITIVE})
    for model, expected in [
        (models.uniform, [x.max()]),
        (ends, [x.min(), x.max()]),
        (width, [x.min(), np.ptp(x)]),
        (shifted, [x.min(), x.mean() - x.min()]),
    ]:
        fit = model.fit(x)
        assert_allclose(fit.params, expected, rtol=1e-9)
        assert np.isnan(fit.se).all()


@pytest.mark.parametrize("theta", [1e-4, 1.0, 1e5])
def test_the_uniform_mle_at_any_size_and_scale(rng, theta):
    # At n = 10 the second barrier's curvature cancels the likelihood's.
    for n in (1, 2, 10, 1000):
        x = rng.uniform(0, theta, n)
        assert_allclose(models.uniform.fit(x).params, [x.max()], rtol=1e-8)


def test_a_start_on_a_point_of_inflection():
    fit = es.minimize_contrast(lambda x, t: np.log1p((x - t) ** 2), [-1e-15, 0.0, 1e-15], 1.0)
    assert_allclose(fit.params, [0.0], atol=1e-9)


def test_a_corner_gives_the_estimate_without_an_se(rng):
    x = rng.laplace(3, 2, 41)
    with pytest.warns(es.EstimandWarning, match="corner"):
        fit = es.Model(
            lambda rng, n, mu, b: rng.laplace(mu, b, n), {"mu": REAL, "b": POSITIVE}
        ).fit(x)
    assert_allclose(fit.params, [np.median(x), np.abs(x - np.median(x)).mean()], rtol=1e-6)


def test_a_ridge_is_reported_and_a_prior_is_kept_along_it(rng):
    x = rng.normal(1, 2, 25)
    with pytest.raises(es.EstimationError, match="ridge"):
        RIDGE.fit(x)
    with pytest.raises(es.EstimationError, match="ridge"):
        es.Model(lambda rng, n, p, q: rng.binomial(1, p * q, n), {"p": (0, 1), "q": (0, 1)}).fit(
            x > 2
        )
    top, *moved = (RIDGE.log_likelihood(x, alpha=x.mean(), beta=move) for move in (0, 0.6, 1.2))
    assert top - np.array(moved) == pytest.approx([1.125, 4.5])
    fit = RIDGE.fit(x, prior=dict.fromkeys(["alpha", "beta"], stats.norm(0, 10)))
    assert fit.cov[0, 0] == pytest.approx(50.04, abs=0.005)
    assert "alpha − beta: it keeps its prior" in repr(fit)


def test_profile_intervals_are_where_the_likelihood_ratio_says(rng):
    x = rng.gamma(2.0, 3.0, 15)
    fit = models.gamma.fit(x, interval="profile", level=0.9)
    for shape in (fit["shape"].lower, fit["shape"].upper):
        drop = fit.log_likelihood - stats.gamma.logpdf(x, shape, scale=x.mean() / shape).sum()
        assert 2 * drop == pytest.approx(stats.chi2.ppf(0.9, 1), rel=1e-7)


def test_a_loglik_that_cannot_be_traced(rng):
    def loglik(data, rate):
        return float(repr(float(np.sum(data["died"] * np.log(rate) - rate * data["time"]))))

    time = rng.exponential(2, 50)
    data = {"time": np.minimum(time, 3), "died": time < 3}
    fit = es.Model(lambda rng, n, rate: None, {"rate": POSITIVE}, loglik=loglik).fit(data)
    rate = data["died"].sum() / data["time"].sum()
    assert (fit.params[0], fit.se[0]) == pytest.approx(
        (rate, rate / np.sqrt(data["died"].sum())), rel=1e-5
    )


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: models.gamma.fit([1.0, -1.0]), es.EstimationError, "impossible"),
        (lambda: models.gamma.fit([1.0, np.nan]), es.EstimationError, "missing"),
        (lambda: models.gamma.fit([1.0, 2.0], shape=2), TypeError, "shape"),
        (lambda: models.binomial.fit(3), TypeError, "'n'"),
        (
            lambda: es.Model(lambda rng, sigma: 0, {"sigam": POSITIVE}),
            TypeError,
            "Did you mean 'sigma'",
        ),
        (lambda: es.Model(lambda rng, p: 0, {"p": (1, 0)}), ValueError, "low below high"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


CATALOGUE = {
    "bernoulli": (models.bernoulli, {"n": 400, "p": 0.3}),
    "binomial": (models.binomial, {"n": 400, "p": 0.3}),
    "poisson": (models.poisson, {"n": 400, "rate": 2.0}),
    "normal": (models.normal, {"n": 400, "mu": 1.0, "sigma": 2.0}),
    "exponential": (models.exponential, {"n": 1000, "rate": 2.0}),
    "gamma": (models.gamma, {"n": 1000, "shape": 2.0, "scale": 3.0}),
    "mixture": (
        models.normal_mixture,
        {"n": 300, "weight": 0.3, "mu1": 0.0, "mu2": 4.0, "sigma": 1.0},
    ),
    "ar1": (models.ar1, {"n": 100, "phi": 0.3, "sigma": 1.0}),
    "linear": (models.linear_regression(DESIGN), {"beta": np.ones(3), "sigma": 2.0}),
    "logistic": (models.logistic_regression(DESIGN), {"beta": np.full(3, 0.3)}),
}


@pytest.mark.filterwarnings("ignore:the information is simulated")
@pytest.mark.parametrize("name", CATALOGUE)
def test_the_mle_runs_natively_and_nears_the_bound(both_engines, name):
    model, parameters = CATALOGUE[name]
    constants, last = {"n": 400} if name == "binomial" else {}, list(model.space)[-1]

    def mle(x):
        return model.fit(x, **constants)[last]

    both_engines(model.function, mle, last, grid=[parameters], reps=4, rtol=1e-6)
    table = es.simulate(
        model, mle, last, grid=[parameters], reps=2000, seed=3, engine="native"
    ).cramer_rao()
    assert (abs(table["efficiency"] - 1) < 0.02 + 4 * table["efficiency_mcse"]).all()
    assert "unbiased" in repr(table)


def test_the_other_kinds_of_fit_run_natively(both_engines):
    prior = {"shape": stats.gamma(2), "scale": stats.lognorm(1)}
    estimators = {
        "profile": lambda x: models.gamma.fit(x).profile("shape"),
        "sandwich": lambda x: models.gamma.fit(x, interval="sandwich")[0],
        "prior": lambda x: models.gamma.fit(x, prior=prior)[0],
        "uniform": lambda x: models.uniform.fit(x)[0],
    }
    both_engines(
        models.gamma, estimators, grid=[{"n": 20, "shape": 2, "scale": 1}], reps=8, rtol=1e-6
    )
    both_engines(
        STUDENT,
        lambda x: STUDENT.fit(x)["mu"],
        grid=[{"n": 30, "df": 4, "mu": 1, "scale": 2}],
        reps=30,
        rtol=1e-6,
    )


def test_the_normal_mle_of_the_variance_is_biased():
    def variance(x):
        return models.normal.fit(x)["sigma"].value ** 2

    row = (
        es.simulate(
            models.normal,
            variance,
            lambda sigma: sigma**2,
            grid=[{"n": 5, "mu": 0, "sigma": 2}],
            reps=20_000,
            seed=1,
        )
        .summary()
        .iloc[0]
    )
    assert abs(row["bias"] + 4 / 5) < 4 * row["bias_mcse"]


def test_the_highest_of_several_peaks_is_found():
    cauchy = es.Model(lambda rng, n, mu: mu + rng.standard_cauchy(n), {"mu": (-np.inf, np.inf)})

    def shortfall(x):
        places = np.quantile(x, np.linspace(0, 1, 161))
        best = np.max(-np.log1p((x - places[:, None]) ** 2).sum(axis=1))
        return best + np.log1p((x - cauchy.fit(x).params[0]) ** 2).sum()

    grid = {"n": [3, 5, 10], "mu": 0.0}
    result = es.simulate(cauchy.function, shortfall, grid=grid, reps=4000, seed=1, engine="native")
    assert result.replicates().value.max() < 1e-8 and not result.summary().failed.any()
    # The median is on the lower peak.
    x = np.array([-20.0, -10, 0, 30, 30.1])
    peak = optimize.brentq(lambda mu: np.sum((x - mu) / (1 + (x - mu) ** 2)), 29.5, 30.5)
    assert cauchy.fit(x).params[0] == pytest.approx(peak)
    assert cauchy.fit(x, start={"mu": 0.0}).params[0] == pytest.approx(0, abs=0.2)
