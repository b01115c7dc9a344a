"""The engine's own functions against mpmath and SciPy."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import estimand as es
from estimand import _core

COUNT = 1500
RNG = np.random.default_rng(1)
SPECIAL = [0, 5e-324, 1e-310, 1e-200, 1, 2, 708.3, 709.78, 710, 745, 746, 1e22, 1e308, np.inf]
SPECIAL = np.array([*SPECIAL, *np.negative(SPECIAL), np.nan])


def natively(function, *arguments):
    views = tuple((0, slot, (0, 0, 0, 0)) for slot in range(len(arguments)))
    nodes = [("Input", 0, (len(arguments), 1, 1, 1), ()), ("Map", function, (1, 1, 1, 1), views)]
    results = np.empty((len(arguments[0]), 1))
    plan = _core.Plan(nodes, [(0, 1, (1, 0, (0, 0, 0, 0)))])
    plan.evaluate(0, results, np.column_stack(arguments))
    return results[:, 0]


def even(low, high):
    return RNG.uniform(low, high, COUNT)


def sizes(low, high):
    return 10 ** even(low, high)


def signed(low, high):
    return sizes(low, high) * RNG.choice([-1, 1], COUNT)


QUARTER_TURNS = np.pi / 2 * RNG.integers(-600_000, 600_000, COUNT)
ANGLES = [even(-7, 7), signed(-20, 9), QUARTER_TURNS]
# The exact function, the most units in the last place, and the arguments.
FUNCTIONS = {
    "Exp": (mpmath.exp, 1, [even(-1, 1), even(-745, 709.7), signed(-20, 0)]),
    "Expm1": (mpmath.expm1, 2, [even(-1.1, 1.1), even(-50, 709.7), signed(-300, 0)]),
    "Expit": (lambda x: 1 / (1 + mpmath.exp(-x)), 3, [even(-3, 3), even(-740, 50)]),
    "Log": (mpmath.log, 1, [even(0.5, 2), sizes(-323, 308), 1 + signed(-15, -1)]),
    "Log1p": (mpmath.log1p, 1.5, [even(-1, 2), sizes(-300, 308), -sizes(-20, 0)]),
    "Tanh": (mpmath.tanh, 3, [even(-1, 1), even(-25, 25), signed(-300, 0)]),
    "Sin": (mpmath.sin, 1.5, ANGLES),
    "Cos": (mpmath.cos, 1.5, ANGLES),
    "Ndtr": (mpmath.ncdf, 6, [even(-3, 3), even(-38, 9), signed(-20, 0)]),
}


def worst_error(found, exact, *arguments):
    with mpmath.workprec(120):
        wanted = [exact(*map(mpmath.mpf, point)) for point in zip(*arguments, strict=True)]
        errors = [
            abs(x - y) / np.spacing(abs(float(y))) for x, y in zip(found, wanted, strict=True)
        ]
    return float(max(errors))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_units_in_the_last_place(name):
    exact, most, ranges = FUNCTIONS[name]
    x = np.concatenate(ranges)
    assert worst_error(natively(name, x), exact, x) <= most


def test_error_of_powers():
    x = np.r_[even(0.5, 2), sizes(-15, 15), even(0.5, 2), sizes(-300, 300)]
    y = np.r_[even(-16, 16), even(-16, 16), even(-900, 900), even(-1, 1)]
    assert worst_error(natively("Power", x, y), mpmath.power, x, y) <= 2


@pytest.mark.parametrize("name", [*FUNCTIONS, "Power"])
def test_special_values_are_numpys(name):
    function = getattr(np, name.lower(), None) or getattr(special, name.lower())
    arguments = [x.ravel() for x in np.meshgrid(*[SPECIAL] * function.nin)]
    with np.errstate(all="ignore"):
        wanted = function(*arguments)
    np.testing.assert_allclose(natively(name, *arguments), wanted, rtol=1e-15, atol=1e-307)


GAMMAS = {
    "Gammaln": (lambda x: mpmath.loggamma(x).real, special.gammaln),
    "Digamma": (mpmath.digamma, special.digamma),
    "Trigamma": (lambda x: mpmath.psi(1, x), lambda x: special.polygamma(1, x)),
}


@pytest.mark.parametrize("name", GAMMAS)
def test_the_gamma_functions(name):
    exact, scipys = GAMMAS[name]
    x = np.r_[even(0, 3), even(0, 25), sizes(-100, 100), even(-30, 0)][::5]
    with mpmath.workprec(100):
        wanted = [float(exact(mpmath.mpf(point))) for point in x]
    np.testing.assert_allclose(natively(name, x), wanted, rtol=2e-15, atol=1e-14)
    ends = SPECIAL[(np.abs(SPECIAL) > 1e-300) | ~(np.abs(SPECIAL) > 0)]
    np.testing.assert_allclose(natively(name, ends), scipys(ends), rtol=1e-13)


def test_students_distribution_function():
    df = np.r_[np.ceil(even(0, 60)), sizes(-1, 3), sizes(3, 9)][::5]
    t = np.r_[even(-6, 6), signed(-8, 1.5), even(-8, 8)][::5]

    def exact(df, t):
        tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
        return float(1 - tail if t > 0 else tail)

    found, moderate = natively("Stdtr", df, t), df <= 1000
    with mpmath.workprec(200):
        wanted = [exact(*map(mpmath.mpf, point)) for point in np.c_[df, t][moderate]]
    np.testing.assert_allclose(found[moderate], wanted, rtol=5e-13)
    np.testing.assert_allclose(found, special.stdtr(df, t), rtol=1e-10)


def test_special_values_of_students_distribution_function():
    ends = [0, 1e-200, 1, 40, 1e22, np.inf]
    df, t = np.meshgrid(
        [-1, 0, 1, 2.5, 1e7, 1e300, np.inf, np.nan], [*ends, *np.negative(ends), np.nan]
    )
    wanted = special.stdtr(df, t).ravel()
    np.testing.assert_allclose(natively("Stdtr", df.ravel(), t.ravel()), wanted, 1e-10, 1e-300)


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.95, 0.99, 0.999999])
def test_critical_values_of_t(level):
    df = np.r_[0.2, 0.5, 0.99, 1:31, 1.5, 2.5, 99.5, 1e3, 1e5, 2e5, 1e9, np.inf]
    estimate = es.Estimate(np.zeros(len(df)), se=1.0, df=df)
    result = es.simulate(lambda: 0, lambda x: estimate, level=level, reps=2, engine="python")
    wanted = stats.t.isf(round(1 - level, 15) / 2, df)
    np.testing.assert_allclose(result.summary().width / 2, wanted, rtol=1e-9)


def test_critical_values_where_df_differs_in_each_replication():
    result = es.simulate(
        lambda rng: 0.8 + rng.exponential(10), lambda df: es.Estimate(df, se=1.0, df=df), seed=1
    )
    wanted = stats.t.isf(0.025, result.replicates().value).mean()
    assert result.summary().width[0] / 2 == pytest.approx(wanted, rel=1e-11)


STATISTICS = np.r_[-1, 0, 1e-300, 10 ** np.linspace(-6, 4, 150), 1e300, np.inf, np.nan]


def in_a_study(function):
    """The function's native values at `STATISTICS`. NaN becomes -1."""
    result = es.simulate(
        lambda rng: STATISTICS + 0 * rng.random(),
        lambda x: np.nan_to_num(function(x), nan=-1),
        reps=2,
        engine="native",
    )
    return result.replicates().value.to_numpy()[::2]


