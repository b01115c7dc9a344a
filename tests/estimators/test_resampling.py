import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import estimand as es

SAMPLE = np.random.default_rng(3).exponential(size=30)
OTHER = np.random.default_rng(4).exponential(size=30) + SAMPLE / 2
STATSMODELS_NAMES = {
    "wilson": "wilson",
    "wald": "normal",
    "agresti_coull": "agresti_coull",
    "jeffreys": "jeffreys",
    "clopper_pearson": "beta",
}


def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


def difference(x, y):
    return x.mean() - y.mean()


def test_the_mean_matches_scipy():
    fit, other = (
        es.mean(list(SAMPLE), level=0.9),
        stats.ttest_1samp(SAMPLE, 1.0, alternative="less"),
    )
    assert (fit.lower, fit.upper) == pytest.approx(
        stats.t.interval(0.9, 29, SAMPLE.mean(), stats.sem(SAMPLE))
    )
    assert fit.test(1.0, alternative="less").pvalue == pytest.approx(other.pvalue)
    known = es.mean(SAMPLE, sigma=2)
    assert (known.lower, known.upper) == pytest.approx(
        stats.norm.interval(0.95, SAMPLE.mean(), 2 / np.sqrt(30))
    )
    assert_allclose(es.mean(np.column_stack([SAMPLE, OTHER])).cov, np.cov(SAMPLE, OTHER) / 30)


@pytest.mark.parametrize("method", STATSMODELS_NAMES)
def test_proportions_match_statsmodels(method):
    k = np.arange(1, 17)
    fit = es.proportion(k, 17, method=method, level=0.9)
    assert_allclose(
        [fit.lower, fit.upper],
        proportion_confint(k, 17, 0.1, STATSMODELS_NAMES[method]),
        atol=1e-12,
    )
    assert (
        es.proportion(0, 17, method=method).lower,
        es.proportion(17, 17, method=method).upper,
    ) == (0, 1)


def test_the_wilson_interval_of_many_coin_flips():
    fit = es.proportion(178_079, 350_757)
    assert (fit.value, fit.lower, fit.upper) == pytest.approx(
        (0.507699, 0.506044, 0.509353), abs=1e-6
    )


@pytest.mark.parametrize(
    "call", [lambda: es.proportion(5, 4), lambda: es.mean([1.0]), lambda: es.mean([1.0, np.nan])]
)
def test_no_answer_is_an_error(call):
    with pytest.raises(es.EstimationError):
        call()


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize(
    ("statistic", "data"), [(np.mean, (SAMPLE,)), (correlation, (SAMPLE, OTHER))]
)
def test_the_bootstrap_matches_scipy_on_the_same_resamples(method, statistic, data):
    fit = es.bootstrap(statistic, data, rng=np.random.default_rng(1), method=method)
    other = stats.bootstrap(
        data,
        statistic,
        paired=True,
        vectorized=False,
        n_resamples=999,
        method=method,
        rng=np.random.default_rng(1),
    )
    assert (fit.lower, fit.upper, fit.se) == pytest.approx(
        (*other.confidence_interval, other.standard_error)
    )


def test_the_studentized_bootstrap():
    resamples = SAMPLE[np.random.default_rng(1).integers(0, 30, (999, 30))]
    pivots = (resamples.mean(axis=1) - SAMPLE.mean()) / stats.sem(resamples, axis=1)
    expected = SAMPLE.mean() - np.quantile(pivots, [0.975, 0.025]) * stats.sem(SAMPLE)
    # The jackknife SE of a mean is its usual SE.
    for statistic in (es.mean, np.mean):
        fit = es.bootstrap(statistic, SAMPLE, rng=1, method="studentized")
        assert_allclose([fit.lower, fit.upper], expected)


@pytest.mark.parametrize("value", [7.0, 0.1])
@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_constant_data_give_a_point_interval(method, value):
    fit = es.bootstrap(np.mean, [value] * 5, rng=1, method=method)
    assert (fit.lower, fit.upper) == pytest.approx((value, value), rel=1e-14)


def test_a_vector_statistic_and_one_that_cannot_be_traced():
    fit = es.bootstrap(lambda x: np.array([x.mean(), x.std()]), SAMPLE, rng=2)
    single = es.bootstrap(lambda x: float(repr(float(x.std()))), SAMPLE, rng=2)
    assert (fit[1].lower, fit[1].upper) == pytest.approx((single.lower, single.upper))


