import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import estimand as es

REAL, POSITIVE, SHARE = (-np.inf, np.inf), (0, np.inf), (0, 1)
N = 12
X = np.linspace(-1, 1, N)

# A draw with the parameters a = 0.7 and b = 1.8, and its law.
LAWS = {
    "normal": (lambda rng, a, b: rng.normal(a, b, N), lambda a, b: stats.norm(a, b)),
    "affine": (
        lambda rng, a, b: a * X + b * rng.normal(size=N) / 2,
        lambda a, b: stats.norm(a * X, b / 2),
    ),
    "legacy": (lambda a, b: a - b * np.random.randn(N), lambda a, b: stats.norm(a, b)),
    "scipy": (
        lambda rng, a, b: stats.gamma.rvs(b, scale=a, size=N, random_state=rng),
        lambda a, b: stats.gamma(b, scale=a),
    ),
    "lognormal": (
        lambda rng, a, b: rng.lognormal(a, b, N),
        lambda a, b: stats.lognorm(b, scale=np.exp(a)),
    ),
    "exp": (
        lambda rng, a, b: np.exp(a + b * rng.standard_normal(N)),
        lambda a, b: stats.lognorm(b, scale=np.exp(a)),
    ),
    "exponential": (
        lambda rng, a, b: rng.exponential(np.exp(a + b * X)),
        lambda a, b: stats.expon(scale=np.exp(a + b * X)),
    ),
    "gamma": (lambda rng, a, b: rng.gamma(a, b, N), lambda a, b: stats.gamma(a, scale=b)),
    "inverse gamma": (
        lambda rng, a, b: a / rng.standard_gamma(b, N),
        lambda a, b: stats.invgamma(b, scale=a),
    ),
    "chisquare": (lambda rng, a, b: a * rng.chisquare(b, N), lambda a, b: stats.chi2(b, scale=a)),
    "beta": (lambda rng, a, b: rng.beta(a, b, N), lambda a, b: stats.beta(a, b)),
    "power": (lambda rng, a, b: rng.power(b + a * X), lambda a, b: stats.powerlaw(b + a * X)),
    "t": (lambda rng, a, b: a + rng.standard_t(b, N), lambda a, b: stats.t(b, a)),
    "cauchy": (lambda rng, a, b: a + b * rng.standard_cauchy(N), lambda a, b: stats.cauchy(a, b)),
    "f": (lambda rng, a, b: rng.f(5 * a, 5 * b, N), lambda a, b: stats.f(5 * a, 5 * b)),
    "laplace": (lambda rng, a, b: rng.laplace(a, b, N), lambda a, b: stats.laplace(a, b)),
    "logistic": (lambda rng, a, b: rng.logistic(a, b, N), lambda a, b: stats.logistic(a, b)),
    "gumbel": (lambda rng, a, b: rng.gumbel(a, b, N), lambda a, b: stats.gumbel_r(a, b)),
    "weibull": (
        lambda rng, a, b: a * rng.weibull(b, N),
        lambda a, b: stats.weibull_min(b, scale=a),
    ),
    "pareto": (lambda rng, a, b: a * rng.pareto(b, N), lambda a, b: stats.lomax(b, scale=a)),
    "rayleigh": (
        lambda rng, a, b: rng.rayleigh(b + a * X),
        lambda a, b: stats.rayleigh(scale=b + a * X),
    ),
    "wald": (lambda rng, a, b: rng.wald(a, b, N), lambda a, b: stats.invgauss(a / b, scale=b)),
    "poisson": (lambda rng, a, b: rng.poisson(b + a * X), lambda a, b: stats.poisson(b + a * X)),
    "binomial": (
        lambda rng, a, b: rng.binomial(5, special.expit(a + b * X)),
        lambda a, b: stats.binom(5, special.expit(a + b * X)),
    ),
    "threshold": (
        lambda rng, a, b: rng.random(N) < special.ndtr(a + b * X),
        lambda a, b: stats.bernoulli(special.ndtr(a + b * X)),
    ),
    "geometric": (
        lambda rng, a, b: rng.geometric(special.expit(a + b * X)) - 1,
        lambda a, b: stats.geom(special.expit(a + b * X), loc=-1),
    ),
    "negative binomial": (
        lambda rng, a, b: rng.negative_binomial(b, a, N),
        lambda a, b: stats.nbinom(b, a),
    ),
    "multivariate normal": (
        lambda rng, a, b: rng.multivariate_normal([0, b], [[1, a], [a, b]], N),
        lambda a, b: stats.multivariate_normal([0, b], [[1, a], [a, b]]),
    ),
    "multinomial": (
        lambda rng, a, b: rng.multinomial(9, np.array([a, b, 1]) / (a + b + 1), N),
        lambda a, b: stats.multinomial(9, np.array([a, b, 1]) / (a + b + 1)),
    ),
    "choice": (
        lambda rng, a, b: rng.choice([2, 5, 7], N, p=np.array([a, b, 1]) / (a + b + 1)),
        lambda a, b: stats.rv_discrete(values=([2, 5, 7], np.array([a, b, 1]) / (a + b + 1))),
    ),
}
OTHERS = {
    "uniform": (lambda rng, a, b: rng.uniform(a, b, N), lambda a, b: stats.uniform(a, b - a)),
    "triangular": (
        lambda rng, a, b: rng.triangular(0, a, b, N),
        lambda a, b: stats.triang(a / b, 0, b),
    ),
    "shifted": (lambda rng, a, b: a + rng.exponential(b, N), lambda a, b: stats.expon(a, b)),
    "hypergeometric": (
        lambda rng, a, b: rng.hypergeometric(7, 9, 5, N),
        lambda a, b: stats.hypergeom(16, 7, 5),
    ),
    "integers": (
        lambda rng, a, b: rng.integers(2, 6, N, endpoint=True),
        lambda a, b: stats.randint(2, 7),
    ),
}
AT = {"a": 0.7, "b": 1.8}