@pytest.mark.parametrize("df", [1, 2, 3, 4, 7.0, 19, 50, 99, 100, 101, 2.5])
def test_tails_of_chi_square(df):
    wanted = np.nan_to_num(special.chdtrc(df, STATISTICS), nan=-1)
    found = in_a_study(lambda x: special.chdtrc(df, x))
    np.testing.assert_allclose(found, wanted, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("above", [1, 2, 3, 4, 9, 30, 99, 100])
@pytest.mark.parametrize("below", [0.5, 1, 8, 44.5, 1000, 100_000])
def test_tails_of_f(above, below):
    def exact(ratio):
        share = mpmath.mpf(below) / (below + above * mpmath.mpf(ratio))
        return float(mpmath.betainc(below / 2, above / 2, 0, share, regularized=True))

    wanted = np.nan_to_num(special.fdtrc(above, below, STATISTICS), nan=-1)
    # Older SciPy loses digits in the tail of a small statistic where `below` is large.
    is_small = (STATISTICS > 1e-10) & (STATISTICS < 0.01)
    wanted[is_small] = 1 - special.fdtr(above, below, STATISTICS[is_small])
    if below < 100:
        with mpmath.workprec(100):
            wanted[3:-2:10] = list(map(exact, STATISTICS[3:-2:10]))
    found = in_a_study(lambda x: special.fdtrc(above, below, x))
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-140)
