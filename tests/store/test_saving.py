import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from stored_studies import assert_same, contents, normal, sized, t_interval

import estimand as es

FIXTURE = Path(__file__).parent / "format_1"


def coin(rng, p):
    return rng.binomial(10, p)


def vector(rng, theta):
    return rng.normal(theta, 1)


def only_a_test(x):
    return es.Estimate(pvalue=stats.norm.sf(x[0]))


def table():
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(
        [["a", "é"], ["m", "w"], range(3, 900, 3)], names=["s", "e", "r"]
    )
    return pd.DataFrame({"b": rng.normal(size=len(rows)), "se": 1.0}, rows).reset_index()


LEDGER = {
    "model": "normal",
    "parameter": "mu",
    "observed_estimand": ("the mean", "mu"),
    "scientific_target": ("the effect", 2.0),
    "bridging_assumptions": "no confounding",
    "what_would_break_it": "a common cause",
}
SHARES = {"share": lambda k: k / 10, "shrunk": lambda k: (k + 1) / 12}
RESULTS = {
    "simulated": lambda: sized(5, 10).run(2000, seed=2**80),
    "long": lambda: sized(5).run(101_000, seed=1, keep=1500),
    "nothing kept": lambda: sized(5).run(2000, seed=1, keep=0),
    "a test": lambda: sized(5, estimators=[t_interval, np.median, only_a_test]).run(1, seed=1),
    "exact": lambda: es.Study(coin, SHARES, "p", grid={"p": [0.1, 0.5]}).exact(),
    "summarized": lambda: es.summarize(
        table(), value="b", se="se", truth=0, estimator="e", rep="r", by="s"
    ),
    "arrays": lambda: es.simulate(
        vector,
        {"x": lambda x: x, "half": lambda x: x / 2},
        "theta",
        grid={"theta": [np.zeros(2), np.ones(3)]},
        loss=lambda estimate, truth: np.abs(estimate - truth).sum(),
        reps=500,
    ),
    "functions": lambda: es.simulate(
        lambda rng, f, law, cut: f(law.rvs(3, random_state=rng)),
        [np.mean, np.median],
        0,
        grid={
            "f": [lambda x: x, lambda x: -x],
            "law": [stats.t(5)],
            "cut": [np.inf, None, (1, "a")],
        },
        reps=100,
    ),
    "ledger": lambda: es.simulate(
        normal, [t_interval, np.median], grid={"n": 5}, ledger=es.Ledger(**LEDGER), reps=500
    ),
    "functional": lambda: es.simulate(
        normal, [np.mean, np.median], es.functional(np.mean, {"n": 10**4}), grid={"n": 5}, reps=500
    ),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_every_kind_of_result_comes_back(tmp_path, kind):
    result = RESULTS[kind]()
    result.save(tmp_path / "once")
    es.load(tmp_path / "once").save(tmp_path / "twice")
    loaded = es.load(tmp_path / "twice")
    assert str(loaded) == str(result)
    for name in ("exact", "notes", "ledger", "versions", "sources", "complete", "seed", "engines"):
        assert getattr(loaded, name) == getattr(result, name)
    reference = result.summary()["estimator"][0]
    for view in (es.Result.summary, es.Result.replicates, lambda one: one.compare(reference)):
        ours, theirs = (
            view(one).drop(columns=["f", "law"], errors="ignore") for one in (loaded, result)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    written = pd.read_parquet(tmp_path / "twice" / "summary.parquet")
    np.testing.assert_array_equal(written["bias"], result.summary()["bias"])


def test_a_loaded_result_with_no_pairs_is_still_paired(tmp_path):
    result = sized(5, estimators=[t_interval, only_a_test]).run(10, seed=1)
    result.save(tmp_path)
    assert es.load(tmp_path).compare("t_interval").equals(result.compare("t_interval"))


def test_a_loaded_result_reports_but_cannot_draw(tmp_path):
    RESULTS["functions"]().save(tmp_path / "saved")
    loaded = es.load(tmp_path / "saved")
    assert loaded.summary()["f"].nunique() == 2
    loaded.report(tmp_path / "report.html")
    assert "t(5)" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="does not have its model"):
        loaded.data(0)


@pytest.mark.parametrize(("reps", "keep"), [(1500, "auto"), (1500, 10), (101_000, 10)])
def test_a_saved_result_is_a_store(tmp_path, reps, keep):
    study = sized(5)
    study.run(reps, seed=1, keep=keep).save(tmp_path)
    for count in (reps, reps + 2000):
        assert_same(
            study.run(count, keep=keep, store=tmp_path), study.run(count, seed=1, keep=keep)
        )


def test_saving_overwrites_no_other_result(tmp_path):
    sized(5).run(100, seed=1).save(tmp_path)
    before = contents(tmp_path)
    sized(5).run(100, seed=1).save(tmp_path)
    for other in (sized(5).run(100, seed=2), RESULTS["exact"]()):
        with pytest.raises(es.StoreError, match="holds another study"):
            other.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_parameter_is_prefixed_only_where_its_name_is_taken():
    grid = {"kind": "a", "value": 2, "bias": 3}
    result = es.simulate(lambda rng, kind, value, bias: rng.random(2), np.mean, grid=grid, reps=5)
    assert list(result.summary())[:3] == ["kind", "value", "param_bias"]
    assert list(result.replicates())[:3] == ["kind", "param_value", "param_bias"]
    assert list(result.failures())[:3] == ["param_kind", "value", "param_bias"]


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURE / "0", tmp_path / "later")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(es.StoreError, match="format version 2"):
        es.load(folder)


def test_format_1_still_opens():
    """Two shards of `sized(5).run(2100, seed=1)`. Never write them again."""
    assert es.load(FIXTURE / "1").summary()["reps"].tolist() == [1050, 1050]
    merged = es.merge(FIXTURE)
    summary = merged.summary().set_index("estimator")
    values = merged.replicates().groupby("estimator", observed=True)["value"]
    assert merged.complete and merged.seed == 1 and list(summary["n"]) == [5, 5]
    for name, own in values:
        row = summary.loc[name]
        assert row["failed"] == own.isna().sum()
        assert row["bias"] == pytest.approx(own.mean() - 1, rel=1e-10)
        assert row["median_bias"] == pytest.approx(own.median() - 1, rel=1e-10)
    assert list(merged.failures()["message"]) == ["EstimationError: the first is negative"]
