"""Whole studies through `es.simulate` on one core, tracing included, beside their peers."""

import time
from functools import cache

import pytest
from array_peers import jax_peer, numpy_peer
from loop_peers import numba_peer
from workloads import FURTHER, WORKLOADS

import estimand as es

PEERS = {"NumPy": numpy_peer, "Numba": numba_peer, "JAX": jax_peer}
STUDIES = WORKLOADS | FURTHER
pytestmark = pytest.mark.usefixtures("one_core")


def units_for(run, seconds):
    """How many units of work take about that long."""
    run(1)
    units = 1
    while True:
        start = time.perf_counter()
        run(units)
        if (elapsed := time.perf_counter() - start) > seconds / 5:
            return max(1, round(units * seconds / elapsed))
        units *= 4


def simulate(name, reps):
    return es.simulate(**STUDIES[name], reps=reps, seed=1, workers=1, engine="native")


@cache
def reps_for(name):
    return 8 * units_for(lambda groups: simulate(name, 8 * groups), 2.0)


@cache
def our_score(name):
    """The coverage, or the summed MSE, and the SD of one replication's share in it."""
    summary = simulate(name, reps_for(name)).summary()
    measure = "mse" if summary["coverage"].isna().all() else "coverage"
    return summary[measure].sum(), summary[f"{measure}_mcse"].sum() * reps_for(name) ** 0.5


def compete(race, name, rival):
    if rival == "estimand":
        assert race(name, rival, lambda: simulate(name, reps_for(name)), reps_for(name)).complete
        return
    run, size = PEERS[rival](name)
    batches = units_for(run, 0.3)
    score = race(name, rival, lambda: run(batches), batches * size, rounds=5)
    ours, spread = our_score(name)
    assert abs(score - ours) < 6 * spread * (1 / (batches * size) + 1 / reps_for(name)) ** 0.5


@pytest.mark.parametrize("rival", ["estimand", *PEERS])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(race, name, rival):
    compete(race, name, rival)


@pytest.mark.parametrize("rival", ["estimand", *PEERS])
@pytest.mark.parametrize("name", FURTHER)
def test_further_workload(race, name, rival):
    compete(race, name, rival)
