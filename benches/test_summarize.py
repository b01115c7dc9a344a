"""es.summarize on ten million rows, from memory and from files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import estimand as es

METHODS, SCENARIOS = ["complete_case", "imputation", "weighting", "doubly_robust"], 25
NAMES = {"value": "b", "se": "se", "truth": 0.5, "estimator": "method", "rep": "rep", "by": "n"}


@pytest.fixture(scope="module")
def table(request):
    rows = 10**4 if request.config.getoption("benchmark_disable") else 10**7
    rng, index = np.random.default_rng(1), np.arange(rows)
    return pd.DataFrame(
        {
            "n": 10 * (1 + index // (rows // SCENARIOS)),
            "rep": index % (rows // SCENARIOS) // len(METHODS),
            "method": pd.array(METHODS, "string").take(index % len(METHODS)),
            "b": rng.normal(0.5, 0.1, rows),
            "se": rng.uniform(0.09, 0.11, rows),
        }
    )


@pytest.mark.parametrize("form", ["frame", "shuffled frame", "csv", "parquet"])
def test_summarize(benchmark, table, form, tmp_path):
    source = tmp_path / f"estimates.{form}"
    if form == "csv":
        pyarrow.csv.write_csv(pa.Table.from_pandas(table), source)
    elif form == "parquet":
        table.to_parquet(source)
    else:
        source = table if form == "frame" else table.sample(frac=1, random_state=1)
    summary = benchmark.pedantic(lambda: es.summarize(source, **NAMES).summary(), rounds=2)
    assert summary.reps.sum() == len(table)
    assert summary.mean_estimate.mean() == pytest.approx(table.b.mean())
