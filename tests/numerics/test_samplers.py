"""Each sampler against SciPy, in every regime of its algorithm."""

import zlib

import numpy as np
import pytest
from scipy import special, stats

import estimand as es
from estimand.keys import stream_key
from estimand.randomness.generator import StreamGenerator

# With some 200 seeded tests, this leaves a one in fifty chance that new streams fail one by luck.
ALPHA = 1e-4
TAILS = np.array([2e-5, 1e-4, 1e-3, 4e-3])
QUANTILES = np.r_[TAILS, np.linspace(0.01, 0.99, 50), 1 - TAILS[::-1]]


@pytest.fixture
def rng(request):
    return StreamGenerator(stream_key(zlib.crc32(request.node.name.encode()), "", "model"))


def fit(draws, law, edges=None):
    """The p-value of a chi-square test whose bins reach far into both tails."""
    assert not np.isnan(draws).any()
    edges = np.unique(law.ppf(QUANTILES) if edges is None else edges)
    counts = np.diff(np.r_[0, np.searchsorted(np.sort(draws), edges, "right"), len(draws)])
    return fit_counts(counts, np.diff(np.r_[0, law.cdf(edges), 1]))


def fit_counts(counts, chances):
    expected, possible = counts.sum() * chances, chances > 1e-14
    assert not counts[~possible].any()
    statistic = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    return stats.chi2.sf(statistic, possible.sum() - 1)


CASES = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("standard_normal", (), stats.norm()),
    ("normal", (1e9, 3), stats.norm(1e9, 3)),
    ("lognormal", (1, 2.5), stats.lognorm(2.5, scale=np.e)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (1e-3,), stats.expon(scale=1e-3)),
    ("standard_cauchy", (), stats.cauchy()),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    *[("weibull", (a,), stats.weibull_min(a)) for a in (0.05, 0.5, 1, 30)],
    *[("pareto", (a,), stats.lomax(a)) for a in (0.1, 3, 1e6)],
    *[("power", (a,), stats.powerlaw(a)) for a in (0.3, 4)],
    *[
        ("gamma", (shape, 3), stats.gamma(shape, scale=3))
        for shape in (0.02, 0.5, 0.999, 1, 1.001, 2.5, 100, 1e5)
    ],
    ("standard_gamma", (7,), stats.gamma(7)),
    *[("chisquare", (df,), stats.chi2(df)) for df in (1, 2, 30)],
    *[("standard_t", (df,), stats.t(df)) for df in (0.3, 1, 2, 3, 30, 1e9)],
    *[
        ("beta", ab, stats.beta(*ab))
        for ab in [(0.5, 0.5), (1, 1), (0.05, 3), (3, 0.5), (2, 5), (1e4, 3e4), (0.5, 1e6)]
    ],
    *[("f", dfs, stats.f(*dfs)) for dfs in [(1, 1), (5, 20)]],
    *[("noncentral_chisquare", p, stats.ncx2(*p)) for p in [(0.5, 2), (3, 200)]],
    ("noncentral_f", (3, 10, 4), stats.ncf(3, 10, 4)),
    *[("triangular", (1, 1 + 2 * c, 3), stats.triang(c, 1, 2)) for c in (0, 0.3, 1)],
    *[("wald", (m, s), stats.invgauss(m / s, scale=s)) for m, s in [(1, 1), (50, 0.01), (1, 500)]],
    ("vonmises", (0, 2), stats.vonmises(2)),
    *[("integers", ends, stats.randint(*ends)) for ends in [(0, 2), (-3, 4), (0, 3 * 2**49)]],
    *[("geometric", (p,), stats.geom(p)) for p in (1e-9, 0.2, 0.99)],
    *[("poisson", (lam,), stats.poisson(lam)) for lam in (0.01, 1, 10, 39.9, 40, 1000, 1e5)],
    *[
        ("binomial", case, stats.binom(*case))
        for case in [
            *[(1, 0.3), (1, 0.999), (2, 0.5), (20, 0.05), (20, 0.9), (79, 0.5), (80, 0.5)],
            *[(1000, 0.039), (1000, 0.04), (1000, 0.97), (1000, 0.7), (10**9, 0.3)],
            *[(2 * 10**7, 2.5e-10), (2**50, 2.0**-46), (2**50, 2.0**-44)],
        ]
    ],
    *[("negative_binomial", p, stats.nbinom(*p)) for p in [(0.3, 0.5), (5, 0.1), (100, 0.9)]],
    *[
        ("hypergeometric", (good, bad, size), stats.hypergeom(good + bad, good, size))
        for good, bad, size in [(1, 1, 1), (5, 7, 4), (3, 900, 50), (60, 40, 95), (500, 700, 300)]
    ],
]


@pytest.mark.parametrize(
    ("method", "parameters", "law"), CASES, ids=[f"{case[0]}{case[1]}" for case in CASES]
)
def test_goodness_of_fit(method, parameters, law, rng):
    assert fit(getattr(rng, method)(*parameters, size=1_000_000), law) > ALPHA


