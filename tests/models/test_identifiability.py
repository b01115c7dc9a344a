import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import estimand as es
from estimand import models

REAL, POSITIVE, SHARE = (-np.inf, np.inf), (0, np.inf), (0, 1)
RIDGE = es.Model(
    lambda rng, n, alpha, beta: rng.normal(alpha + beta, 2.0, n), {"alpha": REAL, "beta": REAL}
)
ON_RIDGE = {"n": 25, "alpha": 1.0, "beta": 0.5}


def mixture(rng, n, mu1, mu2):
    return rng.normal(np.where(rng.binomial(1, 0.5, n), mu1, mu2), 1)


def mixture_loglik(x, mu1, mu2):
    return np.log(0.5 * stats.norm.pdf(x, mu1) + 0.5 * stats.norm.pdf(x, mu2)).sum()


MIXTURE = es.Model(mixture, {"mu1": REAL, "mu2": REAL}, loglik=mixture_loglik)
APART = {"n": 1, "mu1": -1.0, "mu2": 1.0}


def test_a_ridge():
    assert_allclose(RIDGE.information(**ON_RIDGE), 6.25 * np.ones((2, 2)), rtol=1e-12)
    finding = RIDGE.identifiability("alpha", **ON_RIDGE)
    assert (finding.identified, finding.kind, finding.twins) == (False, "ridge", [])
    assert finding.flat_directions == [pytest.approx({"alpha": 1, "beta": -1})]
    assert "alpha − beta" in repr(finding)
    assert RIDGE.cramer_rao(lambda alpha, beta: alpha + beta, **ON_RIDGE) == pytest.approx(0.16)
    with pytest.raises(es.NotIdentifiedError):
        RIDGE.cramer_rao("alpha", **ON_RIDGE)


def test_a_sum_of_means():
    model = es.Model(
        lambda rng, n, mu1, mu2, s2: rng.normal(mu1 + mu2, np.sqrt(s2), n),
        {"mu1": REAL, "mu2": REAL, "s2": POSITIVE},
    )
    estimands = ["s2", lambda mu1, mu2: mu1 + mu2, "mu1", lambda mu1, mu2: mu1 / mu2]
    found = [
        model.identifiability(estimand, n=10, mu1=1, mu2=2, s2=3).identified
        for estimand in estimands
    ]
    assert found == [True, True, False, False]


def test_a_curved_ridge():
    model = es.Model(lambda rng, n, p, q: rng.binomial(1, p * q, n), {"p": SHARE, "q": SHARE})
    assert model.identifiability("p", n=10, p=0.5, q=0.4).kind == "ridge"
    assert model.cramer_rao(lambda p, q: p * q, n=10, p=0.5, q=0.4) == pytest.approx(0.016)


def test_label_switching():
    assert_allclose(
        MIXTURE.information(**APART), [[0.321078, -0.045878], [-0.045878, 0.321078]], atol=1e-6
    )
    assert_allclose(MIXTURE.information(**APART | {"n": 30}) / 30, MIXTURE.information(**APART))
    finding = MIXTURE.identifiability(**APART)
    assert (finding.kind, finding.regular, finding.flat_directions) == ("isolated_twins", True, [])
    assert finding.twins == [pytest.approx({"mu1": 1, "mu2": -1})]
    assert MIXTURE.identifiability(lambda mu1, mu2: mu1 + mu2, **APART).identified
    ordered = es.Model(
        mixture, MIXTURE.space, loglik=mixture_loglik, constraint=lambda mu1, mu2: mu1 <= mu2
    )
    assert ordered.identifiability(**APART).identified


