import numpy as np
import pytest

import estimand as es

WORDS = {
    "model": "normal",
    "parameter": "the mean and a shift",
    "observed_estimand": "the mean of what is seen",
    "scientific_target": "the mean without the shift",
    "bridging_assumptions": ["no shift", "nothing else"],
    "what_would_break_it": "a badly set scale",
}


def shifted(rng, n=10, mu=1.0, shift=0.5):
    x = rng.normal(mu, 1, n)
    return {"x": x + shift, "_ideal": x.mean()}


def mean(x):
    return x.mean()


def limit(f=mean, **options):
    return es.functional(f, at={"n": 20_000}, **options)


def test_a_functionals_error_enters_the_bias():
    result = es.simulate(shifted, mean, limit(), grid={"n": [10, 20]}, reps=100_000, seed=1)
    table = result.summary()
    assert table["truth"].nunique() == 1
    row = table.iloc[0]
    assert row["truth_mcse"] == pytest.approx(1 / np.sqrt(32 * 20_000), rel=0.4)
    assert abs(row["truth"] - 1.5) < 4 * row["truth_mcse"]
    assert row["bias_mcse"] == pytest.approx(np.hypot(row["truth_mcse"], row["mean_estimate_mcse"]))
    again = es.simulate(shifted, mean, limit(), reps=10, seed=1, engine="python")
    assert again.summary()["truth"].item() == row["truth"]


def test_a_noisy_functional_is_warned_of():
    with pytest.warns(es.EstimandWarning, match="truth_mcse"):
        es.simulate(shifted, mean, es.functional(mean, at={"n": 10}, reps=4), reps=100, seed=1)


@pytest.mark.parametrize(
    ("model", "f"),
    [
        (shifted, np.mean),
        (shifted, lambda data: es.Estimate(data["x"].mean(), se=1.0)),
        (shifted, lambda _ideal, shift: _ideal + shift),
        (lambda rng, n=5: rng.normal(1.5, 1, n), lambda values: values.mean()),
        (lambda rng, n=5, up=1: rng.normal(0.5, 1, n), lambda values, up: values.mean() + up),
    ],
)
def test_a_functional_is_written_like_an_estimator(model, f):
    row = es.simulate(model, mean, limit(f), reps=100, seed=1).summary().iloc[0]
    assert abs(row["truth"] - 1.5) < 4 * row["truth_mcse"]


def test_a_vector_functional():
    def both(x):
        return np.array([x.mean(), x.var()])

    table = es.simulate(shifted, both, limit(both), reps=100, seed=1).summary()
    assert (abs(table["truth"][:2] - [1.5, 1]) < 4 * table["truth_mcse"][:2]).all()
    assert np.isfinite(table["mse_mcse"]).all()


def test_a_functional_follows_a_changed_variable():
    scale = 1
    study = es.Study(shifted, mean, limit(lambda x: scale * x.mean(), reps=4))
    before = study.run(10, seed=1).summary()["truth"].item()
    scale = 2
    assert study.run(10, seed=1).summary()["truth"].item() == pytest.approx(2 * before)


def test_a_functional_must_override_a_real_parameter():
    with pytest.raises(TypeError, match="'size', which the model does not take"):
        es.simulate(shifted, mean, es.functional(mean, at={"size": 5}))


@pytest.mark.parametrize("row", WORDS)
def test_every_row_of_a_ledger_is_required(row):
    with pytest.raises(TypeError, match=row):
        es.Ledger(**{name: text for name, text in WORDS.items() if name != row})
    for empty in (None, " ", []):
        with pytest.raises(ValueError, match=row):
            es.Ledger(**WORDS | {row: empty})


@pytest.mark.parametrize(
    ("estimand", "observed", "target"),
    [
        ({"seen": 1.5, "wanted": "mu"}, "seen", "wanted"),
        (None, 1.5, 1),
        (None, ("what is seen", lambda mu, shift: mu + shift), ("the mean", "mu")),
        ("mu", limit(), "mu"),
        ("mu", limit(), "the mean without the shift"),
        (limit(), "the mean of what is seen", "_ideal"),
        ({"target": 1, "observed": 1.5}, "words", "more words"),
        ({"wanted": 1, "seen": 1.5}, "what is seen", "what is wanted"),
        ({"a": 1, "b": limit()}, "words", "more words"),
    ],
)
def test_a_ledger_splits_the_error(estimand, observed, target):
    ledger = es.Ledger(**WORDS | {"observed_estimand": observed, "scientific_target": target})
    result = es.simulate(
        shifted, {"high": lambda x: x.mean() + 0.25}, estimand, ledger=ledger, seed=1
    )
    row = ledger.split(result).iloc[0]
    assert row["error"] == pytest.approx(row["gap"] + row["bias"])
    for name, known in [("gap", 0.5), ("bias", 0.25), ("error", 0.75)]:
        assert abs(row[name] - known) <= 4 * row[f"{name}_mcse"] + 1e-12
    assert len(result.summary()) == 2
    assert ledger.explain(result)[1].startswith("high: error 0.7")
    for text in ("a badly set scale", "no shift; nothing else", "= gap"):
        assert text in str(result)


def test_a_ledger_of_words_alone_guesses_no_numbers():
    result = es.simulate(shifted, mean, "mu", ledger=es.Ledger(**WORDS), reps=10)
    assert result.ledger.split(result).empty
    assert "the mean without the shift" in str(result)


def test_a_ledger_and_a_functionals_error_are_saved(tmp_path):
    ledger = es.Ledger(**WORDS | {"observed_estimand": limit(), "scientific_target": "mu"})
    result = es.simulate(shifted, mean, ledger=ledger, reps=100, seed=1)
    result.save(tmp_path / "saved")
    loaded = es.load(tmp_path / "saved")
    assert loaded.ledger.rows() == ledger.rows()
    assert loaded.ledger.explain(loaded) == ledger.explain(result)
