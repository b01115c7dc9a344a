"""The examples' results, against their known answers."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest

matplotlib.use("Agg")


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def assert_near(table, measure, expected):
    distance = np.abs(table[measure] - expected)
    np.testing.assert_array_less(distance, 4 * table[f"{measure}_mcse"] + 1e-12)


def test_screening():
    found = example("screening")
    split = found["ledger"].split(found["result"])
    assert_near(split, "gap", 6 * split["confounding"])
    crude, standardised = (rows for _, rows in split.groupby("estimator"))
    assert_near(crude, "bias", 0)
    assert_near(crude, "error", 6 * crude["confounding"])
    assert_near(standardised, "error", 0)
    c, a, y = (found[name] for name in "cay")
    assert [found["crude"](a, y), found["standardised"](c, a, y)] == pytest.approx([0.8, -1])
    assert_near(found["twin"].summary(), "mean_estimate", 0.8)
    assert_near(found["twin"].summary(), "bias", 0)


def test_measurement_error():
    found = example("measurement_error")
    split = found["ledger"].split(found["result"])
    assert_near(split, "gap", -0.005)
    assert_near(split, "error", [-0.005, 0])


def test_non_response():
    found = example("non_response")
    large = found["result"].summary().query("n == 2000").set_index(["estimator", "estimand"])
    assert_near(large.loc["respondents"], "mean_estimate", 62)
    assert large.xs("scientific_target", level=1)["coverage"].tolist() == [0, 1]
    assert_near(large.loc["bounds"], "width", 75)
    assert found["limits"].tolist() == pytest.approx([15.5, 90.5], abs=0.06)


def test_large_samples():
    verdicts = (
        example("large_samples")["table"].groupby(["estimator", "law"])["consistency"].first()
    )
    assert verdicts["mean"].to_dict() == {
        "exponential": "for",
        "t(1.5)": "for",
        "Cauchy": "against",
    }
    assert (verdicts["first"] == "against").all()


def test_serial_numbers():
    found = example("serial_numbers")
    table = found["result"].summary().query("n == 10")
    assert_near(table, "mean_estimate", [10 / 11, 1, 120 / 121, 1, 3])
    assert_near(table, "mse", [1 / 66, 1 / 120, 1 / 121, 1 / 30, 4])
    table = found["table"].query("n == 10")
    assert table["consistency"].tolist() == ["for"] * 4 + ["against"]
    assert table["rate"].tolist() == pytest.approx([1, 1, 1, 0.5, 0], abs=0.03)
    assert_near(table[:1], "exceedance", 0.9**10)


def test_intervals_and_power():
    found = example("intervals")
    assert_near(found["small"].summary(), "coverage", [0.95, 0.878440, 0.95])
    assert found["size"][["n_lower", "n", "n_upper"]].to_numpy().tolist() == [[64, 64, 64]]


def test_coin_flips():
    found = example("coin_flips")
    observed, theta = found["observed"], found["THETA"]
    assert [observed.value, observed.lower, observed.upper] == pytest.approx(
        [0.507699, 0.506044, 0.509353], abs=5e-7
    )
    variance, common = theta * (1 - theta), found["common"].summary()
    assert common["mse"].item() == pytest.approx(variance / 350_757)
    assert common["coverage"].item() == pytest.approx(0.95, abs=3e-4)
    pooled, separate, shrunken = (rows for _, rows in found["risks"].groupby("estimator"))
    spread = pooled["spread"].to_numpy() ** 2
    assert_near(pooled, "risk", 47 * spread + 48 * (variance - spread) / 350_757)
    assert_near(separate, "risk", (variance - spread) * np.sum(1 / found["EACH"]))
    assert (shrunken["risk"].to_numpy() < separate["risk"].to_numpy()).all()
    assert_near(found["learning"].summary(), "bias", [0.03 * (found["FADE"].mean() - 1), 0])


def test_discrepancy():
    found = example("discrepancy")
    assert_near(found["contrast"], "discrepancy", ((found["candidates"] - 1) ** 2 + 1) / 2)
    assert_near(found["equation"], "discrepancy", 1 - found["candidates"])
