"""The package's estimators and likelihood fits: inside a study, and on one real data set."""

from functools import partial

import delicatessen
import numpy as np
import pytest
import statsmodels.api as sm
import workloads
from delicatessen.estimating_equations import ee_robust_regression
from scipy import optimize, special, stats
from statsmodels.stats.proportion import proportion_confint

import estimand as es

pytestmark = pytest.mark.usefixtures("one_core")

KERNELS = {
    "ols_hc3": (lambda x, y: es.ols(y, x, cov="HC3")[1], 800_000),
    "logistic": (lambda x, y: es.glm(y, x, "logistic")[1], 200_000),
    "bootstrap": (lambda x, rng: es.bootstrap(np.mean, x, rng=rng, method="percentile"), 16_000),
}


def simulate(model, estimator, n, reps):
    return es.simulate(
        model, estimator, grid={"n": n}, reps=reps, seed=1, workers=1, engine="native"
    )


@pytest.mark.parametrize("rival", ["estimand", "written by hand"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_in_a_study(race, name, rival):
    study, (kernel, reps) = workloads.WORKLOADS[name], KERNELS[name]
    estimator = kernel if rival == "estimand" else study["estimators"][0]
    assert race(
        name, rival, lambda: simulate(study["model"], estimator, study["grid"]["n"], reps), reps
    ).complete


def huber(x, y):
    return es.solve_equations(
        lambda x, y, b: x * np.clip(y - x @ b, -1.345, 1.345), (x, y), np.zeros(5)
    )[1]


def by_delicatessen(psi, size):
    fit = delicatessen.MEstimator(psi, np.zeros(size))
    fit.estimate()
    return fit.theta[0]


def huber_by_delicatessen(x, y):
    return by_delicatessen(partial(ee_robust_regression, X=x, y=y, model="linear", k=1.345), 5)


def responses(rng, n):
    z = workloads.with_intercept(rng.normal(size=n))
    seen = rng.binomial(1, special.expit(z.sum(axis=1)))
    return {"z": z, "seen": seen, "y": seen * (z[:, 1] + rng.normal(size=n))}


def weighted_mean(z, seen, y):
    def psi(z, seen, y, theta):
        p = special.expit(z @ theta[1:])
        return np.concatenate([[seen * (y - theta[0]) / p], (seen - p) * z])

    return es.solve_equations(psi, (z, seen, y), np.zeros(3))[0]


def weighted_mean_by_delicatessen(z, seen, y):
    def psi(theta):
        p = special.expit(z @ theta[1:])
        return np.vstack([seen * (y - theta[0]) / p, (seen - p) * z.T])

    return by_delicatessen(psi, 3)


STUDENT = es.Model(
    lambda rng, n, df, mu, scale: mu + scale * rng.standard_t(df, n),
    {"df": (0, np.inf), "mu": (None, None), "scale": (0, np.inf)},
)

# The model, n, our estimator and its replications, and the usual tool and its.
SOLVERS = {
    "Huber regression (delicatessen)": (
        workloads.unequal_variances,
        100,
        huber,
        50_000,
        huber_by_delicatessen,
        100,
    ),
    "weighted mean (delicatessen)": (
        responses,
        200,
        weighted_mean,
        50_000,
        weighted_mean_by_delicatessen,
        100,
    ),
    "gamma MLE (SciPy)": (
        lambda rng, n: {"x": rng.gamma(2.0, 3.0, n)},
        50,
        lambda x: es.models.gamma.fit(x)[0],
        500_000,
        lambda x: stats.gamma.fit(x, floc=0),
        5000,
    ),
    "Student t MLE (SciPy)": (
        lambda rng, n: {"x": 1 + 2 * rng.standard_t(3, n)},
        50,
        lambda x: STUDENT.fit(x)[1],
        30_000,
        lambda x: stats.t.fit(x),
        20,
    ),
}


@pytest.mark.parametrize("rival", ["estimand", "a loop"])
@pytest.mark.parametrize("name", SOLVERS)
def test_solver_in_a_study(race, name, rival):
    model, n, ours, reps, theirs, few = SOLVERS[name]
    if rival == "estimand":
        assert race(name, rival, lambda: simulate(model, ours, n, reps), reps).complete
    else:
        rng = np.random.default_rng(1)
        assert race(name, rival, lambda: [theirs(**model(rng, n)) for _ in range(few)], few)


def difference(x, y, axis=None):
    return x.mean(axis) - y.mean(axis)


def scipy_curve(x, y):
    return optimize.minimize(lambda b: np.sum((y - b[0] * np.tanh(b[1] * x)) ** 2), [1.0, 1.0]).x


# Ours and the usual tool's, from the design, two outcomes and the number of resamples.
CALLS = {
    "ols": (
        lambda x, y, b, r: es.ols(y, x, cov="HC3").se,
        lambda x, y, b, r: sm.OLS(y, x).fit(cov_type="HC3").bse,
    ),
    "glm": (
        lambda x, y, b, r: es.glm(b, x, "logistic").se,
        lambda x, y, b, r: sm.Logit(b, x).fit(disp=0).bse,
    ),
    "solve_equations": (
        lambda x, y, b, r: huber(x, y).se,
        lambda x, y, b, r: sm.RLM(y, x).fit().bse,
    ),
    "minimize_contrast": (
        lambda x, y, b, r: (
            es.minimize_contrast(
                lambda x, y, b: (y - b[0] * np.tanh(b[1] * x)) ** 2,
                (x[:, 1], np.tanh(x[:, 1]) + b),
                [1, 1],
            ).se
        ),
        lambda x, y, b, r: scipy_curve(x[:, 1], np.tanh(x[:, 1]) + b),
    ),
    "mean": (
        lambda x, y, b, r: es.mean(y).lower,
        lambda x, y, b, r: stats.ttest_1samp(y, 0).confidence_interval(),
    ),
    "proportion": (
        lambda x, y, b, r: es.proportion(30, len(y)).lower,
        lambda x, y, b, r: proportion_confint(30, len(y), method="wilson"),
    ),
    "bootstrap": (
        lambda x, y, b, r: es.bootstrap(np.mean, y, rng=1, resamples=r, method="percentile").se,
        lambda x, y, b, r: (
            stats.bootstrap((y,), np.mean, rng=1, n_resamples=r, method="percentile").standard_error
        ),
    ),
    "permutation_test": (
        lambda x, y, b, r: (
            es.permutation_test(difference, (y[::2], y[1::2]), rng=1, resamples=r).pvalue
        ),
        lambda x, y, b, r: (
            stats.permutation_test((y[::2], y[1::2]), difference, rng=1, n_resamples=r).pvalue
        ),
    ),
}


@pytest.mark.parametrize("rival", ["estimand", "statsmodels or SciPy"])
@pytest.mark.parametrize(("n", "resamples", "rounds"), [(100, 999, 30), (10**6, 30, 2)])
@pytest.mark.parametrize("name", CALLS)
def test_one_data_set(race, name, n, resamples, rounds, rival):
    rng = np.random.default_rng(1)
    x, y = workloads.unequal_variances(rng, n).values()
    binary, call = rng.binomial(1, special.expit(x[:, 1])), CALLS[name][rival != "estimand"]
    assert np.isfinite(
        race(f"{name}, n = {n:,}", rival, lambda: call(x, y, binary, resamples), rounds=rounds)
    ).all()
