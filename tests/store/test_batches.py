"""Scenarios that are prepared while others run come out as they would one at a time."""

import numpy as np
import pytest
from stored_studies import assert_same, sized

import estimand as es
from estimand.execution import batch, runner


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_STARTING", 0)
    monkeypatch.setattr(batch, "MOST_SCENARIOS", 3)


def test_looking_ahead_changes_nothing(tmp_path):
    study = sized(*range(2, 14))
    alone = study.run(20_000, seed=1, workers=1, keep=100)
    sized(4, 9).run(500, seed=1, store=tmp_path)
    for store in (None, tmp_path):
        assert_same(study.run(20_000, seed=1, workers=2, keep=100, store=store), alone)


def test_an_error_in_a_later_scenario_lets_the_running_ones_finish():
    def model(rng, n):
        return rng.normal(0, 1 / n, 3)

    with pytest.raises(ZeroDivisionError) as error:
        es.simulate(model, np.mean, 0, grid={"n": [1, 0, 2]}, reps=200_000, workers=2)
    assert error.value.result.summary()["reps"].tolist() == [200_000]