@pytest.mark.parametrize(
    ("method", "parameters", "law"),
    [
        ("poisson", (40,), stats.poisson(40)),
        ("binomial", (80, 0.5), stats.binom(80, 0.5)),
        ("binomial", (4000, 0.01), stats.binom(4000, 0.01)),
    ],
)
def test_rejection_has_the_exact_masses_where_its_hat_is_tightest(method, parameters, law, rng):
    draw, (low, high) = getattr(rng, method), map(int, law.interval(1 - 4e-6))
    draws = (draw(*parameters, size=10**6).clip(low, high) for _ in range(10))
    counts = sum(np.bincount(part - low, minlength=high - low + 1) for part in draws)
    assert fit_counts(counts, np.diff(np.r_[0, law.cdf(np.arange(low, high)), 1])) > ALPHA


@pytest.mark.parametrize(
    ("method", "parameters", "mean", "variance"),
    [
        ("poisson", (1e15,), 1e15, 1e15),
        ("binomial", (2**51, 0.25), 2**49, 3 * 2**47),
        ("gamma", (1e16,), 1e16, 1e16),
        ("hypergeometric", (10**12, 10**12, 10**12), 5e11, 1.25e11),
    ],
)
def test_huge_parameters_reach_the_normal_limit(method, parameters, mean, variance, rng):
    draws = getattr(rng, method)(*parameters, size=1_000_000)
    assert fit((draws - mean) / np.sqrt(variance), stats.norm()) > ALPHA


@pytest.mark.parametrize(
    ("method", "law", "edges"),
    [
        ("standard_normal", stats.norm(), [-5, -4.5, -4, 4, 4.5, 5]),
        ("standard_exponential", stats.expon(), [1e-6, 1e-4, 9, 11, 13, 15]),
    ],
)
def test_the_far_tails_of_the_ziggurats(method, law, edges):
    def below(x):
        return np.array([(x <= edge).sum() for edge in edges])

    result = es.simulate(
        lambda rng: getattr(rng, method)(1000), below, reps=200_000, seed=1, engine="native", keep=0
    )
    counts = np.diff(np.r_[0, result.summary().mean_estimate, 1000]) * 200_000
    assert fit_counts(counts, np.diff(np.r_[0, law.cdf(edges), 1])) > ALPHA


@pytest.mark.parametrize(
    ("method", "law", "regimes"),
    [
        ("poisson", stats.poisson, [(0.5,), (39,), (41,), (1e4,)]),
        ("binomial", stats.binom, [(1, 0.3), (9, 0.9), (200, 0.5), (10**5, 0.99)]),
        ("standard_gamma", stats.gamma, [(0.1,), (1,), (50,)]),
        ("beta", stats.beta, [(0.2, 2), (2, 0.5), (4, 4)]),
    ],
)
def test_neighbouring_elements_may_be_in_different_regimes(method, law, regimes, rng):
    draws = getattr(rng, method)(*zip(*regimes, strict=True), size=(500_000, len(regimes)))
    for column, parameters in zip(draws.T, regimes, strict=True):
        assert fit(column, law(*parameters)) > ALPHA


def test_tiny_shapes(rng):
    draws = rng.beta(1e-5, 3e-5, 200_000)
    assert draws.mean() == pytest.approx(0.25, abs=0.004)
    draws = rng.dirichlet([1e-5, 1e-5, 2e-5], 200_000)
    assert draws.mean(axis=0) == pytest.approx([0.25, 0.25, 0.5], abs=0.0045)
    edges = [1e-300, 1e-100, 1e-10, 0.01, 1]
    assert fit(rng.gamma(1e-3, size=200_000), stats.gamma(1e-3), edges) > ALPHA


@pytest.mark.parametrize(
    ("method", "parameters", "value"),
    [
        ("binomial", (2**40, 1e-300), 0),
        ("binomial", (0, 0.5), 0),
        ("binomial", (100, 1.0), 100),
        ("binomial", (1, 0.0), 0),
        ("poisson", (0,), 0),
        ("geometric", (1,), 1),
        ("normal", (3, 0), 3),
        ("gamma", (0,), 0),
        ("uniform", (2, 2), 2),
        ("integers", (5, 6), 5),
        ("hypergeometric", (4, 3, 7), 4),
        ("negative_binomial", (3, 1.0), 0),
    ],
)
def test_degenerate_laws(method, parameters, value, rng):
    assert set(getattr(rng, method)(*parameters, size=10_000)) == {value}


@pytest.mark.parametrize("engine", ["native", "python"])
@pytest.mark.parametrize("from_data", [False, True])
@pytest.mark.parametrize(
    ("draw", "bad", "name"),
    [
        (lambda rng, x: rng.poisson(x), np.inf, "lam"),
        (lambda rng, x: rng.poisson(x), np.nan, "lam"),
        (lambda rng, x: rng.normal(0, x), -1.0, "scale"),
        (lambda rng, x: rng.binomial(1, x), 1.2, "p"),
        (lambda rng, x: rng.binomial(50, x, 3), 1.2, "p"),
        (lambda rng, x: rng.gamma(x), -1.0, "shape"),
        (lambda rng, x: rng.beta(1, x), 0.0, "b"),
        (lambda rng, x: rng.chisquare(x), 0.0, "df"),
    ],
)
def test_a_bad_parameter_is_an_error_that_names_it(draw, bad, name, from_data, engine):
    def model(rng):
        unused = draw(rng, np.where(rng.random() < 0.002, bad, 0.5) if from_data else bad)
        return {"x": rng.random(), "unused": unused}

    with pytest.raises(ValueError, match=f"^{name} must be"):
        es.simulate(model, lambda x: x, reps=10_000, seed=1, engine=engine)