def test_a_large_bootstrap_holds_few_resamples():
    x = np.random.default_rng(1).exponential(size=100_000)
    tracemalloc.start()
    fit = es.bootstrap(np.mean, x, rng=1, resamples=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert (fit.upper - fit.lower) / stats.sem(x) == pytest.approx(3.92, rel=0.15)


def test_the_jackknife_removes_the_bias_of_a_variance():
    fit = es.jackknife(np.var, SAMPLE)
    assert fit.value - fit.bias == pytest.approx(SAMPLE.var(ddof=1))
    assert es.jackknife(lambda x: x.sum() / len(x), SAMPLE).se == pytest.approx(stats.sem(SAMPLE))


def test_the_observed_arrangement_is_counted():
    data = (np.arange(20.0) + 100, np.arange(20.0))
    assert (
        es.permutation_test(difference, data, rng=1, resamples=19, alternative="greater").pvalue
        == 1 / 20
    )


def test_ties_survive_rounding():
    test = es.permutation_test(
        lambda x, y: x.sum(), ([0.1, 0.2], [0.3, 0.0]), alternative="greater"
    )
    assert test.pvalue == pytest.approx(4 / 6)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(
    ("kind", "name", "statistic", "data"),
    [
        ("groups", "independent", difference, (SAMPLE[:5], OTHER[:6])),
        ("signs", "samples", np.mean, (SAMPLE[:8] - 1,)),
        ("pairings", "pairings", correlation, (SAMPLE[:4], OTHER[:4])),
    ],
)
def test_exact_tests_match_scipy(kind, name, statistic, data, alternative):
    other = stats.permutation_test(
        data,
        statistic,
        permutation_type=name,
        vectorized=False,
        n_resamples=np.inf,
        alternative=alternative,
    )
    assert es.permutation_test(
        statistic, data, kind=kind, alternative=alternative
    ).pvalue == pytest.approx(other.pvalue)


def pairs(rng, n=20):
    x = rng.exponential(1.0, n)
    return {"x": x, "y": x + rng.normal(size=n)}


def test_they_run_natively(both_engines):
    def slope(x, y):
        return es.ols(y, np.column_stack([np.ones(len(x)), x]))[1]

    def bootstrap(method):
        return lambda x, rng: es.bootstrap(np.mean, x, rng=rng, resamples=99, method=method)

    estimators = {
        method: bootstrap(method) for method in ["percentile", "basic", "bca", "studentized"]
    }
    estimators |= {
        "mean": lambda x: es.mean(x[x > 0.2]).test(1.0),
        "wilson": lambda x: es.proportion(np.sum(x > 1), len(x)),
        "exact": lambda x: es.proportion(np.sum(x > 3), len(x), method="clopper_pearson"),
        "correlation": lambda x, y, rng: es.bootstrap(correlation, (x, y), rng=rng, resamples=99),
        "slope": lambda x, y, rng: es.bootstrap(
            slope, (x, y), rng=rng, resamples=99, method="studentized"
        ),
        "jackknife": lambda x: es.jackknife(lambda x: np.log(np.median(x)), x),
        "groups": lambda x, y, rng: es.permutation_test(difference, (x, y), rng=rng, resamples=99),
        "pairings": lambda x, y, rng: es.permutation_test(
            correlation, (x, y), rng=rng, resamples=99, kind="pairings"
        ),
        "signs": lambda y: es.permutation_test(np.mean, y[:6], kind="signs"),
    }
    both_engines(pairs, estimators, reps=16, level=0.9)


def test_a_solver_runs_natively_within_resamples(both_engines):
    def rate(x, y):
        return es.glm(x, np.column_stack([np.ones(len(y)), y]), "gamma").params[1]

    both_engines(pairs, lambda x, y: es.jackknife(rate, (x, y)), reps=8, rtol=1e-6)


def test_a_permutation_test_has_its_size():
    def test(x, y, rng):
        return es.permutation_test(difference, (x[:8], x[8:]), rng=rng, resamples=39)

    row = es.simulate(pairs, test, reps=20_000, seed=1, engine="native").summary().iloc[0]
    assert abs(row["rejection_rate"] - 0.05) < 4 * row["rejection_rate_mcse"]
