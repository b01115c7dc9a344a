"""Every way of drawing gives the same numbers in both engines, in the form that NumPy gives."""

import random

import numpy as np
import pytest
from engines import OWN_KEY, assert_native, compare, function_of, run_in_python
from scipy import stats

from estimand.randomness.generator import BY_NUMPY, StreamGenerator
from estimand.randomness.legacy import METHODS

# Each method's parameters, and SciPy's form of its law.
LAWS = {
    "random": ((), stats.uniform()),
    "standard_normal": ((), stats.norm()),
    "standard_exponential": ((), stats.expon()),
    "standard_cauchy": ((), stats.cauchy()),
    "standard_gamma": ((0.7,), stats.gamma(0.7)),
    "standard_t": ((3,), stats.t(3)),
    "uniform": ((-1, 3), stats.uniform(-1, 4)),
    "normal": ((1, 2), stats.norm(1, 2)),
    "lognormal": ((1, 0.5), stats.lognorm(0.5, scale=np.e)),
    "exponential": ((2,), stats.expon(scale=2)),
    "gamma": ((2.5, 3), stats.gamma(2.5, scale=3)),
    "beta": ((0.5, 2), stats.beta(0.5, 2)),
    "chisquare": ((3,), stats.chi2(3)),
    "noncentral_chisquare": ((3, 2), stats.ncx2(3, 2)),
    "f": ((3, 7), stats.f(3, 7)),
    "noncentral_f": ((3, 7, 2), stats.ncf(3, 7, 2)),
    "laplace": ((1, 2), stats.laplace(1, 2)),
    "logistic": ((1, 2), stats.logistic(1, 2)),
    "gumbel": ((1, 2), stats.gumbel_r(1, 2)),
    "weibull": ((1.5,), stats.weibull_min(1.5)),
    "pareto": ((3,), stats.lomax(3)),
    "power": ((3,), stats.powerlaw(3)),
    "rayleigh": ((2,), stats.rayleigh(scale=2)),
    "triangular": ((0, 1, 4), stats.triang(0.25, scale=4)),
    "wald": ((2, 3), stats.invgauss(2 / 3, scale=3)),
    "poisson": ((4,), stats.poisson(4)),
    "geometric": ((0.3,), stats.geom(0.3)),
    "binomial": ((9, 0.3), stats.binom(9, 0.3)),
    "negative_binomial": ((3, 0.4), stats.nbinom(3, 0.4)),
    "hypergeometric": ((7, 5, 4), stats.hypergeom(12, 7, 4)),
}


def _calls(owner, name):
    given = [repr(parameter) for parameter in LAWS[name][0]]
    calls = [given, [*given, "size=5"], [*given, "size=(2, 3)"]]
    if given:
        calls.append([f"np.array([{given[0]}] * 3)", *given[1:]])
    return ", ".join(f"{owner}.{name}({', '.join(call)})" for call in calls)


OTHERS = """
rng.integers(5), rng.integers(-2, 3, 4), rng.integers(1, 6, (2, 2), endpoint=True)
rng.choice(5), rng.choice(x), rng.choice(5, 3, replace=False), rng.choice(X, 2)
rng.choice(x, (2, 3), p=u / u.sum()), rng.choice(3, 2, False, [0.2, 0.3, 0.5])
rng.choice([1.5, 2]), rng.choice(x[b], 4), rng.choice(x[b], size=b.sum())
rng.permutation(6), rng.permutation(x), rng.permutation(X, axis=1)
rng.permutation(x[b]), rng.permutation(i), rng.permutation(long[long > 0])
z = x[b]; rng.shuffle(z); z, x
rng.permuted(X, axis=0), rng.permuted(X)
rng.permuted(T, axis=1), rng.permuted(np.broadcast_to(long, (20, 70)), axis=-1)
rng.permutation(long)[:9], rng.permutation(700)[:64], rng.permutation(long[::-1])[68]
rng.choice(long, (33, 17)).sum(axis=1), rng.choice(long[::-2], 1500).mean(), rng.choice(x, (21, 3))
rng.shuffle(x); rng.shuffle(X); z = np.arange(4); rng.shuffle(z); x, X, z
rng.dirichlet([1, 2, 3]), rng.dirichlet(u, 2), rng.multinomial(9, [0.2, 0.8])
rng.multinomial(i, u / u.sum(), 2), rng.multivariate_hypergeometric([3, 4, 5], 6)
rng.multivariate_normal([0, s], [[1, 1], [1, 1]]), rng.multivariate_normal(x[:3], X.T @ X, (2, 2))
rng.normal(x, u), rng.normal(x[b], 2), rng.normal(size=i), rng.poisson(u), rng.binomial(g, u)
rng.binomial(1, u[b]), rng.uniform(x, x + 1), rng.gamma(u, 2, (2, 12)), rng.standard_normal(out=x)
np.random.rand(), np.random.rand(2, 3), np.random.randn(4), np.random.random_sample(2)
np.random.randint(5), np.random.randint(1, 4, 3), np.random.uniform(3, 1, 2), np.random.ranf()
np.random.choice(x, 3), np.random.permutation(5), np.random.dirichlet([1, 2]), np.random.sample(2)
np.random.multinomial(5, [0.5, 0.5]), np.random.multivariate_normal([0, 0], np.eye(2), 3)
np.random.shuffle(x); x
np.random.default_rng().normal(), np.random.RandomState().randn(2)
random.random(), random.uniform(1, s), random.gauss(1, 2), random.normalvariate(s, p)
random.expovariate(2), random.randint(1, 6), random.choice([1, 2, 3]), random.choice(x)
""".strip().splitlines()
ROWS = [_calls(owner, name) for owner in ("rng", "np.random") for name in LAWS] + OTHERS


