import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import estimand as es

NAMES = {"value": "b", "se": "se", "estimator": "method", "rep": "rep"}


def estimates(reps=200, methods=("A", "B"), seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(0.5, 1, reps)
    return pd.concat(
        [
            pd.DataFrame(
                {
                    "rep": np.arange(1, reps + 1),
                    "method": method,
                    "b": shared + rng.normal(0.1 * index, 0.1, reps),
                    "se": rng.uniform(0.8, 1.2, reps),
                }
            )
            for index, method in enumerate(methods)
        ],
        ignore_index=True,
    )


def only_row(table, **options):
    (row,) = es.summarize(pd.DataFrame(table), **options).summary().to_dict("records")
    return row


def test_reproduces_simsum(shared):
    result = es.summarize(
        shared / "data/misim.csv", value="b", se="se", truth=0.5, estimator="method", rep="dataset"
    )
    summary = result.summary()
    assert list(summary.estimator) == ["CC", "MI_LOGT", "MI_T"]
    published = {
        "bias": ([0.0167662, 0.0009231, -0.0011908], [0.0047787, 0.0041744, 0.0042510]),
        "empirical_se": ([0.151115, 0.132006, 0.134428], [0.00364, 0.00333, 0.00339]),
        "mse": ([0.0230940, 0.0174091, 0.0180542], [0.0011338, 0.0008813, 0.0009112]),
        "model_se": ([0.147096, 0.134941, 0.133835], [0.0005274, 0.0006046, 0.0005856]),
        "coverage": ([0.943, 0.949, 0.943], [0.0073315, 0.0069569, 0.0073315]),
        "rejection_rate": ([0.946, 0.969, 0.963], [0.0071473, 0.0054808, 0.0059692]),
    }
    for name, (values, errors) in published.items():
        assert list(summary[name]) == pytest.approx(values, abs=6e-7)
        assert list(summary[f"{name}_mcse"]) == pytest.approx(
            errors, rel=0.01 if name == "empirical_se" else 1e-4
        )


def test_small_tables_have_their_known_values():
    row = only_row({"b": [1, 2, 3, 4, 5]}, value="b", truth=3)
    assert [row[name] for name in ("mse", "mse_mcse", "rmse", "rmse_mcse")] == pytest.approx(
        [2, 0.836660, 1.414214, 0.295804], abs=1e-6
    )
    table = {"b": [1, 2, 3, 4, 10], "se": [1, 1, 1, 1, None]}
    row = only_row(table, value="b", se="se", truth=2)
    assert (row["bias"], row["bias_mcse"]) == pytest.approx((2, 1.581139))
    assert (row["reps"], row["failed"], row["n_se"]) == (5, 0, 4)


def test_intervals_without_ses_or_values():
    table = {"lo": [-1, 0, 1, -2], "hi": [1, 2, 3, -1]}
    row = only_row(table, lower="lo", upper="hi", truth=0)
    assert (row["coverage"], row["coverage_mcse"], row["width"]) == (0.5, 0.25, 1.75)
    assert np.isnan(row["bias"])


def test_pvalues_alone():
    row = only_row({"p": [0.01, 0.1, 0.5, 0.9, 1.5]}, pvalue="p", level=0.9)
    assert (row["rejection_rate"], row["failed"]) == (0.5, 1)


def test_a_test_beside_an_estimator_does_not_fail_for_want_of_a_value():
    table = {"m": list("aabb"), "b": [1, None, None, None], "p": [0.5, 0.01, 0.01, 0.5]}
    summary = es.summarize(table, value="b", pvalue="p", estimator="m").summary()
    assert list(summary.failed) == [1, 0]
    assert list(summary.rejection_rate) == [0, 0.5]


@pytest.mark.parametrize("df", [4, "df"])
def test_t_intervals(df):
    table = estimates(methods="A").assign(df=4)
    row = only_row(table, value="b", se="se", df=df, truth=0.5)
    assert row["width"] == pytest.approx(2 * stats.t.ppf(0.975, 4) * table.se.mean())


def test_a_truth_that_varies_by_row():
    table = estimates().assign(truth=lambda table: np.sin(table.rep))
    summary = es.summarize(table.sample(frac=1, random_state=1), **NAMES, truth="truth").summary()
    errors = (table.b - table.truth).groupby(table.method)
    assert list(summary.bias) == pytest.approx(list(errors.mean()))
    assert list(summary.empirical_se) == pytest.approx(list(errors.std()))
    assert set(summary.estimand) == {"estimand"}


def test_each_estimator_is_scored_against_its_own_truth():
    table = estimates().assign(truth=lambda table: np.where(table.method == "A", 0.5, 0.6))
    summary = es.summarize(table, **NAMES, truth="truth").summary()
    assert list(summary.truth) == [0.5, 0.6]
    assert list(summary.bias) == pytest.approx(list(table.groupby("method").b.mean() - [0.5, 0.6]))


def test_estimators_are_paired_by_rep_even_where_some_rows_are_absent():
    table = estimates(3000).sample(frac=0.9, random_state=2)
    result = es.summarize(table, **NAMES, truth=0.5)
    wide = table.pivot(index="rep", columns="method", values="b")
    summary = result.summary()
    assert list(summary.reps - summary.failed) == list(wide.count())
    assert list(summary.bias) == pytest.approx(list(wide.mean() - 0.5))
    difference = ((wide.B - 0.5) ** 2 - (wide.A - 0.5) ** 2).dropna()
    row = result.compare("A").set_index("estimator").loc["B"]
    assert row.risk_difference == pytest.approx(difference.mean())
    assert row.risk_difference_mcse == pytest.approx(difference.sem())
    failure = result.failures().iloc[0]
    assert "no row" in failure.message
    assert failure.rep == wide.index[wide.A.isna()].min()
    kept = result.replicates().pivot(index="rep", columns="estimator", values="value")
    pd.testing.assert_frame_equal(kept, wide, check_names=False, check_column_type=False)


def test_row_order_never_pairs():
    table = estimates()
    result = es.summarize(table, value="b", estimator="method", truth=0.5)
    losses = ((table.b - 0.5) ** 2).groupby(table.method)
    row = result.compare("A").set_index("estimator").loc["B"]
    assert row.risk_difference_mcse == pytest.approx(np.hypot(*losses.sem()))
    assert "not paired" in str(result)
    with pytest.raises(ValueError, match="not paired"):
        result.plot.scatter()


def test_unpaired_estimators_keep_their_own_counts():
    result = es.summarize(estimates().iloc[:250], value="b", estimator="method", truth=0.5)
    assert result.summary()[["reps", "failed"]].values.tolist() == [[200, 0], [50, 0]]
    assert str(result).startswith("1 scenario,")


def test_a_study_and_its_replicates_give_the_same_summary():
    def model(rng, n, mu):
        return rng.normal(mu, 1, n)

    def wald(x):
        return es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)))

    grid = {"n": [5, 9], "mu": [0.5, 1.5]}
    study = es.simulate(model, [np.median, wald], "mu", grid=grid, reps=2500, seed=1)
    again = es.summarize(
        study.replicates(),
        value="value", se="se", truth="truth", estimator="estimator", rep="rep", by=["n", "mu"],
    )  # fmt: skip
    pd.testing.assert_frame_equal(again.summary(), study.summary(), rtol=1e-9)


