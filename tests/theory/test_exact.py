import itertools
import math
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import estimand as es


def coin(rng, n, p):
    return {"k": rng.binomial(n, p), "n": n}


def wald(k, n):
    return es.Estimate(k / n, se=np.sqrt(k / n * (1 - k / n) / n))


def itself(x):
    return x


def table(model, estimators, estimand=None, **options):
    return es.Study(model, estimators, estimand, **options).exact().summary()


def test_wald_coverage_is_erratic():
    cases = [(100, 0.106), (100, 0.107), (591, 0.005), (592, 0.005)]
    found = table(coin, wald, "p", grid=[{"n": n, "p": p} for n, p in cases])
    expected = [0.952195, 0.910901, 0.944948, 0.792155]
    assert found["coverage"].tolist() == pytest.approx(expected, abs=5e-7)
    assert (found.filter(like="_mcse").fillna(0) == 0).all(axis=None)


@settings(max_examples=20)
@given(
    n=st.integers(1, 60),
    ps=st.lists(st.integers(0, 1000), min_size=1, max_size=4, unique=True),
)
def test_every_measure_is_a_weighted_sum(n, ps):
    found = table(coin, wald, "p", grid={"n": n, "p": [p / 1000 for p in ps]})
    share = np.arange(n + 1) / n
    half = stats.norm.ppf(0.975) * np.sqrt(share * (1 - share) / n)
    for row in found.itertuples():
        mass, error = stats.binom.pmf(np.arange(n + 1), n, row.p), share - row.p
        assert row.bias == pytest.approx(0, abs=1e-14)
        assert row.mse == pytest.approx(row.p * (1 - row.p) / n, abs=1e-14)
        assert row.mae == pytest.approx(mass @ np.abs(error), abs=1e-14)
        assert row.width == pytest.approx(mass @ (2 * half), abs=1e-14)
        assert row.coverage == pytest.approx(mass[np.abs(error) <= half].sum(), abs=1e-13)
        for median, values in [(row.median_bias, error), (row.median_abs_error, np.abs(error))]:
            assert mass[values <= median + 1e-12].sum() >= 0.5 - 1e-9
            assert mass[values >= median - 1e-12].sum() >= 0.5 - 1e-9


def test_estimators_and_the_model_run_once_for_a_whole_curve():
    calls = {"model": 0, "estimator": 0}

    def counted_model(rng, p):
        calls["model"] += 1
        return rng.binomial(20, special.expit(2 * p - 1))

    def counted(k):
        calls["estimator"] += 1
        return k

    ps = np.linspace(0, 1, 200)
    found = table(counted_model, counted, grid={"p": ps})
    np.testing.assert_allclose(found["mean_estimate"], 20 * special.expit(2 * ps - 1))
    assert calls["model"] < 40
    assert calls["estimator"] < 30


def until_success(rng, p):
    count = 1
    while not rng.binomial(1, p):
        count += 1
    return count


def swallowing(rng, p):
    try:
        chance = math.sqrt(p)
    except:  # noqa: E722
        chance = 0.0
    return rng.binomial(4, chance)


# Each model returns one number, with this mean and variance.
MODELS = {
    "bernoullis": (lambda rng, p: rng.binomial(1, p, 6).sum(), lambda p: stats.binom(6, p)),
    "uniforms": (lambda rng, p: (rng.random(6) < p).sum(), lambda p: stats.binom(6, p)),
    "uniform above": (lambda rng, p: 1 * (p <= rng.random()), lambda p: stats.bernoulli(1 - p)),
    "legacy": (lambda p: np.random.binomial(7, p), lambda p: stats.binom(7, p)),
    "scipy": (lambda p: stats.binom.rvs(7, p), lambda p: stats.binom(7, p)),
    "thinned": (
        lambda rng, p: rng.binomial(rng.binomial(9, p), 1 - p),
        lambda p: stats.binom(9, p * (1 - p)),
    ),
    "random size": (
        lambda rng, p: rng.binomial(1, p, rng.binomial(5, 0.5)).sum() + rng.binomial(1, p / 2),
        lambda p: stats.binom(6, p / 2),
    ),
    "poisson": (lambda rng, p: rng.poisson(40 * p), lambda p: stats.poisson(40 * p)),
    "geometric": (lambda rng, p: rng.geometric(p), stats.geom),
    "loop": (until_success, stats.geom),
    "multinomial": (
        lambda rng, p: rng.multinomial(8, [p * p, 2 * p * (1 - p), (1 - p) ** 2]) @ [2, 1, 0],
        lambda p: stats.binom(16, p),
    ),
    "choice": (lambda rng, p: rng.choice(2, 3, p=[1 - p, p]).sum(), lambda p: stats.binom(3, p)),
    "urn": (lambda rng, p: rng.hypergeometric(5, 7, 4), lambda p: stats.hypergeom(12, 5, 4)),
    "permutation": (
        lambda rng, p: (rng.permutation(5)[:2] < 2).sum(),
        lambda p: stats.hypergeom(5, 2, 2),
    ),
    "die": (lambda rng, p: rng.integers(1, 7), lambda p: stats.randint(1, 7)),
    "shifted": (lambda rng, p: rng.binomial(3, p) + p, lambda p: stats.binom(3, p, loc=p)),
    "branch": (
        lambda rng, p: rng.binomial(3 if p < 0.5 else 5, p),
        lambda p: stats.binom(3 if p < 0.5 else 5, p),
    ),
    "handler": (swallowing, lambda p: stats.binom(4, p**0.5)),
    "type test": (
        lambda rng, p: rng.binomial(4, p if isinstance(p, float) else 0.5),
        lambda p: stats.binom(4, p),
    ),
    "large": (lambda rng, p: rng.binomial(350_757, p), lambda p: stats.binom(350_757, p)),
}


