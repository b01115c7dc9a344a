"""What a model may return, and how each estimator gets it."""

from collections import namedtuple
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import estimand as es

pytestmark = pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
Pair = namedtuple("Pair", "x y")


def sample(rng, n=6, theta=2.0):
    return rng.normal(theta, 1, n)


def pair(rng):
    return rng.normal(size=6), rng.random(6)


def named(rng, theta=2.0):
    x, y = pair(rng)
    return {"x": x, "y": y, "_hidden": theta + x[0]}


def frame(rng):
    x, y = pair(rng)
    return pd.DataFrame({"x": x, "y": y, "_hidden": x + y})


def values(result, estimator=None):
    table = result.replicates()
    return (table[table.estimator == estimator] if estimator else table).value.to_numpy()


def by_hand(result, function, reps=20):
    return [function(result.data(rep)) for rep in range(reps)]


def difference(data):
    return (data["x"] - 2 * data["y"]).sum()


def of_tuple(data):
    return (data[0] - 2 * data[1]).sum()


FORMS = {
    "array": (sample, lambda x: x[1], lambda x: x[1]),
    "number": (lambda rng: rng.normal(), lambda x: 2 * x, lambda x: 2 * x),
    "count": (lambda rng: rng.binomial(9, 0.5), lambda k: k // 2, lambda k: k // 2),
    "matrix": (lambda rng: rng.random((3, 2)), lambda x: x[2, 1], lambda x: x[2, 1]),
    "list": (lambda rng: [rng.random(), 1.0], lambda x: x.sum(), sum),
    "library function": (sample, np.median, np.median),
    "library partial": (sample, partial(np.quantile, q=0.3), lambda x: np.quantile(x, 0.3)),
    "scipy function": (sample, stats.skew, stats.skew),
    "builtin": (sample, max, max),
    "method": (sample, np.ndarray.mean, np.mean),
    "array as data": (sample, lambda data: data[1], lambda x: x[1]),
    "tuple": (pair, lambda b, a: (b - 2 * a).sum(), of_tuple),
    "named tuple": (lambda rng: Pair(*pair(rng)), lambda x, y: (x - 2 * y).sum(), of_tuple),
    "nested": (
        lambda rng: {"d": named(rng)},
        lambda d: difference(d),
        lambda d: difference(d["d"]),
    ),
    "tuple as data": (pair, of_tuple, of_tuple),
    "tuple as *args": (pair, lambda *parts: of_tuple(parts), of_tuple),
    "*args and rng": (pair, lambda *parts, rng: of_tuple(parts) + 0 * rng.random(), of_tuple),
    "dict": (named, lambda y, x: (x - 2 * y).sum(), difference),
    "dict, keyword-only": (named, lambda *, y, x: (x - 2 * y).sum(), difference),
    "dict, a default": (named, lambda x, k=2, y=None: (x - k * y).sum(), difference),
    "dict as data": (named, difference, difference),
    "dict as **kwargs": (named, lambda **parts: difference(parts) * len(parts) / 2, difference),
    "one array by name": (lambda rng: {"z": sample(rng), "n": 6}, np.max, lambda d: d["z"].max()),
    "frame": (frame, lambda y, x: (x - 2 * y).sum(), difference),
    "frame as data": (frame, difference, difference),
    "sizes that differ": (lambda rng: rng.random(1 + rng.poisson(3)), np.sum, np.sum),
    "a selection": (lambda rng: (x := sample(rng))[x > 2], np.sum, np.sum),
    "strings": (
        lambda rng: {"arm": rng.choice(["a", "b"], 9)},
        lambda arm: (arm == "a").sum(),
        lambda data: (data["arm"] == "a").sum(),
    ),
    "series": (lambda rng: pd.Series(sample(rng)), lambda x: x.std(), lambda x: np.std(x, ddof=1)),
    "dict of series": (
        lambda rng: dict(frame(rng)),
        lambda x: x.median() + x.var(),
        lambda data: np.median(data["x"]) + np.var(data["x"], ddof=1),
    ),
    "positional-only rng": (lambda rng, /, n=4: rng.random(n), np.min, np.min),
}


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("form", FORMS)
def test_an_estimator_gets_the_data_set_that_data_gives(form, simulate):
    model, estimator, expected = FORMS[form]
    result = simulate(model, estimator, reps=20)
    np.testing.assert_allclose(values(result), by_hand(result, expected), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize(("model", "kind"), [(named, dict), (frame, pd.DataFrame)])
def test_data_has_the_models_form_and_only_what_is_observed(model, kind, simulate):
    seen = []

    def look(data):
        seen.append((type(data), list(data)))
        return 0

    result = simulate(model, look, reps=20)
    assert seen and all(one == (kind, ["x", "y"]) for one in seen)
    assert type(result.data(3)) is kind and "_hidden" in result.data(3)


@pytest.mark.parametrize(
    ("model", "estimator", "words"),
    [
        (sample, lambda x, theta: 0, "'theta', which is a parameter.*return it from the model"),
        (sample, lambda x, theta=1: 0, "'theta', which is a parameter"),
        (named, lambda x, theta=1: 0, r"sees only the data \(x, y\)"),
        (named, lambda *parts, theta=1: 0, "'theta', which is a parameter"),
        (named, lambda _hidden: 0, "unobserved"),
        (named, lambda xs: 0, "does not return.*Did you mean 'x'"),
        (named, np.mean, "not matched by name"),
        (frame, stats.skew, "not matched by name"),
        (pair, lambda x: 0, "takes 1 value.*returns 2"),
        (pair, lambda x, y, z: 0, "asks for 'z'"),
        (lambda rng: {"_x": 1}, np.mean, "returns nothing"),
        (lambda rng: None, np.mean, "returned None"),
        (lambda generator: 0, np.mean, "must be called 'rng'"),
        (3, np.mean, "model must be a function"),
        (sample, "mean", "must be a function"),
        (lambda rng: {"x": 1} if rng.random() < 0.9 else {"y": 1}, np.sum, "same names|asks"),
    ],
)
def test_what_cannot_be_matched_is_an_error_that_says_why(model, estimator, words):
    with pytest.raises(TypeError, match=words):
        es.simulate(model, estimator, reps=200, seed=1)


def test_a_parameter_is_known_if_returned_or_bound(simulate):
    def model(rng, theta):
        return {"x": rng.normal(theta), "theta": theta}

    result = simulate(model, lambda theta: theta, grid={"theta": [3, 4.5]})
    assert result.summary().mean_estimate.tolist() == [3, 4.5]
    result = simulate(sample, partial(lambda x, theta: theta, theta=7.0))
    assert result.summary().mean_estimate.tolist() == [7]


def test_estimators_are_named_by_name_or_by_key():
    class Trimmed:
        def __call__(self, x):
            return np.sort(x)[1:-1].mean()

    result = es.simulate(sample, [np.mean, partial(np.std, ddof=1), Trimmed()], reps=5)
    assert result.summary().estimator.tolist() == ["mean", "std", "Trimmed"]
    result = es.simulate(sample, {"b": np.mean, "a": np.mean}, reps=5)
    assert list(result.engines) == ["model", "b", "a"]
    with pytest.raises(ValueError, match="two estimators are called '<lambda>'"):
        es.Study(sample, [lambda x: 0, lambda x: 1])


def sorts(x):
    x.sort()
    return x[0]


def centres(x):
    x -= x.mean()
    return x[0]


def empties(data):
    data["x"][:] = 0
    del data["y"]
    return 0.0


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("meddler", [sorts, centres, empties])
@pytest.mark.parametrize("opaque", [False, True])
def test_no_estimator_changes_what_another_sees(meddler, opaque, simulate):
    def first(x, y):
        return x[0] + y[0] + (0 * hash(x[0]) if opaque else 0)

    def meddles(data):
        return meddler(data if meddler is empties else data["x"]) + 0 * hash(data["x"][0])

    result = simulate(named, {"a": meddler, "b": meddles, "first": first}, reps=20)
    expected = by_hand(result, lambda data: data["x"][0] + data["y"][0])
    np.testing.assert_allclose(values(result, "first"), expected)


@pytest.mark.parametrize("engine", ["auto", "python"])
def test_an_estimator_cannot_change_a_constant_that_the_model_returns(simulate):
    design = np.array([3.0, 1.0, 2.0])
    result = simulate(lambda rng: {"x": design, "y": rng.random()}, [sorts, centres])
    assert design.tolist() == [3, 1, 2]
    assert result.summary().mean_estimate.tolist() == [1, 1]


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"value": x}, es.Estimate])
def test_functions_may_fill_the_same_array_again(wrap, simulate):
    drawn, estimates = np.zeros(2), np.zeros(2)

    def model(rng):
        drawn[:] = rng.random(2)
        return {"x": drawn}

    def estimator(x):
        estimates[:] = x
        return wrap(estimates)

    assert len(set(values(simulate(model, estimator)))) == 400


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_the_order_of_the_names_may_change(container, simulate):
    def model(rng):
        x, y = np.ones(2), np.zeros(2)
        return container({"x": x, "y": y} if rng.random() < 0.5 else {"y": y, "x": x})

    assert set(values(simulate(model, lambda x, y: (x - y).sum(), reps=30))) == {2}


def test_an_estimators_rng_is_a_stream_of_its_own(simulate):
    def noise(x, rng):
        assert isinstance(rng, np.random.Generator)
        return rng.random()

    estimators = {"x": lambda x: x, "a": noise, "b": noise}
    result = simulate(lambda rng: rng.random(), estimators, reps=2000)
    correlations = np.corrcoef([values(result, name) for name in estimators])
    assert np.abs(correlations - np.eye(3)).max() < 4 / np.sqrt(2000)
    alone = simulate(lambda rng: rng.random(), {"b": noise}, reps=2000)
    assert (values(alone) == values(result, "b")).all()