def test_more_replications_than_one_chunk():
    table = estimates(40_000).drop(index=[5, 39_999, 70_000])
    summary = es.summarize(table, **NAMES, truth=0.5).summary()
    assert list(summary.mean_estimate) == pytest.approx(list(table.groupby("method").b.mean()))
    assert list(summary.failed) == [2, 1]


def test_a_scenario_may_lack_an_estimator_or_a_parameter():
    table = estimates(4).assign(n=[10, 10, None, None, 10, 10, 10, 10])
    summary = es.summarize(table, **NAMES, by="n").summary()
    assert list(summary.estimator) == ["A", "A", "B"]
    assert list(summary.n.isna()) == [True, False, False]


def test_replications_named_by_words_and_columns_in_the_index():
    table = estimates(5)
    named = table.assign(rep=[f"set {rep}" for rep in table.rep]).set_index(["rep", "method"])
    result = es.summarize(named, **NAMES)
    pd.testing.assert_frame_equal(result.summary(), es.summarize(table, **NAMES).summary())
    assert "numbered from 0" in str(result)


def test_categories_keep_their_order():
    table = estimates(5).astype({"method": pd.CategoricalDtype(["unused", "B", "A"])})
    assert list(es.summarize(table, **NAMES).summary().estimator) == ["B", "A"]


@settings(max_examples=25)
@given(st.data())
def test_the_order_of_rows_changes_no_bit(data):
    table = estimates(6, "ABC").assign(n=lambda table: table.rep % 2)
    order = data.draw(st.permutations(range(len(table))))[: data.draw(st.integers(1, len(table)))]
    one, other = (
        es.summarize(table.iloc[rows], **NAMES, by="n", truth=1).summary()
        for rows in (order, sorted(order))
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"rep": 1}, {}, "'A' has replication 1 twice, in row 1 and row 2"),
        ({"b": [1, "oops", 3, 4]}, {}, "'oops' in row 2"),
        ({"b": True}, {}, "must hold numbers"),
        ({"method": ["A", None, "B", "B"]}, {}, "'method' is empty in row 2"),
        ({"rep": None}, {}, "'rep' is empty in row 1"),
        ({"method": ["A", "a", "B", "B"]}, {}, "spelt in two ways"),
        ({"rep": ["1", "2", "1", "Total"]}, {}, "'Total' in row 4"),
        ({"t": [1, None, 1, 1]}, {"truth": "t"}, "no finite truth for the estimate in row 2"),
        ({}, {"truth": np.nan}, "truth cannot be nan"),
        ({}, {"df": 0}, "df cannot be 0"),
        ({}, {"estimator": "methods"}, "Did you mean 'method'"),
        ({}, {"value": None}, "value= must name"),
        ({}, {"by": "method"}, "different columns"),
        ({}, {"level": 95}, "level must be between"),
        ({"n": [0.3, 0.1 * 3, 0.3, 0.3]}, {"by": "n"}, "Round their columns"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        es.summarize(estimates(2).assign(**change), **NAMES | options)


def test_too_many_estimators_are_refused_at_once():
    with pytest.raises(es.TooLargeError, match="1,000 estimators"):
        es.summarize(estimates(1000), value="b", estimator="rep")