@pytest.mark.parametrize("name", MODELS)
def test_discrete_models_have_their_known_moments(name):
    model, law = MODELS[name]
    for row in table(model, itself, grid={"p": [0.4, 0.55]}).itertuples():
        assert row.mean_estimate == pytest.approx(law(row.p).mean(), rel=1e-12)
        assert row.empirical_se == pytest.approx(law(row.p).std(), rel=1e-10)


def test_a_cut_tail_is_reported():
    result = es.Study(lambda rng: rng.poisson(3.0), itself, 3).exact()
    assert "left out" in result.notes[0]
    assert not es.Study(coin, wald, "p", grid={"n": 9, "p": 0.5}).exact().notes


def test_two_binomials_run_natively_with_weighted_failures():
    def arms(rng, p, q):
        return {"a": rng.binomial(30, p), "b": rng.binomial(30, q)}

    def ratio(a, b):
        if b == 0:
            raise es.EstimationError("no events")
        return a / b

    def exactly(a, b):
        return math.comb(30, a) / (b * 1.0)

    result = es.Study(arms, [ratio, exactly], grid={"p": [0.2, 0.3], "q": 0.1}).exact()
    assert result.engines["ratio"] == "native"
    k, none = np.arange(1, 31), 0.9**30
    found = result.summary().query("estimator == 'ratio'")
    inverse = stats.binom.pmf(k, 30, 0.1) @ (1 / k) / (1 - none)
    np.testing.assert_allclose(found["mean_estimate"], 30 * found["p"] * inverse)
    np.testing.assert_allclose(result.summary()["failed"], none)
    failures = result.failures().set_index("estimator")
    np.testing.assert_allclose(failures["count"], none)
    assert failures.loc["ratio", "message"].str.contains("no events").all()
    assert failures.loc["exactly", "message"].str.contains("ZeroDivisionError").all()


def test_an_impossible_outcome_is_no_failure():
    found = table(coin, lambda k: 1 / k, grid={"n": 3, "p": [0.5, 1.0]})
    assert found["failed"].tolist() == [pytest.approx(0.125), 0]


def test_unobserved_truths_frames_and_counts_as_floats():
    def model(rng, n):
        p = rng.choice([0.2, 0.8])
        return pd.DataFrame({"x": rng.binomial(1, p, n), "_p": p})

    found = table(model, lambda data: data["x"].mean(), lambda _p: _p[0], grid={"n": 4.0})
    assert found[["truth", "mse"]].to_numpy()[0] == pytest.approx([0.5, 0.04])


@pytest.mark.parametrize(
    "loss", [es.losses.absolute, lambda estimate, truth: float(f"{np.abs(estimate - truth).sum()}")]
)
def test_the_risk_of_a_vector(loss):
    found = table(
        lambda rng, p: rng.binomial(4, [p, 0.5]),
        lambda k: k / 4,
        lambda p: [p, 0.5],
        grid={"p": [0.1, 0.3]},
        loss=loss,
    ).query("estimand == 'estimand'")
    for row in found.itertuples():
        risk = sum(
            stats.binom.pmf(k, 4, p) * abs(k / 4 - p)
            for k, p in itertools.product(range(5), [row.p, 0.5])
        )
        assert row.risk == pytest.approx(risk)
        assert row.mse == pytest.approx((row.p * (1 - row.p) + 0.25) / 4)


def hiding(rng):
    try:
        return rng.normal()
    except:  # noqa: E722
        return 0.0


@pytest.mark.parametrize(
    ("model", "estimator", "cause"),
    [
        (lambda rng: rng.normal(size=10**8), np.mean, "continuous"),
        (lambda rng: rng.random(), itself, "continuous"),
        (lambda rng: 2 * rng.random() < 1, itself, "continuous"),
        (lambda rng: rng.binomial(5, rng.beta(2, 2)), itself, "continuous"),
        (hiding, itself, "continuous"),
        (lambda rng: rng.zipf(2), itself, "zipf"),
        (lambda: random.betavariate(1, 1) < 0.5, itself, "other than rng"),
        (lambda rng: rng.binomial(1, 0.5, 30), np.mean, "1,073,741,824 outcomes"),
        (lambda rng: rng.binomial(1, 0.5, 10**8), np.mean, "limit is 1,048,576"),
        (lambda rng: rng.integers(10**12), itself, "limit"),
        (lambda rng: rng.multinomial(200, [0.1] * 10), np.max, "roughly"),
        (lambda rng: rng.binomial(5, 0.5), lambda k, rng: k + rng.random(), "of its own"),
        (lambda rng: rng.binomial(900, 0.5), lambda k: k + np.random.rand(), "of its own"),
        (lambda rng: rng.binomial(5, 0.5), lambda k: k + random.random(), "of its own"),
    ],
)
def test_refusals_point_to_run(model, estimator, cause):
    with pytest.raises(ValueError, match=rf"{cause}.*run\(\)"):
        es.Study(model, estimator).exact()


def test_a_bad_parameter_names_its_scenario():
    with pytest.raises(ValueError, match=r"p must be between(.|\n)*p=1.2"):
        table(coin, wald, "p", grid={"n": 5, "p": [0.5, 1.2]})
