import math
import re

import delicatessen
import numpy as np
import pytest
import statsmodels.api as sm
from delicatessen.estimating_equations import ee_robust_regression
from numpy.testing import assert_allclose
from scipy import special, stats

import estimand as es


def moments(x, theta):
    mu, s2 = theta
    return np.array([x - mu, (x - mu) ** 2 - s2])


def huber_psi(x, y, beta):
    return x * np.clip(y - x @ beta, -1.345, 1.345)


def huber_rho(x, y, beta):
    size = abs(y - x @ beta)
    if size <= 1.345:
        return size**2 / 2
    return 1.345 * (size - 1.345 / 2)


def weighted_mean(z, seen, y, theta):
    p = special.expit(z @ theta[1:])
    return np.concatenate([[seen * (y - theta[0]) / p], (seen - p) * z])


def regression(rng, n=80, shift=0.0):
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    return {"x": x, "y": shift + x @ np.array([1.0, 2.0, -1.0]) + rng.standard_t(3, n)}


def missing(rng, n=150):
    z = np.column_stack([np.ones(n), rng.normal(size=n)])
    seen = rng.binomial(1, special.expit(z @ np.array([0.5, 1.0])))
    return {"z": z, "seen": seen, "y": seen * (2 + z[:, 1] + rng.normal(size=n))}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e6, 3), (0, 1e-7), (-5e8, 1e7)])
def test_moments(rng, centre, spread):
    x = centre + spread * rng.exponential(size=50)
    fit = es.solve_equations(moments, x, (0, 1))
    assert_allclose(fit.params, [x.mean(), x.var()], rtol=1e-9)
    assert_allclose(fit.se**2 * 50, [x.var(), np.var((x - x.mean()) ** 2)], rtol=1e-6)


def test_least_squares_gives_ols_with_hc0(rng):
    x, y = regression(rng).values()
    other = sm.OLS(y, x).fit(cov_type="HC0")
    for fit in [
        es.minimize_contrast(lambda x, y, b: (y - x @ b) ** 2, (x, y), np.zeros(3)),
        es.solve_equations(lambda x, y, b: x * (y - x @ b), (x, y), np.zeros(3)),
    ]:
        assert_allclose(fit.params, other.params, rtol=1e-10)
        assert_allclose(fit.cov, other.cov_params(), rtol=1e-8)


@pytest.mark.parametrize("shift", [0.0, 500.0])
def test_huber_matches_delicatessen_from_near_and_far(rng, shift):
    x, y = regression(rng, shift=shift).values()
    other = delicatessen.MEstimator(
        lambda theta: ee_robust_regression(theta, X=x, y=y, model="linear", k=1.345),
        [shift + 1, 2, -1],
    )
    other.estimate(deriv_method="exact")
    for fit in [
        es.solve_equations(huber_psi, (x, y), np.zeros(3)),
        es.minimize_contrast(huber_rho, (x, y), np.zeros(3)),
    ]:
        assert_allclose(fit.params, other.theta, rtol=1e-7)
        assert_allclose(fit.cov, other.variance, rtol=1e-6)


def test_stacked_equations_and_the_delta_method_match_delicatessen(rng):
    z, seen, y = missing(rng).values()

    def psi(theta):
        p = special.expit(z @ theta[2:])
        return np.vstack(
            [
                np.full(len(y), np.log(theta[1]) - theta[0]),
                seen * (y - theta[1]) / p,
                (seen - p) * z.T,
            ]
        )

    other = delicatessen.MEstimator(psi, [0.5, 2, 0, 0])
    other.estimate(dx=1e-6, deriv_method="capprox")
    fit = es.solve_equations(weighted_mean, (z, seen, y), np.zeros(3))
    assert_allclose(fit.params, other.theta[1:], rtol=1e-7)
    assert_allclose(fit.cov, other.variance[1:, 1:], rtol=1e-5)
    assert fit.transform(lambda theta: np.log(theta[0])).se ** 2 == pytest.approx(
        other.variance[0, 0], rel=1e-5
    )


def test_a_function_that_cannot_be_traced_gives_the_same(rng):
    def stubborn(function):
        return lambda x, y, beta: function(x, y, np.array([float(repr(float(b))) for b in beta]))

    data = tuple(regression(rng, n=30).values())
    for solver, function in [(es.solve_equations, huber_psi), (es.minimize_contrast, huber_rho)]:
        exact, numerical = (
            solver(each, data, np.zeros(3)) for each in (function, stubborn(function))
        )
        assert_allclose(numerical.params, exact.params, rtol=1e-6)
        assert_allclose(numerical.se, exact.se, rtol=1e-3)


