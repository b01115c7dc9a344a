"""Streams with neighbouring names are independent, and a seed keeps its draws."""

import hashlib

import numpy as np
import pytest
from scipy import stats

import estimand as es
from estimand import _core
from estimand.grid import scenario_name
from estimand.keys import stream_key

ALPHA = 1e-4
COUNT = 30_000


def first_draw(key, replication=0, ordinal=0):
    streams = _core.Streams(key)
    streams.start(replication)
    streams.ordinal = ordinal
    return streams.number("StandardUniform", ())


def first_of_each_chunk():
    streams, out = _core.Streams(KEY), np.empty((COUNT // 3, 1024))
    streams.fill("StandardUniform", (), out)
    return out[:, 0]


KEY = stream_key(0, "", "model")
NEIGHBOURS = {
    "seeds": lambda: [first_draw(stream_key(seed, "", "model")) for seed in range(COUNT)],
    "scenarios": lambda: [
        first_draw(stream_key(0, scenario_name({"n": n}), "model")) for n in range(COUNT)
    ],
    "estimators": lambda: [
        first_draw(stream_key(0, "", "estimator", f"e{index}")) for index in range(COUNT)
    ],
    "replications": lambda: [first_draw(KEY, rep) for rep in range(10 * COUNT)],
    "replications far apart": lambda: [first_draw(KEY, rep << 32) for rep in range(COUNT)],
    "draws": lambda: [first_draw(KEY, 0, ordinal) for ordinal in range(10 * COUNT)],
    "replications and draws": lambda: [first_draw(KEY, at // 3, at % 3) for at in range(COUNT)],
    "chunks": first_of_each_chunk,
}


def independent(a, b, bins=16):
    """Whether the pairs are uniform on the unit square."""
    cells = (a * bins).astype(int) * bins + (b * bins).astype(int)
    return stats.chisquare(np.bincount(cells, minlength=bins**2)).pvalue > ALPHA


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_first_draws_of_neighbours_are_independent(name):
    draws = np.array(NEIGHBOURS[name]())
    assert len(set(draws)) == len(draws)
    for bits in (draws, draws * 2**48 % 1):
        for lag in (1, 2, 8):
            pairs = bits[: len(bits) // (2 * lag) * 2 * lag].reshape(-1, 2, lag)
            assert independent(pairs[:, 0].ravel(), pairs[:, 1].ravel())


def test_the_first_elements_of_a_fresh_stream_are_independent():
    result = es.simulate(lambda rng: rng.random(5), lambda x: x, reps=100_000, seed=1)
    draws = result.replicates().value.to_numpy().reshape(5, -1)
    assert all(independent(draws[a], draws[b]) for a in range(5) for b in range(a))


def test_neighbouring_seeds_share_no_data_set():
    study = es.Study(lambda rng: rng.random(2), lambda x: x)
    draws = [study.run(1000, seed=seed).replicates().value for seed in (0, 1, 2)]
    assert len(set(np.concatenate(draws))) == 6000


# A change here changes users' results for the same seed, so STREAM_VERSION must change with it.
RECORDED = {3: "5824fb1fa2c8e96c"}
LAWS = {
    "StandardUniform": (), "Uniform": (1, 3), "StandardNormal": (), "Normal": (1, 2),
    "LogNormal": (0, 1), "Cauchy": (), "Exponential": (2,), "Laplace": (0, 1), "Logistic": (0, 1),
    "Gumbel": (0, 1), "Weibull": (1.5,), "Pareto": (3,), "Gamma": (0.5, 2), "LogGamma": (2,),
    "Beta": (0.5, 3), "StudentT": (5,), "Integers": (0, 1000), "Bernoulli": (0.3,),
    "Geometric": (0.1,), "Poisson": (np.linspace(0, 100, 3000),), "Hypergeometric": (30, 50, 20),
    "Binomial": (200, np.linspace(0, 1, 3000)),
}  # fmt: skip


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_a_seed_keeps_its_draws(instruction_set, monkeypatch):
    monkeypatch.setenv("ESTIMAND_SIMD", instruction_set)
    scenario = scenario_name({"n": 10, "theta": 0.3, "kind": "t", "mean": np.arange(200) / 8})
    streams = _core.Streams(stream_key(2024, scenario, "model"))
    streams.start(10**9)
    digest, out = hashlib.sha256(), np.empty(3000)
    for law, parameters in LAWS.items():
        streams.fill(law, parameters, out)
        digest.update(out.astype("<f8").tobytes())
    assert digest.hexdigest()[:16] == RECORDED[_core.STREAM_VERSION]