@pytest.mark.parametrize(
    ("model", "parameters", "twin"),
    [
        (es.Model(lambda rng, t: rng.normal(t**2, 1, 5), {"t": REAL}), {"t": 1.5}, {"t": -1.5}),
        (
            es.Model(lambda rng, p: rng.binomial(9, p * (1 - p)), {"p": SHARE}),
            {"p": 0.2},
            {"p": 0.8},
        ),
        (
            es.Model(lambda rng, t: rng.poisson(t + 1 / t, 4), {"t": POSITIVE}),
            {"t": 3.0},
            {"t": 1 / 3},
        ),
        (
            es.Model(
                models.normal_mixture.function,
                models.normal_mixture.space,
                loglik=models.normal_mixture.loglik,
            ),
            {"n": 20, "weight": 0.3, "mu1": 2, "mu2": 5, "sigma": 1},
            {"weight": 0.7, "mu1": 5, "mu2": 2, "sigma": 1},
        ),
    ],
)
def test_other_twins(model, parameters, twin):
    assert model.identifiability(**parameters).twins == [pytest.approx(twin)]


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_verdict_does_not_depend_on_units(unit):
    x = np.linspace(0, 1, 10)
    space, at = {"a": REAL, "b": REAL}, {"a": 1.0, "b": 2 / unit}
    kinds = [
        es.Model(draw, space).identifiability(**at).kind
        for draw in [
            lambda rng, a, b: rng.normal(a + unit * b * x),
            lambda rng, a, b: rng.normal(a + unit * b + x),
            lambda rng, a, b: rng.normal(a + (unit * b) ** 2 * x),
        ]
    ]
    assert kinds == ["identified", "ridge", "isolated_twins"]


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (models.uniform, {"n": 10, "theta": 1.0}),
        (es.Model(lambda rng, t: rng.uniform(t, t + 1, 5), {"t": REAL}), {"t": 0.0}),
        (es.Model(lambda rng, t: rng.normal(t**3, 1, 5), {"t": REAL}), {"t": 0.0}),
        (
            es.Model(
                lambda rng, t: rng.uniform(0, t, 10).max(),
                {"t": POSITIVE},
                loglik=lambda x, t: np.where(x <= t, -10 * np.log(t), -np.inf),
            ),
            {"t": 2.0},
        ),
    ],
)
def test_identified_but_not_regular(model, parameters):
    finding = model.identifiability(**parameters)
    assert (finding.identified, finding.regular) == (True, False)
    with pytest.raises(es.NotRegularError):
        model.cramer_rao(None, **parameters)


def test_a_rare_outcome_is_not_mistaken_for_a_ridge():
    model = es.Model(
        lambda rng, p, q: (rng.binomial(1, p), rng.binomial(1, q)), {"p": SHARE, "q": SHARE}
    )
    assert model.identifiability(p=1e-3, q=1e-3).identified


def test_the_information_of_regular_families():
    known = es.Model(lambda rng, n, mu: rng.normal(mu, 2, n), {"mu": REAL})
    assert models.bernoulli.information(n=10, p=0.2) == pytest.approx(10 / 0.16)
    assert known.information(n=10, mu=1) == pytest.approx(2.5)
    assert models.exponential.information(n=10, rate=4) == pytest.approx(10 / 16)
    assert_allclose(
        models.gamma.information(n=1, shape=0.5, scale=2),
        [[special.polygamma(1, 0.5), 0.5], [0.5, 0.125]],
        rtol=1e-7,
    )
    assert models.poisson.cramer_rao(lambda rate: np.exp(-rate), n=10, rate=2) == pytest.approx(
        np.exp(-4) / 5
    )


def test_information_that_must_be_simulated_says_so():
    laplace = es.Model(lambda rng, n, mu: rng.laplace(mu, 2, n), {"mu": REAL})
    with pytest.warns(es.EstimandWarning, match="simulated, with a Monte Carlo SE"):
        assert laplace.information(n=20, mu=0) == pytest.approx(5, rel=0.01)
    with pytest.warns(es.EstimandWarning, match="simulated, with a Monte Carlo SE"):
        phi = models.ar1.information(n=20, phi=0.5, sigma=1)[0, 0]
    assert phi == pytest.approx(19 / 0.75 + 0.5 / 0.75**2, rel=0.02)


def test_a_study_warns_of_an_estimand_that_is_not_identified():
    with pytest.warns(es.EstimandWarning, match="not identified"):
        es.simulate(RIDGE, np.mean, "alpha", grid=[ON_RIDGE], reps=10, seed=1)
    result = es.simulate(
        RIDGE, np.mean, lambda alpha, beta: alpha + beta, grid=[ON_RIDGE], reps=4000, seed=1
    )
    row = result.cramer_rao().iloc[0]
    assert abs(row["efficiency"] - 1) < 4 * row["efficiency_mcse"]