@pytest.mark.parametrize("row", ROWS)
def test_both_engines_draw_the_same(row):
    assert_native(row, reps=16)


@pytest.mark.parametrize("row", ROWS)
def test_draws_have_the_types_and_shapes_of_numpy(row):
    function = function_of(row)
    ours, real = run_in_python(function, 1)[0], run_in_python(function, 1, real=True)[0]
    for one, other in zip(ours, real, strict=True):
        assert np.shape(one) == np.shape(other)
        assert np.asarray(one).dtype == np.asarray(other).dtype
        assert type(one) is type(other)


@pytest.mark.parametrize("name", LAWS)
def test_draws_follow_their_law(name):
    (parameters, law), count = LAWS[name], 20_000
    rng = StreamGenerator(OWN_KEY)
    rng.streams.start(0)
    draws = getattr(rng, name)(*parameters, size=count)
    points = law.ppf([0.02, 0.25, 0.5, 0.75, 0.98])
    shares, expected = np.mean(draws[:, None] <= points, axis=0), law.cdf(points)
    assert np.all(np.abs(shares - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / count))


def test_every_method_is_covered():
    text = " ".join(ROWS)
    methods = {name for name in dir(np.random.Generator) if name[0] != "_"}
    assert {name for name in methods if f"rng.{name}(" not in text} == {*BY_NUMPY, "bit_generator"}
    untraced = {*BY_NUMPY, "seed", "get_state", "set_state", "tomaxint", "random_integers"}
    assert {name for name in METHODS if f"np.random.{name}(" not in text} <= untraced


@pytest.mark.parametrize(
    "row",
    [
        "rng.vonmises(0, 1)",
        "rng.zipf(2, 3)",
        "np.random.logseries(0.5)",
        "rng.spawn(1)[0].random()",
        "np.random.Generator(np.random.PCG64()).random()",
        "np.random.default_rng(np.random.SeedSequence()).random()",
        "random.Random().random()",
        "random.seed(); random.random()",
        "np.random.seed(); np.random.rand()",
        "stats.dirichlet([1, 2]).rvs()",
    ],
)
def test_other_draws_run_as_python_and_are_keyed_by_the_replication(row):
    function = function_of(row)
    state = random.getstate(), np.random.get_state()
    if "dirichlet" not in row:
        assert compare(function)[0] == 0
    first, again = (np.array(run_in_python(function, 8), float) for _ in range(2))
    random.setstate(state[0])
    np.random.set_state(state[1])
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(first, axis=0)) > 1


def test_a_count_may_be_a_whole_float():
    assert_native("rng.normal(size=1e1), np.random.rand(2e0), rng.poisson(u, (2.0, 12))")
    with pytest.raises(TypeError):
        StreamGenerator(OWN_KEY).normal(size=2.5)


@pytest.mark.parametrize(
    "row",
    [
        "rng.normal(0, -1)",
        "rng.binomial(3, 1.2)",
        "rng.poisson(np.inf)",
        "rng.chisquare(0)",
        "rng.integers(3, 3)",
        "rng.choice(3, 4, replace=False)",
        "rng.choice(2, p=[0.5, 0.6])",
        "rng.multinomial(3, [0.7, 0.7, 0.1])",
        "rng.multivariate_normal([0, 0], [[1, 2], [2, 1]])",
        "rng.normal(0, -u)",
        "rng.binomial(3, 1 + u)",
    ],
)
def test_invalid_parameters_are_errors(row):
    assert compare(row)[0] == 0
    assert type(run_in_python(function_of(row), 1)[0]) is ValueError