def model_of(draw):
    return es.Model(draw, {"a": POSITIVE, "b": POSITIVE})


def data_of(model, rep=0, **parameters):
    return es.simulate(
        model.function, lambda data: 0, grid=[parameters], reps=1, seed=1, engine="python"
    ).data(rep)


def log_density(law, x):
    return np.sum(law.logpmf(x) if hasattr(law, "logpmf") else law.logpdf(x))


@pytest.mark.parametrize("name", LAWS | OTHERS)
def test_the_log_likelihood_matches_scipy(name):
    draw, law = (LAWS | OTHERS)[name]
    model = model_of(draw)
    x = data_of(model, **AT)
    for a, b in [(0.7, 1.8), (0.4, 2.5), (0.9, 1.2)]:
        assert model.log_likelihood(x, a=a, b=b) == pytest.approx(
            log_density(law(a, b), x), rel=1e-11
        )


def test_the_dirichlet():
    model = model_of(lambda rng, a, b: rng.dirichlet([a, b, 2.0], N))
    x = data_of(model, **AT)
    assert model.log_likelihood(x, **AT) == pytest.approx(
        log_density(stats.dirichlet([0.7, 1.8, 2]), x.T)
    )


@pytest.mark.filterwarnings("ignore:the information is simulated")
@pytest.mark.parametrize("name", LAWS)
def test_the_score_has_mean_zero_and_the_information_for_its_variance(name):
    model = model_of(LAWS[name][0])

    def products(x):
        score = (
            np.array(
                [
                    model.log_likelihood(x, a=0.7 + da, b=1.8 + db)
                    - model.log_likelihood(x, a=0.7 - da, b=1.8 - db)
                    for da, db in 1e-6 * np.eye(2)
                ]
            )
            / 2e-6
        )
        return np.concatenate([score, np.outer(score, score).ravel()])

    expected = np.concatenate([[0, 0], model.information(**AT).ravel()])
    rows = es.simulate(
        model, products, expected, grid=[AT], reps=10_000, seed=5, engine="native"
    ).summary()[:6]
    assert (rows["bias"].abs() < 4.5 * rows["bias_mcse"]).all()


def test_draws_that_depend_on_earlier_ones():
    def screening(rng, n, p, effect):
        c = rng.binomial(1, 0.5, n)
        a = rng.binomial(1, np.where(c == 1, p, 1 - p))
        y = 2 + 3 * c + effect * a + rng.normal(0, 1, n)
        return {"y": y, "a": a, "c": c, "square": y**2, "_effect": effect}

    model = es.Model(screening, {"p": SHARE, "effect": REAL})
    y, a, c, *_ = (data := data_of(model, n=30, p=0.8, effect=-1.0)).values()
    expected = (
        30 * np.log(0.5)
        + stats.bernoulli.logpmf(a, np.where(c, 0.7, 0.3)).sum()
        + stats.norm.logpdf(y, 2 + 3 * c + a / 2).sum()
    )
    assert model.log_likelihood(data, p=0.7, effect=0.5) == pytest.approx(expected)
    assert_allclose(
        model.information(n=30, p=0.8, effect=-1.0), np.diag([30 / 0.16, 15]), atol=1e-8
    )


