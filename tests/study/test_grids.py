import itertools
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import estimand as es
from estimand.grid import scenario_name, scenarios_of


def model(rng, n=3, theta=0.0):
    return rng.normal(theta, 1, n)


def test_a_dict_is_crossed_in_full():
    grid = {"a": [1, 2], "b": ("x", "y"), "c": range(2), "d": np.array([0.5, 1.5]), "e": "one"}
    rows = [tuple(row.values()) for row in scenarios_of(grid).values()]
    assert rows == list(itertools.product([1, 2], "xy", [0, 1], [0.5, 1.5], ["one"]))
    (row,) = scenarios_of({"mean": [np.zeros(3)], "cov": np.eye(3), "f": np.mean}).values()
    assert (row["mean"].shape, row["cov"].shape, row["f"]) == ((3,), (3, 3), np.mean)


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_scenarios_row_by_row(form):
    rows = [{"n": 2, "theta": 0.5}, {"n": 5, "theta": -1.0}]
    result = es.simulate(model, len, "theta", grid=form(rows), reps=5)
    assert result.summary()[["n", "theta"]].to_dict("records") == rows
    assert result.summary().mean_estimate.tolist() == [2, 5]


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({"n": [10, 10.0]}, "repeats the scenario n=10"),
        ({"theta": [0.3, 0.1 * 3]}, "repeats"),
        ([{"n": 1, "theta": 2}, {"theta": 2, "n": 1}], "repeats"),
        ({"thetta": [1]}, "does not take.*Did you mean 'theta'"),
        ({"rng": [1]}, "does not take"),
        ({"n": []}, "no values for 'n'"),
        ([], "no scenarios"),
        ([1, 2], "grid must be"),
        ({"n": range(10**9), "theta": range(10**9)}, "the limit is"),
    ],
)
def test_a_bad_grid_is_an_error(grid, words):
    with pytest.raises((TypeError, ValueError, es.TooLargeError), match=words):
        es.simulate(model, np.mean, grid=grid)


def test_a_parameter_may_have_a_columns_name(simulate):
    def shifted(rng, bias, width):
        return bias + width * rng.random()

    result = simulate(shifted, lambda x: x, "bias", grid={"bias": [1, 2], "width": 0})
    assert result.summary().param_bias.tolist() == [1, 2]
    assert result.summary().bias.tolist() == [0, 0]
    assert result.data(0, bias=2) == 2


def test_values_may_be_strings_functions_and_distributions(simulate):
    def general(rng, kind, link, law):
        x = link(law.rvs(size=1, random_state=rng))
        return x if kind == "plus" else -x

    laws = [stats.uniform(1, 1), stats.uniform(3, 1)]
    grid = {"kind": ["plus", "minus"], "link": [np.floor, lambda x: 10 * np.floor(x)], "law": laws}
    means = simulate(general, np.sum, grid=grid).summary().mean_estimate
    assert means.tolist() == [1, 3, 10, 30, -1, -3, -10, -30]


def test_a_count_may_be_written_as_a_float(simulate):
    def two_groups(rng, n, k, theta):
        x = np.full(n // 2, theta)
        x[:k] = 0.5
        return x + np.zeros(n // 2) * rng.random(n)[0]

    result = simulate(two_groups, np.sum, grid={"n": [1e1], "k": 2.0, "theta": 1.0}, reps=1e2)
    assert result.summary()[["reps", "mean_estimate"]].to_numpy().tolist() == [[100, 4]]
    assert result.data(7).tolist() == [0.5, 0.5, 1, 1, 1]
    with pytest.raises(TypeError, match="integer"):
        simulate(two_groups, np.sum, grid={"n": 10.5, "k": 2.0, "theta": 1.0})


@dataclass(slots=True)
class Slotted:
    size: int


class Private:
    def __init__(self, size):
        self._size = size


def times(factor):
    return lambda x: factor * x


MAKERS = {
    "closure": times,
    "cached closure": lambda k: lru_cache(times(k)),
    "partial": lambda k: partial(np.round, decimals=k),
    "slots": Slotted,
    "private attribute": Private,
    "dict": lambda k: {"k": [k]},
    "short array": lambda k: np.full(3, k),
    "long array": lambda k: np.r_[np.zeros(5000), k],
    "long range": lambda k: range(k * 10**12),
    "frozen": stats.t,
    "frozen, by keyword": lambda k: stats.norm(scale=k),
    "method of frozen": lambda k: stats.t(k).rvs,
    "new-style distribution": lambda k: stats.Normal(mu=k),
    "table of masses": lambda k: stats.rv_discrete(values=([0, k], [0.5, 0.5])),
    "multivariate normal": lambda k: stats.multivariate_normal([0, 0], k * np.eye(2)),
    "multivariate t": lambda k: stats.multivariate_t([0, 0], df=k),
    "dirichlet": lambda k: stats.dirichlet([1, k]),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_scenario_is_named_by_its_values(kind):
    first, again, other = (scenario_name({"p": MAKERS[kind](k)}) for k in (2, 2, 3))
    assert first == again != other


@given(st.integers(1, 10**6), st.integers(-20, 5), st.sampled_from([1, 500]))
def test_floats_are_the_same_to_twelve_digits(digits, power, length):
    value = float(f"{digits}e{power}")
    factors = (1, 1 + 4e-16, 1 - 4e-16, 1 + 1e-10)
    *same, other = (scenario_name({"p": np.full(length, value * by)}) for by in factors)
    assert len(set(same)) == 1 and other not in same