@pytest.mark.parametrize("cov", [[[2, -1], [-1, 3]], [[1, 1], [1, 1]]])
def test_multivariate_normal(cov, rng):
    draws = rng.multivariate_normal([1, 2], cov, 1_000_000)
    for weights in np.array([[1, 0], [0, 1], [1, 2]]):
        law = stats.norm(weights @ [1, 2], np.sqrt(weights @ cov @ weights))
        assert fit(draws @ weights, law) > ALPHA
    with pytest.raises(ValueError, match="positive semi-definite"):
        rng.multivariate_normal([0, 0], [[1, 2], [2, 1]])


def test_dirichlet(rng):
    draws = rng.dirichlet([0.4, 2, 5], 1_000_000)
    assert fit(draws[:, 0], stats.beta(0.4, 7)) > ALPHA
    assert fit(draws[:, 1] / (1 - draws[:, 0]), stats.beta(2, 5)) > ALPHA


@pytest.mark.parametrize(
    ("draw", "mass"),
    [
        (
            lambda rng, size: rng.multinomial(5, [0.2, 0.3, 0.5], size),
            stats.multinomial(5, [0.2, 0.3, 0.5]).pmf,
        ),
        (
            lambda rng, size: rng.multivariate_hypergeometric([4, 3, 6], 5, size),
            stats.multivariate_hypergeom([4, 3, 6], 5).pmf,
        ),
    ],
    ids=["multinomial", "hypergeometric"],
)
def test_tables_of_counts(draw, mass, rng):
    tables = np.array([(a, b, 5 - a - b) for a in range(6) for b in range(6 - a)])
    counts = np.bincount(draw(rng, 200_000) @ [36, 6, 1], minlength=216)[tables @ [36, 6, 1]]
    assert counts.sum() == 200_000 and fit_counts(counts, mass(tables)) > ALPHA


def shuffled(rng):
    x = np.arange(4)
    rng.shuffle(x)
    return x


P = np.array([0.1, 0.2, 0.3, 0.4])
DISTINCT = 1 - np.eye(4)
PAIRS = {
    "permutation": (lambda rng: rng.permutation(4)[2:], DISTINCT / 12),
    "shuffle": (lambda rng: shuffled(rng)[::3], DISTINCT / 12),
    "permuted": (lambda rng: rng.permuted(np.tile(np.arange(4), (2, 1)), axis=1)[:, 0], 1 / 16),
    "choice": (lambda rng: rng.choice(4, 2), 1 / 16),
    "weighted": (lambda rng: rng.choice(4, 2, p=P), np.outer(P, P)),
    "without replacement": (lambda rng: rng.choice(4, 2, False), DISTINCT / 12),
    "weighted, without": (
        lambda rng: rng.choice(4, 2, False, P),
        DISTINCT * np.outer(P / (1 - P), P),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_orders_and_samples(name):
    model, chances = PAIRS[name]
    result = es.simulate(model, lambda x: 4 * x[0] + x[1], reps=100_000, seed=1, engine="native")
    counts = np.bincount(result.replicates().value.astype(int), minlength=16)
    assert fit_counts(counts, np.broadcast_to(chances, (4, 4)).ravel()) > ALPHA


def test_uniforms_have_52_random_bits(rng):
    words = (rng.random(100_000) * 2**52).astype(np.int64)
    ones = (words[:, None] >> np.arange(52) & 1).sum(axis=0)
    assert special.chdtrc(52, ((ones - 50_000) ** 2 / 25_000).sum()) > ALPHA


@pytest.mark.parametrize("high", [4, 1000, 2**24, 2**26 + 4, 2**40])
def test_integers_that_share_a_word_are_independent(rng, high):
    pairs = rng.integers(0, high, (200_000, 2))
    for digits in (pairs * 4 // high, pairs % 4):
        counts = np.bincount(digits @ [4, 1], minlength=16)
        assert fit_counts(counts, np.full(16, 1 / 16)) > ALPHA


@pytest.mark.parametrize(("population", "count"), [(25, 10), (40, 40), (90, 90), (1000, 50)])
def test_every_item_is_as_likely_at_the_end_of_a_sample(population, count):
    result = es.simulate(
        lambda rng: rng.choice(population, count, replace=False),
        {"last": lambda x: x[-1], "distinct": lambda x: len(np.unique(x))},
        reps=50_000,
        seed=1,
        engine="native",
    )
    values = result.replicates().groupby("estimator").value
    assert set(values.get_group("distinct")) == {count}
    counts = np.bincount(values.get_group("last").astype(int), minlength=population)
    assert fit_counts(counts, np.full(population, 1 / population)) > ALPHA
