import matplotlib
import numpy as np
import pandas as pd
import pytest

import estimand as es

matplotlib.use("agg")


def sample(rng, n, mu, law="normal"):
    return mu + (rng.normal(size=n) if law == "normal" else rng.laplace(size=n))


def wald(x):
    return es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)))


def shrunk(x):
    return es.Estimate(0.8 * x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="session")
def one():
    return es.simulate(sample, [wald, shrunk], "mu", grid={"n": 8, "mu": 1}, reps=1000, seed=731)


@pytest.fixture(scope="session")
def crossed():
    grid = {"n": [5, 20, 80], "mu": 1, "law": ["normal", "laplace"]}
    return es.simulate(sample, [wald, shrunk], "mu", grid=grid, reps=1000, seed=1)


@pytest.fixture(scope="session")
def large():
    """200 scenarios."""
    levels = {"n": 2 ** np.arange(2, 10), "a": range(5), "b": list("vwxyz"), "m": ["A", "B"]}
    index = pd.MultiIndex.from_product([*levels.values(), range(30)], names=[*levels, "rep"])
    table = index.to_frame(index=False).assign(se=lambda table: table.n**-0.5)
    table["value"] = np.random.default_rng(0).normal(table.a / 50, table.se)
    return es.summarize(
        table, value="value", se="se", truth=0, estimator="m", rep="rep", by=["n", "a", "b"]
    )


@pytest.fixture(scope="session")
def exact():
    def heads(rng, p):
        return rng.binomial(6, p)

    return es.Study(heads, {"share": lambda k: k / 6}, "p", grid={"p": [0.1, 0.3, 0.5]}).exact()


@pytest.fixture(scope="session")
def awkward():
    """Names and messages that are markup in one format or another."""
    names = ["<script>alert(1)</script>", r"_a|b & 5% $x^$ \q", "[*θ̂*]--{#1}~`"]

    def fails(x):
        if x[0] > 1:
            raise es.EstimationError("<img src=x> & $_|%")
        return wald(x)

    result = es.simulate(
        sample,
        dict(zip(names, (wald, shrunk, fails), strict=True)),
        {"<b>$\\mu_$</b>": "mu"},
        grid={"n": 5, "mu": 0, "law": ["$a_^$ | <i>", "50% & up"]},
        reps=200,
        seed=1,
        engine="python",
        workers=1,
    )
    return result, names
