"""What a run costs besides its replications, and how it spreads over cores."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from workloads import WORKLOADS

import estimand as es

REPS = {"tank": 10**8, "screening": 10**6, "logistic": 200_000}
CORES = [cores for cores in (1, 2, 4, 8, 16) if cores <= len(os.sched_getaffinity(0))]


@pytest.mark.parametrize("workers", CORES)
@pytest.mark.parametrize("name", REPS)
def test_cores(race, name, workers):
    reps = REPS[name] * workers
    result = race(
        name,
        f"{workers} workers",
        lambda: es.simulate(**WORKLOADS[name], reps=reps, seed=1, workers=workers),
        reps,
        warm=False,
    )
    assert result.complete


def plain_loop(study, reps):
    rng, n, results = np.random.default_rng(1), study["grid"]["n"], []
    for _ in range(reps):
        data = study["model"](rng, n)
        if isinstance(data, dict):
            results.append(
                [
                    estimator(
                        *map(
                            data.get,
                            estimator.__code__.co_varnames[: estimator.__code__.co_argcount],
                        )
                    )
                    for estimator in study["estimators"]
                ]
            )
        else:
            results.append([estimator(data) for estimator in study["estimators"]])
    return results


@pytest.mark.parametrize("rival", ["estimand", "plain loop"])
@pytest.mark.parametrize(
    ("name", "reps"),
    [("tank", 100_000), ("t_interval", 20_000), ("screening", 5000), ("location", 10_000)],
)
def test_python_engine(race, name, reps, rival):
    study = WORKLOADS[name]
    ours = rival == "estimand"
    assert race(
        name,
        rival,
        lambda: (
            es.simulate(**study, reps=reps, seed=1, workers=1, engine="python")
            if ours
            else plain_loop(study, reps)
        ),
        reps,
    )


def in_new_process(code):
    return subprocess.run([sys.executable, "-c", code], check=True)


FIXED_COSTS = {
    "import numpy": lambda: in_new_process("import numpy.random"),
    "import estimand": lambda: in_new_process("import estimand"),
    "screening, 1,000 replications": lambda: es.simulate(**WORKLOADS["screening"], reps=1000),
    "5,000 scenarios × 1,000 replications": lambda: es.simulate(
        lambda rng, n, mu: rng.normal(mu, 1, n),
        WORKLOADS["t_interval"]["estimators"],
        "mu",
        grid={"n": range(10, 60), "mu": np.linspace(0, 1, 100)},
        reps=1000,
    ),
}


@pytest.mark.parametrize("case", FIXED_COSTS)
def test_fixed_cost(race, case):
    with warnings.catch_warnings(action="error"):
        assert race(case, "estimand", FIXED_COSTS[case])