def test_a_changed_global_or_closure_is_noticed():
    settings = {"shift": 0.0, "weights": np.ones(1)}

    def psi(x, mu):
        return x * settings["weights"][0] + settings["shift"] - mu

    values = [es.solve_equations(psi, [1.0, 3.0], 0.0).params[0]]
    settings["shift"] = 1.0
    values.append(es.solve_equations(psi, [1.0, 3.0], 0.0).params[0])
    settings["weights"][0] = 2.0
    values.append(es.solve_equations(psi, [1.0, 3.0], 0.0).params[0])
    assert values == pytest.approx([2, 3, 5])


def test_named_parameters_and_a_likelihood_from_math(rng):
    x = rng.gamma(3.0, 2.0, 200)

    def rho(x, theta):
        shape, scale = theta["shape"], theta["scale"]
        return math.lgamma(shape) + shape * math.log(scale) - (shape - 1) * math.log(x) + x / scale

    fit = es.minimize_contrast(rho, x, {"shape": 1, "scale": 1}, bounds=(0, None))
    shape, _, scale = stats.gamma.fit(x, floc=0)
    assert (fit["shape"].value, fit["scale"].value) == pytest.approx((shape, scale), rel=1e-8)


def test_a_minimum_on_a_bound_has_no_se(rng):
    x, y = regression(rng).values()
    fit = es.minimize_contrast(
        lambda x, y, b: (y - x @ b) ** 2, (x, y), np.ones(3), bounds=(0, None)
    )
    assert_allclose(fit.params, [*np.linalg.lstsq(x[:, :2], y)[0], 0], atol=1e-10)
    assert np.isnan(fit.se).tolist() == [False, False, True]


def test_a_contrast_of_the_whole_sample(rng):
    x = rng.normal(3, 2, 40)

    def distance(x, theta):
        return (x.mean() - theta[0]) ** 2 + (np.mean(x**2) - theta[0] ** 2 - np.exp(theta[1])) ** 2

    fit = es.minimize_contrast(distance, x, [1, 0], per_row=False)
    assert_allclose(fit.params, [x.mean(), np.log(x.var())], rtol=1e-8)
    assert fit.se is None


@pytest.mark.parametrize("n", [31, 400])
def test_corners_and_jumps_give_the_estimate_and_a_warning(rng, n):
    x = rng.normal(5, 1, n | 1)
    cases = [
        (es.minimize_contrast, lambda x, m: abs(x - m), 0.0, [np.median(x)]),
        (es.solve_equations, lambda x, m: np.sign(x - m), 0.0, [np.median(x)]),
        (es.solve_equations, lambda x, m: (x <= m) - 0.5, 0.0, [np.median(x)]),
        (
            es.solve_equations,
            lambda x, t: np.array([x - t[0], (x > t[0]) - t[1]]),
            [0, 0.5],
            [x.mean(), np.mean(x > x.mean())],
        ),
    ]
    for solver, function, start, expected in cases:
        with pytest.warns(es.EstimandWarning, match="not smooth"):
            fit = solver(function, x, start)
        assert_allclose(fit.params, expected, rtol=1e-7)
        assert fit.se is None


def test_quantile_regression(rng):
    x, y = regression(rng, n=101).values()

    def check(x, y, beta):
        residual = y - x @ beta
        return residual * (0.3 - (residual < 0))

    with pytest.warns(es.EstimandWarning, match="not smooth"):
        fit = es.minimize_contrast(check, (x, y), np.zeros(3))
    assert_allclose(fit.params, sm.QuantReg(y, x).fit(0.3, p_tol=1e-10).params, atol=1e-4)


@pytest.mark.parametrize(
    ("solver", "function", "data", "start", "words"),
    [
        (es.solve_equations, lambda x, t: t**2 - x, [-3, -4, -5], 0.0, "singular|no root"),
        (es.solve_equations, lambda x, t: t**2 - x, [-3, -4, -5], 1.0, "no root"),
        (es.solve_equations, lambda x, t: x * np.exp(-t), [1, 2], 0.0, "diverges"),
        (es.solve_equations, lambda x, t: x / (1 + t**2), [1, 2], 1.0, "diverges"),
        (
            es.solve_equations,
            lambda x, t: np.array([1, 2]) * (x - t.sum()),
            [1, 2],
            [0, 0],
            "singular",
        ),
        (es.solve_equations, lambda x, t: np.log(t) - x, [1, 2], -1.0, "not finite at the start"),
        (es.minimize_contrast, lambda x, t: x * t, [1, 2], 0.0, "diverges"),
        (es.minimize_contrast, lambda x, t: np.logaddexp(0, -x * t), [1, 2], 0.0, "diverges"),
        (es.minimize_contrast, lambda x, t: (x - t[0] - t[1]) ** 2, [1, 2], [0, 0], "singular"),
        (es.minimize_contrast, lambda x, t: abs(x - t[0] - t[1]) ** 2, [1, 2], [0, 0], "singular"),
        (es.minimize_contrast, lambda x, t: (t**2 - x) ** 2, [1, 2], 0.0, "saddle"),
        (es.solve_equations, lambda x, t: np.exp(t) - x, [1, 2], 340.0, "iteration limit"),
    ],
)
def test_failures_are_named(solver, function, data, start, words):
    with pytest.raises(es.EstimationError, match=words):
        solver(function, data, start)