def test_a_design_that_is_drawn_in_a_matrix():
    def regression(rng, n, beta):
        x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
        return x, x @ beta + rng.normal(size=n)

    model = es.Model(regression, {"beta": (np.full(3, -np.inf), np.inf)})
    x, y = data_of(model, n=20, beta=np.ones(3))
    expected = stats.norm.logpdf(x[:, 1:]).sum() + stats.norm.logpdf(y, x @ [1, 2, 3]).sum()
    assert model.log_likelihood((x, y), beta=[1, 2, 3]) == pytest.approx(expected)
    assert_allclose(model.information(n=20, beta=np.ones(3)), 20 * np.eye(3), atol=1e-8)


def test_dependent_data():
    def one_at_a_time(rng, n, phi, sigma):
        y = [rng.normal(0, sigma / np.sqrt(1 - phi**2))]
        for _ in range(n - 1):
            y.append(phi * y[-1] + sigma * rng.normal())
        return np.array(y)

    y = data_of(es.models.ar1, n=20, phi=0.8, sigma=0.6)
    expected = stats.multivariate_normal.logpdf(
        y, cov=0.8 ** np.abs(np.subtract.outer(range(20), range(20)))
    )
    for model in (es.models.ar1, es.Model(one_at_a_time, es.models.ar1.space)):
        assert model.log_likelihood(y, phi=0.8, sigma=0.6) == pytest.approx(expected)
    walk = es.Model(lambda rng, n, drift: np.cumsum(drift + rng.normal(size=n)), {"drift": REAL})
    assert walk.log_likelihood(y, drift=0.3) == pytest.approx(
        stats.norm.logpdf(np.diff(y, prepend=0), 0.3).sum()
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, a, b: np.sort(rng.normal(a, b, N)),
        lambda rng, a, b: np.minimum(rng.exponential(a, N), b),
        lambda rng, a, b: rng.normal(a, 1, N) + rng.normal(0, b, N),
        lambda rng, a, b: rng.normal(rng.normal(a, 1), b, N),
        lambda rng, a, b: rng.normal(0, a) + X * b,
        lambda rng, a, b: np.where(rng.random(N) < 0.5, rng.normal(a, 1, N), rng.normal(b, 1, N)),
        lambda rng, a, b: rng.normal(a, b, N) ** 2,
        lambda rng, a, b: np.round(rng.normal(a, b, N)),
        lambda rng, a, b: rng.permutation(rng.normal(a * X, b)),
        lambda rng, a, b: a * rng.poisson(b, N),
        lambda rng, a, b: rng.vonmises(a, b, N),
        lambda rng, a, b: (z := rng.normal(size=N), a + b * z),
        lambda rng, a, b: ((u := rng.random(N)) < a, u < a / b),
        lambda rng, a, b: ((u := rng.random(N)) < a, rng.normal(u, b)),
        lambda rng, a, b: (x := rng.normal(a, b, N))[x > -9],
        lambda rng, a, b: rng.normal(a, b, N) if rng.random() < 0.5 else rng.normal(0, 1, N),
        lambda rng, a, b: rng.normal(a, b, (N, 2)).mean(axis=1),
    ],
)
def test_what_cannot_be_read_off_asks_for_loglik(draw):
    model = model_of(draw)
    with pytest.raises(es.NoLikelihoodError, match="loglik="):
        model.log_likelihood(data_of(model, **AT), **AT)


def test_impossible_data_and_data_of_the_wrong_shape():
    assert es.models.poisson.log_likelihood([1.5, 2], rate=1) == -np.inf
    assert es.models.exponential.log_likelihood([1, -2], rate=1) == -np.inf
    with pytest.raises(ValueError, match=r"shape \(5,\), but the data have shape \(2,\)"):
        es.models.poisson.log_likelihood([1, 2], n=5, rate=1)
