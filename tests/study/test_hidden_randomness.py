"""Draws that do not come from the `rng` argument have the same guarantees."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.random import normal as imported_normal
from scipy import stats

import estimand as es
from estimand.randomness.hidden import state_of

pytestmark = pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
GENERATOR, LEGACY, OWN = np.random.default_rng(5), np.random.RandomState(5), random.Random(5)
FROZEN = stats.norm()


class Holder:
    def __init__(self):
        self.source = np.random.default_rng(5)

    def draw(self):
        return self.source.normal()


def imports_locally():
    import numpy.random

    return numpy.random.normal()


HOLDER, TABLE = Holder(), pd.Series(stats.norm.ppf(np.linspace(1e-6, 1 - 1e-6, 100_000)))
NORMALS = {
    "np.random": lambda: np.random.normal(),
    "randn": lambda: np.random.randn(2)[1],
    "imported": lambda: imported_normal(),
    "module-level Generator": lambda: GENERATOR.normal(),
    "module-level RandomState": lambda: LEGACY.normal(),
    "unseeded default_rng": lambda: np.random.default_rng().normal(),
    "inside an object": lambda: HOLDER.draw(),
    "local import": imports_locally,
    "scipy": lambda: stats.norm.rvs(),
    "scipy, frozen": lambda: FROZEN.rvs(),
    "random": lambda: random.gauss(0, 1),
    "random.Random": lambda: OWN.gauss(0, 1),
    "inside a library": lambda: TABLE.sample(replace=True).item(),
}


def global_states():
    states = [np.random.get_state()[1:3], LEGACY.get_state()[1:3]]
    return [(key.tolist(), at) for key, at in states], random.getstate(), OWN.getstate()


@pytest.mark.parametrize("source", NORMALS)
def test_every_replication_differs_and_repeats_with_the_seed(source):
    draw = NORMALS[source]
    study = es.Study(draw, {"data": lambda x: x, "own": lambda x: draw()})
    before = global_states()
    result = study.run(200, seed=1)
    assert global_states() == before
    data, own = result.replicates().value.to_numpy().reshape(2, -1)
    assert len({*data, *own}) > 390 and stats.kstest([*data, *own], "norm").pvalue > 1e-4
    assert result.data(137) == pytest.approx(data[137])

    draw()
    again = study.run(40, seed=1, engine="python").replicates().value
    np.testing.assert_allclose(again, [*data[:40], *own[:40]])
    assert not {*study.run(5, seed=2).replicates().value} >= {*data[:5]}


def test_a_rare_branch_on_pythons_random_keeps_its_rate():
    def model(rng):
        return 100.0 if random.random() < 0.01 else rng.random()

    values = es.simulate(model, abs, reps=20_000, seed=1, workers=1).replicates().value
    assert (values == 100).sum() == pytest.approx(200, abs=4 * np.sqrt(198))


def test_a_generator_that_is_only_used_in_a_rare_branch_is_seeded_too():
    def model(rng):
        return 1 + OWN.random() if rng.random() < 0.002 else 0.0

    short, long = (es.simulate(model, abs, reps=reps, seed=1) for reps in (3000, 6000))
    values = long.replicates().value.to_numpy()
    rare = np.flatnonzero(values)
    assert len(set(values[rare])) == len(rare) > 3
    assert (short.replicates().value == values[:3000]).all()
    assert long.data(rare[-1]) == values[rare[-1]]


def test_finding_a_rare_generator_does_not_disturb_the_data():
    def adds_in_place(x):
        x += 10
        return x[0] + (0 * OWN.random() if x[0] > 10.999 else 0)

    options = {"reps": 5000, "seed": 1, "engine": "python", "workers": 1}
    values = es.simulate(lambda rng: rng.random(2), adds_in_place, **options).replicates().value
    assert values.between(10, 11).all() and values.max() > 10.999


@pytest.mark.parametrize(
    "model",
    [
        lambda: (np.random.seed(0), np.random.normal(size=3))[1],
        lambda: np.random.default_rng(0).normal(size=3),
        lambda: (random.seed(0), random.random())[1],
    ],
)
def test_a_model_that_seeds_itself_is_warned_of(model):
    with pytest.warns(es.EstimandWarning) as caught:
        result = es.simulate(model, np.sum, reps=50, seed=1)
    assert any("every replication has the same data" in str(one.message) for one in caught)
    assert result.replicates().value.tolist() == pytest.approx([np.sum(model())] * 50)


def test_a_fixed_design_stays_fixed(simulate):
    def model(rng):
        x = np.random.default_rng(0).normal(size=5)
        return {"x": x, "y": x + rng.normal(size=5)}

    table = simulate(model, {"x": lambda x: x[0], "y": lambda y: y[0]}).summary()
    assert table.mean_estimate[0] == np.random.default_rng(0).normal()
    assert table.empirical_se.tolist() == pytest.approx([0, 1], abs=0.2)


def test_a_function_that_changes_outside_state_runs_for_every_replication():
    seen = set()

    def records(x):
        seen.add(x)
        return x

    result = es.simulate(lambda rng: rng.random(), records, reps=300, seed=1)
    assert result.engines["records"] == "python" and seen == set(result.replicates().value)


def test_a_remembered_state_follows_every_move_of_a_twister():
    standard, legacy = random.Random(1), np.random.RandomState(1)
    # Enough to refill the words, with spare normals made and used up on the way.
    for _ in range(700):
        standard.gauss(0, 1), legacy.normal()
        assert state_of(standard) == standard.getstate()
        np.testing.assert_equal(state_of(legacy), legacy.get_state(legacy=False))


class Compiled:
    """As Cython's functions are: each says where it is from, and their class does not."""

    __module__ = property(lambda self: "compiled")

    def __call__(self, x):
        return x + 1


def test_a_helper_whose_class_names_no_module(tmp_path):
    helper = Compiled()

    def model(rng, shift):
        return helper(shift(rng.normal(size=4)))

    result = es.simulate(
        model, np.mean, 2.0, grid={"shift": [helper]}, reps=2000, seed=1, store=tmp_path
    )
    row = result.summary().iloc[0]
    assert abs(row.bias) < 4 * row.bias_mcse