def test_a_flat_start_gives_a_root_or_a_failure():
    try:
        fit = es.solve_equations(lambda x, t: t**2 - x, [3, 4, 5], 0.0)
    except es.EstimationError as error:
        assert "singular" in str(error)
    else:
        assert abs(fit.params[0]) == pytest.approx(2)


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="one number for each of the 2 parameters"):
        es.solve_equations(lambda x, t: x - t[0], [1, 2], [0, 0])
    with pytest.raises(ValueError, match="same number of rows"):
        es.solve_equations(lambda x, y, t: x - t, ([1, 2], [1]), 0)
    with pytest.raises(NameError):
        es.solve_equations(lambda x, t: typo, [1, 2], 0)  # noqa: F821


NIST = {
    "Misra1a": lambda x, b: b[0] * (1 - np.exp(-b[1] * x)),
    "BoxBOD": lambda x, b: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut2": lambda x, b: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "Rat42": lambda x, b: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Kirby2": lambda x, b: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Roszman1": lambda x, b: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Gauss1": lambda x, b: (
        b[0] * np.exp(-b[1] * x)
        + b[2] * np.exp(-((x - b[3]) ** 2) / b[4] ** 2)
        + b[5] * np.exp(-((x - b[6]) ** 2) / b[7] ** 2)
    ),
}


@pytest.mark.parametrize("start", [0, 1], ids=["far", "near"])
@pytest.mark.parametrize("name", NIST)
def test_nist_nonlinear_least_squares(shared, name, start):
    text = (shared / "data" / "nist" / f"{name}.dat").read_text()
    table = np.array(
        [row.split() for row in re.findall(r"^\s*b\d+ =(.*)$", text, re.MULTILINE)], float
    )
    y, x = np.array(re.split(r"Data:\s+y\s+x", text)[1].split(), float).reshape(-1, 2).T
    curve = NIST[name]
    fit = es.minimize_contrast(lambda x, y, b: (y - curve(x, b)) ** 2, (x, y), table[:, start])
    assert_allclose(fit.params, table[:, 2], rtol=1e-6)


def test_they_run_natively(both_engines):
    def scaled_huber(x, y):
        scale = np.median(np.abs(y - np.median(y)))
        return es.solve_equations(lambda y, mu: np.clip((y - mu) / scale, -1.5, 1.5), y, y.mean())[
            0
        ]

    estimators = {
        "psi": lambda x, y: es.solve_equations(huber_psi, (x, y), np.zeros(3))[1],
        "rho": lambda x, y: es.minimize_contrast(huber_rho, (x, y), [0, 0, 0])[1],
        "bounded": lambda x, y: es.minimize_contrast(huber_rho, (x, y), [1, 1, 1], bounds=(0, 2))[
            1
        ],
        "subset": lambda x, y: es.solve_equations(moments, y[x[:, 1] > 0], (0, 1))[1],
        "whole": lambda y: es.minimize_contrast(
            lambda y, t: np.mean((y - t) ** 2), y, 0.0, per_row=False
        )[0],
        "closure": scaled_huber,
    }
    both_engines(regression, estimators, reps=24, rtol=1e-6)


def test_the_sandwich_of_a_weighted_mean_covers(both_engines):
    def ipw(z, seen, y):
        return es.solve_equations(weighted_mean, (z, seen, y), np.zeros(3))[0]

    both_engines(missing, ipw, 2.0, reps=16, rtol=1e-6)
    row = (
        es.simulate(missing, ipw, 2.0, grid={"n": [3000]}, reps=2000, seed=1, engine="native")
        .summary()
        .iloc[0]
    )
    assert abs(row["coverage"] - 0.95) < 4 * row["coverage_mcse"]


def test_a_failure_is_counted_natively(both_engines):
    def root(x):
        return es.solve_equations(lambda x, t: t**2 - x, x, 1.0)[0]

    result = both_engines(lambda rng: rng.normal(0.2, 1, 5), root, reps=40, rtol=1e-6)
    assert result.failures()["message"].str.contains("no root").any()
